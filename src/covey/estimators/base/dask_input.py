"""Dask arrays and data frames as estimator input. Dask is imported only when one is passed."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.estimators.base.mixed_columns import MixedColumnEncoder, get_mixed_check_params
from covey.estimators.base.validation import get_seed, validate_new_data
from covey.utils.validation import validate_sample_weight

_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER = 20_000, 100

# The rows of a partition that have positive weight, and their weights.
WeightedRows = tuple[Any, Floats | None]


def is_dask_collection(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def copy_without_labels(estimator: Any) -> Any:
    """Return a shallow copy without `labels_`, which is cheap to send to the workers."""
    estimator_copy = copy.copy(estimator)
    vars(estimator_copy).pop("labels_", None)
    return estimator_copy


def map_estimator_method(
    estimator: Any, method: str, X: Any, dtype: Any, *trailing_shape: int
) -> Any:
    """Apply `method` of `estimator` to each partition of `X`, and return a lazy Dask array."""
    import dask.array
    from dask.delayed import delayed

    from covey.backends.dask import validate_cluster_versions

    check_is_fitted(estimator)
    validate_cluster_versions()
    bound_method = getattr(copy_without_labels(estimator), method)
    apply_method = delayed(
        lambda rows: np.asarray(
            bound_method(rows) if len(rows) else np.empty((0, *trailing_shape)), dtype
        )
    )
    partitions = _to_delayed_rows(X)
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(partitions)
    arrays = [
        dask.array.from_delayed(apply_method(partition), (length, *trailing_shape), dtype)
        for partition, length in zip(partitions, lengths, strict=True)
    ]
    return dask.array.concatenate(arrays)


class DaskDataset:
    """`X` and its weights, persisted on the workers. Rows of zero weight are dropped."""

    def __init__(self, X: Any, sample_weight: Any) -> None:
        import dask

        from covey.backends.dask import DaskWorkers

        self.workers, self.X = DaskWorkers(), X.persist()
        rows = _to_delayed_rows(self.X)
        weights: Any = [None] * len(rows)
        if sample_weight is not None:
            weights = _to_delayed_weights(sample_weight, self.workers.map(len, rows))
        self.partitions = list(
            map(dask.delayed(_drop_zero_weight_rows), rows, weights, strict=False)
        )
        self.row_count = self.workers.map_sum(lambda partition: len(partition[0]), self.partitions)
        if not self.row_count:
            raise InputError("X has no rows, or sample_weight is zero for every row.")

    def sum_over_partitions(self, function: Callable[[Any, Floats | None], Any]) -> Any:
        return self.workers.map_sum(
            lambda partition: function(*partition) if len(partition[0]) else None, self.partitions
        )

    def build_reader(
        self, convert: Callable[[Any], Any], sample: Any
    ) -> Callable[[WeightedRows], WeightedRows]:
        """Return a function that applies `convert` to the rows of a partition.

        Empty partitions bypass `convert`, because input validation rejects them.
        """
        empty_rows = convert(_take_rows(sample, slice(1)))[:0]
        return lambda partition: (
            convert(partition[0]) if len(partition[0]) else empty_rows,
            partition[1],
        )

    def draw_sample(self, k: int, random_state: Any) -> WeightedRows:
        """Fetch a uniform random sample that is large enough to initialize `k` clusters."""
        import dask

        fraction = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_CLUSTER * k) / self.row_count
        seeds = np.random.SeedSequence(get_seed(random_state)).spawn(len(self.partitions))
        draw_rows = dask.delayed(partial(_sample_partition, fraction))
        return _concatenate_partitions(
            dask.compute(*map(draw_rows, self.partitions, seeds, strict=False))
        )

    def add_missing_categories(
        self, estimator: Any, encoder: MixedColumnEncoder, sample: WeightedRows
    ) -> WeightedRows:
        """Extend `sample` with a row from each partition for each unknown category."""
        estimator_copy = copy_without_labels(estimator)

        def find_new_categories(partition: WeightedRows) -> WeightedRows:
            rows = partition[0]
            if not len(rows) or not len(encoder.categorical_indices):
                return _take_weighted_rows(partition, slice(0))
            values = validate_new_data(estimator_copy, rows, **get_mixed_check_params(rows))
            local_encoder = MixedColumnEncoder.fit(
                rows, values, encoder.categorical_indices.tolist()
            )
            local_codes = local_encoder.encode_rows(values).codes
            unseen_codes = np.where(encoder.encode_rows(values).codes < 0, local_codes, -1)
            first_indices = (
                np.unique(np.append(-1, column), return_index=True)[1][1:] - 1
                for column in unseen_codes.T
            )
            return _take_weighted_rows(partition, np.unique(np.concatenate(list(first_indices))))

        return _concatenate_partitions(
            [sample, *self.workers.map(find_new_categories, self.partitions)]
        )


def _to_delayed_rows(X: Any) -> list[Any]:
    """Split `X` by rows. Graph optimization is off because it would release persisted chunks."""
    if X.ndim != 2:
        raise InputError(f"X must be 2-dimensional, got a Dask collection with ndim={X.ndim}.")
    if not hasattr(X, "chunks"):
        return X.to_delayed()
    if not isinstance(X._meta, np.ndarray):
        raise InputError("The chunks of a Dask array must be NumPy arrays.")
    return list(
        (X if X.numblocks[1] == 1 else X.rechunk({1: -1})).to_delayed(optimize_graph=False).ravel()
    )


def _to_delayed_weights(weights: Any, lengths: list[int]) -> list[Any]:
    import dask.array

    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array()
    weights = dask.array.asarray(weights)
    if np.isnan(weights.shape).any():
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (sum(lengths),):
        raise InputError(f"sample_weight.shape == {weights.shape}, expected {(sum(lengths),)}.")
    return list(weights.rechunk((tuple(lengths),)).persist().to_delayed(optimize_graph=False))


def _drop_zero_weight_rows(rows: Any, weights: Any) -> WeightedRows:
    if weights is None:
        return rows, None
    active_indices = np.flatnonzero(weights)
    if len(active_indices) < len(rows):
        rows, weights = _take_weighted_rows((rows, weights), active_indices)
    return rows, validate_sample_weight(weights, len(rows)) if len(rows) else np.empty(0)


def _sample_partition(
    fraction: float, partition: WeightedRows, seed: np.random.SeedSequence
) -> WeightedRows:
    return _take_weighted_rows(
        partition, np.flatnonzero(np.random.default_rng(seed).random(len(partition[0])) < fraction)
    )


def _take_rows(rows: Any, indices: Ints | slice) -> Any:
    return getattr(rows, "iloc", rows)[indices]


def _take_weighted_rows(partition: WeightedRows, indices: Ints | slice) -> WeightedRows:
    return _take_rows(partition[0], indices), None if partition[1] is None else partition[1][
        indices
    ]


def _concatenate_partitions(partitions: Any) -> WeightedRows:
    rows, weights = zip(*partitions, strict=True)
    if hasattr(rows[0], "iloc"):
        # Unions the categories of the partitions.
        from dask.dataframe.dispatch import concat

        concatenated = concat(list(rows))
    else:
        concatenated = np.concatenate(rows)
    return concatenated, None if weights[0] is None else np.concatenate(weights)
