"""The pairs of neighboring clusters, and a test for a density dip along a boundary of any shape.

Rows are counted in balls of many radii around micro-cluster centers, and around the midpoints of
the edges between them. Clusters are neighbors if an edge joins them. Counts are compared after the
Anscombe transform, so that a difference is a z-score.
"""

from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.methods.density.density_peaks import get_prominence_threshold
from covey.methods.density.multiscale_density import estimate_density_by_cluster
from covey.selection.tendency.boundary_sample import BoundarySample
from covey.selection.tendency.multiscale_dip_test import NO_DIP, SIGNIFICANT_Z_SCORE, DensityDip

_MAX_COMPONENTS = 16
_MIN_RADIUS_Z_SCORE = 3.0  # The density ratio is read only at radii that reach this z-score.
_EDGE_QUANTILE = 0.35  # This fraction of a boundary's edges may lie in noise or tails.
_BALL_FRACTION, _MIN_BALL_COUNT = 0.1, 20


class Saddle(NamedTuple):
    dip: DensityDip
    # The density at the saddle over that at the higher of the two modes, at a moderate radius.
    relative_height: float


def measure_saddles(sample: BoundarySample, seed: int) -> dict[tuple[int, int], Saddle]:
    """Return the saddle of each pair of neighboring clusters. The pairs connect all clusters."""
    points = sample.replicates[0, :, :_MAX_COMPONENTS]
    if len(sample.level_starts):
        variances, axes = np.linalg.eigh(
            sample.level_covariance[:_MAX_COMPONENTS, :_MAX_COMPONENTS]
        )
        noise = np.random.default_rng([7, seed]).normal(size=points.shape)
        points = points + noise @ (axes * np.sqrt(np.maximum(variances, 0))).T
    density = estimate_density_by_cluster(points, sample.labels, seed)
    owners = np.empty(len(density.centers), np.int64)
    owners[density.microcluster_labels] = sample.labels
    mode_counts = np.zeros((len(sample.clusters), density.center_counts.shape[1]))
    np.maximum.at(mode_counts, owners, density.center_counts)
    # A center is the mean of its own rows, so they are no evidence of density there.
    own_counts = np.bincount(density.microcluster_labels)[:, None]
    held_out_counts = np.maximum(density.center_counts - own_counts, 0)
    edges_by_pair: dict[tuple[int, int], list[int]] = {}
    for edge, (first, second) in enumerate(np.sort(owners[density.edges]).tolist()):
        edges_by_pair.setdefault((first, second), []).append(edge)
    saddles = {}
    for pair, edges in sorted(edges_by_pair.items()):
        endpoints, midpoint_counts = density.edges[edges], density.edge_counts[edges]
        saddle_counts, endpoint_counts = midpoint_counts.max(axis=0), held_out_counts[endpoints]
        dip = _merge_results(
            _compare_saddle_with_modes(saddle_counts, mode_counts[list(pair)], len(points)),
            _compare_midpoints_with_endpoints(midpoint_counts, endpoint_counts.min(1), endpoints),
        )
        higher_mode_counts = mode_counts[list(pair)].max(axis=0)
        ball_count = max(_MIN_BALL_COUNT, _BALL_FRACTION * sample.sizes[list(pair)].min())
        radius = np.abs(higher_mode_counts - ball_count).argmin()
        # The mode is a maximum over more balls, so it has about one more standard error of bias.
        saddle_count = saddle_counts[radius] + np.sqrt(saddle_counts[radius])
        saddles[pair] = Saddle(dip, saddle_count / max(1, higher_mode_counts[radius]))
    return saddles


def _merge_results(*dips: DensityDip) -> DensityDip:
    """Return the highest z-score, with the lowest ratio among the significant results."""
    z_score = max(dip.z_score for dip in dips)
    min_z_score = min(z_score, SIGNIFICANT_Z_SCORE)
    return DensityDip(z_score, min(dip.density_ratio for dip in dips if dip.z_score >= min_z_score))


def _compare_saddle_with_modes(
    saddle_counts: Floats, mode_counts: Floats, row_count: int
) -> DensityDip:
    """Test the densest point of the boundary against the densest point of each cluster."""
    z_scores = _stabilize_variance(mode_counts) - _stabilize_variance(saddle_counts)
    best_z_scores = z_scores.max(axis=1, keepdims=True)
    is_significant = z_scores >= np.minimum(_MIN_RADIUS_Z_SCORE, best_z_scores)
    ratios = (saddle_counts + 0.5) / np.maximum(mode_counts, 1)
    return DensityDip(
        float(best_z_scores.min()) - get_prominence_threshold(row_count) + SIGNIFICANT_Z_SCORE,
        float(ratios.min(axis=1, where=is_significant, initial=1).max()),
    )


def _compare_midpoints_with_endpoints(
    midpoint_counts: Floats, endpoint_counts: Floats, endpoints: Ints
) -> DensityDip:
    """Pool the evidence of the edges, which is weak in each one if a long gap is narrow."""
    independent_count = min(len(np.unique(side)) for side in endpoints.T)
    if independent_count < 2:
        return NO_DIP
    z_scores = _stabilize_variance(endpoint_counts) - _stabilize_variance(midpoint_counts)
    best = np.arange(len(endpoints)), z_scores.argmax(axis=1)
    z_score = np.sort(z_scores[best])[int(_EDGE_QUANTILE * (len(endpoints) - 1))]
    ratio = np.median((midpoint_counts[best] + 0.5) / (endpoint_counts[best] + 0.5))
    return DensityDip(float(z_score * np.sqrt(independent_count)), min(1.0, float(ratio)))


def _stabilize_variance(counts: Floats) -> Floats:
    return np.sqrt(2 * counts + 3 / 4)
