"""Fuzz the reading, type inference, preprocessing and writing of tables.

    python -m tests.fuzz.tables --seconds 180
    python -m tests.fuzz.tables --seed 41 --seconds 0    # repeat one case
    python -m tests.fuzz.tables --packed                 # use wide-table storage for every table

Each seed generates a table with known column types and values, and saves it in a random format. It
must read back unchanged, both whole and in chunks. The file is then corrupted, and must be either
read and preprocessed or rejected with an InputError. So must tables of irregular cells.
"""

import argparse
import bz2
import csv
import gzip
import io
import json
import lzma
import random
import re
import time
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xlsxwriter

from covey.errors import InputError
from covey.io import cell_kernels, chunks, text_cells
from covey.io.chunk_sampling import find_table_files, plan_chunks, sample_chunks
from covey.io.options import COLUMN_TYPES, TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table
from covey.table.write import write_labels

EPOCH = datetime(1970, 1, 1)
MISSING_TOKENS = ["", "", "NA", "NULL", "\\N", "n/a", "?", "-", "#N/A"]
NAMES = [
    "größe",
    "a b",
    "x,y",
    'the "best"',
    "Δt",
    "it's",
    "q;r",
    "rate (%)",
    "select",
    "c0",
    "w|z",
]
LABELS = ["web", "Köln", "by post", "a,b", 'say "hi"', "x;y", "two\nlines", "#top", "it's", "née"]
NUMBER_TEMPLATES = ["{}", "{}", "{}", "${}", "{} €", "{}%", "{} kg", "CHF {}", " {} ", "{} mg/dL"]
DATE_FORMATS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%B %d, %Y",
    "%d%b%Y",
    "%Y/%m/%d",
]
TIME_FORMATS = ["", "", " %H:%M:%S", " %I:%M:%S %p", "T%H:%M:%SZ"]
CORRUPTION_BYTES = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"-",
    b"e999",
    b"e308",
    b"9" * 30,
    b" ",
    b"\t",
    b".",
]
# Separated by "|". Each "d" is replaced with a random digit.
IRREGULAR_PATTERNS = (
    "|NA|x|d|d|dd|dd.d|-dd.dd|d,ddd|d.ddd|dd,d|$dd|dd%|0.dd|ddk|dd kg|<d|(dd)|$-|inf|1e30d|"
    "-1e30d|1e-3dd|dddddddddddddddddddd|-999|0dddd|20dd-0d-1d|20dd-0d-1d 1d:dd|1d/0d/20dd|"
    "dd.dd.dd|d Mai 20dd|0000-01-01|9999-12-31|202d0d1d|4dddd|1d:dd|=d+d|low|high|d-dd|dd+|"
    "Maria Zd|ad@b.org|Total|\uff11d|\0d| d |a\nd|we met at d and left|\u0663d|d\u00b2"
)
IRREGULAR_NAMES = [
    "x",
    "id",
    "date",
    "amount",
    "price",
    "quantity",
    "lat",
    "lon",
    "region",
    "rating",
]


@dataclass
class GeneratedColumn:
    name: str
    column_type: str
    values: list  # None is a missing value.
    texts: list[str]  # The cells as written to a text file.


def generate_numbers(rng, row_count, decimal):
    decimal_places, magnitude = rng.choice([0, 1, 2, 4]), 10 ** rng.randint(3, 7)
    values = [
        round(rng.uniform(-magnitude / 4, magnitude), decimal_places) + 0.0
        for _ in range(row_count)
    ]
    # Disambiguates the decimal separator.
    values[0] = 1234567.0 if not decimal_places else round(12.3456, decimal_places)
    thousands = rng.choice(["", "", ",."[decimal == ","], " ", "\u00a0", "'"])
    template, negative_template = (
        rng.choice(NUMBER_TEMPLATES),
        rng.choice(["-{}", "-{}", "({})", "{}-", "\u2212{}"]),
    )
    negative_template = "-{}" if template[-1].isalpha() else negative_template

    def format_value(value):
        digits = f"{abs(value):_.{decimal_places}f}".replace(".", decimal).replace("_", thousands)
        text = template.format(digits)
        return negative_template.format(text.strip()) if value < 0 else text

    return "number", values, list(map(format_value, values))


def generate_dates(rng, row_count, date_format):
    time_format = rng.choice(TIME_FORMATS)
    step = timedelta(seconds=1) if time_format else timedelta(days=1)
    span = timedelta(days=9000) // step
    values = [datetime(1999, 1, 1) + rng.randrange(span) * step for _ in range(row_count)]
    values[0] = datetime(2020, 3, 25)  # Disambiguates the day and month order.
    return "date", values, [value.strftime(date_format + time_format) for value in values]


def generate_labels(rng, row_count, _):
    labels = rng.sample(LABELS, rng.randint(2, 4))
    values = labels + rng.choices(labels, k=row_count - len(labels))
    return "category", values, values


def generate_table(rng, decimal):
    row_count = rng.choice([15, 40, 130, 130, 700])
    generators = [
        (generate_numbers, decimal),
        (generate_dates, rng.choice(DATE_FORMATS)),
        (generate_labels, None),
    ]
    selected = [generators[0], *rng.choices(generators, k=rng.randint(1, 5))]
    rng.shuffle(selected)
    table = []
    for name, (generate, style) in zip(rng.sample(NAMES, len(selected)), selected, strict=True):
        column_type, values, texts = generate(rng, row_count, style)
        column, missing_token, missing_level = (
            GeneratedColumn(name, column_type, values, list(texts)),
            rng.choice(MISSING_TOKENS),
            rng.random(),
        )
        for row in range(4, row_count):
            # The first column is complete, since empty rows are skipped.
            if table and rng.random() < missing_level - 0.6:
                column.values[row], column.texts[row] = None, missing_token
        table.append(column)
    return table


def write_csv(rng, table, path):
    """Write a random dialect, title and footer. Return the options needed to read the file."""
    rows = [
        [column.name for column in table],
        *zip(*(column.texts for column in table), strict=True),
    ]
    if rng.random() < 0.2:
        rows = [["Sales by quarter"], [], *rows]
    if rng.random() < 0.2:
        rows += [[], ["Source: the sales office"]]
    csv.writer(
        text := io.StringIO(),
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(rows)
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "gb18030"])
    compress = rng.choice([bytes, bytes, bytes, gzip.compress, bz2.compress, lzma.compress])
    path.write_bytes(compress(text.getvalue().encode(encoding)))
    # A few non-ASCII characters are too few to detect a legacy encoding.
    return {"encoding": encoding} if encoding == "gb18030" else {}


def write_workbook(table, path):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as workbook:
        sheet = workbook.add_worksheet()
        for index, column in enumerate(table):
            sheet.write_column(0, index, [column.name, *column.values])


def create_source(rng, table, path):
    """Return a random source format, the table in that format, and its reading options."""
    columns = {column.name: column.values for column in table}
    source_format = rng.choice(["text"] * 8 + ["xlsx", "parquet", "json", "frame", "frame", "rows"])
    if source_format == "text":
        return source_format, path, write_csv(rng, table, path)
    if source_format == "frame":
        return source_format, rng.choice([pd.DataFrame, pl.DataFrame, pa.table, dict])(columns), {}
    rows = list(zip(*columns.values(), strict=True))
    if source_format == "rows":
        return source_format, np.array([list(columns), *rows], object), {}
    if source_format == "xlsx":
        write_workbook(table, path)
    elif source_format == "parquet":
        pl.DataFrame(columns).write_parquet(path)
    else:
        records = (dict(zip(columns, row, strict=True)) for row in rows)
        path.write_text("\n".join(json.dumps(record, default=str) for record in records))
    return source_format, path, {}


def assert_table_matches(loaded, table):
    assert list(loaded.columns) == [column.name for column in table]
    assert len(loaded) == len(table[0].values)
    for expected, column in zip(table, loaded.columns.values(), strict=True):
        assert column.column_type == expected.column_type, expected.name
        assert column.missing_count == expected.values.count(None), expected.name
        if expected.column_type == "category":
            labels = [[*column.levels, None][code] for code in column.values]
            assert labels == [value and value.replace("\n", " ") for value in expected.values]
        elif expected.column_type == "date":
            days = [value and (value - EPOCH) / timedelta(days=1) for value in expected.values]
            np.testing.assert_allclose(column.values, np.array(days, float), rtol=0, atol=1e-7)
        else:
            np.testing.assert_array_equal(column.values, np.array(expected.values, float))


def assert_preprocesses(loaded, options):
    """Assert that features are finite except at missing values, and return the result."""
    preprocessed = preprocess_table(loaded, options)
    features, sources = preprocessed.features, preprocessed.number_sources
    assert len(features) == len(loaded) and not np.isinf(features.numbers).any()
    for name, values in zip(sources, features.numbers.T, strict=True):
        if loaded.columns[name].column_type in ("number", "date"):
            assert np.isnan(values).sum() == loaded.columns[name].missing_count, name
    assert np.isfinite(features.embedded).all()
    return preprocessed


def round_trip_labels(loaded, path):
    write_labels(loaded, {"cluster": np.arange(len(loaded))}, path)
    with path.open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    assert [int(row[-1]) for row in rows] == list(range(len(loaded)))
    return [row[:-1] for row in rows]


def corrupt_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 3, 20])):
        index = rng.randrange(min(len(data), rng.choice([60, 10**9])) + 1)
        data[index : index + rng.choice([0, 0, 1, 30])] = rng.choice([b"", *CORRUPTION_BYTES])
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.15 else data


def check_round_trip(seed, directory):
    rng, path, labels_path = random.Random(seed), directory / "table", directory / "labels.csv"
    table = generate_table(rng, rng.choice(".,"))
    source_format, source, keywords = create_source(rng, table, path)
    options = TableOptions(**keywords)
    loaded = load_table(source, options)
    assert_table_matches(loaded, table)
    preprocessed = assert_preprocesses(loaded, options)
    transformed = preprocessed.preprocessor.transform(
        load_table(source, options, preprocessed.preprocessor.schema)
    )
    np.testing.assert_allclose(transformed.numbers, preprocessed.features.numbers)
    np.testing.assert_array_equal(transformed.codes, preprocessed.features.codes)
    rows = round_trip_labels(loaded, labels_path)
    if source_format == "text":  # Cells that a spreadsheet would evaluate get an apostrophe.
        cells = [[cell.removeprefix("'").strip() for cell in row] for row in rows]
        assert cells == [
            [column.texts[index].strip() for column in table] for index in range(len(rows))
        ]
    if source_format in ("text", "parquet") and find_table_files(path) and len(loaded) < 200:
        with patch.object(chunks, "CHUNK_BYTES", rng.randint(400, 4000)):
            assert_table_matches(
                load_table(sample_chunks(plan_chunks([path], options)).raw_table), table
            )
    if source is path:
        path.write_bytes(corrupt_bytes(rng, path.read_bytes()))
        try:
            round_trip_labels(loaded := load_table(path, options), labels_path)
            assert_preprocesses(loaded, options)
        except InputError as error:
            assert len(str(error)) > 10


def generate_irregular_column(rng, row_count):
    """Generate cells from a few patterns, with random digits."""
    patterns = rng.sample(IRREGULAR_PATTERNS.split("|"), rng.choice([1, 1, 2, 5]))
    weights = [rng.random() ** 3 for _ in patterns]
    sampled = rng.choices(patterns, weights, k=row_count)
    return [re.sub("d", lambda _: rng.choice("0112359"), pattern) for pattern in sampled]


def check_irregular_cells(seed, directory):
    """Check that irregular cells are rejected, or preprocessed and written back unchanged."""
    rng, row_count = random.Random(seed), random.Random(seed).choice([1, 2, 5, 40, 90])
    names = rng.sample(IRREGULAR_NAMES, rng.randint(1, 5))
    columns = {name: generate_irregular_column(rng, row_count) for name in names}
    choices = {
        "kinds": {rng.choice(names): rng.choice(COLUMN_TYPES)},
        "per": names[0],
        "row_weight": names[-1],
        "metric": rng.choice(["cosine", "gower", "hamming", "haversine"]),
        "scale": False,
        "decimal": rng.choice(".,"),
        "day_first": rng.random() < 0.5,
        "missing": ("1", "x"),
    }
    options = TableOptions(**dict(rng.sample(sorted(choices.items()), rng.choice([0, 0, 1, 2]))))
    with suppress(InputError):
        loaded = load_table(columns, options)
        written = round_trip_labels(loaded, directory / "labels.csv")
        if not options.per:
            cells = [[cell.removeprefix("'") for cell in row] for row in written]
            assert cells == list(map(list, zip(*columns.values(), strict=True)))
        preprocessed = assert_preprocesses(loaded, options)
        transformed = preprocessed.preprocessor.transform(
            load_table(columns, options, preprocessed.preprocessor.schema)
        )
        np.testing.assert_allclose(transformed.numbers, preprocessed.features.numbers)
        # A word in a numeric category was missing in training, and is now an unseen label.
        is_present = preprocessed.features.codes >= 0
        np.testing.assert_array_equal(
            transformed.codes[is_present], preprocessed.features.codes[is_present]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--compiled", action="store_true", help="read every table as a large one, in many blocks"
    )
    arguments = parser.parse_args()
    if arguments.compiled:
        cell_kernels.MAX_INTERPRETED_BYTES, text_cells.BLOCK_BYTES = -1, 256
    warnings.simplefilter("error", RuntimeWarning)
    seed, failure_count, deadline = arguments.seed, 0, time.monotonic() + arguments.seconds
    with TemporaryDirectory() as directory:
        while seed == arguments.seed or time.monotonic() < deadline:
            try:
                check_round_trip(seed, Path(directory))
                for irregular_seed in range(3 * seed, 3 * seed + 3):
                    check_irregular_cells(irregular_seed, Path(directory))
            except Exception:
                failure_count += 1
                print(f"seed {seed}: {traceback.format_exc(limit=-3)}", flush=True)
            seed += 1
    print(f"{seed - arguments.seed:,} seeds, {failure_count:,} failed")
    return failure_count > 0


if __name__ == "__main__":
    raise SystemExit(main())
