"""A slow, obvious account of how a tree grows. It imports nothing from gpuforest.

Rounding may break an exact tie either way, after which two correct trees have nothing in common.
So the reference grows no tree of its own. It walks a given tree, works out at each node what had
to happen there, and raises `Mismatch` if something else did.

For a new kind of split, add a test class like `Threshold`, and yield it from `cuts_of`.
"""

import heapq
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

N_BUCKETS = 256
PATIENCE = 8
TOLERANCE = 1e-13
"""The error allowed in a gain, as a share of the node's weight times its squared target range."""


class Mismatch(AssertionError):
    pass


def require(condition, path, complaint):
    if not condition:
        raise Mismatch(f"At node '{path}': {complaint}")


# Trees


@dataclass
class Threshold:
    column: int
    value: float
    missing_left: bool

    def goes_left(self, row):
        value = row[self.column]
        return self.missing_left if math.isnan(value) else value <= self.value


@dataclass
class Split:
    test: Threshold
    gain: float
    left: Any
    right: Any


@dataclass
class Leaf:
    values: list[float]
    """The class shares, or the mean alone."""
    n_rows: int
    weight: float
    variance: float | None


def leaf_of(node, row):
    if isinstance(node, Leaf):
        return node
    return leaf_of(node.left if node.test.goes_left(row) else node.right, row)


# Draws, in unsigned 64-bit arithmetic


def scramble(value):
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def hashed(key, index):
    return scramble(key ^ (index + 1) * 0x9E3779B97F4A7C15 % 2**64)


def in_random_order(key, count):
    """`range(count)`, sorted by its hashes read as signed numbers."""
    return sorted(range(count), key=lambda index: hashed(key, index) ^ 2**63)


def tree_seed(forest_seed, tree):
    return hashed(scramble(forest_seed), tree) % 2**63


def draw_rows(seed, n_rows, n_draws, bootstrap):
    """How often the tree draws each row."""
    key = scramble(scramble(seed) ^ 1)
    if not bootstrap:
        return Counter(in_random_order(key, n_rows)[:n_draws])
    return Counter(hashed(key, draw) % 2**52 * n_rows // 2**52 for draw in range(n_draws))


@cache
def fixed_shuffle(number, n_columns):
    return in_random_order(scramble(number + 1), n_columns)


def column_order(seed, path, n_columns):
    key = scramble(scramble(seed) ^ 2)
    for side in path:
        key = hashed(key, "LR".index(side))
    n_shuffles = min(max(2**14 // n_columns, 8), 1024)
    inner = fixed_shuffle(key % 2**16 * n_shuffles // 2**16, n_columns)
    outer = fixed_shuffle(key // 2**16 % 2**16 * n_shuffles // 2**16, n_columns)
    rotation = key // 2**32 * n_columns // 2**32
    return [outer[(place + rotation) % n_columns] for place in inner]


# Impurity


class Sample(NamedTuple):
    row: int
    weight: Fraction
    target: Any


def weight_of(samples):
    return sum(sample.weight for sample in samples)


def sums_of(criterion, samples):
    """All that an impurity needs of some samples: each class's weight, or three moments."""
    sums = Counter()
    for _, weight, target in samples:
        if criterion == "squared_error":
            sums.update({power: weight * target**power for power in range(3)})
        else:
            sums[target] += weight
    return sums


def weighted_impurity(criterion, sums):
    if criterion == "squared_error":
        return sums[2] - Fraction(sums[1] ** 2, sums[0])
    weight, classes = sum(sums.values()), [part for part in sums.values() if part]
    if criterion == "gini":
        return weight - Fraction(sum(part**2 for part in classes), weight)
    if criterion == "misclassification":
        return weight - max(classes)
    return math.fsum(part * math.log2(Fraction(weight, part)) for part in classes)


def exactly(number):
    """A float as a fraction; or as an int, which is much the faster, if it is whole."""
    return int(number) if number == int(number) else Fraction(number)


def middle(left, right):
    if math.isinf(left) or math.isinf(right):
        return left
    midpoint = float((Fraction(left) + Fraction(right)) / 2)
    return midpoint if midpoint < right else left


# Growth


class Cut(NamedTuple):
    test: Threshold
    left: list[Sample]
    right: list[Sample]
    gain: Any


@dataclass
class Reference:
    """The rules of growth for one table. The settings are counts, never shares."""

    X: list[list[float]]
    y: list[Any]
    """Class indices, or targets."""
    weights: list[float]
    criterion: str
    max_features: int
    bootstrap: bool = True
    max_samples: int | None = None
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0

    def __post_init__(self):
        self.used = [row for row, weight in enumerate(self.weights) if weight > 0]
        self.ranks = []
        for column in zip(*(self.X[row] for row in self.used), strict=True):
            distinct = sorted({value for value in column if not math.isnan(value)})
            self.ranks.append({value: rank for rank, value in enumerate(distinct)})
        # Such gains are ratios of small integers, so even the order of ties can be checked.
        self.is_exact = self.criterion in ("gini", "misclassification") and {*self.weights} <= {
            0,
            1,
        }

    def check(self, root, seed):
        """Follow the tree that has this seed, best split first."""
        n_rows = len(self.used)
        counts = draw_rows(seed, n_rows, self.max_samples or n_rows, self.bootstrap)
        drawn = [(self.used[index], count) for index, count in counts.items()]
        samples = [Sample(r, n * exactly(self.weights[r]), exactly(self.y[r])) for r, n in drawn]
        self.seed, self.tree_weight = seed, float(weight_of(samples))

        waiting = []
        self.visit(root, "", samples, waiting)
        n_leaves = 1
        while waiting and n_leaves != self.max_leaf_nodes:
            *_, path, node, cut = heapq.heappop(waiting)
            require(isinstance(node, Split), path, f"a leaf, which had to split by {cut.test}")
            self.visit(node.left, path + "L", cut.left, waiting)
            self.visit(node.right, path + "R", cut.right, waiting)
            n_leaves += 1
        for *_, path, node, _ in waiting:
            require(isinstance(node, Leaf), path, "a split beyond max_leaf_nodes")

    def visit(self, node, path, samples, waiting):
        """Check one node, and queue it if it may split."""
        cuts = self.candidates(path, samples)
        best = max(cuts, key=lambda cut: cut.gain, default=None)  # The first of equals.
        error = TOLERANCE * weight_of(samples) * self.target_range(samples) ** 2
        slack = 0 if self.is_exact else error
        least_gain = self.tree_weight * self.min_impurity_decrease
        if isinstance(node, Leaf):
            self.check_leaf(node, path, samples)
            if best and (not least_gain or float(best.gain) - slack >= least_gain):
                heapq.heappush(waiting, (slack - float(best.gain), len(path), path, node, best))
            return

        require(best, path, "a split, where none is allowed")
        cut = next((cut for cut in cuts if cut.test == node.test), None)
        is_best = cut is best or (slack and cut and cut.gain >= best.gain - slack)
        require(is_best, path, f"{node.test}, not {best.test}")
        require(abs(node.gain - cut.gain) <= error, path, f"gain {node.gain}, not {cut.gain}")
        require(node.gain >= least_gain - slack, path, "a gain below min_impurity_decrease")
        heapq.heappush(waiting, (-node.gain, len(path), path, node, cut))

    def candidates(self, path, samples):
        """Every allowed cut that the node compares, in the order that settles ties."""
        is_pure = len({sample.target for sample in samples}) == 1
        if is_pure or len(samples) < self.min_samples_split or len(path) == self.max_depth:
            return []
        cuts, n_varying = [], 0
        for position, column in enumerate(column_order(self.seed, path, len(self.ranks))):
            if cuts and (
                n_varying >= self.max_features or position >= PATIENCE * self.max_features
            ):
                break
            of_column = list(self.cuts_of(column, samples))
            n_varying += bool(of_column)
            cuts += filter(self.is_allowed, of_column)
        return cuts

    def is_allowed(self, cut):
        least_weight = self.tree_weight * self.min_weight_fraction_leaf
        return all(
            len(side) >= self.min_samples_leaf
            and (not least_weight or weight_of(side) >= least_weight)
            for side in (cut.left, cut.right)
        )

    def cuts_of(self, column, samples):
        """A cut after each bucket, with missing values on the left and then on the right."""

        def value(sample):
            return self.X[sample.row][column]

        missing = [sample for sample in samples if math.isnan(value(sample))]
        present = sorted((sample for sample in samples if not math.isnan(value(sample))), key=value)
        whole, weight = sums_of(self.criterion, samples), weight_of(samples)
        before, weight_before, stop = Counter(), 0, 0
        for size in bucket_sizes([self.ranks[column][value(sample)] for sample in present]):
            before.update(sums_of(self.criterion, present[stop : stop + size]))
            weight_before += weight_of(present[stop : stop + size])
            stop += size
            left, right = present[:stop], present[stop:]
            gap = middle(value(left[-1]), value(right[0])) if right else math.inf
            if right:
                with_missing = sums_of(self.criterion, missing)
                with_missing.update(before)
                test = Threshold(column, gap, bool(missing) or 2 * weight_before >= weight)
                yield Cut(test, left + missing, right, self.gain(whole, with_missing))
            if missing:
                test = Threshold(column, gap, False)
                yield Cut(test, left, right + missing, self.gain(whole, before))

    def gain(self, whole, left):
        right = {key: whole[key] - left[key] for key in whole}
        parent, *sides = (weighted_impurity(self.criterion, sums) for sums in (whole, left, right))
        return parent - sum(sides)

    def target_range(self, samples):
        targets = [sample.target for sample in samples]
        return float(max(targets) - min(targets)) if self.criterion == "squared_error" else 1

    def check_leaf(self, leaf, path, samples):
        def compare(name, got, wanted, error):
            require(abs(got - wanted) <= error, path, f"{name} {got}, not {float(wanted)}")

        sums, weight = sums_of(self.criterion, samples), weight_of(samples)
        compare("rows", leaf.n_rows, len(samples), 0)
        compare("weight", leaf.weight, weight, TOLERANCE * weight)
        if self.criterion != "squared_error":
            for label, share in enumerate(leaf.values):
                compare("share", share, sums[label] / weight, TOLERANCE)
            return
        mean, span = Fraction(sums[1], weight), self.target_range(samples)
        error = TOLERANCE * span + math.ulp(mean) if span else 0
        compare("mean", leaf.values[0], mean, error)
        variance = weighted_impurity(self.criterion, sums) / weight
        compare("variance", leaf.variance, variance, TOLERANCE * span**2 + error**2)


def bucket_sizes(ranks):
    """How many of a node's sorted ranks fall in each occupied bucket of its own range."""
    width = 1
    while ranks and (ranks[-1] - ranks[0]) // width >= N_BUCKETS:
        width *= 2
    sizes = defaultdict(int)
    for rank in ranks:
        sizes[(rank - ranks[0]) // width] += 1
    return list(sizes.values())
