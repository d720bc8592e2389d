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
CATEGORIES_PER_ORDER = 8
MOST_ORDERS = 6
MOST_LISTED_PER_ROW = 4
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


def normal(key):
    return (sum(key >> shift & 0xFFFF for shift in (0, 16, 32, 48)) - 2 * 0xFFFF) * 3**0.5 / 2**16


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


def even_buckets(ranks):
    low, width = min(ranks.values()), 1
    while (max(ranks.values()) - low) // width >= N_BINS:
        width *= 2
    return {value: (rank - low) // width for value, rank in ranks.items()}


def column_order(key, n_columns):
    n_shuffles = min(max(2**14 // n_columns, 8), 1024)
    inner = fixed_shuffle(key % 2**16 * n_shuffles // 2**16, n_columns)
    outer = fixed_shuffle(key // 2**16 % 2**16 * n_shuffles // 2**16, n_columns)
    rotation = key // 2**32 * n_columns // 2**32
    return [outer[(place + rotation) % n_columns] for place in inner]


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


# A tree's order of a column's categories


def posterior_order(key, rows):
    """Each code's rank from 1, given (weight, label) pairs for each code. None if codes are IDs."""
    weight = {code: sum(w for w, _ in own) for code, own in rows.items()}
    mean = {code: sum(w * label for w, label in own) / weight[code] for code, own in rows.items()}
    size = {code: weight[code] ** 2 / sum(w * w for w, _ in own) for code, own in rows.items()}
    total = sum(weight.values())
    coverage = sum(weight[code] for code in rows if size[code] > 1.01) / total if rows else 0
    if coverage <= 0.4 + 1e-9:
        return None
    overall = sum(weight[code] * mean[code] for code in rows) / total
    inside = sum(w * (label - mean[code]) ** 2 for code, own in rows.items() for w, label in own)
    within = inside / sum(weight[code] - weight[code] / size[code] for code in rows)
    variance = sum(w * (label - overall) ** 2 for own in rows.values() for w, label in own) / total
    between = max(variance - within, 1e-6)

    def effect(code):
        trust = between * size[code] / (between * size[code] + within)
        trust *= min((coverage - 0.4) / 0.2, 1)
        noise = normal(hashed(key, code - 1)) * math.sqrt(1 + 1e-6 - trust) / 2
        return int((trust * (mean[code] - overall) / math.sqrt(between) + noise) * 2**20), code

    return {code: rank for rank, code in enumerate(sorted(rows, key=effect), 1)}


def standard_scores(weights, labels):
    pairs = list(zip(weights, labels, strict=True))
    mean = sum(w * label for w, label in pairs) / sum(weights)
    deviation = math.sqrt(sum(w * (label - mean) ** 2 for w, label in pairs) / sum(weights))
    return [(label - mean) / (deviation or 1) for label in labels]


# Growth


class Cut(NamedTuple):
    test: Threshold | Levels
    left: list[Sample]
    right: list[Sample]
    gain: Any


class Place(NamedTuple):
    """Where a cut falls among the values that a node holds."""

    path: str
    column: int
    left: list[float]
    right: list[float]
    left_share: Fraction
    """Of the rows that have a value."""
    n_rows: int
    order: dict[float, int] | None
    """The tree's ranks, if the cut is by rank."""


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

        n_classes = [max(own) + 1 for own in zip(*self.targets, strict=True)]
        n_dimensions = sum(1 if self.is_regression or n <= 2 else n for n in n_classes)
        self.is_projected = n_dimensions > 1
        self.searched = [(column, 0) for column in range(len(self.ranks))]
        """Each column that nodes search: the table's column, and the projection that orders it."""
        self.searched += [
            (column, projection)
            for projection in range(1, min(n_dimensions, MOST_ORDERS))
            for column in self.categorical
            if len(self.ranks[column]) > projection * CATEGORIES_PER_ORDER
        ]

    def check(self, root, seed, unpruned=None):
        """Follow the tree that has this seed. With `ccp_alpha`, give it unpruned as well."""
        self.seed, self.kept = seed, None
        samples = self.draw()
        self.tree_weight = float(weight_of(samples))
        self.orders = [self.order_of(number, samples) for number in range(len(self.searched))]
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

    def order_of(self, number, samples):
        """The tree's rank for each category of a searched column that it drew, or None."""
        (column, projection), key = self.searched[number], scramble(scramble(self.seed) ^ 4)
        codes = self.ranks[column]
        if column not in self.categorical or len(codes) <= CATEGORIES_PER_ORDER:
            return None
        weights = [float(sample.weight) for sample in samples]
        labels = [self.projected(hashed(key, projection), sample.targets) for sample in samples]
        rows = defaultdict(list)
        for sample, *pair in zip(samples, weights, standard_scores(weights, labels), strict=True):
            if not math.isnan(value := self.X[sample.row][column]):
                rows[codes[value] + 1].append(pair)
        order = posterior_order(hashed(key, MOST_ORDERS + number), rows)
        return order and {
            value: order[code + 1] for value, code in codes.items() if code + 1 in order
        }

    def projected(self, key, targets):
        if not self.is_projected:
            return float(targets[0])
        pairs = [(hashed(key, output), target) for output, target in enumerate(targets)]
        if self.is_regression:
            return sum(normal(own) * target for own, target in pairs)
        return sum(normal(hashed(own, target)) for own, target in pairs)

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
        cuts, n_varying, width = [], 0, len(self.searched)
        wanted = int(Fraction(self.max_features * width, len(self.ranks)) + Fraction(1, 2))
        for position, number in enumerate(column_order(node_key(self.seed, path), width)):
            if cuts and (n_varying >= wanted or position >= PATIENCE * wanted):
                break
            of_column = list(self.cuts_of(path, number, samples))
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

    def cuts_of(self, path, number, samples):
        """A cut after each bucket, with missing values on the left and then on the right."""
        missing, by_value, (column, _) = [], defaultdict(list), self.searched[number]
        for sample in samples:
            value = self.X[sample.row][column]
            (missing if math.isnan(value) else by_value[value]).append(sample)
        if not by_value:
            return
        key, needed, order = hashed(node_key(self.seed, path), number + 2), 0.5, None
        if column in self.categorical:
            bucket, needed, order = self.buckets_of_levels(key, number, by_value, samples)
        else:
            bucket = self.buckets_of_numbers(key, column, by_value)
        values = sorted(
            by_value, key=lambda value: (bucket[value], order[value] if order else value)
        )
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
            share = Fraction(len(left), len(present))
            place = Place(path, column, values[:count], values[count:], share, len(samples), order)
            if missing and right:
                gain = self.gain(whole, self.sums(missing, before))
                yield Cut(self.test_for(place, True, True), left + missing, right, gain)
            if missing:
                gain = self.gain(whole, before)
                yield Cut(self.test_for(place, False, True), left, right + missing, gain)
            elif right:
                excess = Fraction(weight_before, weight) - Fraction(needed)
                is_toss_up = self.balanced and abs(excess) < TOLERANCE  # Such weights are rounded.
                for side in (True, False) if is_toss_up else (excess >= 0,):
                    yield Cut(
                        self.test_for(place, side, False), left, right, self.gain(whole, before)
                    )

    def test_for(self, place, missing_left, has_missing):
        path, column, left, right, left_share, n_rows, order = place
        if not right:
            return Threshold(column, math.inf, missing_left)
        draw = uniform(hashed(scramble(scramble(self.seed) ^ 3), self.numbers[path]))
        if column not in self.categorical:
            gap = between(left[-1], right[0], draw if self.random_splits else 0.5)
            return Threshold(column, gap, missing_left)
        others_left = missing_left
        if has_missing or order:
            are_many = len(self.ranks[column]) > MAX_ORDERED_CATEGORIES
            needed = draw if are_many or order else 0.5
            others_left = missing_left if left_share == needed else left_share > needed
        listed = right if others_left else left
        if order:
            middle = (order[left[-1]] + order[right[0]]) // 2
            side = [value for value, rank in order.items() if (rank > middle) == others_left]
            listed = side if len(side) <= MOST_LISTED_PER_ROW * n_rows else listed
        missing_left = missing_left if has_missing else others_left
        return Levels(column, sorted(listed), not others_left, missing_left)

    def buckets_of_numbers(self, key, column, values):
        ranks, low, high = self.ranks[column], min(values), max(values)
        if self.random_splits and low < high:
            distinct, share = list(ranks), uniform(key)
            start = first_finite(low, distinct[ranks[low] + 1], 0.0)
            stop = first_finite(high, distinct[ranks[high] - 1], 0.0)
            drawn = max(start * (1 - share) + stop * share, low)
            return {value: int(value > drawn or value == high) for value in values}
        return even_buckets({value: ranks[value] for value in values})

    def buckets_of_levels(self, key, number, by_level, samples):
        """Also the left share that gets absent levels, and the tree's order if that decides."""
        order, ranks = self.orders[number], self.ranks[self.searched[number][0]]
        codes = {level: order[level] if order else ranks[level] + 1 for level in by_level}
        low, high = min(codes.values()), max(codes.values())
        span, most = high - low + 1, MAX_ORDERED_CATEGORIES
        may_merge = order and span <= N_BINS and key % 2**16 / 2**16 < most / span
        is_filled = (span <= most or may_merge) and len(samples) >= ROWS_PER_LEVEL * min(span, most)
        if is_filled and not self.random_splits and len(self.outputs) == 1:
            scale = most * 256 // max(span, most)
            merged = {level: (code - low) * scale // 256 for level, code in codes.items()}
            return self.buckets_by_mean(merged, by_level, samples), 0.5, None
        if order and self.random_splits:
            last_left = low + int(uniform(key) * (high - low))
            return {level: int(code > last_left) for level, code in codes.items()}, 0.5, order
        if order:
            return even_buckets(codes), 0.5, order
        bucket, needed = level_buckets(key, codes.values(), 2 if self.random_splits else 16)
        return {level: bucket[code] for level, code in codes.items()}, needed, None

    def buckets_by_mean(self, merged, by_level, samples):
        (whole,), members = self.sums(samples), defaultdict(list)
        leading = 1 if self.is_regression else max(sorted(whole), key=whole.get)
        for level, own in by_level.items():
            members[merged[level]] += own
        means = {
            bucket: float(Fraction(self.sums(own)[0][leading], weight_of(own)))
            for bucket, own in members.items()
        }
        return {level: (means[bucket], bucket) for level, bucket in merged.items()}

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
