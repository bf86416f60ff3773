"""Layout detection: find the title, header, unit, data and footer rows of a file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat, takewhile
from statistics import median

from covey.io.date_formats import looks_like_date
from covey.io.number_formats import detect_number_format
from covey.io.options import TableOptions
from covey.io.survey_headers import parse_survey_header
from covey.io.text_normalization import NUMERIC_MISSING_TOKENS
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

Row = Sequence[str]

HEAD_ROWS = 120
TAIL_ROWS = 12
_MAX_TITLE_ROWS = 40
_MAX_INSPECTED_COLUMNS = 200
_PLAIN_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]+)?")
TOTAL_WORDS = (  # Also used in DuckDB queries, so it must be valid RE2.
    "(?:grand ?|sub ?)?"
    "(?:totals?|totale|totaal|totalt|sum|summe|gesamt|insgesamt|gesamtergebnis|合计|合計|итого)"
)
_TOTAL = re.compile(rf"(?i)({TOTAL_WORDS}|average|mean)( général| general| geral| \(\d+\))?\W*")
_DIGITS = re.compile(r"\d+")
_NO_RESULT = re.compile(r"(?i)[<>] ?[a-z]+|b[dq]l|blq|not detected|pending")
_HORIZONTAL_RULE = re.compile(r"[-+=:| ]*[-=]{3}[-+=:| ]*")
# The end-of-data markers of PostgreSQL, DOS and the Gene Expression Omnibus.
_END_MARKER = re.compile(r"\\\.|\x1a|!\w+_end")
_COMMENT_PREFIX = re.compile(
    r"(?i)(sources?|notes?|generated|exported|printed|downloaded|last updated|data from|copyright"
    r"|end of|page \d|total)\b|[©*#`~]|\(?\d+ (rows|records)"
)


@dataclass(frozen=True)
class Layout:
    """The column names and the position of the data rows."""

    names: list[str]  # "" where a column has none.
    first_data_row: int
    has_header: bool
    diagnostics: list[Diagnostic]
    # True for chunks, which must all have the same columns.
    keep_empty_columns: bool = False
    header_row_index: int = 0
    header_cells: Row = ()  # That row, with the whitespace that `names` lacks.
    titles: Row = ()  # The question of each column, if a survey export has a row of them.

    @property
    def headings(self) -> list[str]:
        """The names, padded with whitespace as in the source."""
        pairs = zip(self.names, chain(self.header_cells, repeat("")), strict=False)
        return [cell if cell.strip() == name else name for name, cell in pairs]


def detect_layout(rows: Sequence[Row], options: TableOptions) -> Layout:
    """Detect the layout of a table from its leading `rows`."""
    source_rows, rows = rows, [[cell.strip() for cell in row] for row in rows]
    skip_rows = options.skip_rows or 0
    nonempty_indices = [index for index in range(skip_rows, len(rows)) if any(rows[index])]
    if not nonempty_indices:
        return Layout([], len(rows), False, [])
    nonempty_rows = [rows[index] for index in nonempty_indices]
    if False not in (options.header, options.survey_header) and (
        layout := _detect_survey_layout(nonempty_rows, nonempty_indices, options.skip_rows)
    ):
        return layout
    body = _BodyProfile(nonempty_rows[min(len(nonempty_rows) // 2, _MAX_TITLE_ROWS) :])
    title_count = 0
    if options.skip_rows is None:
        title_count = _count_title_rows(nonempty_rows[: _MAX_TITLE_ROWS + 1], body)
    first_row, *rows_below = nonempty_rows[title_count:]
    # The header of numpy.savetxt starts with a comment marker.
    if first_row[0] == "#" and len(first_row) == body.column_count + 1:
        first_row = first_row[1:]
    has_header = options.header
    if has_header is None:
        has_header = body.is_header(first_row, rows_below)
    if not has_header:  # Without a header, a sparse row may be data.
        title_count = len(list(takewhile(body.is_title, nonempty_rows[:title_count])))

    diagnostics = []
    if skipped_count := title_count + skip_rows:
        diagnostics.append(Diagnostic(DiagnosticCode.TITLE_ROWS, count=skipped_count))
    first_data_row, column_count = nonempty_indices[title_count], body.column_count
    if not has_header:
        diagnostics.append(Diagnostic(DiagnosticCode.NO_HEADER))
        names = [""] * max(map(len, nonempty_rows[title_count:]))
        return Layout(names, first_data_row, False, diagnostics)
    names, first_data_row = list(first_row), first_data_row + 1
    if title_count and len({*names} - {""}) < _count_nonempty(names):
        names = _merge_header_rows(nonempty_rows[title_count - 1], names) or names
    for index in nonempty_indices[title_count + 1 : title_count + 3]:
        if not body.is_subheader(rows[index]):
            break
        if index == first_data_row and (merged_names := _merge_header_rows(names, rows[index])):
            names = merged_names
        else:
            diagnostics.append(Diagnostic(DiagnosticCode.UNIT_ROW, first_row=index + 1))
        first_data_row = index + 1
    # R's write.table omits the heading of its column of unique row names.
    if (
        all(len(row) == len(names) + 1 for row in rows_below)
        and len({row[0] for row in rows_below}) == len(rows_below)
        and any(row[-1] for row in rows_below)
    ):
        names.insert(0, "")
    header_row_index = nonempty_indices[title_count]
    return Layout(
        names + [""] * (column_count - len(names)),
        first_data_row,
        True,
        diagnostics,
        header_row_index=header_row_index,
        header_cells=source_rows[header_row_index],
    )


def _detect_survey_layout(
    rows: Sequence[Row], row_indices: Sequence[int], skip_rows: int | None
) -> Layout | None:
    """Return the layout of a survey platform's export, whose non-empty `rows` may have a title."""
    titles = takewhile(lambda row: _count_nonempty(row) == 1, rows[:_MAX_TITLE_ROWS])
    title_count = len(list(titles)) if skip_rows is None else 0
    if not (header := parse_survey_header(rows[title_count : title_count + 3])):
        return None
    diagnostics = [header.build_diagnostic()]
    if skipped_count := title_count + (skip_rows or 0):
        diagnostics.insert(0, Diagnostic(DiagnosticCode.TITLE_ROWS, count=skipped_count))
    return Layout(
        header.names,
        row_indices[title_count + header.row_count - 1] + 1,
        True,
        diagnostics,
        header_row_index=row_indices[title_count],
        titles=header.titles,
    )


def count_footer_rows(tail: Sequence[Row], head: Sequence[Row]) -> tuple[int, list[Diagnostic]]:
    """Count the trailing total, comment and blank rows of `tail`, and return their diagnostics.

    `head` holds the first data rows, for comparison.
    """
    data_rows = [[cell.strip() for cell in row] for row in head if any(row)]
    body = _BodyProfile(data_rows[: max(1, len(data_rows) - 3)])
    rows = [[cell.strip() for cell in row] for row in tail]
    footer_row_count = nonempty_count = 0
    for index in reversed(range(len(rows))):
        if any(rows[index]):
            follows_blank_row = any(not any(row) for row in rows[max(0, index - 3) : index])
            if not (body.is_total(rows[index]) or body.is_comment(rows[index], follows_blank_row)):
                break
            nonempty_count += 1
            footer_row_count = len(rows) - index
    diagnostic = Diagnostic(DiagnosticCode.FOOTER_ROWS, count=nonempty_count)
    return footer_row_count, [diagnostic] if footer_row_count else []


def _merge_header_rows(upper_row: Row, names: Row) -> list[str] | None:
    """Return names such as "Sales Q2" if several `upper_row` headings span columns, else None."""
    heading_indices = [index for index, heading in enumerate(upper_row) if heading]
    has_span = any(
        name and not heading for heading, name in list(zip(upper_row, names, strict=False))[1:]
    )
    if (
        len(upper_row) != len(names)
        or len(heading_indices) < 2
        or not has_span
        or _is_horizontal_rule(names)
    ):
        return None
    filled_headings = list(upper_row)
    for index in range(1, len(filled_headings)):
        filled_headings[index] = filled_headings[index] or filled_headings[index - 1]
    return [
        f"{prefix} {name}".strip() if name and name != prefix else heading
        for prefix, heading, name in zip(filled_headings, upper_row, names, strict=True)
    ]


def _is_horizontal_rule(row: Row) -> bool:
    """Return whether `row` is a drawn line. Cells of a single + or - are data."""
    return _HORIZONTAL_RULE.fullmatch(" ".join(row)) is not None


def _count_title_rows(leading_rows: Sequence[Row], body: _BodyProfile) -> int:
    """Count the rows above the header: sparse rows, and headings that span several columns."""
    for index, row in enumerate(leading_rows[:-1]):
        is_sparse = _count_nonempty(row) < body.median_nonempty_count / 2 or body.is_comment(row)
        is_narrow = (
            len(row) < body.column_count - 1
            or _count_nonempty(row) == 2 < body.median_nonempty_count
        )
        # The row is a title if a fuller header follows, directly or after export metadata.
        following = leading_rows[
            index + 1 : index + (8 if is_narrow else 1 if body.is_data(row) else 2)
        ]
        fuller_rows = [
            candidate for candidate in following if len({*candidate, ""}) > len({*row, ""})
        ]
        if not is_sparse and not any(map(body.labels_typed_columns, fuller_rows)):
            return index
    return 0


def _count_nonempty(row: Row) -> int:
    return sum(map(bool, row))


def _classify_cell(cell: str) -> str:
    """Return "number", "measure", "date", "word", or "" for a missing value."""
    if cell.lower() in NUMERIC_MISSING_TOKENS:
        return ""
    if _PLAIN_NUMBER.fullmatch(cell):
        return "number"
    if looks_like_date(cell):
        return "date"
    if not (detect_number_format(cell, ".") or detect_number_format(cell, ",")):
        return "word"
    # "24h" may be the header of a column of numbers.
    return "measure" if cell[-1].isalpha() else "number"


class _BodyProfile:
    """Statistics of the data rows, against which other rows are classified.

    A typed column is one in which over 70% of the sampled cells are numbers, measures or dates.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows or [[]]
        self.column_count = Counter(map(len, self.rows)).most_common(1)[0][0]
        self.median_nonempty_count = median(map(_count_nonempty, self.rows))
        self.column_classes = {}  # The cell class of each typed column.
        for index in range(min(self.column_count, _MAX_INSPECTED_COLUMNS)):
            classes = Counter(
                _classify_cell(row[index]) for row in self.rows[-20:] if index < len(row)
            )
            del classes[""]
            for cell_class in ("number", "measure", "date"):
                if classes[cell_class] > 0.7 * classes.total():
                    self.column_classes[index] = cell_class

    def _count_matches(self, row: Row) -> tuple[int, int]:
        """Count the cells of `row` in typed columns that match their class, and that do not."""
        classes = [
            (_classify_cell(row[index]), cell_class)
            for index, cell_class in self.column_classes.items()
            if index < len(row)
        ]
        match_count = sum(actual == expected for actual, expected in classes)
        return match_count, sum(actual not in ("", expected) for actual, expected in classes)

    def _count_recurring(self, row: Row, candidate_rows: Sequence[Row]) -> int:
        """Count the cells of `row` that recur in the same column of a different row."""
        other_rows = [other_row for other_row in candidate_rows if list(other_row) != list(row)]
        return sum(
            any(
                index < len(other_row) and other_row[index].lower() == cell.lower()
                for other_row in other_rows
            )
            for index, cell in enumerate(row[:_MAX_INSPECTED_COLUMNS])
            if cell
        )

    def is_data(self, row: Row) -> bool:
        match_count, mismatch_count = self._count_matches(row)
        return match_count > mismatch_count

    def labels_typed_columns(self, row: Row) -> bool:
        match_count, mismatch_count = self._count_matches(row)
        return mismatch_count > 0 == match_count

    def is_header(self, row: Row, rows_below: Sequence[Row]) -> bool:
        if not rows_below:
            return not any(_classify_cell(cell) in ("number", "date") for cell in row)
        match_count, mismatch_count = self._count_matches(row)
        if mismatch_count >= max(match_count, 1) or len(row) == self.column_count - 1:
            return mismatch_count > 0 or not match_count
        if match_count:
            if (
                not row[0]
                and all(other_row[0] for other_row in rows_below)
                and len({*row}) == len(row) > 2
            ):
                return mismatch_count > 0 or _is_header_sequence(row[1:])
            numbers = [
                row[index]
                for index in self.column_classes
                if index < len(row) and _classify_cell(row[index]) == "number"
            ]
            following_rows = [
                [other_row[index] for index in self.column_classes if index < len(other_row)]
                for other_row in rows_below[:5]
            ]
            is_sequence = _is_header_sequence(numbers) or (
                len(numbers) > 5 and _is_header_sequence(numbers[1:])
            )
            # "0, 1" is a header above fractions, but a data row among integers.
            are_integers = all(cell.isdigit() for other_row in following_rows for cell in other_row)
            if are_integers and len(numbers) < 5 and numbers[:1] == ["0"]:
                return False
            return is_sequence and not any(map(_is_header_sequence, following_rows))
        is_verbose = any(len(cell.split()) > 5 and not cell.endswith("?") for cell in row)
        return (
            not (is_verbose and len(row) < 4)
            and self._count_recurring(row, rows_below) < _count_nonempty(row) / 2
        )

    def is_subheader(self, row: Row) -> bool:
        match_count, mismatch_count = self._count_matches(row)
        is_bracketed = all(cell[0] in "([-" for cell in row if cell)
        is_empty_unit_row = self.column_classes and not "".join(row).strip("-:= ")
        if _is_horizontal_rule(row) or is_empty_unit_row:
            return self.column_count > 1
        if (
            match_count
            or not mismatch_count
            or list(row) == list(self.rows[0])
            or self._is_record(row)
        ):
            return False
        nonmissing_cells = [
            cell if cell.lower() not in NUMERIC_MISSING_TOKENS else "" for cell in row
        ]
        unit_count = _count_nonempty(row) - row.count("-")  # A dash means no unit.
        return (
            mismatch_count > 1 or is_bracketed or unit_count == mismatch_count
        ) and not self._count_recurring(nonmissing_cells, self.rows)

    def _is_record(self, row: Row) -> bool:
        """Return whether a row without numbers has an id like the data's, or a lab non-result."""
        patterns = [_DIGITS.sub("0", cell) if _DIGITS.search(cell) else "" for cell in row]
        other_rows = [
            [_DIGITS.sub("0", cell) for cell in other_row] for other_row in self.rows[-20:]
        ]
        return any(map(_NO_RESULT.fullmatch, row)) or any(
            pattern and pattern == cell
            for other_row in other_rows
            for pattern, cell in zip(patterns[:_MAX_INSPECTED_COLUMNS], other_row, strict=False)
        )

    def is_title(self, row: Row) -> bool:
        is_single_word_cell = (
            _count_nonempty(row) == 1
            and self.median_nonempty_count > 3
            and _classify_cell(row[0]) == "word"
        )
        return self.is_comment(row) or (
            is_single_word_cell and not self._count_recurring(row, self.rows)
        )

    def is_total(self, row: Row) -> bool:
        labels = [cell if _TOTAL.fullmatch(cell) else "" for cell in row]
        word_count = sum(_classify_cell(cell) == "word" for cell in row[:_MAX_INSPECTED_COLUMNS])
        has_total_label = any(labels) and word_count == 1 and bool(self.column_classes)
        return has_total_label and not self._count_recurring(labels, self.rows)

    def is_comment(self, row: Row, follows_blank_row: bool = False) -> bool:
        """Return whether `row` is prose, a code fence or an end marker rather than data."""
        cells = [cell for cell in row if cell]
        if not cells or _classify_cell(cells[0]) != "word":
            return False
        if cells[0].startswith(("```", "~~~")) or (
            len(cells) == 1 and _END_MARKER.fullmatch(cells[0])
        ):
            return True
        if self.column_count == 1:
            return False
        if _is_horizontal_rule(cells):
            return True
        if cells[0] == "#" or cells[0].startswith("# "):
            return (
                len(row) != self.column_count + (cells[0] == "#") and len(row) != self.column_count
            )
        has_comment_prefix = (
            _COMMENT_PREFIX.match(cells[0])
            and len(cells) <= 2
            and len(cells) < self.median_nonempty_count
        )
        if has_comment_prefix and not any(
            _COMMENT_PREFIX.match(other_row[0]) for other_row in self.rows[:5] if other_row
        ):
            return True
        index = list(row).index(cells[0])
        is_prose = " " in cells[0] and (
            len(row) == 1 or follows_blank_row or index in self.column_classes
        )
        return len(cells) == 1 and is_prose


def _is_header_sequence(cells: Sequence[str]) -> bool:
    """Return whether the numbers are headings: years, 0 1 2 ..., or evenly spaced values."""
    if len(cells) < 2 or not all(re.fullmatch(r"\d{1,9}(\.0)?", cell) for cell in cells):
        return False
    values = [int(float(cell)) for cell in cells]
    differences = {after - before for before, after in pairwise(values)}
    are_years = (
        min(values) >= 1800 and max(values) <= 2100 and all(0 < abs(s) <= 10 for s in differences)
    )
    is_zero_based = values[0] == 0 and differences == {1}
    return (
        are_years
        or is_zero_based
        or (len(differences) == 1 and min(differences) > 0 and len(values) >= 5)
    )
