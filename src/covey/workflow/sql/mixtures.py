"""A mixture's cost per component in SQL: -2 log(weight x density), up to a constant.

Under a full covariance with precision P, let d be the deviation from the mean with 0 for each
missing value, g = P d, and m the missing columns. The observed values then have the Mahalanobis
distance d'g - g_m' inv(P_mm) g_m, and their log-determinant exceeds the full one by log det P_mm.
Gaussian elimination on P_mm gives both, in O(|m|^3) terms per component for any pattern.
"""

from itertools import combinations_with_replacement

import numpy as np

from covey.compute.arrays import Floats
from covey.methods.mixture.base import TINY
from covey.methods.mixture.categorical import CategoricalDistribution
from covey.methods.mixture.diagonal import DiagonalGaussian
from covey.methods.mixture.gaussian_full import FullGaussian
from covey.methods.mixture.model import Mixture
from covey.workflow.sql.features import SqlFeatures, build_code_table
from covey.workflow.sql.pipeline import (
    Pipeline,
    build_products,
    build_switch,
    format_number,
    format_offset,
    join_operands,
)

_ENTRY_WIDTH = 24  # Characters of a float64 in a packed matrix.
_MAX_ELIMINATION_COLUMNS = 600


def build_mixture_costs(features: SqlFeatures, mixture: Mixture, missing_count: int) -> list[str]:
    pipeline, numbers = features.pipeline, features.numbers
    if mixture.power_transform is not None:
        numbers = [
            name if power == 1 else _apply_yeo_johnson(pipeline, name, center, scale, power)
            for name, (center, scale, power) in zip(numbers, mixture.power_transform, strict=True)
        ]
    terms = [[format_number(-2 * np.log(weight + TINY))] for weight in mixture.mixing_weights]
    for distribution in mixture.distributions:
        if isinstance(distribution, CategoricalDistribution):
            boundaries = distribution.level_counts.cumsum()[:-1]
            for items, costs in zip(terms, -2 * np.log(distribution.probabilities), strict=True):
                for code, values in zip(features.codes, np.split(costs, boundaries), strict=True):
                    items += build_code_table(code, np.append(values, 0))
        elif isinstance(distribution, DiagonalGaussian):
            for items, means, variances in zip(
                terms, distribution.means, distribution.covariances, strict=True
            ):
                items += [
                    f"COALESCE(POWER({name}{format_offset(-mean)}, 2) / {format_number(variance)}"
                    f"{format_offset(np.log(variance))}, 0)"
                    for name, mean, variance in zip(numbers, means, variances, strict=True)
                ]
        else:
            assert isinstance(distribution, FullGaussian)
            while mixture.k * missing_count * (missing_count + 3) > 2 * _MAX_ELIMINATION_COLUMNS:
                missing_count -= 1
            missing = _find_missing_indices(pipeline, numbers, min(missing_count, len(numbers)))
            for index, items in enumerate(terms):
                items += _build_full_terms(pipeline, numbers, missing, distribution, index)
    return list(map(join_operands, terms))


def _apply_yeo_johnson(
    pipeline: Pipeline, name: str, center: float, scale: float, power: float
) -> str:
    value = pipeline.define(
        "standard", f"({name}{format_offset(-center)}) / {format_number(scale)}"
    )
    positive, negative = (
        f"(POWER(1 + ABS({value}), {format_number(p)}) - 1) / {format_number(p)}"
        if p
        else f"LN(1 + ABS({value}))"
        for p in (power, 2 - power)
    )
    transformed = f"CASE WHEN {value} < 0 THEN -({negative}) ELSE {positive} END"
    return pipeline.define("transformed", f"{transformed} * {format_number(scale)}")


def _find_missing_indices(pipeline: Pipeline, numbers: list[str], count: int) -> list[str]:
    """Return the indices of a row's first `count` missing numbers, with NULL beyond its last."""
    indices: list[str] = []
    for _ in range(count):
        branches = (
            f"WHEN {name} IS NULL{f' AND {indices[-1]} < {index}' if indices else ''} THEN {index}"
            for index, name in enumerate(numbers)
        )
        indices.append(pipeline.define("missing", f"CASE {' '.join(branches)} END"))
    return indices


def _build_full_terms(
    pipeline: Pipeline, numbers: list[str], missing: list[str], gaussian: FullGaussian, index: int
) -> list[str]:
    precision: Floats = gaussian.precisions[index]
    deviations = [
        pipeline.define("deviation", f"COALESCE({name}{format_offset(-mean)}, 0)")
        for name, mean in zip(numbers, gaussian.means[index], strict=True)
    ]
    gradients = [
        pipeline.define("gradient", join_operands(build_products(deviations, row)))
        for row in precision
    ]
    products = [f"{left} * {right}" for left, right in zip(deviations, gradients, strict=True)]
    log_determinant = np.linalg.slogdet(gaussian.covariances[index])[1]
    total = pipeline.define("distance", join_operands(products) + format_offset(log_determinant))
    # Not every engine has arrays, so the matrix is a string of fixed-width numbers.
    packed = "".join(f"{value:+0{_ENTRY_WIDTH}.16e}" for value in precision.ravel())
    packed, size = pipeline.define("precision", f"'{packed}'"), len(missing)
    entries = {}
    for row, column in combinations_with_replacement(range(size), 2):
        start = f"({missing[row]} * {len(numbers)} + {missing[column]}) * {_ENTRY_WIDTH} + 1"
        entry = f"CAST(SUBSTRING({packed}, {start}, {_ENTRY_WIDTH}) AS DOUBLE)"
        entries[row, column] = pipeline.define("entry", f"COALESCE({entry}, {int(row == column)})")
    for row in range(size):  # g_m is an extra column of the matrix.
        gradient = build_switch(missing[row], dict(enumerate(gradients)), "0")
        entries[row, size] = pipeline.define("entry", gradient)
    for step in range(size):
        pivot, gradient = entries[step, step], entries[step, size]
        total = pipeline.define(
            "distance", f"{total} - {gradient} * {gradient} / {pivot} + LN(ABS({pivot}))"
        )
        for row in range(step + 1, size):
            for column in range(row, size + 1):
                update = f"{entries[step, row]} * {entries[step, column]} / {pivot}"
                entries[row, column] = pipeline.define(
                    "entry", f"{entries[row, column]} - {update}"
                )
    return [total]
