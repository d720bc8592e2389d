import pytest
import sklearn.tree

import gpuforest
from tests.other_tools.models import X, fitted, target_for, with_encoded_column

dtreeviz = pytest.importorskip("dtreeviz")
pytestmark = pytest.mark.filterwarnings("ignore")  # dtreeviz passes arrays, and leaves files open.


def view_of(tree, name, rows=X):
    return dtreeviz.model(tree, rows, target_for(name), feature_names=list(rows), target_name="y")


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_a_tree_is_read_as_scikit_learns_own(name):
    ours, theirs = (
        view_of(fitted(name, library=each, max_depth=2), name) for each in (gpuforest, sklearn.tree)
    )
    for row in X.to_numpy()[:10]:
        assert ours.explain_prediction_path(row) == theirs.explain_prediction_path(row)
    leaves = [
        [(leaf.nsamples(), float(leaf.prediction())) for leaf in view.shadow_tree.leaves]
        for view in (ours, theirs)
    ]
    assert leaves[0] == [pytest.approx(leaf) for leaf in leaves[1]]


def test_a_tree_of_a_forest_is_drawn():
    tree = fitted("RandomForestClassifier", max_depth=1).estimators_[0]
    assert view_of(tree, "Classifier").view().dot.count("<img") >= tree.tree_.node_count


def test_a_categorical_split_is_refused():
    rows = with_encoded_column("integer categories")
    with pytest.raises(ValueError, match=r"gpuforest\.plotting\.plot_tree"):
        view_of(fitted("DecisionTreeRegressor", rows), "Regressor", rows)
