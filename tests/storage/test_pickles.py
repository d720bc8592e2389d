"""New pickles name only public paths, and the private paths of old ones still resolve."""

import importlib
import io
import pickle
import pickletools
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

import gpuforest
from gpuforest import inspection
from gpuforest._estimators import pickle_paths, stored
from tests.storage import samples
from tests.storage.files import assert_same, results

pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore:Some inputs do not have OOB"
)
X, y, LABELS, _ = samples.training_set()

# These live classes are at old paths. They stand in for the old ones only while they have no
# `__setstate__`, or else take the old fields in order. Never add to them.
STILL_DEFINED = {
    "_analysis.intervals.Calibration",
    "_model.forest.Forest",
    "_model.members.Members",
    "_model.schema.Schema",
    "_training.recipe.Recipe",
}


@pytest.fixture(params=["version_1", "version_2"])
def folder(request):
    return samples.FOLDER / request.param


@pytest.fixture
def others(folder):
    return joblib.load(folder / "others.joblib")


def test_nothing_new_is_defined_at_an_old_path():
    defined = {
        f"{module}.{name}": found
        for module, stand_ins in pickle_paths.OLD_PRIVATE.items()
        for name, stand_in in stand_ins.items()
        if (found := getattr(importlib.import_module(f"gpuforest.{module}"), name)) is not stand_in
    }
    assert set(defined) <= STILL_DEFINED
    assert not any(hasattr(kind, "__setstate__") for kind in defined.values())


def test_old_pickles_need_none_of_todays_private_classes(monkeypatch):
    file = samples.FOLDER / "version_1" / "models.pickle"
    expected = pickle.loads(file.read_bytes())
    for module, stand_ins in pickle_paths.OLD_PRIVATE.items():
        for name, stand_in in stand_ins.items():
            monkeypatch.setattr(sys.modules[f"gpuforest.{module}"], name, stand_in)
    assert_same(pickle.loads(file.read_bytes()), expected)


@pytest.mark.parametrize("module", ["_prediction.nodes", "inspection._shap"])
def test_an_old_path_resolves_before_gpuforest_is_imported(module):
    name = "Nodes" if module == "_prediction.nodes" else "ShapValues"
    program = f"import pickle; pickle.loads(b'cgpuforest.{module}\\n{name}\\n.')"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_new_pickles_name_only_public_paths(folder, others):
    models = pickle.loads((folder / "models.pickle").read_bytes())
    del others["subclass"], others["pipeline"]  # They have private names of their own.
    for kind in pickle_paths.ESTIMATORS.values():
        assert kind.__module__ == "gpuforest"
    # Protocol 3 has each path in one opcode.
    operations = list(pickletools.genops(pickle.dumps([models, others], 3)))
    paths = {path for code, path, _ in operations if code.name == "GLOBAL" and "gpuforest" in path}
    public = {
        f"{package.__name__} {name}"
        for package in (gpuforest, inspection)
        for name in package.__all__
    }
    assert len(paths) >= 16
    assert paths <= public
    assert not [text for _, text, _ in operations if isinstance(text, str) and text[:1] == "_"]


def test_a_later_version_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(stored, "FORMAT_VERSION", stored.FORMAT_VERSION + 1)
        pickled = pickle.dumps(gpuforest.IsolationForest())
    with pytest.raises(ValueError, match="Upgrade gpuforest"):
        pickle.loads(pickled)


def test_subclasses_pipelines_and_unfitted_models(others):
    assert_same(others["unfitted"], gpuforest.RandomForestClassifier(7, max_depth=2))
    own = others["subclass"]
    assert (type(own), own.label, own._members) == (samples.Subclass, "own", ["own"])
    assert not hasattr(own, "handle")
    np.testing.assert_allclose(own.predict(X), np.mean([tree.predict(X) for tree in own], axis=0))
    assert len(np.unique(others["pipeline"].predict(X))) == 4


def test_trees_that_were_pickled_without_their_forest(folder, others):
    def forest(name):
        return gpuforest.load(folder / f"{name}.gpuforest")

    assert_same(others["one tree"], forest("classifier")[1])
    for name, trees in others["estimators_"].items():
        assert_same(list(trees), list(forest(name)))
    for name, tree in others["tree_"].items():
        again = pickle.loads(pickle.dumps(tree))
        for array in ("threshold", "value", "impurity", "children_left", "n_classes"):
            assert_same(getattr(again, array), getattr(forest(name)[0].tree_, array))


def test_results_of_inspection(folder, others):
    model = gpuforest.load(folder / "classifier.gpuforest")
    impurity, _, curve, _, _, shap = others["results"]
    assert len({type(result) for result in others["results"]}) == 6
    assert type(impurity) is inspection.ImpurityImportances
    np.testing.assert_allclose(curve.loss, inspection.oob_curve(model, X, LABELS).loss)
    total = shap.values.sum(axis=1) + shap.base_values
    np.testing.assert_allclose(total, model.predict_proba(X[:2]), atol=1e-12)
    assert shap.feature_values("deck").tolist() == ["low", "mid"]


def test_periods_in_arrow_and_polars_are_read_as_at_fit(others):
    (table, target), model = samples.periods(), others["periods"]
    gpuforest.save(model, file := io.BytesIO())
    file.seek(0)
    polars = pytest.importorskip("polars")
    held = table, polars.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype)
    for each in (model, gpuforest.load(file)):
        for rows in held:
            assert each.predict(rows).tolist() == target.tolist()
            assert each.predict(rows[5:6]).tolist() == [target[5]]


def test_a_new_model_of_numbers_refuses_periods():
    table, target = samples.periods()
    model = gpuforest.DecisionTreeRegressor().fit({"month": target, "first": target}, target)
    with pytest.raises(ValueError, match="holds time values"):
        model.predict(table)


def test_joblib_can_map_the_arrays(tmp_path):
    model = pickle.loads((samples.FOLDER / "version_1" / "models.pickle").read_bytes())["quantiles"]
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_same(results(mapped, X), results(model, X))
