"""The multi-row headers that Qualtrics and SurveyMonkey export."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_QUALTRICS_FIELDS = {
    "StartDate": "Start Date",
    "EndDate": "End Date",
    "RecordedDate": "Recorded Date",
    "ResponseId": "Response ID",
    "V1": "ResponseID",  # The legacy format.
}
_IMPORT_ID = re.compile(r"""\{\W?ImportId\W""")
_SURVEYMONKEY_FIELDS = {"respondentid", "collectorid"}
_SURVEYMONKEY_PLACEHOLDERS = {"Response", "Open-Ended Response"}


class SurveyHeader(NamedTuple):
    platform: str
    row_count: int
    names: list[str]
    titles: list[str]  # The question of each column, or "" if its name says as much.

    def build_diagnostic(self) -> Diagnostic:
        code = DiagnosticCode.SURVEY_EXPORT
        return Diagnostic(code, count=self.row_count, arguments=(self.platform,))


def parse_survey_header(rows: Sequence[Sequence[str]]) -> SurveyHeader | None:
    """Return the header that the first of the non-empty, stripped `rows` form, if any."""
    if len(rows) < 2:
        return None
    first, second, *others = ([*row, *[""] * (len(rows[0]) - len(row))] for row in rows[:3])
    if len(second) > len(first):
        return None
    return _parse_qualtrics(first, second, others[0] if others else []) or _parse_surveymonkey(
        first, second
    )


def _parse_qualtrics(ids: list[str], questions: list[str], third: list[str]) -> SurveyHeader | None:
    """Parse a row of ids, a row of questions, and in CSV a row of JSON import ids."""
    if _IMPORT_ID.match(questions[0]):  # The questions were deleted.
        return SurveyHeader("Qualtrics", 2, ids, [""] * len(ids))
    has_import_ids = bool(third and _IMPORT_ID.match(third[0]))
    pairs = list(zip(ids, questions, strict=True))
    if not has_import_ids and not _QUALTRICS_FIELDS.items() & pairs:
        return None
    names = [text if re.fullmatch(r"V\d+", name) and text else name for name, text in pairs]
    titles = [
        "" if text.replace(" ", "").lower() == name.replace(" ", "").lower() else text
        for name, text in zip(names, questions, strict=True)
    ]
    return SurveyHeader("Qualtrics", 2 + has_import_ids, names, titles)


def _parse_surveymonkey(questions: list[str], items: list[str]) -> SurveyHeader | None:
    """Parse a row of questions, each above the first of its columns, and a row of their items."""
    has_id = re.sub(r"[ _]", "", questions[0]).lower() in _SURVEYMONKEY_FIELDS and not items[0]
    has_placeholder = not _SURVEYMONKEY_PLACEHOLDERS.isdisjoint(items)
    has_spans = "" in questions[1:] and bool(questions[0])
    if (
        sum([has_id, has_placeholder, has_spans or not any(items[:2])]) < 2
        or items[0] == questions[0]
    ):
        return None
    names, question = [], ""
    for heading, item in zip(questions, items, strict=True):
        question = heading or question
        is_item = item and item not in _SURVEYMONKEY_PLACEHOLDERS
        names.append(f"{question} - {item}" if is_item else heading)
    return SurveyHeader("SurveyMonkey", 2, names, [""] * len(names))
