"""The chunks of a transaction table, which are aggregated to a table that fits in memory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from covey.compute import progress, threads
from covey.io.options import TableOptions
from covey.io.text_normalization import require_name
from covey.table.schema import Table
from covey.table.transactions.lines import ChunkedTransactions, ChunkLines
from covey.workflow.out_of_core.dataset import ChunkedTable, ChunkReader

_CHUNKS_PER_BATCH = 8  # Bounds the parsed chunks that are held at once.


def resolve_source(
    data: object, dataset: ChunkedTable | None, is_transactional: bool
) -> tuple[object, ChunkedTable | None]:
    """Return the source for `load_table`, and `dataset` if that gives only a sample of its rows."""
    if dataset is None:
        return data, None
    if not is_transactional:
        return dataset.sample, dataset
    map_chunks = partial(_map_chunks, dataset)
    return ChunkedTransactions(dataset.sample, dataset.row_count, map_chunks), None


def _map_chunks(
    dataset: ChunkedTable,
    sample: Table,
    column_types: Mapping[str, str],
    function: Callable[[Table], ChunkLines],
) -> Iterator[ChunkLines]:
    columns = dict(sample.columns)
    for requested, column_type in column_types.items():
        column = columns[name := require_name(requested, columns, "the model")]
        parse_spec = replace(column.parse_spec, column_type=column_type)
        columns[name] = replace(column, parse_spec=parse_spec)
    options = TableOptions(keep_sentinels=True)
    reader = ChunkReader.from_sample(replace(sample, columns=columns), column_types, options)
    for start, stop in threads.split_range(len(dataset.chunks), _CHUNKS_PER_BATCH):
        with progress.use_listener(progress.ProgressListener()):
            batch = dataset.workers.map(
                lambda chunk: function(reader.read_chunk(chunk)), dataset.chunks[start:stop]
            )
        while batch:
            yield batch.pop(0)
        progress.report_progress(stop, len(dataset.chunks))
