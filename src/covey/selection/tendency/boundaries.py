"""Classification of each boundary between neighboring clusters as a gap, a dip or a cut.

The z-scores of all tests are penalized to one scale. On data without clusters, even with labels
chosen to look clustered, few tables have a split that reaches `SIGNIFICANT_Z_SCORE`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.selection.tendency.bimodality_test import measure_bimodality
from covey.selection.tendency.boundary_sample import BoundarySample
from covey.selection.tendency.discriminant_test import measure_discriminant_dip
from covey.selection.tendency.multiscale_dip_test import SIGNIFICANT_Z_SCORE, DensityDip
from covey.selection.tendency.projection import MAX_LOW_DIMENSIONS
from covey.selection.tendency.saddle_test import measure_saddles

MAX_GAP_RATIO = 0.2
# Sufficient once some split is significant, as in Fisher's protected LSD procedure.
_PROTECTED_Z_SCORE = 0.8
_JOINT_Z_SCORE = 1.1
_MIN_RIDGE_HEIGHT = 0.75
_MIN_SPLIT_FRACTION = 0.04
_MAX_UNION_COUNT = 3

type Pair = tuple[int, int]


class Boundary(NamedTuple):
    """The boundary between two neighboring clusters."""

    clusters: Pair  # The smaller first.
    kind: Literal["gap", "dip", "cut"]
    # Density at the boundary over the least that one continuum would have there. At most 1.
    density_ratio: float
    z_score: float


def classify_boundaries(sample: BoundarySample, seed: int) -> list[Boundary]:
    """Return the boundaries, with indices into `sample.clusters`."""
    saddles = measure_saddles(sample, seed)
    dips = {
        pair: _combine_dips(sample, measure_discriminant_dip(sample, *pair), saddle.dip)
        for pair, saddle in saddles.items()
    }
    # The projection of a hollow shape has a dip, although a dense ridge crosses the boundary.
    ridges = {
        pair: DensityDip(0.0, min(1.0, float(saddle.relative_height)))
        for pair, saddle in saddles.items()
        if saddle.relative_height > _MIN_RIDGE_HEIGHT
        and saddle.dip.z_score < SIGNIFICANT_Z_SCORE
        and 1 < sample.replicates.shape[2] <= MAX_LOW_DIMENSIONS
    }
    dips |= ridges
    # Small clusters have too few rows to show a dip that their unions show.
    merges = _merge_clusters(sample.means, sample.sizes)
    while not (is_clustered := _has_significant_split(sample, dips)):
        if (merged_labels := next(merges, None)) is None:
            break
        dips |= _measure_merged_dips(sample, merged_labels, dips) | ridges
    cuts = _find_cuts(dips, _PROTECTED_Z_SCORE if is_clustered else SIGNIFICANT_Z_SCORE)
    components = label_components(cuts, len(sample.clusters))
    return [
        Boundary(
            pair,
            "cut" if pair in cuts else "gap" if dip.density_ratio < MAX_GAP_RATIO else "dip",
            dip.density_ratio,
            dip.z_score,
        )
        for pair, dip in dips.items()
        # Two slices of one continuum may touch only in its sparse margin, which separates nothing.
        if pair in cuts or components[pair[0]] != components[pair[1]]
    ]


def has_major_split(cuts: Iterable[Pair], sizes: Ints) -> bool:
    """Return whether joining the clusters across `cuts` leaves more than slices and outliers."""
    components = label_components(cuts, len(sizes))
    is_in_largest = components == np.bincount(components, sizes).argmax()
    return bool(
        is_in_largest.sum() == 1 or sizes[~is_in_largest].sum() >= _MIN_SPLIT_FRACTION * sizes.sum()
    )


def _has_significant_split(sample: BoundarySample, dips: dict[Pair, DensityDip]) -> bool:
    """Return whether there is one significant split, or several nearly significant ones."""
    if has_major_split(_find_cuts(dips, SIGNIFICANT_Z_SCORE), sample.sizes):
        return True
    cuts = _find_cuts(dips, _JOINT_Z_SCORE)
    return (
        # Along a thin curve, chance leaves many small gaps.
        sample.replicates.shape[2] > MAX_LOW_DIMENSIONS
        and len(np.unique(label_components(cuts, len(sample.sizes)))) > 2
        and has_major_split(cuts, sample.sizes)
    )


def _find_cuts(dips: dict[Pair, DensityDip], min_z_score: float) -> set[Pair]:
    return {pair for pair, dip in dips.items() if dip.z_score < min_z_score}


def label_components(pairs: Iterable[Pair], cluster_count: int) -> Ints:
    """Return each cluster's connected component in the graph whose edges are `pairs`."""
    components = np.arange(cluster_count)
    for first, second in pairs:
        components[components == components[first]] = components[second]
    return components


def _combine_dips(sample: BoundarySample, linear: DensityDip, saddle: DensityDip) -> DensityDip:
    # The counts in balls have no null for discrete columns, and exaggerate dips in many dimensions.
    if sample.is_discrete or sample.replicates.shape[2] == 1 or saddle.z_score < _PROTECTED_Z_SCORE:
        return linear
    z_score = max(linear.z_score, saddle.z_score)
    if linear.z_score < _PROTECTED_Z_SCORE:
        return saddle
    if sample.replicates.shape[2] > MAX_LOW_DIMENSIONS:
        return DensityDip(z_score, linear.density_ratio)
    return DensityDip(z_score, min(linear.density_ratio, saddle.density_ratio))


def _measure_merged_dips(
    sample: BoundarySample, merged_labels: Ints, dips: dict[Pair, DensityDip]
) -> dict[Pair, DensityDip]:
    """Return the significant dips between unions of clusters, for the pairs that they improve."""
    merged = replace(sample, clusters=np.unique(merged_labels), labels=merged_labels[sample.labels])
    merged_pairs = {pair: tuple(sorted(merged_labels[list(pair)].tolist())) for pair in dips}
    improved: dict[Pair, DensityDip] = {}
    for first, second in {*merged_pairs.values()}:
        if first == second:
            continue
        dip = measure_discriminant_dip(merged, first, second)
        if dip.z_score < SIGNIFICANT_Z_SCORE and len(merged.clusters) == 2:
            dip = measure_bimodality(merged)
        if dip.z_score >= SIGNIFICANT_Z_SCORE:
            improved |= {
                pair: dip
                for pair, merged_pair in merged_pairs.items()
                if merged_pair == (first, second) and dips[pair].z_score < dip.z_score
            }
    return improved


def _merge_clusters(means: Floats, sizes: Ints) -> Iterator[Ints]:
    """Yield each cluster's union at the top levels of Ward's hierarchy, down to two unions.

    The compiled Ward linkage is not worth its compilation time for so few points.
    """
    means, weights, unions = means.copy(), sizes.astype(np.float64), np.arange(len(sizes))
    costs = np.full((len(sizes), len(sizes)), np.inf)

    def update_costs(union: int) -> None:
        others = np.setdiff1d(unions, union)
        costs[union, others] = costs[others, union] = ((means[others] - means[union]) ** 2).sum(
            axis=1
        ) / (1 / weights[others] + 1 / weights[union])

    for union in range(len(sizes)):
        update_costs(union)
    if len(sizes) == 2:
        yield unions
    for union_count in range(len(sizes) - 1, 1, -1):
        kept, absorbed = pair = list(divmod(int(costs.argmin()), len(sizes)))
        means[kept], weights[kept] = np.average(means[pair], 0, weights[pair]), weights[pair].sum()
        unions[unions == absorbed] = kept
        costs[absorbed] = costs[:, absorbed] = np.inf
        update_costs(kept)
        if union_count <= _MAX_UNION_COUNT:
            yield np.unique(unions, return_inverse=True)[1]
