"""The formats of a source table's cells, learned from a sample so that SQL can parse them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from math import isfinite

import numpy as np

from covey.errors import UnsupportedSqlError
from covey.explain.profiles import CategoricalProfile, Profile
from covey.explain.scoring_spec import MAX_ITEM_COUNT, ScoringSpec, SourceColumn
from covey.explain.sql_export import find_number_replacements
from covey.io.date_formats import detect_date_format, parse_month_name
from covey.io.text_normalization import (
    FALSE_TOKENS,
    TRUE_TOKENS,
    normalize_label,
    parse_finite_float,
)
from covey.persistence.model_record import ModelRecord
from covey.preprocessing.encoders import CategoricalEncoder, NumericEncoder
from covey.preprocessing.indicators import OptionEncoder
from covey.preprocessing.preprocessor import FittedPreprocessor
from covey.table.cycles import parse_cyclic_text
from covey.table.disclosure.digests import compute_digest
from covey.table.inference.multilabel import split_options
from covey.table.inference.parse_dates import detect_numeric_date_format
from covey.table.schema import Column, ParseSpec, Table
from covey.table.transactions.queries import list_line_fields
from covey.workflow.sql.cells import ITEM_PADDING
from covey.workflow.sql.labels import add_lookup
from covey.workflow.sql.source_sample import SourceSample

_BOOLEAN_TOKENS = TRUE_TOKENS | FALSE_TOKENS
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[-+:.0-9Z]*)?")
_WORD = re.compile(r"[^\W\d_]+")
_ENGLISH_MONTHS = (
    "january february march april may june july august september october november december"
)


def describe_columns(preprocessor: FittedPreprocessor, sample: SourceSample) -> list[SourceColumn]:
    """Describe the columns that `preprocessor` reads."""
    columns = []
    for spec in preprocessor.schema.parse_specs:
        column = _describe_format(spec, sample.get_heading(spec.name), sample.get_cells(spec.name))
        if _has_labels(spec):
            labels = _list_labels(sample, spec.name)
            column = _add_label_values(column, spec, preprocessor, labels)
        if spec.option_separator:
            cells = sample.table.columns[spec.name].levels
            max_count = max((cell.count(spec.option_separator) + 1 for cell in cells), default=1)
            column = replace(column, item_count=min(max_count + 2, MAX_ITEM_COUNT))
        columns.append(column)
    return columns


def describe_transaction_columns(table: Table, sample: SourceSample) -> list[SourceColumn]:
    """Describe the columns of the transactions, which `sample` holds, that `table` aggregates."""
    rfm_spec, purchases = table.schema.rfm_spec, table.purchases
    assert rfm_spec and purchases
    parsed = {f.column for f in list_line_fields(rfm_spec) if f.field_type in ("day", "number")}
    columns = {
        spec.name: _describe_format(
            spec, sample.get_heading(spec.name), sample.get_cells(spec.name) * (spec.name in parsed)
        )
        for spec in rfm_spec.parse_specs
    }
    for pivot in rfm_spec.pivots:
        variants = enumerate(purchases.list_label_variants(pivot))
        values = {text: float(index) for index, texts in variants for text in texts}
        columns[pivot.column] = add_lookup(columns[pivot.column], values, is_cased=False)
    return list(columns.values())


def list_disclosed_labels(
    sample: SourceSample, profiles: Sequence[Profile]
) -> dict[str, list[str]]:
    """Return, by column, the spellings of the labels that the report may also show."""
    table, disclosed = sample.table, {}
    is_quotable = {p.column: p.is_quotable for p in profiles if isinstance(p, CategoricalProfile)}
    for name in sample.names:
        column = table.columns[name]
        if not _has_labels(spec := column.parse_spec):
            continue
        labels = _list_labels(sample, name)
        if column.column_type in ("category", "multilabel"):
            levels = column.options.labels if column.options else column.levels
            shown = compress(levels, is_quotable.get(name, ()))
            keys = {*map(normalize_label, shown), *_BOOLEAN_TOKENS}
            labels = [label for label in labels if normalize_label(label) in keys]
        disclosed[name] = [_get_matched_text(label, spec) for label in labels]
    rfm_spec, purchases = table.schema.rfm_spec, table.purchases
    for pivot in rfm_spec.pivots if rfm_spec else ():
        for items in purchases.items if purchases and not pivot.is_reduced else ():
            if items.column == pivot.column:  # A label with its own share is in a heading.
                codes = items.find_disclosable(
                    range(len(items.labels))[: len(pivot.share_columns) - 1]
                )
                is_shown = np.isin(items.raw_codes, list(codes))
                disclosed.setdefault(pivot.column, []).extend(compress(items.raw_strings, is_shown))
    return disclosed


def build_default_spec(record: ModelRecord) -> ScoringSpec:
    """Describe the source from the model alone: an array, or a model that has no description."""
    preprocessor, schema = record.preprocessor, record.preprocessor.schema
    labels: dict[str, Sequence[str]] = {
        encoder.columns[0]: encoder.ordered_levels
        for encoder in preprocessor.continuous_encoders
        if isinstance(encoder, NumericEncoder)
    }
    for encoder in preprocessor.categorical_encoders:
        if not isinstance(encoder, CategoricalEncoder) or encoder.is_hashed:
            raise UnsupportedSqlError(
                "This model does not describe its labels for SQL. Fit it again with "
                "covey cluster --like."
            )
        labels[encoder.column] = _add_boolean_tokens(encoder.levels)

    def describe_column(spec: ParseSpec) -> SourceColumn:
        thousands, decimal = ".," if spec.decimal_separator == "," else ",."
        cells = [f"1{thousands}000{decimal}5 {spec.unit}"] * bool(spec.unit or decimal == ",")
        return _describe_format(spec, spec.name, cells * (spec.cell_format == "number"))

    columns = [
        _add_label_values(describe_column(spec), spec, preprocessor, labels.get(spec.name, ()))
        for spec in schema.parse_specs
    ]
    transaction_specs = schema.rfm_spec.parse_specs if schema.rfm_spec else ()
    transaction_columns = tuple(map(describe_column, transaction_specs))
    return ScoringSpec(tuple(columns), transaction_columns, False, None, record.agreement, 0)


def _has_labels(spec: ParseSpec) -> bool:
    return spec.cell_format == "words" or spec.column_type == "category"


def _add_boolean_tokens(labels: Sequence[str]) -> list[str]:
    """Add the other ways to write yes and no, since an engine may read them as booleans."""
    is_boolean = labels and set(map(normalize_label, labels)) <= _BOOLEAN_TOKENS
    return [*labels, *sorted(_BOOLEAN_TOKENS) * bool(is_boolean)]


def _list_labels(sample: SourceSample, name: str) -> list[str]:
    """Return the spellings of the column's labels, without its missing values."""
    column = sample.table.columns[name]
    spec = column.parse_spec
    if spec.option_separator:
        items = (split_options(cell, spec.option_separator) for cell in column.levels)
        return list(dict.fromkeys(item for cell_items in items for item in cell_items))
    if spec.column_type == "cyclic":
        return sample.get_cells(name)
    keys = dict.fromkeys(map(column.normalize_label, column.levels))
    spellings = [] if spec.is_checkbox or spec.cell_format == "number" else sample.get_cells(name)
    variants = (text for text in spellings if column.normalize_label(text) in keys)
    return _add_boolean_tokens(list(dict.fromkeys([*variants, *column.levels, *keys])))


def _get_matched_text(label: str, spec: ParseSpec) -> str:
    """Return what SQL sees of `label`, since it splits a cell even inside parentheses."""
    if not spec.option_separator:
        return label
    return label.partition(spec.option_separator)[0].strip(ITEM_PADDING)


def _add_label_values(
    column: SourceColumn, spec: ParseSpec, preprocessor: FittedPreprocessor, labels: Sequence[str]
) -> SourceColumn:
    """Add each label's code, rank, angle or option index. Pooled labels are left out."""
    encoders = [
        encoder
        for encoder in (*preprocessor.continuous_encoders, *preprocessor.categorical_encoders)
        if encoder.columns == (spec.name,)
    ]
    encoder, values = next(iter(encoders), None), list[float]()
    if isinstance(encoder, CategoricalEncoder):
        label_indices = np.arange(len(labels), dtype=np.int32)
        codes = encoder.transform(Column(spec, label_indices, 0, list, tuple(labels)))
        values = np.where(codes == len(encoder.levels), np.nan, codes).tolist()
    elif isinstance(encoder, OptionEncoder):
        indices = {e.option: i for i, e in enumerate(encoders) if isinstance(e, OptionEncoder)}
        keys = map(normalize_label, labels)
        values = [indices.get(key, indices.get(compute_digest(key), np.nan)) for key in keys]
    elif isinstance(encoder, NumericEncoder):
        ranks = {key: rank for rank, key in enumerate(encoder.ordered_levels)}
        values = [ranks.get(normalize_label(text, spec.case_sensitive), np.nan) for text in labels]
    elif spec.column_type == "cyclic":
        values = [parse_cyclic_text(text, spec.cycle) for text in labels]
    pairs = zip(labels, values, strict=False)
    by_text = {_get_matched_text(text, spec): value for text, value in pairs if isfinite(value)}
    return add_lookup(column, by_text, spec.case_sensitive)


def _describe_format(spec: ParseSpec, heading: str, cells: list[str]) -> SourceColumn:
    pairs, date_format = [], ""
    if spec.cell_format == "number":
        decimal = spec.decimal_separator or "."
        pairs = find_number_replacements(cells, decimal)[0]
    elif spec.cell_format == "date":
        date_format, pairs = _describe_dates(spec, cells)
    old_texts, new_texts = (tuple(pair[index] for pair in pairs) for index in (0, 1))
    return SourceColumn(spec.name, heading, old_texts, new_texts, date_format)


def _describe_dates(spec: ParseSpec, cells: list[str]) -> tuple[str, list[tuple[str, str]]]:
    """Return the commonest format other than ISO 8601, and the substitutions for its words."""
    numbers = np.array(sorted(filter(isfinite, map(parse_finite_float, cells))))
    if 2 * len(numbers) > len(cells):
        return detect_numeric_date_format(spec.name, numbers, required=True), []
    orders, words = Counter[str](), set[str]()
    for cell in cells:
        if _ISO_DATE.fullmatch(cell) or not (date_format := detect_date_format(cell)):
            continue
        matches = list(_WORD.finditer(cell))
        words.update(match[0] for match in matches)
        starts = {
            name[0]: span.start
            for name, span in date_format.spans.items()
            if name in ("day", "month", "year")
        }
        if date_format.month:
            starts["m"] = [match for match in matches if parse_month_name(match[0])][-1].start()
        order = "".join(sorted(starts, key=starts.__getitem__))
        orders[spec.date_order or "dmy" if date_format.has_ambiguous_order else order] += 1
    if not orders:
        return spec.date_order or "iso", []
    return orders.most_common(1)[0][0], _list_word_replacements(words)


def _list_word_replacements(words: Iterable[str]) -> list[tuple[str, str]]:
    """Replace each month name with its number, and remove other words."""
    # Both, since SQLite lowers only ASCII.
    words = {form for word in words for form in (word.lower(), word.encode().lower().decode())}
    english = _ENGLISH_MONTHS.split()
    for names in (english, [name[:3] for name in english]):
        if words.intersection(names) - {"may"}:  # A later table may have other months.
            words.update(names)
    ordered = sorted(words, key=lambda word: (-len(word), word))
    return [(word, f" {parse_month_name(word) or ''} ") for word in ordered]
