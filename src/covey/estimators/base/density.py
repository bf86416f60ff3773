"""Base class and input handling for the estimators that use neighborhoods of rows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from covey.compute import memory, threads
from covey.compute.arrays import Floats, Ints
from covey.distances.metric import MetricSpace
from covey.distances.sparse import build_query_space, build_sparse_space, should_stay_sparse
from covey.errors import InputError
from covey.estimators.base.clusterer import WeightedClusterMixin
from covey.estimators.base.metric_params import LinearTransform
from covey.estimators.base.validation import validate_new_data
from covey.methods.density.dbscan import assign_from_sparse_distances
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.training_data import TrainingData

_BLOCK_SIZE = 256  # A block of this size stays in cache while it is transposed.
_UNREACHABLE_DISTANCE = 1e100  # Replaces infinite distances and absent sparse entries.


class DensityEstimator(WeightedClusterMixin, BaseEstimator):
    """Metric handling and nearest-neighbor prediction for DBSCAN and HDBSCAN."""

    metric: str
    metric_params: dict[str, Any] | None
    _model: NearestNeighborPredictor
    _sparse_space: MetricSpace | None = None  # Set if the training data stayed sparse.

    def predict(self, X: Any) -> Ints:
        """Assign each row to the cluster of its nearest core row, if one is within the radius.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data. If `metric="precomputed"`, the
            distances to the training rows, of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row, or -1 for noise.
        """
        X = validate_new_data(self, X, accept_sparse="csr", ensure_all_finite=False)
        return predict_labels(self._model, self._sparse_space, self._feature_transform(X))

    def _resolve_metric(self) -> str:
        """Set `_feature_transform`, and return the metric to apply to the transformed rows."""
        power, feature_count = getattr(self, "p", None), self.n_features_in_
        self._feature_transform = LinearTransform.from_metric_params(
            self.metric, self.metric_params, power, feature_count
        )
        return self._feature_transform.metric

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = str(self.metric).lower() in (
            "gower",
            "mixed",
            "hamming",
            "matching",
        )
        return tags


def build_training_data(
    X: Any, metric: str, weights: Any
) -> tuple[TrainingData, MetricSpace | None]:
    """Return the training data, and its sparse metric space if `X` stays sparse."""
    if not should_stay_sparse(X, metric):
        return TrainingData.from_rows(_to_dense_training_data(X, metric), metric, weights), None
    space = build_sparse_space(X, metric)
    return TrainingData.from_rows(space, metric, weights), space


def predict_labels(
    model: NearestNeighborPredictor, sparse_space: MetricSpace | None, X: Any
) -> Ints:
    """Assign dense or sparse rows, or precomputed distances, with `model`."""
    if model.metric.name == "precomputed" and sparse.issparse(X):
        return assign_from_sparse_distances(model, X)
    if sparse_space is None:
        return model.assign(to_dense(X, model.metric.name))
    return model.assign_transformed(build_query_space(sparse_space, X))


def to_dense(X: Any, metric: str) -> Floats:
    """Convert rows, or a precomputed distance matrix, to a dense array."""
    if sparse.issparse(X):
        operation = f"Converting a sparse matrix of shape {X.shape} to a dense array"
        advice = "Pass the feature matrix, with fewer columns if it is high-dimensional."
        matrix_count = 2 if metric == "precomputed" else 1  # Symmetrizing needs a second matrix.
        memory.check_allocation(8 * matrix_count * X.shape[0] * X.shape[1], operation, advice)
        if metric != "precomputed":
            return X.toarray()
        entries, X = X.tocoo(), np.full(X.shape, _UNREACHABLE_DISTANCE)
        X[entries.row, entries.col] = entries.data
    if metric == "precomputed" and X.max() > _UNREACHABLE_DISTANCE:
        return np.minimum(X, _UNREACHABLE_DISTANCE, dtype=np.float64)
    return X


def _to_dense_training_data(X: Any, metric: str) -> Floats:
    """Convert `X` with `to_dense`, and ensure that a distance matrix is symmetric."""
    values = to_dense(X, metric)
    if metric != "precomputed" or values.shape[0] != values.shape[1]:
        return values  # A non-square matrix is rejected when the space is built.
    # A neighbor graph may store each pair once and omit the diagonal.
    if sparse.issparse(X):
        values = np.minimum(values, values.T)
        np.fill_diagonal(values, 0)
    elif not _is_symmetric(values):
        raise InputError("metric='precomputed' requires a symmetric X. Pass (X + X.T) / 2.")
    return values


def _is_symmetric(matrix: Floats) -> bool:
    """Test symmetry up to rounding error. NaN passes, and is rejected later with its own error."""
    spans, absolute_tolerance = (
        threads.split_range(len(matrix), _BLOCK_SIZE),
        1e-9 * abs(matrix[0, -1]),
    )

    def is_band_symmetric(rows: tuple[int, int]) -> bool:
        for columns in spans[rows[0] // _BLOCK_SIZE :]:
            block = matrix[slice(*rows), slice(*columns)]
            transposed = matrix[slice(*columns), slice(*rows)].T.copy()
            if (block != transposed).any() and (
                abs(block - transposed) > 1e-4 * abs(block) + absolute_tolerance
            ).any():
                return False
        return True

    with np.errstate(invalid="ignore"):
        return all(threads.map_items(is_band_symmetric, spans))
