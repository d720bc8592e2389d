"""The channels that a node uses, and the total of each."""

from numba.cpython.unsafe.numbers import trailing_zeros

from gpuforest._kernels.contract import Samples
from gpuforest._kernels.cpu.compiler import at, step
from gpuforest._kernels.cpu.sifting import WORD, as_bits, bit_count, first_bits, load_word
from gpuforest._kernels.cpu.vectors import LANES, filled, load, store
from gpuforest._kernels.cpu.workspace import CLASS_COPIES, Workspace
from gpuforest._kernels.scalar.growing import Node
from gpuforest._rules.packing import label_of

_ROWS_FOR_COPIES = 32


@step
def use_channel(work: Workspace, index: int, channel: int, total: int) -> None:
    work.channel_at[at(index)] = channel * work.channel_size
    work.channel_total[at(index)] = total


@step
def _count_classes(size: int, work: Workspace) -> None:
    for first in range(0, size, WORD):
        labels, waiting = load_word(work.label, first), first_bits(size - first)
        while waiting:
            label = work.label[at(first + trailing_zeros(waiting))]
            group = waiting & as_bits(labels == label)
            work.class_units[label] += bit_count(group)
            waiting ^= group


@step
def _add_class_units(samples: Samples, node: Node, spacing: int, work: Workspace) -> None:
    sums, entries, units = work.class_units, samples.entry, work.units
    for first in range(0, node.stop - node.start, CLASS_COPIES):  # Rows beyond have no units.
        sample, last = node.start + first, node.stop - 1
        one, two = entries[at(sample)], entries[at(min(sample + 1, last))]
        three, four = entries[at(min(sample + 2, last))], entries[at(min(sample + 3, last))]
        sums[at(label_of(one))] += units[at(first)]
        sums[at(label_of(two) + spacing)] += units[at(first + 1)]
        sums[at(label_of(three) + 2 * spacing)] += units[at(first + 2)]
        sums[at(label_of(four) + 3 * spacing)] += units[at(first + 3)]


@step
def use_present_classes(samples: Samples, node: Node, by_bits: bool, work: Workspace) -> int:
    """List the classes in the node, so that a deep node pays for those alone."""
    sums, n_channels, stop = work.class_units, 0, int(node.greatest_target) + 1
    size, spacing = node.stop - node.start, 0
    if by_bits:
        _count_classes(size, work)
    else:
        spacing = sums.shape[0] // CLASS_COPIES * (size > _ROWS_FOR_COPIES)
        _add_class_units(samples, node, spacing, work)
    for first in range(int(node.least_target), stop, WORD):
        present = 0
        for label in range(first, min(first + WORD, stop), LANES):
            units = load(sums, label)
            for copy in range(1, CLASS_COPIES if spacing else 1):
                units += load(sums, label + copy * spacing)
                store(sums, label + copy * spacing, filled(units, 0))
                store(sums, label, units)
            present |= as_bits(units > 0) << label - first
        while present:
            label = first + trailing_zeros(present)
            use_channel(work, n_channels, label, sums[at(label)])
            sums[at(label)], n_channels, present = 0, n_channels + 1, present & present - 1
    return n_channels
