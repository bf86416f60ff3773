"""A test for a density dip at the boundary of two clusters, along their linear discriminant.

The statistic is that of `multiscale_dip_test`, but with smooth kernels, averaged over replicates,
and restricted to the boundary. Where thresholded Gaussian factors would show a dip too, the dip
must be deeper than theirs.
"""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.selection.tendency.boundary_sample import BoundarySample
from covey.selection.tendency.discriminant import DiscriminantScores, score_cluster_pair
from covey.selection.tendency.multiscale_dip_test import NO_DIP, SCALE_PENALTY, DensityDip

_BIN_COUNT = 128
_HALF_WIDTHS = np.array([2, 3, 4, 6, 9, 13, 18, 25, 34])  # Of the kernels, in bins.
_OFFSETS = np.subtract.outer(np.arange(_BIN_COUNT), np.arange(_BIN_COUNT))
# Epanechnikov kernels, scaled so that a smoothed Poisson count has a variance equal to its mean.
_KERNELS = 1.25 * np.maximum(0, 1 - (_OFFSETS / (_HALF_WIDTHS[:, None, None] + 0.5)) ** 2)
_EXPOSURES = _KERNELS[:, _BIN_COUNT // 2].sum(axis=1)
_MIN_DISTANCES = np.round(0.8 * (_HALF_WIDTHS[:, None] + _HALF_WIDTHS)).astype(np.int64)
_BORDER_FRACTION = 0.2  # The dip is sought among this fraction of each cluster's rows.
_MIN_NULL_RATIO = 0.3  # The null explains no deeper dip than this.


def measure_discriminant_dip(sample: BoundarySample, first: int, second: int) -> DensityDip:
    replicates = score_cluster_pair(sample, first, second, with_null=sample.is_discrete)
    return _scan_boundary(replicates, len(sample.labels))


def _scan_boundary(replicates: list[DiscriminantScores], row_count: int) -> DensityDip:
    """Compare kernel counts at the boundary with the highest counts on each side, at all widths."""
    low, first_border = np.quantile(
        np.concatenate([scores.first for scores in replicates]), [0.02, 1 - _BORDER_FRACTION]
    )
    second_border, high = np.quantile(
        np.concatenate([scores.second for scores in replicates]), [_BORDER_FRACTION, 0.98]
    )
    if not low <= first_border < second_border <= high:
        return NO_DIP
    spacing = float(np.mean([scores.level_spacing for scores in replicates]))
    margin = 0.08 * (high - low) + spacing / 2
    low, bin_width = low - margin, (high - low + 2 * margin) / _BIN_COUNT
    start, stop = (int((border - low) / bin_width) for border in (first_border, second_border))
    # With this much smoothing, no single categorical column creates a dip.
    smoothing = np.exp(-((_OFFSETS / max(spacing / 2 / bin_width, 0.1)) ** 2) / 2)
    smoothing /= smoothing[_BIN_COUNT // 2].sum()

    def count_rows(positions: list[Floats]) -> Floats:
        bins = np.floor((np.concatenate(positions) - low) / bin_width).clip(-1, _BIN_COUNT)
        histogram = np.bincount(bins.astype(np.int64) + 1, minlength=_BIN_COUNT + 2)[1:-1]
        return _KERNELS @ (smoothing @ histogram) / len(positions)

    counts = count_rows([scores.prism for scores in replicates])
    null_counts = None
    if len(replicates[0].null_prism):
        null_counts = count_rows([scores.null_prism for scores in replicates])
    bins = np.arange(start, stop + 1)
    left_z_scores, left_ratios = _test_left_side(counts, null_counts, bins, row_count)
    right_z_scores, right_ratios = _test_left_side(
        counts[:, ::-1],
        None if null_counts is None else null_counts[:, ::-1],
        _BIN_COUNT - 1 - bins,
        row_count,
    )
    z_scores = np.minimum(left_z_scores, right_z_scores)
    # A weighted mean over the best widths and positions varies less than the best one alone.
    weights = np.exp(2 * (z_scores - z_scores.max()))
    ratios = np.minimum(np.maximum(left_ratios, right_ratios), 1)
    return DensityDip(float(z_scores.max()), float(np.average(ratios, weights=weights)))


def _test_left_side(
    counts: Floats, null_counts: Floats | None, bins: Ints, row_count: int
) -> tuple[Floats, Floats]:
    """Return the z-score and density ratio of each (width, bin) against the mode to its left."""
    # Axes: the width at the boundary, the width at the mode, the bin at the boundary.
    limits = bins - _MIN_DISTANCES[:, :, None]
    mode_index = np.arange(len(_HALF_WIDTHS))[:, None], np.maximum(limits, 0)
    exposure_ratios = (_EXPOSURES[:, None] / _EXPOSURES)[:, :, None]

    def get_counts(smoothed: Floats) -> tuple[Floats, Floats]:
        mode_counts = np.maximum.accumulate(smoothed, axis=1)[mode_index] * (limits >= 0)
        return smoothed[:, None, bins] + 1e-9, mode_counts + 1e-9

    dip_counts, mode_counts = get_counts(counts)
    expected_ratios = exposure_ratios
    if null_counts is not None:
        null_dip_counts, null_mode_counts = get_counts(null_counts)
        null_ratios = (null_dip_counts + 1) / (null_mode_counts * exposure_ratios + 1)
        expected_ratios = exposure_ratios * null_ratios.clip(_MIN_NULL_RATIO, 1)
    expected_mode_counts = (dip_counts + mode_counts) / (1 + expected_ratios)
    deviances = 2 * (
        mode_counts * np.log(mode_counts / expected_mode_counts)
        + dip_counts * np.log(dip_counts / (expected_mode_counts * expected_ratios))
    )
    z_scores = np.sign(mode_counts - expected_mode_counts) * np.sqrt(np.abs(deviances))
    interval_counts = row_count / np.maximum(1, mode_counts * np.minimum(1, exposure_ratios))
    z_scores -= SCALE_PENALTY * np.sqrt(2 * np.log(np.maximum(interval_counts, 1)))
    best = z_scores.argmax(axis=1, keepdims=True)
    ratios = dip_counts / (mode_counts * expected_ratios)
    return np.take_along_axis(z_scores, best, 1), np.take_along_axis(ratios, best, 1)
