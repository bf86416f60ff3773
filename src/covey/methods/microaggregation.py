"""Microaggregation: replace a predictor's training rows with the means of small micro-clusters.

The resulting predictor stores no input row. Each cluster is split recursively at the median of its
highest-variance column. For each row that is then mislabeled, the mean of that row and its nearest
neighbors in the same cluster is added. Time O(rows x log rows) in few columns, memory linear.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.distances.features import Features
from covey.distances.metric import MetricSpace
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.neighbors.knn import find_nearest_neighbors
from covey.utils.sampling import sample_rows

MIN_MICROCLUSTER_SIZE = 5  # Unless the whole cluster is smaller.
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ELEMENTS, _MAX_MICROCLUSTERS = 60_000, 3_000_000, 3000
_TARGET_AGREEMENT, _MAX_REFINEMENTS = 0.997, 6


def compute_cluster_means(
    points: Floats, labels: Ints, weights: Floats | None = None, n_clusters: int = 0
) -> Floats:
    """Return each cluster's mean, ignoring missing values. An empty cluster's mean is 0."""
    n_clusters, feature_count = max(n_clusters, int(labels.max(initial=-1)) + 1), points.shape[1]
    flat_indices = (
        labels[:, None].astype(np.intp) * feature_count + np.arange(feature_count)
    ).ravel()

    def sum_by_cluster(values: Any) -> Any:
        weighted = values if weights is None else values * weights[:, None]
        return np.bincount(flat_indices, weighted.ravel(), n_clusters * feature_count).reshape(
            n_clusters, feature_count
        )

    if (is_missing := np.isnan(points)).any():
        sums, sizes = sum_by_cluster(np.where(is_missing, 0, points)), sum_by_cluster(~is_missing)
    else:
        sums, sizes = sum_by_cluster(points), np.bincount(labels, weights, n_clusters)[:, None]
    return sums / np.where(sizes > 0, sizes, 1)


def microaggregate_predictor(
    model: NearestNeighborPredictor, features: Features, labels: Ints, weights: Floats | None
) -> tuple[NearestNeighborPredictor, float]:
    """Return the aggregated predictor, and the fraction of training labels that it reproduces."""
    if not _contains_training_row(model, features):
        return model, 1.0
    is_active = None if weights is None else (weights > 0).astype(np.float64)
    sample_size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_ELEMENTS // model.points.shape[1])
    rows = sample_rows(len(labels), is_active, sample_size, seed=0)
    unsampled_rows = np.flatnonzero(~np.isin(labels, labels[rows]))
    rows = np.append(rows, unsampled_rows[:sample_size])
    space, sample_labels = model.metric.transform(features.take_rows(rows)), labels[rows]
    category_count = len(features.level_counts) if len(model.metric.scales) else 0

    microclusters = _split_at_medians(
        space.points, sample_labels, max(MIN_MICROCLUSTER_SIZE, len(rows) // _MAX_MICROCLUSTERS)
    )
    if not microclusters:
        return replace(model, points=model.points[:0], labels=model.labels[:0], radii=None), 1.0
    points = _compute_centers(space, microclusters, category_count)
    cluster_labels = sample_labels[[members[0] for members in microclusters]]
    best, attempt_counts = (model, -1.0), np.zeros(len(rows), np.int64)
    for _ in range(_MAX_REFINEMENTS):
        nearest = find_nearest_neighbors(space.replace_points(points), 1, space)
        nearest_indices, distances = nearest[0][:, 0], nearest[1][:, 0]
        radii = (
            None
            if model.radii is None
            else _compute_radii(nearest_indices, distances, sample_labels, len(points), model)
        )
        predicted = (
            cluster_labels[nearest_indices]
            if radii is None
            else np.where(distances <= radii[nearest_indices], cluster_labels[nearest_indices], -1)
        )
        if (agreement := float((predicted == sample_labels).mean())) > best[1]:
            best = NearestNeighborPredictor(model.metric, points, cluster_labels, radii), agreement
        mislabeled = np.flatnonzero((predicted != sample_labels) & (sample_labels >= 0))
        if agreement >= _TARGET_AGREEMENT or not len(mislabeled):
            break
        microclusters = _build_local_microclusters(
            space, sample_labels, mislabeled, attempt_counts[mislabeled]
        )
        attempt_counts[mislabeled] += 1
        points = np.vstack([points, _compute_centers(space, microclusters, category_count)])
        cluster_labels = np.append(
            cluster_labels, sample_labels[[members[0] for members in microclusters]]
        )
    if len(rows) == len(labels):
        return best
    validation_rows = sample_rows(len(labels), is_active, sample_size // 3, seed=1)
    return best[0], float(
        (best[0].assign(features.take_rows(validation_rows)) == labels[validation_rows]).mean()
    )


def _contains_training_row(model: NearestNeighborPredictor, features: Features) -> bool:
    """Return whether `model` stores an input row. Some store only modes or means."""
    rows = model.metric.transform(features).points
    multipliers = np.random.default_rng(0).integers(1 << 62, size=rows.shape[1]) * 2 + 1

    def hash_rows(points: Floats) -> Ints:
        bits = as_kernel_array(points, np.float64).view(np.int64)
        return (bits ^ (bits >> 32)) @ multipliers

    return bool(np.isin(hash_rows(model.points), hash_rows(rows)).any())


def _split_at_medians(points: Floats, labels: Ints, min_size: int) -> list[Any]:
    pending = [np.flatnonzero(labels == cluster) for cluster in np.unique(labels[labels >= 0])]
    microclusters = []
    imputed = np.nan_to_num(points)
    while pending:
        rows = pending.pop()
        if len(rows) < 2 * min_size:
            microclusters.append(rows)
            continue
        values = imputed[rows]
        rows = rows[np.argsort(values[:, values.var(axis=0).argmax()], kind="stable")]
        pending += [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
    return microclusters


def _build_local_microclusters(
    space: MetricSpace, labels: Ints, mislabeled: Ints, attempt_counts: Ints
) -> list[Any]:
    """Build a micro-cluster around each mislabeled row, with other neighbors at each attempt."""
    microclusters = []
    for cluster in np.unique(labels[mislabeled]):
        cluster_rows, in_cluster = np.flatnonzero(labels == cluster), labels[mislabeled] == cluster
        neighbor_count = min(len(cluster_rows), 3 * MIN_MICROCLUSTER_SIZE)
        neighbors = cluster_rows[
            find_nearest_neighbors(
                space.take_rows(cluster_rows),
                neighbor_count,
                space.take_rows(mislabeled[in_cluster]),
            )[0]
        ]
        offsets = np.nan_to_num(
            space.points[neighbors] - space.points[mislabeled[in_cluster], None]
        )
        # Select neighbors greedily so that their offsets cancel and the mean stays near the row.
        is_selected, offset_sums = np.zeros(neighbors.shape, bool), offsets[:, 0].copy()
        is_selected[:, 0], row_indices = True, np.arange(len(neighbors))
        for step in range(min(neighbor_count, MIN_MICROCLUSTER_SIZE) - 1):
            residuals = np.where(
                is_selected, np.inf, ((offset_sums[:, None] + offsets) ** 2).sum(axis=2)
            )
            selected = (
                residuals.argmin(axis=1)
                if step
                else np.minimum(1 + attempt_counts[in_cluster], neighbor_count - 1)
            )
            is_selected[row_indices, selected] = True
            offset_sums += offsets[row_indices, selected]
        microclusters += list(neighbors[is_selected].reshape(len(neighbors), -1))
    return microclusters


def _compute_centers(space: MetricSpace, microclusters: list[Ints], category_count: int) -> Floats:
    """Return the means, with modes for the last `category_count` columns or under Hamming."""
    member_points = space.points[np.concatenate(microclusters)]
    microcluster_labels = np.repeat(
        np.arange(len(microclusters)), [len(members) for members in microclusters]
    )
    centers = compute_cluster_means(member_points, microcluster_labels)
    feature_count = member_points.shape[1]
    for column in range(
        0 if space.metric.name == "hamming" else feature_count - category_count, feature_count
    ):
        values, inverse = np.unique(member_points[:, column], return_inverse=True)
        pairs, counts = np.unique(microcluster_labels * len(values) + inverse, return_counts=True)
        pairs = pairs[np.argsort(counts, kind="stable")]  # The mode is written last.
        centers[pairs // len(values), column] = values[pairs % len(values)]
    return centers


def _compute_radii(
    nearest_indices: Ints,
    distances: Floats,
    labels: Ints,
    microcluster_count: int,
    model: NearestNeighborPredictor,
) -> Floats:
    """Return each micro-cluster's extent plus the median original radius, excluding noise."""
    assert model.radii is not None
    max_distances = np.zeros(microcluster_count)
    min_noise_distances = np.full(microcluster_count, np.inf)
    np.maximum.at(max_distances, nearest_indices[labels >= 0], distances[labels >= 0])
    is_outer_noise = (labels < 0) & (distances > max_distances[nearest_indices])
    np.minimum.at(min_noise_distances, nearest_indices[is_outer_noise], distances[is_outer_noise])
    radii = np.minimum(
        max_distances + np.median(model.radii), (max_distances + min_noise_distances) / 2
    )
    return radii * (1 + 1e-9)
