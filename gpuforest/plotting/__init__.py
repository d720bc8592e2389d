"""Plots of a fitted model and of its analyses. They need matplotlib: the `plot` extra.

Each draws on `ax`, or on a new figure of a fitting size, and returns the axes.
"""

from gpuforest.plotting._explanation import plot_explanation
from gpuforest.plotting._importances import plot_importances
from gpuforest.plotting._oob_curve import plot_oob_curve
from gpuforest.plotting._partial_dependence import plot_partial_dependence
from gpuforest.plotting._proximity import plot_proximity
from gpuforest.plotting._shap import plot_shap
from gpuforest.plotting._survival import plot_survival
from gpuforest.plotting._tree import plot_tree

__all__ = [
    "plot_explanation",
    "plot_importances",
    "plot_oob_curve",
    "plot_partial_dependence",
    "plot_proximity",
    "plot_shap",
    "plot_survival",
    "plot_tree",
]
