"""Covey's type inference and preprocessing as a scikit-learn transformer."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from covey.compute.arrays import Bools, Floats
from covey.distances.features import Features
from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table
from covey.table.schema import Table


class Preprocessor(TransformerMixin, BaseEstimator):
    """Infer column types, and encode a table as features for Euclidean distance.

    Applies the preprocessing of `covey.cluster`: it drops ids and constant columns, scales
    numbers, dates and ordinals, projects locations, embeds text, one-hot encodes categories,
    weights the columns and imputes missing values. The output has one row per input row.

    The parameters refer to the columns of an array as "column1", "column2", and so on. All
    columns of a numeric array are numbers, unless `kinds` says otherwise.

    Parameters
    ----------
    columns : list of str, default=None
        The only columns to use. None selects them from their types.
    ignore : list of str, default=None
        Columns to exclude.
    weights : dict of str to float, default=None
        Factors that multiply the default weights of columns.
    kinds : dict of str to str, default=None
        Column types that override inference: "number", "category", "ordinal",
        "ordinal:low<mid<high", "date", "location", "text", "id" or "constant".
    scale : bool, default=True
        Whether to scale numbers and apply the default weights.
    missing : list of str, default=None
        Additional values that mean missing.
    decimal : {".", ","}, default=None
        Decimal separator of numbers stored as strings. None infers it.
    day_first : bool, default=None
        Whether the day precedes the month in dates stored as strings. None infers it.
    keep_sentinels : bool, default=False
        Whether to keep values such as -999, which are otherwise treated as missing.
    text_encoder : str, default=None
        Sentence embedding model for text columns: "minilm", a Hugging Face model name or a
        directory. None uses latent semantic analysis.

    Attributes
    ----------
    column_types_ : dict of str to str
        Type of each input column.
    excluded_columns_ : dict of str to str
        Reason for the exclusion of each unused column.
    notes_ : list of str
        Messages on the values that were repaired and the columns that were transformed.
    n_features_in_ : int
        Number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Column names seen in `fit`. Defined only for a data frame with string column names.

    Examples
    --------
    >>> import pandas as pd
    >>> import covey
    >>> frame = pd.DataFrame(
    ...     {
    ...         "customer_id": ["A1", "A2", "A3", "A4"],
    ...         "spend": ["$10.50", "$12.00", "$95.25", None],
    ...         "plan": ["basic", "basic", "plus", "plus"],
    ...     }
    ... )
    >>> preprocessor = covey.Preprocessor().fit(frame)
    >>> preprocessor.get_feature_names_out().tolist()
    ['spend', 'plan_basic', 'plan_plus']
    >>> preprocessor.transform(frame).shape
    (4, 3)
    """

    _parameter_constraints: ClassVar = {
        "columns": ["array-like", str, None],
        "ignore": ["array-like", str, None],
        "weights": [Mapping, None],
        "kinds": [Mapping, None],
        "scale": ["boolean"],
        "missing": ["array-like", str, None],
        "decimal": [StrOptions({".", ","}), None],
        "day_first": ["boolean", None],
        "keep_sentinels": ["boolean"],
        "text_encoder": [str, None],
    }

    def __init__(
        self,
        *,
        columns: Any = None,
        ignore: Any = None,
        weights: Mapping[str, float] | None = None,
        kinds: Mapping[str, str] | None = None,
        scale: bool = True,
        missing: Any = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        keep_sentinels: bool = False,
        text_encoder: str | None = None,
    ) -> None:
        self.columns = columns
        self.ignore = ignore
        self.weights = weights
        self.kinds = kinds
        self.scale = scale
        self.missing = missing
        self.decimal = decimal
        self.day_first = day_first
        self.keep_sentinels = keep_sentinels
        self.text_encoder = text_encoder

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer the column types of `X`, and fit the encoders and weights.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            Training data, which may contain strings and missing values.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._fit_features(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit to `X` and encode it, parsing it only once.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            Training data, which may contain strings and missing values.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Finite float64 features.
        """
        return _embed_features(*self._fit_features(X))

    def transform(self, X: Any) -> Floats:
        """Encode rows with the column types, scales and weights from `fit`.

        An unseen category is encoded as a rare one if `fit` pooled any, and otherwise as missing.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Finite float64 features.
        """
        table = self._load_new_table(X)
        return _embed_features(self._preprocessor.transform(table), table)

    def find_unseen(self, X: Any) -> dict[str, Bools]:
        """Find the rows with a category or ordinal level that `fit` did not see.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            Data with the same columns as the training data.

        Returns
        -------
        dict of str to ndarray of shape (n_samples,)
            A row mask for each column that has an unseen label.
        """
        table = self._load_new_table(X)
        return self._preprocessor.find_unseen(table)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output features.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input columns. None uses `feature_names_in_`, or "x0", "x1", and so on.

        Returns
        -------
        ndarray of str objects
            The continuous features, followed by one feature per category level.
        """
        check_is_fitted(self)
        input_names = _check_feature_names_in(self, input_features)
        aliases = dict(zip(self.column_types_, input_names, strict=True))
        return np.array(self._preprocessor.build_feature_names(aliases), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _fit_features(self, X: Any) -> tuple[Features, Table]:
        self._validate_params()
        options = TableOptions(
            **{name: getattr(self, name) for name in self._parameter_constraints}
        )
        data = self._validate_input(X, reset=True)
        if isinstance(data, np.ndarray) and not _is_numeric_array(data):
            data = _name_columns(data, [f"column{index + 1}" for index in range(data.shape[1])])
        table = load_table(data, options)
        preprocessed = preprocess_table(table, options)

        # A pandas index may be loaded as leading id columns, which are not input features.
        usages = list(preprocessed.column_usage.items())[-self.n_features_in_ :]
        self._options, self._preprocessor = options, preprocessed.preprocessor
        self.column_types_ = {name: usage.kind for name, usage in usages}
        self.excluded_columns_ = {name: usage.why for name, usage in usages if not usage.used}
        self.notes_ = [str(item) for item in (*table.diagnostics, *preprocessed.diagnostics)]
        return preprocessed.features, table

    def _load_new_table(self, X: Any) -> Table:
        check_is_fitted(self)
        data, schema = self._validate_input(X, reset=False), self._preprocessor.schema
        if not hasattr(self, "feature_names_in_") and not isinstance(data, np.ndarray):
            data = np.asarray(data)  # Without training names, columns match by position.
        if isinstance(data, np.ndarray) and not (
            _is_numeric_array(data) and schema.array_column_count
        ):
            data = _name_columns(data, list(self.column_types_))
        return load_table(data, self._options, schema)

    def _validate_input(self, X: Any, reset: bool) -> Any:
        """Check the columns of `X`. Return a data frame unchanged, or else an array."""
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, list | tuple) and not _is_numeric_array(np.asarray(X)):
            X = np.array(X, object)  # Keep numbers from being converted to strings.
        return validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")


def _is_numeric_array(array: np.ndarray) -> bool:
    return array.dtype.kind in "biuf"


def _name_columns(array: np.ndarray, names: list[str]) -> dict[str, Any]:
    return dict(zip(names, array.T, strict=True))


def _embed_features(features: Features, table: Table) -> Floats:
    """Return the one-hot encoded features as float64, never as a view of the caller's array."""
    points = features.embedded
    is_view = table.matrix is not None and np.may_share_memory(points, table.matrix)
    return points.astype(np.float64, copy=is_view)
