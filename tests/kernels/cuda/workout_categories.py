import numpy as np

from tests.cases import plain_table


def work_out(backend):
    """Trees order a column of many categories, whose codes take one byte or two."""
    for n_rows in (100, 600):
        X, y, _ = plain_table(n_rows)
        X[:, 0] = np.arange(n_rows) % 12
        backend.fit(backend.regressor(1, max_depth=1, categorical_features=[0]), X, y)
