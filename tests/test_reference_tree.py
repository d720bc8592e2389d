"""The reference notices a tree that is wrong in any one way."""

from dataclasses import replace

import numpy as np
import pytest

from tests import reference_tree
from tests.backends import CPU
from tests.cases import CRITERIA, make_case
from tests.reference_tree import Leaf, Mismatch, tree_seed
from tests.trees import leaves_of, reference_for, trees_of

KINDS = ["distinct", "gappy", "few", "tied"]


def fitted(case):
    model = case.fit(CPU, 1)
    reference, (root,) = reference_for(model, case.X, case.y, case.weights), trees_of(model)
    seed = tree_seed(model.random_state, 0)
    reference.check(root, seed)
    return reference, root, seed


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("part", "name", "change"),
    [
        ("test", "column", lambda column: (column + 1) % 4),
        ("test", "value", lambda value: np.nextafter(value, -np.inf)),
        ("test", "missing_left", lambda left: not left),
        ("split", "gain", lambda gain: gain + 1e-8),
        ("leaf", "n_rows", lambda count: count + 1),
        ("leaf", "weight", lambda weight: weight + 1e-9),
        ("leaf", "values", lambda values: [value + 1e-10 for value in values]),
    ],
)
def test_a_damaged_node(criterion, part, name, change):
    reference, root, seed = fitted(make_case(0, criterion, 60, KINDS, "small", max_depth=3))
    damaged = {"test": root.test, "split": root, "leaf": leaves_of(root)[-1]}[part]
    setattr(damaged, name, change(getattr(damaged, name)))
    with pytest.raises(Mismatch):
        reference.check(root, seed)


def test_a_wrong_variance():
    reference, root, seed = fitted(make_case(0, "squared_error", 60, KINDS, max_depth=1))
    root.left.variance *= 1 + 1e-9
    with pytest.raises(Mismatch, match="variance"):
        reference.check(root, seed)


@pytest.mark.parametrize(
    ("grown_with", "checked_with", "complaint"),
    [
        ({"max_depth": 2}, {"max_depth": 3}, "had to split"),
        ({"max_depth": 3}, {"max_depth": 2}, "none is allowed"),
        ({"max_leaf_nodes": 5}, {"max_leaf_nodes": 6}, "had to split"),
        ({"max_leaf_nodes": 6}, {"max_leaf_nodes": 5}, "beyond max_leaf_nodes"),
        ({"max_depth": 3}, {"max_depth": None, "max_leaf_nodes": 8}, "had to split"),
        ({}, {"min_impurity_decrease": 0.05}, "below min_impurity_decrease"),
        ({}, {"min_samples_leaf": 3}, None),
        ({}, {"min_weight_fraction_leaf": 0.1}, None),
        ({}, {"max_features": 3}, None),
        ({}, {"criterion": "entropy"}, None),
        ({}, {"bootstrap": False}, None),
    ],
)
def test_a_tree_of_other_settings(grown_with, checked_with, complaint):
    reference, root, seed = fitted(make_case(1, "gini", 150, KINDS, **grown_with))
    with pytest.raises(Mismatch, match=complaint):
        replace(reference, **checked_with).check(root, seed)


def trained(case):
    model = case.train(CPU, 1)
    reference, (root,) = reference_for(model, case.X, case.y, case.weights), trees_of(model)
    seed = tree_seed(model.random_state, 0)
    reference.check(root, seed)
    return reference, root, seed


@pytest.mark.parametrize("kind", ["few_levels", "ids"])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("levels", lambda levels: [*levels, 1e6]),
        ("go_left", lambda left: not left),
        ("missing_left", lambda left: not left),
    ],
)
def test_a_damaged_set_of_levels(kind, name, change):
    reference, root, seed = trained(make_case(4, "gini", 100, [kind], max_depth=1))
    setattr(root.test, name, change(getattr(root.test, name)))
    with pytest.raises(Mismatch):
        reference.check(root, seed)


@pytest.mark.parametrize(
    ("criterion", "checked_with"),
    [
        ("gini", {"categorical": ()}),
        ("gini", {"random_splits": True}),
        ("gini", {"balanced": True}),
        ("gini", {"ccp_alpha": 0.02}),
        ("gini", {"monotonic": (1, -1, 0)}),
        ("poisson", {"monotonic": (1, -1, 0)}),
        ("poisson", {"criterion": "squared_error"}),
    ],
    ids=str,
)
def test_a_tree_of_other_features(criterion, checked_with):
    case = make_case(5, criterion, 100, ["distinct", "gappy", "few_levels"], n_classes=2)
    reference, root, seed = trained(case)
    with pytest.raises(Mismatch):
        replace(reference, **checked_with).check(root, seed, unpruned=root)


def test_a_tie_settled_for_the_wrong_twin():
    case = make_case(2, "gini", 40, ["distinct"], max_depth=1)
    case.X = np.hstack([case.X, case.X])
    reference, root, seed = fitted(case)
    assert isinstance(root.left, Leaf)
    root.test.column ^= 1
    with pytest.raises(Mismatch):
        reference.check(root, seed)


@pytest.mark.parametrize(
    ("constant", "value", "kinds"),
    [("N_BINS", 512, KINDS), ("PATIENCE", 9, KINDS + ["constant"] * 40)],
)
def test_other_constants(monkeypatch, constant, value, kinds):
    reference, root, seed = fitted(make_case(3, "gini", 500, kinds, max_depth=7))
    monkeypatch.setattr(reference_tree, constant, value)
    with pytest.raises(Mismatch):
        reference.check(root, seed)
