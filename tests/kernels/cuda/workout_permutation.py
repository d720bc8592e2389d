import numpy as np

from gpuforest.inspection import oob_permutation_importance
from tests.backends import CPU
from tests.cases import plain_table


def work_out(backend):
    X, y, _ = plain_table(30)
    for dtype in (np.float32, np.float64):
        model = CPU.regressor(1).fit(X.astype(dtype), y)
        model.set_params(kernels=backend.kernels, device=backend.device)
        oob_permutation_importance(model, backend.array(X.astype(dtype)), y)
