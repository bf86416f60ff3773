"""Each cluster's mean curve and its spread, for rows that are clustered as series."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.dtw import resolve_window
from covey.distances.metric import is_dtw
from covey.explain.clustering_run import ClusteringRun
from covey.explain.stratified_sample import StratifiedSample
from covey.preprocessing.series import SeriesEncoder

_MAX_SAMPLE_CELLS, _MIN_ROWS_PER_CLUSTER = 4_000_000, 100


class Amplitude(NamedTuple):
    """Medians, in the table's units, over the rows that have a value in two columns."""

    columns: tuple[int, int] | None  # Where the mean is lowest and highest. None: each row's own.
    difference: float
    ratio: float  # NaN unless all values are positive.


@dataclass(frozen=True)
class SeriesCurves:
    """Weighted statistics of the encoded series, as (clusters, columns).

    Imputed values are left out. An element is NaN if few of the rows have a value there.
    """

    encoder: SeriesEncoder
    means: Floats
    deviations: Floats  # Standard deviations.
    row_counts: Ints  # Per cluster: the rows that the statistics are of.
    amplitudes: list[Amplitude | None]  # Per cluster.
    window: int  # Up to how many columns DTW shifted the rows, to align them with the mean.

    @property
    def is_aligned(self) -> bool:
        return self.window > 0


def get_series_encoder(run: ClusteringRun) -> SeriesEncoder | None:
    encoders = run.prepared.preprocessor.continuous_encoders
    return next((encoder for encoder in encoders if isinstance(encoder, SeriesEncoder)), None)


def compute_series_curves(
    run: ClusteringRun, sample: StratifiedSample, min_row_count: int
) -> SeriesCurves | None:
    """Return None unless the rows are series. Each value is of `min_row_count` rows or more."""
    if (encoder := get_series_encoder(run)) is None:
        return None
    length, metric = encoder.feature_count, run.request.metric
    window = resolve_window(metric.partition(":")[2], length) if is_dtw(metric) else 0
    if len(sample.rows) * length > _MAX_SAMPLE_CELLS:
        sample = sample.draw_subsample(_MAX_SAMPLE_CELLS // length, _MIN_ROWS_PER_CLUSTER)
    columns = [run.table.columns[name] for name in encoder.columns]
    means, deviations = np.full((2, sample.k, length), np.nan)
    row_counts = np.zeros(sample.k, np.int64)
    amplitudes: list[Amplitude | None] = [None] * sample.k
    for cluster in range(sample.k):
        is_member = sample.labels == cluster
        rows, weights = sample.rows[is_member], sample.weights[is_member]
        if len(rows) < min_row_count:
            continue
        values = run.features.numbers[rows].astype(np.float64)
        raw_values, row_weights = encoder.read_values(columns, rows), weights
        is_observed = ~np.isnan(raw_values)
        if window:
            from covey.distances.dtw_averaging import align_with_barycenter

            indices, values, is_observed = align_with_barycenter(
                values, is_observed, weights, metric
            )
            weights = weights[indices]
        # The mean of a few early starters would not continue that of the whole cluster.
        observed_counts = is_observed.sum(axis=0)
        is_disclosed = observed_counts >= max(min_row_count, observed_counts.max() / 2)
        cell_weights = weights[:, None] * is_observed
        cell_weights /= np.where(is_disclosed, cell_weights.sum(axis=0), np.nan)
        means[cluster] = (cell_weights * values).sum(axis=0)
        deviations[cluster] = np.sqrt((cell_weights * (values - means[cluster]) ** 2).sum(axis=0))
        row_counts[cluster] = len(values)
        if is_disclosed.any():
            ends = int(np.nanargmin(means[cluster])), int(np.nanargmax(means[cluster]))
            amplitudes[cluster] = _measure_amplitude(
                raw_values, row_weights, None if window else ends, min_row_count
            )
    return SeriesCurves(encoder, means, deviations, row_counts, amplitudes, window)


def _measure_amplitude(
    values: Floats, weights: Floats, columns: tuple[int, int] | None, min_row_count: int
) -> Amplitude | None:
    if columns:
        low, high = values[:, columns].T
    else:
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    if (is_complete := ~np.isnan(high - low)).sum() < min_row_count:
        return None
    low, high, weights = low[is_complete], high[is_complete], weights[is_complete]

    def compute_median(items: Floats) -> float:
        return float(np.quantile(items, 0.5, weights=weights, method="inverted_cdf"))

    ratio = compute_median(high / low) if min(low.min(), high.min()) > 0 else np.nan
    return Amplitude(columns, compute_median(high - low), ratio)
