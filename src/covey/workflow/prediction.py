"""A model's predictions for one in-memory table, which may be a chunk of a larger one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.features import Features
from covey.errors import InputError
from covey.explain.column_statistics import sum_by_cluster
from covey.explain.drift import Drift
from covey.explain.outliers import is_extreme_outlier
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.persistence.model_record import ModelRecord
from covey.preprocessing.empty_rows import find_empty_rows, report_empty_rows
from covey.table.schema import Table
from covey.table.write import OutputColumn
from covey.utils.diagnostics import Diagnostic, DiagnosticSet


@dataclass(frozen=True)
class PredictionTotals:
    """Counts over predicted rows. The totals of chunks add up to those of the table."""

    cluster_sizes: Ints  # By cluster index, with noise last.
    extreme_outlier_count: int
    diagnostics: DiagnosticSet
    # By column name:
    missing_counts: dict[str, int]
    unseen_counts: dict[str, int]
    profile_statistics: dict[str, Floats] = field(default_factory=dict)
    cluster_weights: Floats | None = None  # Like `cluster_sizes`, if the rows are weighted.

    def __add__(self, other: PredictionTotals) -> PredictionTotals:
        return PredictionTotals(
            self.cluster_sizes + other.cluster_sizes,
            self.extreme_outlier_count + other.extreme_outlier_count,
            self.diagnostics + other.diagnostics,
            _add_by_key(self.missing_counts, other.missing_counts),
            _add_by_key(self.unseen_counts, other.unseen_counts),
            _add_by_key(self.profile_statistics, other.profile_statistics),
            None
            if self.cluster_weights is None or other.cluster_weights is None
            else self.cluster_weights + other.cluster_weights,
        )


class Prediction:
    """Per-row outputs of `record` on `table`. Only `cluster_indices` is computed eagerly."""

    def __init__(self, record: ModelRecord, table: Table) -> None:
        self._record, self._table = record, table
        self.features = record.preprocessor.transform(table)
        self.cluster_indices = _predict_cluster_indices(record, self.features)
        self._is_empty = find_empty_rows(self.features)
        if record.labels_empty_rows_as_noise:
            self.cluster_indices[self._is_empty] = -1

    @cached_property
    def labels(self) -> Ints:
        return self._record.index_to_id[self.cluster_indices]

    @cached_property
    def confidence(self) -> Floats:
        return self._scores[0] * ~self._is_empty

    @property
    def outlier_scores(self) -> Floats:
        return self._scores[1]

    @cached_property
    def unseen(self) -> dict[str, Bools]:
        unseen_items = self._table.purchases.unseen if self._table.purchases else {}
        return self._record.preprocessor.find_unseen(self._table) | unseen_items

    @cached_property
    def drift(self) -> Drift:
        preprocessor = self._record.preprocessor
        sources = (*preprocessor.number_sources, *preprocessor.code_sources)
        flagged_fraction = float(np.mean(self.flags[0] >= 0))
        return self._record.drift_baseline.measure_drift(
            self.features, self.cluster_indices, sources, flagged_fraction
        )

    @cached_property
    def flags(self) -> tuple[Ints, list[str]]:
        """The dictionary-encoded `flags` column. The code of an unflagged row is -1."""
        masks = {f"unseen {name}": mask for name, mask in self.unseen.items()}
        masks |= {"fits nowhere": self._is_extreme_outlier, "no values": self._is_empty}
        flagged_rows = np.flatnonzero(np.logical_or.reduce(list(masks.values())))
        indicators = np.column_stack([mask[flagged_rows] for mask in masks.values()])
        combinations, inverse = np.unique(indicators, axis=0, return_inverse=True)
        codes = np.full(len(self._table), -1, np.int32)
        codes[flagged_rows] = inverse
        flag_names = np.array(list(masks))
        return codes, ["; ".join(flag_names[combination]) for combination in combinations]

    @cached_property
    def totals(self) -> PredictionTotals:
        return PredictionTotals(
            sum_by_cluster(self.cluster_indices, self._record.k),
            int(self._is_extreme_outlier.sum()),
            DiagnosticSet.from_diagnostics(self.diagnostics),
            {name: column.missing_count for name, column in self._table.columns.items()},
            {name: int(mask.sum()) for name, mask in self.unseen.items()},
        )

    @property
    def diagnostics(self) -> list[Diagnostic]:
        diagnostics = list(self._table.diagnostics)
        if self._record.labels_empty_rows_as_noise:
            diagnostics += report_empty_rows(self._is_empty, self._record.preprocessor)
        return diagnostics

    @cached_property
    def _is_extreme_outlier(self) -> Bools:
        return is_extreme_outlier(self.outlier_scores)

    @cached_property
    def _scores(self) -> Floats:
        """Confidence and outlier scores, computed together to embed each block only once."""
        record, scores = self._record, np.empty((2, len(self.cluster_indices)))

        def score_block(rows: slice) -> None:
            block, indices = self.features.take_rows(rows), self.cluster_indices[rows]
            block.embedded  # noqa: B018 (caches the embedding)
            scores[0, rows] = record.confidence_model.predict_confidence(block, indices)
            scores[1, rows] = record.outlier_model.compute_scores(block, record.preprocessor)

        block_slices = self.features.get_block_slices()
        with threads.limit_blas_threads(len(block_slices) > 1):
            threads.map_items(score_block, block_slices)
        return scores


def build_score_columns(confidence: Floats, outlier_scores: Floats) -> dict[str, OutputColumn]:
    """Return the `confidence` and `unusual` columns of the labels file."""
    return {"confidence": np.round(confidence, 3), "unusual": np.round(outlier_scores, 6)}


def _predict_cluster_indices(record: ModelRecord, features: Features) -> Ints:
    """Return each row's index into `record.ids`, or -1 for noise."""
    predictor = record.predictor
    if isinstance(predictor, NearestCenterPredictor):  # It has no per-call setup cost.
        block_labels = threads.map_items(
            lambda rows: predictor.assign(features.take_rows(rows)), features.get_block_slices()
        )
        labels = np.concatenate(block_labels)
    else:
        labels = predictor.assign(features)
    if (max_label := labels.max(initial=-1)) >= record.k:
        raise InputError(f"The model is corrupt: it predicts label {max_label} with k={record.k}.")
    return np.append(record.label_to_index, -1).astype(np.int32)[labels]


def _add_by_key(left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
    return left | {key: left.get(key, 0) + value for key, value in right.items()}
