"""Two-dimensional coordinates for rows: original columns, a PCA projection or an embedding."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import build_space, is_dtw
from covey.distances.pairwise import compute_distance_matrix
from covey.explain.column_statistics import compute_fractional_ranks
from covey.explain.explanation import ClusterExplanation
from covey.explain.profiles import CategoricalProfile, Profile
from covey.explain.value_format import format_percentage, format_value
from covey.methods.graph.neighbor_embedding import embed_graph
from covey.methods.graph.point_graph import MAX_COMPONENTS, build_point_graph, reduce_dimensions
from covey.methods.microaggregation import compute_cluster_means
from covey.methods.unique_rows import find_unique_rows
from covey.preprocessing.encoders import NumericEncoder
from covey.report import redaction
from covey.report.figures.base import GRID_COLOR, build_axis, escape_label, find_plane_neighbors
from covey.table.cycles import to_unit_circle, wrap_values
from covey.utils.linear_algebra import compute_principal_axes
from covey.utils.sampling import sample_rows

_MAX_AXIS_TITLE_CANDIDATES = 40
_CLUSTER_MEAN_BOOST = 2  # Multiple of its cluster mean that is added to each point to fit the axes.
# A neighbor embedding replaces a projection that keeps less variance, if it is purer by this much.
_MIN_LINEAR_VARIANCE, _MIN_PURITY_GAIN = 0.7, 0.05
_MIN_EMBEDDED_POINTS, _PURITY_NEIGHBOR_COUNT = 100, 5
_DIRECTION_TEMPLATES = {
    "number": ("lower {}", "higher {}"),
    "date": ("earlier {}", "later {}"),
    "latitude": ("south", "north"),
    "longitude": ("west", "east"),
}
_FRAMED_AXIS: dict[str, Any] = {"showline": True, "mirror": True, "linecolor": GRID_COLOR}
_UNLABELED_AXIS: dict[str, Any] = _FRAMED_AXIS | {"showticklabels": False, "showgrid": False}


_LANDMARK_COUNT = 24


@dataclass(frozen=True)
class Projection:
    points: Floats
    axes: list[dict[str, Any]]
    caption: str
    significant_digits: int = 7  # Of the serialized coordinates.


def project_rows(explanation: ClusterExplanation, rows: Ints) -> Projection:
    used = [
        explanation.run.table.columns[name]
        for name, use in explanation.column_usage.items()
        if use.used
    ]
    is_low_dimensional = len(used) <= 2 and all(column.column_type == "number" for column in used)
    return (
        _use_original_columns(explanation, rows)
        if is_low_dimensional
        else _project_onto_plane(explanation, rows)
    )


def embed_features(explanation: ClusterExplanation, features: Features) -> Floats:
    """Return points whose Euclidean distances approximate the fitted metric."""
    run = explanation.run
    features = run.selection.column_mask.apply(features)
    if run.request.metric in ("cosine", "correlation"):
        return build_space(features, run.request.metric).points.astype(np.float64)
    if is_dtw(run.request.metric):  # Similar rows have similar distances to a few landmark rows.
        rows = sample_rows(len(run.features), run.request.weights, _LANDMARK_COUNT, seed=0)
        landmarks = build_space(run.features.take_rows(rows), run.request.metric)
        return compute_distance_matrix(landmarks.metric.transform(features), landmarks)
    return features.embedded.astype(np.float64)


def _use_original_columns(explanation: ClusterExplanation, rows: Ints) -> Projection:
    run = explanation.run
    coordinates, axes = [], []
    for encoder in run.prepared.preprocessor.continuous_encoders:
        if encoder.columns[0] in run.masked_columns:
            continue
        assert isinstance(encoder, NumericEncoder)
        coordinates.append(run.table.columns[encoder.columns[0]].data[rows].astype(np.float64))
        is_log = encoder.scaler.cofactor and not (coordinates[-1] <= 0).any()
        axes.append(
            build_axis(
                escape_label(explanation.description.titles.format_heading(encoder.columns[0]), 50),
                type="log" if is_log else "linear",
                **_FRAMED_AXIS,
            )
        )
    if len(coordinates) == 2:
        return Projection(
            np.column_stack(coordinates), axes, "Both columns are in their own units."
        )
    jitter = np.random.default_rng(0).random(len(rows)).round(3)
    caption = "Its height means nothing: it only keeps the points apart."
    return Projection(
        np.column_stack([coordinates[0], jitter]), [*axes, build_axis(**_UNLABELED_AXIS)], caption
    )


def _project_onto_plane(explanation: ClusterExplanation, rows: Ints) -> Projection:
    run = explanation.run
    points = embed_features(explanation, _coarsen_locations(explanation, rows))
    points -= points.mean(axis=0)
    points /= np.abs(points).max() or 1
    shifted_indices = explanation.numbering.cluster_indices[rows] + 1
    is_boosted = run.k > 1 and run.selection.verdict.kind != "none"
    boosted = points
    if is_boosted:
        means = compute_cluster_means(points, shifted_indices)
        boosted = points + _CLUSTER_MEAN_BOOST * means[shifted_indices]
    projected: Floats = points @ _compute_leading_axes(boosted)
    explained_variance = float((projected**2).sum() / ((points**2).sum() or 1))
    percentage = format_percentage(min(explained_variance, 1))
    # Not without evidence of clusters: an embedding draws clumps in unclustered data too.
    can_embed = is_boosted and explained_variance < _MIN_LINEAR_VARIANCE
    if can_embed and (embedded := _embed_if_purer(points, projected, shifted_indices)) is not None:
        projected, axes = embedded, [build_axis(**_UNLABELED_AXIS) for _ in range(2)]
        caption = (
            f"A flat view keeps only {percentage} of the variation, so this map instead puts each "
            "row beside the rows most like it, without using the groups. It widens gaps: the "
            "distances between clumps, and their sizes, mean little."
        )
    else:
        rotation_text = ", turned to show the groups," * is_boosted
        caption = f"This flat view{rotation_text} keeps {percentage} of the variation."
        if explained_variance < 0.9:
            caption += " Rows that overlap here may differ in other ways."
        axes = [
            build_axis(_format_axis_title(explanation, rows, axis_values), **_UNLABELED_AXIS)
            for axis_values in projected.T
        ]
    if len(np.unique(projected[:, 0])) < len(projected) / 2 or not projected[:, 1].any():
        extent = np.ptp(projected) or 1
        projected += np.random.default_rng(0).normal(0, extent / 70, projected.shape)
        caption += " Points are shaken a little, so that equal rows show."
    return Projection(projected.round(6), axes, caption, significant_digits=3)


def _embed_if_purer(points: Floats, projected: Floats, labels: Ints) -> Floats | None:
    """Return a neighbor embedding, or None if `projected` separates `labels` about as well."""
    node_rows, row_nodes, _ = find_unique_rows(points, None)
    if len(node_rows) < _MIN_EMBEDDED_POINTS:
        return None
    min_purity = _compute_purity(projected[node_rows], labels[node_rows]) + _MIN_PURITY_GAIN
    if min_purity > 1:
        return None
    scores = reduce_dimensions(points[node_rows], MAX_COMPONENTS)
    embedded = embed_graph(build_point_graph(scores), scores[:, :2], np.random.default_rng(0))
    is_purer = _compute_purity(embedded, labels[node_rows]) >= min_purity
    return embedded[row_nodes] if is_purer else None


def _compute_purity(points: Floats, labels: Ints) -> float:
    """Return the fraction of the points' nearest neighbors that share their label."""
    return float((labels == labels[find_plane_neighbors(points, _PURITY_NEIGHBOR_COUNT)].T).mean())


def _coarsen_locations(explanation: ClusterExplanation, rows: Ints) -> Features:
    """Return features with locations snapped to a grid, so that the projection cannot leak them."""
    run = explanation.run
    features, offset = run.features.take_rows(rows), 0
    for encoder in run.prepared.preprocessor.continuous_encoders:
        columns = [run.table.columns[name] for name in encoder.columns]
        if columns[0].column_type == "location":
            coarse = encoder.transform(
                [replace(column, data=redaction.snap_to_grid(column, rows)) for column in columns]
            )
            feature_slice = slice(offset, offset + encoder.feature_count)
            features.numbers[:, feature_slice] = coarse * np.sqrt(
                features.number_weights[feature_slice]
            )
        offset += encoder.feature_count
    return features


def _compute_leading_axes(points: Floats) -> Floats:
    """Compute the top two principal axes by subspace iteration (Halko et al., 2011)."""
    basis = np.random.default_rng(0).normal(size=(points.shape[1], min(points.shape[1], 10)))
    for _ in range(5):
        basis = np.linalg.qr(points.T @ (points @ basis))[0]
    axes = basis @ compute_principal_axes(points @ basis)[1][:, :-3:-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))


def _format_axis_title(explanation: ClusterExplanation, rows: Ints, axis_values: Floats) -> str:
    """Name up to two of the important columns that correlate best with the axis."""
    used = [profile for profile in explanation.description.profiles if profile.is_used]
    candidates = used[:_MAX_AXIS_TITLE_CANDIDATES]
    correlations = sorted(
        (_correlate_with_axis(explanation, p, rows, axis_values) for p in candidates), reverse=True
    )
    phrases = [phrase for correlation, phrase in correlations[:2] if correlation > 0.5]
    return ", ".join(phrases) + " →" if phrases else ""


def _correlate_with_axis(
    explanation: ClusterExplanation, profile: Profile, rows: Ints, axis_values: Floats
) -> tuple[float, str]:
    """Return a column's correlation with the axis, and a phrase for its direction."""
    column = explanation.run.table.columns[profile.column]
    name = escape_label(explanation.description.titles[profile.column], 26)
    if isinstance(profile, CategoricalProfile):
        level_indices = list(range(profile.named_level_count))
        indicators = [profile.match_level(column.data[rows], level) for level in level_indices]
        columns = np.array(indicators, np.float64).reshape(-1, len(rows)).T
        correlations = _compute_correlations(axis_values, columns)
        labels = (f"{name}: {escape_label(profile.levels[index], 20)}" for index in level_indices)
        return max(zip(correlations.tolist(), labels, strict=True), default=(0, ""))
    if profile.cycle:  # The axis points to the angle of its covariances with the cosine and sine.
        period = profile.cycle.period
        points = np.nan_to_num(to_unit_circle(column.data[rows], period))
        direction = axis_values @ (points - points.mean(axis=0))
        value = np.arctan2(direction[1], direction[0]) / (2 * np.pi) * period
        text = format_value(
            float(wrap_values(value, profile.cycle.source_start, period)), profile.column_type
        )
        correlation = _compute_correlations(axis_values, points @ direction[:, None])[0]
        return correlation, f"{name} near {text}"
    values = redaction.snap_to_grid(column, rows) if column.coordinate_axis else column.data[rows]
    ranks = compute_fractional_ranks(values, np.ones(len(rows)))
    correlation = _compute_correlations(axis_values, ranks[:, None])[0]
    templates = _DIRECTION_TEMPLATES[column.coordinate_axis or column.column_type]
    return abs(correlation), templates[int(correlation > 0)].format(name)


def _compute_correlations(axis_values: Floats, columns: Floats) -> Floats:
    centered = columns - columns.mean(axis=0)
    return (
        axis_values
        @ centered
        / (np.linalg.norm(centered, axis=0) * np.linalg.norm(axis_values) + 1e-300)
    )
