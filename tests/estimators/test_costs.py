"""When device="auto" finds a GPU worth its start-up. None of this needs a CUDA package."""

import os
import subprocess
import sys

import numpy as np
import pytest

from gpuforest._arrays import gpu
from gpuforest._arrays.backend import HOST
from gpuforest._estimators import costs, placement
from gpuforest._estimators.recipes import make_recipe
from gpuforest._tables.features import Features
from gpuforest._training.samplers import Sampler
from gpuforest._training.targets import Targets
from tests.backends import CPU
from tests.cases import plain_table
from tests.placing import fresh_start  # noqa: F401

FIT = costs.kind_of_fit("fit")


@pytest.fixture(autouse=True)
def restart(fresh_start, monkeypatch):  # noqa: F811
    monkeypatch.setattr(gpu, "is_installed", lambda: True)
    return fresh_start


def goes(seconds, kind=FIT, n_bytes=0, share=1.0):
    return costs.gains_from_gpu(kind, seconds, n_bytes, share)


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0.1, False), (3, False), (20, False), (40, True)]
)
def test_a_first_job_must_outlast_starting_and_compiling(seconds, expected):
    assert goes(seconds) is expected


@pytest.mark.parametrize(("seconds", "expected"), [(3, False), (6, True)])
def test_kernels_on_disk_leave_only_the_start_to_pay(restart, seconds, expected):
    costs.note_compiled(FIT)
    restart()
    assert goes(seconds) is expected


def test_once_both_are_paid_only_launches_and_transfers_count(monkeypatch):
    costs.note_compiled(FIT)
    monkeypatch.setattr(gpu, "has_started", lambda: True)
    assert goes(0.5)
    assert not goes(0.1)
    assert not goes(0.5, n_bytes=10**10)
    assert not goes(0.5, costs.Kind("shap"))


def test_a_run_of_middling_jobs_moves_to_the_gpu_and_stays():
    assert [goes(3.2) for _ in range(12)] == [False] * 9 + [True] * 3


def test_so_does_a_script_that_is_run_again_and_again(restart):
    def run_script(seconds):
        restart()
        return goes(seconds)

    assert not any(run_script(3) for _ in range(20))  # It would never earn back CUDA's start.
    assert [run_script(14.2) for _ in range(4)] == [False, False, True, True]


def test_small_jobs_never_add_up():
    assert not any(goes(0.15) for _ in range(1000))


def test_the_parts_of_a_job_count_once():
    assert not any(goes(2.0 * n_left, share=1 / n_left) for n_left in range(10, 0, -1))


def test_an_upgrade_or_a_damaged_file_means_compiling_again(restart, monkeypatch, tmp_path):
    costs.note_compiled(FIT)
    (file,) = tmp_path.iterdir()
    file.write_bytes(b"\xff")
    restart()
    assert not goes(6)
    costs.note_compiled(FIT)
    monkeypatch.setattr("gpuforest._kernels.caching.cuda_sources_digest", lambda: "new")
    restart()
    assert not goes(6)


def test_with_no_writable_cache_each_process_counts_alone(restart, monkeypatch):
    monkeypatch.setattr("gpuforest._kernels.caching.cache_folder", lambda: None)
    costs.note_compiled(FIT)
    assert goes(6)
    restart()
    assert not goes(6)


@pytest.mark.parametrize(("n_jobs", "expected"), [(1, True), (16, False)])
def test_more_cores_keep_more_on_the_cpu(monkeypatch, n_jobs, expected):
    """A hundred full trees on a million rows take about 40 seconds of one core."""
    model, n_rows = CPU.regressor(100, device="auto", max_features=5, n_jobs=n_jobs), 10**6
    model._schema = CPU.regressor(1).fit(np.eye(28), np.arange(28))._schema
    targets = Targets(np.zeros(n_rows), None, 0)
    recipe = make_recipe(model, np.arange(100), Sampler(n_rows, n_rows, True), targets)
    asked = []
    monkeypatch.setattr(
        placement, "choose_backend", lambda *_, gains_from_gpu: asked.append(gains_from_gpu) or HOST
    )
    placement.place_fit(model, Features(np.broadcast_to(0.0, (n_rows, 28)), HOST), recipe, FIT)
    assert any(asked) is expected


DECIDE = """
import sys
import numpy as np
import gpuforest
from gpuforest._estimators import costs

costs.SECONDS_PER_STEP = 3 / (64 * 6 * 10)  # This fit seems to take three seconds.
model = gpuforest.RandomForestRegressor(10, n_jobs=1, kernels="portable")
model.fit(np.arange(64.0)[:, None], np.arange(64.0))
print(model.device_, round(costs._lost_before_starting.seconds), "cupy" in sys.modules)
"""


def test_deciding_does_not_import_cupy(tmp_path):
    (tmp_path / "cupy.py").touch()
    path = os.pathsep.join([str(tmp_path), *sys.path])
    settings = os.environ | {"PYTHONPATH": path}
    output = subprocess.check_output([sys.executable, "-c", DECIDE], env=settings, text=True)
    assert output.split() == ["cpu", "3", "False"]


@pytest.mark.only_on("cuda")
def test_fits_are_of_one_kind_exactly_if_they_compile_the_same_kernels(backend, monkeypatch):
    from gpuforest._kernels import cuda

    kinds, variants = [], []
    name, choose = costs.kind_of_fit, cuda.variant_for
    monkeypatch.setattr(costs, "kind_of_fit", lambda own: kinds.append(own) or name(own))
    monkeypatch.setattr(cuda, "variant_for", lambda *a: variants.append(choose(*a)) or choose(*a))
    X, y, labels = plain_table(20)
    backend.classifier(1).fit(X, labels)
    backend.regressor(1).fit(X, y)
    backend.regressor(1).fit(X, y, np.arange(1.0, 21.0))
    backend.regressor(1).fit(X, X)
    backend.regressor(1, monotonic_cst=[1, 0, 0, 0]).fit(X, y)
    backend.classifier(1, criterion="entropy").fit(X, labels)
    backend.classifier(1, class_weight="balanced_subsample").fit(X, labels)
    backend.classifier(1, categorical_features=[0]).fit(X.round(), labels)
    pairs = set(zip(kinds, map(type, variants), strict=True))
    assert len(pairs) == len(set(kinds)) == len(set(map(type, variants))) == 3
