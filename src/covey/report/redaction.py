"""Redaction of the report's figures, so that no mark is a single row.

Only profiled columns are disclosed, so never an id, free text or an ignored column. Points are
blended with their neighbors, and coordinates are snapped to a grid.
"""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.explain.explanation import ClusterExplanation
from covey.explain.profiles import CategoricalProfile, MultilabelProfile, Profile
from covey.explain.value_format import format_value
from covey.report.figures.base import find_plane_neighbors
from covey.table.schema import Column

_MIN_GRID_DEGREES = 0.01  # About 1 km.
_MAX_BINS_PER_AXIS = 125
_BLEND_CONCENTRATION = 2  # Of the Dirichlet weights. A higher value gives more equal weights.


def format_row_number(explanation: ClusterExplanation, row: int) -> str:
    """Format the 1-based row number in labels.csv, not counting the header."""
    return str(explanation.counts.row_positions[row] + 1)


def get_disclosable_profiles(explanation: ClusterExplanation) -> dict[str, Profile]:
    """Return the profiles of the columns whose values may be shown, by descending importance."""
    return {
        profile.column: profile
        for profile in explanation.description.profiles
        if profile.column_type != "location"
    }


def format_cells(
    explanation: ClusterExplanation, profile: Profile, rows: Ints | list[int]
) -> list[str]:
    """Format single cells, for a run with `reveal_rows`. Rare labels are still masked."""
    values = explanation.run.table.columns[profile.column].data[rows]
    if isinstance(profile, MultilabelProfile):
        masks = {x: profile.match_level(values, level) for level, x in enumerate(profile.levels)}
        return [", ".join(x for x in masks if masks[x][i]) or "none" for i in range(len(values))]
    if isinstance(profile, CategoricalProfile):
        levels = [*profile.levels[: profile.named_level_count], "(rare)", "missing"]
        return [levels[code] for code in profile.code_to_level[values].tolist()]
    return [format_value(value, profile.column_type, profile.column) for value in values.tolist()]


def select_disclosed_rows(explanation: ClusterExplanation, rows: Ints) -> Ints:
    """Return `rows` without those of the clusters whose values are suppressed."""
    is_suppressed = explanation.description.is_suppressed
    return rows[~np.append(is_suppressed, False)[explanation.numbering.cluster_indices[rows]]]


def blend_points(points: Floats, scaled: Floats, neighbor_count: int) -> Floats:
    """Replace each point by a random convex combination of its `neighbor_count` nearest neighbors.

    Distances are measured on `scaled`. A point is not its own neighbor unless there are too few
    others, so an isolated point leaves no trace. Time and memory are quadratic in the point count.
    """
    neighbors = find_plane_neighbors(scaled, neighbor_count)
    rng = np.random.default_rng(0)
    weights = rng.dirichlet([_BLEND_CONCENTRATION] * neighbor_count, len(points))
    # Shuffled, so that a point's position in the figure's data does not give its row.
    return rng.permutation(np.einsum("ij,ijk->ik", weights, points[neighbors]))


def list_grid_steps(*degrees: Floats) -> list[float]:
    """Return the permitted map bin sizes in degrees, in ascending order."""
    spans = [
        np.ptp(np.nanquantile(values, [0.005, 0.995]))
        for values in degrees
        if not np.isnan(values).all()
    ]
    min_step = max(max(spans, default=0) / _MAX_BINS_PER_AXIS, _MIN_GRID_DEGREES)
    steps = [
        round(mantissa * 10.0**power, 4)
        for power in range(-2, 2)
        for mantissa in (1, 1.5, 2, 3, 5, 7.5)
    ]
    return [step for step in steps if min_step <= step <= 30]


def snap_to_grid(column: Column, rows: Ints) -> Floats:
    """Return the coordinates of `rows`, rounded to the finest permitted grid."""
    degrees = column.data[rows].astype(np.float64)
    step = list_grid_steps(degrees)[0]
    limit = 90 if column.coordinate_axis == "latitude" else 360
    return (np.round(degrees / step) * step).clip(-limit, limit)
