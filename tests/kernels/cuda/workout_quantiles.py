from gpuforest import RandomForestQuantileRegressor
from tests.cases import plain_table


def work_out(backend):
    X, y, _ = plain_table(40)
    model = backend.fit(backend.estimator(RandomForestQuantileRegressor, 3, max_depth=2), X, y)
    backend.call(model.predict, X)
