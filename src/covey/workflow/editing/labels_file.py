"""The input table of a run, read back from its labels file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from covey.backends.disk_spill import ThreadWorkers
from covey.compute.arrays import Ints
from covey.errors import UneditableRunError
from covey.io.chunk_sampling import plan_chunks, sample_chunks
from covey.io.chunks import Chunk
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable, deduplicate_names
from covey.io.sources import read_source
from covey.table.inference.batch_queries import create_batch
from covey.table.load import drop_transaction_options, load_table
from covey.table.schema import Table
from covey.workflow.editing.run_state import RunState, SourceFormat
from covey.workflow.out_of_core.dataset import ChunkedTable, count_chunk_threads

_READ_OPTIONS = {
    "csv": TableOptions(encoding="utf-8", separator=",", header=True, skip_rows=0),
    "xlsx": TableOptions(header=True, skip_rows=0),
    "parquet": TableOptions(),
}


@dataclass(frozen=True, kw_only=True)
class LabelsChunk(Chunk):
    """A chunk of a labels file, which reads as the chunk of the input."""

    source: Chunk
    modified_ns: int
    kept_rows: Ints | None = None  # If given, only these rows of the chunk are read.

    def read_cluster_ids(self) -> Ints:
        return _fetch_cluster_ids(self._read_source(), len(self.names))

    def _load_table(self) -> RawTable:
        table = self._read_source()
        if self.kept_rows is not None:
            table.keep_rows(np.isin(np.arange(table.row_count), self.kept_rows))
        table.keep_columns(range(len(self.names)))
        return replace(table, names=list(self.names))

    def _read_source(self) -> RawTable:
        if self.path.stat().st_mtime_ns != self.modified_ns:
            raise UneditableRunError(f"{self.path} changed after it was loaded. Load it again.")
        return self.source.read_table()


def read_labels_file(path: Path, state: RunState) -> tuple[Table, ChunkedTable | None, Ints]:
    """Return the run's table, its chunks if it had any, and the cluster id of each of its rows."""
    options = _READ_OPTIONS[state.label_format]
    if state.sample_indices is not None and state.label_format != "xlsx":
        dataset, ids = _open_chunks(path, options, state)
        return _infer_table(dataset.sample, state), dataset, ids
    if state.sample_indices is not None:
        raise UneditableRunError(
            "A run that was read in chunks can be edited only with CSV or Parquet labels. "
            "Run covey cluster again without --format xlsx."
        )
    raw_table = read_source(path, options)
    assert isinstance(raw_table, RawTable)
    _validate_shape(path, raw_table.names, raw_table.row_count, state)
    column_count = len(state.source_format.names)
    ids = _fetch_cluster_ids(raw_table, column_count)
    raw_table.keep_columns(range(column_count))
    return _infer_table(_restore_format(raw_table, state.source_format), state), None, ids


def _open_chunks(path: Path, options: TableOptions, state: RunState) -> tuple[ChunkedTable, Ints]:
    """Return the chunks with the run's sample, and the cluster id of each sampled row."""
    workers = ThreadWorkers(count_chunk_threads(state.memory_budget))
    # Sampling no rows gives the exact row count of each chunk.
    plan = sample_chunks(plan_chunks([path], options, workers.map), 0, mapper=workers.map).chunks
    _validate_shape(path, list(plan[0].names), sum(chunk.row_count for chunk in plan), state)
    names, modified_ns = deduplicate_names(state.source_format.names), path.stat().st_mtime_ns
    chunks = [
        LabelsChunk(
            *(path, options, tuple(names), chunk.estimated_bytes, chunk.row_count, chunk.first_row),
            source=chunk,
            modified_ns=modified_ns,
        )
        for chunk in plan
    ]
    assert state.sample_indices is not None
    marked = _mark_sample(chunks, state.sample_indices)
    sample = _restore_format(
        sample_chunks([*marked], mapper=workers.map).raw_table, state.source_format
    )
    dataset = ChunkedTable(
        None, [*chunks], sample, state.sample_indices, workers, state.memory_budget
    )
    return dataset, np.concatenate(workers.map(_read_sampled_ids, marked))


def _mark_sample(chunks: list[LabelsChunk], sample_indices: Ints) -> list[LabelsChunk]:
    """Restrict each chunk to its rows of the sample."""
    starts = np.searchsorted(sample_indices, [chunk.first_row for chunk in chunks[1:]])
    pairs = zip(chunks, np.split(sample_indices, starts), strict=True)
    return [replace(chunk, kept_rows=rows - chunk.first_row) for chunk, rows in pairs]


def _read_sampled_ids(chunk: LabelsChunk) -> Ints:
    return chunk.read_cluster_ids()[chunk.kept_rows]


def _fetch_cluster_ids(raw_table: RawTable, index: int) -> Ints:
    """Return column `index` as integers, with -2 for any other cell."""
    batch = create_batch(raw_table, [index])
    return batch.evaluate_expression("coalesce(TRY_CAST(x AS INTEGER), -2)")[0]


def _validate_shape(path: Path, names: list[str], row_count: int, state: RunState) -> None:
    column_count = len(state.source_format.names)
    if row_count != state.row_count or names[column_count:][:1] != ["cluster"]:
        raise UneditableRunError(
            f"{path} should have {state.row_count:,} rows, and the input's {column_count:,} "
            f"columns followed by 'cluster', but has {row_count:,} rows and {len(names):,} "
            "columns. Restore the file, or run covey cluster again."
        )


def _restore_format(raw_table: RawTable, source_format: SourceFormat) -> RawTable:
    return replace(
        raw_table,
        names=source_format.names,
        diagnostics=source_format.diagnostics,
        may_have_totals=False,
        **source_format.attributes,
    ).use_utc()


def _infer_table(raw_table: RawTable, state: RunState) -> Table:
    """Infer the types as the run did, and parse again any column that comes out differently."""
    options, schema = state.fit.config.table, state.table.schema
    if schema.rfm_spec:
        options = drop_transaction_options(options, raw_table.names, schema.rfm_spec)
        options = replace(options, per=None, product_column=None)
    columns = load_table(raw_table, options).columns
    changed_specs = tuple(
        spec
        for spec in schema.parse_specs
        if columns[spec.name].parse_spec != spec and spec.column_type != "constant"
    )
    if changed_specs:
        changed_schema = replace(schema, parse_specs=changed_specs, rfm_spec=None, has_header=True)
        reparsed = load_table(raw_table, options, changed_schema).columns
        columns.update({spec.name: reparsed[spec.name] for spec in changed_specs})
    for name, changes in state.column_fields.items():
        columns[name] = replace(columns[name], **changes)
    return replace(state.table, columns=columns, get_raw_table=raw_table.get_self)
