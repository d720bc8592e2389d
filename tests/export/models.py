from gpuforest import RandomForestClassifier, RandomForestRegressor


def one_tree(X, y, kind=RandomForestClassifier, sample_weight=None, **settings):
    """A forest of one tree that sees every row and column."""
    defaults = {"bootstrap": False, "max_features": None, "random_state": 0, "device": "cpu"}
    return kind(1, **defaults | settings).fit(X, y, sample_weight)


def one_regression_tree(X, y, **settings):
    return one_tree(X, y, RandomForestRegressor, **settings)
