"""Refinement of a sample's k-means or mixture model on all rows, using the in-memory solvers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from covey.backends.base import MemoryBlocks
from covey.compute import progress
from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.explain.clustering_run import ClusteringRun
from covey.io.chunks import Chunk
from covey.methods.kmeans.lloyd import run_lloyd
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points, split_into_blocks
from covey.methods.mixture import multistart
from covey.methods.mixture.distributed_em import DistributedMixtureData
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.training_data import MixtureData
from covey.preprocessing.empty_rows import zero_empty_row_weights
from covey.preprocessing.preprocessor import FittedPreprocessor
from covey.utils.diagnostics import SAMPLED_FIT_CODES, Diagnostic, DiagnosticCode
from covey.workflow.out_of_core.dataset import ChunkedTable, ChunkReader

MULTI_PASS_METHODS = ("kmeans", "kprototypes", "gmm", "latentclass")
_TOLERANCE, _MAX_ITER = 1e-4, 300  # The defaults of in-memory k-means.

ReadFeatures = Callable[[Chunk], tuple[Features, Floats | None]]


def refit_on_all_rows(sampled: ClusteringRun, dataset: ChunkedTable) -> ClusteringRun:
    """Return `sampled` relabeled by a model fitted to all rows, if its method supports that."""
    selection, fit = sampled.selection, sampled.selection.fit
    diagnostics = (
        *fit.diagnostics,
        Diagnostic(DiagnosticCode.OUT_OF_CORE_SAMPLE_FIT, count=len(sampled.table)),
    )
    is_multi_pass = selection.method in MULTI_PASS_METHODS
    if is_multi_pass and isinstance(fit.model, NearestCenterPredictor | Mixture):
        progress.report_stage("Fitting every row")
        preprocessor = sampled.prepared.preprocessor
        names = [spec.name for spec in preprocessor.schema.parse_specs]
        reader = ChunkReader.from_sample(sampled.table, names, sampled.config.table)
        read_features = partial(_read_features, reader, preprocessor)
        model, iteration_count, converged = (
            _refit_centers(fit.model, sampled, dataset, read_features)
            if isinstance(fit.model, NearestCenterPredictor)
            else _refit_mixture(fit.model, sampled, dataset, read_features)
        )
        labels = model.assign(sampled.features)
        if len(np.unique(labels)) == fit.k:  # Explaining a cluster requires rows in the sample.
            fit = replace(fit, labels=labels, model=model)
            code = (
                DiagnosticCode.REFIT_CONVERGED if converged else DiagnosticCode.REFIT_NOT_CONVERGED
            )
            diagnostics = (
                *(item for item in fit.diagnostics if item.code not in SAMPLED_FIT_CODES),
                Diagnostic(code, count=iteration_count, arguments=(f"{dataset.row_count:,}",)),
            )
    return replace(sampled, selection=replace(selection, fit=replace(fit, diagnostics=diagnostics)))


def _read_features(
    reader: ChunkReader, preprocessor: FittedPreprocessor, chunk: Chunk
) -> tuple[Features, Floats | None]:
    table = reader.read_chunk(chunk)
    features = preprocessor.transform(table)
    return features, zero_empty_row_weights(features, reader.get_weights(table))


def _refit_centers(
    model: NearestCenterPredictor,
    sampled: ClusteringRun,
    dataset: ChunkedTable,
    read_features: ReadFeatures,
) -> tuple[NearestCenterPredictor, int, bool]:
    """Run Lloyd's algorithm on all chunks. Return the model, iteration count and convergence."""
    layout, metric, initial_offsets = model.layout, model.metric, model.offsets
    column_mask = sampled.selection.column_mask

    def to_points(features: Features) -> Floats:
        masked = column_mask.apply(features)
        return get_points(masked, metric, layout.level_counts is not None)

    def load_blocks(chunk: Chunk) -> MemoryBlocks:
        features, weights = read_features(chunk)
        return split_into_blocks(to_points(features), weights, len(initial_offsets))

    numeric_count = len(layout.origin) - len(layout.category_weights)
    numeric_values = np.ma.masked_invalid(to_points(sampled.features)[:, :numeric_count])
    variances = numeric_values.var(axis=0).filled(0)
    tolerance = _TOLERANCE * float(variances.sum()) / len(layout.origin)
    if sampled.request.initial_centers is not None:
        initial_offsets, tolerance = to_points(sampled.request.initial_centers) - layout.origin, 0
    blocks = dataset.workers.persist_blocks(load_blocks, dataset.chunks)
    result = run_lloyd(blocks, layout, initial_offsets, _MAX_ITER, tolerance)
    return replace(model, offsets=result.offsets), result.iteration_count, result.converged


def _refit_mixture(
    model: Mixture, sampled: ClusteringRun, dataset: ChunkedTable, read_features: ReadFeatures
) -> tuple[Mixture, int, bool]:
    """Run EM on all chunks. Return the model, iteration count and convergence."""
    sample_data = MixtureData(sampled.features, sampled.request.weights)
    full_data = DistributedMixtureData(
        dataset.workers, dataset.chunks, read_features, dataset.row_count, sample_data, model
    )
    result = full_data.run_em(model, multistart.TOLERANCE, multistart.MAX_ITER)
    return result.model, len(result.log_likelihoods), result.converged
