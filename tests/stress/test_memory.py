"""Budgets that hold, refusals that come early, memory that runs out, and leaks."""

import gc
import re
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from scipy import sparse

from gpuforest._analysis import out_of_bag
from gpuforest._arrays import backend as array_backend
from gpuforest._arrays import pool
from gpuforest._model import forest
from gpuforest._training import levels, planning, train
from tests.backends import CPU
from tests.cases import plain_table
from tests.trees import assert_same_forest

X, y, sign = plain_table(80)


def bytes_asked_for(model, X, y):
    with pytest.raises(ValueError, match="max_memory") as refusal:
        model.set_params(max_memory=1).fit(X, y)
    return int(re.search(r"needs (\d+) bytes", str(refusal.value))[1])


def working_bytes(action):
    """The peak, less what is kept."""
    tracemalloc.start()
    try:
        action()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - kept


def job(name):
    rng = np.random.default_rng(0)
    tall, classes = rng.normal(size=(20_000, 4)), rng.integers(0, 2, 20_000)
    shallow = CPU.classifier(4, max_depth=3)
    match name:
        case "full trees":
            return CPU.classifier(4), tall, classes
        case "few draws":
            return CPU.regressor(4, max_samples=50), rng.normal(size=(80_000, 3)), np.arange(80_000)
        case "wide":
            return shallow, rng.normal(size=(50, 20_000)), classes[:50]
        case "sparse":
            return shallow, sparse.csr_array(tall.reshape(400, -1).clip(1) - 1), classes[:400]
        case "classes":
            return CPU.classifier(2, min_samples_leaf=3), tall[:3000], np.arange(3000) % 200
        case "outputs":
            return CPU.regressor(2, max_depth=2), tall[:4000], tall.reshape(4000, -1)


@pytest.mark.parametrize(
    "name", ["full trees", "few draws", "wide", "sparse", "classes", "outputs"]
)
def test_a_fit_stays_within_the_bytes_that_it_asks_for(name):
    model, X, y = job(name)
    least = bytes_asked_for(model.set_params(n_jobs=2), X, y)
    model.set_params(max_memory=None).fit(X, y)  # The compiler's memory is not the fit's.
    for budget in (least, 3 * least):
        model.set_params(max_memory=budget)
        assert working_bytes(lambda: model.fit(X, y)) <= budget


@pytest.mark.parametrize("name", ["full trees", "few draws", "wide", "sparse"])
def test_a_large_table_is_refused_unread_with_a_figure_that_is_enough(monkeypatch, name):
    model, X, y = job(name)
    exact = bytes_asked_for(model, X, y)
    monkeypatch.setattr(planning, "_VALUES_QUICKLY_ENCODED", 0)
    monkeypatch.delattr(train, "make_table")
    assert exact <= bytes_asked_for(model, X, y) < 3 * exact


@pytest.mark.parametrize("spare_room", [0.0, 1.2])
def test_parts_join_to_the_same_forest_however_their_size_is_misjudged(monkeypatch, spare_room):
    table, settings = np.c_[X, np.arange(len(X)) % 5], {"categorical_features": [X.shape[1]]}
    expected, model = CPU.regressor(4, **settings).fit(table, y), CPU.regressor(4, **settings)
    assert len(expected._forest.routes.categories)
    model.set_params(n_jobs=1, max_memory=bytes_asked_for(model, table, y))
    monkeypatch.setattr(forest, "_SPARE_ROOM", spare_room)
    assert_same_forest(model.fit(table, y), expected)


def test_with_no_budget_set_one_tree_may_take_most_of_what_is_free(monkeypatch):
    least, model = bytes_asked_for(CPU.regressor(3), X, y), CPU.regressor(3)
    expected = CPU.regressor(3).fit(X, y)
    monkeypatch.setattr(array_backend, "_free_host_bytes", lambda: int(1.2 * least))
    assert_same_forest(model.fit(X, y), expected)
    monkeypatch.setattr(array_backend, "_free_host_bytes", lambda: least)
    with pytest.raises(ValueError, match=f"needs {least} bytes.*max_memory"):
        model.fit(X, y)


def test_a_forest_that_cannot_be_held_is_refused_after_its_first_trees(monkeypatch):
    size = planning.forest_bytes(CPU.regressor(2000).fit(X, y)._forest)
    monkeypatch.setattr(array_backend, "_free_host_bytes", lambda: size // 2)
    sizes = run_out_when(monkeypatch, lambda _: False)
    with pytest.raises(ValueError, match="A forest of 2000 such trees") as refusal:
        CPU.regressor(2000, n_jobs=1).fit(X, y)
    assert int(re.search(r"(\d+) bytes", str(refusal.value))[1]) == pytest.approx(size, 0.1)
    assert sum(sizes) < 200


def v2(folder, limit, held=1000):
    stat = f"inactive_anon 7\nanon {held - 100}\nanon_thp 5\nfile 3000\nshmem 100\n"
    folder = f"sys/fs/cgroup/{folder}"
    return {f"{folder}/memory.max": f"{limit}\n", f"{folder}/memory.stat": stat}


def v1(folder, limit):
    stat = "rss 7\ntotal_cache 3000\ntotal_rss 900\ntotal_rss_huge 5\ntotal_shmem 100\n"
    folder = f"sys/fs/cgroup/memory/{folder}"
    return {f"{folder}/memory.limit_in_bytes": f"{limit}\n", f"{folder}/memory.stat": stat}


@pytest.mark.parametrize(
    ("membership", "files", "free"),
    [
        ("0::/", v2("", "max"), 8192),
        ("0::/", v2("", 5000), 4000),
        ("0::/", v2("", 99999), 8192),
        ("0::/", v2("", 500), 0),
        ("0::/system.slice/a.service", v2("system.slice/a.service", 5000) | v2("other", 1), 4000),
        ("0::/job/step/task", v2("job", 5000) | v2("job/step/task", "max"), 4000),
        ("0::/job/step", v2("job", 9000, held=8000) | v2("job/step", 5000), 1000),
        ("5:cpu,cpuacct:/a\n4:memory:/job/step\n0::/", v1("job", 5000) | v1("a", 1), 4000),
        ("4:memory:/job", v1("job", 2**63 - 4096), 8192),
        ("4:blkio,memory:/docker/unseen", v1("", 5000), 4000),
    ],
)
def test_the_limits_of_cgroups_count(monkeypatch, tmp_path, membership, files, free):
    files = files | {
        "proc/meminfo": "MemFree: 1 kB\nMemAvailable:   8 kB\n",
        "proc/self/cgroup": f"{membership}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(array_backend, "_ROOT", tmp_path)
    assert array_backend.HOST.free_bytes() == free


def run_out_when(monkeypatch, is_too_much):
    """Fail batches after they have grown. The result lists the sizes of those that were tried."""
    sizes, failed, grow = [], [], levels.grow

    def grow_or_fail(job, batch, roots, seeds, *rest):
        assert threading.active_count() > 2 or not any(each() for each in failed)
        sizes.append(len(seeds))
        grown = grow(job, batch, roots, seeds, *rest)
        if is_too_much(sizes):
            failed.append(weakref.ref(batch))
            raise MemoryError("Out of memory allocating 512 bytes.")
        return grown

    monkeypatch.setattr(levels, "grow", grow_or_fail)
    return sizes


def test_when_memory_runs_out_the_batch_shrinks_to_the_same_forest(backend, monkeypatch):
    expected = CPU.classifier(8, max_depth=2).fit(X, sign)
    # The room shrinks again midway, as when another program takes some.
    sizes = run_out_when(monkeypatch, lambda sizes: sizes[-1] > (4 if len(sizes) < 3 else 2))
    model = backend.fit(backend.classifier(8, max_depth=2, n_jobs=1), X, sign)
    assert sizes == [8, 4, 4, 2, 2]
    assert_same_forest(model, expected)
    np.testing.assert_allclose(backend.call(model.predict_proba, X), expected.predict_proba(X))


def test_threads_that_run_out_of_memory_go_on_with_fewer(monkeypatch):
    expected = CPU.regressor(8).fit(X, y)
    run_out_when(monkeypatch, lambda sizes: len(sizes) < 4)
    assert_same_forest(CPU.regressor(8, n_jobs=4).fit(X, y), expected)


def test_when_one_tree_is_too_much_the_error_gives_the_bytes(backend, monkeypatch):
    run_out_when(monkeypatch, lambda _: True)
    with pytest.raises(MemoryError, match=r"needs about \d+ bytes.*allocating 512"):
        backend.fit(backend.classifier(2, max_depth=1), X, sign)


@pytest.mark.only_on("cuda")
def test_a_forest_too_large_for_the_gpu_is_joined_on_the_host(backend, monkeypatch):
    monkeypatch.setattr(pool, "free_bytes", lambda: 100)
    model = backend.fit(backend.classifier(3, max_depth=2, max_memory=2**30), X, sign)
    assert model._forest.backend is array_backend.HOST
    assert_same_forest(model, CPU.classifier(3, max_depth=2).fit(X, sign))


def test_out_of_bag_predictions_go_on_in_less_memory(monkeypatch):
    expected, totals = CPU.regressor(40, oob_score=True).fit(X, y), out_of_bag.oob_totals

    def within_a_little(*arguments):
        if arguments[0].budget > 50_000:
            raise MemoryError
        return totals(*arguments)

    monkeypatch.setattr(out_of_bag, "oob_totals", within_a_little)
    model = CPU.regressor(40, oob_score=True).fit(X, y)
    np.testing.assert_array_equal(model.oob_prediction_, expected.oob_prediction_)


def test_a_thousand_fits_leave_nothing_behind():
    def fit_and_count(n_fits):
        for seed in range(n_fits):
            CPU.classifier(1, max_depth=1, random_state=seed).fit(X, sign).predict(X)
        gc.collect()
        # The interpreter remembers the last few thousand names that were looked up.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return len(gc.get_objects()), sys.getallocatedblocks()

    before, after = fit_and_count(20), fit_and_count(1000)
    assert max(np.subtract(after, before)) < 500
    assert sum(thread.name.startswith("gpuforest") for thread in threading.enumerate()) < 20


def test_a_dropped_model_frees_its_arrays_without_the_collector(backend):
    """On a GPU, memory that waits for the collector is memory that the next fit lacks."""
    model = backend.classifier(2, max_depth=1, voting="hard")
    backend.call(backend.fit(model, X, sign).predict, X)
    gc.disable()
    try:
        backend.call(backend.fit(model, X, sign).predict, X)
        forest = weakref.ref(model._forest)
        del model
        assert forest() is None
    finally:
        gc.enable()
