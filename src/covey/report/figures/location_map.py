"""A gridded map of the clusters. It has no base map, which would need network access."""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.explain.disclosure import MIN_DISCLOSED_ROWS
from covey.explain.explanation import ClusterExplanation
from covey.explain.value_format import format_percentage
from covey.report import redaction
from covey.report.figures.base import (
    Chart,
    build_axis,
    build_layout,
    build_scatter_trace,
    round_significant,
)
from covey.report.palette import Palette

_MAX_ROWS = 100_000
_TARGET_COVERAGE = 0.8  # Bins grow until this fraction of the rows is drawn.
_HEIGHT, _KILOMETERS_PER_DEGREE = 560, 111


def build_map_chart(explanation: ClusterExplanation) -> Chart | None:
    """Plot the most important used or described location. Return None if there is none."""
    run = explanation.run
    profiles = explanation.description.profiles
    location_columns = {p.column for p in profiles if p.column_type == "location"}
    pairs = [run.table.columns[p.column].parse_spec.coordinate_pair for p in profiles]
    if not (pair := next((pair for pair in pairs if pair and location_columns >= {*pair}), None)):
        return None
    row_count = len(run.table)
    rows: Ints = (
        np.arange(row_count)
        if row_count <= _MAX_ROWS
        else np.random.default_rng(0).choice(row_count, _MAX_ROWS, False)
    )
    rows = redaction.select_disclosed_rows(explanation, rows)
    latitudes, longitudes = (run.table.columns[name].data[rows].astype(np.float64) for name in pair)
    if not (is_observed := ~np.isnan(latitudes + longitudes)).any():
        return None
    rows = rows[is_observed]
    latitudes = latitudes[is_observed]
    longitudes = _unwrap_longitudes(longitudes[is_observed])
    for step in redaction.list_grid_steps(latitudes, longitudes):
        corners, bins, bin_sizes = _bin_coordinates(latitudes, longitudes, step)
        coverage = bin_sizes[bin_sizes >= MIN_DISCLOSED_ROWS].sum() / len(rows)
        if coverage >= _TARGET_COVERAGE:
            break
    if not coverage:
        return None

    palette = Palette.from_explanation(explanation)
    style_count = len(palette.all_styles)
    style_indices = palette.style_indices[explanation.numbering.cluster_indices[rows]]
    counts = np.bincount(bins * style_count + style_indices, None, len(bin_sizes) * style_count)
    counts_by_bin = counts.reshape(-1, style_count)
    majority_styles = np.where(bin_sizes >= MIN_DISCLOSED_ROWS, counts_by_bin.argmax(axis=1), -1)
    centers = (corners + 0.5) * step
    height_in_bins, width_in_bins = np.ptp(corners[majority_styles >= 0], axis=0) + 3
    aspect_ratio = 1 / np.cos(np.radians(min(abs(np.median(latitudes)), 75)))
    max_marker_size = np.clip(
        min(0.85 * _HEIGHT / height_in_bins, 1000 / width_in_bins) * 1.35, 8, 34
    )
    relative_sizes = np.log(bin_sizes) / np.log(bin_sizes.max())
    traces = []
    for style_index, style in enumerate(palette.all_styles):
        style_bins = np.flatnonzero(majority_styles == style_index)
        hover_texts = [
            f"{counts_by_bin[index, style_index]:,} of the {bin_sizes[index]:,} rows in this cell"
            for index in style_bins
        ]
        y, x = (round_significant(coordinates, 7) for coordinates in centers[style_bins].T)
        sizes = round_significant(max_marker_size * (0.4 + 0.6 * relative_sizes[style_bins]), 2)
        traces.append(build_scatter_trace(style, x, y, hover_texts, sizes))
    sample_text = f" It is drawn from a sample of {len(rows):,} rows." * (
        min(row_count, _MAX_ROWS) < explanation.counts.row_count
    )
    suppression_text = (
        f" Cells of under {MIN_DISCLOSED_ROWS} rows ({format_percentage(1 - coverage)} of all) "
        "are left out."
    )
    return Chart(
        "On the map",
        f"No exact location is shown. Each mark is a cell of {step:g}° "
        f"(about {step * _KILOMETERS_PER_DEGREE:,.0f} km), drawn as its commonest {run.noun}, "
        f"and larger if it has more rows.{suppression_text * bool(coverage < 1)}{sample_text}",
        traces,
        build_layout(
            _HEIGHT,
            build_axis("longitude", ticksuffix="°", constrain="domain"),
            build_axis(
                "latitude",
                ticksuffix="°",
                constrain="domain",
                scaleanchor="x",
                scaleratio=round(aspect_ratio, 2),
            ),
        ),
    )


def _unwrap_longitudes(longitudes: Floats) -> Floats:
    """Map to [0, 360) if the points straddle the antimeridian, and otherwise to [-180, 180)."""
    signed, positive = (longitudes + 180) % 360 - 180, longitudes % 360
    return positive if np.ptp(positive) < 0.8 * np.ptp(signed) else signed


def _bin_coordinates(latitudes: Floats, longitudes: Floats, step: float) -> tuple[Ints, Ints, Ints]:
    """Return the non-empty bins' corners in units of `step`, each row's bin, and the bin sizes."""
    y, x = (np.floor(degrees / step + 1e-9).astype(np.int64) for degrees in (latitudes, longitudes))
    x_bin_count = np.ptp(x) + 1
    keys, bins, bin_sizes = np.unique(
        y * x_bin_count + x - x.min(), return_inverse=True, return_counts=True
    )
    return np.column_stack([keys // x_bin_count, keys % x_bin_count + x.min()]), bins, bin_sizes
