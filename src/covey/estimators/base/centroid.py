"""Base class of the estimators that assign each row to its nearest center."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import Metric
from covey.errors import InputError
from covey.estimators.base.clusterer import WeightedClusterMixin
from covey.estimators.base.dask_input import (
    DaskDataset,
    WeightedRows,
    copy_without_labels,
    is_dask_collection,
    map_estimator_method,
)
from covey.estimators.base.validation import get_seed
from covey.methods.kmeans import lloyd, predict, scalable_initialization
from covey.methods.kmeans.fit import validate_centers
from covey.methods.kmeans.lloyd import KMeansResult
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.utils.validation import validate_sample_weight

# The first pass of the kernels detects NaN and infinity, so validation skips that check.
CHECK_PARAMS: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}


class CentroidEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, WeightedClusterMixin, BaseEstimator
):
    """Initialization options, prediction and Dask fitting for the k-means family."""

    init: Any
    n_init: Any
    max_iter: int | None
    n_clusters: int
    random_state: Any

    def _get_init_method(self) -> str | None:
        if not isinstance(self.init, str):
            return None
        if self.init != "auto":
            return self.init
        return "search" if self.n_init == "auto" and self.max_iter is None else "k-means++"

    def _get_init_count(self) -> int:
        if self.n_init != "auto":
            return int(self.n_init)
        return 10 if callable(self.init) or self._get_init_method() == "random" else 1

    def _prepare_new_data(self, X: Any) -> Any:
        raise NotImplementedError

    def _get_predictor(self) -> NearestCenterPredictor:
        return self._model

    def _set_fitted_attributes(self, result: KMeansResult) -> None:
        self._model = NearestCenterPredictor(Metric("euclidean"), result.layout, result.offsets)
        self._n_features_out = k = len(result.offsets)
        self.labels_, self.inertia_, self.n_iter_ = (
            result.labels,
            result.cost,
            result.iteration_count,
        )
        if result.nonempty_cluster_count < k:
            warnings.warn(
                f"Only {result.nonempty_cluster_count} distinct clusters were found, "
                f"fewer than n_clusters={k}. X may have too few distinct rows.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _fit_partitions(
        self,
        dataset: DaskDataset,
        sample: WeightedRows,
        initial_centers: Floats | None,
        tolerance: float,
    ) -> KMeansResult:
        """Run Lloyd's algorithm on Dask workers, from `initial_centers` or a sample fit."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.fit(sample[0], sample_weight=sample[1])
        layout, offsets, k = self._model.layout, self._model.offsets, self.n_clusters
        read_partition = dataset.build_reader(
            copy_without_labels(self)._prepare_new_data, sample[0]
        )
        blocks = dataset.workers.persist_blocks(
            lambda partition: predict.split_into_blocks(*read_partition(partition), k, True),
            dataset.partitions,
        )
        total_sum_of_squares = predict.compute_total_sum_of_squares(blocks, layout)
        if not np.isfinite(total_sum_of_squares):
            raise InputError("X contains NaN, infinity or values too large to square.")
        if initial_centers is not None:
            offsets = validate_centers(initial_centers, *offsets.shape) - layout.origin
        elif self._get_init_method() in ("search", "k-means++"):
            offsets = scalable_initialization.refine_initial_centers(
                blocks, layout, offsets, get_seed(self.random_state)
            )
        result = lloyd.run_lloyd(
            blocks, layout, offsets, self.max_iter or 300, tolerance, total_sum_of_squares
        )
        self._set_fitted_attributes(result)
        return result

    def predict(self, X: Any) -> Ints:
        """Assign each row to its nearest center.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row. A lazy Dask array if `X` is a Dask collection.
        """
        if is_dask_collection(X):
            return map_estimator_method(self, "predict", X, np.int32)
        points = self._prepare_new_data(X)
        return self._get_predictor().find_labels(points)

    def transform(self, X: Any) -> Floats:
        """Compute the distance from each row to each center.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            The distances. A lazy Dask array if `X` is a Dask collection.
        """
        if is_dask_collection(X):
            dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
            return map_estimator_method(self, "transform", X, dtype, self.n_clusters)
        points = self._prepare_new_data(X)
        squared_distances = self._get_predictor().compute_squared_distances(points)
        return np.sqrt(squared_distances, out=squared_distances).astype(points.dtype, copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the negative inertia of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        float
            Negative weighted sum of squared distances to the nearest centers. Higher is better.
        """
        if is_dask_collection(X):
            compute_score = copy_without_labels(self).score
            return DaskDataset(X, sample_weight).sum_over_partitions(
                lambda rows, weights: compute_score(rows, None, weights)
            )
        points = self._prepare_new_data(X)
        squared_distances = self._get_predictor().find_nearest(points)[1]
        weights = validate_sample_weight(sample_weight, len(squared_distances))
        return -float(squared_distances.sum() if weights is None else squared_distances @ weights)
