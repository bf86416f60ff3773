"""The projection, density estimate and peak hierarchy that the verdict and the ranker share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.evaluation.label_comparison import build_contingency_table
from covey.methods.base import FitRequest
from covey.methods.density.density_peaks import (
    PeakHierarchy,
    build_peak_hierarchy,
    get_min_cluster_size,
)
from covey.methods.density.multiscale_density import MultiscaleDensity, estimate_multiscale_density
from covey.neighbors.knn import find_nearest_neighbors
from covey.selection.tendency.projection import Projection, build_projection

_NEIGHBOR_COUNT = 8
_SIGNIFICANT_Z_SCORE = 3.0  # The density ratio is read only at radii that reach this z-score.


@dataclass(frozen=True)
class DensitySummary:
    """Statistics of the sample, computed once before any method runs."""

    projection: Projection
    density: MultiscaleDensity
    peaks: PeakHierarchy

    @cached_property
    def neighbors(self) -> Ints:
        neighbor_count = min(_NEIGHBOR_COUNT + 1, len(self.projection.row_indices))
        return find_nearest_neighbors(build_space(self.projection.points), neighbor_count)[0][:, 1:]

    def get_basin_labels(self, k: int) -> Ints:
        """Return each sampled row's basin when the peak hierarchy is cut at `k` peaks."""
        return self.peaks.cut(k)[self.density.microcluster_labels]

    def compute_boundary_features(self, labels: Ints) -> Floats:
        """Compare each cluster's interior and boundary density; return an array of shape (k, 6).

        Each comparison uses the radius with the most contrast. The columns are: the z-score of the
        mode over the highest saddle; their density ratio; the z-scores of the mean interior density
        over the highest and over the mean saddle; the number of boundary edges; and the log of the
        variance-stabilized count at the mode.
        """
        density, k = self.density, int(labels.max()) + 1
        microcluster_clusters = build_contingency_table(density.microcluster_labels, labels).argmax(
            axis=1
        )
        edge_clusters = microcluster_clusters[density.edges]
        is_boundary = edge_clusters[:, 0] != edge_clusters[:, 1]
        edge_clusters, saddle_counts = edge_clusters[is_boundary], density.edge_counts[is_boundary]
        features = np.tile([0.0, 1, 0, 0, 0, 0], (k, 1))
        for cluster in np.unique(edge_clusters):
            interior_counts, boundary_counts = (
                density.center_counts[microcluster_clusters == cluster],
                saddle_counts[(edge_clusters == cluster).any(axis=1)],
            )
            counts = np.array(
                [
                    interior_counts.max(axis=0),
                    boundary_counts.max(axis=0),
                    interior_counts.mean(0),
                    boundary_counts.mean(0),
                ]
            )
            mode, max_saddle, mean, mean_saddle = np.sqrt(2 * counts + 3 / 4)
            best_radius = np.argmax(z_scores := mode - max_saddle)
            is_significant = z_scores >= min(_SIGNIFICANT_Z_SCORE, z_scores[best_radius])
            features[cluster] = (
                z_scores[best_radius],
                np.min(
                    (counts[1, is_significant] + 0.5) / np.maximum(1, counts[0, is_significant]),
                    initial=1,
                ),
                np.max(mean - max_saddle),
                np.max(mean - mean_saddle),
                len(boundary_counts),
                np.log(mode[best_radius]),
            )
        return features


def build_density_summary(features: Features, request: FitRequest) -> DensitySummary:
    projection = build_projection(features, request)
    density = estimate_multiscale_density(projection.points, request.seed)
    return DensitySummary(
        projection,
        density,
        build_peak_hierarchy(density, get_min_cluster_size(len(projection.row_indices))),
    )
