"""Out-of-bag diagnostics of a whole forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuforest._analysis.correlation import agreement
from gpuforest._analysis.losses import oob_losses
from gpuforest._estimators.calls import on_snapshot
from gpuforest.inspection._common import data_frame
from gpuforest.inspection._training_rows import on_training_rows


@dataclass(frozen=True, eq=False)
class OOBCurve:
    """How the out-of-bag loss falls as trees are added.

    Attributes
    ----------
    n_trees : ndarray of int, of shape (trees,)
        1, 2, 3 and so on.
    loss : ndarray of shape (trees,)
        The mean squared error or the Brier score of that many trees, averaged over the outputs.
    error_rate : ndarray of shape (trees,), or None for a regressor
        The fraction of rows whose most probable class is wrong, in any output.
    measure : str
        What `loss` is, as an axis label.
    """

    n_trees: NDArray[np.int64]
    loss: NDArray[np.float64]
    error_rate: NDArray[np.float64] | None
    measure: str

    def to_frame(self) -> Any:
        """A pandas frame of `loss` and any `error_rate`, indexed by the number of trees."""
        rates = {} if self.error_rate is None else {"error_rate": self.error_rate}
        return data_frame({"loss": self.loss} | rates, self.n_trees, "n_trees")


@dataclass(frozen=True)
class TreeCorrelation:
    """How alike a forest's trees are, and how good each is alone.

    A classification tree's margin on a row is 1 if it votes for the true class, -1 if it votes for
    the forest's favourite among the others, and else 0.

    Attributes
    ----------
    correlation : float
        Of two different trees' margins, or of their predictions in regression.
    strength : float
        The mean margin, or a single tree's R² in regression.
    error_correlation : float
        Of two different trees' residuals: about the fraction of a tree's squared error that
        averaging cannot remove. With classes it is `correlation`.
    """

    correlation: float
    strength: float
    error_correlation: float

    def to_frame(self) -> Any:
        """A pandas frame of one row."""
        return data_frame([vars(self)])


@on_snapshot
def oob_curve(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, verbose: bool | None = None
) -> OOBCurve:
    """The out-of-bag loss of the first tree, of the first two, and so on.

    Parameters
    ----------
    model : fitted forest whose trees left rows out
    X, y
        The training set, as it was given to `fit`. Other rows are refused.
    sample_weight : array of shape (rows,), default=None
        Weights the loss. Rows that had no weight in the fit never count.
    verbose : bool or None, default=None
        Whether to show a progress bar. With None, it appears after five seconds.

    Returns
    -------
    OOBCurve
        Each point is over the rows that some tree so far has left out, and NaN if there are none.
    """
    loss, error_rate = on_training_rows(oob_losses, model, (X, y, sample_weight), verbose)
    n_trees = np.arange(1, len(loss) + 1)
    if model._n_classes:
        return OOBCurve(n_trees, loss, error_rate, "Brier score")
    return OOBCurve(n_trees, loss, None, "Mean squared error")


@on_snapshot
def tree_correlation(model: Any, X: Any, y: Any, *, verbose: bool | None = None) -> TreeCorrelation:
    """The correlation and the strength of the trees, on the rows that they left out.

    A good forest has strong, uncorrelated trees. A lower `max_features` lowers both figures.

    Parameters
    ----------
    model : fitted forest whose trees left rows out
    X, y
        The training set, as it was given to `fit`. Other rows are refused.
    verbose : bool or None, default=None
        Whether to show a progress bar. With None, it appears after five seconds.

    Returns
    -------
    TreeCorrelation
        Averaged over the outputs. A correlation of something that never varies is NaN.
    """
    return TreeCorrelation(*on_training_rows(agreement, model, (X, y, None), verbose))
