"""Extension of a sample's clustering to all rows of a chunked table."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from covey.compute.arrays import Ints
from covey.distances.features import Features
from covey.errors import InputError, UneditableRunError
from covey.explain.explanation import ClusterExplanation, FullTableStatistics, RowCounts
from covey.methods.base import Predictor
from covey.methods.edited_predictor import EditStep, append_steps
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.workflow.editing.history import ResultHistory
from covey.workflow.editing.labels_file import LabelsChunk
from covey.workflow.model_builder import build_model_record
from covey.workflow.out_of_core.dataset import ChunkedTable, ChunkReader
from covey.workflow.out_of_core.predict import ChunkedPrediction, ChunkPredictor
from covey.workflow.out_of_core.profile_accumulators import build_accumulators


class ChunkedClustering(ChunkedPrediction):
    """The labels and explanation of all rows of `dataset`, given the clustering of its sample."""

    def __init__(
        self, sample_explanation: ClusterExplanation, dataset: ChunkedTable, history: ResultHistory
    ) -> None:
        super().__init__(sample_explanation.run.table, dataset)
        self._sample_explanation, self._history = sample_explanation, history

    @cached_property
    def explanation(self) -> ClusterExplanation:
        run, numbering = self._sample_explanation.run, self._sample_explanation.numbering
        totals, dataset = self.totals, self.dataset
        sizes = totals.cluster_sizes[:-1]
        order = np.append(np.argsort(self._index_to_id[:-1]), run.k)
        weights = None if totals.cluster_weights is None else totals.cluster_weights[order]
        full_table = FullTableStatistics(
            counts=RowCounts(dataset.row_count, sizes[order[:-1]], dataset.sample_indices, weights),
            column_statistics={
                name: accumulator.compute_statistics(totals.profile_statistics[name], order)
                for name, accumulator in self._predictor.accumulators.items()
            },
            missing_counts=totals.missing_counts,
            diagnostics=self._build_diagnostics(),
        )
        ids = dict(enumerate(self._index_to_id[numbering.label_to_index[:-1]].tolist()))
        return ClusterExplanation(run, replace(numbering.fixed, ids=ids), full_table)

    def find_outlier_causes(self, row: int) -> list[str]:
        """Return the columns that make `row` an outlier, reading only the chunk that holds it."""
        row, sampled = range(self.dataset.row_count)[row], self._sample_explanation.run
        chunk = next(chunk for chunk in reversed(self.dataset.chunks) if chunk.first_row <= row)
        preprocessor = sampled.prepared.preprocessor
        features = preprocessor.transform(self._predictor.reader.read_chunk(chunk))
        row_features = features.take_rows([row - chunk.first_row])
        return sampled.outliers.model.find_causes(row_features, preprocessor)[0]

    @cached_property
    def _predictor(self) -> ChunkPredictor:
        sampled = self._sample_explanation
        record, accumulators = build_model_record(sampled), build_accumulators(sampled)
        columns = sampled.run.table.columns  # They lack a vector's component, such as v[12].
        names = [name if name in columns else name.rpartition("[")[0] for name in accumulators]
        names += record.column_names
        reader = ChunkReader.from_sample(sampled.run.table, names, sampled.run.config.table)
        history = self._history
        if not (history.has_stored_labels and history.get_base_record):
            return ChunkPredictor(reader, record, accumulators)
        # A saved model may be inexact, so the edits start from the clusters in the labels file.
        base = history.get_base_record(True)
        id_to_label = np.full(base.next_id + 1, -1, np.int32)
        id_to_label[base.ids[base.label_to_index]] = np.arange(base.k)
        get_predictor = partial(_build_chunk_predictor, id_to_label, history.exact_steps)
        record = record if history.exact_steps else base
        return ChunkPredictor(reader, record, accumulators, get_chunk_predictor=get_predictor)

    @cached_property
    def _index_to_id(self) -> Ints:
        """Ids that are not inherited are assigned by decreasing size in the full table."""
        numbering = self._sample_explanation.numbering
        sizes, min_size = (
            self.totals.cluster_sizes[:-1],
            self._sample_explanation.run.config.min_size,
        )
        if min_size and sizes.min() < min_size and not numbering.fixed.edits:
            raise InputError(
                f"The smallest cluster of the full table has {sizes.min():,} rows, fewer than "
                f"min_size={min_size}. Decrease min_size or k, or increase --memory so that the "
                "table is loaded and rows can be moved."
            )
        ids = np.append(numbering.ids, -1).astype(np.int32)
        inherited = numbering.label_to_index[list(numbering.fixed.ids)]
        free = np.setdiff1d(np.arange(numbering.k), inherited)
        ids[free[np.argsort(-self.totals.cluster_sizes[free], kind="stable")]] = numbering.ids[free]
        return ids

    def _build_diagnostics(self) -> list[Diagnostic]:
        sampled = self._sample_explanation.run
        sampling = Diagnostic(
            DiagnosticCode.OUT_OF_CORE_CLUSTERING,
            count=len(sampled.table),
            arguments=(f"{self.dataset.row_count:,}",),
        )
        unseen = [
            Diagnostic(DiagnosticCode.UNSAMPLED_LABELS, name, count)
            for name, count in self.totals.unseen_counts.items()
        ]
        merged = self._merge_diagnostics(sampled.input_diagnostics)
        return [*merged, *unseen, sampling, *sampled.selection.fit.diagnostics]


@dataclass(frozen=True)
class _StoredLabels:
    """The predictor of one chunk whose labels are known."""

    labels: Ints

    def assign(self, features: Features) -> Ints:
        return self.labels


def _build_chunk_predictor(
    id_to_label: Ints, steps: tuple[EditStep, ...], chunk: LabelsChunk
) -> Predictor:
    ids = chunk.read_cluster_ids()
    if not (ids >= -1).all() or not np.isin(ids[ids >= 0], np.flatnonzero(id_to_label >= 0)).all():
        raise UneditableRunError(f"{chunk.path} has a cluster id that the run does not have.")
    return append_steps(_StoredLabels(id_to_label[ids]), steps)
