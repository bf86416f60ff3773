"""Shortcuts to the distance sums of `distance_sums`, from each cluster's centroid and variance.

The mean squared distance from a row x to a cluster is |x - centroid|² + variance, which takes
O(rows x k x columns) time for all rows. By Jensen's inequality, the mean Euclidean distance is
between |x - centroid| and the square root of that mean.
"""

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.compute.jit import kernel
from covey.distances.kernels import HALVE
from covey.distances.metric import MetricSpace
from covey.distances.pairwise import sum_distances_by_cluster


class ClusterMoments:
    """The moments of rows that are sorted by cluster. Cluster c ends at row `ends[c]`."""

    def __init__(self, space: MetricSpace, weights: Floats, ends: Ints) -> None:
        self._space, self._weights, self._ends = space, weights, ends
        counts = np.diff(ends, prepend=0)
        self._starts, self._labels = ends - counts, np.arange(len(ends)).repeat(counts)
        self._sizes = np.bincount(self._labels, weights, len(ends))
        fractions = weights / np.where(self._sizes > 0, self._sizes, 1)[self._labels]
        # Each cluster's origin is its row of maximum weight, so that no other cluster or
        # zero-weight row affects its rounding, and duplicate rows have a variance of exactly 0.
        origin_rows = np.lexsort((-weights, self._labels)).take(self._starts, mode="clip")
        origins = space.points[origin_rows].astype(np.float64)
        deviations = space.points - origins[self._labels]
        means = np.zeros(origins.shape)
        means[counts > 0] = np.add.reduceat(
            deviations * fractions[:, None], self._starts[counts > 0]
        )
        deviations -= means[self._labels]
        self._origins, self._means = origins.T.copy(), means.T.copy()
        squared_norms = np.einsum("ij,ij->i", deviations, deviations)
        self._variances = np.bincount(self._labels, fractions * squared_norms, len(ends))

    def sum_squared_metric(self, span: slice) -> Floats:
        """Return the (rows, clusters) sums, under squared Euclidean distance or its half."""
        factor = 0.5 if self._space.spec.transform == HALVE else 1
        return (self._compute_squared_distances(span) + self._variances) * (factor * self._sizes)

    def find_candidates(self, span: slice) -> Bools:
        """Return a (rows, clusters) mask of each row's cluster, and any that may be the nearest."""
        lower_bounds = self._compute_squared_distances(span)
        lower_bounds[:, self._sizes == 0] = np.inf
        own_cluster = np.arange(len(lower_bounds)), self._labels[span]
        lower_bounds[own_cluster] = np.inf
        is_candidate = lower_bounds <= (lower_bounds + self._variances).min(axis=1, keepdims=True)
        is_candidate[own_cluster] = True
        return is_candidate

    def estimate_candidate_fraction(self) -> float:
        """Return about what fraction of all pairs of rows `sum_candidates` evaluates."""
        row_count = len(self._labels)
        is_candidate = self.find_candidates(slice(None, None, 1 + row_count // 200))
        return float((is_candidate * (self._ends - self._starts)).sum(axis=1).mean() / row_count)

    def sum_candidates(self, span: slice) -> Floats:
        """Return the (rows, clusters) Euclidean sums, with infinity for non-candidates."""
        is_candidate, points = self.find_candidates(span), self._space.points
        sums = np.full(is_candidate.shape, np.inf)
        for cluster in np.flatnonzero(is_candidate.any(axis=0)):
            rows = np.flatnonzero(is_candidate[:, cluster])
            members = slice(self._starts[cluster], self._ends[cluster])
            ends = np.array([members.stop - members.start])
            sums[rows, cluster] = sum_distances_by_cluster(
                self._space.spec, points[span][rows], points[members], self._weights[members], ends
            )[:, 0]
        return sums

    def _compute_squared_distances(self, span: slice) -> Floats:
        rows = np.array(self._space.points[span], np.float64, order="C")
        squared_distances = np.zeros((len(rows), len(self._ends)))
        _add_centroid_distances(rows, self._origins, self._means, squared_distances)
        return squared_distances


@kernel
def _add_centroid_distances(rows: Floats, origins: Floats, means: Floats, out: Floats) -> None:
    """Add the squared distances to the centroids `origins + means`, which are (columns, k)."""
    for row in range(len(rows)):
        for column in range(len(origins)):
            value = rows[row, column]
            for cluster in range(origins.shape[1]):
                difference = value - origins[column, cluster] - means[column, cluster]
                out[row, cluster] += difference * difference
