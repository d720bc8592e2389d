from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from gpuforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    IsolationForest,
    RandomForestClassifier,
)
from gpuforest.export import to_text
from tests.export.models import one_regression_tree, one_tree

FERRIES = {"wind": [5, 10, 30, 35, 40, None, 31], "port": ["Oban"] * 5 + [None, "Mull"]}
DELAYS = ["on time"] * 2 + ["late"] * 4 + ["cancelled"]


def conditions(text):
    return [line[4:].split("  [")[0] for line in text.splitlines() if line[0] in "|`"]


def test_a_whole_tree():
    assert to_text(one_tree(FERRIES, DELAYS)) == (
        "all rows  [7 rows; late: 57.1%, on time: 28.6%, cancelled: 14.3%]\n"
        "|-- wind <= 20  [2 rows; on time: 100%]\n"
        "`-- wind > 20 or missing  [5 rows; late: 80.0%, cancelled: 20.0%]\n"
        "    |-- port = 'Mull'  [1 row; cancelled: 100%]\n"
        "    `-- port != 'Mull' or missing  [4 rows; late: 100%]\n"
    )


def test_max_depth_marks_what_it_hides():
    model = one_tree(FERRIES, DELAYS)
    lines = to_text(model, max_depth=1).splitlines()
    assert [line.endswith(" ...") for line in lines] == [False, False, True]
    assert to_text(model, max_depth=0) == lines[0] + " ...\n"


def test_means_weights_and_columns_with_no_name():
    model = one_regression_tree([[0.0], [1.0]], [10, 20], sample_weight=[2.0, 1.0])
    assert to_text(model, precision=2).splitlines() == [
        "all rows  [2 rows, weight 3; mean 13.33]",
        "|-- x[0] <= 0.5 or missing  [1 row, weight 2; mean 10]",
        "`-- x[0] > 0.5  [1 row; mean 20]",
    ]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([1e-9, 2e-9], "1.5e-09"),
        ([1234567.0, 1234568.0], "1234567.5"),
        ([1e300, 3e300], "2e+300"),
        ([-np.inf, 0.0], "-inf"),
        ([2**60, 2**60 + 1], "1152921504606846976.5"),
        ([2**62, 2**62 + 1, -(2**62)], "4611686018427387904.5"),
        ([Decimal("0.1"), Decimal("0.10000000000000000002")], "0.10000000000000000001"),
        ([date(2024, 2, 27), date(2024, 3, 3)], "2024-02-29"),
        ([datetime(1960, 1, 1, 8), datetime(1960, 1, 1, 9)], "1960-01-01 08:30:00 UTC"),
        (np.array([1000, 2000], "datetime64[ns]"), "1970-01-01 00:00:00.000001 UTC"),
        ([timedelta(days=2), timedelta(days=6)], "4 days"),
        ([timedelta(hours=-26), timedelta(hours=-25)], "-1 day 01:30:00"),
    ],
)
def test_thresholds_are_in_the_terms_of_the_column(values, shown):
    y = [0, 1, 0][: len(values)]
    first = conditions(to_text(one_tree({"v": values}, y)))[0]
    assert first.removesuffix(" or missing") == f"v <= {shown}"


def test_exact_thresholds():
    dates = one_tree({"v": [date(2024, 1, 1), date(2024, 1, 2)]}, [0, 1])
    assert "v <= 2024-01-01 12:00:00 UTC" in to_text(dates, precision=None)
    assert "<= 0.0009765625" in to_text(one_tree([[0.0], [2.0**-9]], [0, 1]), precision=None)


def test_thresholds_that_would_round_alike_are_shown_in_full():
    text = to_text(one_tree(1 + np.array([[0.0], [2.0], [4.0]]) / 2**20, [0, 1, 0]))
    assert f"<= {1 + 1 / 2**20}" in text
    assert f"<= {1 + 3 / 2**20}" in text


def test_ordered_categories():
    pd = pytest.importorskip("pandas")
    sizes = pd.Categorical(["small", "medium", "large"], ["small", "medium", "large"], ordered=True)
    text = to_text(one_tree(pd.DataFrame({"size": sizes}), [0, 0, 1]))
    assert conditions(text) == ["size <= 'medium' or missing", "size > 'medium'"]


def test_missing_or_not():
    assert to_text(one_tree({"v": [1.0, 2.0, None]}, [0, 0, 1])).splitlines()[1:] == [
        "|-- v is missing  [1 row; class 1: 100%]",
        "`-- v is not missing  [2 rows; class 0: 100%]",
    ]


def test_category_sets_lead_to_their_own_rows_and_long_ones_are_counted():
    ports = list("abcdefghijklmnop") * 20 + [None] * 20
    for few in ("bdk", "acm"):
        y = [(port in list(few)) == (few == "bdk") for port in ports]
        model = one_tree({"port": ports}, y, max_depth=1)
        listed = "{" + ", ".join(map(repr, few)) + "}"
        assert to_text(model).splitlines()[1:] == [
            f"|-- port in {listed}  [60 rows; {few == 'bdk'}: 100%]",
            f"`-- port not in {listed} or missing  [280 rows; {few != 'bdk'}: 100%]",
        ]
        assert f"{{'{few[0]}' and 2 more}}" in to_text(model, max_levels=1)


def test_several_outputs():
    X = [[0], [1]]
    assert "[1 row; mean 2; mean 40]" in to_text(DecisionTreeRegressor().fit(X, [[1, 3], [2, 40]]))
    model = DecisionTreeClassifier().fit(X, [[0, 5], [1, 5]])
    assert "[1 row; wet: 100%; cold: 100%]" in to_text(
        model, class_names=[["dry", "wet"], ["cold"]]
    )


def test_an_isolation_tree_shows_path_lengths():
    model = IsolationForest(n_estimators=1, random_state=0).fit([[0.0], [1.0]])
    assert to_text(model).count("[1 row; path length 1]") == 2


def test_many_classes_and_rare_ones():
    many = one_tree(np.zeros((10, 1)), list("aaabbcdefg"))
    assert "a: 30.0%, b: 20.0%, c: 10.0%, d: 10.0%, 3 others: 30.0%" in to_text(many)
    assert "False: >99.9%, True: <0.1%" in to_text(
        one_tree(np.zeros((3000, 1)), np.arange(3000) < 1)
    )


def test_names_stay_on_their_line():
    text = to_text(one_tree({"a\nb": ["x\ry", "z", "z", None]}, ["up\u2028", *["down"] * 3]))
    assert text.splitlines()[1] == r"|-- a\nb = 'x\ry'  [1 row; up\u2028: 100%]"


def test_names_of_the_callers_own():
    text = to_text(one_tree([[0], [1]], [0, 1]), feature_names=["gust"], class_names=["ok", "bad"])
    assert text.endswith("`-- gust > 0.5  [1 row; bad: 100%]\n")


def test_each_tree_of_a_forest(backend):
    X = np.arange(30.0)[:, None]
    model = backend.fit(backend.regressor(3), X, X[:, 0])
    texts = [to_text(model, tree) for tree in range(3)]
    assert len(set(texts)) == 3
    assert to_text(model, tree=-1) == texts[2]


def test_a_tree_deeper_than_the_recursion_limit():
    model = one_tree(np.eye(2200, 1100), np.arange(2200) < 1100)
    assert len(to_text(model).splitlines()) == 2201


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"tree": 1}, IndexError, "no tree 1"),
        ({"tree": 0.0}, TypeError, "tree must be an integer"),
        ({"max_depth": -1}, ValueError, "max_depth"),
        ({"precision": 1.5}, ValueError, "precision"),
        ({"max_levels": 0}, ValueError, "max_levels"),
        ({"feature_names": "ab"}, ValueError, "each of the 2 columns"),
        ({"class_names": ["one"]}, ValueError, "each of the 3 classes"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        to_text(one_tree(FERRIES, DELAYS), **arguments)


def test_bad_models():
    with pytest.raises(NotFittedError):
        to_text(RandomForestClassifier())
    with pytest.raises(TypeError, match="last step"):
        to_text(make_pipeline(RandomForestClassifier()))
