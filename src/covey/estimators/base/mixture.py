"""Base class of the mixture estimators."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from covey.compute.arrays import Floats, Ints
from covey.estimators.base.dask_input import (
    DaskDataset,
    copy_without_labels,
    is_dask_collection,
    map_estimator_method,
)
from covey.methods.mixture.column_blocks import MixtureInput
from covey.methods.mixture.distributed_em import DistributedMixtureData
from covey.methods.mixture.model import Mixture, RowScores
from covey.methods.mixture.training_data import MixtureData
from covey.utils.validation import validate_sample_weight


def to_sklearn_covariance_shape(covariances: Floats, covariance_type: str) -> Floats:
    """Convert one matrix or diagonal a component to scikit-learn's shape for `covariance_type`."""
    if covariance_type == "tied":
        return covariances[0].copy("K")
    return (covariances[:, 0] if covariance_type == "spherical" else covariances).copy("K")


def warn_not_converged(max_iter: int) -> None:
    message = f"EM did not converge within max_iter={max_iter}. Increase max_iter or tol."
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


class MixtureEstimator(DensityMixin, BaseEstimator):
    """Prediction and scoring with a fitted mixture, on in-memory or Dask input."""

    def _get_mixture(self) -> Mixture:
        raise NotImplementedError

    def _prepare_new_data(self, X: Any) -> MixtureInput:
        raise NotImplementedError

    def _build_distributed_data(
        self, dataset: DaskDataset, X: Any, sample: MixtureData, template: Mixture
    ) -> DistributedMixtureData:
        """Return the distributed training data of `dataset`, of which `X` is a sample."""
        read_partition = dataset.build_reader(copy_without_labels(self)._prepare_new_data, X)
        return DistributedMixtureData(
            dataset.workers, dataset.partitions, read_partition, dataset.row_count, sample, template
        )

    def predict(self, X: Any) -> Ints:
        """Return the most probable component of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Component indices. A lazy Dask array if `X` is a Dask collection.
        """
        return (
            map_estimator_method(self, "predict", X, np.int64)
            if is_dask_collection(X)
            else self._evaluate_rows(X).labels
        )

    def predict_proba(self, X: Any) -> Floats:
        """Compute the posterior probability of each component for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Probabilities, which sum to 1 in each row.
        """
        check_is_fitted(self)
        if is_dask_collection(X):
            return map_estimator_method(self, "predict_proba", X, np.float64, self._get_mixture().k)
        return self._get_mixture().compute_responsibilities(self._prepare_new_data(X))

    def score_samples(self, X: Any) -> Floats:
        """Compute the log-density of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Natural logarithm of the mixture density.
        """
        if is_dask_collection(X):
            return map_estimator_method(self, "score_samples", X, np.float64)
        return self._evaluate_rows(X).log_densities

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the mean log-likelihood of `X`.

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
            Weighted mean of the log-densities. Higher is better.
        """
        log_likelihood, _, total_weight = self._compute_totals(X, sample_weight)
        return log_likelihood / total_weight

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Compute the Akaike information criterion on `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        float
            The criterion. Lower is better.
        """
        return (
            -2 * self._compute_totals(X, sample_weight)[0] + 2 * self._get_mixture().parameter_count
        )

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Compute the Bayesian information criterion on `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        float
            The criterion. Lower is better.
        """
        log_likelihood, _, total_weight = self._compute_totals(X, sample_weight)
        return self._get_mixture().compute_bic(log_likelihood, total_weight)

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """Compute the integrated completed likelihood criterion on `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        float
            BIC minus twice the summed log-probability of each row's most probable component, which
            penalizes overlapping components. Lower is better.
        """
        log_likelihood, entropy, total_weight = self._compute_totals(X, sample_weight)
        return self._get_mixture().compute_bic(log_likelihood - entropy, total_weight)

    def _evaluate_rows(self, X: Any) -> RowScores:
        check_is_fitted(self)
        return self._get_mixture().score_rows(self._prepare_new_data(X))

    def _compute_totals(self, X: Any, sample_weight: Any) -> tuple[float, float, float]:
        """Return the log-likelihood, the classification entropy and the total weight of `X`."""
        if is_dask_collection(X):
            compute_totals = copy_without_labels(self)._compute_totals
            return tuple(
                DaskDataset(X, sample_weight).sum_over_partitions(
                    lambda *partition: np.array(compute_totals(*partition))
                )
            )
        scores = self._evaluate_rows(X)
        weights = validate_sample_weight(sample_weight, len(scores.labels))
        total_weight = len(scores.labels) if weights is None else np.sum(weights)
        return *scores.compute_totals(weights), float(total_weight)
