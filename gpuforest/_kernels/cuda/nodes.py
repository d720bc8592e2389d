"""The sums over nodes: a thread for a small node, and a warp or a whole block for a larger one."""

from typing import Any

from gpuforest._arrays import Array
from gpuforest._arrays.backend import backend_of
from gpuforest._arrays.operations import where_true
from gpuforest._kernels.contract import CategorySums, Samples, Slices, Summaries
from gpuforest._kernels.cuda import subwarp
from gpuforest._kernels.cuda.compiler import (
    THREADS,
    cuda,
    device_function,
    kernel,
    launch,
    launch_each,
)
from gpuforest._kernels.cuda.subwarp import WARP
from gpuforest._kernels.scalar import growing
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules.fixed_point import mean_target
from gpuforest._rules.packing import label_of
from gpuforest._rules.primitives import to_int
from gpuforest._rules.routing import narrow_range

_THREAD_ROWS, _WARP_ROWS = 32, 2048
"""The most rows that one thread sums alone, and that one warp does."""


def summarise(samples: Samples, nodes: Slices, criterion: int) -> Summaries:
    summaries = Summaries.unset(backend_of(nodes.size), nodes.size.shape[0])
    _launch_over(_summarise, samples, nodes, criterion, summaries)
    return summaries


def class_weights(samples: Samples, nodes: Slices, n_classes: int) -> Array:
    weights = backend_of(nodes.size).zeros((nodes.size.shape[0], n_classes), "int64")
    _launch_over(_add_class_weights, samples, nodes, weights)
    return weights


def add_category_terms(codes: Array, samples: Samples, roots: Slices, sums: CategorySums) -> None:
    launch_each(_add_category_terms, samples.entry.shape[0], codes, samples, roots.start, sums)


@kernel
def _add_category_terms(codes: Array, samples: Samples, starts: Array, sums: CategorySums) -> None:
    sample = cuda.grid(1)
    if sample < samples.entry.shape[0]:
        tree, _ = narrow_range(sample, starts, (0, starts.shape[0]), 1)
        growing.add_terms(codes, samples, tree, sample, sums)


def _launch_over(kernel: Any, samples: Samples, nodes: Slices, *rest: Any) -> None:
    sizes = nodes.size
    huge = where_true(sizes > _WARP_ROWS)
    larger = where_true((sizes > _THREAD_ROWS) & (sizes <= _WARP_ROWS))
    launch(kernel, huge.shape[0], THREADS, samples, nodes, huge, *rest)
    n_blocks = larger.shape[0] + -(-sizes.shape[0] // WARP)
    launch(kernel, n_blocks, WARP, samples, nodes, larger, *rest)


@device_function
def _own_node(nodes: Slices, larger: Array) -> int:
    """The first blocks take one of the `larger` nodes each; the rest, a small node per thread."""
    if cuda.blockIdx.x < larger.shape[0]:
        return to_int(larger[cuda.blockIdx.x])
    index = cuda.grid(1) - larger.shape[0] * cuda.blockDim.x
    return index if index < nodes.size.shape[0] and nodes.size[index] <= _THREAD_ROWS else -1


@device_function
def _open(samples: Samples, nodes: Slices, index: int) -> tuple[Node, int, int]:
    """A node, this thread's first sample of it, and the stride to its next."""
    start, stop = nodes.start[index], nodes.start[index] + nodes.size[index]
    together = nodes.size[index] > _THREAD_ROWS
    first, stride = (start + cuda.threadIdx.x, cuda.blockDim.x) if together else (start, 1)
    found = growing.extremes(samples, first, stop, stride)
    if together:
        found = subwarp.block_extremes(found)
    return growing.make_node(samples, (start, stop), found), first, stride


@kernel
def _summarise(
    samples: Samples, nodes: Slices, larger: Array, criterion: int, out: Summaries
) -> None:
    index = _own_node(nodes, larger)
    if index < 0:
        return
    node, first, stride = _open(samples, nodes, index)
    units, moment = growing.sum_units(samples, node, first, stride)
    if stride > 1:
        units, moment = subwarp.block_sum(units), subwarp.block_sum(moment)
    mean = mean_target(units, moment, node.origin, node.target_scale)
    spread = growing.sum_spread(samples, node, criterion, mean, first, stride)
    if stride > 1:
        spread = subwarp.block_sum(spread)
    if first == node.start:
        growing.write_summary(samples, node, (units, mean, spread, criterion), out, index)


@kernel
def _add_class_weights(samples: Samples, nodes: Slices, larger: Array, out: Array) -> None:
    index = _own_node(nodes, larger)
    if index < 0:
        return
    node, first, stride = _open(samples, nodes, index)
    label, units = 0, 0  # Runs of one class are common, and each needs only one atomic add.
    for sample in range(first, node.stop, stride):
        entry = samples.entry[sample]
        if label_of(entry) != label and units:
            cuda.atomic.add(out[index], label, units)
            units = 0
        label = label_of(entry)
        units += growing.units_of(samples, node, sample)
    if units:
        cuda.atomic.add(out[index], label, units)
