"""The result of `covey.cluster`."""

import os
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from covey.compute import progress
from covey.compute.arrays import Floats, Ints
from covey.compute.background import run_in_background
from covey.errors import InputError
from covey.explain.diagnostic_folding import format_diagnostics
from covey.explain.profile_table import write_profile_table
from covey.explain.sql_export import build_case_expression
from covey.explain.summary import build_cluster_summaries, build_summary
from covey.explain.summary_schema import ClusteringSummary, ClusterSummary
from covey.explain.transitions import EarlierLabels
from covey.io.atomic_write import replace_atomically, validate_inputs_not_overwritten
from covey.selection.rationale import Alternative
from covey.selection.tendency.boundaries import Boundary
from covey.utils.formatting import format_count
from covey.workflow.assignment import Assignment, describe_agreement
from covey.workflow.editing.editable import EditableResult
from covey.workflow.editing.editor import describe_unenforced_constraints
from covey.workflow.editing.run_state import STATE_FILENAME, build_run_state
from covey.workflow.editing.state_codec import write_state
from covey.workflow.frames import build_profile_frame, get_backend
from covey.workflow.model import Model
from covey.workflow.model_builder import MAX_EXPLAINED_CLUSTERS
from covey.workflow.naming import NOISE_NAME, format_cluster_list, index_names_by_id
from covey.workflow.sql.query import describe_sql_export, export_sql, validate_sql_support


class Clustering(EditableResult):
    """The clusters of a table and their explanation, as returned by `covey.cluster`.

    Explanations are computed on first access. For a table that is read in chunks, the first access
    to each per-row attribute reads the table, and `write` computes everything in one pass.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        The cluster id of each row, from 0 in order of decreasing size, or -1 for noise.
    k : int
        The number of clusters, excluding noise.
    method : str
        The name of the clustering method.
    verdict : {"distinct", "overlapping", "none"}
        Whether the density falls at the boundaries between the clusters.
    evidence : str
        The reason for the verdict.
    boundaries : tuple of Boundary
        One per pair of neighboring clusters, with their ids as `clusters`, its `kind` ("gap", "dip"
        or "cut"), `density_ratio` and `z_score`.
    alternatives : tuple of Alternative
        Other good clusterings, each with its `method`, `k`, `score` and `role`.
    levels : list of Level
        Nested clusterings from coarse to fine. This one has `is_default` set.
    notes : list of str
        Warnings, and what was repaired, excluded or approximated.
    names : list of str
        The cluster names, indexed by cluster id.
    profiles : list of dict
        The description of each cluster: the `groups` entry of the summary.
    confidence : ndarray of shape (n_rows,)
        How often each row keeps its cluster under resampling, in [0, 1].
    unusual : ndarray of shape (n_rows,)
        The outlier score: approximately the fraction of rows that are less outlying.

    Examples
    --------
    >>> import covey
    >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
    >>> result.labels.tolist()
    [0, 0, 0, 1, 1]
    >>> [cluster["size"] for cluster in result.profiles]
    [3, 2]
    """

    @cached_property
    def labels(self) -> Ints:
        """The cluster id of each row, from 0 in order of decreasing size, or -1 for noise."""
        if self._chunked is not None:
            return self._chunked.labels
        return self._fitted.get_cluster_ids()

    @property
    def k(self) -> int:
        """The number of clusters, excluding noise."""
        return self.explanation.run.k

    @property
    def method(self) -> str:
        """The name of the clustering method."""
        return self.explanation.run.selection.method

    @property
    def verdict(self) -> str:
        """Whether the clusters are separated: "distinct", "overlapping" or "none"."""
        return self.explanation.run.selection.verdict.kind

    @property
    def evidence(self) -> str:
        """The reason for the verdict."""
        return self.explanation.run.selection.verdict.evidence

    @property
    def boundaries(self) -> tuple[Boundary, ...]:
        """The boundary between each pair of neighboring clusters: a gap, a dip or a cut."""
        return self.explanation.boundaries

    @property
    def alternatives(self) -> tuple[Alternative, ...]:
        """The runner-up clusterings, and a coarser and a finer one."""
        return self.explanation.run.selection.alternatives

    @property
    def notes(self) -> list[str]:
        """Warnings, and what was repaired, excluded or approximated."""
        return [
            *self.explanation.warnings,
            *format_diagnostics(self.explanation.diagnostics),
            *describe_unenforced_constraints(self.explanation),
        ]

    @property
    def names(self) -> list[str]:
        """The cluster names, indexed by cluster id. An unused id has the name ""."""
        return index_names_by_id(self.explanation.numbering.ids, self._validated_explanation.names)

    @property
    def profiles(self) -> list[ClusterSummary]:
        """Each cluster's id, name, size, stability, traits, rules and column statistics."""
        return build_cluster_summaries(self._validated_explanation)

    @property
    def confidence(self) -> Floats:
        """How often each row keeps its cluster under resampling, in [0, 1]."""
        if self._chunked is not None:
            return self._chunked.confidence
        return self._validated_explanation.run.confidence

    @property
    def unusual(self) -> Floats:
        """For each row, approximately the fraction of rows that are less outlying."""
        if self._chunked is not None:
            return self._chunked.outlier_scores
        return self._fitted.run.outliers.scores

    def why_unusual(self, row: int) -> list[str]:
        """Find the columns that contribute most to a row's outlier score.

        Parameters
        ----------
        row : int
            The index of the row, from 0. A negative index counts from the end.

        Returns
        -------
        list of str
            The columns in which the row differs most from similar rows.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 9.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.why_unusual(3)
        ['x']
        """
        row_count = len(self._table) if self._chunked is None else self._chunked.dataset.row_count
        if not -row_count <= row < row_count:
            raise InputError(f"row={row} is out of range: rows count from 0 to {row_count - 1}.")
        if self._chunked is not None:
            return self._chunked.find_outlier_causes(row)
        return self._fitted.run.outliers.find_causes(np.array([row]))[0]

    def summary(self) -> ClusteringSummary:
        """Summarize the clustering.

        Returns
        -------
        dict
            The content of summary.json.

        Examples
        --------
        >>> import covey
        >>> covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans").summary()["rows"]
        5
        """
        progress.report_stage("Explaining")
        summary = build_summary(self._validated_explanation)
        summary["notes"] += describe_unenforced_constraints(self.explanation)
        if self._chunked is not None:
            summary["sample_rows"] = len(self._table)
        return summary

    def sql(self) -> str:
        """Export the rules of the surrogate decision tree as SQL.

        Returns
        -------
        str
            A `CASE` expression that evaluates to each row's cluster name. It is a summary, and a
            comment states its fidelity: `to_sql` reproduces the model.

        Raises
        ------
        InputError
            If there are no rules, as for documents.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> "CASE" in result.sql()
        True
        """
        explanation = self._validated_explanation
        if not explanation.rules:
            raise InputError(
                "Rules require a numeric, date or categorical column whose values may be shown, "
                "and this clustering has none."
            )
        name_by_index = dict(enumerate(explanation.names)) | {-1: NOISE_NAME}
        table, fidelity = explanation.run.table, explanation.rule_fidelity
        return build_case_expression(explanation.rules, table, name_by_index, fidelity)

    def to_sql(self, dialect: str | None = None) -> str:
        """Export the saved model as one query over a table named `input_rows`.

        Parameters
        ----------
        dialect : {"duckdb", "sqlite", "postgres", "bigquery", "snowflake", "spark"}, optional
            The default is the run's `sql_dialect`, or else "duckdb".

        Returns
        -------
        str
            The content of score.sql. The query returns the table's columns with `cluster` and
            `cluster_name`. Its first lines state its agreement with the training labels.

        Raises
        ------
        InputError
            If SQL cannot express the preprocessing, as for documents.

        Examples
        --------
        >>> import covey, duckdb
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> database = duckdb.connect().execute("CREATE TABLE input_rows AS SELECT 95 AS x")
        >>> database.execute(result.to_sql()).fetchall()[0][:2]
        (95, 1)
        """
        record = self._get_saved_record(self._keep_rows)
        validate_sql_support(record)
        return export_sql(record, dialect, self._sql_exporter.disclosed_labels)

    def to_profile_frame(self, backend: str | None = None) -> Any:
        """Return `profiles` as a tidy table: the content of profiles.csv.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            The library of the result. The default is that of the input, or else pandas.

        Returns
        -------
        data frame
            The columns `cluster`, `cluster_name`, `column`, `statistic`, `level` (the category
            of a "share"), `value`, and `text` (in place of `value`, for a date).

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.to_profile_frame().query("statistic == 'mean'")["value"].tolist()
        [2.5, 91.0]
        """
        return build_profile_frame(self.profiles, get_backend(self._frame, backend))

    def assign(self, data: object, **read_options: Any) -> Assignment:
        """Assign new rows to the clusters, using the exact model.

        Parameters
        ----------
        data : path-like, data frame, array-like, dict of columns or list of str
            The new rows. They must have the columns that the clustering uses, in any order.
        **read_options
            The keywords of `Model.assign`.

        Returns
        -------
        Assignment
            The labels, scores and drift of the new rows.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.assign({"x": [2.0, 95.0]}).labels.tolist()
        [0, 1]
        """
        return Model(self._get_record(keep_rows=True)).assign(data, **read_options)

    def save(self, path: str | os.PathLike[str], keep_rows: bool | None = None) -> Model:
        """Write the model to a file that `covey.load` reads.

        Parameters
        ----------
        path : path-like
            The file to write. It must not be the input file.
        keep_rows : bool, optional
            Whether a nearest-neighbor predictor stores the training rows, which makes it exact,
            instead of micro-cluster means. The default is the value passed to `covey.cluster`.

        Returns
        -------
        Model
            The saved model.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "ward")
        >>> result.save("model.covey", keep_rows=True).agreement
        1.0
        """
        validate_inputs_not_overwritten([Path(path)], [self._source])
        model = Model(self._get_saved_record(self._keep_rows if keep_rows is None else keep_rows))
        model.save(path)
        return model

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one self-contained HTML file.

        Parameters
        ----------
        path : path-like
            The file to write. It must not be the input file.

        Examples
        --------
        >>> import covey
        >>> covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans").report("report.html")
        """
        from covey.report.render import render_report

        validate_inputs_not_overwritten([Path(path)], [self._source])
        with replace_atomically(path) as temp_path:
            html = render_report(self._validated_explanation)
            temp_path.write_text(html, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        run, numbering = self._fitted.run, self._fitted.numbering
        if self._chunked is not None:  # Cluster sizes would take a pass over the table.
            row_count = self._chunked.dataset.row_count
            return f"<{format_count(run.k, run.noun)} in {row_count:,} rows>"
        heading = (
            f"{self.k} {run.noun}{'s' * (self.k != 1)} in {len(self._table):,} rows, "
            f"by {self.method}. Verdict: {self.verdict}. {self.evidence}"
        )
        if self.k > MAX_EXPLAINED_CLUSTERS:
            return heading
        return format_cluster_list(heading, numbering.ids, numbering.sizes, self._fitted.names)

    def _repr_html_(self) -> str | None:
        from covey.report.render import render_notebook_overview

        if self.k > MAX_EXPLAINED_CLUSTERS:
            return None
        return render_notebook_overview(self.explanation)

    def _write_extra_files(self, directory: Path, summary: ClusteringSummary) -> None:
        self._get_record(self._keep_rows)  # Slow, so it stays where Ctrl-C can interrupt it.
        # DuckDB checks score.sql without the GIL.
        with run_in_background(partial(self._get_saved_record, self._keep_rows)):
            self.report(directory / "report.html")
        model = self.save(directory / "model.covey")
        summary["model_agreement"] = model.agreement
        summary["notes"] += describe_agreement(model.record)
        if self.explanation.rules:
            (directory / "rules.sql").write_text(self.sql() + "\n", encoding="utf-8")
        if scoring := model.record.scoring:
            summary["sql_agreement"] = scoring.agreement
            (directory / "score.sql").write_text(self.to_sql() + "\n", encoding="utf-8")
        summary["notes"] += describe_sql_export(model.record)
        write_profile_table(summary["groups"], directory / "profiles.csv")
        for name, content in self._history.comparison_files.items():
            (directory / name).write_bytes(content)

    def _write_edit_state(
        self, directory: Path, label_format: str, earlier: EarlierLabels | None
    ) -> None:
        state = build_run_state(
            self.explanation,
            self._dataset,
            label_format,
            self._keep_rows,
            self._history.candidates,
            earlier,
        )
        key_path = directory / f"labels.{label_format}" if state.has_table_values else None
        write_state(state, directory / STATE_FILENAME, key_path)
