"""Rows with no value in any used column. They are left out of the fit and labeled as noise."""

from typing import Any

import numpy as np

from covey.compute.arrays import Bools, Floats
from covey.distances.features import Features
from covey.preprocessing.preprocessor import FittedPreprocessor
from covey.preprocessing.series import SeriesEncoder
from covey.utils.diagnostics import Diagnostic, DiagnosticCode


def find_empty_rows(features: Features) -> Bools:
    """Return whether each row's features are all missing, as for a document with no known term."""
    numbers, codes = features.numbers, features.codes
    # The first columns exclude most rows.
    is_empty: Any = np.isnan(numbers[:, :1]).all(axis=1) & (codes[:, :1] < 0).all(axis=1)
    rows = np.flatnonzero(is_empty)
    is_empty[rows] = np.isnan(numbers[rows]).all(axis=1) & (codes[rows] < 0).all(axis=1)
    return is_empty


def zero_empty_row_weights(features: Features, weights: Floats | None) -> Floats | None:
    """Return `weights` with 0 for each empty row, whose imputed values would form a cluster."""
    if not (is_empty := find_empty_rows(features)).any():
        return weights
    return np.where(is_empty, 0.0, 1.0 if weights is None else weights)


def report_empty_rows(
    is_empty: Bools, preprocessor: FittedPreprocessor | None = None
) -> list[Diagnostic]:
    """Return a diagnostic that counts the empty rows, or none if there are none."""
    row_count = int(np.count_nonzero(is_empty))
    for encoder in preprocessor.continuous_encoders if preprocessor and row_count else ():
        if isinstance(encoder, SeriesEncoder):
            flat_text = ", or with no variation," * encoder.is_normalized
            arguments = (str(encoder.min_observed_count), flat_text)
            return [Diagnostic(DiagnosticCode.SHORT_SERIES, count=row_count, arguments=arguments)]
    return [Diagnostic(DiagnosticCode.EMPTY_FEATURE_ROWS, count=row_count)] if row_count else []
