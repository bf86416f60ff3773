"""Phrases for the shape of each cluster's mean curve, such as "rises to 2008, then falls"."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise, product
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.explain.distinguishing_features import DistinguishingFeature
from covey.explain.series_curves import SeriesCurves
from covey.explain.value_format import format_percentage
from covey.preprocessing.series_columns import parse_heading_numbers
from covey.utils.formatting import format_count, format_list

# Fractions of a curve's range. A finer tolerance is tried if two clusters get the same phrase.
_TOLERANCES = (0.09, 0.05, 0.03)
_MAX_TOLERANCE, _MAX_TIMED_WINDOW = 0.35, 0.1
_STANDARD_ERRORS, _ALIGNED_DEVIATIONS = 3, 6  # Smaller deviations from a line are noise.
_MAX_FLAT_CHANGE, _MAX_FLAT_SLOPE = 0.13, 0.6  # In ranges, and in ranges per series length.
_MAX_SLIGHT_CHANGE, _MAX_PARTIAL_RECOVERY, _MIN_PLATEAU_FRACTION = 0.25, 0.8, 0.2
_MIN_CURVED_RATIO, _MIN_KNEE_RATIO = 1.5, 3  # Between the slopes before and after a vertex.
_MIN_SHARED_VARIANCE = 0.15  # Of the members' variance over the columns, that their mean has.
_MIN_SMOOTH_LENGTH, _MIN_SMOOTH_CORRELATION = 6, 0.5
_MAX_TURNS, _MAX_LISTED_COLUMNS, _EXTREME_MARGIN = 3, 2, 0.2
_MAX_LABEL_LENGTH, _MIN_STATED_RATIO = 20, 1.5
_DATE_PATTERN = re.compile(r"(?i)(jan|mon|sun)\w*|\d+[-/.:]\w.*")


class _Segment(NamedTuple):
    direction: int  # 1 rises, -1 falls, and 0 is flat.
    start: int
    stop: int  # Inclusive.


def describe_shapes(curves: SeriesCurves) -> list[list[DistinguishingFeature]]:
    """Return each cluster's shape as its only feature, or no feature if it has too few rows."""
    labels = [_format_label(name) for name in curves.encoder.columns]
    is_ordered = _has_ordered_columns(curves)
    clusters = np.flatnonzero((~np.isnan(curves.means)).sum(axis=1) > 1).tolist()
    phrases = dict.fromkeys(clusters, "")
    # Freely aligned rows have no common timing, so it is stated only to tell two clusters apart.
    lacks_timing = curves.window > _MAX_TIMED_WINDOW * len(labels)
    for is_timed, tolerance in product([False] * lacks_timing + [True], _TOLERANCES):
        counts = Counter(phrases.values())
        phrases |= {
            cluster: _describe_cluster(
                curves, cluster, labels if is_timed else [], is_ordered, tolerance
            )
            for cluster, phrase in phrases.items()
            if not phrase or counts[phrase] > 1
        }
    for phrase in {*phrases.values()}:
        similar = [cluster for cluster in clusters if phrases[cluster] == phrase]
        phrases |= _add_contrasts(curves, similar, phrase, labels)
    return [
        [DistinguishingFeature("", phrases[cluster], _format_fit(curves, cluster), 1)]
        if cluster in phrases
        else []
        for cluster in range(len(curves.means))
    ]


def _has_ordered_columns(curves: SeriesCurves) -> bool:
    """Return whether the columns are successive times, unlike a set of conditions."""
    names = curves.encoder.columns
    if curves.is_aligned or parse_heading_numbers(names) or _DATE_PATTERN.fullmatch(names[0]):
        return True
    centered = np.ma.masked_invalid(curves.means).anom(axis=1).filled(0)
    covariance = (centered[:, 1:] * centered[:, :-1]).sum()
    is_smooth = covariance > _MIN_SMOOTH_CORRELATION * (centered**2).sum()
    return len(names) >= _MIN_SMOOTH_LENGTH and bool(is_smooth)


def _describe_cluster(
    curves: SeriesCurves, cluster: int, labels: Sequence[str], is_ordered: bool, tolerance: float
) -> str:
    columns = np.flatnonzero(~np.isnan(curves.means[cluster]))
    curve, deviations = curves.means[cluster, columns], curves.deviations[cluster, columns]
    labels = [labels[column] for column in columns.tolist()] if labels else []
    noise_variance = float(np.mean(deviations**2))
    if curves.encoder.is_normalized:
        if curve.var() < _MIN_SHARED_VARIANCE * (curve.var() + noise_variance):
            return "no common shape"
    elif _is_flat(curve, np.sqrt(noise_variance), curves.row_counts[cluster]):
        return "flat"
    relative_deviation = float(np.median(deviations) / np.ptp(curve))
    standard_error = np.sqrt(noise_variance / curves.row_counts[cluster]) / np.ptp(curve)
    curve = (curve - curve.min()) / np.ptp(curve)
    if not is_ordered:
        return _describe_extremes(curve, labels)
    tolerance = max(tolerance, min(_STANDARD_ERRORS * standard_error, 2 * _TOLERANCES[0]))
    if curves.is_aligned:  # Alignment matches noise with noise, so averaging does not remove it.
        tolerance = max(tolerance, min(_ALIGNED_DEVIATIONS * relative_deviation, _MAX_TOLERANCE))
    return _describe_course(curve, labels, tolerance)


def _is_flat(curve: Floats, deviation: float, row_count: int) -> bool:
    """Test a curve in the table's units. The rows' `deviation` may be mostly one of level."""
    is_jagged = np.mean(np.diff(curve) ** 2) > curve.var()
    noise_range = 2 * _STANDARD_ERRORS / np.sqrt(row_count) * is_jagged
    return bool(np.ptp(curve) <= deviation * max(_MAX_FLAT_CHANGE, noise_range))


def _describe_course(curve: Floats, labels: Sequence[str], tolerance: float) -> str:
    """Describe a curve with a range of [0, 1] by its rising, falling and flat segments.

    Without `labels`, the phrase has no times.
    """
    vertices = _simplify_curve(curve, tolerance)
    segments = _classify_segments(curve, vertices, max(tolerance, _MAX_FLAT_CHANGE))
    moves = [list(run) for _, run in groupby((s for s in segments if s.direction), lambda s: s[0])]
    if not labels:
        return _describe_moves([move[0].direction for move in moves], segments, len(curve))
    if len(moves) < 2:
        return _describe_trend(curve, vertices, segments, labels)
    turns = []
    for before, after in pairwise(moves):
        direction, start, stop = before[0].direction, before[0].start, after[-1].stop
        turns.append(start + int((direction * curve[start : stop + 1]).argmax()))
    starts_rising = moves[0][0].direction > 0
    peaks, troughs = turns[not starts_rising :: 2], turns[starts_rising::2]
    first, second = ("rises", "falls") if starts_rising else ("falls", "rises")
    has_flat_end = any(_is_plateau(segments[index], len(curve)) for index in (0, -1))
    if len(turns) == 1 and has_flat_end and abs(curve[0] - curve[-1]) < 0.5:
        return f"{'peaks' if starts_rising else 'dips'} at {labels[turns[0]]}"
    if len(turns) == 1:
        first_change, second_change = np.abs(curve[[0, -1]] - curve[turns[0]])
        if first_change < _MAX_SLIGHT_CHANGE:
            first += " slightly"
        elif second_change < _MAX_SLIGHT_CHANGE:
            second += " slightly"
        elif not starts_rising and second_change < _MAX_PARTIAL_RECOVERY * first_change:
            second = "partly recovers"
        return f"{first} to {labels[turns[0]]}, then {second}"
    if len(turns) == 2:
        return f"{first} to {labels[turns[0]]}, {second} to {labels[turns[1]]}, then {first}"
    verb, extremes = ("peaks", peaks) if len(peaks) >= len(troughs) else ("dips", troughs)
    if len(extremes) <= _MAX_TURNS:
        return f"{verb} at {format_list([labels[index] for index in extremes])}"
    return f"{verb} {len(extremes)} times, first at {labels[extremes[0]]}"


def _describe_moves(directions: list[int], segments: list[_Segment], length: int) -> str:
    is_rising = directions[:1] != [-1]
    if len(directions) < 2:
        if all(_is_plateau(segments[index], length) for index in (0, -1)):
            return "steps up" if is_rising else "steps down"
        return "rises" if is_rising else "falls"
    phrase = format_count(len(directions) // 2, "peak" if is_rising else "dip")
    return phrase + f", then {'rises' if is_rising else 'falls'}" * (len(directions) % 2)


def _describe_trend(
    curve: Floats, vertices: list[int], segments: list[_Segment], labels: Sequence[str]
) -> str:
    """Describe a curve that moves in one direction only."""
    is_rising = curve.argmax() > curve.argmin()
    verb, last = "rises" if is_rising else "falls", len(curve) - 1
    start = segments[0].stop if _is_plateau(segments[0], len(curve)) else 0
    stop = segments[-1].start if _is_plateau(segments[-1], len(curve), 1 / 2) else last
    if start >= stop:
        start, stop = 0, last
    if start > 0 and stop < last:
        return f"steps {'up' if is_rising else 'down'} from {labels[start]} to {labels[stop]}"
    if start > 0:
        return f"level to {labels[start]}, then {verb}"
    if stop < last:
        return f"{verb} to {labels[stop]}, then levels off"
    if len(vertices) > 2:
        offsets = np.abs(curve - np.linspace(curve[0], curve[-1], len(curve)))
        knee = max(vertices[1:-1], key=lambda vertex: offsets[vertex])
        before = abs(curve[knee] - curve[0]) / knee
        after = abs(curve[-1] - curve[knee]) / (last - knee)
        if max(before, after) > _MIN_KNEE_RATIO * min(before, after):
            first, second = ("slowly", "fast") if after > before else ("fast", "slowly")
            return f"{verb} {first} to {labels[knee]}, then {second}"
        if max(before, after) > _MIN_CURVED_RATIO * min(before, after):
            return f"{verb} ever {'faster' if after > before else 'more slowly'}"
    return f"{verb} steadily"


def _is_plateau(segment: _Segment, length: int, scale: float = 1) -> bool:
    min_steps = scale * _MIN_PLATEAU_FRACTION * (length - 1)
    return not segment.direction and segment.stop - segment.start >= min_steps


def _simplify_curve(curve: Floats, tolerance: float) -> list[int]:
    """Return the vertices of a polyline within `tolerance` (Douglas and Peucker, 1973)."""
    vertices, positions = [0, len(curve) - 1], np.arange(len(curve))
    while (errors := np.abs(curve - np.interp(positions, vertices, curve[vertices]))).max() > (
        tolerance
    ):
        vertices = sorted([*vertices, int(errors.argmax())])
    return vertices


def _classify_segments(curve: Floats, vertices: list[int], min_change: float) -> list[_Segment]:
    """Join the polyline's edges by direction. A small, slow change is flat."""
    edges = []
    for start, stop in pairwise(vertices):
        change = curve[stop] - curve[start]
        is_slow = abs(change) * (len(curve) - 1) / (stop - start) < _MAX_FLAT_SLOPE
        is_flat = is_slow and abs(change) < min_change
        edges.append(_Segment(0 if is_flat else int(np.sign(change)), start, stop))
    segments = []
    for direction, group in groupby(edges, lambda edge: edge.direction):
        run = list(group)
        start, stop = run[0].start, run[-1].stop
        is_large = abs(curve[stop] - curve[start]) >= min_change
        segments.append(_Segment(direction * bool(is_large), start, stop))
    return segments


def _describe_extremes(curve: Floats, labels: Sequence[str]) -> str:
    """Name the highest and lowest of unordered columns, given a curve with a range of [0, 1]."""
    phrases = []
    for word, values in (("high", curve), ("low", 1 - curve)):
        extremes = np.flatnonzero(values > 1 - _EXTREME_MARGIN)
        names = format_list([labels[index] for index in extremes.tolist()], _MAX_LISTED_COLUMNS)
        phrases.append((len(extremes), f"{word} in {names}"))
    (high_count, high), (low_count, low) = phrases
    if high_count + low_count <= _MAX_LISTED_COLUMNS:
        return f"{high}, {low}"
    return high if high_count <= max(low_count, _MAX_LISTED_COLUMNS) else low


def _add_contrasts(
    curves: SeriesCurves, clusters: list[int], phrase: str, labels: Sequence[str]
) -> dict[int, str]:
    """Extend the `phrase` that `clusters` share with where each differs most from the others."""
    if len(clusters) < 2:
        return {}
    means = np.ma.masked_invalid(curves.means[clusters])
    if not curves.encoder.is_normalized:
        levels = zip(clusters, means.mean(axis=1), strict=True)
        return {cluster: f"{phrase}, around {_format_value(level)}" for cluster, level in levels}
    contrasts = means.anom(axis=0).filled(0)
    return {
        cluster: f"{phrase}; {'higher' if row[column] > 0 else 'lower'} at {labels[column]}"
        for cluster, row in zip(clusters, contrasts, strict=True)
        for column in [int(np.abs(row).argmax())]
    }


def _format_fit(curves: SeriesCurves, cluster: int) -> str:
    curve_variance = np.nanvar(curves.means[cluster])
    total_variance = curve_variance + np.nanmean(curves.deviations[cluster] ** 2)
    fraction = float(curve_variance / total_variance) if total_variance else 1.0
    return f"the mean curve explains {format_percentage(fraction)} of its rows' variance"


def format_amplitude(curves: SeriesCurves, cluster: int) -> str:
    """State the size of the shape in the table's units, which normalization hides."""
    if (amplitude := curves.amplitudes[cluster]) is None:
        return ""
    if not amplitude.difference:
        return "typically no change"
    low, high = (
        (f"at {_format_label(curves.encoder.columns[index])}" for index in amplitude.columns)
        if amplitude.columns
        else ("at its minimum", "at a row's maximum")
    )
    if amplitude.ratio >= _MIN_STATED_RATIO:
        return f"typically {_format_value(amplitude.ratio)} times as high {high} as {low}"
    direction = "higher" if amplitude.difference > 0 else "lower"
    return f"typically {_format_value(abs(amplitude.difference))} {direction} {high} than {low}"


def _format_value(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}"


def _format_label(name: str) -> str:
    return name if len(name) <= _MAX_LABEL_LENGTH else name[: _MAX_LABEL_LENGTH - 1] + "…"
