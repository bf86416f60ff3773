"""A multiscale likelihood-ratio test for a dip in a one-dimensional density.

This is not Hartigan's dip test, which measures the distance to the nearest unimodal CDF. Each
interval is tested for equal density against the densest interval on either side, at several widths.
A unimodal density has no dip, whatever its skew or tails. There are more short intervals than long
ones, so they get a larger multiple-testing penalty, as in Duembgen and Spokoiny (2001), "Multiscale
testing of qualitative hypotheses". After sorting, time is linear in the rows.
"""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inner_kernel, kernel

_BIN_COUNT = 64
SCALE_PENALTY = 0.7
SIGNIFICANT_Z_SCORE = 2.2  # For a dip at a cluster boundary, after the penalty.
_INTERVAL_WIDTHS = np.array([2, 3, 5, 8, 12, 18, 27, 40])


@dataclass(frozen=True)
class DensityDip:
    z_score: float  # Penalized; the smaller of the two sides' values.
    # Density in the dip over that of the less dense side. 0 means empty.
    density_ratio: float


NO_DIP = DensityDip(0.0, 1.0)


def find_most_significant_dip(positions: Floats, min_side_count: int) -> DensityDip:
    """Return the dip with the highest z-score that has `min_side_count` rows on each side."""
    sorted_positions, trim_count = (
        np.sort(positions),
        min(min_side_count // 2, len(positions) // 250),
    )
    low, span = (
        sorted_positions[trim_count],
        sorted_positions[-1 - trim_count] - sorted_positions[trim_count],
    )
    if not span > 0:
        return NO_DIP
    bins = 1 + (sorted_positions - low) * ((_BIN_COUNT - 2) / span)
    return DensityDip(
        *_scan_intervals(
            np.searchsorted(bins, np.arange(_BIN_COUNT + 1)), _INTERVAL_WIDTHS, min_side_count
        )
    )


@kernel
def _scan_intervals(
    cumulative_counts: Ints, widths: Ints, min_side_count: int
) -> tuple[float, float]:
    """Return the best dip's z-score and density ratio.

    `cumulative_counts[edge]` is the number of rows before that bin edge.
    """
    # The maximum count in an interval of each width, left and right of each bin edge.
    max_left, max_right = (
        np.zeros((_BIN_COUNT + 1, len(widths))),
        np.zeros((_BIN_COUNT + 1, len(widths))),
    )
    for index, width in enumerate(widths):
        for edge in range(width, _BIN_COUNT + 1):
            mirrored_edge = _BIN_COUNT - edge
            max_left[edge, index] = max(
                max_left[edge - 1, index], cumulative_counts[edge] - cumulative_counts[edge - width]
            )
            max_right[mirrored_edge, index] = max(
                max_right[mirrored_edge + 1, index],
                cumulative_counts[mirrored_edge + width] - cumulative_counts[mirrored_edge],
            )
    best_z_score, density_ratio = 0.0, 1.0
    for width in widths:
        for start in range(1, _BIN_COUNT - width):
            stop = start + width
            if (
                cumulative_counts[start] < min_side_count
                or cumulative_counts[_BIN_COUNT] - cumulative_counts[stop] < min_side_count
            ):
                continue
            dip_count = cumulative_counts[stop] - cumulative_counts[start]
            left_z_score, left_density = _test_density_increase(
                dip_count,
                width,
                max_left[start],
                widths,
                cumulative_counts[_BIN_COUNT],
                best_z_score,
            )
            if left_z_score > best_z_score:
                right_z_score, right_density = _test_density_increase(
                    dip_count,
                    width,
                    max_right[stop],
                    widths,
                    cumulative_counts[_BIN_COUNT],
                    best_z_score,
                )
                if right_z_score > best_z_score:
                    best_z_score = min(left_z_score, right_z_score)
                    density_ratio = dip_count / width / min(left_density, right_density)
    return best_z_score, density_ratio


@inner_kernel
def _test_density_increase(
    dip_count: int,
    width: int,
    max_counts: Floats,
    widths: Ints,
    row_count: int,
    best_z_score: float,
) -> tuple[float, float]:
    """Return the z-score and density of the most significant denser interval on one side.

    If no z-score exceeds `best_z_score`, return that value with density 0.
    """
    side_density = 0.0
    for index in range(len(widths)):
        side_count = max_counts[index]
        if side_count * width > dip_count * widths[index]:
            pooled_density = (side_count + dip_count) / (widths[index] + width)
            deviance = 2 * side_count * np.log(side_count / (pooled_density * widths[index]))
            if dip_count:
                deviance += 2 * dip_count * np.log(dip_count / (pooled_density * width))
            if deviance > best_z_score**2:
                interval_count = row_count / min(side_count, side_count * width / widths[index])
                z_score = np.sqrt(deviance) - SCALE_PENALTY * np.sqrt(2 * np.log(interval_count))
                if z_score > best_z_score:
                    best_z_score, side_density = z_score, side_count / widths[index]
    return best_z_score, side_density
