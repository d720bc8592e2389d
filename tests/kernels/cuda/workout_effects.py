"""Launches the kernels of SHAP values and partial dependence."""

from gpuforest.inspection import partial_dependence, shap_values
from tests.inspection.effects import fitted


def work_out(backend):
    model, X = fitted("regressor", backend)
    shap_values(model, backend.array(X[:3]))
    partial_dependence(model, backend.array(X), 0)
