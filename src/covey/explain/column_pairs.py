"""The search for a difference or a ratio of two columns that separates a cluster.

Such a cluster lies along a line in the plane of the two columns, so only the pairs that are most
correlated within some cluster are tried. The search runs on a subsample, and its time does not
grow with the table.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.column_statistics import compute_fractional_ranks
from covey.explain.column_titles import ColumnTitles
from covey.explain.profiles import NumericProfile
from covey.explain.stratified_sample import StratifiedSample
from covey.io.text_normalization import has_any_word, tokenize_name
from covey.table.schema import Column, Table

_MAX_COLUMN_STRENGTH = 0.65  # A cluster that one column separates this well needs no pair.
_MIN_PAIR_STRENGTH, _MIN_STRENGTH_GAIN, _MIN_CORRELATION = 0.8, 0.25, 0.6
_MAX_COLUMNS, _MAX_PAIRS, _MAX_SELECTED, _MAX_CLUSTERS = 60, 10, 3, 30
_SAMPLE_ROWS, _MIN_SAMPLE_ROWS_PER_CLUSTER, _MIN_CLUSTER_ROWS = 1500, 100, 20
_MAX_SCALE_RATIO = 1.5  # Two columns share a unit if IQRs and medians agree within this factor.
_MAX_NEGATIVE_FRACTION = 0.02  # Of a difference that counts as having one sign.
_PERIODS = ("hour", "day", "week", "month", "year")
_TIME_WORDS = "date day days time hour year month week"


class ColumnPair(NamedTuple):
    operation: str  # "difference", "absolute difference" or "ratio".
    first: Column
    second: Column

    def compute_values(self, rows: object = slice(None)) -> Floats:
        first, second = (np.asarray(column.data[rows], np.float64) for column in self[1:])
        with np.errstate(all="ignore"):
            values = first / second if self.operation == "ratio" else first - second
        values[np.isinf(values)] = np.nan
        return np.abs(values) if self.operation == "absolute difference" else values

    @property
    def is_temporal(self) -> bool:
        return self.operation != "ratio" and all(
            column.column_type == "date" or has_any_word(column.name, _TIME_WORDS)
            for column in (self.first, self.second)
        )

    def infer_unit(self, titles: ColumnTitles) -> str:
        if self.operation == "ratio":
            return ""
        if self.first.column_type == "date":
            return "days"
        shared_words = {*tokenize_name(self.first.name)} & {*tokenize_name(self.second.name)}
        periods = (f"{word}s" for word in _PERIODS if word in shared_words)
        return titles.get_title(self.first.name).unit or next(periods, "")

    def format_title(self, titles: ColumnTitles) -> str:
        first, second = titles[self.first.name], titles[self.second.name]
        if self.operation == "ratio":
            return f"{first} to {second} ratio"
        if self.operation == "absolute difference":
            noun = "lag" if self.is_temporal else "gap"
            return f"{noun} between {_remove_shared_suffix(first, second)} and {second}"
        if self.is_temporal:
            return f"lag from {_remove_shared_suffix(second, first)} to {first}"
        return f"{first} minus {second}"


def find_separating_pairs(
    table: Table,
    profiles: Sequence[NumericProfile],
    sample: StratifiedSample,
    column_strengths: Floats,
) -> list[ColumnPair]:
    """Return the pairs that separate some cluster much better than any one column does.

    `column_strengths` has the strength of each cluster's best column.
    """
    profiles = [p for p in profiles if p.column_type in ("number", "date")][:_MAX_COLUMNS]
    is_unexplained = column_strengths < _MAX_COLUMN_STRENGTH
    if len(profiles) < 2 or not 1 < sample.k <= _MAX_CLUSTERS or not is_unexplained.any():
        return []
    sample = sample.draw_subsample(_SAMPLE_ROWS, _MIN_SAMPLE_ROWS_PER_CLUSTER)
    is_large = np.bincount(sample.labels, minlength=sample.k)[: sample.k] >= _MIN_CLUSTER_ROWS
    columns = [table.columns[profile.column] for profile in profiles]
    values = np.array([column.data[sample.rows] for column in columns], np.float64)
    clusters = np.flatnonzero(is_unexplained & is_large).tolist()
    pairs = [
        pair
        for first, second in _find_correlated_pairs(values, sample, clusters)
        for pair in _list_operations(columns[first], columns[second], values[first], values[second])
    ]
    if not pairs:
        return []
    strengths = np.array([_compute_separation(pair, sample) for pair in pairs])
    strengths *= is_unexplained & is_large
    selected: list[ColumnPair] = []
    while len(selected) < _MAX_SELECTED:
        is_better = strengths >= np.maximum(
            _MIN_PAIR_STRENGTH, column_strengths + _MIN_STRENGTH_GAIN
        )
        if not is_better.any():
            break
        # The first of near ties wins, which prefers a signed difference.
        scores = (strengths * is_better).sum(axis=1)
        best = int(np.argmax(scores >= 0.98 * scores.max()))
        selected.append(pairs[best])
        column_strengths = np.maximum(column_strengths, strengths[best])
    return selected


def _find_correlated_pairs(
    values: Floats, sample: StratifiedSample, clusters: Sequence[int]
) -> list[tuple[int, int]]:
    """Return the pairs of rows of `values` with the highest rank correlation in `clusters`."""
    ranks = np.array([compute_fractional_ranks(row, sample.weights) for row in values])
    correlations = np.full((len(values), len(values)), -1.0)
    for cluster in clusters:
        members = ranks[:, sample.labels == cluster]
        members = members - members.mean(axis=1, keepdims=True)
        members /= np.linalg.norm(members, axis=1, keepdims=True).clip(1e-12)
        np.maximum(correlations, members @ members.T, out=correlations)
    firsts, seconds = np.triu_indices(len(values), 1)
    best = np.argsort(-correlations[firsts, seconds], kind="stable")[:_MAX_PAIRS]
    pairs = zip(firsts[best].tolist(), seconds[best].tolist(), strict=True)
    return [pair for pair in pairs if correlations[pair] >= _MIN_CORRELATION]


def _list_operations(
    first: Column, second: Column, first_values: Floats, second_values: Floats
) -> Iterator[ColumnPair]:
    """Yield the operations that are meaningful for the columns' types, units and signs."""
    is_complete = ~np.isnan(first_values) & ~np.isnan(second_values)
    if first.column_type != second.column_type or not is_complete.any():
        return
    first_values, second_values = first_values[is_complete], second_values[is_complete]
    if np.mean(first_values > second_values) < np.mean(first_values < second_values):
        first, second, first_values, second_values = second, first, second_values, first_values
    if _have_same_unit(first, second, first_values, second_values):
        yield ColumnPair("difference", first, second)
        if np.mean(first_values < second_values) > _MAX_NEGATIVE_FRACTION:
            yield ColumnPair("absolute difference", second, first)
    is_positive = first_values.min() > 0 and second_values.min() >= 0
    if first.column_type == "number" and is_positive:
        yield ColumnPair("ratio", second, first)


def _have_same_unit(
    first: Column, second: Column, first_values: Floats, second_values: Floats
) -> bool:
    if first.column_type == "date":
        return True
    if first.parse_spec.unit != second.parse_spec.unit:
        return False
    low, high = sorted(np.ptp(np.percentile(v, [25, 75])) for v in (first_values, second_values))
    offset = abs(np.median(first_values) - np.median(second_values))
    has_same_suffix = tokenize_name(first.name)[-1:] == tokenize_name(second.name)[-1:]
    return bool(max(high, offset) <= _MAX_SCALE_RATIO * low) or has_same_suffix


def _compute_separation(pair: ColumnPair, sample: StratifiedSample) -> Floats:
    """Return each cluster's absolute rank-biserial correlation with the pair's values."""
    offsets = compute_fractional_ranks(pair.compute_values(sample.rows), sample.weights) - 0.5
    fractions = np.bincount(sample.labels, sample.weights, sample.k + 1)[:-1]
    sums = np.bincount(sample.labels, sample.weights * offsets, sample.k + 1)[:-1]
    return (2 * np.abs(sums) / (fractions * (1 - fractions)).clip(1e-12)).clip(max=1)


def _remove_shared_suffix(title: str, other: str) -> str:
    """Return "order" for "order date" and "ship date"."""
    prefix, _, last_word = title.rpartition(" ")
    return prefix if prefix and other.endswith(" " + last_word) else title
