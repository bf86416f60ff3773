"""Classification of a column of words: category, ordinal, multilabel, cyclic, text or id."""

from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np

from covey.io.text_normalization import MISSING_TOKENS, normalize_label
from covey.table.cycles import PERIODS
from covey.table.inference import categories, cyclic_types, heuristics, multilabel
from covey.table.inference.batch_queries import BatchedQuery, DictionaryEncoding
from covey.table.inference.categories import CategoryCodes
from covey.table.inference.checkboxes import UNTICKED_TOKENS, build_checkbox_column
from covey.table.inference.context import InferenceContext
from covey.table.inference.literal_labels import apply_literal_labels, resolve_literal_labels
from covey.table.inference.pii import contains_pii
from covey.table.inference.rating_scales import is_nonresponse
from covey.table.schema import Column, ParseSpec
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_MAX_LEVELS = 20_000
_MAX_SCALE_LEVELS = 30


class LabelParser:
    """Builds the columns whose cells are labels."""

    def __init__(self, context: InferenceContext) -> None:
        self._context = context
        indices = filter(self._may_have_duplicates, context.find_columns_with_format("words"))
        self._query = BatchedQuery(
            context.raw_table, methodcaller("encode_dictionary"), indices, uses_kernel=True
        )

    def parse_column(self, index: int) -> Column:
        context, column_type = self._context, self._context.get_requested_type(index)
        training_spec = context.training_specs.get(context.raw_table.names[index])
        separator = _find_option_separator(context, index)
        if not (separator or self._may_have_duplicates(index)):
            return _build_label_column(context, index, None)
        encoding = self._query.pop_result(index)
        if training_spec and training_spec.is_checkbox:
            return _build_trained_checkbox_column(context, index, encoding)
        if separator:
            return _build_multilabel_column(context, index, encoding, separator)
        if column_type == "cyclic":
            return _build_named_cyclic_column(context, index, encoding, cycle="")
        return _build_label_column(context, index, encoding)

    def _may_have_duplicates(self, index: int) -> bool:
        """Return False if the sample shows that the cells are unique, so they need no counting."""
        sample = self._context.samples.texts[index]
        return (
            bool(self._context.get_requested_type(index))
            or len(sample) < 400
            or len(set(sample)) < 0.99 * len(sample)
        )


def _find_option_separator(context: InferenceContext, index: int) -> str:
    """Return the separator of a multilabel column, or "" for any other column."""
    name, sample = context.raw_table.names[index], context.samples.texts[index]
    if training_spec := context.training_specs.get(name):
        return training_spec.option_separator
    column_type, _, separator = context.requested_types.get(name, "").partition(":")
    if column_type == "multilabel":
        return multilabel.validate_separator(name, separator or multilabel.choose_separator(sample))
    is_inferred = not column_type and name not in context.raw_table.declared_orders
    return multilabel.detect_separator(sample) if is_inferred else ""


def _build_trained_checkbox_column(
    context: InferenceContext, index: int, encoding: DictionaryEncoding
) -> Column:
    unticked = MISSING_TOKENS | context.extra_missing_tokens | UNTICKED_TOKENS
    is_ticked = [normalize_label(text) not in unticked for text in encoding.raw_strings]
    raw_table = context.raw_table
    return build_checkbox_column(
        raw_table.names[index],
        np.array([*is_ticked, False])[encoding.codes],
        partial(raw_table.fetch_texts, index),
    )


def _build_multilabel_column(
    context: InferenceContext, index: int, encoding: DictionaryEncoding, separator: str
) -> Column:
    """Build a column whose levels are its distinct cells. A blank cell lists no option."""
    encoding = encoding.sort_strings()  # The codes must not depend on the row order.
    name, cells = context.raw_table.names[index], (*encoding.raw_strings, "")
    missing_tokens = MISSING_TOKENS | context.extra_missing_tokens | {"-99"}
    options = multilabel.build_option_sets(cells, [*encoding.counts, 0], separator, missing_tokens)
    counts = dict(zip(options.labels, options.row_counts, strict=True))
    if not context.get_requested_type(index) and contains_pii(name, counts):
        return context.build_string_column(index, "id", "an id or a name")
    codes = np.where(encoding.codes < 0, len(cells) - 1, encoding.codes).astype(np.int32)
    spec = ParseSpec(name, "multilabel", option_separator=separator)
    return replace(context.build_column(index, spec, codes, cells), options=options)


def _build_named_cyclic_column(
    context: InferenceContext, index: int, encoding: DictionaryEncoding, cycle: str
) -> Column:
    """Build a column of weekdays, months or compass points. A `cycle` of "" is looked up."""
    name = context.raw_table.names[index]
    if training_spec := context.training_specs.get(name):
        cycle = training_spec.cycle
    cycle = cycle or cyclic_types.detect_named_cycle(name, context.samples.texts[index], True)
    if not cycle:
        raise cyclic_types.build_unknown_period_error(name)
    values, unparsed_count = cyclic_types.parse_named_cells(encoding, cycle, context.missing_tokens)
    if unparsed_count:
        context.report_unparsed_cells(name, unparsed_count, not np.isnan(values).all(), cycle)
    spec = ParseSpec(name, "cyclic", cycle=cycle, period=PERIODS[cycle])
    return context.build_column(index, spec, values)


def _build_label_column(
    context: InferenceContext, index: int, encoding: DictionaryEncoding | None
) -> Column:
    name, row_count = context.raw_table.names[index], context.raw_table.row_count
    column_type, sample = context.get_requested_type(index), context.samples.texts[index]
    training_spec = context.training_specs.get(name)
    order_text = context.requested_types.get(name, "").partition(":")[2]
    requested_order = order_text.split("<") if order_text else []
    labels, counts, literal_labels = None, {}, None
    if encoding and (column_type or len(encoding.raw_strings) <= _MAX_LEVELS):
        labels, literal_labels = _encode_labels(context, name, encoding, requested_order)
        counts = dict(zip(labels.levels, labels.counts, strict=True))
        if not column_type and len(counts) < 2:
            reason = context.describe_constant(len(counts), sum(labels.counts) < row_count)
            return context.build_column(
                index, ParseSpec(name, "constant"), labels.codes, labels.levels, reason
            )
        if not column_type and (cycle := cyclic_types.detect_named_cycle(name, labels.levels)):
            return _build_named_cyclic_column(context, index, encoding, cycle)

    order: list[str] = []
    is_code = not column_type and heuristics.are_numeric_codes(name, sample)
    if labels and column_type != "category" and not training_spec and not is_code:
        order = _resolve_order(context, name, labels, requested_order, bool(column_type))
    inferred_type = column_type or heuristics.infer_string_type(name, sample, counts, row_count)
    # The answers of a scale recur even under a heading such as "feedback" or "manager".
    if order and len(order) <= _MAX_SCALE_LEVELS and 2 * len(counts) <= sum(counts.values()):
        inferred_type = "ordinal"
    if inferred_type == "text":
        return context.build_string_column(index, "text", "free text")
    if labels is None or (
        inferred_type == "id" and not (name in context.requested_columns and len(counts) <= 10)
    ):
        return context.build_string_column(index, "id", "an id or a name")

    masks_nonresponse = bool(order) and not any(map(is_nonresponse, order))
    if training_spec and training_spec.masks_nonresponse:
        masks_nonresponse, order = True, [x for x in labels.levels if not is_nonresponse(x)]
    context.diagnostics += labels.diagnostics
    if order or masks_nonresponse:
        answered_count, labels = sum(labels.counts), categories.reorder_levels(labels, order)
        if count := answered_count - int(np.count_nonzero(labels.codes >= 0)):
            context.diagnostics.append(Diagnostic(DiagnosticCode.NONRESPONSE, name, count))
    spec = ParseSpec(
        name,
        column_type or ("ordinal" if order else "category"),
        case_sensitive=labels.case_sensitive,
        literal_labels=literal_labels,
        masks_nonresponse=masks_nonresponse,
    )
    return context.build_column(index, spec, labels.codes, labels.levels)


def _encode_labels(
    context: InferenceContext, name: str, encoding: DictionaryEncoding, requested_order: list[str]
) -> tuple[CategoryCodes, tuple[str, ...]]:
    """Return the column's codes, and the missing tokens that are labels in it."""
    training_spec = context.training_specs.get(name)
    case_sensitive = (
        training_spec.case_sensitive
        if training_spec
        else categories.has_case_variants(requested_order)
        if requested_order
        else None
    )
    if training_spec and training_spec.cell_format == "number":
        raw_strings = [
            categories.normalize_numeric_level(text, training_spec.decimal_separator or ".")
            for text in encoding.raw_strings
        ]
        # Normalized, so that 007 matches 7 even if another cell is not numeric.
        encoding = replace(encoding, raw_strings=raw_strings)
    literal_labels = resolve_literal_labels(
        encoding.raw_strings, training_spec, context.extra_missing_tokens
    )
    encoding, missing_tokens = apply_literal_labels(encoding, literal_labels)
    missing_tokens |= context.extra_missing_tokens - {*map(normalize_label, literal_labels)}
    if training_spec:
        missing_tokens |= {f"{code:.15g}" for code in training_spec.sentinels}
    labels = categories.encode_categories(name, encoding, missing_tokens, case_sensitive)
    return labels, literal_labels


def _resolve_order(
    context: InferenceContext,
    name: str,
    labels: CategoryCodes,
    requested_order: list[str],
    is_required: bool,
) -> list[str]:
    """Return the ascending levels, without answers such as "Don't know", or [] if unordered."""
    if not requested_order and (declared_order := context.raw_table.declared_orders.get(name)):
        missing_tokens = MISSING_TOKENS | context.extra_missing_tokens
        order = [
            level
            for level in declared_order
            if normalize_label(level) not in missing_tokens and not is_nonresponse(level)
        ]
        return order if is_required or len(order) > 2 else []
    if is_required or len(labels.levels) <= _MAX_SCALE_LEVELS:
        answers = tuple(level for level in labels.levels if not is_nonresponse(level))
        labels = replace(labels, levels=answers)
    return categories.resolve_ordinal_order(name, labels, requested_order, is_required)
