"""The nodes that rows pass on their way down."""

from typing import Any

import numpy as np
from scipy import sparse

from gpuforest._arrays import Array
from gpuforest._arrays.backend import to_host
from gpuforest._arrays.operations import running_total
from gpuforest._kernels.contract import Kernels
from gpuforest._model.forest import Forest
from gpuforest._model.outline import outline_of
from gpuforest._prediction import leaf_nodes


def decision_paths(kernels: Kernels, forest: Forest, X: Array) -> tuple[Any, Array]:
    """A CSR matrix (rows, nodes) of ones on the host, and each tree's first node in it."""
    outline = outline_of(forest)
    node = (to_host(leaf_nodes(kernels, forest, X)) + outline.first_node[:-1]).ravel()
    bounds = running_total(outline.depth[node] + 1)
    indices = np.empty(bounds[-1], np.int32 if outline.first_node[-1] < 2**31 else np.int64)
    slot = bounds[1:] - 1
    while node.size:  # All the paths are written together, from their leaves up.
        indices[slot] = node
        node = outline.parent[node]
        goes_on = node >= 0
        node, slot = node[goes_on], slot[goes_on] - 1
    contents = np.ones(len(indices), np.intp), indices, bounds[:: forest.n_trees].copy()
    return sparse.csr_matrix(contents, (X.shape[0], outline.first_node[-1])), outline.first_node
