"""Comparison with a previous run: persisting clusters and row transitions."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Ints
from covey.errors import InputError
from covey.evaluation.label_comparison import compute_cluster_overlaps, match_clusters
from covey.io.options import TableOptions
from covey.io.text_normalization import require_name
from covey.table.load import load_table
from covey.table.schema import Table

_MIN_MATCH_JACCARD = 0.4  # At or above this, a cluster matches a previous one.


@dataclass(frozen=True)
class ClusterTransitions:
    """Changes of cluster between an earlier run and this one.

    Attributes
    ----------
    id_column : str
        The column on which rows were joined.
    counts : dict of (int, int) to int
        Row count by (earlier cluster, current cluster), including unchanged rows.
    movers : list of (str, int, int)
        The id, earlier cluster and current cluster of each row that changed cluster.
    earlier_names : dict of int to str
        The earlier clusters' names.
    arrived : int
        The number of rows in the current table only.
    left : int
        The number of rows in the earlier labels only.
    """

    id_column: str
    counts: dict[tuple[int, int], int]
    movers: list[tuple[str, int, int]]
    earlier_names: dict[int, str]
    arrived: int
    left: int


@dataclass(frozen=True)
class EarlierLabels:
    """An earlier run's labels, joined to the rows of the current table."""

    id_column: str
    rows: Ints  # The indices of the current rows that the earlier run also had.
    cluster_ids: Ints  # Their earlier clusters.
    names: dict[int, str]
    row_count: int  # Of the earlier run.


def match_persisting_clusters(labels: Ints, previous_labels: Ints) -> dict[int, int]:
    """Map each label to the previous label that it matches by Jaccard index, if any."""
    return match_clusters(compute_cluster_overlaps(labels, previous_labels), _MIN_MATCH_JACCARD)


def join_earlier_labels(earlier: object, id_column: str | None, table: Table) -> EarlierLabels:
    """Join `table` with the `earlier` labels on `id_column`."""
    id_column = id_column or (
        table.schema.rfm_spec.customer_column if table.schema.rfm_spec else None
    )
    if not id_column:
        raise InputError("--earlier requires --id: pass the column that identifies a row.")
    name = require_name(id_column, table.columns, "--id")
    previous_table = load_table(earlier, TableOptions(columns=(name,), kinds={name: "id"}))
    previous_columns = {
        key: previous_table.columns[require_name(key, previous_table.columns, "--earlier")]
        for key in (name, "cluster")
    }
    try:
        previous_labels = [int(float(text)) for text in previous_columns["cluster"].get_texts()]
    except ValueError:
        raise InputError("The column 'cluster' of --earlier must contain integers.") from None
    previous_names = previous_table.columns.get(
        "cluster_name", previous_columns["cluster"]
    ).get_texts()
    previous_rows = _index_rows_by_id(previous_columns[name].get_texts(), name)
    previous_by_id = dict(zip(previous_rows, previous_labels, strict=True))
    rows_by_id = _index_rows_by_id(table.columns[name].get_texts(), name)
    matches = [
        (row, previous_by_id[key]) for key, row in rows_by_id.items() if key in previous_by_id
    ]
    if not matches:
        raise InputError(f"No value of {name!r} is in both the earlier labels and this table.")
    rows, cluster_ids = np.array(matches).T
    names = dict(zip(previous_labels, previous_names, strict=True))
    return EarlierLabels(name, rows, cluster_ids, names, len(previous_by_id))


def count_transitions(earlier: EarlierLabels, table: Table, labels: Ints) -> ClusterTransitions:
    """Compare the current cluster ids `labels` with the earlier ones."""
    row_ids = table.columns[earlier.id_column].get_texts()
    pairs = list(zip(earlier.cluster_ids.tolist(), labels[earlier.rows].tolist(), strict=True))
    return ClusterTransitions(
        earlier.id_column,
        dict(sorted(Counter(pairs).items())),
        [
            (row_ids[row], source, target)
            for row, (source, target) in zip(earlier.rows.tolist(), pairs, strict=True)
            if source != target
        ],
        earlier.names,
        arrived=len(table) - len(pairs),
        left=earlier.row_count - len(pairs),
    )


def _index_rows_by_id(ids: list[str], name: str) -> dict[object, int]:
    """Map ids to row indices. A missing id gets a key that matches nothing."""
    rows = {_normalize_id(text) or object(): row for row, text in enumerate(ids)}
    if len(rows) < len(ids):
        raise InputError(
            f"{name!r} has duplicates, so it cannot identify a row. Pass another --id."
        )
    return rows


def _normalize_id(text: str) -> str:
    """Strip a spreadsheet's ".0" suffix and the apostrophe that escapes a formula."""
    return text.strip().removeprefix("'").removesuffix(".0")
