"""Encoding of a latitude and longitude pair as planar or spherical coordinates."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.preprocessing.scaling import apply_soft_clip, compute_trimmed_ranges
from covey.table.schema import Column
from covey.utils.geodesy import to_unit_sphere

CLIP_SOFTNESS = 0.3
_MAX_PLANAR_RADIUS = 1.0  # Radians. Beyond this, points are kept on the sphere.


@dataclass(frozen=True)
class LocationEncoder:
    """Encodes a location by azimuthal equidistant projection, or as a point on the sphere."""

    columns: tuple[str, ...]
    axes: Floats  # (3, 3): east, north and up at the center.
    feature_count: int  # 2 for the projection, 3 for the sphere.
    clip_radius: float  # Projected points beyond this radius are soft-clipped.
    scale: float

    def __post_init__(self) -> None:
        shaped = (
            len(self.columns) == 2 and self.axes.shape == (3, 3) and self.feature_count in (2, 3)
        )
        if not (shaped and self.clip_radius > 0 and self.scale > 0):
            raise ValueError(
                f"The location encoder of columns={self.columns} has invalid parameters."
            )

    @classmethod
    def fit(cls, pair: list[Column], rows: Ints) -> LocationEncoder:
        points = _convert_to_unit_vectors(pair[0].values[rows], pair[1].values[rows])
        points = points[~np.isnan(points).any(axis=1)]
        names = (pair[0].name, pair[1].name)
        if not len(points):
            return cls(names, np.eye(3), 3, 1, 1)
        x, y, z = np.median(points, axis=0)
        longitude, latitude = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
        up = _convert_to_unit_vectors(np.degrees([latitude]), np.degrees([longitude]))[0]
        east = np.array([-np.sin(longitude), np.cos(longitude), 0])
        axes = np.array([east, np.cross(up, east), up])
        distances = np.sort(_convert_to_polar(points @ axes.T)[1])
        radius = float(compute_trimmed_ranges(distances[None], np.array([len(points)]))[1][0])
        encoder = cls(names, axes, 2 if radius < _MAX_PLANAR_RADIUS else 3, 1.5 * radius or 1, 1)
        # A single scale for all axes keeps distances isotropic.
        scale = float(np.sqrt(encoder._project_points(points).var(axis=0).sum() / 2))
        return cls(names, axes, encoder.feature_count, encoder.clip_radius, scale or 1)

    def transform(self, columns: list[Column]) -> Floats:
        return self._project_points(_convert_to_unit_vectors(columns[0].values, columns[1].values))

    def _project_points(self, points: Floats) -> Floats:
        points = points @ self.axes.T
        if self.feature_count == 2:
            bearings, distances = _convert_to_polar(points)
            is_clipped = distances > self.clip_radius
            distances[is_clipped] = apply_soft_clip(
                distances[is_clipped], self.clip_radius, CLIP_SOFTNESS
            )
            points = np.column_stack([np.cos(bearings), np.sin(bearings)]) * distances[:, None]
        return points / self.scale


def validate_degrees(latitude: Floats, longitude: Floats) -> None:
    if (np.abs(latitude) > 90).any() or (np.abs(longitude) > 360).any():
        raise InputError(
            "A location needs a latitude from -90 to 90 and then a longitude, in degrees. "
            "Correct the values, or mark the columns with --kind NAME=number."
        )


def _convert_to_unit_vectors(latitude: Floats, longitude: Floats) -> Floats:
    validate_degrees(latitude, longitude)
    return to_unit_sphere(np.radians(latitude), np.radians(longitude))


def _convert_to_polar(points: Floats) -> tuple[Floats, Floats]:
    """Return the bearing and the great-circle distance from the center."""
    east, north, up = points.T
    return np.arctan2(north, east), np.arctan2(np.hypot(east, north), up)
