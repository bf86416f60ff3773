"""Expectation-maximization (Dempster, Laird and Rubin, 1977) over blocks of rows.

An iteration is one pass over the rows. Memory is the rows plus each block's sufficient statistics.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from covey.backends.base import Block, BlockCollection
from covey.compute import progress
from covey.compute.arrays import Floats, Ints
from covey.methods.mixture.base import VarianceRegularizer
from covey.methods.mixture.column_blocks import ColumnBlock, MixtureRows
from covey.methods.mixture.model import BlockPosterior, Mixture

_RESORT_FRACTION = 0.005  # A block is re-sorted once this fraction of its rows changes component.


@dataclass(frozen=True)
class EMResult:
    """The result of one EM run."""

    model: Mixture
    log_likelihoods: tuple[float, ...]  # Mean per row, before each iteration's M-step.
    converged: bool


@dataclass(frozen=True)
class _SufficientStatistics:
    log_likelihood: float
    component_weights: Floats
    by_distribution: Sequence[Floats]

    def __add__(self, other: _SufficientStatistics) -> _SufficientStatistics:
        sums = [
            left + right
            for left, right in zip(self.by_distribution, other.by_distribution, strict=True)
        ]
        log_likelihood = self.log_likelihood + other.log_likelihood
        return _SufficientStatistics(
            log_likelihood, self.component_weights + other.component_weights, sums
        )


def run_em(
    blocks: BlockCollection,
    model: Mixture,
    regularizer: VarianceRegularizer,
    tolerance: float,
    max_iter: int,
    previous_log_likelihood: float = -np.inf,
) -> EMResult:
    """Iterate from `model` until the mean log-likelihood changes by less than `tolerance`."""
    log_likelihoods, run_token = [previous_log_likelihood], _RunToken()
    for iteration in range(max_iter):
        statistics = blocks.map_sum(partial(_run_e_step, model, run_token))
        model = _run_m_step(model, statistics, regularizer)
        log_likelihoods.append(
            statistics.log_likelihood / float(statistics.component_weights.sum())
        )
        if abs(log_likelihoods[-1] - log_likelihoods[-2]) < tolerance:
            return EMResult(model, tuple(log_likelihoods[1:]), converged=True)
        progress.report_progress(iteration + 1, max_iter)
    return EMResult(model, tuple(log_likelihoods[1:]), converged=False)


def initialize_mixture(
    blocks: BlockCollection,
    template: Mixture,
    regularizer: VarianceRegularizer,
    get_responsibilities: Callable[[MixtureRows], Floats],
) -> Mixture:
    """Fit a mixture with the structure of `template` to given (rows, k) responsibilities."""
    model = template
    # The first pass finds the means about which the second takes moments.
    for _ in range(2):
        statistics = blocks.map_sum(
            partial(_compute_initial_statistics, model, get_responsibilities)
        )
        model = _run_m_step(model, statistics, regularizer)
    return model


def _get_column_block(block: Block) -> ColumnBlock:
    if (columns := block.cache.get("mixture")) is None:
        columns = block.cache["mixture"] = ColumnBlock(
            MixtureRows.from_input(block.rows), block.weights
        )
    return columns


class _RunToken:
    """Weak key for one run's sorted block copies, so that runs on shared blocks are isolated."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()  # In another process, it would not outlive the iteration.


def _run_e_step(model: Mixture, run_token: _RunToken | None, block: Block) -> _SufficientStatistics:
    """Return the expected sufficient statistics of one block under `model`."""
    sorted_blocks = block.cache.setdefault("sorted", WeakKeyDictionary())
    should_sort = run_token is not None and block.persistent and model.benefits_from_sorting
    columns = (should_sort and sorted_blocks.get(run_token)) or _get_column_block(block)
    posterior = model.compute_posterior(columns)
    if should_sort and (labels := _get_labels_if_unsorted(columns, posterior)) is not None:
        sorted_blocks[run_token] = ColumnBlock(columns.rows, block.weights, labels)
        block.cache.pop("mixture", None)
    sums = [
        distribution.compute_statistics(columns, posterior.responsibilities, intermediate)
        for distribution, intermediate in zip(
            model.distributions, posterior.intermediates, strict=True
        )
    ]
    log_likelihood = float((posterior.log_densities * columns.weights).sum())
    return _SufficientStatistics(log_likelihood, posterior.responsibilities.sum(axis=1), sums)


def _get_labels_if_unsorted(columns: ColumnBlock, posterior: BlockPosterior) -> Ints | None:
    """Return the labels in original row order, or None if the block is still nearly sorted."""
    row_count = len(columns.rows)
    labels = posterior.labels[:row_count].astype(np.int64)
    if (
        len(columns.sorted_labels)
        and np.count_nonzero(labels != columns.sorted_labels) < row_count * _RESORT_FRACTION
    ):
        return None
    labels[columns.order] = labels.copy()
    return labels


def _compute_initial_statistics(
    model: Mixture, get_responsibilities: Callable[[MixtureRows], Floats], block: Block
) -> _SufficientStatistics:
    columns = _get_column_block(block)
    responsibilities = columns.to_column_major(get_responsibilities(columns.rows))
    responsibilities *= columns.weights
    sums = []
    for distribution in model.distributions:
        smoothed = responsibilities
        if distribution.init_smoothing:
            smoothed = responsibilities + distribution.init_smoothing / model.k * columns.weights
        sums.append(distribution.compute_statistics(columns, smoothed, None))
    return _SufficientStatistics(0.0, responsibilities.sum(axis=1), sums)


def _run_m_step(
    model: Mixture, statistics: _SufficientStatistics, regularizer: VarianceRegularizer
) -> Mixture:
    mixing_weights = statistics.component_weights / statistics.component_weights.sum()
    pairs = zip(model.distributions, statistics.by_distribution, strict=True)
    return Mixture(
        mixing_weights,
        tuple(
            distribution.maximize_likelihood(sums, mixing_weights, regularizer)
            for distribution, sums in pairs
        ),
    )
