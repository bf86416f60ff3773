"""The predictors of size-constrained and of contiguous clusterings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.errors import InputError
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor

_COSTS_PER_BLOCK = 1 << 22


@dataclass(frozen=True)
class PenalizedCenterPredictor:
    """Assigns each row to the center with the lowest squared distance plus penalty."""

    centers: NearestCenterPredictor
    penalties: Floats  # (k,)

    def __post_init__(self) -> None:
        if self.penalties.shape != (k := len(self.centers.offsets),):
            raise InputError(f"penalties must have shape ({k},), not {self.penalties.shape}.")

    def assign(self, features: Features) -> Ints:
        is_mixed = self.centers.layout.level_counts is not None
        return self.assign_points(get_points(features, self.centers.metric, is_mixed))

    def assign_points(self, points: Any) -> Ints:
        labels = np.empty(points.shape[0], np.int32)
        block_size = 1 + _COSTS_PER_BLOCK // len(self.penalties)
        for start in range(0, len(labels), block_size):
            costs = self.centers.compute_squared_distances(points[start : start + block_size])
            labels[start : start + block_size] = (costs + self.penalties).argmin(axis=1)
        return labels


@dataclass(frozen=True)
class DistrictPredictor:
    """Gives a row the district of the nearest location, or noise if its location is missing."""

    feature_indices: Ints  # The location's columns in `Features.numbers`.
    nearest: NearestNeighborPredictor

    def __post_init__(self) -> None:
        indices = self.feature_indices
        if indices.shape != self.nearest.points.shape[1:] or indices.min(initial=0) < 0:
            raise InputError("feature_indices must have one index >= 0 per location coordinate.")

    def extract_locations(self, features: Features) -> Features:
        """Return the features that `nearest` takes."""
        if self.feature_indices.max(initial=0) >= (feature_count := features.numbers.shape[1]):
            raise InputError(f"feature_indices must be below feature_count={feature_count}.")
        return Features.from_numbers(features.numbers[:, self.feature_indices])

    def assign(self, features: Features) -> Ints:
        locations = self.extract_locations(features)
        return np.where(np.isnan(locations.numbers).any(axis=1), -1, self.nearest.assign(locations))
