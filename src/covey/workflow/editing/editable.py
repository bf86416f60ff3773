"""The methods of `Clustering` that change its clusters or their names."""

import os
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

from covey.compute.arrays import Ints
from covey.errors import InputError
from covey.explain.derived_run import derive_run
from covey.explain.explanation import ClusterExplanation
from covey.explain.levels import Level
from covey.explain.scoring_spec import ScoringSpec
from covey.explain.summary_schema import ClusteringSummary
from covey.persistence.model_record import ModelRecord
from covey.workflow.editing.editor import ClusterEditor, cut_run
from covey.workflow.editing.history import ResultHistory
from covey.workflow.editing.run_state import build_stored_fit
from covey.workflow.frames import snapshot_frame
from covey.workflow.model_builder import (
    build_derived_record,
    build_saved_record,
    validate_explainable,
)
from covey.workflow.naming import apply_renames, list_rename_edits
from covey.workflow.out_of_core.dataset import ChunkedTable
from covey.workflow.out_of_core.result import ChunkedClustering
from covey.workflow.result_base import LabeledResult
from covey.workflow.sql.exporter import SqlExporter


class EditableResult(LabeledResult[ClusteringSummary]):
    """The state of a clustering, and its edits."""

    _chunked: ChunkedClustering | None

    def __init__(
        self,
        explanation: ClusterExplanation,
        source: object,
        keep_rows: bool = False,
        dataset: ChunkedTable | None = None,
        history: ResultHistory | None = None,
    ) -> None:
        self._fitted = explanation  # Of the sample, if `dataset` is given.
        self._table, self._keep_rows = explanation.run.table, keep_rows
        self._frame = snapshot_frame(source)
        self._source = source if isinstance(source, str | os.PathLike) else self._frame
        self._dataset, self._history = dataset, history or ResultHistory()
        self._chunked = ChunkedClustering(explanation, dataset, self._history) if dataset else None
        self._label_format = self._history.label_format
        self._earlier_labels = self._history.earlier_labels
        self._records: dict[bool, ModelRecord] = {}  # By `keep_rows`.
        self._scoring_specs: dict[bool, ScoringSpec | None] = {}

    def __copy__(self) -> Self:
        """Return a copy that `rename` changes independently. It shares the computed arrays."""
        result = object.__new__(type(self))
        vars(result).update(vars(self), _fitted=copy(self._fitted), _chunked=copy(self._chunked))
        if result._chunked is not None:
            result._chunked.explanation = copy(self.explanation)
        return result

    @property
    def explanation(self) -> ClusterExplanation:
        """The internal description of all rows, from which the report and plots are rendered."""
        return self._fitted if self._chunked is None else self._chunked.explanation

    @cached_property
    def levels(self) -> list[Level]:
        """Nested clusterings from coarse to fine, including this one."""
        if self._chunked is None:
            return self.explanation.levels
        return [  # The explanation's levels label only the sample.
            replace(level, _compute_labels=partial(self._compute_level_labels, level.k))
            for level in self.explanation.levels
        ]

    def merge_clusters(self, cluster_ids: Iterable[int]) -> Self:
        """Merge clusters into one. The others keep their rows, ids and names.

        Parameters
        ----------
        cluster_ids : list of int
            Two or more cluster ids. The merged cluster takes the lowest, and a new name.

        Returns
        -------
        Clustering
            A new result, whose model also assigns new rows to the merged cluster.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 40.5, 90.5, 91.5]}, 3, "kmeans")
        >>> result.merge_clusters([0, 2]).labels.tolist()
        [0, 0, 0, 1, 1]
        """
        editor = ClusterEditor(self._validated_explanation)
        editor.merge_clusters(cluster_ids)
        return self._apply_edits(editor)

    def split_cluster(self, cluster_id: int, k: int = 2, method: str | None = None) -> Self:
        """Split one cluster. The others keep their rows, ids and names.

        Parameters
        ----------
        cluster_id : int
            The cluster to split. Its largest part keeps this id, and the others get unused ids.
        k : int, default=2
            The number of parts.
        method : str, optional
            The method that divides the cluster's rows: any that accepts `k`. The default is
            "kmeans", or "kmedoids" under a metric that has no means.

        Returns
        -------
        Clustering
            A new result, whose model also assigns new rows to the parts.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 20.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.split_cluster(0).labels.tolist()
        [0, 0, 2, 1, 1]
        """
        editor = ClusterEditor(self._validated_explanation)
        editor.split_cluster(cluster_id, k, method)
        return self._apply_edits(editor)

    def select_level(self, level: Level | int) -> Self:
        """Return one of `levels` as a full result, without refitting.

        Parameters
        ----------
        level : Level or int
            An item of `levels`, or its number of clusters.

        Returns
        -------
        Clustering
            The result whose labels are those of the level.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.select_level(result.levels[0]).k
        2
        """
        k = level.k if isinstance(level, Level) else level
        levels = self._validated_explanation.levels
        selected = next((item for item in levels if item.k == k), None)
        if selected is None:
            counts = [item.k for item in levels]
            raise InputError(f"There is no level with k={k!r}. The levels have k in {counts}.")
        if selected.is_default:
            return self
        editor = ClusterEditor(self.explanation)
        editor.select_level(selected)
        return self._apply_edits(editor)

    def rename(self, names: Mapping[int, str] | Sequence[str]) -> Self:
        """Rename clusters in place. Later reports and saved models use the new names.

        Parameters
        ----------
        names : dict of int to str, or list of str
            The new names by cluster id. They must be unique, and neither blank nor "noise".

        Returns
        -------
        Clustering
            This result.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.rename({0: "Low", 1: "High"}).names
        ['Low', 'High']
        """
        explanation = self._validated_explanation
        ids, old_names = explanation.numbering.ids, explanation.names
        explanation.names = apply_renames(ids, old_names, names)
        explanation.edits += list_rename_edits(ids, old_names, explanation.names)
        return self

    def cut(self, k: int | None = None, height: float | None = None) -> Self:
        """Cut the dendrogram of a hierarchical method at another level, without refitting.

        Parameters
        ----------
        k : int, optional
            The number of clusters.
        height : float, optional
            The linkage distance at which to cut. Pass either `k` or `height`.

        Returns
        -------
        Clustering
            A new result.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 3, "ward")
        >>> result.cut(k=2).labels.tolist()
        [0, 0, 0, 1, 1]
        """
        if self._history.get_base_record:
            raise InputError(
                "cut() requires the result of covey.cluster, not one that was merged, split or "
                "loaded. Use merge_clusters or split_cluster."
            )
        run = cut_run(self._fitted.run, k, height, is_sample=self._dataset is not None)
        return type(self)(ClusterExplanation(run), self._source, self._keep_rows, self._dataset)

    @property
    def _validated_explanation(self) -> ClusterExplanation:
        validate_explainable(self.explanation.run.k)
        return self.explanation

    def _get_record(self, keep_rows: bool) -> ModelRecord:
        """Return the model, which is saved with the addition of `scoring`."""
        explanation = self.explanation
        if keep_rows not in self._records:
            self._records[keep_rows] = (
                build_derived_record(explanation, self._history, keep_rows)
                if self._history.get_base_record
                else build_saved_record(explanation, keep_rows)
            )
        # The clusters may have been renamed since the record was cached.
        names = tuple(explanation.names)
        return replace(self._records[keep_rows], cluster_names=names, edits=explanation.edits)

    def _get_saved_record(self, keep_rows: bool) -> ModelRecord:
        record, history = self._get_record(keep_rows), self._history
        if keep_rows not in self._scoring_specs:
            stored = history.stored_scoring
            self._scoring_specs[keep_rows] = (
                stored
                if stored and not history.exact_steps
                else self._sql_exporter.build_spec(record, stored)
            )
        return replace(record, scoring=self._scoring_specs[keep_rows])

    @cached_property
    def _sql_exporter(self) -> SqlExporter:
        return SqlExporter(self.explanation)

    def _apply_edits(self, editor: ClusterEditor) -> Self:
        history = replace(
            self._history,
            get_base_record=self._history.get_base_record or self._get_record,
            exact_steps=(*self._history.exact_steps, *editor.exact_steps),
            redacted_steps=(*self._history.redacted_steps, *editor.redacted_steps),
        )
        explanation = editor.build_explanation()
        return type(self)(explanation, self._source, self._keep_rows, self._dataset, history)

    def _fix_k(self) -> Self:
        """Return the same clusters, with the stability that they would have if k were given."""
        run = self._fitted.run
        ranking = tuple(scored._replace(probability=0.0) for scored in run.selection.ranking)
        run = derive_run(run, None, selection=replace(run.selection, ranking=ranking))
        return type(self)(ClusterExplanation(run), self._source, self._keep_rows, self._dataset)

    def _attach_comparison(self, candidates: Sequence[Self], files: Mapping[str, bytes]) -> Self:
        """Return a copy that also writes `files`, and stores `candidates` in its edit state."""
        stored = (
            build_stored_fit(item.explanation, item._get_saved_record(item._keep_rows))
            for item in candidates
        )
        result = copy(self)
        result._history = replace(self._history, candidates=tuple(stored), comparison_files=files)
        return result

    def _compute_level_labels(self, k: int) -> Ints:
        return self.select_level(k).labels
