"""A few labeled prototypes that stand in for a predictor too large for SQL.

k-means places prototypes in each cluster, and generalized learning vector quantization (Sato and
Yamada, 1995) moves them toward the boundaries. Time is O(sample rows x prototypes x features) per
iteration. Each prototype starts as a mean of enough rows to disclose none.
"""

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import Metric
from covey.explain.explanation import ClusterExplanation
from covey.explain.scoring_spec import Prototypes
from covey.methods.base import Predictor
from covey.methods.constrained.predictors import DistrictPredictor
from covey.methods.edited_predictor import EditedPredictor, MergeStep
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.microaggregation import compute_cluster_means
from covey.workflow.sql.predictors import EUCLIDEAN_METRICS

_SAMPLE_SIZE, _MIN_ROWS_PER_CLUSTER = 4000, 30
_MAX_PROTOTYPES, _MAX_TERMS = 96, 600
_ITERATIONS, _TARGET_AGREEMENT = 20, 0.999
_STEP_SIZE, _MARGIN_WIDTH = 0.25, 0.1
_RADIUS_MARGIN = 2  # Of the squared distance to a prototype's farthest row, if no noise is nearer.


def fit_prototypes(explanation: ClusterExplanation, predictor: Predictor) -> Prototypes:
    run = explanation.run
    sample = explanation.description.sample.draw_subsample(_SAMPLE_SIZE, _MIN_ROWS_PER_CLUSTER)
    rows = sample.rows[~run.is_empty[sample.rows]]
    metric = Metric(run.request.metric if run.request.metric in EUCLIDEAN_METRICS else "euclidean")
    features = run.selection.column_mask.apply(run.features.take_rows(rows))
    points, labels = metric.transform(features).points.astype(np.float64), run.labels[rows]
    # A prototype is 0 in an unused column, so that the column adds no term to the query.
    is_used = _find_used_columns(points, predictor, metric)
    origin = points[:, is_used].mean(axis=0)
    points = points[:, is_used] - origin
    max_count = min(_MAX_PROTOTYPES, _MAX_TERMS // max(points.shape[1], 1))
    min_size, best = explanation.min_disclosed_size, None
    with threads.limit_blas_threads():
        for count in (0, max_count):  # Means may suffice.
            centers, center_labels = _initialize_prototypes(points, labels, count, min_size)
            fit = _refine_prototypes(
                points[labels >= 0], labels[labels >= 0], centers, center_labels
            )
            if best is None or fit[0] > best[0] or (labels < 0).any():
                best = (*fit, center_labels)
            if best[0] >= _TARGET_AGREEMENT and not (labels < 0).any():
                break
        assert best
        _, centers, center_labels = best
        has_radii = len(centers) and (labels < 0).any() and is_used.all()
        limits = _fit_radii(points, labels, centers) if has_radii else None
    full_centers = np.zeros((len(centers), len(is_used)))
    full_centers[:, is_used] = centers + origin
    return Prototypes(metric, full_centers, center_labels, limits)


def assign_prototypes(prototypes: Prototypes, features: Features) -> Ints:
    points = prototypes.metric.transform(features).points
    if not len(prototypes.points):
        return np.full(len(points), -1)
    origin = prototypes.points.mean(axis=0)
    distances = _compute_squared_distances(points - origin, prototypes.points - origin)
    nearest, limits = distances.argmin(axis=1), prototypes.max_squared_distances
    is_near = limits is None or distances.min(axis=1) <= limits[nearest]
    return np.where(is_near, prototypes.labels[nearest], -1)


def _find_used_columns(points: Floats, predictor: Predictor, metric: Metric) -> Bools:
    """Return a mask of the columns on which the label depends."""
    if isinstance(predictor, EditedPredictor) and all(
        isinstance(step, MergeStep) for step in predictor.steps
    ):
        predictor = predictor.base
    if isinstance(predictor, DistrictPredictor) and metric.name == "euclidean":
        return np.isin(np.arange(points.shape[1]), predictor.feature_indices)
    return np.ones(points.shape[1], bool)


def _compute_squared_distances(points: Floats, centers: Floats) -> Floats:
    distances = points @ (-2 * centers.T)
    distances += (centers**2).sum(axis=1)
    distances += (points**2).sum(axis=1)[:, None]
    return distances


def _initialize_prototypes(
    points: Floats, labels: Ints, count: int, min_size: int
) -> tuple[Floats, Ints]:
    """Divide `count` prototypes among the clusters by the square roots of their sizes."""
    sizes = np.bincount(labels + 1)[1:]
    quotas = np.sqrt(sizes) * count / max(np.sqrt(sizes).sum(), 1)
    centers, center_labels = [points[:0]], []
    for label in np.flatnonzero(sizes >= min_size).tolist():
        members = points[labels == label]
        k = max(1, int(min(quotas[label], len(members) / (2 * min_size))))
        parts = np.zeros(len(members), int)
        if k > 1:
            parts = run_kmeans(members, k, init="k-means++", max_iter=10).labels
        if not (is_large := np.bincount(parts) >= min_size).any():
            parts, is_large = 0 * parts, np.array([True])
        centers.append(compute_cluster_means(members, parts)[is_large])
        center_labels += [label] * int(is_large.sum())
    return np.vstack(centers), np.array(center_labels, np.int32)


def _refine_prototypes(
    points: Floats, labels: Ints, centers: Floats, center_labels: Ints
) -> tuple[float, Floats]:
    """Return the best agreement of any iteration, and its prototypes."""
    if len(set(center_labels.tolist())) < 2:
        return 1.0, centers
    has_prototype = np.isin(labels, center_labels)
    points, labels = points[has_prototype], labels[has_prototype]
    penalties = np.where(labels[:, None] == center_labels, 0, np.inf)
    other_penalties = np.where(penalties, 0, np.inf)
    rows, best = np.arange(len(points)), (-1.0, centers)
    for iteration in range(_ITERATIONS):
        distances = _compute_squared_distances(points, centers)
        same, other = ((distances + p).argmin(axis=1) for p in (penalties, other_penalties))
        near, far = distances[rows, same], distances[rows, other]
        if (agreement := float(np.mean(near < far))) > best[0]:
            best = agreement, centers
        if agreement == 1:
            break
        # Rows near a boundary attract their own cluster's prototype, and repel the other's.
        weights = np.exp(-np.abs((near - far) / (near + far + 1e-300)) / _MARGIN_WIDTH)
        indices, signed_weights = np.append(same, other), np.append(weights, -weights)
        offsets = signed_weights[:, None] * (np.vstack([points, points]) - centers[indices])
        pulls = compute_cluster_means(offsets, indices, None, len(centers))
        mean_weights = compute_cluster_means(
            np.abs(signed_weights)[:, None], indices, None, len(centers)
        )
        step = _STEP_SIZE * (1 - iteration / _ITERATIONS)
        centers = centers + step * pulls / (mean_weights + 1e-3)
    return best


def _fit_radii(points: Floats, labels: Ints, centers: Floats) -> Floats:
    """Return each prototype's squared radius that best divides its rows from noise."""
    distances = _compute_squared_distances(points, centers).clip(0)
    nearest, limits = distances.argmin(axis=1), np.zeros(len(centers))
    for index in np.unique(nearest):
        rows = np.flatnonzero(nearest == index)
        rows = rows[np.argsort(distances[rows, index])]
        inside_count = np.append(0, np.where(labels[rows] < 0, -1, 1)).cumsum().argmax()
        edges = np.concatenate([[0], distances[rows, index], [np.inf]])
        inner, outer = edges[inside_count : inside_count + 2]
        limits[index] = min((inner + outer) / 2, _RADIUS_MARGIN * inner + 1e-12)
    return limits
