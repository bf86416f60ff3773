"""Latent class estimator."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.estimators.base.dask_input import DaskDataset, is_dask_collection
from covey.estimators.base.mixed_columns import MixedColumnEncoder, get_mixed_check_params
from covey.estimators.base.mixture import (
    MixtureEstimator,
    to_sklearn_covariance_shape,
    warn_not_converged,
)
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.methods.mixture import fit, multistart
from covey.methods.mixture.categorical import CategoricalDistribution
from covey.methods.mixture.column_blocks import MixtureRows
from covey.methods.mixture.diagonal import PoissonDistribution
from covey.methods.mixture.fit import filter_covariance_types, get_k_candidates
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.training_data import COVARIANCE_TYPES, MixtureData
from covey.utils.validation import validate_sample_weight


class LatentClass(MixtureEstimator):
    """Latent class model: a mixture over numeric, categorical and count columns.

    Within a component, the numeric columns are jointly Gaussian, and the categorical and count
    columns are independent categorical and Poisson variables. Missing values are marginalized out.

    Parameters
    ----------
    n_components : int or None, default=2
        Number of mixture components. None selects it by the integrated completed likelihood (ICL).
    categorical : list of str or int, boolean mask or "all", default=None
        Categorical columns, by name, index or mask. None selects the columns of string, boolean or
        category dtype, and those that contain only 0 and 1.
    counts : list of str or int, default=None
        Poisson columns, by name or index.
    covariance_type : {"auto", "full", "tied", "diag", "spherical"}, default="auto"
        Covariance structure of the numeric columns. "auto" selects among "full", "tied" and "diag"
        by ICL.
    tol : float, default=1e-7
        EM stops when the mean log-likelihood changes by less than this.
    reg_covar : float, default=None
        None regularizes the covariances against tied values and small components. A number gives
        maximum likelihood estimates with that value added to each variance.
    max_iter : int, default=1000
        Maximum number of EM iterations.
    n_init : int, default=8
        Number of short EM runs. The best quarter of them continue to convergence.
    random_state : int, RandomState or None, default=None
        Seed for the initialization. An int makes the result reproducible.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Most probable component of each training row. A lazy Dask array if `X` is a Dask collection.
    n_components_ : int
        Number of components.
    covariance_type_ : str
        The covariance structure used.
    weights_ : ndarray of shape (n_components_,)
        Mixing weights.
    numeric_ : ndarray of int
        Indices of the Gaussian columns.
    means_ : ndarray of shape (n_components_, len(numeric_))
        Means of the Gaussian columns.
    covariances_ : ndarray
        Covariances of the Gaussian columns, in the shape that `GaussianMixture` uses for
        `covariance_type_`.
    counts_ : ndarray of int
        Indices of the Poisson columns.
    rates_ : ndarray of shape (n_components_, len(counts_))
        Poisson rates.
    categorical_ : ndarray of int
        Indices of the categorical columns.
    categories_ : list of ndarray
        Categories of each categorical column.
    category_probabilities_ : list of ndarray of shape (n_components_, n_categories)
        Category probabilities of each categorical column.
    converged_ : bool
        Whether EM converged within `max_iter` iterations.
    n_iter_ : int
        Number of EM iterations of the best run.
    lower_bound_ : float
        Mean log-likelihood of the training data.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import LatentClass
    >>> X = [["basic", 1], ["basic", 3]] * 20 + [["gold", 18], ["gold", 22]] * 20
    >>> model = LatentClass(2, counts=[1], random_state=0).fit(X)
    >>> sorted(model.rates_.round().ravel().tolist())
    [2.0, 20.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "covariance_type": [StrOptions({"auto", *COVARIANCE_TYPES})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left"), None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int | None = 2,
        *,
        categorical: Any = None,
        counts: Any = None,
        covariance_type: str = "auto",
        tol: float = 1e-7,
        reg_covar: float | None = None,
        max_iter: int = 1000,
        n_init: int = multistart.N_INIT,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.categorical = categorical
        self.counts = counts
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the mixture parameters by EM.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            Training data. Missing values are allowed.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        if dataset := DaskDataset(X, sample_weight) if is_dask_collection(X) else None:
            self._validate_params()
            sample = dataset.draw_sample(self.n_components or 1, self.random_state)
            self._fit_columns(sample[0])
            X, sample_weight = dataset.add_missing_categories(self, self._columns, sample)
        values = self._fit_columns(X)
        weights = validate_sample_weight(sample_weight, len(values))
        data = MixtureData(self._encode_rows(values), weights, self.reg_covar)
        is_auto = self.covariance_type == "auto"
        result = multistart.select_mixture(
            data,
            get_k_candidates(data, self.n_components),
            filter_covariance_types(data, fit.LATENT_CLASS_COVARIANCE_TYPES)
            if is_auto
            else [self.covariance_type],
            get_seed(self.random_state),
            self.n_init,
            self.tol,
            self.max_iter,
        ).best
        self.lower_bound_ = result.log_likelihood / data.size
        if dataset:
            full_data = self._build_distributed_data(dataset, X, data, result.model)
            run = full_data.run_em(result.model, self.tol, self.max_iter)
            n_iter, self.lower_bound_ = len(run.log_likelihoods), run.log_likelihoods[-1]
            result = replace(result, model=run.model, n_iter=n_iter, converged=run.converged)
        if not result.converged:
            warn_not_converged(self.max_iter)
        self._set_fitted_attributes(result)
        self.labels_ = self.predict(dataset.X) if dataset else result.labels
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """Fit the mixture and return the most probable component of each row.

        Parameters
        ----------
        X : array-like, data frame or Dask collection of shape (n_samples, n_features)
            Training data. Missing values are allowed.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def _fit_columns(self, X: Any) -> np.ndarray:
        """Classify each column as numeric, count or categorical, and return the validated array."""
        values = validate_training_data(self, X, **get_mixed_check_params(X))
        self.counts_ = self._resolve_count_columns()
        encoder = MixedColumnEncoder.fit(X, values, self.categorical)
        if self.categorical is None:
            numbers = encoder.encode_rows(values).numbers
            binary_indices = encoder.numeric_indices[
                ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all(0)
            ]
            if len(binary_indices := np.setdiff1d(binary_indices, self.counts_)):
                encoder = MixedColumnEncoder.fit(
                    X, values, [*encoder.categorical_indices, *binary_indices]
                )
        if len(conflicts := np.intersect1d(self.counts_, encoder.categorical_indices)):
            raise InputError(f"Column {conflicts[0]} is listed in counts but is categorical.")
        self._columns, self.categorical_ = encoder, encoder.categorical_indices
        self.numeric_ = np.setdiff1d(encoder.numeric_indices, self.counts_)
        self.categories_ = list(encoder.categories)
        return values

    def _resolve_count_columns(self) -> Ints:
        column_indices: dict[Any, int] = {index: index for index in range(self.n_features_in_)}
        column_indices |= {
            name: index for index, name in enumerate(getattr(self, "feature_names_in_", []))
        }
        requested = [] if self.counts is None else np.array(self.counts, object).ravel().tolist()
        for entry in requested:
            if isinstance(entry, bool) or entry not in column_indices:
                raise InputError(f"counts contains {entry!r}, which is not a column of X.")
        return np.unique(np.array([column_indices[entry] for entry in requested], np.int64))

    def _encode_rows(self, values: np.ndarray) -> MixtureRows:
        features = self._columns.encode_rows(values)
        if not len(self.counts_):
            return MixtureRows.from_input(features)
        is_count = np.isin(self._columns.numeric_indices, self.counts_)
        numbers = MixtureRows.from_input(features).numbers
        counts = numbers[:, is_count]
        if (counts < 0).any() or (counts % 1 > 0).any():
            raise InputError("The columns listed in counts must contain non-negative integers.")
        return MixtureRows(numbers[:, ~is_count], counts, features.codes, features.level_counts)

    def _set_fitted_attributes(self, result: multistart.MixtureFit) -> None:
        self._model, self.weights_ = result.model, result.model.mixing_weights
        self.n_components_, self.covariance_type_ = result.model.k, result.covariance_type
        self.converged_, self.n_iter_ = result.converged, result.n_iter
        empty: Floats = np.empty((result.model.k, 0))
        self.means_ = self.covariances_ = self.rates_ = empty
        self.category_probabilities_ = []
        distribution: Any
        for distribution in result.model.distributions:
            if isinstance(distribution, CategoricalDistribution):
                self.category_probabilities_ = np.split(
                    distribution.probabilities, distribution.level_counts.cumsum()[:-1], 1
                )
            elif isinstance(distribution, PoissonDistribution):
                self.rates_ = distribution.rates
            else:
                self.means_ = distribution.means
                self.covariances_ = to_sklearn_covariance_shape(
                    distribution.covariances, result.covariance_type
                )

    def _get_mixture(self) -> Mixture:
        return self._model

    def _prepare_new_data(self, X: Any) -> MixtureRows:
        return self._encode_rows(validate_new_data(self, X, **get_mixed_check_params(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
