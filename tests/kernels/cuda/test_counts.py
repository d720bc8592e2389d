"""The host's work for a GPU depends on the levels, and not on the nodes, trees or columns."""

import numpy as np
import pytest

from tests.cases import make_case

pytestmark = pytest.mark.only_on("cuda")

# Trees, rows and columns. All give codes of 16 bits, and nodes of every tier.
SIZES = [(2, 300, 4), (12, 300, 4), (2, 1500, 4), (2, 300, 1000)]
PER_LEVEL = {"launches": 15, "array launches": 16, "waits": 2}
PER_FIT = {"launches": 4, "array launches": 250, "waits": 28}


def case_of(criterion, n_rows, n_columns):
    return make_case(4, criterion, n_rows, ["distinct"] * n_columns)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_a_fit(backend, stub, criterion):
    waits = set()
    for n_trees, n_rows, n_columns in SIZES:
        case = case_of(criterion, n_rows, n_columns)
        shallow, deep = (stub.counts_of(case.fit, backend, n_trees, max_depth=n) for n in (1, 5))
        for name, per_level in PER_LEVEL.items():
            assert 0 < shallow[name] <= PER_FIT[name] + per_level, name
            assert 0 < deep[name] - shallow[name] <= 4 * per_level, name
        waits.add((shallow["waits"], deep["waits"] - shallow["waits"]))
    assert len(waits) == 1


@pytest.mark.parametrize("method", ["predict", "predict_proba", "apply"])
def test_a_prediction(backend, stub, method):
    counts = []
    for n_trees, n_rows, n_columns in SIZES:
        case = case_of("gini", n_rows, n_columns)
        predict = getattr(case.fit(backend, n_trees, max_depth=4), method)
        predict(case.X[:1])  # The first call packs the forest.
        own = stub.counts_of(predict, case.X)
        counts.append({name: own[name] for name in PER_LEVEL})
    assert all(own == counts[0] for own in counts)
    assert counts[0]["launches"] == 1
    assert counts[0]["waits"] <= 2


def test_short_columns_are_encoded_with_one_wait(backend, stub):
    from gpuforest._training.codebook import make_codebook

    def waits(n_rows, n_columns):
        X = backend.array(np.random.default_rng(0).random((n_rows, n_columns)))
        return stub.counts_of(make_codebook, X, (), 1, 2**32)["waits"]

    assert waits(20_000, 100) == waits(20_000, 2) == 1
