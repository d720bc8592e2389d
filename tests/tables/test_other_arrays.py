import os
import subprocess
import sys

import numpy as np
import pytest

from gpuforest._arrays.backend import Backend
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
    for result in (model.predict(table), model.apply(table)):
        assert type(result) is type(table)
    assert type(model.predict_log_proba(table)) is (
        type(table) if library == "torch" else np.ndarray
    )
    assert model.predict(table).tolist() == Y.tolist()
    assert model.score(table, xp.asarray(Y)) == 1


def test_tensors_may_carry_gradients():
    torch = pytest.importorskip("torch")
    table = torch.tensor(X, requires_grad=True)
    assert CPU.regressor().fit(table, 2 * table[:, 0]).predict(table)[-1] == 4


def test_labels_that_jax_would_cut_short_come_whole():
    table = pytest.importorskip("jax.numpy").asarray(X)
    assert CPU.classifier().fit(table, Y + 2**40).predict(table).tolist() == (Y + 2**40).tolist()


@pytest.mark.parametrize("has_float64", [False, True])
def test_results_are_not_rounded_for_jax(has_float64):
    jax = pytest.importorskip("jax")
    model = CPU.regressor().fit(X, 1_700_000_000 + Y)
    with jax.enable_x64(has_float64):
        found = model.predict(jax.numpy.asarray(X))
        assert isinstance(found, jax.Array if has_float64 else np.ndarray)
        assert found.tolist() == model.predict(X).tolist()


_SHARDED = """
import jax, numpy as np, gpuforest
X = np.arange(16, dtype="f4").reshape(8, 2)
mesh = jax.sharding.Mesh(jax.devices("cpu"), ("rows",))
for axes in (["rows"], []):
    layout = jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes))
    table, y = jax.device_put((X, np.arange(8)), layout)
    assert len(table.devices()) == 2
    model = gpuforest.DecisionTreeClassifier(kernels="portable").fit(table, y, y + 1)
    assert model.predict(table).tolist() == list(range(8)) and model.score(table, y) == 1
    assert np.array_equal(model.predict_proba(table), np.eye(8))
"""


def test_sharded_jax_arrays():
    """JAX fixes its devices when it starts, so this takes a process of its own."""
    pytest.importorskip("jax")
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", _SHARDED], env=environment, check=True
    )


def test_float64_results_for_an_apple_gpu_stay_on_the_cpu():
    """Only the device's name is needed, so this runs anywhere."""
    torch = pytest.importorskip("torch")
    input_backend = Backend(pytest.importorskip("array_api_compat.torch"), torch.device("mps"))
    found = input_backend.put(np.array([0.1]))
    assert (found.device.type, found.tolist()) == ("cpu", [0.1])


def test_memory_that_offers_only_dlpack():
    class Buffer:
        def __dlpack__(self, **options):
            return X.__dlpack__(**options)

        def __dlpack_device__(self):
            return X.__dlpack_device__()

    assert_same(learn(Buffer())[1], X)
