"""Predictors in SQL. Each computes a cost per center or component, and takes the lowest."""

from collections.abc import Sequence

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.scoring_spec import Prototypes
from covey.methods.base import Predictor
from covey.methods.constrained.predictors import DistrictPredictor, PenalizedCenterPredictor
from covey.methods.edited_predictor import EditedPredictor, MergeStep, SplitStep
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.methods.mixture.gaussian_full import FullGaussian
from covey.methods.mixture.model import Mixture
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.workflow.sql.districts import build_district_costs, has_short_borders
from covey.workflow.sql.features import SqlFeatures, build_code_table, build_unit_vector
from covey.workflow.sql.mixtures import build_mixture_costs
from covey.workflow.sql.pipeline import (
    build_products,
    build_switch,
    format_number,
    format_offset,
    join_operands,
)

# Under these, the nearest point is the one at the least Euclidean distance after a transform.
EUCLIDEAN_METRICS = ("euclidean", "cosine", "correlation", "haversine")
MAX_CENTERS = 500
_MAX_STORED_POINTS, _MAX_TERMS, _MAX_GRADIENT_COLUMNS = 100, 60_000, 900


def is_expressible(predictor: Predictor) -> bool:
    """Return whether `build_label` reproduces `predictor` in a query of a practical size."""
    if isinstance(predictor, EditedPredictor):
        parts = [step.predictor for step in predictor.steps if isinstance(step, SplitStep)]
        return all(map(is_expressible, [predictor.base, *parts]))
    if isinstance(predictor, PenalizedCenterPredictor):
        return is_expressible(predictor.centers)
    if isinstance(predictor, NearestCenterPredictor):
        is_small = len(predictor.offsets) <= MAX_CENTERS and predictor.offsets.size <= _MAX_TERMS
        return is_small and predictor.metric.name in EUCLIDEAN_METRICS
    if isinstance(predictor, NearestNeighborPredictor):
        is_small = 0 < len(predictor.points) <= _MAX_STORED_POINTS and predictor.radii is None
        return is_small and predictor.metric.name in EUCLIDEAN_METRICS
    if isinstance(predictor, DistrictPredictor):
        return has_short_borders(predictor)
    if isinstance(predictor, Mixture):
        gaussian = predictor.distributions[-1]
        if isinstance(gaussian, FullGaussian) and gaussian.means.size > _MAX_GRADIENT_COLUMNS // 2:
            return False
        return predictor.k <= MAX_CENTERS and predictor.parameter_count <= _MAX_TERMS
    return False


def build_label(
    features: SqlFeatures, predictor: Predictor | Prototypes, missing_count: int
) -> str:
    """Return the column of labels. A mixture marginalizes up to `missing_count` numbers a row."""
    if isinstance(predictor, EditedPredictor):
        label = build_label(features, predictor.base, missing_count)
        for step in predictor.steps:
            if isinstance(step, MergeStep):
                expression = build_switch(label, dict(enumerate(map(str, step.label_map))), "-1")
            else:
                part = build_label(features, step.predictor, missing_count)
                new_label = build_switch(part, dict(enumerate(map(str, step.part_labels))))
                expression = f"CASE WHEN {label} = {step.label} THEN {new_label} ELSE {label} END"
            label = features.pipeline.define("cluster", expression)
        return label
    if isinstance(predictor, NearestNeighborPredictor):
        predictor = Prototypes(predictor.metric, predictor.points, predictor.labels)
    if isinstance(predictor, Prototypes):
        return _find_nearest_prototype(features, predictor)
    if isinstance(predictor, DistrictPredictor):
        by_label = build_district_costs(features, predictor)
        return _select_lowest(features, list(by_label.values()), list(map(str, by_label)))
    if isinstance(predictor, Mixture):
        costs = build_mixture_costs(features, predictor, missing_count)
    elif isinstance(predictor, PenalizedCenterPredictor):
        distances = _build_center_costs(features, predictor.centers)
        costs = [
            cost + format_offset(p) for cost, p in zip(distances, predictor.penalties, strict=True)
        ]
    else:
        assert isinstance(predictor, NearestCenterPredictor)
        costs = _build_center_costs(features, predictor)
    return _select_lowest(features, costs, list(map(str, range(len(costs)))))


def _select_lowest(features: SqlFeatures, costs: Sequence[str], results: Sequence[str]) -> str:
    """Return the first result with the lowest cost. A result may refer to that as {cost}."""
    names = [features.pipeline.define("cost", cost) for cost in costs]
    lowest = features.pipeline.define("lowest", join_operands(names, ", ", "LEAST"))
    branches = (
        f"WHEN {name} THEN {result.format(cost=lowest)}"
        for name, result in zip(names, results, strict=True)
    )
    return features.pipeline.define("cluster", f"CASE {lowest} {' '.join(branches)} ELSE -1 END")


def _find_nearest_prototype(features: SqlFeatures, prototypes: Prototypes) -> str:
    if not len(prototypes.points):
        return features.pipeline.define("cluster", "-1")
    costs, squared_norm = _build_point_costs(features, prototypes.metric.name, prototypes.points)
    results = list(map(str, prototypes.labels))
    if prototypes.max_squared_distances is not None:
        results = [
            f"CASE WHEN {{cost}} + {squared_norm} <= {format_number(limit)} "
            f"THEN {label} ELSE -1 END"
            for label, limit in zip(results, prototypes.max_squared_distances, strict=True)
        ]
    return _select_lowest(features, costs, results)


def _build_center_costs(features: SqlFeatures, predictor: NearestCenterPredictor) -> list[str]:
    layout = predictor.layout
    centers = predictor.offsets.astype(np.float64) + layout.origin
    if layout.level_counts is None:
        return _build_point_costs(features, predictor.metric.name, centers)[0]
    costs = []
    for center in centers:  # k-prototypes, in which a missing value costs nothing.
        numbers = zip(features.numbers, center, strict=False)
        modes = center[len(features.numbers) :]
        terms = [f"COALESCE(POWER({name}{format_offset(-value)}, 2), 0)" for name, value in numbers]
        terms += [
            f"CASE WHEN {code} IN (-1, {mode:.0f}) THEN 0 ELSE {format_number(weight)} END"
            for code, mode, weight in zip(
                features.codes, modes, layout.category_weights, strict=True
            )
        ]
        costs.append(join_operands(terms))
    return costs


def _build_point_costs(features: SqlFeatures, metric: str, points: Floats) -> tuple[list[str], str]:
    """Return the squared distance to each of `points` minus a term common to all, and that term."""
    pipeline, origin = features.pipeline, np.zeros(points.shape[1])
    if metric == "euclidean":  # Centering keeps the expansion accurate under a large offset.
        origin[: len(features.numbers)] = points[:, : len(features.numbers)].mean(axis=0)
    numbers, levels = features.impute_numbers(origin), features.list_level_vectors()
    points = points - origin
    if metric == "haversine":
        numbers = build_unit_vector(pipeline, *numbers)

    def build_dot_product(vector: Floats) -> str:
        terms = build_products(numbers, vector)
        for code, span, level_vectors in levels:
            terms += build_code_table(code, level_vectors @ vector[span])
        return join_operands(terms)

    squares = [f"{name} * {name}" for name in numbers]
    for code, _, level_vectors in levels:
        squares += build_code_table(code, (level_vectors**2).sum(axis=1))
    squared_norm = pipeline.define("norm", join_operands(squares))
    constants = [format_offset(point @ point) for point in points]
    if metric in ("euclidean", "haversine"):
        pairs = zip(points, constants, strict=True)
        return [build_dot_product(-2 * point) + constant for point, constant in pairs], squared_norm
    # The last axis is that of a row with no direction.
    directions, threshold = points[:, :-1], "0"
    if metric == "correlation":
        directions = directions - directions.mean(axis=1, keepdims=True)
        total = pipeline.define("total", build_dot_product(np.ones(directions.shape[1])))
        threshold = f"1e-14 * {squared_norm}"
        squared_norm = f"{squared_norm} - {total} * {total} / {directions.shape[1]}"
    norm = pipeline.define(
        "norm", f"CASE WHEN {squared_norm} > {threshold} THEN SQRT({squared_norm}) END"
    )
    costs = [
        f"COALESCE(({build_dot_product(-2 * direction)}) / {norm}, {format_number(-2 * last)})"
        + constant
        for direction, last, constant in zip(directions, points[:, -1], constants, strict=True)
    ]
    return costs, "1"
