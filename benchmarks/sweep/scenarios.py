"""Column types and options of `covey.cluster`, each with a frame derived from a numeric table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.sweep.tables import Table

_OPTION_NAMES = np.array(["Chess", "Hiking", "Cooking", "Tennis", "Reading", "Cycling"])
_SERIES_LENGTH, _VECTOR_LENGTH, _LINES_PER_CUSTOMER, _PRODUCT_COUNT = 48, 32, 10, 12


def build_numeric_frame(table):
    import pandas as pd

    return pd.DataFrame(table.rows).add_prefix("x")


def _project_rows(table, column_count):
    weights = np.random.default_rng(0).normal(size=(table.rows.shape[1], column_count))
    return table.rows @ weights


def build_category_frame(table):
    indices = _project_rows(table, len(_OPTION_NAMES)).argmax(axis=1)
    return build_numeric_frame(table).assign(category=_OPTION_NAMES[indices])


def build_multilabel_frame(table):
    is_selected = _project_rows(table, len(_OPTION_NAMES)) > 0
    cells = [", ".join(_OPTION_NAMES[mask]) or "Other" for mask in is_selected]
    return build_numeric_frame(table).assign(hobbies=cells)


def build_vector_frame(table):
    vectors = _project_rows(table, _VECTOR_LENGTH).round(3).tolist()
    return build_numeric_frame(table).assign(vector=list(map(str, vectors)))


def build_cyclic_frame(table):
    return build_numeric_frame(table).assign(hour=(_project_rows(table, 1)[:, 0] % 24).astype(int))


def build_labelled_frame(table):
    """Label the tenth of the rows that come first, by their nearest of the first k rows."""
    from scipy.spatial.distance import cdist

    labels = cdist(table.rows, table.rows[: table.k]).argmin(axis=1)
    frame = build_numeric_frame(table).assign(label=_OPTION_NAMES[labels % len(_OPTION_NAMES)])
    frame.loc[len(frame) // 10 :, "label"] = None
    return frame


def build_series_frame(table):
    return build_numeric_frame(Table(_project_rows(table, _SERIES_LENGTH).cumsum(axis=1)))


def build_transaction_frame(table):
    """Return a transaction log with as many lines as the table has rows."""
    import pandas as pd

    rng, line_count = np.random.default_rng(0), len(table.rows)
    customers = rng.integers(line_count // _LINES_PER_CUSTOMER, size=line_count)
    scores = _project_rows(table, _PRODUCT_COUNT)[customers]
    products = (scores + rng.normal(0, 3, scores.shape)).argmax(axis=1)
    return pd.DataFrame(
        {
            "customer_id": np.char.add("C", customers.astype(str)),
            "date": (np.datetime64("2024-01-01") + rng.integers(365, size=line_count)).astype(str),
            "product": np.char.add("product ", products.astype(str)),
            "amount": rng.lognormal(3, 1, line_count).round(2),
        }
    )


def get_size_limits(row_count, k):
    """Return limits within 10% of the mean cluster size."""
    return {"min_size": int(0.9 * row_count / k), "max_size": int(1.1 * row_count / k) + 1}


class Scenario(NamedTuple):
    build_frame: Callable[[Table], Any]
    # The keywords of `covey.cluster` that differ from k-means with the table's k.
    get_options: Callable[[Table], dict[str, Any]] = lambda _: {}
    max_rows: int = 50_000


COLUMN_TYPES = {
    "category": build_category_frame,
    "multilabel": build_multilabel_frame,
    "vector": build_vector_frame,
    "cyclic": build_cyclic_frame,
}
SCENARIOS = {
    **{name: Scenario(build_frame) for name, build_frame in COLUMN_TYPES.items()},
    "k range": Scenario(build_numeric_frame, lambda _: {"k": range(3, 9)}),
    "sizes": Scenario(
        build_numeric_frame, lambda table: get_size_limits(len(table.rows), table.k), 10_000
    ),
    "known labels": Scenario(build_labelled_frame, lambda _: {"k": None, "known_labels": "label"}),
    "series": Scenario(build_series_frame, lambda _: {"series": True}, 20_000),
    "dtw": Scenario(build_series_frame, lambda _: {"method": "kmedoids", "metric": "dtw"}, 1500),
    "per and pivot": Scenario(
        build_transaction_frame, lambda _: {"per": "customer_id", "pivot": "product"}, 200_000
    ),
}
