"""Results as data frames of the caller's library, through Narwhals."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from covey.errors import InputError
from covey.explain.profile_table import ProfileRow, iterate_profile_rows
from covey.explain.summary_schema import ClusterSummary
from covey.io.raw_table import Database, build_parquet_scan_sql
from covey.table.write import OutputColumn, rename_colliding_columns

type Backend = Literal["pandas", "polars", "pyarrow"]

_BACKENDS = ("pandas", "polars", "pyarrow")


def get_library(data: Any) -> str:
    return "pandas" if hasattr(data, "iloc") else type(data).__module__.partition(".")[0]


def snapshot_frame(data: Any) -> Any:
    """Return a frame that later changes to `data` leave alone, or None if `data` is no frame.

    No values are copied.
    """
    library = get_library(data)
    if library in ("pandas", "polars") and hasattr(data, "to_frame"):
        data = data.to_frame()
    if library == "pandas":
        return data.copy(deep=False)
    if library == "polars":
        return data.clone()
    return data if library == "pyarrow" and type(data).__name__ == "Table" else None


def get_backend(frame: Any, requested: str | None) -> Backend:
    """Return the name of the library to use: `requested`, that of `frame`, or pandas."""
    library = get_library(frame)
    backend = requested or (library if library in _BACKENDS else _BACKENDS[0])
    if backend not in _BACKENDS:
        raise InputError(f"backend must be one of {_BACKENDS}, not {backend!r}.")
    if find_spec(backend) is None:
        raise InputError(f"backend={backend!r} is not installed. Install it, or pass another.")
    return cast(Backend, backend)


def append_columns(frame: Any, columns: Mapping[str, OutputColumn], row_count: int) -> Any:
    """Return the last `row_count` rows of `frame` with their index and dtypes, then `columns`.

    Any earlier rows are the header of a survey export.
    """
    import narwhals as nw

    wrapped = nw.from_native(frame)
    is_lazy = isinstance(wrapped, nw.LazyFrame)
    eager = (wrapped.collect() if is_lazy else wrapped).tail(row_count)
    names = [name for name in eager.columns if isinstance(name, str)]
    renames = dict(zip(names, rename_colliding_columns(names, columns), strict=True))
    added = []
    for name, values in columns.items():
        cells: Any = values
        if isinstance(values, tuple):  # Codes and their labels.
            cells = np.array([*values[1], None], object)[values[0]].tolist()
        dtype = nw.String() if isinstance(values, tuple) else None
        added.append(nw.new_series(name, cells, dtype, backend=eager.implementation))
    result = eager.rename(renames).with_columns(added)
    return (result.lazy() if is_lazy else result).to_native()


def read_labels_frame(path: Path, backend: Backend) -> Any:
    """Read a Parquet labels file."""
    import narwhals as nw

    if backend != "pandas":
        return nw.read_parquet(str(path), backend=backend).to_native()
    # pandas would need PyArrow to read it.
    return Database().execute_sql(f"FROM {build_parquet_scan_sql([path])}").df()


def build_profile_frame(clusters: Sequence[ClusterSummary], backend: Backend) -> Any:
    import narwhals as nw

    rows = list(iterate_profile_rows(clusters))
    columns = {name: [row[i] for row in rows] for i, name in enumerate(ProfileRow._fields)}
    schema = dict.fromkeys(columns, nw.String()) | {"cluster": nw.Int32(), "value": nw.Float64()}
    return nw.from_dict(columns, schema, backend=backend).to_native()
