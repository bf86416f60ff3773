"""The verdict on series that are shifted copies of one shape.

They lie on a thin curve through many dimensions, where chance gaps between neighbors look
significant. Their lags and their aligned shapes are therefore tested separately. Time is
O(rows x columns x log columns), on a sample.
"""

from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.selection.select import Selection
from covey.selection.tendency.verdict import assess_clustering
from covey.table.cycles import to_unit_circle
from covey.utils.sampling import sample_rows

_MAX_CELLS, _MAX_ROWS, _MIN_ROWS, _MIN_LENGTH = 100_000, 2000, 200, 8
_LAGS_PER_COLUMN, _ALIGNMENT_ITERATIONS = 32, 2
_MAX_RESIDUAL_FRACTION = 0.5  # Of the variance, after alignment.
_EVIDENCE = "The rows are shifted copies of one shape, and the shifts vary gradually."


def retest_shifted_series(
    selection: Selection, features: Features, request: FitRequest
) -> Selection:
    """Give the verdict `none` if neither the lags nor the aligned shapes separate the clusters."""
    length = features.numbers.shape[1]
    if selection.verdict.kind == "none" or length < _MIN_LENGTH:
        return selection
    size = min(_MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // length))
    rows = sample_rows(len(features), request.weights, size, request.seed)
    series = features.take_rows(rows).embedded.astype(np.float64)
    lags, aligned = align_series(series)
    if not aligned.var(axis=0).sum() < _MAX_RESIDUAL_FRACTION * series.var(axis=0).sum():
        return selection
    request, labels = replace(request, metric="euclidean", weights=None), selection.fit.labels[rows]
    for points in (aligned, to_unit_circle(lags, length)):
        verdict = assess_clustering(Features.from_numbers(points), request, labels)
        if verdict.kind != "none" or not verdict.boundaries:
            return selection
    return replace(selection, verdict=replace(verdict, evidence=f"{verdict.evidence} {_EVIDENCE}"))


def align_series(series: Floats) -> tuple[Floats, Floats]:
    """Return each row's circular lag behind a common shape, and the rows without their lags."""
    length, spectra = series.shape[1], np.fft.rfft(series)
    frequencies, template = np.fft.rfftfreq(length), spectra[0]
    for _ in range(_ALIGNMENT_ITERATIONS):
        # Zero padding interpolates the cross-correlation between the columns.
        correlations = np.fft.irfft(spectra * template.conj(), length * _LAGS_PER_COLUMN)
        lags = correlations.argmax(axis=1) / _LAGS_PER_COLUMN
        aligned = spectra * np.exp(2j * np.pi * np.outer(lags, frequencies))
        template = aligned.mean(axis=0)
    return lags, np.fft.irfft(aligned, length)
