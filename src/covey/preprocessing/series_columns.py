"""Which columns form a series, and the hint for tables of series that differ mostly in level."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.io.options import TableOptions
from covey.preprocessing.series import MIN_SERIES_LENGTH, SeriesEncoder, stack_columns
from covey.table.schema import Column
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_count

_NUMBER_PATTERN = re.compile(r"\d+(?:[.,]\d+)?")
_MAX_STEP_RATIO = 3  # Of the step to a differently named column, over the largest within a series.
_MAX_SAMPLE_ROWS = 1000
# Conditions of the hint.
_MIN_HINT_COLUMNS, _MAX_HINT_COLUMNS, _MIN_HINT_ROWS, _MIN_NUMERIC_FRACTION = 5, 2000, 30, 0.7
_MAX_DEVIATION_RATIO, _MAX_MEAN_RANGE = 1.6, 2.5  # Between columns. The range is in deviations.
_MIN_LEVEL_FRACTION = 0.6  # Of the variance, explained by the rows' means.
_MIN_SHAPE_STRENGTH = 1.5  # Relative to the largest eigenvalue of noise.


def find_non_series_columns(columns: list[Column], options: TableOptions) -> dict[str, str]:
    """Map each of `columns` that is not part of the series to the user-facing reason."""
    if weighted := [name for name, weight in options.weights.items() if weight not in (0, 1)]:
        raise InputError(
            f"The columns of a series count equally, so --weight cannot apply to {weighted[0]!r}."
        )
    requested, reasons = {*options.columns, *options.weights}, {}
    for column in columns:
        if column.column_type != "number":
            if column.name in requested:
                raise InputError(
                    f"A series has only numbers, but {column.name!r} has type "
                    f"{column.column_type}. Pass it to --describe instead."
                )
            reasons[column.name] = "not a number in the series"
    numeric = [column for column in columns if column.column_type == "number"]
    if len(numeric) < MIN_SERIES_LENGTH:
        raise InputError(
            f"--series and --metric dtw need {MIN_SERIES_LENGTH} or more numeric columns, and "
            f"found {format_count(len(numeric), 'column')}. Give each series one row, and each "
            "time or condition one column."
        )
    return reasons | {
        column.name: "unlike the columns of the series; name it in --columns to use it"
        for column in _find_extraneous_columns(numeric)
        if column.name not in requested
    }


def fit_series_encoder(columns: list[Column], rows: Ints, options: TableOptions) -> SeriesEncoder:
    """Fit to `columns` in table order, unless numbered headings descend or are sorted as text."""
    names = [column.name for column in columns]
    numbers = parse_heading_numbers(names)
    if numbers and (numbers == sorted(numbers, reverse=True) or names == sorted(names)):
        columns = [columns[index] for index in np.argsort(numbers, kind="stable")]
    return SeriesEncoder.fit(columns, rows, options.scale)


def parse_heading_numbers(names: Sequence[str]) -> list[float]:
    """Return the one number in each heading if they differ only in it, or else an empty list."""
    patterns = {_get_heading_pattern(name) for name in names}
    matches = [_NUMBER_PATTERN.findall(name) for name in names]
    # A hyphen may be a minus sign.
    if len(patterns) > 1 or any(len(match) != 1 for match in matches) or "-#" in patterns.pop():
        return []
    return [float(match[0].replace(",", ".")) for match in matches]


def report_series(encoder: SeriesEncoder, columns: Mapping[str, Column]) -> list[Diagnostic]:
    """Return the diagnostics on the normalization and the imputed rows."""
    names, diagnostics = encoder.columns, []
    if encoder.is_normalized:
        code, ends = DiagnosticCode.SERIES_NORMALIZED, (names[0], names[-1])
        diagnostics.append(Diagnostic(code, count=len(names), arguments=ends))
    missing_counts: Any = sum(
        np.isnan(columns[name].data) for name in names if columns[name].missing_count
    )
    is_imputed = (missing_counts > 0) & (missing_counts <= len(names) - encoder.min_observed_count)
    if imputed_count := int(np.count_nonzero(is_imputed)):
        diagnostics.append(Diagnostic(DiagnosticCode.SERIES_IMPUTED, count=imputed_count))
    return diagnostics


def suggest_series(columns: list[Column], rows: Ints) -> list[Diagnostic]:
    """Return a hint if the used `columns` share a unit, and level hides the shapes of `rows`."""
    numeric = [column for column in columns if column.column_type == "number"]
    if len(numeric) < max(_MIN_HINT_COLUMNS, _MIN_NUMERIC_FRACTION * len(columns)):
        return []
    extraneous = _find_extraneous_columns(numeric)
    numeric = [column for column in numeric if column not in extraneous]
    has_one_unit = len({column.parse_spec.unit for column in numeric}) == 1
    if not has_one_unit or not _MIN_HINT_COLUMNS <= len(numeric) <= _MAX_HINT_COLUMNS:
        return []
    values = stack_columns(numeric, rows[:: -(-len(rows) // _MAX_SAMPLE_ROWS)])
    values = values[np.isnan(values).mean(axis=1) <= 0.1]
    if len(values) < _MIN_HINT_ROWS or np.isnan(values).all(axis=0).any():
        return []
    with np.errstate(all="ignore"):  # Zeros and huge values fail the comparisons as NaN.
        fraction = _measure_level_fraction(values) or (
            np.nanmin(values) > 0 and _measure_level_fraction(np.log(values))
        )
    if not fraction:
        return []
    arguments = (numeric[0].name, numeric[-1].name, f"{min(fraction, 0.99):.0%}")
    return [Diagnostic(DiagnosticCode.SERIES_SUGGESTED, count=len(numeric), arguments=arguments)]


def _get_heading_pattern(name: str) -> str:
    """Return what the headings of one series share, such as "week #" for "Week 12"."""
    return _NUMBER_PATTERN.sub("#", name.casefold())


def _find_extraneous_columns(columns: list[Column]) -> list[Column]:
    """Return the columns, such as a total, that continue neither the headings nor the values."""
    patterns = [_get_heading_pattern(column.name) for column in columns]
    pattern, count = Counter(patterns).most_common(1)[0]
    if count == len(columns) or count < max(MIN_SERIES_LENGTH, len(columns) / 2):
        return []
    is_matching = np.array(patterns) == pattern
    values = stack_columns(columns, slice(0, None, 1 + len(columns[0].data) // _MAX_SAMPLE_ROWS))
    indices = np.flatnonzero(is_matching)
    max_step = max(map(_compute_typical_step, np.diff(values[:, indices]).T))
    return [
        columns[index]
        for index in np.flatnonzero(~is_matching)
        for nearest in [indices[np.abs(indices - index).argmin()]]
        if _compute_typical_step(values[:, index] - values[:, nearest]) > _MAX_STEP_RATIO * max_step
    ]


def _compute_typical_step(differences: Floats) -> float:
    observed = np.abs(differences[~np.isnan(differences)])
    return float(np.quantile(observed, 0.75)) if len(observed) else 0.0


def _measure_level_fraction(values: Floats) -> float:
    """Return the fraction of variance in the rows' means, or 0 if the hint does not apply."""
    means, deviations = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    low, typical, high = np.quantile(deviations, [0.05, 0.5, 0.95])
    if not (high < _MAX_DEVIATION_RATIO * low and np.ptp(means) < _MAX_MEAN_RANGE * typical):
        return 0.0
    levels = np.nanmean(values - means, axis=1, keepdims=True)
    shapes = np.nan_to_num(values - means - levels)
    fraction = levels.var() / (levels.var() + shapes.var())
    if not _MIN_LEVEL_FRACTION < fraction < 1 - 1e-12:
        return 0.0
    # Shapes that are only noise, or that only restate the level, hide nothing.
    shapes -= levels * (levels * shapes).sum(axis=0) / (levels**2).sum()
    eigenvalues, dimension = np.linalg.svdvals(shapes) ** 2, shapes.shape[1] - 1
    noise_edge = eigenvalues.sum() / dimension * (1 + np.sqrt(dimension / len(shapes))) ** 2
    return float(fraction) if eigenvalues[0] > _MIN_SHAPE_STRENGTH * noise_edge else 0.0
