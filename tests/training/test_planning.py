"""Threads and memory change how a forest is grown, and never which forest."""

import re

import numpy as np
import pytest

from gpuforest._arrays import threads
from gpuforest._training import planning
from tests.backends import CPU
from tests.cases import CRITERIA, make_case, plain_table
from tests.trees import assert_same_forest


@pytest.fixture
def plans(monkeypatch):
    made, plan_batches = [], planning.plan_batches

    def recorded(*arguments):
        made.append(plan_batches(*arguments))
        return made[-1]

    monkeypatch.setattr(planning, "plan_batches", recorded)
    return made


@pytest.mark.only_on("cpu", "numpy")
@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_thread_and_two(backend, criterion, plans):
    case = make_case(0, criterion, 400, weights="small")
    assert_same_forest(case.fit(backend, 5, n_jobs=1), case.fit(backend, 5, n_jobs=2))
    assert [plan.n_workers for plan in plans] == [1, 2]


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_one_tree_on_two_threads(criterion, plans):
    case = make_case(1, criterion, 100_000)
    assert_same_forest(case.fit(CPU, 1, n_jobs=1), case.fit(CPU, 1, n_jobs=2))
    assert [plan.threads_per_batch for plan in plans] == [1, 2]


@pytest.mark.default_tuning
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("random_splits", [False, True])
def test_threads_share_the_one_batch_of_a_small_fit(monkeypatch, criterion, random_splits, plans):
    monkeypatch.setattr(planning, "_STEPS_WORTH_A_SHARE", 1)
    case = make_case(0, criterion, 400, weights="small", random_splits=random_splits)
    assert_same_forest(case.train(CPU, 7, n_threads=1), case.train(CPU, 7, n_threads=3))
    assert plans == [([range(7)], 1, 1), ([range(7)], 1, 3)]


def bytes_needed(backend, case):
    with pytest.raises(ValueError, match="max_memory") as refusal:
        case.fit(backend, max_memory=1)
    return int(re.search(r"needs (\d+) bytes", str(refusal.value))[1])


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_any_budget_from_the_least_that_is_asked_for(backend, criterion, plans):
    case = make_case(2, criterion, 150, ["gappy", "few"], max_leaf_nodes=6, n_jobs=1)
    least = bytes_needed(backend, case)
    with pytest.raises(ValueError, match="max_memory"):
        case.fit(backend, max_memory=least - 1)
    expected = case.fit(CPU, 5)
    plans.clear()
    for budget in (least, 2 * least, 100 * least):
        assert_same_forest(case.fit(backend, 5, max_memory=budget), expected)
    assert (len(plans[0].batches), len(plans[-1].batches)) == (5, 1)


@pytest.mark.default_tuning
@pytest.mark.parametrize(("n_rows", "n_threads"), [(200, 0), (10_000, 2)])
def test_only_a_fit_that_gains_from_threads_starts_any(monkeypatch, n_rows, n_threads):
    pools, start = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda *a: pools.append(a[0]) or start(*a))
    X, _, sign = plain_table(n_rows)
    CPU.classifier(20, n_jobs=2, max_depth=2).fit(X, sign)
    assert max(pools, default=0) == n_threads


@pytest.mark.default_tuning
@pytest.mark.parametrize(
    ("n_steps", "n_threads"), [(700_000, 1), (800_000, 2), (14_000_000, 16), (800_000_000, 126)]
)
def test_threads_grow_with_the_square_root_of_the_work(n_steps, n_threads):
    assert planning._useful_threads(n_steps) == n_threads


@pytest.mark.parametrize(("n_trees", "longest"), [(8, 4), (100, 5), (200, 10)])
def test_large_batches_hold_at_most_a_twentieth_of_the_trees(plans, n_trees, longest):
    X = np.arange(2.0**16)[:, None] % 9
    CPU.classifier(n_trees, n_jobs=1, max_depth=1).fit(X, X[:, 0] > 4)
    assert max(map(len, plans[0].batches)) == longest
