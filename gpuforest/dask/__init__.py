"""Fit and predict on a dask.distributed cluster. The forest is the one that one machine grows."""

from gpuforest.dask._fitting import fit
from gpuforest.dask._predicting import decision_function, predict, predict_proba, score_samples

__all__ = ["decision_function", "fit", "predict", "predict_proba", "score_samples"]
