"""Persistence-based mode clustering (`--method peaks`): one cluster per significant density peak.

After Chazal, Guibas, Oudot and Skraba (2013), "Persistence-based clustering in Riemannian
manifolds" (ToMATo), except that prominence is measured in standard errors, at the radius where it
is largest. This is not the "density peaks" algorithm of Rodriguez and Laio. The least prominent
basin is repeatedly merged across its highest saddle, which gives a hierarchy. The peaks are fitted
to a sample, and each row takes the label of its nearest micro-cluster.

Time is O(micro-clusters x edges), and memory is linear in both.
"""

import math
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inner_kernel, kernel
from covey.distances.features import Features
from covey.distances.metric import MetricSpace, build_space
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.density.multiscale_density import MultiscaleDensity, estimate_multiscale_density
from covey.methods.microaggregation import compute_cluster_means
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.sampling import sample_rows
from covey.utils.validation import validate_n_clusters

SAMPLE_SIZE = 10_000
_SADDLE_COUNT_SCALES = (4, 8, 16, 32)


@dataclass(frozen=True)
class PeakHierarchy:
    """Basin merges in reverse order: merge i leaves i + 1 clusters."""

    merges: Ints  # (micro-clusters - 1, 2): the absorbed basin and the absorbing one.
    prominence: Floats  # Of the absorbed basin, in standard errors.

    def count_peaks(self, min_prominence: float) -> int:
        """Count the basins that remain after merging those below `min_prominence`."""
        return 1 + int(np.argmax(np.append(self.prominence, -np.inf) < min_prominence))

    def cut(self, k: int) -> Ints:
        """Return each micro-cluster's label in the cut with `k` clusters."""
        basins = np.arange(len(self.merges) + 1)
        for absorbed, absorber in self.merges[k - 1 :]:
            basins[absorbed] = basins[absorber]
        return np.unique(basins, return_inverse=True)[1]


def build_peak_hierarchy(density: MultiscaleDensity, min_size: int) -> PeakHierarchy:
    """Merge basins by increasing prominence. Basins under `min_size` rows get prominence 0."""
    microcluster_count = len(density.centers)
    merges, prominence = (
        np.zeros((microcluster_count - 1, 2), np.int64),
        np.zeros(microcluster_count - 1),
    )
    # Saddles are ranked by how small a radius contains a few rows.
    saddle_scores = sum(
        np.minimum(density.edge_counts / scale, 1).sum(axis=1) for scale in _SADDLE_COUNT_SCALES
    )
    order = np.argsort(-saddle_scores, kind="stable")
    _merge_basins(
        np.ascontiguousarray(density.edges[order]),
        np.sqrt(density.edge_counts[order] + 3 / 8),
        np.sqrt(density.center_counts + 3 / 8),
        np.bincount(density.microcluster_labels),
        min_size,
        merges,
        prominence,
    )
    return PeakHierarchy(merges, prominence)


@kernel
def _merge_basins(
    edges: Ints,
    edge_densities: Floats,
    peak_densities: Floats,
    sizes: Ints,
    min_size: int,
    merges: Ints,
    prominence: Floats,
) -> None:
    microcluster_count = len(peak_densities)
    basin_prominence, saddle_edges = (
        np.zeros(microcluster_count),
        np.zeros(microcluster_count, np.int64),
    )
    for basin in range(microcluster_count):
        basin_prominence[basin], saddle_edges[basin] = _compute_prominence(
            basin, edges, edge_densities, peak_densities
        )
    for step in range(microcluster_count - 2, -1, -1):
        absorbed, min_priority = 0, np.inf
        for basin in range(microcluster_count):
            # Insignificant basins merge first, in order of decreasing saddle density.
            priority = basin_prominence[basin]
            if priority < 1:
                priority = saddle_edges[basin] / len(edges) - 1
            elif sizes[basin] < min_size:
                priority = saddle_edges[basin] / len(edges)
            if sizes[basin] and priority < min_priority:
                absorbed, min_priority = basin, priority
        absorber = edges[saddle_edges[absorbed], 0] + edges[saddle_edges[absorbed], 1] - absorbed
        merges[step, 0], merges[step, 1] = absorbed, absorber
        prominence[step] = basin_prominence[absorbed] if sizes[absorbed] >= min_size else 0
        sizes[absorber] += sizes[absorbed]
        sizes[absorbed] = 0
        for radius in range(peak_densities.shape[1]):
            peak_densities[absorber, radius] = max(
                peak_densities[absorber, radius], peak_densities[absorbed, radius]
            )
        for edge in range(len(edges)):
            if edges[edge, 0] == absorbed or edges[edge, 1] == absorbed:
                other = edges[edge, 0] + edges[edge, 1] - absorbed
                edges[edge, 0], edges[edge, 1] = absorber, other
                if other == absorber:
                    edges[edge, 0] = edges[edge, 1] = -1
                    for radius in range(peak_densities.shape[1]):
                        peak_densities[absorber, radius] = max(
                            peak_densities[absorber, radius], edge_densities[edge, radius]
                        )
        basin_prominence[absorber], saddle_edges[absorber] = _compute_prominence(
            absorber, edges, edge_densities, peak_densities
        )


@inner_kernel
def _compute_prominence(
    basin: int, edges: Ints, edge_densities: Floats, peak_densities: Floats
) -> tuple[float, int]:
    """Return the z-score of the basin's mode over its boundary, and its highest saddle edge."""
    boundary_densities, saddle_edge = np.zeros(peak_densities.shape[1]), -1
    for edge in range(len(edges)):
        if edges[edge, 0] == basin or edges[edge, 1] == basin:
            saddle_edge = edge if saddle_edge < 0 else saddle_edge
            for radius in range(len(boundary_densities)):
                boundary_densities[radius] = max(
                    boundary_densities[radius], edge_densities[edge, radius]
                )
    max_difference = 0.0
    for radius in range(len(boundary_densities)):
        max_difference = max(
            max_difference, peak_densities[basin, radius] - boundary_densities[radius]
        )
    return max_difference * np.sqrt(2), saddle_edge


def get_prominence_threshold(row_count: int) -> float:
    """Return a prominence that sampling noise rarely reaches, even along a thin curve."""
    return 2.6 + math.log(row_count) / 3


def get_min_cluster_size(row_count: int) -> int:
    """Return the default minimum cluster size: 0.5% of the rows, and at least 5 from 20 rows up."""
    return max(min(5, row_count // 4), row_count // 200, 1)


def fit(features: Features, request: FitRequest) -> FitResult:
    space = build_space(features, request.metric)
    sample_indices = sample_rows(len(space), request.weights, SAMPLE_SIZE, request.seed)
    sample = space.take_rows(sample_indices)
    density = estimate_multiscale_density(sample.points, request.seed)
    peaks = build_peak_hierarchy(density, get_min_cluster_size(len(sample_indices)))
    k = (
        peaks.count_peaks(get_prominence_threshold(len(sample_indices)))
        if request.k is None
        else validate_n_clusters(request.k, len(space))
    )
    if k > len(density.centers):
        raise InputError(
            f"k={k} is too large: method='peaks' gives at most {len(density.centers)} clusters "
            "on this data. Decrease k, or use method='kmeans'."
        )
    model = build_microcluster_model(sample, density.microcluster_labels, peaks.cut(k))
    diagnostics = (Diagnostic(DiagnosticCode.SAMPLED_PEAKS, count=len(sample_indices)),)
    return FitResult(
        model.assign(features),
        model,
        diagnostics=diagnostics if len(sample_indices) < len(space) else (),
    )


def build_microcluster_model(
    space: MetricSpace, microcluster_labels: Ints, cluster_labels: Ints
) -> NearestNeighborPredictor:
    """Build a model that gives each row the label of the nearest micro-cluster mean."""
    means = compute_cluster_means(space.points, microcluster_labels).astype(space.points.dtype)
    return NearestNeighborPredictor(space.metric, means, cluster_labels.astype(np.int64))
