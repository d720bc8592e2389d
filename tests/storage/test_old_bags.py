"""Models from before forests could draw groups still know which rows their trees drew."""

import pickle

import numpy as np
import pytest

import gpuforest
from gpuforest import inspection
from tests.storage.samples import FOLDER, text_tables

TEXT = FOLDER / "version_1" / "text"


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB", "ignore:Column 'price'")
@pytest.mark.parametrize("is_pickle", [False, True])
def test_out_of_bag_analyses_and_warm_starts(is_pickle):
    model = gpuforest.load(TEXT / "model.gpuforest")
    if is_pickle:
        model = pickle.loads((TEXT / "model.pickle").read_bytes())
    (X, _), y = text_tables(), np.arange(120) * 29 % 53
    loss = inspection.oob_curve(model, X, y).loss
    model.set_params(warm_start=True, oob_score=True, n_estimators=5)
    with pytest.raises(ValueError, match="X has changed"):
        model.fit(X[::-1], y)
    grown = inspection.oob_curve(model.fit(X, y), X, y).loss
    np.testing.assert_allclose(grown[:3], loss)
    assert grown[-1] == pytest.approx(np.nanmean((model.oob_prediction_ - y) ** 2))
