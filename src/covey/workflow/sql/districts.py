"""Districts in SQL: the nearest stored location, among those that form a border.

Dropping each point whose Delaunay neighbors all share its label changes no assignment (Voronoi
condensing: Toussaint and Poulsen 1979). Time is O(points x log points).
"""

import numpy as np

from covey.compute.arrays import Ints
from covey.methods.constrained.predictors import DistrictPredictor
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.workflow.sql.features import SqlFeatures
from covey.workflow.sql.pipeline import build_products, format_offset, join_operands

_MIN_TRIANGULATED_POINTS, _MAX_TRIANGULATED_POINTS = 10, 100_000
_MAX_BORDER_POINTS = 4000  # About 400 kB of query.


def has_short_borders(predictor: DistrictPredictor) -> bool:
    """Return whether `build_district_costs` gives a query of a practical size."""
    nearest = predictor.nearest
    if not 0 < len(nearest.points) <= _MAX_TRIANGULATED_POINTS:
        return False
    return len(find_border_points(nearest)) <= _MAX_BORDER_POINTS


def build_district_costs(features: SqlFeatures, predictor: DistrictPredictor) -> dict[int, str]:
    """Return, by label, the least squared distance to the district minus a term common to all."""
    indices = find_border_points(nearest := predictor.nearest)
    points, labels = nearest.points[indices].astype(np.float64), nearest.labels[indices]
    origin = points.mean(axis=0)  # Centering keeps the expansion accurate under a large offset.
    axes = [
        features.pipeline.define("axis", features.numbers[index] + format_offset(-offset))
        for index, offset in zip(predictor.feature_indices, origin, strict=True)
    ]
    # Unlike the products, this term is NULL for a missing location even if a point is the origin.
    guard = features.pipeline.define("guard", f"0 * ({join_operands(axes)})")
    costs = np.array(
        [
            join_operands(build_products(axes, -2 * point)) + format_offset(point @ point)
            for point in points - origin
        ]
    )
    return {
        label: f"{guard} + " + join_operands(costs[labels == label].tolist(), ", ", "LEAST")
        for label in np.unique(labels).tolist()
    }


def find_border_points(predictor: NearestNeighborPredictor) -> Ints:
    """Return the indices of a subset of the points that assigns as all of them do."""
    from scipy.spatial import Delaunay

    points, labels = predictor.points, predictor.labels
    if (labels == labels[0]).all():
        return np.arange(1)
    if len(points) < _MIN_TRIANGULATED_POINTS:
        return np.arange(len(points))
    # QJ perturbs the points, so that collinear and repeated ones are triangulated too.
    simplices = Delaunay(points - points.mean(axis=0), qhull_options="QJ Qbb").simplices
    return np.unique(simplices[np.ptp(labels[simplices], axis=1) > 0])
