import itertools

import numpy as np
import pytest

from tests.export.models import fitted, one_regression_tree, one_tree
from tests.plotting.figures import BROKEN_MATH, assert_readable, drawn_texts

pyplot = pytest.importorskip("matplotlib.pyplot")
plot_tree = pytest.importorskip("gpuforest.plotting").plot_tree


def test_what_the_boxes_say():
    table = {BROKEN_MATH: ["Oban", "Oban", "Mull", "Skye"]}
    words = assert_readable(plot_tree(one_tree(table, ["$a^$", "$a^$", "b", "b"])))
    assert {"$a^$: 50.0%", "$a^$: 100%", "b: 100%", "4 rows", "yes", "no", "or missing"} < set(
        words
    )
    assert words[0].startswith(BROKEN_MATH)


@pytest.mark.parametrize("orientation", ["vertical", "horizontal"])
def test_each_branch_leads_to_its_own_box(orientation):
    model = one_regression_tree([[0], [3], [np.nan]], [123456.789, 1.23456, 1.23456])
    at = {
        text.get_text(): np.array(text.get_position())
        for text in plot_tree(model, orientation=orientation).texts
    }
    for word, mean in [("yes", "mean 123457"), ("no", "mean 1.235"), ("or missing", "mean 1.235")]:
        assert (
            min(("mean 123457", "mean 1.235"), key=lambda each: np.hypot(*at[each] - at[word]))
            == mean
        )
    assert "x[0] <= 1.5" in at


@pytest.mark.parametrize(
    ("kind", "orientation"),
    [("RandomForestClassifier", "vertical"), ("IsolationForest", "horizontal")],
)
def test_nothing_overlaps(kind, orientation):
    names = ["a", "W" * 40, "a long name " * 30, "line\nbreak"]
    ax = plot_tree(fitted(kind), 1, max_depth=4, feature_names=names, orientation=orientation)
    assert_readable(ax)
    boxes = [patch.get_bbox() for patch in ax.patches]
    assert len(boxes) == (fitted(kind)[1].tree_.compute_node_depths() <= 5).sum()
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_text_stays_in_its_box_when_the_figure_shrinks():
    figure, ax = pyplot.subplots(figsize=(9, 6))
    assert plot_tree(fitted("DecisionTreeRegressor"), max_depth=2, ax=ax) is ax
    figure.set_size_inches(4.5, 3)
    seen = drawn_texts(ax)
    boxes = [patch.get_window_extent() for patch in ax.patches]
    for text, extent in seen.items():
        is_inside = any(box.contains(*extent.min) and box.contains(*extent.max) for box in boxes)
        assert is_inside == (text.get_text() not in ("yes", "no", "or missing"))


def test_a_tree_of_one_leaf():
    assert assert_readable(plot_tree(one_regression_tree([[0], [1]], [2, 2]))) == [
        "mean 2",
        "2 rows",
    ]


def test_refusals_open_no_figure():
    model = one_regression_tree(np.arange(300)[:, None], np.arange(300))
    with pytest.raises(ValueError, match=r"599 nodes.*Lower max_depth"):
        plot_tree(model, max_depth=None)
    with pytest.raises(ValueError, match="orientation must be"):
        plot_tree(model, orientation="up")
    assert not pyplot.get_fignums()
