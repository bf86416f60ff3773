"""The command on transactions. `--size 10` gives a million customers in 30 million lines."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Benchmark
from benchmarks.speed.command import COVEY_ARGUMENTS, run_python

LINES_PER_CUSTOMER, LINES_PER_ORDER = 30, 3
SEGMENT_COUNT, PRODUCT_COUNT = 5, 5000
_BATCH_LINES = 1_500_000


def write_transactions(path, customer_count, seed):
    """Write a CSV file in date order. A customer's segment is the number in their id, modulo 5."""
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(seed)
    list_prices = rng.lognormal(2, 0.6, PRODUCT_COUNT)
    customer_ids = pa.array([f"C{index:07}" for index in range(customer_count)])
    product_ids = pa.array([f"P{index:04}" for index in range(PRODUCT_COUNT)])
    departments = pa.array([f"Department {index}" for index in range(2 * SEGMENT_COUNT)])
    line_count = customer_count * LINES_PER_CUSTOMER
    with path.open("wb") as file:
        for start in range(0, line_count, _BATCH_LINES):
            lines = np.arange(start, min(start + _BATCH_LINES, line_count))
            size = len(lines)
            customers = rng.integers(0, customer_count, size // LINES_PER_ORDER)
            customers = customers.repeat(LINES_PER_ORDER)
            segments = customers % SEGMENT_COUNT
            tastes = np.where(
                rng.random(size) < 0.7, segments, rng.integers(0, SEGMENT_COUNT, size)
            )
            products = (
                rng.integers(0, PRODUCT_COUNT // SEGMENT_COUNT, size) * SEGMENT_COUNT + tastes
            )
            discounts = rng.choice([0, 0, 0.1, 0.3], size)
            quantities = 1 + rng.poisson(2 * (1 - discounts) ** (-0.5 * segments))
            columns = {
                "customer": customer_ids.take(customers),
                "order_id": lines // LINES_PER_ORDER,
                "date": np.datetime64("2024-01-01") + lines // LINES_PER_ORDER * 1095 // line_count,
                "sku": product_ids.take(products),
                "department": departments.take(products % len(departments)),
                "quantity": quantities,
                "amount": (quantities * list_prices[products] * (1 - discounts)).round(2),
                "discount": discounts,
            }
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)


class TransactionFile:
    def __init__(self, customer_count, size, seed):
        self.directory = TemporaryDirectory()
        self.file = Path(self.directory.name, "transactions.csv")
        self.out = Path(self.directory.name, "out")
        write_transactions(self.file, max(500, int(customer_count * size)), seed)


def run_pivot_command(column, data):
    arguments = ["cluster", data.file, "--per", "customer", "--pivot", column]
    return run_python(*COVEY_ARGUMENTS, *arguments, "--out", data.out, "--overwrite")


def score_segments(data, _):
    import pyarrow.csv

    from covey.metrics import adjusted_rand_score

    labels = pyarrow.csv.read_csv(data.out / "labels.csv")
    segments = [int(name[1:]) % SEGMENT_COUNT for name in labels["customer"].to_pylist()]
    score = adjusted_rand_score(segments, labels["cluster"].to_numpy())
    return f"k {json.loads((data.out / 'summary.json').read_text())['k']}, ARI {score:.2f}"


BENCHMARKS = [
    Benchmark(
        f"baskets: 100k customers in 3M lines, {description}",
        partial(TransactionFile, 100_000),
        {"covey": partial(run_pivot_command, column)},
        score_segments,
        0.01,
    )
    for column, description in [("sku", "5,000 products"), ("department", "10 departments")]
]
