"""The base class of `Clustering` and `Assignment`, which writes their output directory."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from covey.compute import progress
from covey.compute.arrays import Floats, Ints
from covey.compute.background import run_in_background
from covey.errors import InputError
from covey.explain.summary import build_transitions_summary
from covey.explain.summary_schema import Summary
from covey.explain.transitions import (
    ClusterTransitions,
    EarlierLabels,
    count_transitions,
    join_earlier_labels,
)
from covey.io.atomic_write import stage_run_directory, validate_label_format
from covey.io.options import TableOptions
from covey.table.load import load_table
from covey.table.schema import Table
from covey.table.write import OutputColumn, validate_sheet_size, write_labels
from covey.workflow import frames
from covey.workflow.naming import NOISE_NAME
from covey.workflow.out_of_core.predict import ChunkedPrediction
from covey.workflow.prediction import build_score_columns


class LabeledResult[SummaryT: Summary](ABC):
    """The rows of a table with their cluster labels and scores."""

    _table: Table  # Only a sample, if the table is read in chunks.
    _chunked: ChunkedPrediction | None  # None if all rows are in memory.
    _source: object  # The input, which writing must not overwrite.
    _frame: Any = None  # The input, if it was a data frame.
    _protected_filenames: tuple[str, ...] = ()  # Earlier outputs that this result cannot recreate.
    # For a result that was loaded from a directory, the defaults of `write`:
    _label_format: str | None = None
    _earlier_labels: EarlierLabels | None = None

    @property
    @abstractmethod
    def labels(self) -> Ints:
        """The cluster id of each row, or -1 for noise."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The cluster names, indexed by cluster id. An unused id has the name ""."""

    @property
    @abstractmethod
    def confidence(self) -> Floats:
        """The confidence in each row's label, in [0, 1]."""

    @property
    @abstractmethod
    def unusual(self) -> Floats:
        """The outlier score of each row, in [0, 1]."""

    @abstractmethod
    def summary(self) -> SummaryT:
        """Return the content of summary.json."""

    @property
    def table(self) -> Table:
        """The internal typed table: only a sample, if it is read in chunks."""
        return self._table

    def to_frame(self, backend: str | None = None) -> Any:
        """Return the rows with their labels and scores: the content of the labels file.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            The library of the result. The default is that of the input, or else pandas.

        Returns
        -------
        data frame
            If the input was a frame of that library, it has the input's index and dtypes. After
            `per`, it has one row per customer.

        Examples
        --------
        >>> import covey, pandas
        >>> frame = pandas.DataFrame({"x": [1.5, 2.5, 90.5]}, index=["a", "b", "c"])
        >>> covey.cluster(frame, 2, "kmeans").to_frame()["cluster"].to_dict()
        {'a': 0, 'b': 0, 'c': 1}
        """
        frame, backend = self._frame, frames.get_backend(self._frame, backend)
        if frames.get_library(frame) == backend and not self._table.schema.rfm_spec:
            return frames.append_columns(frame, self._build_output_columns(), len(self._table))
        with TemporaryDirectory(prefix="covey") as directory:
            self._write_rows(path := Path(directory, "labels.parquet"))
            return frames.read_labels_frame(path, backend)

    def moves(self, earlier: object, id_column: str | None = None) -> ClusterTransitions:
        """Compare the labels with those of an earlier run.

        Parameters
        ----------
        earlier : path-like or data frame
            An earlier labels file, or a table with a `cluster` column.
        id_column : str, optional
            The column that identifies a row in both tables. Not needed after `per`.

        Returns
        -------
        ClusterTransitions
            `counts` by (earlier id, current id); `movers`, a list of (row id, earlier id, current
            id); and the numbers of rows that `arrived` and `left`.

        Examples
        --------
        >>> import covey
        >>> table = {"id": ["a", "b", "c", "d"], "x": [1.5, 2.5, 3.5, 90.5]}
        >>> result = covey.cluster(table, 2, "kmeans", columns=["x"])
        >>> result.moves({"id": table["id"], "cluster": [0, 0, 1, 1]}, "id").movers
        [('c', 1, 0)]
        """
        return count_transitions(self._join_earlier(earlier, id_column), self._table, self.labels)

    def write(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        format: str | None = None,
        earlier: object = None,
        id_column: str | None = None,
    ) -> SummaryT:
        """Write the command's output files atomically.

        Parameters
        ----------
        folder : path-like
            The output directory. It is created if it does not exist.
        overwrite : bool, default=False
            Whether to replace an earlier run in `folder`. An input is never replaced.
        format : {"csv", "parquet", "xlsx"}, optional
            The format of the labels file. The default is "csv", or "parquet" for a table that is
            read in chunks.
        earlier : path-like or data frame, optional
            Earlier labels, or the directory of an earlier run. Adds `moves` to the summary and
            writes moves.csv.
        id_column : str, optional
            The column that identifies a row, for `earlier`.

        Returns
        -------
        dict
            The content of summary.json.

        Examples
        --------
        >>> import covey, tempfile
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5]}, 2, "kmeans")
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     result.write(directory)["rows"]
        4
        """
        format = format or self._label_format or ("csv" if self._chunked is None else "parquet")
        validate_label_format(format)
        if format == "xlsx":  # Fail before computing the explanations, which is slow.
            validate_sheet_size(len(self._table), len(self._table.columns))
        if id_column and earlier is None:
            raise InputError(f"--id {id_column} requires --earlier, the labels to compare with.")
        if isinstance(earlier, str | os.PathLike):  # A run directory resolves to its labels file.
            earlier = next(Path(earlier).glob("labels.*"), earlier)
        protected_files = (Path(folder, name) for name in self._protected_filenames)
        protected = (self._source, earlier, *protected_files)
        joined = self._earlier_labels if earlier is None else self._join_earlier(earlier, id_column)
        with stage_run_directory(Path(folder), overwrite, protected) as directory:
            with self._write_labels(directory / f"labels.{format}") as summary:
                if joined:
                    transitions = count_transitions(joined, self._table, self.labels)
                    summary["moves"] = build_transitions_summary(transitions)
                    self._write_transitions(transitions, directory / "moves.csv")
                self._write_extra_files(directory, summary)
            self._write_edit_state(directory, format, joined)
            (directory / "summary.json").write_text(json.dumps(summary, indent=1), encoding="utf-8")
        return summary

    def _join_earlier(self, earlier: object, id_column: str | None) -> EarlierLabels:
        if self._chunked is not None:
            raise InputError(
                "--earlier requires both tables in memory, but this table is read in chunks. "
                "Join the two labels files on their id instead."
            )
        return join_earlier_labels(earlier, id_column, self._table)

    def _build_output_columns(self) -> dict[str, OutputColumn]:
        """Return the columns that the labels file appends to an in-memory table."""
        return {
            "cluster": self.labels,
            "cluster_name": (self.labels + 1, [NOISE_NAME, *self.names]),
            **build_score_columns(self.confidence, self.unusual),
        }

    def _write_rows(self, path: Path) -> None:
        """Write the labels file."""
        if self._chunked is None:
            write_labels(self._table, self._build_output_columns(), path)
            return
        # Ids and names depend on all rows, so they are added when the parts are joined.
        with self._chunked.write_parts(path) as part_paths:
            names = self.names
            progress.report_stage("Writing")
            self._chunked.join_parts(part_paths, names, path)

    @contextmanager
    def _write_labels(self, path: Path) -> Iterator[SummaryT]:
        """Yield the summary. The labels file is complete when the block ends."""
        if self._chunked is not None:  # The pass that writes also computes the summary's totals.
            self._write_rows(path)
            yield self.summary()
            return
        summary = self.summary()
        progress.report_stage("Writing")
        write_rows = partial(write_labels, self._table, self._build_output_columns(), path)
        # The other formats are slow, so they stay on the thread that Ctrl-C interrupts.
        with run_in_background(write_rows, enabled=path.suffix == ".csv"):
            yield summary

    def _write_extra_files(self, directory: Path, summary: SummaryT) -> None:  # noqa: B027
        """Write the files specific to a subclass, and add their entries to `summary`."""

    def _write_edit_state(  # noqa: B027
        self, directory: Path, label_format: str, earlier: EarlierLabels | None
    ) -> None:
        """Write what `covey edit` needs, which the labels file may encrypt."""

    def _write_transitions(self, transitions: ClusterTransitions, path: Path) -> None:
        if not transitions.movers:
            return
        row_ids, from_labels, to_labels = zip(*transitions.movers, strict=True)
        id_column = transitions.id_column
        table = load_table({id_column: list(row_ids)}, TableOptions(kinds={id_column: "id"}))
        from_ids, from_codes = np.unique(from_labels, return_inverse=True)
        from_names = [transitions.earlier_names[cluster_id] for cluster_id in from_ids]
        output_columns: dict[str, OutputColumn] = {
            "from_cluster": np.array(from_labels),
            "from_name": (from_codes, from_names),
            "to_cluster": np.array(to_labels),
            "to_name": (np.array(to_labels) + 1, [NOISE_NAME, *self.names]),
        }
        write_labels(table, output_columns, path)
