"""Every release opens the files and pickles of every earlier version of the format."""

import io
import json
import pickle

import numpy as np
import pytest

import gpuforest
from gpuforest import export
from gpuforest._estimators.stored import FORMAT_VERSION
from tests.storage.files import assert_same, closed, opened
from tests.storage.samples import FOLDER, NOTE, findings, frame, text_tables

FILES = sorted(FOLDER.glob("version_*/*.gpuforest"))


def test_each_version_has_files():
    versions = {f"version_{version + 1}" for version in range(FORMAT_VERSION)}
    assert {file.parent.name for file in FILES} == versions
    first = {type(gpuforest.load(file)) for file in FILES if file.parent.name == "version_1"}
    assert len(first) == 10


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
@pytest.mark.parametrize("is_pickle", [False, True])
def test_an_old_model_gives_its_old_results_and_can_grow(file, is_pickle):
    model = gpuforest.load(file)
    if file.stem == "tree":
        assert_same(vars(model).pop("note"), NOTE)
    if is_pickle:
        loaded, model = model, pickle.loads((file.parent / "models.pickle").read_bytes())[file.stem]
        assert_same(model, loaded)
    assert not model._to_record()["attributes"]
    found = findings(model)
    for name, expected in json.loads(file.with_suffix(".json").read_text()).items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected, 1e-12, 1e-12)
        else:
            assert found[name] == expected
    if file.stem in ("regressor", "quantiles"):
        model.set_params(warm_start=True, n_estimators=4, oob_score=False)
        grown = model.fit(frame(20), np.arange(20)).apply(frame(5))
        assert grown[:, :3].tolist() == found["apply"]


@pytest.mark.filterwarnings("ignore:Column 'price'")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_old_files_and_pickles_read_text_and_float32_as_they_did(version, tmp_path):
    folder, (_, new) = FOLDER / f"version_{version}" / "text", text_tables()
    expected = json.loads((folder / "model.json").read_text())
    loaded = gpuforest.load(folder / "model.gpuforest")
    gpuforest.save(loaded, tmp_path / "again")
    unpickled = pickle.loads((folder / "model.pickle").read_bytes())
    for model in (loaded, unpickled, gpuforest.load(tmp_path / "again")):
        np.testing.assert_array_equal(export.encode(model, new), expected["encode"])
        np.testing.assert_allclose(model.predict(new), expected["predict"], 1e-12)
        one_by_one = [model.predict(row)[0] for row in new.to_dict("records")]
        np.testing.assert_allclose(one_by_one, expected["predict"], 1e-12)


def test_an_old_file_keeps_an_attribute_whose_name_the_class_has_since_taken():
    document, tensors = opened((FOLDER / "version_1" / "regressor.gpuforest").read_bytes())
    document["state"]["estimator"] = "the second attempt"
    assert gpuforest.load(io.BytesIO(closed(document, tensors))).estimator == "the second attempt"
