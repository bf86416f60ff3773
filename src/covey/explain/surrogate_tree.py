"""Rules that reproduce the cluster labels: a small decision tree in the original units.

CART (Breiman et al. 1984, "Classification and Regression Trees"), grown best-first. A missing
value, or a level that no condition names, fails every condition.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.explain.profiles import (
    CategoricalProfile,
    MultilabelProfile,
    Profile,
    compute_grid_step,
)
from covey.explain.stratified_sample import StratifiedSample
from covey.table.cycles import TIME_OF_DAY
from covey.table.schema import Column, Table

_MAX_COLUMNS, _MAX_RULES, _MAX_RULES_PER_CLUSTER, _BASE_MAX_DEPTH = 16, 120, 3, 4
_THRESHOLD_COUNT = 64
# An additional rule must raise the accuracy, or the sum of per-cluster recalls, by this much.
_MIN_ACCURACY_GAIN, _MIN_RECALL_GAIN = 0.01, 0.25


@dataclass(frozen=True)
class SplitCondition:
    column: str
    operator: str  # "<", ">=" or "in"
    value: Any  # A threshold, or level codes.
    option: str = ""  # Of a multilabel column: the option that those levels list.

    def evaluate_values(self, values: Any) -> Bools:
        if self.operator == "in":
            return np.isin(values, self.value)
        return values < self.value if self.operator == "<" else values >= self.value


@dataclass(frozen=True)
class Rule:
    cluster_index: int  # -1 for noise.
    # Each condition, and its outcome on this path.
    path: tuple[tuple[SplitCondition, bool], ...]
    # Tested columns that are missing in some matched row.
    columns_with_missing: frozenset[str]
    matched_count: int
    correct_count: int  # Matched rows that belong to the cluster.


@dataclass
class _Node:
    sample_indices: Ints
    class_weights: Any
    depth: int
    gain: float = 0
    condition: SplitCondition | None = None
    children: list[_Node] = field(default_factory=list)

    @property
    def majority_class(self) -> int:
        return int(self.class_weights[:-1].argmax())


def extract_rules(
    table: Table,
    profiles: Sequence[Profile],
    labels: Ints,
    sample: StratifiedSample,
    is_suppressed: Bools,
) -> list[Rule]:
    """Return rules that partition the rows, in depth-first order with the true branch first.

    No rule predicts a cluster that `is_suppressed`, or quotes a pseudonymized level.
    """
    used_profiles = [
        profile
        for profile in profiles
        if profile.is_used
        and (not isinstance(profile, CategoricalProfile) or profile.is_quotable.any())
    ][:_MAX_COLUMNS]
    if not used_profiles or is_suppressed.all():
        return []
    sample, classes = _encode_target_classes(sample, is_suppressed)
    columns = [
        _OptionColumn(table.columns[profile.column], profile, sample)
        if isinstance(profile, MultilabelProfile)
        else _BinnedColumn(table.columns[profile.column], profile, sample)
        for profile in used_profiles
    ]
    max_depth = _BASE_MAX_DEPTH + int(np.log2(len(classes) - 1))

    def build_node(sample_indices: Ints, depth: int) -> _Node:
        node = _Node(
            sample_indices,
            np.bincount(
                sample.labels[sample_indices], sample.weights[sample_indices], sample.k + 1
            ),
            depth,
        )
        if depth < max_depth and np.count_nonzero(node.class_weights) > 1:
            node.gain, node.condition = max(
                (column.find_best_split(sample_indices) for column in columns),
                key=lambda best: best[0],
            )
        return node

    leaves = [root := build_node(np.arange(len(sample.rows)), 0)]
    while len(leaves) < min(_MAX_RULES, _MAX_RULES_PER_CLUSTER * len(classes)):
        leaf = leaves.pop(int(np.argmax([leaf.gain for leaf in leaves])))
        if leaf.condition is None or leaf.gain <= 1e-12:
            break
        passes = leaf.condition.evaluate_values(
            table.columns[leaf.condition.column].values[sample.rows[leaf.sample_indices]]
        )
        leaf.children = [
            build_node(leaf.sample_indices[mask], leaf.depth + 1) for mask in (passes, ~passes)
        ]
        leaves += leaf.children
    _prune_tree(
        root, root.class_weights, max(_MIN_ACCURACY_GAIN, min(0.05, 2.5 / len(sample.rows)))
    )
    return list(_iterate_leaf_rules(root, (), np.ones(len(labels), bool), table, labels, classes))


def _encode_target_classes(
    sample: StratifiedSample, is_suppressed: Bools
) -> tuple[StratifiedSample, Ints]:
    """Return the sample relabeled by class index, and the classes: cluster indices, then -1.

    Suppressed clusters and those beyond the `_MAX_RULES` largest share one final class that no rule
    predicts.
    """
    sizes = np.bincount(sample.labels, sample.weights, sample.k + 1)[:-1]
    order = np.argsort(-sizes, kind="stable")
    classes = np.append(np.sort(order[~is_suppressed[order]][:_MAX_RULES]), -1)
    class_indices = np.full(sample.k + 1, len(classes))
    class_indices[classes] = np.arange(len(classes))
    return replace(sample, labels=class_indices[sample.labels], k=len(classes)), classes


def _prune_tree(node: _Node, sizes: Floats, min_gain: float) -> tuple[Floats, int]:
    """Collapse low-gain splits. Return the correct weight per class and the leaf count."""
    correct_as_leaf = np.where(np.arange(len(sizes)) == node.majority_class, node.class_weights, 0)
    if not node.children:
        return correct_as_leaf, 1
    (left, left_rules), (right, right_rules) = (
        _prune_tree(child, sizes, min_gain) for child in node.children
    )
    gain, added_rules = left + right - correct_as_leaf, left_rules + right_rules - 1
    recall_gain = (gain / sizes.clip(1e-300)).sum()
    if gain.sum() >= min_gain * added_rules or (
        gain.sum() > 0 and recall_gain >= _MIN_RECALL_GAIN * added_rules
    ):
        return left + right, added_rules + 1
    node.children = []
    return correct_as_leaf, 1


def _iterate_leaf_rules(
    node: _Node,
    path: tuple[tuple[SplitCondition, bool], ...],
    is_matched: Bools,
    table: Table,
    labels: Ints,
    classes: Ints,
) -> Iterator[Rule]:
    if node.children and node.condition:
        passes = node.condition.evaluate_values(table.columns[node.condition.column].values)
        for child, passed in zip(node.children, (True, False), strict=True):
            child_path = (*path, (node.condition, passed))
            yield from _iterate_leaf_rules(
                child, child_path, is_matched & (passes == passed), table, labels, classes
            )
        return
    cluster = int(classes[node.majority_class])
    tested = {table.columns[condition.column] for condition, passed in path if not passed}
    columns_with_missing = frozenset(
        column.name
        for column in tested
        if column.missing_count and (is_matched & _get_missing_mask(column)).any()
    )
    correct_count = np.count_nonzero(is_matched & (labels == cluster))
    yield Rule(
        cluster, path, columns_with_missing, int(np.count_nonzero(is_matched)), int(correct_count)
    )


def _get_missing_mask(column: Column) -> Bools:
    return column.values < 0 if column.levels else np.isnan(column.values)


class _BinnedColumn:
    """A binned column of the sample. The last bin fails every condition."""

    def __init__(self, column: Column, profile: Profile, sample: StratifiedSample) -> None:
        self.column, self.sample = column, sample
        values = column.values[sample.rows]
        if isinstance(profile, CategoricalProfile):
            self.edges: Any = np.flatnonzero(profile.is_quotable)
            code_to_bin = np.full(len(profile.code_to_level), len(self.edges))
            code_to_bin[self.edges] = np.arange(len(self.edges))
            self.bins, self.bin_count = code_to_bin[values], len(self.edges) + 1
        else:
            self.edges = _find_round_thresholds(values, column, sample)
            self.bin_count = len(self.edges) + 2
            bins = np.searchsorted(self.edges, values, side="right")
            self.bins = np.where(np.isnan(values), self.bin_count - 1, bins)

    def find_best_split(self, sample_indices: Ints) -> tuple[float, SplitCondition | None]:
        """Return the largest decrease in Gini impurity, and the condition that attains it."""
        totals = self.sample.cross_tabulate(self.bins, self.bin_count, sample_indices)
        observed, name = totals[:-1], self.column.name
        if not len(self.edges):
            return 0, None
        if not self.column.levels:
            below = observed.cumsum(axis=0)[:-1]
            gains = _compute_gini_gains(
                np.vstack([below, observed.sum(axis=0) - below]), totals.sum(axis=0)
            )
            tied = np.flatnonzero(gains >= gains.max() - 1e-12)
            tied = tied[(tied < len(below)) == (tied[0] < len(below))]
            # The median of the tied thresholds.
            side, index = divmod(int(tied[len(tied) // 2]), len(below))
            return float(gains.max()), SplitCondition(
                name, ("<", ">=")[side], float(self.edges[index])
            )
        # For one class against the rest, the optimal subset is a prefix of the levels sorted by
        # class fraction.
        sizes = observed.sum(axis=1, keepdims=True)
        orders = np.argsort(np.where(sizes > 0, -observed / sizes.clip(1e-300), 1), axis=0).T
        orders = orders[np.argsort(-totals.sum(axis=0))[:8]]
        if is_ordinal := self.column.column_type == "ordinal":  # Only the top or bottom levels.
            orders = np.array([np.arange(len(observed))[::step] for step in (-1, 1)])
        gains = _compute_gini_gains(observed[orders].cumsum(axis=1), totals.sum(axis=0))
        gains -= 1e-13 * np.arange(len(observed))  # Break ties toward fewer levels.
        order_index, last = np.unravel_index(gains.argmax(), gains.shape)
        selected = orders[order_index, : last + 1]
        # Rare levels only lengthen the rule.
        is_frequent = sizes[selected, 0] > 0.005 * sizes[selected].sum()
        codes = tuple(sorted(self.edges[selected[is_frequent | is_ordinal]].tolist()))
        return float(gains.max()), SplitCondition(name, "in", codes)


class _OptionColumn:
    """A multilabel column of the sample, which is split on one option at a time."""

    def __init__(
        self, column: Column, profile: MultilabelProfile, sample: StratifiedSample
    ) -> None:
        self.name, self.options, self.sample = column.name, profile.options, sample
        self.option_indices = np.flatnonzero(profile.is_quotable).tolist()
        codes = column.values[sample.rows]
        self.indicators = [self.options.match_levels(i)[codes] * 1 for i in self.option_indices]

    def find_best_split(self, sample_indices: Ints) -> tuple[float, SplitCondition | None]:
        totals = np.array(
            [self.sample.cross_tabulate(x, 2, sample_indices) for x in self.indicators]
        )
        gains = _compute_gini_gains(totals[:, 1], totals[0].sum(axis=0))
        index = self.option_indices[gains.argmax()]
        codes = tuple(self.options.level_codes[index].tolist())
        return float(gains.max()), SplitCondition(
            self.name, "in", codes, self.options.labels[index]
        )


def _compute_gini_gains(passing: Floats, totals: Floats) -> Floats:
    def compute_purity(counts: Floats) -> Floats:
        return (counts**2).sum(axis=-1) / counts.sum(axis=-1).clip(1e-12)

    return (
        compute_purity(passing)
        + compute_purity((totals - passing).clip(0))
        - compute_purity(totals)
    )


def _find_round_thresholds(values: Floats, column: Column, sample: StratifiedSample) -> Floats:
    """Return round candidate thresholds near evenly spaced quantiles and the cluster extremes."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return ordered
    edges = []
    for cluster in range(min(sample.k - 1, _THRESHOLD_COUNT)):
        if len(cluster_values := values[(sample.labels == cluster) & ~np.isnan(values)]):
            edges += [cluster_values.min(), np.nextafter(cluster_values.max(), np.inf)]
    quantile_positions = np.linspace(0, len(ordered), _THRESHOLD_COUNT + 1).astype(int)
    positions = np.append(quantile_positions, np.searchsorted(ordered, edges))
    positions = positions.clip(0, len(ordered) - 1)
    tolerance = np.where(
        np.arange(len(positions)) < len(quantile_positions),
        len(ordered) // (4 * _THRESHOLD_COUNT),
        0,
    )
    above = ordered[np.minimum(positions + tolerance, len(ordered) - 1)]
    below = ordered[np.maximum(np.searchsorted(ordered, ordered[positions]) - 1 - tolerance, 0)]
    is_distinct = above > below
    above, below = above[is_distinct], below[is_distinct]
    # The number with the fewest significant digits in (below, above].
    step = 10 ** np.floor(np.log10(above - below))
    step = np.where(np.floor(above / (10 * step)) * 10 * step > below, 10 * step, step)
    if column.column_type == "location":
        step = np.maximum(step, compute_grid_step(ordered))
    elif column.parse_spec.cycle == TIME_OF_DAY:  # Hours, quarters of an hour, or minutes.
        step = np.where(
            step >= 1, np.minimum(step, 3), np.where(above - below >= 0.25, 0.25, 1 / 60)
        )
    elif column.column_type == "date":
        step = np.where(ordered[-1] - ordered[0] > 7, np.maximum(step, 1), 1 / 24)
    rounded = np.floor(np.minimum(above, (above + below + step) / 2) / step + 1e-9) * step
    return np.unique([float(f"{value:.14g}") for value in rounded])
