"""Analyses cut their work into launches of a bounded length. The results do not depend on that."""

import numpy as np
import pytest

from gpuforest import RandomForestQuantileRegressor, inspection
from tests.cases import plain_table

pytestmark = pytest.mark.only_on("cuda")

X, y, _ = plain_table(70)
WEIGHTS = np.arange(1.0, 71.0)


def shap(model):
    return inspection.shap_values(model, X[:5]).values


def dependence(model):
    options = {"sample_weight": WEIGHTS, "grid_resolution": 4}
    return inspection.partial_dependence(model, X, (0, 1), **options).average


def permutation(model):
    return inspection.oob_permutation_importance(model, X, y).importances


@pytest.mark.parametrize(
    ("use", "limits"),
    [
        (shap, {"shap._STEPS_PER_LAUNCH": 7, "shap._MOST_TREES_AT_ONCE": 2}),
        (shap, {"shap._STEPS_PER_LAUNCH": 1}),
        (
            dependence,
            {"partial_dependence._TRAVERSALS_PER_THREAD": 4, "partial_dependence._BUSY_THREADS": 3},
        ),
        (
            dependence,
            {
                "partial_dependence._TRAVERSALS_PER_THREAD": 4,
                "partial_dependence._BUSY_THREADS": 20,
            },
        ),
        (permutation, {"permutation._THREADS_PER_LAUNCH": 17}),
        (lambda model: model.predict(X, [0.1, 0.7]), {"quantiles._SEARCHES_PER_LAUNCH": 300}),
    ],
)
def test_short_launches_give_the_cpus_result(backend, monkeypatch, use, limits):
    from gpuforest._kernels.cuda import compiler

    model = RandomForestQuantileRegressor(5, max_depth=4, random_state=0, device="cpu").fit(X, y)
    expected, launches, queue = use(model), [], compiler._queue

    def note_and_queue(*arguments, **options):
        launches.append(arguments[0])
        queue(*arguments, **options)

    monkeypatch.setattr(compiler, "_queue", note_and_queue)
    use(model.set_params(device="cuda"))
    n_long = len(launches)
    for name, limit in limits.items():
        monkeypatch.setattr(f"gpuforest._kernels.cuda.{name}", limit)
    np.testing.assert_allclose(use(model), expected, 1e-10, 1e-12)
    assert len(launches) - n_long > n_long + 2
