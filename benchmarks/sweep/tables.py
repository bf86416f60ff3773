"""The inputs of the sweep: many shapes, memory layouts and cluster structures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.data import SHARED_DATA, generate_clusters, generate_embeddings


@dataclass(frozen=True)
class Table:
    rows: Any
    k: int = 7
    weights: np.ndarray | None = None


def generate_points(row_count, column_count=6, k=7, seed=11):
    return generate_clusters(row_count, column_count, k, seed)[0]


def generate_frame(row_count):
    import pandas as pd

    return pd.DataFrame(generate_points(row_count)).add_prefix("column")


def generate_duplicates(row_count):
    return generate_points(row_count)[
        np.random.default_rng(1).integers(0, row_count // 50, row_count)
    ]


def generate_sorted(row_count):
    points = generate_points(row_count)
    return points[np.argsort(points[:, 0])]


def generate_word_counts(row_count, vocabulary_size=5000, topic_count=20):
    """Generate unit-norm documents of 30 words, half topic-specific and half shared."""
    from scipy import sparse
    from sklearn.preprocessing import normalize

    rng = np.random.default_rng(14)
    ranks = (vocabulary_size ** rng.random((row_count, 30))).astype(np.int32)
    ranks[:, 15:] += rng.integers(0, vocabulary_size, topic_count)[
        rng.integers(0, topic_count, (row_count, 1))
    ]
    indices = np.arange(row_count, dtype=np.int32).repeat(30), ranks.ravel() % vocabulary_size
    return normalize(sparse.csr_array((np.ones(ranks.size), indices), (row_count, vocabulary_size)))


def load_real_table(name, row_count, k):
    """Return the standardized numeric columns of a shared table, or None if it is absent."""
    import pandas as pd

    path = SHARED_DATA / "tables" / name
    if not path.exists():
        return None
    numbers = pd.read_csv(path).select_dtypes("number").dropna()
    numbers = numbers.sample(min(row_count, len(numbers)), random_state=0)
    numbers = numbers.loc[:, numbers.std() > 0]
    return Table(np.ascontiguousarray((numbers - numbers.mean()) / numbers.std()), k)


def generate_many_clusters(row_count):
    k = min(1000, row_count // 50)
    return Table(generate_points(row_count // 2, k=k), k)


# Each takes a case's `row_count` and `max_rows`.
TABLES = {
    "100 rows": lambda *_: Table(generate_points(100), 3),
    "1,000 rows": lambda *_: Table(generate_points(1000), 5),
    "max rows": lambda _, max_rows: Table(generate_points(max_rows)),
    "1 column": lambda row_count, _: Table(generate_points(row_count, 1)),
    "2 columns": lambda row_count, _: Table(generate_points(row_count, 2)),
    "40 columns": lambda row_count, _: Table(generate_points(row_count // 3, 40, seed=12)),
    "embeddings": lambda row_count, _: Table(
        generate_embeddings(max(1000, row_count // 10), 256, 20, 15)[0], 20
    ),
    "1,000 columns": lambda row_count, _: Table(
        generate_points(max(600, row_count // 20), 1000, 4, 13), 4
    ),
    "k 2": lambda row_count, _: Table(generate_points(row_count), 2),
    "large k": lambda row_count, _: generate_many_clusters(row_count),
    "float32": lambda row_count, _: Table(generate_points(row_count).astype(np.float32)),
    "Fortran order": lambda row_count, _: Table(np.asfortranarray(generate_points(row_count))),
    "data frame": lambda row_count, _: Table(generate_frame(row_count)),
    "sparse": lambda row_count, _: Table(generate_word_counts(max(1000, row_count // 5)), 20),
    "weights": lambda row_count, _: Table(
        generate_points(row_count), 7, np.random.default_rng(2).lognormal(size=row_count)
    ),
    "duplicates": lambda row_count, _: Table(generate_duplicates(row_count)),
    "sorted": lambda row_count, _: Table(generate_sorted(row_count)),
    "no structure": lambda row_count, _: Table(np.random.default_rng(3).random((row_count, 6))),
    "houses": lambda row_count, _: load_real_table("california_housing.csv", row_count, 8),
    "genes": lambda row_count, _: load_real_table("Khan_xtrain.csv", row_count, 4),
}
