"""Fitting of the encoders that yield category codes, such that each question counts once."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.io.options import TableOptions
from covey.io.text_normalization import FALSE_TOKENS, TRUE_TOKENS
from covey.preprocessing.encoders import CategoricalEncoder
from covey.preprocessing.indicators import OneHotEncoder, OptionEncoder, find_true_rows
from covey.table.schema import Column
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

CodeEncoder = CategoricalEncoder | OptionEncoder | OneHotEncoder

_MAX_POOLED_FRACTION = 0.5
_MIN_BLOCK_COLUMNS, _MIN_BLOCK_ROWS, _MAX_PROBED_ROWS = 3, 20, 1000
_MIN_EXPECTED_OVERLAP = 7  # Independent columns then never overlap with a probability of 0.001.
_MIN_SHARED_FRACTION, _MIN_SHARED_ROWS = 0.05, 10
_SKIP_LABEL = re.compile(r"(no|not) \w.+")


class CodeEncoders(NamedTuple):
    encoders: tuple[CodeEncoder, ...]
    exclusions: dict[str, str]  # The reason for each column whose labels are too rare to use.
    diagnostics: list[Diagnostic]


def fit_code_encoders(
    columns: Sequence[Column], options: TableOptions, weights: Floats | None, is_verbatim: bool
) -> CodeEncoders:
    """Fit the category and multilabel `columns`. If `is_verbatim`, nothing is pooled or merged."""
    encoders: list[CodeEncoder] = []
    exclusions, diagnostics = {}, []
    requested = {*options.columns, *options.weights, *options.kinds}
    blocks = [] if is_verbatim else list(find_one_hot_blocks(columns))
    block_by_name = {column.name: block for block in blocks for column in block}
    for column in columns:
        name = column.name
        if block := block_by_name.get(name):
            if column is block[0]:
                encoders.append(one_hot := OneHotEncoder.fit(block, weights))
                code = DiagnosticCode.ONE_HOT_BLOCK
                diagnostics.append(Diagnostic(code, listed_columns=one_hot.columns))
        elif column.column_type == "multilabel":
            encoders += (fitted := OptionEncoder.fit(column, weights))
            option_count = sum(map(bool, column.get_options().labels))
            if not fitted:
                exclusions[name] = f"{option_count:,} options, all of them rare"
            elif rare_count := option_count - len(fitted):
                diagnostics.append(Diagnostic(DiagnosticCode.RARE_OPTIONS, name, rare_count))
        elif column.column_type == "category":
            encoder = CategoricalEncoder.fit(column, weights, pool_rare=not is_verbatim)
            is_mostly_rare = encoder.pooled_fraction > _MAX_POOLED_FRACTION
            if not encoder.levels or (is_mostly_rare and name not in requested):
                exclusions[name] = f"{len(column.levels):,} categories, most of them rare"
                continue
            encoders.append(encoder)
            if (rare_count := len(column.levels) - len(encoder.levels)) > 1:
                diagnostics.append(Diagnostic(DiagnosticCode.POOLED_LEVELS, name, rare_count))
    if not is_verbatim:
        diagnostics += _exclude_shared_levels(encoders, {c.name: c for c in columns})
    return CodeEncoders(tuple(encoders), exclusions, diagnostics)


def find_one_hot_blocks(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """Yield the runs of adjacent yes-or-no columns that together encode one category."""
    start = 0
    while start < len(columns):
        if not _is_boolean(columns[start]):
            start += 1
            continue
        # The first rows rule out most runs.
        run = _take_exclusive_run(columns, start, len(columns), slice(_MAX_PROBED_ROWS))
        if len(run) >= _MIN_BLOCK_COLUMNS:
            run = _take_exclusive_run(columns, start, start + len(run), slice(None))
        if block := _select_block(run):
            yield block
        start += len(block) or 1


def _take_exclusive_run(
    columns: Sequence[Column], start: int, stop: int, rows: slice
) -> list[Column]:
    """Return the columns from `start` on, for as long as no row of `rows` has two yeses."""
    run, is_taken = [], np.zeros(1, bool)
    for column in map(columns.__getitem__, range(start, stop)):
        if not _is_boolean(column) or (is_taken & (is_true := find_true_rows(column, rows))).any():
            break
        run.append(column)
        is_taken = is_taken | is_true
    return run


def _is_boolean(column: Column) -> bool:
    if column.column_type != "category" or len(column.levels) != 2:
        return False
    keys = {column.normalize_label(level).lower() for level in column.levels}
    return bool(keys & TRUE_TOKENS and keys & FALSE_TOKENS)


def _select_block(run: list[Column]) -> list[Column]:
    """Return the leading columns of an exclusive `run` that are not exclusive by chance."""
    if len(run) < _MIN_BLOCK_COLUMNS or (row_count := len(run[0].values)) < _MIN_BLOCK_ROWS:
        return []
    counts = np.array([np.count_nonzero(find_true_rows(column)) for column in run])
    if counts.sum() == row_count - min(column.missing_count for column in run):
        return run
    # With a reference level dropped or a question skipped, the headings must agree too.
    names = [column.name for column in run]
    prefixes = [names[0][: match.end()] for match in re.finditer(r"[\W_]", names[0])]
    prefixes = [x for x in prefixes if all(n.startswith(x) for n in names[:_MIN_BLOCK_COLUMNS])]
    if not prefixes:
        return []
    size = next((i for i, name in enumerate(names) if not name.startswith(prefixes[-1])), len(run))
    expected_overlap = (counts[:size].sum() ** 2 - counts[:size] @ counts[:size]) / (2 * row_count)
    return run[:size] if expected_overlap >= _MIN_EXPECTED_OVERLAP else []


def _exclude_shared_levels(
    encoders: list[CodeEncoder], columns: dict[str, Column]
) -> list[Diagnostic]:
    """Exclude a level that several questions repeat for the same rows from all but one, in place.

    Skip logic produces such levels: "No internet service" under each question about the internet.
    The question that causes the skip is separate. If it alone marked the rows, they would be no
    further from the others than one more answer to it, although they skip a whole block.
    """
    diagnostics = []
    for group in _group_levels_by_rows(encoders, columns):
        keys = [key for _, key, _ in group]
        skipped = [
            level
            for level, key in zip(group, keys, strict=True)
            if keys.count(key) > 1 or _SKIP_LABEL.fullmatch(key)
        ]
        names = []
        for index, key, is_separable in skipped[1:]:
            encoder = encoders[index]
            assert isinstance(encoder, CategoricalEncoder)
            if is_separable:
                encoders[index] = encoder.exclude_level(key)
                names.append(encoder.column)
        if names:
            listed = (encoders[skipped[0][0]].column, *names)
            diagnostics.append(Diagnostic(DiagnosticCode.SHARED_LEVEL, listed_columns=listed))
    return diagnostics


def _group_levels_by_rows(
    encoders: Sequence[CodeEncoder], columns: dict[str, Column]
) -> list[list[tuple[int, str, bool]]]:
    """Group the frequent levels that mark equal sets of rows.

    A level is its encoder's index, its label, and whether it is the only shared one of 3 or more.
    """
    categorical = {i: e for i, e in enumerate(encoders) if isinstance(e, CategoricalEncoder)}
    if not any(len(encoder.levels) > 2 for encoder in categorical.values()):
        return []
    by_frequency = defaultdict(list)
    for index, encoder in categorical.items():
        column = columns[encoder.column]
        counts = column.level_counts
        min_count = max(_MIN_SHARED_ROWS, _MIN_SHARED_FRACTION * len(column.values))
        for code in np.flatnonzero(counts >= min_count).tolist():
            by_frequency[counts[code]].append((index, column, code))
    groups = defaultdict(list)
    for candidates in by_frequency.values():
        for index, column, code in candidates if len(candidates) > 1 else ():
            if (key := column.normalize_label(column.levels[code])) in categorical[index].levels:
                groups[np.packbits(column.values == code).tobytes()].append((index, key))
    shared = [group for group in groups.values() if len(group) > 1]
    shared_counts = np.bincount([i for group in shared for i, _ in group] or [0])
    return [
        [(i, key, shared_counts[i] == 1 and len(categorical[i].levels) > 2) for i, key in group]
        for group in shared
    ]
