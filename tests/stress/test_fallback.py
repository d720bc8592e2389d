"""GPUs that are too small, full, or fail in the middle of a job, on the stub driver."""

import copy
import pickle
import warnings

import numpy as np
import pytest

import gpuforest
from gpuforest import inspection
from gpuforest._arrays import gpu
from gpuforest._arrays.backend import backend_of, to_host
from tests.backends import CPU
from tests.cases import plain_table
from tests.placing import fresh_start, large_jobs  # noqa: F401
from tests.stub_driver import machine
from tests.trees import assert_same_forest

pytestmark = [
    pytest.mark.only_on("cuda", "cupy"),
    pytest.mark.usefixtures("stub", "large_jobs"),
    pytest.mark.filterwarnings("ignore:Some inputs do not have OOB"),
]

X, y, sign = plain_table(60)


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Using the CPU")
        return call(), [str(each.message) for each in caught]


def launches_of(call):
    """Of a second call, since the first also probes the GPU."""
    call()
    before = machine.gpus[0].n_launches
    call()
    return machine.gpus[0].n_launches - before


def fail_after(n_launches, for_good=True):
    """After a kernel's fault, a real GPU refuses copies and waits too."""
    machine.gpus[0].launches_left, machine.gpus[0].failures_last = n_launches, for_good


def leave_free(monkeypatch, n_bytes):
    import cupy

    assert gpu.problem() is None
    cupy.get_default_memory_pool().free_all_blocks()
    monkeypatch.setattr(machine.gpus[0], "taken_bytes", machine.gpus[0].free_bytes - n_bytes)


def auto(backend, kind=gpuforest.RandomForestRegressor, **settings):
    depth = {} if kind is gpuforest.IsolationForest else {"max_depth": 2}
    trees = {} if kind is gpuforest.DecisionTreeRegressor else {"n_estimators": 3}
    return kind(kernels=backend.kernels, **depth | trees | {"random_state": 0} | settings)


def assert_same_fit(model, expected):
    assert_same_forest(model, expected)
    np.testing.assert_equal(model._forest.members, expected._forest.members)
    for name in ("oob_prediction_", "offset_", "_calibrations"):
        np.testing.assert_equal(getattr(model, name, None), getattr(expected, name, None))


FITS = {
    "forest": (gpuforest.RandomForestRegressor, {"oob_score": True}),
    "tree": (gpuforest.DecisionTreeRegressor, {}),
    "quantiles": (gpuforest.RandomForestQuantileRegressor, {}),
    "isolation": (gpuforest.IsolationForest, {"max_samples": 4}),
}


@pytest.mark.parametrize("progress", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("name", FITS)
def test_a_fit_outlives_a_failed_launch(backend, name, progress):
    kind, settings = FITS[name]
    model = auto(backend, kind, **settings)
    expected = auto(CPU, kind, device="cpu", **settings).fit(X, y)
    fail_after(int(progress * (launches_of(lambda: model.fit(X, y)) - 1)))
    _, (message,) = warnings_of(lambda: model.fit(X, y).fit(X, y).predict(X))
    assert "cuda:0 failed" in message
    assert model.device_ == "cpu"
    assert_same_fit(model, expected)


@pytest.mark.parametrize("make_state", [lambda: None, lambda: np.random.RandomState(5)])
def test_a_warm_start_that_is_retried_draws_its_seeds_once(backend, make_state):
    def fit_twice(model, between):
        np.random.seed(3)
        model.set_params(random_state=make_state(), warm_start=True).fit(X, y)
        between()
        model.set_params(n_estimators=6).fit(X, y)
        return model, (model.random_state or np.random).randint(2**30)

    expected, next_draw = fit_twice(auto(CPU, device="cpu"), lambda: None)
    retried = lambda: fit_twice(auto(backend), lambda: fail_after(20))  # noqa: E731
    (model, own_draw), messages = warnings_of(retried)
    assert (len(messages), model.device_, own_draw) == (1, "cpu", next_draw)
    assert_same_forest(model, expected)


def test_a_first_fit_that_is_retried_draws_its_seed_once(backend):
    expected = auto(CPU, device="cpu", random_state=np.random.RandomState(5)).fit(X, y)
    model = auto(backend, random_state=np.random.RandomState(5))
    fail_after(20)
    with pytest.warns(UserWarning, match="cuda:0 failed"):
        assert_same_forest(model.fit(X, y), expected)


def test_the_progress_bar_ends_at_the_number_of_trees(backend, monkeypatch, capsys):
    monkeypatch.setattr("gpuforest._training.planning._MAX_BATCH_SAMPLES", 1)
    model = auto(backend)
    fail_after(launches_of(lambda: model.fit(X, y)) - 1)
    with pytest.warns(UserWarning, match="cuda:0 failed"):
        model.set_params(verbose=1).fit(X, y)
    assert " 3/3 " in capsys.readouterr().err.split("\r")[-1]


@pytest.mark.parametrize("free", [0, 20_000, 30_000, 45_000])
def test_a_small_gpu_is_passed_over_until_it_has_room(backend, monkeypatch, free):
    model, expected = (auto(backend, device=d, oob_score=True) for d in ("auto", "cpu"))
    with monkeypatch.context() as patch:
        leave_free(patch, free)
        _, messages = warnings_of(lambda: model.fit(X, y).fit(X, y))
    assert_same_fit(model, expected.fit(X, y))
    assert len(messages) == (model.device_ == "cpu")
    assert all("too large" in message for message in messages)
    assert model.device_ == "cpu" or free > X.nbytes
    assert model.fit(X, y).device_ == "cuda:0"


def test_a_gpu_that_is_full_at_the_start_is_tried_again(backend, monkeypatch):
    model = auto(backend)
    with monkeypatch.context() as patch:
        patch.setattr("cupy.arange", lambda _: bytearray(2**62))
        _, (message,) = warnings_of(lambda: model.fit(X, y).fit(X, y))
    assert "It is full" in message
    assert model.fit(X, y).device_ == "cuda:0"


@pytest.mark.only_on("cuda")
def test_a_compile_error(backend, monkeypatch):
    def refuse(*_, **__):
        raise ValueError("Unsupported PTX version")

    monkeypatch.setattr("gpuforest._kernels.cuda.compiler._queue", refuse)
    with pytest.warns(UserWarning, match="Using the CPU.*Unsupported PTX"):
        assert auto(backend).fit(X, y).device_ == "cpu"


USES = {
    "predict": lambda model: model.predict(X, "mean"),
    "quantiles": lambda model: model.predict(X),
    "predict_interval": lambda model: model.predict_interval(X, 0.5),
    "apply": lambda model: model.apply(X),
    "decision_path": lambda model: model.decision_path(X)[0].toarray(),
    "score": lambda model: model.score(X, y),
    "shap_values": lambda model: inspection.shap_values(model, X).values,
    "partial_dependence": lambda model: inspection.partial_dependence(model, X, 0).average,
    "oob_curve": lambda model: inspection.oob_curve(model, X, y).loss,
    "tree_correlation": lambda model: inspection.tree_correlation(model, X, y).strength,
    "permutation": lambda model: inspection.oob_permutation_importance(model, X, y).importances,
    "proximity": lambda model: inspection.proximity(model, X, oob=True),
    "proximity_embedding": lambda model: inspection.proximity_embedding(model, X),
}


@pytest.mark.parametrize("fault", ["launch", "allocation", "size"])
@pytest.mark.parametrize("name", USES)
def test_every_use_of_a_model_outlives_its_gpu(backend, monkeypatch, name, fault):
    use, model = USES[name], auto(CPU, gpuforest.RandomForestQuantileRegressor, device="cpu")
    expected = use(model.fit(X, y))
    model.set_params(device="auto", kernels=backend.kernels)
    is_on_host = backend.kernels == "portable" and name in ("shap_values", "partial_dependence")
    if is_on_host and fault != "size":  # The portable kernels leave these to the CPU.
        use(model)
        assert launches_of(lambda: use(model)) == 0
        return
    if fault == "launch":
        fail_after(launches_of(lambda: use(model)) - 1)
    elif fault == "allocation":
        leave_free(monkeypatch, 2**30)
        monkeypatch.setattr(machine.gpus[0], "allocations_left", 3)
    else:
        leave_free(monkeypatch, X.nbytes)
    results, (message,) = warnings_of(lambda: [use(model), use(model)])
    assert ("cuda:0 failed" if fault == "launch" else "too large") in message
    np.testing.assert_allclose(results, [expected] * 2, 1e-9, 1e-12)


@pytest.mark.parametrize(("n_rows", "method"), [(1, "predict"), (6000, "apply")])
def test_the_forest_and_the_result_count_before_anything_is_sent(
    backend, monkeypatch, n_rows, method
):
    model = CPU.regressor(200 if n_rows == 1 else 20).fit(X, y)
    rows = np.resize(X, (n_rows, X.shape[1]))
    leave_free(monkeypatch, 3 * rows.nbytes + 100_000)
    with pytest.warns(UserWarning, match="too large.*It needs about"):
        counts = machine.counts_of(getattr(model.set_params(device="auto"), method), rows)
    assert not counts["bytes to gpu"]


def test_a_forest_that_outgrows_the_gpu_is_scored_on_the_cpu(backend, monkeypatch):
    model, expected = (auto(backend, device=d, oob_score=True) for d in ("auto", "cpu"))
    monkeypatch.setattr("gpuforest._training.planning.forest_bytes", lambda _: 2**40)
    with pytest.warns(UserWarning, match="too large.*It needs about"):
        model.set_params(max_memory=2**30).fit(X, y)
    monkeypatch.undo()
    assert_same_fit(model, expected.fit(X, y))


def test_gpu_arrays_are_fetched_and_their_results_go_back(backend):
    given, model = backend.array(X), auto(backend)
    expected = auto(CPU, device="cpu").fit(X, y).predict(X)
    assert gpu.problem() is None
    fail_after(0, for_good=False)
    predicted, (_,) = warnings_of(lambda: model.fit(given, y).predict(given))
    assert backend_of(predicted).name == "cuda:0"
    np.testing.assert_allclose(to_host(predicted), expected)


def test_a_forest_outlives_the_gpu_that_grew_it(backend, monkeypatch):
    model = auto(backend, device="cuda").fit(X, y)
    expected = model.predict(X)
    monkeypatch.setattr(machine.gpus[0], "is_lost", True)
    copied = pickle.loads(pickle.dumps(model))
    with pytest.warns(UserWarning, match="cuda:0 failed"):
        np.testing.assert_allclose(model.set_params(device="auto").predict(X), expected)
    for each in (model, copied):
        np.testing.assert_allclose(each.set_params(device="cpu").predict(X), expected)


def test_a_gpu_that_was_asked_for_raises_and_leaves_the_earlier_fit(backend, monkeypatch):
    model = auto(backend, device="cuda").fit(X, y)
    earlier = copy.copy(model)
    with monkeypatch.context() as patch:
        leave_free(patch, 0)
        with pytest.raises(MemoryError, match=r"too large for cuda:0.*device='auto'"):
            model.fit(X, -y)
    fail_after(0)
    for call in (lambda: model.fit(X, -y), lambda: model.predict(X)):
        with pytest.raises(
            RuntimeError, match=r"(?i)failed on cuda:0.*device='auto'.*launch.?fail"
        ):
            call()
    assert_same_forest(model, earlier)


@pytest.mark.parametrize("error", [RuntimeError, MemoryError, KeyboardInterrupt])
def test_an_error_in_the_users_function_is_raised_once(backend, error):
    calls = []

    def score(*_):
        calls.append(1)
        raise error("The user's own.")

    with pytest.raises(error, match=r"^The user's own"):
        auto(backend, oob_score=score).fit(X, y)
    assert len(calls) == 1


def test_wrong_input_that_the_gpu_finds_is_not_blamed_on_it(backend):
    model = auto(backend).fit(X, y)
    with pytest.raises(ValueError, match=r"^X is not the training set"):
        inspection.oob_curve(model, X[::-1], y)
    assert model.fit(X, y).device_ == "cuda:0"


def test_only_the_gpu_that_was_asked_for_is_probed(backend, monkeypatch):
    if len(machine.gpus) < 2:
        pytest.skip("This needs two GPUs.")
    fail_after(0, for_good=False)
    with pytest.raises(RuntimeError, match=r"needs a working GPU.*cuda:0"):
        auto(backend, device="cuda:0").fit(X, y)
    model = auto(backend, device="cuda:1", oob_score=True).fit(X, y)
    assert model.device_ == "cuda:1"
    monkeypatch.setattr(machine.gpus[0], "taken_bytes", machine.gpus[0].memory_bytes)
    before = machine.gpus[1].n_launches
    inspection.shap_values(model, X)
    # The portable kernels leave SHAP values to the CPU.
    assert (machine.gpus[1].n_launches > before) == (backend.kernels == "compiled")


@pytest.mark.parametrize("progress", [0.0, 0.5, 1.0])
def test_a_dask_worker_outlives_its_gpu(backend, progress):
    pytest.importorskip("distributed")
    from gpuforest import dask
    from tests.dask.clusters import local_client

    model, expected = (auto(backend, device=d, oob_score=True) for d in ("auto", "cpu"))
    with local_client(1, processes=False) as client:
        n_launches = launches_of(lambda: dask.fit(model, X, y, client=client))
        assert model.device_ == "cuda:0"
        fail_after(int(progress * (n_launches - 1)))
        _, (message,) = warnings_of(lambda: dask.fit(model, X, y, client=client))
    assert "cuda:0 failed" in message
    assert_same_fit(model, expected.fit(X, y))
