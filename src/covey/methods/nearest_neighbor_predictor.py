"""The predictor of every method that labels a new row by its nearest training row."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import Metric, MetricSpace
from covey.distances.pairwise import find_nearest
from covey.distances.sparse import SPARSE
from covey.errors import InputError
from covey.neighbors.kd_tree import to_reduced_distances, to_reduced_space
from covey.neighbors.knn import prepare_queries, search_neighbors

_MAX_BRUTE_FORCE_POINTS = 64  # Up to this, brute force is faster than building a tree.


@dataclass(frozen=True)
class NearestNeighborPredictor:
    """Gives a row its nearest point's label, or noise if it is outside that point's radius.

    Ties go to the point with the lowest index.
    """

    metric: Metric
    points: Floats  # Already transformed by the metric.
    labels: Ints
    radii: Floats | None = None  # Per point.

    def __post_init__(self) -> None:
        per_point = [self.labels] if self.radii is None else [self.labels, self.radii]
        if self.points.ndim != 2 or any(a.shape != self.points.shape[:1] for a in per_point):
            raise InputError("The model's points must be 2-D, with one label and radius each.")
        if self.labels.dtype.kind != "i" or self.labels.min(initial=0) < -1:
            raise InputError("The model's labels must be integers of -1 or more.")
        if self.metric.name not in ("gower", "hamming") and not np.isfinite(self.points).all():
            raise InputError("The model's points must be finite.")
        if self.metric.name == "precomputed" and self.points.min(initial=0) < 0:
            raise InputError("The model's points must be indices into a distance matrix.")

    def assign(self, features: Features | Floats) -> Ints:
        return self.assign_transformed(self.metric.transform(features))

    def assign_transformed(self, space: MetricSpace) -> Ints:
        if not len(self.points):
            return np.full(len(space), -1, self.labels.dtype)
        reference = space.replace_points(self.points)
        use_brute_force = len(self.points) <= _MAX_BRUTE_FORCE_POINTS
        if use_brute_force and self.radii is None and space.spec.reduction != SPARSE:
            return self.labels[find_nearest(to_reduced_space(space), reference)[0]]
        tree, queries, rows = prepare_queries(reference, space)
        labels = np.empty(len(space), self.labels.dtype)

        def store_labels(span: slice, neighbors: Ints, raw_distances: Floats) -> None:
            nearest = neighbors[:, 0]
            is_within_radius = self.radii is None or raw_distances[:, 0] <= to_reduced_distances(
                tree, self.radii[nearest]
            )
            labels[rows[span]] = np.where(is_within_radius, self.labels[nearest], -1)

        search_neighbors(tree, tree.rows, queries, 1, store_labels)
        return labels
