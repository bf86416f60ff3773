"""Number formatting with enough digits to check by calculator, and the markers of clusters."""

from collections.abc import Iterable

from covey.report.palette import COLORS


def format_precise_number(value: float) -> str:
    if abs(value) >= 1e12 or 0 < abs(value) < 0.01:
        return f"{value:.3g}"
    return f"{value + 0.0:.3f}".rstrip("0").rstrip(".")


def format_point(point: Iterable[float]) -> str:
    coordinates = [format_precise_number(value) for value in point]
    return coordinates[0] if len(coordinates) == 1 else f"({', '.join(coordinates)})"


def format_set(names: Iterable[str]) -> str:
    return "{" + ", ".join(names) + "}"


# A cluster is encoded by color and shape. Crosses are reserved for centers.
_SHAPES = [  # SVG paths, each about the area of a circle of radius 4.
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
    "M-3.6-3.6h7.2v7.2h-7.2z",
    "M0-5.2L5 3.6H-5z",
    "M0-5L5 0L0 5L-5 0z",
    "M0 5.2L5-3.6H-5z",
    "M0-6L1.8-2.2L5.7-1.9L2.8 1L3.5 4.9L0 3L-3.5 4.9L-2.8 1L-5.7-1.9L-1.8-2.2z",
    "M5.2 0L-3.6 5V-5z",
    "M-5.2 0L3.6 5V-5z",
]
MARKER_STYLES = {"colors": COLORS, "shapes": _SHAPES}
