import pickle
from dataclasses import replace

import pytest

from covey.utils.diagnostics import Diagnostic, DiagnosticCode, DiagnosticSet, merge_across_columns

UNPARSED = Diagnostic(DiagnosticCode.UNPARSED_NUMBERS, "a", count=1, first_row=7)
NO_HEADER = Diagnostic(DiagnosticCode.NO_HEADER)


@pytest.mark.parametrize("code", DiagnosticCode)
def test_diagnostic_formats_and_pickles(code):
    diagnostic = Diagnostic(code, "{a}", 2, 3, arguments=("{0}",) * 5)
    assert str(diagnostic).startswith("{a}: ")
    assert pickle.loads(pickle.dumps(diagnostic)) == diagnostic


def test_set_sums_counts_and_keeps_first_row():
    later = replace(UNPARSED, count=1200, first_row=9001)
    first, second = (
        DiagnosticSet.from_diagnostics([item, NO_HEADER]) for item in (UNPARSED, later)
    )
    assert list(map(str, first + second)) == [
        "a: 1,201 cells with no number read as missing (see row 7).",
        str(NO_HEADER),
    ]
    assert later in first and replace(later, column="b") not in first


def test_merge_requires_four_columns():
    diagnostics = [replace(UNPARSED, column=name, count=ord(name)) for name in "abcd"]
    assert merge_across_columns(diagnostics[:3]) == diagnostics[:3]
    assert merge_across_columns(diagnostics) == [
        replace(diagnostics[0], other_columns=("b", "c", "d"))
    ]


def test_merge_keeps_different_arguments_separate():
    code = DiagnosticCode.SENTINEL_MASKED
    diagnostics = [Diagnostic(code, f"x{n}", 2, arguments=("9" * n,)) for n in range(2, 7)]
    assert merge_across_columns(diagnostics) == diagnostics


def test_sample_diagnostic_keeps_column_and_gains_prefix():
    assert str(replace(UNPARSED, is_from_sample=True)) == f"In the sample: {UNPARSED}"


@pytest.mark.parametrize(
    ("code", "count", "expected"),
    [
        (DiagnosticCode.RFM_RETURNS, 1, "1 row of returns reduces spend, and counts as"),
        (DiagnosticCode.RFM_RETURNS, 2, "2 rows of returns reduce spend, and count as"),
        (DiagnosticCode.RFM_RETURNS_ONLY, 1, "1 customer only returned goods, and has no"),
    ],
)
def test_verb_agrees_with_count(code, count, expected):
    assert str(Diagnostic(code, count=count)).startswith(expected)


def test_digit_in_column_name_is_not_a_sample_statistic():
    assert not Diagnostic(DiagnosticCode.SKEWED_COLUMNS, listed_columns=("q1",)).has_numbers
    assert not Diagnostic(DiagnosticCode.RFM_SUGGESTED, arguments=("id2",)).has_numbers
    assert UNPARSED.has_numbers
