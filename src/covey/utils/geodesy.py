"""Spherical coordinates. Table loading imports this module, so it must not import Numba."""

import numpy as np

from covey.compute.arrays import Floats

_MAX_VARIANCE_RATIO = 0.9


def to_unit_sphere(latitude: Floats, longitude: Floats) -> Floats:
    """Convert `latitude` and `longitude` in radians to (n, 3) points on the unit sphere."""
    cos_latitude = np.cos(latitude)
    return np.column_stack(
        [cos_latitude * np.cos(longitude), cos_latitude * np.sin(longitude), np.sin(latitude)]
    )


def wrap_longitudes(longitudes: Floats, west_edge: float | Floats) -> Floats:
    """Shift `longitudes` by multiples of 360 degrees into [west_edge, west_edge + 360]."""
    offsets = longitudes - west_edge
    is_inside = (offsets >= 0) & (offsets <= 360)
    return longitudes - np.where(is_inside, 0, 360 * np.floor(offsets / 360))


def get_west_edge(longitudes: Floats) -> float:
    """Return the lower bound of the convention that `longitudes` use: -180 or 0 degrees."""
    return 0.0 if (longitudes > 180).any() else -180.0


def find_compact_west_edge(longitudes: Floats) -> float:
    """Return the `west_edge` for `wrap_longitudes` that minimizes the variance, to 1 degree.

    The edge of the values' own convention is kept unless another is clearly better.
    """
    observed, west_edge = longitudes[~np.isnan(longitudes)], get_west_edge(longitudes)
    if not len(observed) or (np.ptp(observed) <= 180 and observed.min() >= west_edge):
        return west_edge
    bins = (wrap_longitudes(observed, west_edge) - west_edge).astype(int).clip(max=359)
    fractions = np.bincount(bins, minlength=360) / len(observed)
    offsets = (np.arange(360) - np.arange(360)[:, None]) % 360  # By edge, then by bin.
    variances = offsets**2 @ fractions - (offsets @ fractions) ** 2
    best = int(variances.argmin())
    if variances[best] > _MAX_VARIANCE_RATIO * variances[0]:
        return west_edge
    # All edges in an empty arc tie. Its middle leaves room for rounded and unsampled values.
    arc_length = int((np.roll(fractions, -best) > 0).argmax())
    return west_edge + best + arc_length // 2
