"""Every release opens the files of every earlier version of the format."""

import json

import numpy as np
import pytest

import gpuforest
from gpuforest._storage.container import FILE_VERSION
from tests.storage.files import assert_same
from tests.storage.samples import FOLDER, NOTE, findings, frame

FILES = sorted(FOLDER.glob("version_*/*.gpuforest"))


def test_each_version_has_files():
    versions = {f"version_{version + 1}" for version in range(FILE_VERSION)}
    assert {file.parent.name for file in FILES} == versions


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_an_old_file_gives_its_old_results_and_can_grow(file):
    model = gpuforest.load(file)
    found = findings(model)
    for name, expected in json.loads(file.with_suffix(".json").read_text()).items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected, 1e-12, 1e-12)
        else:
            assert found[name] == expected
    if file.stem == "tree":
        assert_same(model.note, NOTE)
    if file.stem in ("regressor", "quantiles"):
        model.set_params(warm_start=True, n_estimators=4, oob_score=False)
        grown = model.fit(frame(20), np.arange(20)).apply(frame(5))
        assert grown[:, :3].tolist() == found["apply"]
