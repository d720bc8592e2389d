"""What is saved comes back, or is refused."""

import datetime
import enum
import os
import pickle
import subprocess
import sys
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, metrics
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import gpuforest
from gpuforest import _storage
from gpuforest._storage.packing import pack, unpack
from tests.backends import CPU
from tests.cases import plain_table
from tests.estimators.family import build, fit_any
from tests.storage.files import assert_same, closed, opened, results
from tests.storage.samples import frame

X, y, sign = plain_table(90)
KINDS = list(_storage.ESTIMATORS.values())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def reloaded(path):
    def save_and_load(model):
        gpuforest.save(model, path)
        return gpuforest.load(str(path))

    return save_and_load


def test_every_estimator_can_be_saved():
    public = {name for name in gpuforest.__all__ if hasattr(getattr(gpuforest, name), "fit")}
    assert set(_storage.ESTIMATORS) == public


@pytest.mark.parametrize("kind", KINDS)
def test_the_whole_state_comes_back(kind, reloaded):
    rows, weights = frame(90), np.arange(90) % 4 / 3
    model = fit_any(build(kind), rows, y, np.where(sign, "up", "down"), weights)
    trees = [model.estimators_[1]] if hasattr(model, "estimators_") else []
    for each in (model, *trees):
        getattr(each, "tree_", None)
        expected = results(each, rows)
        assert_same(reloaded(each), each)
        assert_same(results(reloaded(each), rows), expected)
        assert_same(pickle.loads(pickle.dumps(each)), each)


def test_a_model_fitted_anywhere_opens_with_no_gpu(backend, reloaded, monkeypatch):
    model = backend.estimator(gpuforest.RandomForestQuantileRegressor, 2, max_depth=2)
    loaded = reloaded(backend.fit(model, X, y))
    expected = backend.call(model.predict, X)
    monkeypatch.undo()
    monkeypatch.setattr("gpuforest._arrays.gpu.problem", lambda _=None: "There is no GPU.")
    np.testing.assert_allclose(loaded.predict(X), expected, 0, 1e-12)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (CPU.classifier(oob_score=True, max_depth=3), np.arange(90) % 7),
        (CPU.classifier(oob_score="roc_auc", monotonic_cst={0: 1}), sign),
        (CPU.classifier(oob_score=True, voting="hard"), np.stack([sign, X[:, 0] > 0], axis=1)),
        (CPU.classifier("auto", max_depth=2), sign),
        (CPU.classifier(), np.zeros(90, int)),
        (CPU.classifier(40, max_samples=2), sign),  # Some trees are one leaf.
        (CPU.regressor(oob_score=metrics.mean_absolute_error), X[:, :3] * 1e-200),
        (CPU.regressor(criterion="poisson", ccp_alpha=0.01), abs(y)),
        (CPU.regressor(max_leaf_nodes=5, bootstrap=False, max_samples=0.5), y * 1e300),
    ],
)
def test_every_form_of_leaf_and_out_of_bag_result(model, target, reloaded):
    assert_same(reloaded(model.fit(X, target)), model)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if hasattr(kind(), "warm_start")])
def test_a_warm_start_goes_on_after_loading(kind, reloaded):
    model = fit_any(build(kind, warm_start=True, random_state=np.random.RandomState(3)), X, y, sign)
    loaded = reloaded(model)
    for each in (model, loaded):
        fit_any(each.set_params(n_estimators=7), X, y, sign)
    assert_same(reloaded(loaded), model)
    assert_same(loaded.estimators_samples_, model.estimators_samples_)


@pytest.mark.parametrize("kind", [gpuforest.RandomForestRegressor, gpuforest.IsolationForest])
def test_every_form_of_column(kind, reloaded):
    odd = {
        7: [None] * 90,
        3: objects(b"a", 1.5, True, np.inf, datetime.date(2020, 1, 1), "x")[np.arange(90) % 6],
        5: objects(10**400, np.inf)[np.arange(90) % 2],
        1: pd.to_timedelta(np.arange(90), "ms"),
        2: np.arange(90, dtype=np.uint64) ** 9,
    }
    for rows, settings in [(pd.DataFrame(odd), {}), (X.round(), {"categorical_features": [0]})]:
        model = build(kind, **settings).fit(rows, y)
        assert_same(reloaded(model), model)
        assert_same(results(reloaded(model), rows), results(model, rows))


def test_a_warm_start_that_mixes_forms_of_leaf(reloaded):
    model = CPU.classifier(2, warm_start=True, max_depth=3).fit(X, sign)
    model.set_params(n_estimators=4, monotonic_cst={0: 1}).fit(X, sign, np.arange(90.0))
    assert_same(reloaded(model), model)


class Grade(enum.IntEnum):
    LOW = 1
    HIGH = 2


def objects(*labels):
    return np.fromiter(labels, object)


PARIS = ZoneInfo("Europe/Paris")
LABELS = [
    *(np.array([0, 1], dtype) for dtype in ("?", "i1", "u2", "f2", "f4", "f8", "g")),
    np.array([2**64 - 2, 2**64 - 1], np.uint64),
    np.array(["", "naïve \U0001f332"]),
    np.array([b"\0a", b"\xff"]),
    np.array(["a", "b"], np.dtypes.StringDType()),
    np.array(["2020-01", "2021-02"], "M8[M]"),
    np.array([1, 2], "m8[5s]"),
    objects("a\0", "\ud800"),
    objects(b"a", b"b"),
    objects(True, 2**70),
    objects(np.str_(""), np.str_("b")),
    objects(Decimal("1.0"), Fraction(4, 2)),
    objects(datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)),
    objects(datetime.time(1), datetime.time(2, 3, 4, 5)),
    objects(datetime.timedelta(-1), pd.Timedelta(5)),
    objects(
        datetime.datetime(2020, 10, 25, 2, 30, tzinfo=PARIS, fold=1),
        datetime.datetime(2021, 1, 1, tzinfo=datetime.UTC),
    ),
    objects(pd.Timestamp(1, tz=PARIS), pd.Timestamp("2021-01-01", tz="UTC")),
    objects(pd.Interval(0, 1), pd.Interval(1.5, np.inf, "left")),
    objects(pd.Period("2020Q1"), pd.Period("2020Q2")),
    objects(uuid.UUID(int=1), uuid.UUID(int=2)),
    objects(Path("a"), Path("b/c")),
    objects(*Grade),
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda own: f"{own.dtype}-{type(own[0]).__name__}")
def test_labels_keep_their_type(labels, reloaded):
    model = CPU.classifier(1).fit(X, labels[np.arange(90) % 2])
    assert_same(reloaded(model).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "settings",
    [
        {"class_weight": {np.int64(0): np.float32(2), 1: Fraction(1, 3)}},
        {"categorical_features": {0, 1}, "max_depth": np.int8(3), "bootstrap": np.True_},
        {"categorical_features": range(2), "min_impurity_decrease": np.inf},
        {"categorical_features": np.arange(X.shape[1]) == 0, "random_state": 2**70},
        {"monotonic_cst": (0,) * X.shape[1], "max_memory": 1e9, "random_state": None},
    ],
)
def test_parameters_keep_their_type(settings, reloaded):
    model = CPU.classifier(1, **settings).fit(X, np.arange(90) % 2)
    model.note = {"trained": datetime.date(2020, 1, 1), "loss": np.nan}
    assert_same(reloaded(model), model)


def test_column_names_from_a_frame_come_back_as_a_list(reloaded):
    rows = frame(90)
    model = CPU.regressor(1, categorical_features=rows.columns[:2]).fit(rows, y)
    assert reloaded(model).categorical_features == list(rows.columns[:2])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("oob_score", lambda truth, predicted: 0.0),
        ("oob_score", metrics.make_scorer(metrics.r2_score)),
        ("random_state", np.random.RandomState(np.random.PCG64(0))),
        ("note", [object()]),
        ("note", pd.DataFrame({"a": [1]})),
        ("note", pd.Series([1], ["a"])),
        ("note", np.ma.array([1], mask=[True])),
    ],
)
def test_what_only_code_could_restore_is_refused(name, value, path):
    model = CPU.regressor(1).fit(X, y)
    setattr(model, name, value)
    with pytest.raises(ValueError, match=f"{name} cannot be saved.* or use pickle"):
        gpuforest.save(model, path)
    assert not list(path.parent.iterdir())


def test_only_fitted_estimators_of_known_classes_are_saved(path):
    class Subclass(gpuforest.DecisionTreeRegressor):
        pass

    for other in (Subclass().fit(X, y), make_pipeline(CPU.regressor(1)).fit(X, y), None):
        with pytest.raises(TypeError, match="gpuforest's own estimators"):
            gpuforest.save(other, path)
    with pytest.raises(NotFittedError):
        gpuforest.save(CPU.regressor(), path)
    with pytest.raises(ValueError, match="max_depth"):
        gpuforest.save(CPU.regressor(1).fit(X, y).set_params(max_depth=-1), path)


def test_an_enum_is_never_imported(path):
    gpuforest.save(CPU.classifier(1).fit(X, objects(*Grade)[np.arange(90) % 2]), path)
    document, tensors = opened(path.read_bytes())
    document["fitted"]["classes_"]["array"]["items"][0]["enum"][0] = "this"
    path.write_bytes(closed(document, tensors))
    with pytest.raises(ValueError, match="import or define that class"):
        gpuforest.load(path)
    assert "this" not in sys.modules


def test_loading_needs_no_unpickler_and_no_compiler(path):
    gpuforest.save(CPU.regressor(1).fit(frame(90), y), path)
    program = (
        "import sys, gpuforest; events = []; sys.addaudithook(lambda name, _: events.append(name));"
        "gpuforest.load(sys.argv[1]); assert 'pickle.find_class' not in events;"
        "assert not {'cupy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, path], check=True)


@pytest.mark.parametrize("error", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(error, path, monkeypatch):
    def fail(_):
        raise error

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        gpuforest.save(CPU.regressor(1).fit(X, y), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="It needs links and modes.")
def test_saving_keeps_links_modes_and_folders(path):
    model, link = CPU.regressor(1).fit(X, y), path.with_name("link")
    path.touch(0o600)
    link.symlink_to(path)
    gpuforest.save(model, link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert_same(gpuforest.load(path), model)
    with pytest.raises(ValueError, match="folder"):
        gpuforest.save(model, path.parent)
    with pytest.raises(FileNotFoundError, match=r"absent.model"):
        gpuforest.save(model, path.parent / "absent" / "model")


@pytest.mark.parametrize("settings", [{}, {"min_samples_leaf": 5}])
@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_a_quarter_of_scikit_learns_pickle(name, settings, path):
    rows, numbers, _ = plain_table(3000)
    target = numbers if "Regressor" in name else np.arange(3000) % 2
    ours, theirs = (
        getattr(library, name)(10, max_features=2, random_state=0, **settings).fit(rows, target)
        for library in (gpuforest, ensemble)
    )
    gpuforest.save(ours, path)
    assert path.stat().st_size <= len(pickle.dumps(theirs)) / 4
    assert_same(gpuforest.load(path), ours)


@pytest.mark.parametrize("size", [0, 1, 127, 128, 1001])
def test_packing_keeps_every_bit(size):
    rng = np.random.default_rng(size)
    noise, odd = rng.normal(size=size), [-0.0, 0.0, np.nan, -np.inf, 5e-324, 2.0**63, 1.0]
    arrays = [
        noise,
        noise > 0,
        noise.astype(np.float32).astype(float),
        np.where(noise > 1, noise, 0),
        np.round(noise),
        rng.choice(odd, size),
        rng.integers(-(2**63), 2**63, size).view(float),
        *(rng.integers(0, 2**bits + 1, size) for bits in (0, 1, 2, 3, 4, 8, 16, 32, 62)),
        *(rng.integers(-(2**bits), 2, size, np.int32) for bits in (1, 7, 8, 31)),
    ]
    for array in arrays:
        assert_same(unpack(pack(array), array.dtype.name), array)


def test_an_estimator_can_hold_others(reloaded):
    model = CPU.regressor(1).fit(X, y)
    model.others = {"fitted": [CPU.classifier(2).fit(X, sign)], "unfitted": CPU.classifier()}
    assert_same(reloaded(model), model)
    model.others["fitted"][0].n_classes_ = 1
    with pytest.raises(ValueError, match="the classes are miscounted"):
        reloaded(model)
