"""Base class of the estimators that accept any metric and predict by the nearest reference row."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import MetricSpace, build_space
from covey.distances.pairwise import find_nearest
from covey.errors import InputError
from covey.estimators.base.clusterer import WeightedClusterMixin
from covey.estimators.base.mixed_columns import MixedColumnEncoder, get_mixed_check_params
from covey.estimators.base.validation import validate_new_data, validate_training_data
from covey.utils.validation import validate_sample_weight

_MIXED_METRICS = ("gower", "mixed", "hamming", "matching")
# The metric checks for non-finite values when it transforms the rows.
_NUMERIC_CHECK_PARAMS = {"ensure_all_finite": False}


class MedoidEstimator(WeightedClusterMixin, BaseEstimator):
    """Input handling and prediction. Gower and Hamming allow categories and missing values."""

    n_clusters: int
    metric: str
    categorical: Any

    def predict(self, X: Any) -> Ints:
        """Return the label of each row's nearest reference row: a medoid or a training row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data. If `metric="precomputed"`, the
            distances to the training rows, of shape (n_samples, n_training_samples).

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        nearest = find_nearest(*self._build_query_and_reference_spaces(X))[0]
        return self._reference_labels[nearest]

    def _prepare_training_data(
        self, X: Any, sample_weight: Any
    ) -> tuple[Any, MetricSpace, Floats | None]:
        """Return the validated array, its metric space and the validated weights."""
        is_mixed = str(self.metric).lower() in _MIXED_METRICS
        values = validate_training_data(
            self, X, **(get_mixed_check_params(X) if is_mixed else _NUMERIC_CHECK_PARAMS)
        )
        if not is_mixed and self.categorical is not None:
            raise InputError(
                f"categorical requires metric='gower' or 'hamming', got {self.metric!r}."
            )
        self._columns = MixedColumnEncoder.fit(X, values, self.categorical) if is_mixed else None
        rows = self._columns.encode_rows(values) if self._columns else values
        weights = validate_sample_weight(sample_weight, len(values))
        return values, build_space(rows, self.metric, weights), weights

    def _set_fitted_attributes(
        self, space: MetricSpace, reference_indices: Ints, reference_labels: Ints, labels: Ints
    ) -> None:
        self._metric, self._reference_points = space.metric, space.points[reference_indices]
        self._reference_labels, self.labels_ = reference_labels, labels
        if (cluster_count := np.count_nonzero(np.bincount(labels))) < self.n_clusters:
            message = (
                f"Only {cluster_count} rows of X are distinct, "
                f"fewer than n_clusters={self.n_clusters}."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _build_query_and_reference_spaces(self, X: Any) -> tuple[MetricSpace, MetricSpace]:
        rows: Any
        if encoder := getattr(self, "_columns", None):
            rows = encoder.encode_rows(validate_new_data(self, X, **get_mixed_check_params(X)))
        else:
            rows = validate_new_data(self, X, **_NUMERIC_CHECK_PARAMS)
        if self._metric.name == "precomputed":  # Select the columns of the reference rows.
            queries = self._metric.transform(
                rows.take(self._reference_points[:, 0].astype(np.intp), axis=1)
            )
            return queries, queries.replace_points(
                np.arange(len(self._reference_points), dtype=float)[:, None]
            )
        queries = self._metric.transform(rows)
        return queries, queries.replace_points(self._reference_points)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = tags.input_tags.string = self.metric in _MIXED_METRICS
        return tags
