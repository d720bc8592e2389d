"""scikit-learn's tools for trees take ours, and its other tools see the real class."""

import functools
import re
import subprocess
import sys

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.tree import export_graphviz, export_text, plot_tree

import gpuforest
from tests.other_tools.models import ENCODED, NUMBERS, X, fitted, with_encoded_column

Figure = pytest.importorskip("matplotlib.figure").Figure
FigureCanvasAgg = pytest.importorskip("matplotlib.backends.backend_agg").FigureCanvasAgg


def plotted(tree, **options):
    ax = FigureCanvasAgg(Figure()).figure.subplots()
    return [(box.get_text(), box.xy) for box in plot_tree(tree, ax=ax, filled=True, **options)]


def graphviz_nodes(tree, **options):
    """Without the nodes' numbers, which are breadth first in gpuforest."""
    return re.findall(r"\[label=.*", export_graphviz(tree, filled=True, **options))


TOOLS = [plotted, graphviz_nodes, export_text]


@pytest.mark.parametrize("show", TOOLS)
@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_a_tree_is_shown_as_scikit_learns_own(name, show):
    ours, theirs = (fitted(name, library=each, max_depth=2) for each in (gpuforest, sklearn.tree))
    assert show(ours, feature_names=list(X)) == show(theirs, feature_names=list(X))


@pytest.mark.parametrize("show", TOOLS)
@pytest.mark.parametrize("name", ["RandomForestClassifier", "IsolationForest"])
def test_a_tree_of_a_forest(name, show):
    tree = fitted(name).estimators_[0]
    root = f"{list(X)[tree.tree_.feature[0]]} <= {int(tree.tree_.threshold[0])}"
    assert root in str(show(tree, feature_names=list(X)))


@pytest.mark.parametrize("kind", ENCODED)
def test_an_encoded_column_is_refused_by_the_tools_alone(kind):
    tree = fitted("DecisionTreeRegressor", with_encoded_column(kind))
    for show in TOOLS:
        with pytest.raises(ValueError, match=r"'special'.*gpuforest.plotting.plot_tree.*to_text"):
            show(tree)
    assert tree.tree_.feature[0] >= 1


@pytest.mark.parametrize("show", TOOLS)
def test_an_unfitted_tree_is_refused(show):
    with pytest.raises(NotFittedError):
        show(gpuforest.DecisionTreeRegressor())


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "RandomForestRegressor"])
def test_other_code_sees_the_real_class(name):
    model = fitted(name)
    theirs = sklearn.tree.DecisionTreeRegressor, sklearn.ensemble.RandomForestRegressor
    assert not isinstance(model, (dict, *theirs))
    assert model.__class__ is type(clone(model)) is getattr(gpuforest, name)
    describe = functools.singledispatch(lambda _: "other")
    describe.register(type(model), lambda _: "ours")
    assert describe(model) == "ours"
    found = partial_dependence(model, X, ["a"], grid_resolution=2)
    means = [model.predict(X.assign(a=value)).mean() for value in found["grid_values"][0]]
    np.testing.assert_allclose(found["average"][0], means)


def test_a_tree_is_no_container():
    trees = [gpuforest.DecisionTreeRegressor(max_depth=depth) for depth in (1, 4)]
    search = GridSearchCV(Pipeline([("tree", trees[0])]), {"tree": trees}, cv=2).fit(X, NUMBERS)
    assert search.best_params_["tree"] is trees[1]
    tree = search.best_estimator_[-1]
    assert np.array([tree, tree]).shape == (2,)
    assert not np.iterable(tree)
    with pytest.raises(TypeError):
        tree[0]


def test_scikit_learns_exception_types_and_deprecated_criterion():
    with pytest.raises(TypeError, match="'max_depth' parameter"):
        fitted("DecisionTreeRegressor", max_depth="deep")
    with pytest.warns(FutureWarning, match="friedman_mse"):
        assert fitted("ExtraTreesRegressor", criterion="friedman_mse").criterion == "squared_error"


def test_importing_gpuforest_imports_none_of_the_tools():
    tools = {"sklearn.tree", "sklearn.ensemble", "shap"}
    program = f"import sys, gpuforest; assert not {tools} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
