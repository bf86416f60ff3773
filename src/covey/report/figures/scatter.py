"""A scatter plot of sampled rows."""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.explain.disclosure import MIN_DISCLOSED_ROWS
from covey.explain.explanation import ClusterExplanation
from covey.report import redaction
from covey.report.figures.base import (
    Chart,
    build_annotation,
    build_layout,
    build_scatter_trace,
    escape_label,
    round_significant,
)
from covey.report.figures.projection import Projection, project_rows
from covey.report.palette import Palette
from covey.utils.formatting import format_count
from covey.utils.sampling import sample_rows

_MAX_ROWS, _MIN_ROWS, _MAX_ELEMENTS, _MIN_ROWS_PER_CLUSTER = 2500, 300, 600_000, 10
_MAX_HOVER_COLUMNS, _MAX_ANNOTATIONS = 3, 20


def build_scatter_chart(explanation: ClusterExplanation) -> Chart | None:
    """Plot the rows. Return None if none may be shown, or if only a location was used."""
    run = explanation.run
    used = [run.table.columns[name] for name, use in explanation.column_usage.items() if use.used]
    if all(column.column_type == "location" for column in used):
        return None
    palette, rows = Palette.from_explanation(explanation), _select_rows(explanation)
    if not len(rows):
        return None
    projection = project_rows(explanation, rows)
    is_blended, min_size = not run.config.reveal_rows, explanation.min_disclosed_size
    hover_texts = [] if is_blended else _format_hover_texts(explanation, rows)
    scaled = _scale_to_axes(projection)

    size, opacity, label_offset = (9, 0.9, 17) if len(rows) < _MIN_ROWS else (6, 0.7, 0)
    style_indices = np.where(
        np.isnan(projection.points).any(axis=1),
        -1,
        palette.style_indices[explanation.numbering.cluster_indices[rows]],
    )
    traces, annotations = [], []
    for style_index, style in enumerate(palette.all_styles):
        members = np.flatnonzero(style_indices == style_index)
        members = members if len(members) >= min_size else members[:0]
        points = projection.points[members]
        if is_blended and len(members):
            neighbor_count = min(len(members), MIN_DISCLOSED_ROWS)
            points = redaction.blend_points(points, scaled[members], neighbor_count)
        x, y = (round_significant(values, projection.significant_digits) for values in points.T)
        texts = [format_count(style.size, "row") if is_blended else hover_texts[i] for i in members]
        traces.append(build_scatter_trace(style, x, y, texts, size, opacity))
        has_center = (
            style.id_text
            and len(members) > 2
            and not explanation.description.dispersion.is_scattered[style.cluster_index]
        )
        if has_center and 1 < run.k <= _MAX_ANNOTATIONS:
            center = points[_find_central_point(points)].tolist()
            log_flags = [axis.get("type") == "log" for axis in projection.axes]
            a, b = (
                np.log10(value) if is_log else value
                for value, is_log in zip(center, log_flags, strict=True)
            )
            annotations.append(
                build_annotation(style.id_text, a, b, style.color, yshift=label_offset)
            )
    sample_text = f", from a sample of {len(rows):,}" * (len(rows) < explanation.counts.row_count)
    point_text = (
        f"Each point stands for a row{sample_text}, moved in among its nearest neighbours so that "
        "it cannot be identified."
        if is_blended
        else f"Each point is a row{sample_text}."
    )
    return Chart(
        "The rows in two dimensions",
        f"{point_text} {projection.caption}",
        traces,
        build_layout(500, projection.axes[0], projection.axes[1], annotations=annotations),
    )


def _select_rows(explanation: ClusterExplanation) -> Ints:
    """Return a random sample, plus a few rows of each cluster so that small ones appear."""
    run = explanation.run
    row_count = min(_MAX_ROWS, max(_MIN_ROWS, _MAX_ELEMENTS // run.features.encoded_width))
    random_rows = sample_rows(len(run.table), run.request.weights, row_count, seed=0)
    sample = explanation.description.sample
    cluster_rows = [
        sample.rows[sample.labels == style.cluster_index][:_MIN_ROWS_PER_CLUSTER]
        for style in Palette.from_explanation(explanation).cluster_styles
    ]
    rows = np.unique(np.concatenate([random_rows, *cluster_rows]))
    return redaction.select_disclosed_rows(explanation, rows)


def _format_hover_texts(explanation: ClusterExplanation, rows: Ints) -> list[str]:
    disclosable = list(redaction.get_disclosable_profiles(explanation).values())
    hover_texts = [f"row {redaction.format_row_number(explanation, row)}" for row in rows.tolist()]
    for profile in disclosable[:_MAX_HOVER_COLUMNS]:
        name = escape_label(profile.column, 30)
        cells = redaction.format_cells(explanation, profile, rows)
        hover_texts = [
            f"{a}<br>{name}: {escape_label(b, 30)}" for a, b in zip(hover_texts, cells, strict=True)
        ]
    return hover_texts


def _scale_to_axes(projection: Projection) -> Floats:
    """Return the points' positions in the figure, in [0, 1] on each axis."""
    points = projection.points.copy()
    is_log = [axis.get("type") == "log" for axis in projection.axes]
    points[:, is_log] = np.log(points[:, is_log])
    points -= np.fmin.reduce(points)
    return points / np.fmax.reduce(points).clip(1e-300)


def _find_central_point(points: Floats) -> int:
    scaled = (points - np.median(points, axis=0)) / (points.std(axis=0) + 1e-300)
    return int(np.argmin(np.abs(scaled).sum(axis=1)))
