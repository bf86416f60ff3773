"""Passes over a chunked table that predict every row, accumulate totals and write the labels."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from covey.compute import memory, progress, threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.explain.column_statistics import split_rows_by_cluster, sum_by_cluster
from covey.explain.drift import Drift
from covey.io.chunks import Chunk
from covey.io.raw_table import Database, RawTable, build_parquet_scan_sql
from covey.methods.base import Predictor
from covey.persistence.model_record import ModelRecord
from covey.table.schema import Table
from covey.table.write import (
    OutputColumn,
    build_output_expressions,
    validate_sheet_size,
    write_labels,
)
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.workflow.naming import NOISE_NAME
from covey.workflow.out_of_core.dataset import ChunkedTable, ChunkReader
from covey.workflow.out_of_core.profile_accumulators import ProfileAccumulator
from covey.workflow.prediction import Prediction, PredictionTotals, build_score_columns

_MIN_JOIN_BYTES, _MAX_JOIN_BYTES = 400_000_000, 2_000_000_000
_JOIN_BYTES_PER_THREAD = 200_000_000


@dataclass(frozen=True)
class ChunkPredictor:
    """The picklable state with which a worker reads and predicts one chunk."""

    reader: ChunkReader
    record: ModelRecord
    accumulators: Mapping[str, ProfileAccumulator] = field(default_factory=dict)
    writes_flags: bool = False
    # If given, it replaces the record's predictor for each chunk.
    get_chunk_predictor: Callable[[Any], Predictor] | None = None

    def compute_values(self, select: Callable[[Prediction], Any], chunk: Chunk) -> Any:
        """Return the array that `select` takes from the chunk's prediction."""
        return select(Prediction(self._get_record(chunk), self.reader.read_chunk(chunk)))

    def compute_totals(
        self, part_directory: Path | None, sql_types: list[str], chunk: Chunk
    ) -> PredictionTotals:
        """Return the chunk's totals, and write its labeled rows to `part_directory` if given."""
        record = self._get_record(chunk)
        table = self.reader.read_chunk(chunk)
        prediction, weights = Prediction(record, table), self.reader.get_weights(table)
        if part_directory:
            self._write_part(table, prediction, sql_types, _get_part_path(part_directory, chunk))
        totals = prediction.totals
        if weights is not None:
            cluster_weights = sum_by_cluster(prediction.cluster_indices, self.record.k, weights)
            totals = replace(totals, cluster_weights=cluster_weights)
        if not self.accumulators:
            return totals
        cluster_rows = split_rows_by_cluster(prediction.cluster_indices, self.record.k)
        statistics = {
            name: accumulator.accumulate_chunk(table.columns[name], cluster_rows, weights)
            for name, accumulator in self.accumulators.items()
        }
        return replace(totals, profile_statistics=statistics)

    def _get_record(self, chunk: Chunk) -> ModelRecord:
        """Call this before reading the chunk: reading a chunk again invalidates its table."""
        if self.get_chunk_predictor is None:
            return self.record
        return replace(self.record, predictor=self.get_chunk_predictor(chunk))

    def _write_part(
        self, table: Table, prediction: Prediction, sql_types: list[str], path: Path
    ) -> None:
        columns: dict[str, OutputColumn] = {"cluster": prediction.cluster_indices}
        columns |= build_score_columns(prediction.confidence, prediction.outlier_scores)
        if self.writes_flags:
            columns["flags"] = prediction.flags
        expressions, arrays = build_output_expressions(list(columns.values()), len(table))
        select_list = [f"{sql} AS {name}" for sql, name in zip(expressions, columns, strict=True)]
        select_list += [f"c{i}::{sql_type} AS c{i}" for i, sql_type in enumerate(sql_types)]
        query = f"SELECT {', '.join(select_list)} FROM cells POSITIONAL JOIN added"
        database = table.get_raw_table().database
        with database.register_view("added", arrays):
            database.export_query(query, path)


class ChunkedPrediction(ABC):
    """Predictions for a table that is not in memory. Each cached property costs one pass."""

    def __init__(self, sample: Table, dataset: ChunkedTable) -> None:
        self._sample, self.dataset = sample, dataset

    @property
    @abstractmethod
    def _predictor(self) -> ChunkPredictor: ...

    @property
    @abstractmethod
    def _index_to_id(self) -> Ints:
        """The id of each of the predictor's cluster indices, followed by -1 for noise."""

    @cached_property
    def labels(self) -> Ints:
        return self._index_to_id[self._collect_values(attrgetter("cluster_indices"))]

    @cached_property
    def confidence(self) -> Floats:
        return self._collect_values(attrgetter("confidence"))

    @cached_property
    def outlier_scores(self) -> Floats:
        return self._collect_values(attrgetter("outlier_scores"))

    @cached_property
    def totals(self) -> PredictionTotals:
        return self._scan_chunks(None)

    @contextmanager
    def write_parts(self, path: Path) -> Iterator[list[Path]]:
        """Write each labeled chunk to a temporary file next to `path`, and yield their paths.

        The same pass computes `totals`.
        """
        dataset = self.dataset
        if path.suffix == ".xlsx":
            validate_sheet_size(dataset.row_count, len(dataset.sample.names))
        with TemporaryDirectory(dir=path.parent.absolute(), ignore_cleanup_errors=True) as name:
            os.chmod(name, path.parent.stat().st_mode)  # Workers may run as another user.
            self.totals = self._scan_chunks(Path(name))
            yield [_get_part_path(Path(name), chunk) for chunk in dataset.chunks]

    def join_parts(self, part_paths: list[Path], names: list[str], path: Path) -> None:
        """Concatenate the parts into the labels file, mapping cluster indices to ids and names."""
        dataset = self.dataset
        budget = max(_MIN_JOIN_BYTES, min(dataset.memory_budget // 3, _MAX_JOIN_BYTES))
        thread_count = min(threads.get_thread_count(), budget // _JOIN_BYTES_PER_THREAD)
        database = Database.for_streaming(thread_count, budget)
        database.execute_sql(f"CREATE VIEW cells AS FROM {build_parquet_scan_sql(part_paths)}")
        raw_table = RawTable(database, dataset.sample.names)
        raw_table.sql_types, raw_table.row_count = dataset.sample.sql_types, dataset.row_count
        # A nonzero missing_count enables formula escaping, which any unsampled cell may need.
        columns = {
            name: replace(column, missing_count=1) for name, column in self._sample.columns.items()
        }
        ids, names = np.roll(self._index_to_id, 1), [NOISE_NAME, *names]  # Noise first.
        output_columns: dict[str, OutputColumn] = {
            "cluster": f"({ids.tolist()}::INTEGER[])[cluster + 2]",
            "cluster_name": ("cluster + 1", [names[cluster_id + 1] for cluster_id in ids]),
            "confidence": "confidence",
            "unusual": "unusual",
        }
        if self._predictor.writes_flags:
            output_columns["flags"] = "flags"
        table = replace(self._sample, columns=columns, get_raw_table=raw_table.use_utc)
        # Chunk sizes reveal a region of wide rows, and the sample reveals dictionary-encoded text.
        row_bytes = max(
            dataset.sample.compute_mean_text_bytes(),
            *(chunk.estimated_bytes / max(chunk.row_count, 1) for chunk in dataset.chunks),
        )
        write_labels(table, output_columns, path, row_bytes)

    def _collect_values(self, select: Callable[[Prediction], Any]) -> Any:
        """Concatenate the arrays that `select` takes from each chunk's prediction."""
        dataset = self.dataset
        memory.check_allocation(
            16 * dataset.row_count, "Holding a value for every row", "Use write() instead."
        )
        task = partial(self._predictor.compute_values, select)
        return np.concatenate(dataset.workers.map(task, dataset.chunks))

    def _scan_chunks(self, part_directory: Path | None) -> PredictionTotals:
        dataset = self.dataset
        task = partial(self._predictor.compute_totals, part_directory, dataset.sample.sql_types)
        progress.report_stage(f"Labelling {dataset.row_count:,} rows")
        with threads.limit_blas_threads():
            return dataset.workers.map_sum(task, dataset.chunks)

    def _merge_diagnostics(self, sample_diagnostics: list[Diagnostic]) -> list[Diagnostic]:
        """Replace sample diagnostics with those of all chunks, and mark any sample-only counts."""
        totals, exact = self.totals.diagnostics, self.dataset.sample.diagnostics
        is_partial = len(self.dataset.sample_indices) < self.dataset.row_count
        sample_only = (
            replace(item, is_from_sample=is_partial and item.has_numbers and item not in exact)
            for item in sample_diagnostics
            if replace(item, other_columns=()) not in totals  # The totals are per column.
        )
        return [*sample_only, *totals]


class ChunkedAssignment(ChunkedPrediction):
    """A saved model's predictions for a chunked table: the counterpart of `Prediction`."""

    def __init__(self, record: ModelRecord, sample: Table, dataset: ChunkedTable) -> None:
        super().__init__(sample, dataset)
        self._record = record
        self._reader = ChunkReader.from_sample(
            sample, record.column_names, record.config.table, weighted=False
        )

    @cached_property
    def unseen(self) -> dict[str, Bools]:
        return {
            name: self._collect_values(partial(_get_unseen_mask, name))
            for name in self.totals.unseen_counts
        }

    @cached_property
    def drift(self) -> Drift:
        return Prediction(self._record, self._sample).drift

    @property
    def diagnostics(self) -> list[Diagnostic]:
        sampling = Diagnostic(DiagnosticCode.SAMPLED_DRIFT, count=len(self._sample))
        return [*self._merge_diagnostics(list(self._sample.diagnostics)), sampling]

    @property
    def _predictor(self) -> ChunkPredictor:
        return ChunkPredictor(self._reader, self._record, writes_flags=True)

    @property
    def _index_to_id(self) -> Ints:
        return self._record.index_to_id


def _get_part_path(directory: Path, chunk: Chunk) -> Path:
    return directory / f"{chunk.first_row}.parquet"


def _get_unseen_mask(name: str, prediction: Prediction) -> Bools:
    return prediction.unseen.get(name, np.zeros(len(prediction.cluster_indices), np.bool_))
