import pickle

import numpy as np
import pytest

from tests.backends import CPU
from tests.tables.reading import LIBRARIES, frame

ORCHARD = {
    "fruit": ["pear", "fig", None, "plum"] * 6,
    "row": [1, 1, 1, 1, 2, 2, 2, 2] * 3,
}
YIELD = np.tile([5.0, 1, 8, 3, 15, 11, 18, 13], 3)


def one_tree(backend, **settings):
    return backend.regressor(1, bootstrap=False, **settings)


def test_a_frame_is_learned_as_it_is(backend):
    table = frame("pandas", ORCHARD)
    model = one_tree(backend).fit(table, YIELD)
    assert model.feature_names_in_.tolist() == ["fruit", "row"]
    assert type(model.predict(table)) is np.ndarray
    np.testing.assert_allclose(model.predict(table[["row", "fruit"]]), YIELD)
    np.testing.assert_allclose(model.predict({"row": 2, "fruit": None}), [18])
    assert model.predict({"row": 2, "fruit": "quince"})[0].round(9) in (15, 11, 13)
    assert table.equals(frame("pandas", ORCHARD))


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_loaded_model_answers_any_library_alike(library):
    model = pickle.loads(pickle.dumps(CPU.regressor().fit(frame(library, ORCHARD), YIELD)))
    expected = CPU.regressor().fit(ORCHARD, YIELD).predict(ORCHARD)
    np.testing.assert_array_equal(model.predict(frame(library, ORCHARD)), expected)


def test_numbered_columns_also_match_by_label():
    table = pytest.importorskip("pandas").DataFrame(np.c_[YIELD, -YIELD])
    model = one_tree(CPU).fit(table, YIELD)
    assert not hasattr(model, "feature_names_in_")
    np.testing.assert_allclose(model.predict(table[[1, 0]]), YIELD)
    np.testing.assert_allclose(model.predict(table.to_numpy()), YIELD)


def test_names_on_one_side_only_warn_and_a_refit_forgets_them():
    model = one_tree(CPU).fit({"a": YIELD}, YIELD)
    with pytest.warns(UserWarning, match="X does not have valid feature names") as caught:
        model.predict(YIELD[:, None])
    assert caught[0].filename == __file__
    assert not hasattr(model.fit(YIELD[:, None], YIELD), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict({"a": YIELD})


def test_neighbouring_nanoseconds_are_split(backend):
    times = np.array([0, 17 * 10**17, 17 * 10**17 + 1], "M8[ns]")[:, None]
    np.testing.assert_allclose(one_tree(backend).fit(times, [1, 2, 3]).predict(times), [1, 2, 3])


def test_a_level_seen_only_at_weight_zero_is_unseen(backend):
    padded = {"fruit": [*ORCHARD["fruit"], "apple"], "row": [*ORCHARD["row"], 2**62]}
    weights = np.r_[np.ones(24), 0]
    model = backend.regressor(3).fit(padded, np.r_[YIELD, 99], weights)
    without = backend.regressor(3).fit(ORCHARD, YIELD, weights[:-1])
    np.testing.assert_array_equal(model.predict(padded), without.predict(padded))


@pytest.mark.parametrize("library", LIBRARIES[:-1])
@pytest.mark.parametrize("labels", [["no", "maybe"], [2**53 + 1, 2**53], [True, False]])
def test_labels_and_weights_of_any_library(library, labels):
    table = frame(library, {"y": labels, "weight": [1, 2]})
    model = CPU.classifier(1, bootstrap=False).fit([[0], [1]], table["y"], table["weight"])
    predicted = model.predict([[0], [1]]).tolist()
    assert predicted == labels
    assert type(predicted[0]) is type(labels[0])
    assert model.score([[0], [0]], table["y"], table["weight"]) == pytest.approx(1 / 3)


@pytest.mark.parametrize("library", LIBRARIES[:-1])
@pytest.mark.parametrize("cells", [["a", None], [1, None], [True, None], [0.5, None]])
def test_missing_targets_and_weights_are_refused(library, cells):
    column = frame(library, {"y": cells})["y"]
    for model in (CPU.classifier(), CPU.regressor()):
        with pytest.raises(ValueError, match=r"^y "):
            model.fit([[0], [1]], column)
    with pytest.raises(ValueError, match="sample_weight"):
        CPU.regressor().fit([[0], [1]], [0, 1], column)


def test_categorical_labels_come_back_as_values():
    pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
    labels = ["z", "b"]
    for y in (
        pd.Categorical(labels, ["z", "unused", "b"]),
        pl.Series(labels, dtype=pl.Categorical),
        pa.array(labels).dictionary_encode(),
    ):
        model = CPU.classifier(1, bootstrap=False).fit([[0], [1]], y)
        assert model.classes_.tolist() == ["b", "z"]
        assert model.predict([[0], [1]]).tolist() == labels
