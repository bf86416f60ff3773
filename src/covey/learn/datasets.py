"""Synthetic 2-D data sets, each of which illustrates one property of clustering methods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from covey.compute.arrays import Floats

Axis = tuple[str, float, float]  # Name, minimum and maximum.


@dataclass(frozen=True)
class Dataset:
    """A data set generator with its caption, true cluster count and plot axes."""

    title: str
    lesson: str
    k: int
    generator: Callable[[Generator], Floats]
    axes: tuple[Axis, Axis] = (("x", 0, 12), ("y", 0, 9))

    def generate_points(self, seed: int) -> Floats:
        """Generate a sample, and drop the points outside the axes."""
        points = self.generator(np.random.default_rng(seed)).round(2)
        lower_bounds, upper_bounds = np.array([axis[1:] for axis in self.axes]).T
        return points[((lower_bounds < points) & (points < upper_bounds)).all(axis=1)]


def _make_blob_generator(*blobs: tuple[float, float, float, int]) -> Callable[[Generator], Floats]:
    """Return a generator of Gaussian blobs, each given as (x, y, std, count)."""
    return lambda rng: np.vstack(
        [rng.normal((x, y), std, (count, 2)) for x, y, std, count in blobs]
    )


def _generate_rings(rng: Generator) -> Floats:
    radii = rng.normal(np.repeat([1.4, 3.8], [60, 140]), 0.14)
    angles = (
        np.concatenate([(np.arange(count) + rng.random(count)) / count for count in (60, 140)])
        * 2
        * np.pi
    )
    return (6, 4.5) + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _generate_income_age(rng: Generator) -> Floats:
    ages = rng.normal(np.repeat([28, 62], 80), 3.5)
    return np.column_stack([rng.normal(55_000, 16_000, len(ages)).round(-2), ages])


DATASETS = {
    "blobs": Dataset(
        "Blobs",
        "Three round groups. Nearly every method finds them.",
        3,
        _make_blob_generator((2.8, 2.6, 0.7, 50), (6, 6.6, 0.7, 50), (9.3, 3, 0.7, 50)),
    ),
    "rings": Dataset(
        "Rings", "One ring inside another. No pair of centres can part them.", 2, _generate_rings
    ),
    "uneven": Dataset(
        "Uneven density",
        "Two tight groups and a loose one. It is hard to find one radius that suits them all.",
        3,
        _make_blob_generator((1.8, 5.3, 0.24, 50), (2.2, 3.6, 0.24, 50), (8, 4.5, 1.4, 70)),
    ),
    "none": Dataset(
        "No groups",
        "Points scattered evenly. Ask for three groups, and you will still get three.",
        3,
        lambda rng: rng.uniform((0.6, 0.6), (11.4, 8.4), (180, 2)),
    ),
    "unscaled": Dataset(
        "Unscaled columns",
        "Two age groups. Unless the columns are scaled, a distance sees only the income, so most "
        "methods miss them and cut income into slices. Turn scaling off in Side by side to see it.",
        2,
        _generate_income_age,
        (("income", 0, 120_000), ("age", 10, 80)),
    ),
}
