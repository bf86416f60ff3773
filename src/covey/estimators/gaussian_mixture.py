"""Gaussian mixture estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from covey.compute.arrays import Floats, Ints, as_kernel_array
from covey.errors import InputError
from covey.estimators.base.clusterer import UnroutedWeightsMixin
from covey.estimators.base.dask_input import DaskDataset, is_dask_collection
from covey.estimators.base.mixture import (
    MixtureEstimator,
    to_sklearn_covariance_shape,
    warn_not_converged,
)
from covey.estimators.base.validation import get_seed, validate_new_data, validate_training_data
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.mixture.diagonal import DiagonalGaussian
from covey.methods.mixture.em import EMResult
from covey.methods.mixture.gaussian_full import FullGaussian
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.training_data import COVARIANCE_TYPES, MixtureData
from covey.utils.validation import validate_n_clusters, validate_sample_weight


class GaussianMixture(UnroutedWeightsMixin, MixtureEstimator):
    """Gaussian mixture model, fitted by expectation-maximization (EM).

    Compatible with `sklearn.mixture.GaussianMixture`, and adds `sample_weight` and `icl`.
    Statistics and attributes are float64 for every input dtype. Degenerate data gives small
    positive variances instead of an error.

    Parameters
    ----------
    n_components : int, default=1
        Number of mixture components.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        One matrix for each component, one shared matrix, one diagonal for each component, or one
        variance for each component.
    tol : float, default=1e-3
        EM stops when the mean log-likelihood changes by less than this.
    reg_covar : float, default=1e-6
        Value added to each variance.
    max_iter : int, default=100
        Maximum number of EM iterations for each initialization.
    n_init : int, default=1
        Number of initializations. The one with the highest likelihood is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Initialization: k-means labels, k-means++ seeds, random responsibilities or random rows.
    weights_init : array-like of shape (n_components,), default=None
        Initial mixing weights, which must sum to 1.
    means_init : array-like of shape (n_components, n_features), default=None
        Initial means.
    precisions_init : array-like, default=None
        Initial inverse covariances, in the shape of `covariances_`.
    random_state : int, RandomState or None, default=None
        Seed for the initialization and for `sample`.
    warm_start : bool, default=False
        Whether `fit` continues from the previous solution, ignoring `n_init`.
    verbose : int, default=0
        If nonzero, print the log-likelihood history after each EM run.
    verbose_interval : int, default=10
        Number of iterations between printed lines.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Mixing weights.
    means_ : ndarray of shape (n_components, n_features)
        Component means.
    covariances_ : ndarray
        Covariances, of shape (n_components, n_features, n_features) for "full", (n_features,
        n_features) for "tied", (n_components, n_features) for "diag" and (n_components,) for
        "spherical".
    precisions_ : ndarray
        Inverse covariances, in the same shape.
    precisions_cholesky_ : ndarray
        Cholesky factors of the precisions, in the same shape.
    converged_ : bool
        Whether the best run converged within `max_iter` iterations.
    n_iter_ : int
        Number of iterations of the best run.
    lower_bound_ : float
        Mean log-likelihood at the last iteration of the best run.
    lower_bounds_ : list of float
        Mean log-likelihood at each iteration of the best run.
    n_features_in_ : int
        Number of columns in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names. Set only if the training data has string column names.

    Examples
    --------
    >>> from covey import GaussianMixture
    >>> model = GaussianMixture(2, random_state=0).fit([[0], [1], [2], [10], [11], [12]])
    >>> sorted(model.means_.round(3).ravel().tolist())
    [1.0, 11.0]
    >>> model.predict_proba([[6]]).round(2).tolist()
    [[0.5, 0.5]]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "covariance_type": [StrOptions(set(COVARIANCE_TYPES))],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "init_params": [StrOptions({"kmeans", "k-means++", "random", "random_from_data"})],
        "weights_init": ["array-like", None],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
        "random_state": ["random_state"],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "verbose_interval": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the mixture parameters by EM.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_samples, n_features)
            Training data, without missing values.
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
            X, sample_weight = dataset.draw_sample(self.n_components, self.random_state)
        rows = validate_training_data(self, X, ensure_min_samples=2)
        data = MixtureData(rows, validate_sample_weight(sample_weight, len(rows)), self.reg_covar)
        k = validate_n_clusters(self.n_components, data.size)
        full_data: Any = data
        if dataset:
            full_data = self._build_distributed_data(
                dataset, X, data, data.build_template(k, self.covariance_type)
            )
        if self.warm_start and hasattr(self, "converged_"):
            if self.means_.shape != (k, rows.shape[1]):
                raise InputError(
                    "warm_start=True requires the (n_components, n_features) of the previous fit, "
                    f"{self.means_.shape}, got {(k, rows.shape[1])}."
                )
            best = self._run_em(full_data, self._get_mixture(), self.lower_bound_)
        else:
            rng = check_random_state(self.random_state)
            runs = (
                self._run_em(full_data, self._initialize_mixture(data, rng))
                for _ in range(self.n_init)
            )
            best = max(runs, key=lambda run: run.log_likelihoods[-1:])
        if self.max_iter and not best.converged:
            warn_not_converged(self.max_iter)
        self._set_fitted_attributes(best)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """Fit the mixture and return the most probable component of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training data.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative row weights. None gives each row a weight of 1.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster label of each row.
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def sample(self, n_samples: int = 1) -> tuple[Floats, Ints]:
        """Draw random rows from the fitted mixture.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows to draw.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows, sorted by component.
        labels : ndarray of shape (n_samples,)
            Component of each row.
        """
        check_is_fitted(self)
        if n_samples < 1:
            raise InputError(f"n_samples must be >= 1, got {n_samples}.")
        rng = check_random_state(self.random_state)
        sizes = rng.multinomial(n_samples, self.weights_)
        samples = [
            rng.multivariate_normal(mean, covariance, size, check_valid="ignore")
            if covariance.ndim == 2
            else rng.normal(mean, np.sqrt(covariance), (size, len(mean)))
            for mean, covariance, size in zip(
                self.means_, self._get_component_covariances(), sizes, strict=True
            )
        ]
        return np.vstack(samples), np.repeat(np.arange(len(sizes)), sizes)

    def _prepare_new_data(self, X: Any) -> Floats:
        return validate_new_data(self, X)

    def _get_mixture(self) -> Mixture:
        model = self._build_mixture(self.weights_, self.means_, self._get_component_covariances())
        gaussians: Any = model.distributions[0]
        # Reuse the cached Cholesky factors unless the user has modified the attributes.
        fitted: Any = getattr(self, "_fitted_gaussians", None)
        has_same_means = fitted and np.array_equal(fitted.means, gaussians.means)
        if has_same_means and np.array_equal(fitted.covariances, gaussians.covariances):
            return Mixture(model.mixing_weights, (fitted,))
        return model

    def _get_component_covariances(self) -> Floats:
        return self._expand_per_component(self.covariances_, *self.means_.shape)

    def _expand_per_component(self, values: Floats, k: int, feature_count: int) -> Floats:
        """Convert from scikit-learn's covariance shape to one matrix or diagonal a component."""
        if self.covariance_type == "tied":
            return np.tile(values, (k, 1, 1))
        return (
            np.tile(values[:, None], feature_count)
            if self.covariance_type == "spherical"
            else values
        )

    def _build_mixture(self, mixing_weights: Any, means: Any, covariances: Any) -> Mixture:
        mixing_weights, means, covariances = (
            as_kernel_array(values, np.float64) for values in (mixing_weights, means, covariances)
        )
        is_shared = self.covariance_type in ("tied", "spherical")
        distribution_class = FullGaussian if covariances.ndim == 3 else DiagonalGaussian
        return Mixture(mixing_weights, (distribution_class(means, covariances, is_shared),))

    def _initialize_mixture(self, data: MixtureData, rng: Any) -> Mixture:
        k, feature_count = self.n_components, self.n_features_in_
        shapes = {
            "full": (k, feature_count, feature_count),
            "tied": (feature_count, feature_count),
            "diag": (k, feature_count),
        }
        mixing_weights = self._validate_initial_parameter("weights_init", (k,))
        means = self._validate_initial_parameter("means_init", (k, feature_count))
        precisions = self._validate_initial_parameter(
            "precisions_init", shapes.get(self.covariance_type, (k,))
        )
        if mixing_weights is not None and (
            mixing_weights.min() < 0 or not np.isclose(mixing_weights.sum(), 1)
        ):
            raise InputError(f"weights_init must be >= 0 and sum to 1, got {mixing_weights}.")
        model = data.build_template(k, self.covariance_type)
        if mixing_weights is None or means is None or precisions is None:
            model = self._draw_initial_mixture(data, model, rng)
        gaussians: Any = model.distributions[0]
        return self._build_mixture(
            model.mixing_weights if mixing_weights is None else mixing_weights,
            gaussians.means if means is None else means,
            gaussians.covariances
            if precisions is None
            else _invert_precisions(self._expand_per_component(precisions, k, feature_count)),
        )

    def _validate_initial_parameter(self, name: str, shape: tuple[int, ...]) -> Floats | None:
        if (values := getattr(self, name)) is None:
            return None
        values = check_array(values, dtype=np.float64, copy=True, ensure_2d=False, allow_nd=True)
        if values.shape != shape:
            raise InputError(f"{name} must have shape {shape}, got {values.shape}.")
        return values

    def _draw_initial_mixture(self, data: MixtureData, template: Mixture, rng: Any) -> Mixture:
        points, weights, k = data.rows.numbers, data.weights, template.k
        if self.init_params == "kmeans":
            return data.initialize_mixture(
                template, run_kmeans(points, k, weights, get_seed(rng)).labels
            )
        if self.init_params == "random":
            responsibilities = rng.uniform(size=(len(points), k))
            return data.initialize_mixture(
                template, responsibilities / responsibilities.sum(axis=1, keepdims=True)
            )
        if self.init_params == "k-means++":
            seed_indices = kmeans_plusplus(points, k, sample_weight=weights, random_state=rng)[1]
        else:
            probabilities = None if weights is None else weights / weights.sum()
            seed_indices = rng.choice(len(points), k, replace=False, p=probabilities)
        return MixtureData(points[seed_indices], reg_covar=self.reg_covar).initialize_mixture(
            template, np.arange(k)
        )

    def _run_em(
        self, data: MixtureData, initial_model: Mixture, previous_log_likelihood: float = -np.inf
    ) -> EMResult:
        run = data.run_em(initial_model, self.tol, self.max_iter, previous_log_likelihood)
        if self.verbose:
            interval, history = self.verbose_interval, run.log_likelihoods
            for iteration in range(interval, len(history) + 1, interval):
                print(f"  Iteration {iteration}: mean log-likelihood {history[iteration - 1]:.5f}")
            print(f"{'Converged' if run.converged else 'Stopped'} at iteration {len(history)}.")
        return run

    def _set_fitted_attributes(self, run: EMResult) -> None:
        gaussians: Any = run.model.distributions[0]
        if isinstance(gaussians, FullGaussian):
            arrays = (
                gaussians.covariances,
                gaussians.precisions,
                gaussians.whitening[0].transpose(0, 2, 1),
            )
        else:
            arrays = gaussians.covariances, 1 / gaussians.covariances, gaussians.covariances**-0.5
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            to_sklearn_covariance_shape(array, self.covariance_type) for array in arrays
        )
        self.weights_: Floats = run.model.mixing_weights
        self.means_: Floats = gaussians.means.copy()
        self._fitted_gaussians = gaussians if isinstance(gaussians, FullGaussian) else None
        self.converged_, self.n_iter_ = run.converged, len(run.log_likelihoods)
        self.lower_bounds_ = list(run.log_likelihoods)
        self.lower_bound_: float = run.log_likelihoods[-1] if run.log_likelihoods else -np.inf


def _invert_precisions(precisions: Floats) -> Floats:
    if precisions.ndim == 2:
        if precisions.min() > 0:
            return 1 / precisions
    elif np.allclose(precisions, precisions.mT) and np.linalg.eigvalsh(precisions).min() > 0:
        inverses = np.linalg.inv(precisions)
        return (inverses + inverses.mT) / 2
    raise InputError("precisions_init must be symmetric and positive definite.")
