import heapq

import numpy as np
import pytest

from gpuforest._arrays.backend import HOST
from gpuforest._kernels.contract import Splits
from gpuforest._training.grown import Grown, Nodes
from gpuforest._training.pruning import best_first_splits


def random_trees(rng, n_trees, n_gains):
    """Each node's tree, and each split node's gain and children. Nodes are numbered by level."""
    tree, splits = list(range(n_trees)), {}
    for node, own_tree in enumerate(tree):
        if len(tree) < 200 and rng.random() < 0.7:
            splits[node] = float(rng.integers(n_gains)), (len(tree), len(tree) + 1)
            tree += [own_tree, own_tree]
    return tree, splits


def split_by_heap(root, splits, max_leaves):
    made, waiting, opened = [], [], [root]
    while len(made) + 1 < max_leaves:
        for node in splits.keys() & opened:
            heapq.heappush(waiting, (-splits[node][0], node))
        if not waiting:
            break
        made.append(heapq.heappop(waiting)[1])
        opened = splits[made[-1]][1]
    return made


@pytest.mark.parametrize("n_gains", [1, 3, 10**6])
@pytest.mark.parametrize("n_trees", [1, 5])
def test_the_splits_kept_are_those_that_a_heap_makes(n_trees, n_gains):
    rng = np.random.default_rng(0)
    for max_leaves in range(2, 60):
        tree, splits = random_trees(rng, n_trees, n_gains)
        unused = np.zeros(len(tree), np.int32)
        is_split = np.isin(np.arange(len(tree)), list(splits))
        nodes = Nodes(unused, unused, np.array(tree, np.int32), unused, is_split)
        gains = np.array([gain for gain, _ in splits.values()])
        grown = Grown(nodes, Splits.unset(HOST, len(splits))._replace(gain=gains))
        expected = [n for root in range(n_trees) for n in split_by_heap(root, splits, max_leaves)]
        assert np.flatnonzero(best_first_splits(grown, max_leaves)).tolist() == sorted(expected)
