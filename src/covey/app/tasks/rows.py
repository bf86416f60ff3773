"""Pages of a cluster's rows, with their cells as they are in the input."""

import numpy as np

from covey.app.documents import Lineage
from covey.app.tasks import store
from covey.errors import InputError
from covey.web.server import JsonObject

PAGE_SIZE, _MAX_COLUMNS, _MAX_CELL_LENGTH = 50, 100, 300


def list_rows(lineage: Lineage, cluster_id: int, order: str, page: int) -> JsonObject:
    """Return page `page`, from 0, of the rows in "file", "unusual" or "uncertain" order."""
    result = store.load_result(lineage)
    if len(result.table) < len(labels := result.labels):
        raise InputError("This table is too large to browse here. Download the labelled file.")
    rows = np.flatnonzero(labels == cluster_id)
    if order != "file":
        keys = -result.unusual if order == "unusual" else result.confidence
        rows = rows[np.argsort(keys[rows], kind="stable")]
    page_count = max(1, -(-len(rows) // PAGE_SIZE))
    page = min(max(page, 0), page_count - 1)
    page_rows = rows[page * PAGE_SIZE : (page + 1) * PAGE_SIZE].tolist()
    raw_table = result.table.get_raw_table()
    names = raw_table.names[:_MAX_COLUMNS]
    texts = (f"left({raw_table.build_text_sql(i)}, {_MAX_CELL_LENGTH})" for i in range(len(names)))
    query = f"SELECT rowid, {', '.join(texts)} FROM subset"
    fetched = raw_table.fetch_subset(query, range(len(names)), np.sort(np.array(page_rows, int)))
    cells_by_row = {row: cells for row, *cells in fetched}
    return {
        "headings": names,
        "hidden_column_count": len(raw_table.names) - len(names),
        "rows": [[row + 1, *cells_by_row[row]] for row in page_rows],
        "row_count": len(rows),
        "first_index": page * PAGE_SIZE,
        "page_count": page_count,
    }
