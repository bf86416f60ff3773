"""Parameter and input validation for the estimators."""

import sys
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, get_tags
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted, validate_data

from covey.errors import InputError
from covey.utils.formatting import format_list

FLOAT_DTYPES = [np.float64, np.float32]
_FAST_PATH_PARAMS = {
    "accept_sparse",
    "dtype",
    "ensure_all_finite",
    "ensure_min_samples",
    "order",
    "reset",
}
# scikit-learn's validation of the parameters can take longer than a fit on a hundred rows.
_SCALAR_TYPES, _MAX_VALID_PARAMS = (bool, int, float, str, type(None)), 10_000
_valid_params: set[tuple[Any, ...]] = set()


def validate_training_data(estimator: Any, X: Any, **check_params: Any) -> Any:
    """Validate the parameters and `X`, and record the column count and names on `estimator`."""
    _validate_params(estimator)
    return _validate_array(estimator, X, reset=True, **check_params)


def validate_new_data(estimator: Any, X: Any, **check_params: Any) -> Any:
    """Validate `X` against the columns that `estimator` was fitted on."""
    if not hasattr(estimator, "n_features_in_"):  # check_is_fitted can cost more than predict.
        check_is_fitted(estimator)
    return _validate_array(estimator, X, reset=False, **check_params)


def _validate_params(estimator: Any) -> None:
    """Check `_parameter_constraints`, skipping the scalar values that have passed before."""
    for name, value in vars(estimator).items():
        if (constraint := estimator._parameter_constraints.get(name)) is None:
            continue
        key = (type(estimator), name, type(value), value) if type(value) in _SCALAR_TYPES else None
        if key not in _valid_params:
            validate_parameter_constraints(
                {name: constraint}, {name: value}, type(estimator).__name__
            )
            if key and len(_valid_params) < _MAX_VALID_PARAMS:
                _valid_params.add(key)


def _validate_array(estimator: Any, X: Any, **check_params: Any) -> Any:
    fitted_names = getattr(estimator, "feature_names_in_", None)
    if fitted_names is None and _can_skip_validation(estimator, X, check_params):
        estimator.n_features_in_ = X.shape[1]
        return X
    if fitted_names is not None and _is_float_frame(X, fitted_names):
        rows = np.asarray(X.to_numpy(), order=check_params.get("order", "C"))
        if _can_skip_validation(estimator, rows, check_params | {"ensure_all_finite": True}):
            return rows
    defaults = {"dtype": FLOAT_DTYPES, "order": "C"}
    column_names = getattr(X, "column_names", getattr(X, "columns", None))
    if column_names is None or get_tags(estimator).input_tags.allow_nan:
        rows = validate_data(estimator, X, **(defaults | check_params))
    else:
        rows = validate_data(estimator, X, **defaults | check_params | {"ensure_all_finite": False})
        _validate_finite_columns(estimator, rows, list(column_names))
    # The kernels assume no duplicate entries.
    if not getattr(rows, "has_canonical_format", True):
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _is_float_frame(X: Any, column_names: Any) -> bool:
    """Return whether `X` is a pandas frame of NumPy floats with exactly these columns."""
    return (
        type(X) is getattr(sys.modules.get("pandas"), "DataFrame", None)
        and X.columns.tolist() == column_names.tolist()
        and all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in X.dtypes.tolist())
    )


def _validate_finite_columns(estimator: Any, rows: Any, column_names: list[Any]) -> None:
    """Raise InputError that names the data frame columns with NaN or, failing that, infinity."""
    if rows.dtype.kind != "f" or np.isfinite(rows.sum()):
        return
    for description, is_invalid in (("NaN", rows != rows), ("infinity", abs(rows) == np.inf)):
        if len(indices := np.unique(is_invalid.nonzero()[1])):
            raise InputError(
                f"Input X contains {description} in "
                f"{format_list(repr(column_names[index]) for index in indices)}, which "
                f"{type(estimator).__name__} does not accept. Impute or drop those values, or use "
                "covey.cluster, which handles missing values."
            )


def _can_skip_validation(estimator: Any, X: Any, check_params: dict[str, Any]) -> bool:
    """Return whether `X` is already a valid float array. Validation can cost more than the fit."""
    if type(X) is not np.ndarray or X.ndim != 2 or len(X) < 2 or not X.size:
        return False
    dtypes = check_params.get("dtype", FLOAT_DTYPES)
    return (
        check_params.keys() <= _FAST_PATH_PARAMS
        and X.dtype in FLOAT_DTYPES
        and (dtypes is None or X.dtype in (dtypes if isinstance(dtypes, list) else [dtypes]))
        and (X.flags.c_contiguous or check_params.get("order", "C") is None)
        and len(X) >= check_params.get("ensure_min_samples", 1)
        and (check_params["reset"] or X.shape[1] == estimator.n_features_in_)
        and (not check_params.get("ensure_all_finite", True) or _is_finite(X))
    )


def _is_finite(X: Any) -> bool:
    """Return whether `X` is finite, without a mask of its size if it is large."""
    return bool(np.isfinite(X).all() if X.size < 100_000 else np.isfinite([X.min(), X.max()]).all())


def get_seed(random_state: Any) -> int:
    """Convert scikit-learn's `random_state` to an integer seed."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
