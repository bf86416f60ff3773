"""The shapes suite and eight real tables with classes, read in place."""

import numpy as np
import pandas as pd

from benchmarks.data import SHARED_DATA
from benchmarks.quality.case import Case, build_shape_case

# File, position of the class column, positions of id columns, whether there is a header.
_TABLES = [
    ("penguins.csv", 0, [], True),
    ("wdbc.csv", 1, [0], True),
    ("hcvdat0.csv", 13, [0], True),
    ("processed.cleveland.data", 13, [], True),
    ("house-votes-84.data", 0, [], False),
    ("zoo.data", 17, [0], False),
    ("mushroom.data", 0, [], True),
    ("wholesale_customers.csv", 0, [], True),
]
_HEALTHY_AGAINST_THE_REST = ("hcvdat0.csv", "processed.cleveland.data")


def read_shapes():
    for path in sorted((SHARED_DATA / "shapes").glob("*/*.data.gz")):
        stem = path.name.removesuffix(".data.gz")
        references = [np.loadtxt(p, int) for p in sorted(path.parent.glob(f"{stem}.labels*.gz"))]
        yield build_shape_case(f"{path.parent.name}/{stem}", np.loadtxt(path, ndmin=2), references)


def read_khan():
    """Return the gene expression table, whose classes are in a file of their own."""
    frame, classes = (
        pd.read_csv(SHARED_DATA / "tables" / f"Khan_{part}train.csv") for part in "xy"
    )
    return Case("khan", frame, (pd.factorize(classes.iloc[:, -1])[0] + 1,))


def read_tables():
    for name, target, ids, header in _TABLES:
        frame = pd.read_csv(SHARED_DATA / "tables" / name, header=0 if header else None, dtype=str)
        classes = frame.iloc[:, target]
        if name in _HEALTHY_AGAINST_THE_REST:
            classes = classes.str.startswith("0")
        rest = frame.drop(columns=frame.columns[[target, *ids]]).rename(columns=lambda c: f"c{c}")
        yield Case(name, rest, (pd.factorize(classes)[0] + 1,))
