"""Removal of labels, terms and the exact positions of small clusters from a model record."""

from dataclasses import replace

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.features import Features
from covey.explain.explanation import ClusterExplanation
from covey.methods.base import Predictor
from covey.methods.constrained.predictors import DistrictPredictor, PenalizedCenterPredictor
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points
from covey.methods.microaggregation import microaggregate_predictor
from covey.methods.mixture.diagonal import DiagonalGaussian
from covey.methods.mixture.gaussian_full import FullGaussian
from covey.methods.mixture.model import Mixture
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.persistence.model_record import ModelRecord
from covey.preprocessing.text_lsa import TextEncoder

_GRID_STEPS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)  # In standard deviations of each feature.


def hash_labels(record: ModelRecord) -> ModelRecord:
    """Return a model that assigns identically, with digests for its category labels and terms."""
    preprocessor = record.preprocessor
    continuous = (
        encoder.hash_labels() if isinstance(encoder, TextEncoder) else encoder
        for encoder in preprocessor.continuous_encoders
    )
    categorical = (encoder.hash_labels() for encoder in preprocessor.categorical_encoders)
    preprocessor = replace(
        preprocessor, continuous_encoders=tuple(continuous), categorical_encoders=tuple(categorical)
    )
    return replace(record, preprocessor=preprocessor)


def coarsen_small_clusters(record: ModelRecord, explanation: ClusterExplanation) -> ModelRecord:
    """Round the numeric coordinates of each suppressed cluster, whose mean may be a single row.

    The grid is the coarsest of `_GRID_STEPS` that changes no sampled row's label, or else the one
    that changes the fewest. `agreement` accounts for the changes.
    """
    description = explanation.description
    is_suppressed, sample = description.is_suppressed, description.sample
    features = explanation.run.features.take_rows(sample.rows)
    if not is_suppressed.any() or not features.numbers.shape[1]:
        return record
    is_small, labels = is_suppressed[record.label_to_index], explanation.run.selection.fit.labels

    loss, step, predictor = _find_coarsest_grid(
        record.predictor, features, labels[sample.rows], sample.weights, is_small
    )
    record = replace(record, predictor=predictor, agreement=max(record.agreement - loss, 0))
    return coarsen_confidence_means(record, explanation, step)


def coarsen_confidence_means(
    record: ModelRecord, explanation: ClusterExplanation, step: float = _GRID_STEPS[0]
) -> ModelRecord:
    """Round the mean of each suppressed cluster to `step` standard deviations."""
    description = explanation.description
    if not description.is_suppressed.any():
        return record
    features = explanation.run.features.take_rows(description.sample.rows)
    steps = step * _compute_scales(features.embedded, features)
    means = _round_rows(record.confidence_model.means, description.is_suppressed, steps)
    return replace(record, confidence_model=replace(record.confidence_model, means=means))


def redact_predictor(
    predictor: Predictor, features: Features, labels: Ints, weights: Floats | None, is_small: Bools
) -> Predictor:
    """Return `predictor` without training rows, rounded for the labels that `is_small` marks."""
    if isinstance(predictor, NearestNeighborPredictor):
        predictor, _ = microaggregate_predictor(predictor, features, labels, weights)
    if not is_small.any() or not features.numbers.shape[1]:
        return predictor
    uniform_weights = np.full(len(labels), 1 / len(labels))
    return _find_coarsest_grid(predictor, features, labels, uniform_weights, is_small)[2]


def _find_coarsest_grid(
    original: Predictor, features: Features, labels: Ints, weights: Floats, is_small: Bools
) -> tuple[float, float, Predictor]:
    """Return the loss of agreement, the grid step and the rounded predictor."""

    def measure_agreement(predictor: Predictor) -> float:
        return 1 - float(weights @ (predictor.assign(features) != labels))

    original_agreement, candidates = measure_agreement(original), []
    for step in _GRID_STEPS:
        predictor = _round_predictor(original, features, is_small, step)
        candidates.append(
            (max(original_agreement - measure_agreement(predictor), 0), step, predictor)
        )
        if not candidates[-1][0]:
            break
    return min(candidates, key=lambda candidate: candidate[0])


def _round_predictor(
    predictor: Predictor, features: Features, is_small: Bools, step: float
) -> Predictor:
    """Round the parameters of the labels that `is_small` marks to `step` standard deviations."""
    if isinstance(predictor, PenalizedCenterPredictor):
        centers = _round_predictor(predictor.centers, features, is_small, step)
        assert isinstance(centers, NearestCenterPredictor)
        return replace(predictor, centers=centers)
    if isinstance(predictor, DistrictPredictor):
        locations = predictor.extract_locations(features)
        nearest = _round_predictor(predictor.nearest, locations, is_small, step)
        assert isinstance(nearest, NearestNeighborPredictor)
        return replace(predictor, nearest=nearest)
    if isinstance(predictor, Mixture):
        return _round_mixture(predictor, is_small, step)
    if isinstance(predictor, NearestCenterPredictor):
        layout = predictor.layout
        points = get_points(features, predictor.metric, layout.level_counts is not None)
        steps = step * _compute_scales(points, features)
        rounded = _round_rows(predictor.offsets + layout.origin, is_small, steps)
        if layout.spherical:
            rounded /= np.linalg.norm(rounded, axis=1, keepdims=True).clip(1e-30)
        offsets = np.where(is_small[:, None], rounded - layout.origin, predictor.offsets)
        return replace(predictor, offsets=offsets)
    assert isinstance(predictor, NearestNeighborPredictor)
    if predictor.metric.name == "hamming":  # Its numbers are categories.
        return predictor
    steps = step * _compute_scales(predictor.metric.transform(features).points, features)
    is_rounded = np.append(is_small, False)[predictor.labels]
    points = _round_rows(predictor.points, is_rounded, steps)
    # The radius grows by the largest possible shift: the actual one would reveal the original.
    shifts = is_rounded * np.linalg.norm(steps) / 2
    radii = None if predictor.radii is None else predictor.radii + shifts
    return replace(predictor, points=points, radii=radii)


def _round_mixture(mixture: Mixture, is_small: Bools, step: float) -> Mixture:
    gaussian, weights = mixture.distributions[-1], mixture.mixing_weights
    if not isinstance(gaussian, FullGaussian | DiagonalGaussian):
        return mixture
    means, covariances = gaussian.means, gaussian.covariances
    is_full = isinstance(gaussian, FullGaussian)
    variances = np.diagonal(covariances, axis1=1, axis2=2) if is_full else covariances
    steps = step * np.sqrt(weights @ (variances + (means - weights @ means) ** 2))
    # A component is widened by the variance of the rounding, so that it still covers its rows.
    added = np.outer(is_small, steps**2 / 12)
    if isinstance(gaussian, DiagonalGaussian):
        covariances = covariances + (added.mean(axis=1)[:, None] if gaussian.spherical else added)
    elif not gaussian.tied:
        covariances = covariances + added[:, :, None] * np.eye(len(steps))
    rounded = replace(gaussian, means=_round_rows(means, is_small, steps), covariances=covariances)
    return replace(mixture, distributions=(*mixture.distributions[:-1], rounded))


def _compute_scales(points: Floats, features: Features) -> Floats:
    """Return the standard deviation of each numeric feature. Those precede the categorical ones."""
    numbers = np.ma.masked_invalid(points[:, : features.numbers.shape[1]])
    return numbers.std(axis=0, dtype=np.float64).filled(0)


def _round_rows(points: Floats, is_rounded: Bools, steps: Floats) -> Floats:
    """Return `points` with the marked rows' leading columns rounded to multiples of `steps`."""
    points, steps = points.copy(), np.where(steps > 0, steps, np.nan)
    values = points[is_rounded, : len(steps)]
    rounded = np.round(values / steps) * steps
    points[is_rounded, : len(steps)] = np.where(np.isnan(rounded), values, rounded)
    return points
