import numpy as np
import pytest

from tests.backends import CPU
from tests.tables.reading import assert_same, learn

X = np.repeat(np.float32([[0, 1], [2, 3]]), 10, axis=0)
Y = np.repeat([7, 3], 10)


@pytest.mark.parametrize("kernels", ["compiled", "portable"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int32"])
@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_results_come_in_the_callers_library(library, dtype, kernels):
    xp = pytest.importorskip(library)
    table = xp.asarray(X, dtype=getattr(xp, dtype))
    model = CPU.classifier(kernels=kernels).fit(table, xp.asarray(Y), xp.ones(20))
    for result in (model.predict(table), model.predict_log_proba(table), model.apply(table)):
        assert type(result) is type(table)
    assert model.predict(table).tolist() == Y.tolist()
    assert model.score(table, xp.asarray(Y)) == 1


def test_tensors_may_carry_gradients():
    torch = pytest.importorskip("torch")
    table = torch.tensor(X, requires_grad=True)
    assert CPU.regressor().fit(table, 2 * table[:, 0]).predict(table)[-1] == 4


def test_labels_that_jax_would_cut_short_come_whole():
    table = pytest.importorskip("jax.numpy").asarray(X)
    assert CPU.classifier().fit(table, Y + 2**40).predict(table).tolist() == (Y + 2**40).tolist()


def test_memory_that_offers_only_dlpack():
    class Buffer:
        def __dlpack__(self, **options):
            return X.__dlpack__(**options)

        def __dlpack_device__(self):
            return X.__dlpack_device__()

    assert_same(learn(Buffer())[1], X)
