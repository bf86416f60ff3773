"""Named distance metrics, and the transform of rows into points for the tiled kernel."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, as_kernel_array
from covey.distances import kernels
from covey.distances.dtw import resolve_window
from covey.distances.features import Features
from covey.distances.kernels import DistanceSpec
from covey.errors import InputError
from covey.utils.geodesy import to_unit_sphere

# Cosine, correlation and haversine distances are monotonic in the chord between unit vectors.
_METRIC_OPERATIONS = {
    "euclidean": (kernels.SUM_SQUARES, kernels.SQRT),
    "sqeuclidean": (kernels.SUM_SQUARES, kernels.IDENTITY),
    "manhattan": (kernels.SUM_ABSOLUTE, kernels.IDENTITY),
    "chebyshev": (kernels.MAX_ABSOLUTE, kernels.IDENTITY),
    "cosine": (kernels.SUM_SQUARES, kernels.HALVE),
    "correlation": (kernels.SUM_SQUARES, kernels.HALVE),
    "haversine": (kernels.SUM_SQUARES, kernels.CHORD_TO_ARC),
    "hamming": (kernels.CLIPPED_MEAN, kernels.IDENTITY),
    "gower": (kernels.CLIPPED_MEAN, kernels.IDENTITY),
    "dtw": (kernels.DTW, kernels.SQRT),
    "precomputed": (kernels.PRECOMPUTED, kernels.IDENTITY),
}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "great-circle": "haversine",
    "matching": "hamming",
    "mixed": "gower",
}
_MISMATCH_SCALE = 1e300  # Scales any nonzero difference above the clip threshold of 1.
_ANGLE_TOLERANCE = 1e-4  # Relative. Admits a pole that was rounded up, as in 1.5708.


def normalize_metric_name(name: Any) -> str:
    """Return the canonical name of a metric, or raise InputError if it is unsupported.

    The name of DTW may include a window, as in "dtw:10" or "dtw:10%".
    """
    canonical = _ALIASES.get(name.lower(), name.lower()) if isinstance(name, str) else None
    if canonical is None or _get_operations(canonical) is None:
        raise InputError(
            f"metric={name!r} is not supported. Use one of: {', '.join(_METRIC_OPERATIONS)}."
        )
    resolve_window(canonical.partition(":")[2], 1)  # Validates the window.
    return canonical


def is_builtin_metric(metric: Any) -> bool:
    try:
        normalize_metric_name(metric)
    except InputError:
        return False
    return True


def is_dtw(metric: str) -> bool:
    """Return whether the canonical name `metric` is DTW, with or without a window."""
    return metric.partition(":")[0] == "dtw"


def lacks_coordinates(metric: str) -> bool:
    """Return whether only pairwise distances, not the rows' columns, describe the geometry."""
    return metric == "precomputed" or is_dtw(metric)


def _get_operations(name: str) -> Any:
    """Return the reduction and the transform of the canonical `name`, or None if it is unknown."""
    return _METRIC_OPERATIONS.get("dtw" if is_dtw(name) else name)


@dataclass(frozen=True)
class Metric:
    """A distance metric, with the parameters that it learned from the training rows."""

    name: str
    scales: Floats = field(default_factory=lambda: np.empty(0))  # gower, hamming: per column
    weights: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        shapes_match = self.scales.ndim == 1 and self.scales.shape == self.weights.shape
        if _get_operations(self.name) is None or not shapes_match:
            raise InputError(
                f"Invalid metric {self.name!r}: unknown name, or mismatched scales and weights."
            )

    @classmethod
    def fit(cls, name: Any, rows: Features | Floats, row_weights: Floats | None = None) -> Metric:
        """Learn the column scales and weights of gower and hamming. Other metrics have none."""
        name = normalize_metric_name(name)
        if _get_operations(name)[0] != kernels.CLIPPED_MEAN:
            return cls(name)
        features = rows if isinstance(rows, Features) else Features.from_numbers(rows)
        weights = np.concatenate([features.number_weights, features.code_weights])
        scales = np.full(len(weights), _MISMATCH_SCALE)
        if name == "gower":
            numbers = features.numbers.astype(np.float64, copy=False)
            numbers = numbers if row_weights is None else numbers[row_weights > 0]
            ranges = np.fmax.reduce(numbers) - np.fmin.reduce(numbers)
            np.divide(1, ranges, out=scales[: len(ranges)], where=ranges > 0)
        return cls(name, scales, weights)

    def transform(self, rows: Features | Floats) -> MetricSpace:
        """Transform rows into points. For haversine, a row is (latitude, longitude) in radians."""
        reduction, transform = _get_operations(self.name)
        if reduction == kernels.CLIPPED_MEAN:
            points = stack_numbers_and_codes(rows)
            if points.shape[1] != len(self.scales):
                raise InputError(f"Expected {len(self.scales)} columns, not {points.shape[1]}.")
            if np.isinf(points).any():
                raise InputError("The data has infinite values. Replace them with numbers or NaN.")
            return MetricSpace(
                points,
                self,
                DistanceSpec(reduction, transform, np.array([self.scales, self.weights])),
            )
        values = as_kernel_array(rows.embedded if isinstance(rows, Features) else rows)
        values = validate_magnitude(values)
        if reduction == kernels.PRECOMPUTED:
            if values.size and values.min() < 0:
                raise InputError("Negative values in data: a distance matrix must be non-negative.")
            indices = np.arange(len(values), dtype=np.float64)[:, None]
            return MetricSpace(
                indices,
                self,
                DistanceSpec(reduction, transform, as_kernel_array(values, np.float64)),
            )
        if reduction == kernels.DTW:
            window = resolve_window(self.name.partition(":")[2], values.shape[1])
            table = np.full((1, 1), float(window))
            return MetricSpace(values, self, kernels.DtwSpec(reduction, transform, table))
        if self.name == "haversine":
            values = _project_to_sphere(values)
        elif self.name == "correlation":
            values = values - values[:, :1]  # Makes a constant row exactly zero.
            values = _normalize_rows(values - values.mean(axis=1, keepdims=True))
        elif self.name == "cosine":
            values = _normalize_rows(values)
        return MetricSpace(values, self, DistanceSpec(reduction, transform, np.empty((0, 0))))


@dataclass(frozen=True)
class MetricSpace:
    """Metric-transformed points, and the kernel specification of their distance."""

    points: Floats
    metric: Metric
    spec: DistanceSpec

    def __len__(self) -> int:
        return len(self.points)

    def take_rows(self, rows: Any) -> MetricSpace:
        return self.replace_points(self.points[rows])

    def replace_points(self, points: Floats) -> MetricSpace:
        """Return a space of other `points` that the same metric has already transformed."""
        return replace(self, points=as_kernel_array(points))


def build_space(
    rows: Features | Floats, metric: Any = "euclidean", weights: Floats | None = None
) -> MetricSpace:
    """Fit the named metric on the rows with nonzero weight, and transform all rows."""
    space = Metric.fit(metric, rows, weights).transform(rows)
    if space.spec.reduction == kernels.PRECOMPUTED and space.spec.table.shape[1] != len(space):
        raise InputError(f"A distance matrix must be square, not {space.spec.table.shape}.")
    return space


def validate_magnitude(values: Floats) -> Floats:
    """Return `values` in a dtype in which squared distances neither overflow nor underflow."""
    if values.ndim != 2:
        raise InputError(f"Expected a 2-D array of rows and columns, got shape {values.shape}.")
    if not values.size:
        return values
    max_magnitude = max(float(values.max()), -float(values.min()))
    if not np.isfinite(max_magnitude):
        raise InputError(
            "The data contains NaN or infinity. Impute those values, or use metric='gower', "
            "which skips missing values."
        )
    if max_magnitude > 1e140 or 0 < max_magnitude < 1e-140:
        raise InputError(
            f"Values of magnitude {max_magnitude:.0e} cannot be squared. Rescale the data."
        )
    if max_magnitude > 1e14 or 0 < max_magnitude < 1e-12:
        return values.astype(np.float64, copy=False)
    return values


def stack_numbers_and_codes(rows: Features | Floats) -> Floats:
    """Return the numeric columns followed by the category codes, with NaN for missing values."""
    if isinstance(rows, Features):
        rows = np.hstack([rows.numbers, np.where(rows.codes < 0, np.nan, rows.codes)])
    return as_kernel_array(rows, np.float64)


def _normalize_rows(values: Floats) -> Floats:
    """Return unit vectors. Zero rows map to an extra axis, orthogonal to all other rows."""
    norms = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64))[:, None]
    points = np.empty((len(values), values.shape[1] + 1), values.dtype)
    np.divide(values, np.where(norms > 0, norms, 1), out=points[:, :-1], casting="same_kind")
    points[:, -1:] = norms == 0
    return points


def _project_to_sphere(values: Floats) -> Floats:
    if values.shape[1] != 2:
        raise InputError(
            "The great-circle metric needs exactly a latitude and a longitude, "
            f"not {values.shape[1]} columns."
        )
    max_latitude, max_longitude = np.abs(values).max(axis=0, initial=0)
    if max(max_latitude / (np.pi / 2), max_longitude / (2 * np.pi)) > 1 + _ANGLE_TOLERANCE:
        raise InputError(
            "metric='haversine' takes a latitude from -pi/2 to pi/2 and then a longitude from "
            f"-2*pi to 2*pi, in radians, but their magnitudes reach {max_latitude:.6g} and "
            f"{max_longitude:.6g}. Convert degrees with numpy.radians, and check the column order."
        )
    return to_unit_sphere(*values.astype(np.float64).T)
