"""The mixins that make an estimator's weights behave as in scikit-learn."""

from typing import Any, ClassVar

from sklearn.base import ClusterMixin

from covey.compute.arrays import Ints


class WeightedClusterMixin(ClusterMixin):
    """A clusterer whose `fit_predict`, like its `fit`, takes weights by position."""

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """Fit the estimator and return `labels_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training data, as for `fit`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        return self.fit(X, y, sample_weight).labels_


class UnroutedWeightsMixin:
    """For an estimator whose scikit-learn counterpart takes no weights.

    Under metadata routing, a pipeline's weights then reach it only on request.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": False}
