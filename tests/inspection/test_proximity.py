import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from gpuforest._arrays.backend import backend_of, to_host
from gpuforest.inspection import proximity, proximity_embedding
from tests.backends import CPU
from tests.cases import plain_table
from tests.estimators.family import ESTIMATORS, build, target_for
from tests.inspection.fitted import fitted


def by_brute_force(model, X, Y, is_out=None):
    same_leaf = model.apply(X).reshape(len(X), 1, -1) == model.apply(Y).reshape(1, len(Y), -1)
    if is_out is None:
        return same_leaf.mean(axis=2)
    counts = is_out.T[:, None] & is_out.T
    fractions = (same_leaf & counts).sum(axis=2) / np.maximum(counts.sum(axis=2), 1)
    return np.maximum(fractions, np.eye(len(X)))


def closest(fractions, top_k, own=0.0):
    """Each row's greatest entries. `own` is added to the diagonal to rank it."""
    ranked = fractions + own * np.eye(*fractions.shape)
    return fractions * (np.argsort(-ranked, kind="stable").argsort() < top_k)


@pytest.mark.parametrize("oob", [False, True])
@pytest.mark.parametrize(("name", "n_trees"), [("regression", 70), ("sparse", 3)])
def test_dense_and_top_k_agree_with_comparing_every_pair(backend, name, n_trees, oob):
    case = fitted(name, n_trees)
    model, X, _ = case.on(backend)
    expected = by_brute_force(case.model, case.X, case.X, case.is_out if oob else None)
    dense = proximity(model, X, oob=oob)
    assert backend_of(dense) == backend_of(X)
    assert np.array_equal(to_host(dense), expected)
    top = proximity(model, X, oob=oob, top_k=4)
    assert top.has_canonical_format
    assert top.data.all()
    assert np.array_equal(top.toarray(), closest(expected, 4, own=1))
    others = proximity(model, X, oob=oob, top_k=4, include_self=False)
    assert np.array_equal(others.toarray(), closest(expected - np.eye(60), 4))


@pytest.mark.parametrize("top_k", [1, 7, 10**12])
def test_rows_against_other_rows_a_few_at_a_time(backend, top_k, monkeypatch):
    monkeypatch.setattr(
        "gpuforest._kernels.cooccurrence._entries_at_once", lambda array_backend: 150
    )
    monkeypatch.setattr("gpuforest._analysis.proximity._HOST_ROWS_AT_ONCE", 9)
    case = fitted("classes")
    model, X, _ = case.on(backend)
    expected = by_brute_force(case.model, case.X[:20], case.X[15:])
    top = proximity(model, X[:20, :], X[15:, :], top_k=top_k)
    assert np.array_equal(top.toarray(), closest(expected, top_k))


def test_rows_that_meet_no_other(backend):
    X = backend.array(np.arange(4.0)[:, None])
    model = backend.regressor(2, bootstrap=False).fit(X, X[:, 0])
    assert proximity(model, X, top_k=2, include_self=False).nnz == 0
    assert np.array_equal(proximity(model, X, top_k=1).toarray(), np.eye(4))
    assert to_host(proximity(model, X[:1, :])).tolist() == [[1]]


@pytest.mark.parametrize("max_depth", [1, 2, 3])
@pytest.mark.parametrize("top_k", [1, 10, 150])
def test_the_search_in_large_leaves_finds_the_same_rows(max_depth, top_k):
    X, y, _ = plain_table(700)
    model = CPU.regressor(30, max_depth=max_depth, max_features=1, n_jobs=2).fit(X, y)
    expected = by_brute_force(model, X, X)
    top = proximity(model, X, top_k=top_k, include_self=False)
    assert np.array_equal(top.toarray(), closest(expected - np.eye(700), top_k))
    top = proximity(model, X[:99], X, top_k=top_k)
    assert np.array_equal(top.toarray(), closest(expected[:99], top_k))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_has_proximities(kind):
    X, numbers, labels = plain_table(40)
    model = build(kind).fit(X, target_for(kind, numbers, labels))
    assert np.array_equal(proximity(model, X[:9], X), by_brute_force(model, X[:9], X))
    assert np.isfinite(proximity_embedding(model, X)).all()


def test_the_embedding_is_classical_scaling(backend):
    case = fitted("two classes")
    model, X, _ = case.on(backend)
    centring = np.eye(60) - 1 / 60
    squares = 1 - by_brute_force(case.model, case.X, case.X)
    values, vectors = np.linalg.eigh(-0.5 * centring @ squares @ centring)
    expected = (vectors[:, -3:] * np.sqrt(values[-3:]))[:, ::-1]
    expected *= np.sign(expected[np.abs(expected).argmax(axis=0), range(3)])
    points = proximity_embedding(model, X, n_components=3)
    assert backend_of(points) == backend_of(X)
    np.testing.assert_allclose(to_host(points), expected, 0, 1e-7)
    assert np.array_equal(to_host(points), proximity_embedding(case.model, case.X, n_components=3))


@pytest.mark.parametrize("slope", [0, 1])
def test_with_every_component_the_distances_are_exact(slope):
    X, y, _ = plain_table(12)
    model = CPU.regressor(max_depth=2).fit(X, slope * y)
    points = proximity_embedding(model, X, n_components=11)
    squares = squareform(pdist(points, "sqeuclidean"))
    np.testing.assert_allclose(squares, 1 - proximity(model, X), 0, 1e-8)


def test_a_dense_result_that_cannot_fit_points_to_top_k():
    X, y, _ = plain_table(n_columns=2)
    model = CPU.regressor(2).fit(X, y)
    with pytest.raises(ValueError, match=r"8,000,000,000,000 bytes.*top_k"):
        proximity(model.set_params(max_memory=10**12), np.zeros((10**6, 2), np.float32))
    with pytest.raises(ValueError, match="top_k"):
        proximity(model.set_params(max_memory=8 * 120 * 120 - 1), X)


def test_bad_settings_are_named():
    model, X, _ = fitted("regression").on(CPU)
    for top_k in (0, 1.5, True):
        with pytest.raises(ValueError, match="top_k must be"):
            proximity(model, X, top_k=top_k)
    with pytest.raises(ValueError, match="Y must be None"):
        proximity(model, X, X, oob=True)
    with pytest.raises(ValueError, match="n_components must be an integer of at least 1, not None"):
        proximity_embedding(model, X, n_components=None)
    with pytest.raises(ValueError, match="n_components=2 needs more rows"):
        proximity_embedding(model, X[:2])
