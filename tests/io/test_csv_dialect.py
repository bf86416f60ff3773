import csv
import io
import random

import pytest

from covey.errors import InputError
from covey.io import csv_dialect
from covey.io.csv import read_delimited
from covey.io.csv_dialect import Quoting, detect_dialect, find_valid_length
from covey.io.options import TableOptions

# More rows than layout detection inspects.
LEADING_ROWS = "id,text\n" + "".join(f'{index},"row, {index}"\n' for index in range(200))


def is_accepted_by_strict_reader(text, separator, escapechar):
    lines = io.StringIO(text, newline="")
    settings = {"delimiter": separator, "escapechar": escapechar, "skipinitialspace": True}
    try:
        list(csv.reader(lines, strict=True, **settings))
    except csv.Error:
        return False
    return True


@pytest.mark.parametrize("separator", [",", "\t", "|", "§"])
@pytest.mark.parametrize(
    ("quoting", "escapechar"), [(Quoting.STANDARD, None), (Quoting.BACKSLASH, "\\")]
)
def test_scan_agrees_with_strict_csv_reader(separator, quoting, escapechar, monkeypatch):
    monkeypatch.setattr(csv_dialect, "_SCAN_BLOCK_BYTES", 128)
    rng = random.Random(0)
    tokens = ['"', '"', '""', separator, separator, "\n", "\r\n", " ", "a", "é", '\\"', "\\\\"]
    for _ in range(2000):
        # The prefix moves the random tokens across word and block boundaries.
        prefix = rng.choice(["", "a", '"']) + "x" * rng.choice([0, 58, 122, 250])
        text = prefix + "".join(rng.choices(tokens, k=rng.randint(1, 10)))
        data = text.encode()
        is_valid = find_valid_length(data, separator, quoting) == len(data)
        assert is_valid == is_accepted_by_strict_reader(text, separator, escapechar), text


@pytest.mark.parametrize(
    ("data", "quoting", "invalid_line"),
    [
        (b'a,b\n1,"x ""y"""\n2,5" nail\n', Quoting.STANDARD, None),
        (b'a,b\n1,"x\ny"\n2,"x \\"y\\""\n', Quoting.BACKSLASH, 4),
        (b'a,b\r\n1,"Good" one\r\n', Quoting.NONE, 2),
        (b'a,b\r1,x\r2,"unclosed\r', Quoting.NONE, 3),
    ],
)
def test_dialect_has_first_valid_quoting(data, quoting, invalid_line):
    dialect = detect_dialect(data, ",")
    assert (dialect.quoting, dialect.invalid_line) == (quoting, invalid_line)


def test_head_only_detection_ignores_truncated_cell():
    assert detect_dialect(b'a,b\n1,"x\n', ",", 4).quoting is Quoting.STANDARD


@pytest.mark.parametrize(("cell", "expected"), [('"a \\"b\\", c"', 'a "b", c'), ('"a" ', "a")])
def test_quoting_is_detected_after_leading_rows(cell, expected):
    table = read_delimited(f"{LEADING_ROWS}200,{cell}\n201,b\n".encode(), TableOptions())
    assert table.fetch_texts(1)[-3:] == ["row, 199", expected, "b"]


def test_unclosed_quote_error_names_line():
    rows = "".join(f"{index},row\n" for index in range(200))
    with pytest.raises(InputError, match="line 202 has an unclosed"):
        read_delimited(f'id,text\n{rows}200,"a, b\n201,c\n'.encode(), TableOptions())


@pytest.mark.parametrize("row_count", [3, 200])
@pytest.mark.parametrize("row", ['{0},"row, {0}"\n', '"{0}","row"\n'])
def test_unclosed_quote_among_quoted_rows_is_rejected(row, row_count):
    rows = "".join(map(row.format, range(row_count)))
    with pytest.raises(InputError, match=f"line {row_count + 2} has an unclosed"):
        read_delimited(f'id,text\n{rows}200,"a, b\n'.encode(), TableOptions())


@pytest.mark.parametrize("separator", [",", ", "])
def test_early_space_after_closing_quote_is_padding(separator):
    lines = [["text", "note"], ['"a" ', '"x"'], *[['"b"', '"y, z"']] * 5]
    table = read_delimited("\n".join(map(separator.join, lines)).encode(), TableOptions())
    assert table.names == ["text", "note"]
    assert [text.strip() for text in table.fetch_texts(0)] == ["a", *"bbbbb"]
    assert table.fetch_texts(1) == ["x", *["y, z"] * 5]
