"""EM over all partitions of a larger-than-memory table, starting from a fit on a sample."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from covey.backends.base import MemoryBlocks, Workers
from covey.compute.arrays import Floats
from covey.methods.mixture import em
from covey.methods.mixture.column_blocks import MixtureInput, MixtureRows
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.training_data import MixtureData
from covey.methods.mixture.yeo_johnson import transform_rows


class DistributedMixtureData:
    """Training rows that are stored as blocks on `workers`.

    `read_partition` returns a partition's rows and weights. `row_count` is the total number of rows
    with positive weight. `template` has the structure of the mixture to fit, and `sample`
    determines the variance regularizer.
    """

    def __init__(
        self,
        workers: Workers,
        partitions: Sequence[Any],
        read_partition: Callable[[Any], tuple[MixtureInput, Floats | None]],
        row_count: int,
        sample: MixtureData,
        template: Mixture,
    ) -> None:
        power_transform, block_rows = template.power_transform, template.block_rows

        def transform_input(data: MixtureInput) -> MixtureRows:
            return (
                MixtureRows.from_input(data)
                if power_transform is None
                else transform_rows(MixtureRows.from_input(data), power_transform)[0]
            )

        def make_blocks(partition: Any) -> MemoryBlocks:
            data, weights = read_partition(partition)
            return MemoryBlocks(transform_input(data), weights, block_rows)

        regularizer = MixtureData(
            transform_input(sample.rows), sample.weights, sample.reg_covar
        ).regularizer
        self._regularizer = replace(
            regularizer, prior_weight=regularizer.prior_weight and 1 / row_count
        )
        self._blocks = workers.persist_blocks(make_blocks, partitions)

    def run_em(
        self,
        model: Mixture,
        tolerance: float,
        max_iter: int,
        previous_log_likelihood: float = -float("inf"),
    ) -> em.EMResult:
        result = em.run_em(
            self._blocks, model, self._regularizer, tolerance, max_iter, previous_log_likelihood
        )
        return replace(result, model=replace(result.model, power_transform=model.power_transform))
