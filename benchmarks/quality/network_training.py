"""Adam training of the ranker's networks, with a listwise and a regression loss."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covey.selection.ranker.mlp import MLP

_BATCH_SIZE = 16


class TrainingConfig(NamedTuple):
    network_count: int
    unit_count: int
    input_noise: float  # Shifts a whole list's inputs, so that no single input is relied on.
    weight_decay: float
    epoch_count: int
    sharpness: float = 20  # The inverse temperature of the listwise loss.
    regression_weight: float = 2
    centered_weight: float = 0  # Of the regression loss after removing each list's mean error.
    cluster_weight: float = 0.5


@dataclass
class RankingBatch:
    """One or more lists of candidates. A candidate's score is a weighted mean over its rows."""

    inputs: np.ndarray  # Per row, like the next two.
    row_weights: np.ndarray
    row_targets: np.ndarray
    targets: np.ndarray  # Per candidate, like the next.
    row_counts: np.ndarray
    candidate_counts: np.ndarray  # Per list.

    @classmethod
    def from_candidate_rows(cls, inputs, targets):
        """Build one list in which each candidate is one row."""
        ones = np.ones(len(targets), np.int64)
        return cls(inputs, ones, targets, targets, ones, np.array([len(targets)]))

    @classmethod
    def concatenate(cls, batches):
        fields = zip(*(vars(batch).values() for batch in batches), strict=True)
        return cls(*map(np.concatenate, fields))

    def compute_gradients(self, hidden, output, list_weights, config):
        """Return the gradients of one network per fold. The folds are the last axis."""

        def sum_runs(values, lengths):
            return np.add.reduceat(values, lengths.cumsum() - lengths)

        def sum_within_lists(values):
            return sum_runs(values, self.candidate_counts).repeat(self.candidate_counts, axis=0)

        def apply_softmax(values):
            odds = np.exp(config.sharpness * values)
            return odds / sum_within_lists(odds)

        def to_column(values):
            return values.astype(np.float32)[:, None]

        def repeat_by_row(values):
            return values.repeat(self.row_counts, axis=0)

        row_count, targets = len(self.inputs), to_column(self.targets)
        activations = self.inputs @ hidden.reshape(len(hidden), -1)
        activations = np.maximum(activations, 0, out=activations).reshape(-1, *hidden.shape[1:])
        logits = np.einsum("ruf,uf->rf", activations, output[:-1]) + output[-1]
        row_scores, row_weights = (1 + np.tanh(logits / 2)) / 2, to_column(self.row_weights)
        scores = sum_runs(row_scores * row_weights, self.row_counts)
        fractions = to_column(1 / self.candidate_counts.repeat(self.candidate_counts))
        errors = scores - targets
        by_score = 0.3 * (apply_softmax(scores) - apply_softmax(targets))
        by_score += config.regression_weight * fractions * errors
        by_score += (
            config.centered_weight * fractions * (errors - fractions * sum_within_lists(errors))
        )
        row_errors = row_scores - to_column(self.row_targets)
        by_logit = repeat_by_row(by_score)
        by_logit += config.cluster_weight * repeat_by_row(fractions) * row_errors
        by_logit *= row_weights * row_scores * (1 - row_scores)
        by_logit *= repeat_by_row(list_weights.repeat(self.candidate_counts, axis=0))
        by_unit = ((activations > 0) * by_logit[:, None]).reshape(row_count, -1)
        by_output = np.einsum("ruf,rf->uf", activations, by_logit)
        return (
            (self.inputs.T @ by_unit).reshape(hidden.shape) * output[:-1],
            np.vstack([by_output, by_logit.sum(axis=0)]),
        )


def fit_network(lists, feature_names, config):
    """Fit several small networks, and join them into one that averages their logits."""
    return fit_fold_networks(lists, feature_names, config, np.ones((len(lists), 1)))[0]


def fit_fold_networks(lists, feature_names, config, list_weights):
    """Return `fit_network`'s result for each column of the (lists, folds) `list_weights`.

    The folds share each matrix product, which is many times faster than a fit per fold.
    """
    input_min, input_max = np.quantile(
        np.vstack([batch.inputs for batch in lists]), [0.001, 0.999], axis=0
    )
    # One row per candidate, or candidates with many clusters would set the scale.
    first_rows = np.vstack(
        [batch.inputs[batch.row_counts.cumsum() - batch.row_counts] for batch in lists]
    )
    center, scale = first_rows.mean(axis=0), first_rows.std(axis=0) + 1e-3

    def standardize_inputs(batch):
        inputs = (batch.inputs.clip(input_min, input_max) - center) / scale
        inputs = np.column_stack([inputs, np.ones(len(inputs))]).astype(np.float32)
        return RankingBatch(**vars(batch) | {"inputs": inputs})

    lists = list(map(standardize_inputs, lists))
    list_weights = list_weights.astype(np.float32)
    members = [_run_adam(lists, list_weights, config, seed) for seed in range(config.network_count)]

    def join_members(fold):
        hidden = np.hstack([layers[0][..., fold] for layers in members])
        outputs = np.array([layers[1][:, fold] for layers in members], np.float64)
        slopes = hidden[:-1] / scale[:, None].astype(np.float64)
        output = np.append(outputs[:, :-1], outputs[:, -1].sum()) / config.network_count
        hidden = np.vstack([slopes, hidden[-1] - center @ slopes])
        return MLP(tuple(feature_names), input_min, input_max, hidden, output)

    return [join_members(fold) for fold in range(list_weights.shape[1])]


def _run_adam(lists, list_weights, config, seed):
    rng, input_count = np.random.default_rng(seed), lists[0].inputs.shape[1]
    layers = [
        rng.normal(0, 0.1, (*shape, 1)).astype(np.float32).repeat(list_weights.shape[1], axis=-1)
        for shape in ((input_count, config.unit_count), (config.unit_count + 1,))
    ]
    means, squares = [0 * layer for layer in layers], [0 * layer for layer in layers]
    for epoch in range(config.epoch_count):
        rate = 0.01 * (1 - epoch / config.epoch_count)
        for indices in np.array_split(rng.permutation(len(lists)), len(lists) // _BATCH_SIZE):
            batch = RankingBatch.concatenate([lists[index] for index in indices])
            shifts = rng.normal(0, config.input_noise, (len(indices), input_count)).astype(
                np.float32
            )
            shifts[:, -1] = 0
            batch.inputs += shifts.repeat(batch.candidate_counts, axis=0).repeat(
                batch.row_counts, axis=0
            )
            gradients = batch.compute_gradients(*layers, list_weights[indices], config)
            for layer, gradient, mean, square in zip(
                layers, gradients, means, squares, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                layer -= rate * (mean / (np.sqrt(square) + 1e-8) + config.weight_decay * layer)
    return layers
