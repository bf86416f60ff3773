"""Construction of the model record from a fitted clustering."""

import json
from dataclasses import replace

import numpy as np

from covey.errors import InputError
from covey.explain.confidence import ConfidenceModel
from covey.explain.drift import DriftBaseline
from covey.explain.explanation import ClusterExplanation
from covey.explain.summary import to_json_value
from covey.methods.constrained.predictors import DistrictPredictor
from covey.methods.edited_predictor import append_steps
from covey.methods.microaggregation import microaggregate_predictor
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.persistence.model_record import ModelRecord
from covey.utils.sampling import sample_rows
from covey.workflow.editing.history import ResultHistory
from covey.workflow.model_redaction import (
    coarsen_confidence_means,
    coarsen_small_clusters,
    hash_labels,
)

MAX_EXPLAINED_CLUSTERS = 50_000
_AGREEMENT_SAMPLE_SIZE = 20_000


def validate_explainable(k: int) -> None:
    """Raise InputError if `k` clusters are too many to name, profile or save."""
    if k > MAX_EXPLAINED_CLUSTERS:
        raise InputError(
            f"Covey names and explains up to {MAX_EXPLAINED_CLUSTERS:,} clusters, not k={k:,}. "
            "Decrease k, or use only covey.cluster(...).labels, which has no limit."
        )


def build_model_record(explanation: ClusterExplanation) -> ModelRecord:
    """Return the exact model, whose predictor may contain training rows."""
    run = explanation.run
    validate_explainable(run.k)
    numbering, sample = explanation.numbering, explanation.description.sample
    selection, features = run.selection, run.features
    confidence = run.stability.confidence
    keywords = run.config.to_keywords()
    if (encoder := run.prepared.preprocessor.sentence_encoder) and not encoder.embedding_revision:
        keywords["text_encoder"] = encoder.embedding_model  # The absolute path, for `like`.
    return ModelRecord(
        method=selection.method,
        verdict=selection.verdict.kind,
        settings=json.dumps(to_json_value(keywords)),
        preprocessor=run.prepared.preprocessor,
        predictor=selection.fit.model,
        label_to_index=numbering.label_to_index[:-1],
        ids=numbering.ids,
        cluster_names=tuple(explanation.names),
        next_id=numbering.next_id,
        agreement=selection.fit.details.get("agreement", 1.0),
        outlier_model=run.outliers.model,
        confidence_model=ConfidenceModel.fit(features, confidence, sample),
        drift_baseline=DriftBaseline.fit(features, numbering.cluster_indices, run.k),
        labels_empty_rows_as_noise=True,
    )


def build_saved_record(explanation: ClusterExplanation, keep_rows: bool) -> ModelRecord:
    """Return the model without label texts and, unless `keep_rows`, without training rows."""
    record = build_model_record(explanation)
    if not keep_rows:
        record = coarsen_small_clusters(_remove_training_rows(record, explanation), explanation)
    return hash_labels(record)


def build_derived_record(
    explanation: ClusterExplanation, history: ResultHistory, keep_rows: bool
) -> ModelRecord:
    """Return the saved model of an edited or reloaded result: its base model, then its edits."""
    assert history.get_base_record
    base, run = history.get_base_record(keep_rows), explanation.run
    if not (steps := history.exact_steps if keep_rows else history.redacted_steps):
        return base
    predictor, agreement = append_steps(base.predictor, steps), 1.0
    if base.agreement < 1 or not keep_rows:
        rows = sample_rows(len(run.features), ~run.is_empty * 1.0, _AGREEMENT_SAMPLE_SIZE, seed=0)
        features = run.features.take_rows(rows)
        agreement = float(np.mean(predictor.assign(features) == run.labels[rows]))
    record = replace(
        build_model_record(explanation),
        preprocessor=base.preprocessor,
        predictor=predictor,
        agreement=agreement,
    )
    return record if keep_rows else coarsen_confidence_means(record, explanation)


def _remove_training_rows(record: ModelRecord, explanation: ClusterExplanation) -> ModelRecord:
    """Replace any training rows in the predictor of `record` with micro-cluster means."""
    run = explanation.run
    labels, weights = run.selection.fit.labels, run.request.weights
    if isinstance(districts := record.predictor, DistrictPredictor):
        locations = districts.extract_locations(run.features).take_rows(labels >= 0)
        nearest, agreement = microaggregate_predictor(
            districts.nearest, locations, labels[labels >= 0], None
        )
        return replace(record, predictor=replace(districts, nearest=nearest), agreement=agreement)
    if not isinstance(record.predictor, NearestNeighborPredictor):
        return record
    features = run.selection.column_mask.apply(run.features)
    predictor, agreement = microaggregate_predictor(record.predictor, features, labels, weights)
    return replace(record, predictor=predictor, agreement=agreement)
