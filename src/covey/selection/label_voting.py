"""The fraction of bootstrap models that reproduce each row's label.

For nearest-center models, the triangle inequality decides most votes without assigning the row: a
row whose margin exceeds the displacement of the centers keeps its label (Hamerly 2010, "Making
k-means even faster"). The counts are exact. Time is linear in the row count.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.methods.base import Predictor
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points

_ELEMENTS_PER_BLOCK, _MIN_BLOCK_ROWS = 1 << 19, 512
_MAX_CLUSTERS_FOR_COLUMN_REDUCE = 16
_ROUNDING_TOLERANCE = 1e-3  # Of a distance, which may be in float32.


class Voter(NamedTuple):
    model: Predictor
    label_map: Ints  # Indexed by the model's label + 1: the matching original label, or -2.

    def match_labels(self, model_labels: Ints) -> Ints:
        return self.label_map.take(model_labels + 1, mode="clip")


def compute_vote_fractions(features: Features, labels: Ints, voters: Sequence[Voter]) -> Floats:
    """Return, for each row, the fraction of up to 255 `voters` whose model gives it its label."""
    if all(_has_euclidean_centers(voter.model) for voter in voters):
        return _count_center_votes(features, labels, voters) / len(voters)
    votes = np.zeros(len(labels), np.uint8)
    for index, voter in enumerate(voters):
        votes += voter.match_labels(voter.model.assign(features)) == labels
        progress.report_progress(index + 1, len(voters))
    return votes / len(voters)


def compute_margin_distances(
    model: NearestCenterPredictor, points: Floats, labels: Ints
) -> tuple[Floats, Floats]:
    """Return each point's distance to the center of its label, and to the nearest other center."""
    squared_distances = model.compute_squared_distances(points)
    k = squared_distances.shape[1]
    assigned = np.arange(0, squared_distances.size, k) + labels
    assigned_distances = np.sqrt(squared_distances.take(assigned))
    squared_distances.put(assigned, np.inf)
    if k > _MAX_CLUSTERS_FOR_COLUMN_REDUCE:
        return assigned_distances, np.sqrt(squared_distances.min(axis=1))
    # NumPy reduces slowly along a short last axis.
    return assigned_distances, np.sqrt(functools.reduce(np.minimum, squared_distances.T))


def _has_euclidean_centers(model: Predictor) -> bool:
    return isinstance(model, NearestCenterPredictor) and model.layout.level_counts is None


def _count_center_votes(features: Features, labels: Ints, voters: Sequence[Any]) -> Ints:
    k = int(labels.max()) + 1
    centers = np.array([_order_centers(voter, k) for voter in voters])
    is_complete = ~np.isnan(centers).any(axis=(1, 2))
    # The reference is the complete voter that is nearest to the mean of all of them.
    complete = centers[is_complete] if is_complete.any() else np.zeros_like(centers)
    best = ((complete - complete.mean(axis=0)) ** 2).sum(axis=(1, 2)).argmin()
    model = voters[0].model
    offsets = complete[best] - model.layout.origin
    reference = NearestCenterPredictor(model.metric, model.layout, offsets)
    displacements = np.linalg.norm(centers - complete[best], axis=2)
    min_margins = np.where(is_complete, np.sort(displacements)[:, -2:].sum(axis=1), np.inf)

    def count_block_votes(start: int, stop: int) -> Ints:
        points = get_points(features.take_rows(slice(start, stop)), model.metric)
        block_labels = labels[start:stop]
        assigned, other = compute_margin_distances(reference, points, block_labels.clip(0))
        margins = other * (1 - _ROUNDING_TOLERANCE) - assigned
        margins[block_labels < 0] = -np.inf
        votes = np.full(stop - start, len(voters), np.uint8)
        for voter, min_margin in zip(voters, min_margins, strict=True):
            if len(rows := np.flatnonzero(margins <= min_margin)):
                nearest = voter.model.find_nearest(points.take(rows, axis=0))[0]
                votes[rows] -= voter.match_labels(nearest) != block_labels[rows]
        return votes

    block_size = max(_MIN_BLOCK_ROWS, _ELEMENTS_PER_BLOCK // (features.encoded_width + k))
    return np.concatenate(threads.map_spans(count_block_votes, len(labels), block_size))


def _order_centers(voter: Any, k: int) -> Floats:
    """Return the voter's centers by original label, or NaN if they do not match one to one."""
    centers = voter.model.offsets.astype(np.float64) + voter.model.layout.origin
    matches = voter.match_labels(np.arange(len(centers)))
    if np.array_equal(np.sort(matches), np.arange(k)):
        return centers[np.argsort(matches)]
    return np.full((k, centers.shape[1]), np.nan)
