"""A slow, obvious account of how a tree grows. It imports nothing from gpuforest.

Rounding may break an exact tie either way, after which two correct trees have nothing in common.
So the reference grows no tree of its own. It walks a given tree, works out at each node what had
to happen there, and raises `Mismatch` if something else did.
"""

import heapq
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

N_BINS = 256
PATIENCE = 8
MAX_ORDERED_CATEGORIES = 32
ROWS_PER_LEVEL = 4
REGRESSION = ("squared_error", "poisson")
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
class Levels:
    column: int
    levels: list[float]
    """These take one side. Every other category takes the other."""
    go_left: bool
    missing_left: bool

    def goes_left(self, row):
        value = row[self.column]
        return self.missing_left if math.isnan(value) else (value in self.levels) == self.go_left


@dataclass
class Split:
    test: Threshold | Levels
    gain: float
    left: Any
    right: Any


@dataclass
class Leaf:
    values: list[float]
    """The class shares or the mean, output after output."""
    n_rows: int
    weight: float
    variance: float | None
    """Or the mean half Poisson deviance."""


def leaf_of(node, row):
    if isinstance(node, Leaf):
        return node
    return leaf_of(node.left if node.test.goes_left(row) else node.right, row)


def paths_by_level(root):
    nodes = [("", root)]
    for path, node in nodes:
        if isinstance(node, Split):
            nodes += [(path + "L", node.left), (path + "R", node.right)]
    return [path for path, _ in nodes]


def paying_splits(node, path, price):
    """The profit of the best subtree when each split has a price, and the paths of its splits."""
    if isinstance(node, Leaf):
        return 0, set()
    left, left_paths = paying_splits(node.left, path + "L", price)
    right, right_paths = paying_splits(node.right, path + "R", price)
    profit = node.gain - price + left + right
    return (profit, {path} | left_paths | right_paths) if profit > 0 else (0, set())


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


def uniform(key):
    return key % 2**52 / 2**52


def node_key(seed, path):
    key = scramble(scramble(seed) ^ 2)
    for side in path:
        key = hashed(key, "LR".index(side))
    return key


def level_hash(salt, code):
    mixed = (salt ^ code) * 0xBF58476D1CE4E5B9 % 2**64
    return (mixed ^ mixed >> 32) * 0x94D049BB133111EB % 2**64 >> 56


def level_buckets(key, codes, n_buckets):
    """A random bucket for each code, with the least code in the first and the greatest not.

    Also the share of the weight that the left side needs to get the levels that are not here.
    """
    low, high = min(codes), max(codes)
    while True:
        salt = key >> 10 & 2**53 - 1 | 1
        first = level_hash(salt, low)
        bucket = {code: (level_hash(salt, code) - first) % 256 * n_buckets // 256 for code in codes}
        if low == high or bucket[high]:
            return bucket, uniform(salt >> 1)
        key = hashed(salt << 8 | first, low)


def column_order(key, n_columns):
    n_shuffles = min(max(2**14 // n_columns, 8), 1024)
    inner = fixed_shuffle(key % 2**16 * n_shuffles // 2**16, n_columns)
    outer = fixed_shuffle(key // 2**16 % 2**16 * n_shuffles // 2**16, n_columns)
    rotation = key // 2**32 * n_columns // 2**32
    return [outer[(array_backend + rotation) % n_columns] for array_backend in inner]


# Impurity


class Sample(NamedTuple):
    row: int
    weight: Fraction
    targets: tuple


def weight_of(samples):
    return sum(sample.weight for sample in samples)


def sums_of(criterion, samples, output):
    """All that an impurity needs of some samples: each class's weight, or three moments."""
    sums = Counter()
    for _, weight, targets in samples:
        target = targets[output]
        if criterion == "squared_error":
            sums.update({power: weight * target**power for power in range(3)})
        elif criterion == "poisson":
            entropy = target * math.log(target) if target else 0
            sums.update({0: weight, 1: weight * target, 2: weight * Fraction(entropy)})
        else:
            sums[target] += weight
    return sums


def weighted_impurity(criterion, sums):
    if criterion == "squared_error":
        return sums[2] - Fraction(sums[1] ** 2, sums[0])
    if criterion == "poisson":
        return sums[2] - sums[1] * math.log(Fraction(sums[1], sums[0])) if sums[1] else 0
    weight, classes = sum(sums.values()), [part for part in sums.values() if part]
    if criterion == "gini":
        return weight - Fraction(sum(part**2 for part in classes), weight)
    if criterion == "misclassification":
        return weight - max(classes)
    return math.fsum(part * math.log2(Fraction(weight, part)) for part in classes)


def exactly(number):
    """A float as a fraction; or as an int, which is much the faster, if it is whole."""
    return int(number) if number == int(number) else Fraction(number)


def between(left, right, share):
    if math.isinf(left) or math.isinf(right):
        return left
    point = left * (1 - share) + right * share
    point = point if left <= point < right else left
    if not beyond_float32(point) or not (beyond_float32(left) or beyond_float32(right)):
        return point
    float32_is_above = (beyond_float32(point) >= 0.5) == (point > 0)
    size = max(abs(left), abs(right))
    hair = max(size / 2**50, min(size / 2**40, right / 2**28 - left / 2**28))
    moved = point + hair * (-1 if float32_is_above else 1)
    return moved if left <= moved < right else point


def beyond_float32(value):
    """The share of a last float32 bit that is left over."""
    return abs(math.frexp(value)[0]) * 2**24 % 1


def first_finite(*values):
    return next(filter(math.isfinite, values))


def clipped(value, bounds):
    return min(max(value, bounds[0]), bounds[1])


# Growth


class Cut(NamedTuple):
    test: Threshold | Levels
    left: list[Sample]
    right: list[Sample]
    gain: Any


@dataclass
class Reference:
    """The rules of growth for one table. The settings are counts, never shares."""

    X: list[list[float]]
    y: list[Any]
    """Class indices or targets; or a list of them for each row, with several outputs."""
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
    ccp_alpha: float = 0.0
    categorical: tuple[int, ...] = ()
    monotonic: tuple[int, ...] = ()
    random_splits: bool = False
    balanced: bool = False

    def __post_init__(self):
        self.used = [row for row, weight in enumerate(self.weights) if weight > 0]
        self.ranks = []
        for column in zip(*(self.X[row] for row in self.used), strict=True):
            distinct = sorted({value for value in column if not math.isnan(value)})
            self.ranks.append({value: rank for rank, value in enumerate(distinct)})
        self.targets = [tuple(map(exactly, y if isinstance(y, list) else [y])) for y in self.y]
        self.outputs = range(len(self.targets[0]))
        self.is_regression = self.criterion in REGRESSION
        # Such gains are ratios of small integers, so even the order of ties can be checked.
        is_counted = {*self.weights} <= {0, 1} and not self.balanced
        self.is_exact = is_counted and self.criterion in ("gini", "misclassification")

    def check(self, root, seed, unpruned=None):
        """Follow the tree that has this seed. With `ccp_alpha`, give it unpruned as well."""
        self.seed, self.kept = seed, None
        samples = self.draw()
        self.tree_weight = float(weight_of(samples))
        if self.ccp_alpha:
            self.follow(unpruned, samples)
            _, self.kept = paying_splits(unpruned, "", self.ccp_alpha * self.tree_weight)
        self.follow(root, samples)

    def draw(self):
        n_rows = len(self.used)
        counts = draw_rows(self.seed, n_rows, self.max_samples or n_rows, self.bootstrap)
        counts = {self.used[index]: count for index, count in counts.items()}
        weights = {row: count * exactly(self.weights[row]) for row, count in counts.items()}
        for output in self.outputs if self.balanced else ():
            drawn = Counter(self.targets[row][output] for row in Counter(counts).elements())
            for row in counts:
                weights[row] *= Fraction(
                    drawn.total(), len(drawn) * drawn[self.targets[row][output]]
                )
        return [Sample(row, weight, self.targets[row]) for row, weight in weights.items()]

    def follow(self, root, samples):
        """Best split first."""
        self.numbers = {path: number for number, path in enumerate(paths_by_level(root))}
        self.bounds = {"": (-math.inf, math.inf)}
        waiting = []
        self.visit(root, "", samples, waiting)
        n_leaves = 1
        while waiting and n_leaves != self.max_leaf_nodes:
            *_, path, node, cut = heapq.heappop(waiting)
            require(isinstance(node, Split), path, f"a leaf, which had to split by {cut.test}")
            self.hand_down_bounds(path, cut)
            self.visit(node.left, path + "L", cut.left, waiting)
            self.visit(node.right, path + "R", cut.right, waiting)
            n_leaves += 1
        for *_, path, node, _ in waiting:
            require(isinstance(node, Leaf), path, "a split beyond max_leaf_nodes")

    def direction_of(self, cut):
        return self.monotonic[cut.test.column] if self.monotonic else 0

    def hand_down_bounds(self, path, cut):
        lower, upper = left = right = self.bounds[path]
        if direction := self.direction_of(cut):
            middle = clipped(mean_of(cut.left) / 2 + mean_of(cut.right) / 2, (lower, upper))
            left, right = [(lower, middle), (middle, upper)][::direction]
        self.bounds |= {path + "L": left, path + "R": right}

    def visit(self, node, path, samples, waiting):
        """Check one node, and queue it if it may split."""
        cuts = self.candidates(path, samples)
        best = max(cuts, key=lambda cut: cut.gain, default=None)  # The first of equals.
        error = TOLERANCE * weight_of(samples) * self.impurity_scale(samples)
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
        is_pure = len({sample.targets for sample in samples}) == 1
        if is_pure or len(samples) < self.min_samples_split or len(path) == self.max_depth:
            return []
        if self.kept is not None and path not in self.kept:
            return []
        cuts, n_varying = [], 0
        for position, column in enumerate(column_order(node_key(self.seed, path), len(self.ranks))):
            if cuts and (
                n_varying >= self.max_features or position >= PATIENCE * self.max_features
            ):
                break
            of_column = list(self.cuts_of(path, column, samples))
            n_varying += bool(of_column)
            cuts += [cut for cut in of_column if self.is_allowed(path, cut)]
        return cuts

    def is_allowed(self, path, cut):
        sides, least_weight = (
            (cut.left, cut.right),
            self.tree_weight * self.min_weight_fraction_leaf,
        )
        for output in self.outputs if self.criterion == "poisson" else ():
            if sum(any(sample.targets[output] for sample in side) for side in sides) == 1:
                return False
        if direction := self.direction_of(cut):
            lesser, greater = map(mean_of, sides[::direction])
            if not self.bounds[path][0] <= lesser <= greater <= self.bounds[path][1]:
                return False
        return all(
            len(side) >= self.min_samples_leaf
            and (not least_weight or weight_of(side) >= least_weight)
            for side in sides
        )

    def cuts_of(self, path, column, samples):
        """A cut after each bucket, with missing values on the left and then on the right."""
        missing, by_value = [], defaultdict(list)
        for sample in samples:
            value = self.X[sample.row][column]
            (missing if math.isnan(value) else by_value[value]).append(sample)
        if not by_value:
            return
        key, needed = hashed(node_key(self.seed, path), column + 2), 0.5
        if column in self.categorical:
            bucket, needed = self.buckets_of_levels(key, column, by_value, samples)
        else:
            bucket = self.buckets_of_numbers(key, column, by_value)
        values = sorted(by_value, key=lambda value: (bucket[value], value))
        present = [sample for value in values for sample in by_value[value]]

        whole, weight = self.sums(samples), weight_of(samples)
        before, weight_before, stop = self.sums([]), 0, 0
        for count, (value, following) in enumerate(pairwise([*values, None]), 1):
            before = self.sums(by_value[value], before)
            weight_before += weight_of(by_value[value])
            stop += len(by_value[value])
            if bucket[value] == bucket.get(following):
                continue
            left, right = present[:stop], present[stop:]
            array_backend = path, column, values[:count], values[count:]
            share = Fraction(len(left), len(present))
            if missing and right:
                gain = self.gain(whole, self.sums(missing, before))
                yield Cut(self.test_for(*array_backend, True, share), left + missing, right, gain)
            if missing:
                gain = self.gain(whole, before)
                yield Cut(self.test_for(*array_backend, False, share), left, right + missing, gain)
            elif right:
                excess = Fraction(weight_before, weight) - Fraction(needed)
                is_toss_up = self.balanced and abs(excess) < TOLERANCE  # Such weights are rounded.
                for side in (True, False) if is_toss_up else (excess >= 0,):
                    yield Cut(
                        self.test_for(*array_backend, side), left, right, self.gain(whole, before)
                    )

    def test_for(self, path, column, left, right, missing_left, left_share=None):
        """A node with missing values gives `left_share`: of its other rows, those on the left."""
        if not right:
            return Threshold(column, math.inf, missing_left)
        draw = uniform(hashed(scramble(scramble(self.seed) ^ 3), self.numbers[path]))
        if column not in self.categorical:
            gap = between(left[-1], right[0], draw if self.random_splits else 0.5)
            return Threshold(column, gap, missing_left)
        others_left = missing_left
        if left_share is not None:
            are_many = len(self.ranks[column]) > MAX_ORDERED_CATEGORIES
            needed = draw if are_many else 0.5
            others_left = missing_left if left_share == needed else left_share > needed
        return Levels(column, sorted(right if others_left else left), not others_left, missing_left)

    def buckets_of_numbers(self, key, column, values):
        ranks, low, high = self.ranks[column], min(values), max(values)
        if self.random_splits and low < high:
            distinct, share = list(ranks), uniform(key)
            start = first_finite(low, distinct[ranks[low] + 1], 0.0)
            stop = first_finite(high, distinct[ranks[high] - 1], 0.0)
            drawn = max(start * (1 - share) + stop * share, low)
            return {value: int(value > drawn or value == high) for value in values}
        width = 1
        while (ranks[high] - ranks[low]) // width >= N_BINS:
            width *= 2
        return {value: (ranks[value] - ranks[low]) // width for value in values}

    def buckets_of_levels(self, key, column, by_level, samples):
        codes = {level: self.ranks[column][level] + 1 for level in by_level}
        low, high = min(codes.values()), max(codes.values())
        are_few = high <= MAX_ORDERED_CATEGORIES and len(samples) >= ROWS_PER_LEVEL * (
            high - low + 1
        )
        if self.random_splits or len(self.outputs) > 1 or not are_few:
            bucket, needed = level_buckets(key, codes.values(), 2 if self.random_splits else 16)
            return {level: bucket[code] for level, code in codes.items()}, needed

        (whole,) = self.sums(samples)
        leading = 1 if self.is_regression else max(sorted(whole), key=whole.get)
        means = {
            level: float(Fraction(self.sums(own)[0][leading], weight_of(own)))
            for level, own in by_level.items()
        }
        return {level: (mean, level) for level, mean in means.items()}, 0.5

    def sums(self, samples, before=None):
        """For each output."""
        sums = [sums_of(self.criterion, samples, output) for output in self.outputs]
        for own, more in zip(sums, before or (), strict=False):
            own.update(more)
        return sums

    def impurity(self, sums):
        total = sum(weighted_impurity(self.criterion, own) for own in sums)
        return total / Fraction(len(sums))

    def gain(self, whole, left):
        pairs = zip(whole, left, strict=True)
        right = [{key: total[key] - part[key] for key in total} for total, part in pairs]
        return self.impurity(whole) - self.impurity(left) - self.impurity(right)

    def impurity_scale(self, samples):
        """One output is in its node's own fixed point. Several share the whole table's."""
        if not self.is_regression:
            return 1
        rows = [sample.targets for sample in samples] if len(self.outputs) == 1 else self.targets
        if self.criterion == "poisson":
            return 20 * float(max(map(max, rows)))
        return max(float(max(own) - min(own)) for own in zip(*rows, strict=True)) ** 2

    def check_leaf(self, leaf, path, samples):
        def compare(name, got, wanted, error):
            require(abs(got - wanted) <= error, path, f"{name} {got}, not {float(wanted)}")

        sums, weight, bounds = self.sums(samples), weight_of(samples), self.bounds[path]
        compare("rows", leaf.n_rows, len(samples), 0)
        compare("weight", leaf.weight, weight, TOLERANCE * weight)
        if not self.is_regression:
            labels = [range(max(own) + 1) for own in zip(*self.targets, strict=True)]
            shares = [sums[o][label] / weight for o in self.outputs for label in labels[o]]
            if self.monotonic:
                shares = [1 - clipped(shares[1], bounds), clipped(shares[1], bounds)]
            for got, share in zip(leaf.values, shares, strict=True):
                compare("share", got, share, TOLERANCE)
            return
        for output, got in zip(self.outputs, leaf.values, strict=True):
            targets = [sample.targets[output] for sample in samples]
            mean, span = Fraction(sums[output][1], weight), float(max(targets) - min(targets))
            error = TOLERANCE * span + math.ulp(mean) if span else 0
            if clipped(mean, bounds) != mean:  # A bound comes from the means of larger nodes.
                error = TOLERANCE * float(max(abs(target) for (target,) in self.targets))
            compare("mean", got, clipped(mean, bounds), error)
        error = TOLERANCE * self.impurity_scale(samples) + error**2
        compare("variance", leaf.variance, self.impurity(sums) / weight, error)


def mean_of(samples):
    """The mean of the only target. With two classes, it is the share of the second."""
    return float(Fraction(sum(s.weight * s.targets[0] for s in samples), weight_of(samples)))
