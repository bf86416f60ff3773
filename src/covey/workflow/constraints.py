"""A run's constraints: their columns as arrays, and the selection that satisfies them."""

from dataclasses import replace

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.explain.disclosure import get_min_disclosed_size
from covey.explain.run_config import RunConfig
from covey.explain.run_options import format_options
from covey.io.text_normalization import find_name
from covey.methods.base import FitRequest
from covey.methods.constrained.size_limits import SizeLimits
from covey.preprocessing.cyclic import CyclicEncoder
from covey.preprocessing.empty_rows import find_empty_rows
from covey.preprocessing.fit import PreprocessedTable
from covey.preprocessing.geographic import LocationEncoder
from covey.selection.constrained.sizes import select_unconstrained, select_within_limits
from covey.selection.select import Selection
from covey.table.disclosure.labels import find_disclosable_labels
from covey.table.inference.pii import may_be_person_header
from covey.table.schema import Column, Table
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.geodesy import to_unit_sphere
from covey.workflow.column_roles import find_coordinate_columns
from covey.workflow.naming import NOISE_NAME
from covey.workflow.table_selection import TableSelection

_MAX_CLASS_COUNT = 1000
_MAX_NEGATIVE_FRACTION = 0.05  # Small refunds are ignored while balancing.
_MAX_EVEN_DEVIATION = 0.05  # Of a cluster's total from the mean, as a fraction of the mean.


def select_with_constraints(
    table: Table,
    prepared: PreprocessedTable,
    request: FitRequest,
    config: RunConfig,
    full_row_count: int | None = None,
) -> TableSelection:
    """Cluster under the constraints of `config`.

    If `table` is a sample of `full_row_count` rows, `min_size` only guides the selection, and the
    pass over all rows verifies it.
    """
    limits = SizeLimits(config.min_size, config.max_size)
    if full_row_count is not None:
        _validate_chunked(config)
        min_size = limits.min_size and -(-limits.min_size * len(table) // full_row_count)
        selection = select_unconstrained(
            prepared.features, request, config.method, min_size, config.k_range
        )
        return TableSelection(selection, prepared, {})
    if config.balance_by is not None:
        amounts = _extract_amounts(table.columns[config.balance_by], prepared, config)
        limits = replace(limits, amounts=amounts.clip(0))
    if config.known_labels is not None:
        result = _select_with_known_labels(table, prepared, request, config, limits)
    elif config.contiguous:
        selection = _select_districts(table, prepared, request, config, limits)
        result = TableSelection(selection, prepared, {})
    else:
        selection = select_within_limits(
            prepared.features, request, config.method, limits, config.k_range
        )
        result = TableSelection(selection, prepared, {})
    if limits.amounts is None or result.selection.fit.k < 1:
        return result
    labels = result.selection.fit.labels
    totals = np.bincount(labels + 1, amounts)[1:]
    shares = totals / (totals.sum() or 1)
    is_even = np.abs(shares * len(shares) - 1).max() <= _MAX_EVEN_DEVIATION
    code = DiagnosticCode.EVEN_TOTALS if is_even else DiagnosticCode.UNEVEN_TOTALS
    arguments = (f"{shares.min():.2%}", f"{shares.max():.2%}")
    diagnostic = Diagnostic(code, config.balance_by, arguments=arguments)
    return result._replace(selection=_add_diagnostic(result.selection, diagnostic))


def _validate_chunked(config: RunConfig) -> None:
    names = ("max_size", "balance_by", "contiguous", "known_labels")
    if keywords := {name: value for name in names if (value := getattr(config, name))}:
        raise InputError(
            f"{format_options(keywords)} requires all rows in memory, but this table is read in "
            "chunks. Increase --memory and omit --dask, or cluster a subset of the rows."
        )


def _add_diagnostic(selection: Selection, diagnostic: Diagnostic) -> Selection:
    fit = selection.fit
    return replace(selection, fit=replace(fit, diagnostics=(*fit.diagnostics, diagnostic)))


def _extract_amounts(column: Column, prepared: PreprocessedTable, config: RunConfig) -> Floats:
    """Return each row's part of the total that profiles report. A missing value counts as 0."""
    if column.column_type != "number":
        raise InputError(
            f"--balance-by requires numbers, but {column.name!r} has type {column.column_type}."
        )
    values = column.values if column.transaction_sums is None else column.transaction_sums
    amounts = np.nan_to_num(values) * ~find_empty_rows(prepared.features)
    is_weight_column = find_name(str(config.table.row_weight), [column.name])
    if prepared.row_weights is not None and not is_weight_column:
        amounts *= prepared.row_weights
    positive_sum, negative_sum = amounts.clip(0).sum(), amounts.clip(max=0).sum()
    if not positive_sum:
        raise InputError(f"--balance-by requires a number above 0, but {column.name!r} has none.")
    if -negative_sum > _MAX_NEGATIVE_FRACTION * positive_sum:
        raise InputError(
            f"--balance-by requires negative values to cancel at most {_MAX_NEGATIVE_FRACTION:.0%} "
            f"of the positive ones, but in {column.name!r} they cancel "
            f"{-negative_sum / positive_sum:.0%}. Use a column of amounts, such as revenue."
        )
    return amounts


def _select_districts(
    table: Table,
    prepared: PreprocessedTable,
    request: FitRequest,
    config: RunConfig,
    limits: SizeLimits,
) -> Selection:
    from covey.methods.constrained.districts import DistrictData
    from covey.selection.constrained.districts import select_districts

    pair = find_coordinate_columns(table, config.table)
    if unused := [name for name in pair if not prepared.column_usage[name].used]:
        raise InputError(
            f"--contiguous requires the column {unused[0]!r}, which is not used: "
            f"{prepared.column_usage[unused[0]].why}."
        )
    columns = [table.columns[name] for name in pair]
    coordinates = np.column_stack([column.values for column in columns])
    if columns[0].column_type == "location":
        coordinates = to_unit_sphere(*np.radians(coordinates.T))
    feature_indices = np.flatnonzero(np.isin(prepared.number_sources, pair))
    data = DistrictData(prepared.features, feature_indices, coordinates, request.weights, limits)
    return select_districts(data, request, config.method, config.k_range)


def _select_with_known_labels(
    table: Table,
    prepared: PreprocessedTable,
    request: FitRequest,
    config: RunConfig,
    limits: SizeLimits,
) -> TableSelection:
    from covey.selection.constrained.known_labels import select_with_known_labels

    if config.contiguous or request.options.get("trace"):
        raise InputError("--known-labels cannot be combined with --contiguous or --steps.")
    column = table.columns[str(config.known_labels)]
    classes, labels = _extract_classes(column, prepared)
    guided = prepared
    if config.table.scale and request.metric == "euclidean":
        guided = _weight_by_classes(table, prepared, classes)
    selection = select_with_known_labels(
        guided.features, prepared.features, request, config.method, classes, limits, config.k_range
    )
    # The user asked for these labels as names, so only a likely personal name is withheld.
    header = column.name if may_be_person_header(column.name) else "category"
    is_shown = np.array(find_disclosable_labels(header, labels)) | (column.name in config.reveal)
    if not is_shown.all():
        option = format_options({"reveal": (column.name,)})
        diagnostic = Diagnostic(
            DiagnosticCode.WITHHELD_KNOWN_LABELS, column.name, int((~is_shown).sum()), 0, (option,)
        )
        selection = _add_diagnostic(selection, diagnostic)
    if not config.reveal_rows:
        sizes = np.bincount(selection.fit.labels)[: len(labels)]
        is_shown &= sizes >= get_min_disclosed_size(len(table))
    names = {
        index: f"{column.name} {label}" if label == NOISE_NAME else label
        for index, label in enumerate(labels)
        if is_shown[index]
    }
    return TableSelection(selection, guided, names)


def _extract_classes(column: Column, prepared: PreprocessedTable) -> tuple[Ints, list[str]]:
    """Return each row's class, or -1, and the label of each class."""
    if column.column_type not in ("category", "ordinal"):
        raise InputError(
            f"--known-labels requires labels, but {column.name!r} has type {column.column_type}."
        )
    codes, levels = np.where(find_empty_rows(prepared.features), -1, column.values), column.levels
    if column.parse_spec.is_checkbox:  # One label among blanks, which were read as "no".
        texts = column.get_texts()
        codes, levels = np.where(codes == 1, 0, -1), (texts[column.values.argmax()].strip(),)
    if "-1" in levels and set(levels) != {"-1", "1"}:  # As in scikit-learn.
        codes[codes == levels.index("-1")] = -1
    used_codes = np.unique(codes[codes >= 0])
    if not 1 <= len(used_codes) <= _MAX_CLASS_COUNT:
        raise InputError(
            f"--known-labels requires 1 to {_MAX_CLASS_COUNT:,} different labels on rows that have "
            f"values, but {column.name!r} has {len(used_codes):,}."
        )
    classes = np.where(codes >= 0, np.searchsorted(used_codes, codes), -1)
    return classes, [levels[code] for code in used_codes]


def _weight_by_classes(
    table: Table, prepared: PreprocessedTable, classes: Ints
) -> PreprocessedTable:
    """Return `prepared` with more weight on the features that separate the classes."""
    from covey.methods.constrained.label_spreading import compute_relevance

    preprocessor = prepared.preprocessor
    with threads.limit_blas_threads():  # Its rounding would otherwise depend on other threads.
        factors, start = compute_relevance(prepared.features, classes), 0
    for encoder in preprocessor.continuous_encoders:
        span = slice(start, start := start + encoder.feature_count)
        if isinstance(encoder, LocationEncoder | CyclicEncoder):  # Their axes share one scale.
            factors[span] = factors[span].mean()
    preprocessor = replace(
        preprocessor,
        number_weights=preprocessor.number_weights * factors[:start],
        number_fills=preprocessor.number_fills * np.sqrt(factors[:start]),
        code_weights=preprocessor.code_weights * factors[start:],
    )
    return replace(prepared, features=preprocessor.transform(table), preprocessor=preprocessor)
