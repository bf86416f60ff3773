"""Drift between new rows and training rows, by the population stability index (PSI)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.explain.value_format import format_percentage
from covey.utils.formatting import format_list

_BIN_COUNT, _MAX_ROWS, _MIN_ROWS = 10, 50_000, 30
_CLUSTER_PSI_THRESHOLD, _COLUMN_PSI_THRESHOLD, _MAX_FLAGGED_FRACTION = 0.1, 0.25, 0.05


@dataclass(frozen=True)
class Drift:
    """The drift of assigned rows from the training rows.

    Attributes
    ----------
    group_psi : float
        Population stability index (PSI) of the cluster proportions.
    column_psi : dict of str to float
        PSI of each column, in descending order.
    drifted_columns : tuple of str
        The columns with a PSI of 0.25 or more.
    refit : bool
        Whether refitting is recommended.
    advice : str
        The recommendation and its reasons, as a sentence.
    """

    group_psi: float
    column_psi: dict[str, float]
    drifted_columns: tuple[str, ...]
    refit: bool
    advice: str


@dataclass(frozen=True)
class DriftBaseline:
    """The distribution of the training rows over the clusters and over each feature's bins."""

    row_count: int
    cluster_fractions: Floats  # The last entry is noise.
    bin_edges: Floats  # (numeric feature count, 9)
    # The `histograms`. One matrix holds those of several features, so a wide model has few arrays.
    bin_fractions: tuple[Floats, ...]

    def __post_init__(self) -> None:
        is_shaped = self.cluster_fractions.ndim == 1 and all(
            fractions.ndim in (1, 2) and fractions.shape[-1] for fractions in self.bin_fractions
        )
        if self.bin_edges.shape[1:] != (_BIN_COUNT - 1,) or not is_shaped or self.row_count < 1:
            raise ValueError(
                "The drift baseline is not valid: it needs row_count >= 1, rows of fractions and "
                f"{_BIN_COUNT - 1} bin edges per feature, got row_count={self.row_count} and "
                f"bin_edges.shape={self.bin_edges.shape}."
            )

    @property
    def histograms(self) -> list[Floats]:
        """Per feature, the fraction of the rows in each bin. The last bin is missing values."""
        return _list_histograms(self.bin_fractions)

    @classmethod
    def fit(cls, features: Features, labels: Ints, k: int) -> DriftBaseline:
        sample = _subsample_features(features)
        ordered = sample.numbers.T.astype(np.float64, order="C")
        ordered.sort()
        positions = np.outer(
            (~np.isnan(ordered)).sum(axis=1), np.arange(1, _BIN_COUNT) / _BIN_COUNT
        ).astype(int)
        bin_edges = np.take_along_axis(ordered, positions, axis=1)
        bin_edges = np.nan_to_num(bin_edges + 1e-9 * abs(bin_edges))  # Keep tied values in one bin.
        return cls(
            len(sample),
            compute_code_fractions(labels, k + 1),
            bin_edges,
            _compute_bin_fractions(sample, bin_edges),
        )

    def measure_drift(
        self, features: Features, labels: Ints, sources: Sequence[str], flagged_fraction: float
    ) -> Drift:
        """Compare new rows with the baseline. `sources` has each feature's column name."""
        sample = _subsample_features(features)
        column_psi: dict[str, float] = {}
        histograms = _list_histograms(_compute_bin_fractions(sample, self.bin_edges))
        for name, expected, actual in zip(sources, self.histograms, histograms, strict=True):
            column_psi[name] = max(
                column_psi.get(name, 0), self._compute_psi(expected, actual, len(sample))
            )
        column_psi = dict(sorted(column_psi.items(), key=lambda item: -item[1]))
        cluster_psi = self._compute_psi(
            self.cluster_fractions,
            compute_code_fractions(labels, len(self.cluster_fractions)),
            len(sample),
        )
        if len(sample) < _MIN_ROWS:
            return Drift(
                cluster_psi, column_psi, (), False, "There are too few rows to judge drift."
            )
        drifted = tuple(name for name, psi in column_psi.items() if psi >= _COLUMN_PSI_THRESHOLD)
        reasons = ["the groups' shares have shifted"] * (cluster_psi >= _CLUSTER_PSI_THRESHOLD)
        reasons += [f"{format_list(drifted)} changed markedly"] * bool(drifted)
        reasons += [f"{format_percentage(flagged_fraction)} of rows are flagged"] * (
            flagged_fraction > _MAX_FLAGGED_FRACTION
        )
        advice = "These rows resemble the training rows. There is no need to refit."
        if reasons:
            advice = (
                f"Refit with --like, unless these rows are a special subset: {'; '.join(reasons)}."
            )
        return Drift(cluster_psi, column_psi, drifted, bool(reasons), advice)

    def _compute_psi(self, expected: Floats, actual: Floats, row_count: int) -> float:
        """Return the PSI minus its null mean and three null standard deviations, at least 0."""
        expected, actual = expected + 0.5 / self.row_count, actual + 0.5 / row_count
        degrees_of_freedom = max(1, int(np.count_nonzero(expected > 1 / self.row_count)) - 1)
        null_bound = (degrees_of_freedom + 3 * np.sqrt(2 * degrees_of_freedom)) * (
            1 / row_count + 1 / self.row_count
        )
        expected, actual = expected / expected.sum(), actual / actual.sum()
        return max(0.0, float((actual - expected) @ np.log(actual / expected) - null_bound))


def compute_code_fractions(codes: Ints, code_count: int) -> Floats:
    """Return the fraction of each code from 0 to `code_count - 2`, then that of -1."""
    return np.roll(np.bincount(codes + 1, minlength=code_count), -1) / len(codes)


def _list_histograms(bin_fractions: Sequence[Floats]) -> list[Floats]:
    return [histogram for fractions in bin_fractions for histogram in np.atleast_2d(fractions)]


def _subsample_features(features: Features) -> Features:
    if len(features) <= _MAX_ROWS:
        return features
    return features.take_rows(
        np.random.default_rng(0).choice(len(features), _MAX_ROWS, replace=False)
    )


def _compute_bin_fractions(features: Features, bin_edges: Floats) -> tuple[Floats, ...]:
    columns = np.ascontiguousarray(features.numbers.T)
    is_above = (columns > edges[:, None] for edges in np.sort(bin_edges).T)
    # Per column: the numbers of observed values, of those above each edge, and 0.
    counts = [np.count_nonzero(mask, axis=1) for mask in chain([columns == columns], is_above)]
    bin_counts = -np.diff(counts, axis=0, append=0)
    numeric_fractions = np.column_stack([*bin_counts, len(features) - counts[0]]) / len(features)
    pairs = zip(features.codes.T, features.level_counts, strict=True)
    return (
        numeric_fractions,
        *(compute_code_fractions(codes, level_count + 1) for codes, level_count in pairs),
    )
