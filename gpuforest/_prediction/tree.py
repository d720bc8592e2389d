"""A decision tree's `tree_`."""

from typing import Any

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import HOST
from gpuforest._kernels.portable import PortableKernels
from gpuforest._model.tree_view import TreeView
from gpuforest._prediction import decision_paths, leaf_nodes

_KERNELS = PortableKernels(HOST, 1)


class FittedTree(TreeView):
    """The arrays of one tree, with scikit-learn's two methods for rows that are already encoded."""

    _estimator: Any

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the decision tree, as it names only public classes."""
        return getattr, (self._estimator, "tree_")

    def apply(self, X: Any) -> Array:
        """The node that each row ends in."""
        return leaf_nodes(_KERNELS, self._tree, self._checked(X))[:, 0]

    def decision_path(self, X: Any) -> Any:
        """A CSR matrix (rows, nodes) with a one for each node that a row passes."""
        return decision_paths(_KERNELS, self._tree, self._checked(X))[0]

    def _checked(self, X: Any) -> Array:
        X = (sparse.csr_array if sparse.issparse(X) else np.asarray)(X, dtype=np.float64)
        if X.ndim != 2 or X.shape[1] != self.n_features or not X.shape[0]:
            raise ValueError(f"X must have shape (rows, {self.n_features}), but has {X.shape}.")
        return X
