"""Generated sets of points with known clusters, of many shapes. Each seed gives another set."""

import numpy as np
from scipy.spatial import KDTree

from benchmarks.data import generate_clusters, generate_embeddings
from benchmarks.quality.case import build_shape_case


def _draw_sizes(rng, k, min_size=25, max_size=500):
    median_size = np.exp(rng.uniform(np.log(min_size * 1.5), np.log(min(max_size, 5000 / k))))
    scale = rng.choice([0, 0.3, 0.7])
    return np.maximum(min_size, median_size * rng.lognormal(0, scale, k)).astype(int)


def _rotate_randomly(rng, points):
    return points @ np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))[0]


def _to_unit_vectors(angles):
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _draw_positions(rng, row_count):
    """Positions from 0 to 1: at random, or nearly evenly spaced as in drawn sets."""
    return (
        rng.random(row_count)
        if rng.random() < 0.7
        else (np.arange(row_count) + rng.random(row_count)) / row_count
    )


def _pack_balls(rng, radii, column_count):
    """Centers of balls, each touching an earlier one and overlapping none."""
    centers = np.zeros((1, column_count))
    for index in range(1, len(radii)):
        anchor_indices = rng.integers(index, size=200)
        steps = rng.normal(size=(200, column_count))
        distances = (radii[anchor_indices] + radii[index]) * rng.uniform(1, 1.3, 200)
        candidates = (
            centers[anchor_indices] + steps * (distances / np.linalg.norm(steps, axis=1))[:, None]
        )
        clearance = np.linalg.norm(candidates[:, None] - centers, axis=2) / (
            radii[:index] + radii[index]
        )
        centers = np.vstack([centers, candidates[np.minimum(clearance.min(axis=1), 1).argmax()]])
    return centers


def _generate_gaussians(rng, k, column_count, separation):
    scales = rng.lognormal(0, rng.choice([0, 0.2, 0.5]), k)
    anisotropy, degrees_of_freedom = rng.choice([0, 0.2, 0.45]), rng.choice([6, 1000, 1000])
    centers = _pack_balls(rng, scales * separation / 2, column_count)
    for center, scale, row_count in zip(centers, scales, _draw_sizes(rng, k), strict=True):
        offsets = rng.normal(size=(row_count, column_count)) * rng.lognormal(
            0, anisotropy, column_count
        )
        tails = np.sqrt(degrees_of_freedom / rng.chisquare(degrees_of_freedom, (row_count, 1)))
        yield center + scale * _rotate_randomly(rng, offsets * tails)


def generate_blobs(rng):
    return _generate_gaussians(rng, rng.integers(2, 9), rng.choice([2, 2, 3]), rng.uniform(4.5, 10))


def generate_overlapping_blobs(rng):
    return _generate_gaussians(
        rng, rng.integers(2, 7), rng.choice([2, 2, 3, 4]), rng.uniform(3, 4.5)
    )


def generate_many_blobs(rng):
    return _generate_gaussians(rng, rng.integers(10, 51), 2, rng.uniform(3.5, 7))


def generate_wide_blobs(rng):
    return _generate_gaussians(
        rng, rng.integers(2, 9), rng.choice([5, 8, 13, 30]), rng.uniform(3.5, 8)
    )


def generate_non_gaussian_blobs(rng):
    """Clusters that no Gaussian describes: skewed, heavy-tailed or boxy."""
    column_count, k = rng.choice([1, 2, 2, 3, 6, 12]), rng.integers(2, 7)
    scales = rng.lognormal(0, 0.35, k)
    centers = _pack_balls(rng, scales * rng.uniform(2, 4), column_count)
    for center, scale, row_count in zip(centers, scales, _draw_sizes(rng, k), strict=True):
        shape = row_count, column_count
        offsets = [
            rng.gamma(rng.uniform(1.5, 6), size=shape),
            rng.standard_t(4, shape),
            rng.random(shape),
        ][rng.integers(3)]
        offsets = (
            (offsets - offsets.mean(axis=0)) / offsets.std() * rng.lognormal(0, 0.3, column_count)
        )
        yield center + scale * _rotate_randomly(rng, offsets)


def generate_dense_and_sparse(rng):
    """Dense clusters beside a sparse one, or inside it."""
    column_count, k = rng.choice([2, 2, 3]), rng.integers(2, 5)
    sizes, sparse_scale = _draw_sizes(rng, k, 30), rng.uniform(3, 9)
    yield rng.normal(0, sparse_scale, (sizes[0], column_count))
    centers = _pack_balls(rng, np.full(k - 1, rng.uniform(2.2, 5)), column_count)
    centers += rng.uniform(0.8, 3.5) * sparse_scale * _rotate_randomly(rng, np.eye(column_count))[0]
    for center, row_count in zip(centers, sizes[1:], strict=True):
        yield center + rng.normal(size=(row_count, column_count))


def generate_unbalanced_clusters(rng):
    row_count, column_count = rng.choice([300, 1000, 4000]), rng.choice([2, 4, 8, 16, 64])
    points, labels = generate_clusters(
        row_count, column_count, rng.integers(2, 4 + row_count // 200), rng.integers(1 << 30)
    )
    return [points[labels == cluster] for cluster in np.unique(labels)]


def generate_elongated_clusters(rng):
    """Long Gaussians, side by side or crossing."""
    k = rng.integers(2, 7)
    side_by_side, length = rng.random() < 0.4, rng.uniform(4, 14)
    for index, row_count in enumerate(_draw_sizes(rng, k, 60)):
        offsets = rng.normal(size=(row_count, 2)) * [length * rng.uniform(0.7, 1.3), 1]
        if side_by_side:
            yield offsets + np.array([rng.normal(0, length / 2), index * 7 + rng.normal(0, 0.6)])
        else:
            yield _rotate_randomly(rng, offsets) + rng.normal(0, length * np.sqrt(k) * 0.7, 2)


def generate_arms(rng):
    """Rays that meet at a hub."""
    k, width = rng.integers(3, 7), rng.uniform(0.005, 0.06)
    for index, row_count in enumerate(_draw_sizes(rng, k, 80)):
        positions = (
            rng.uniform(0, 0.1) + [rng.random(row_count), rng.gamma(2, 0.2, row_count)][k % 2]
        )
        angle = 2 * np.pi * (index + rng.uniform(-0.2, 0.2, 1)) / k
        yield positions[:, None] * _to_unit_vectors(angle) + rng.normal(0, width, (row_count, 2))


def generate_document_vectors(rng):
    row_count, column_count = rng.choice([100, 500, 2000]), rng.choice([32, 100])
    points, labels = generate_embeddings(
        row_count, column_count, rng.integers(2, 4 + row_count // 200), rng.integers(1 << 30)
    )
    return [points[labels == cluster].astype(float) for cluster in np.unique(labels)]


def generate_rings(rng):
    column_count, thickness = rng.choice([2, 2, 3]), rng.uniform(0.02, 0.16)
    first = rng.integers(2)
    for radius, row_count in enumerate(
        np.sort(_draw_sizes(rng, rng.integers(2, 5), 120, 1200)), first
    ):
        directions = rng.normal(size=(row_count * (column_count - 1), column_count))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        yield radius * directions + rng.normal(0, thickness if radius else 0.15, directions.shape)


def generate_moons(rng):
    noise, span, shift = rng.uniform(0.03, 0.14), rng.uniform(0.8, 1), rng.uniform(0.4, 0.7)
    for index, row_count in enumerate(_draw_sizes(rng, rng.choice([2, 2, 3, 4]), 80)):
        side = (-1) ** index
        arc = _to_unit_vectors(np.pi * (0.5 + span * (_draw_positions(rng, row_count) - 0.5))) * [
            1,
            side,
        ]
        yield arc + np.array([index * 1.2, shift * (side < 0)]) + rng.normal(0, noise, arc.shape)


def generate_spirals(rng):
    k, turns, noise = rng.integers(2, 4), rng.uniform(0.8, 1.8), rng.uniform(0.005, 0.1)
    for index, row_count in enumerate(_draw_sizes(rng, k, 110, 700)):
        positions = 0.25 + turns * _draw_positions(rng, row_count)
        arm = positions[:, None] * _to_unit_vectors(2 * np.pi * (positions + index / k))
        yield arm + rng.normal(0, noise / k, arm.shape)


def generate_waves(rng):
    noise, frequency, height = rng.uniform(0.03, 0.17), rng.uniform(0, 3), rng.uniform(0.2, 1)
    length = rng.uniform(3, 9)
    for index, row_count in enumerate(_draw_sizes(rng, rng.integers(2, 6), 100, 900)):
        positions = _draw_positions(rng, row_count)
        line = np.column_stack(
            [length * positions, index + height * np.sin(np.pi * frequency * positions)]
        )
        yield line + rng.normal(0, noise, line.shape)


def _generate_polygon(rng, row_count):
    """A filled disc, bar, ring, arc or Gaussian that spans about two units."""
    kind, thickness = rng.integers(5), rng.uniform(0.1, 0.4)
    if kind == 0:
        points = _to_unit_vectors(rng.uniform(0, 2 * np.pi, row_count)) * np.sqrt(
            rng.random((row_count, 1))
        )
        points *= [1, rng.uniform(0.5, 1)]
    elif kind == 1:
        points = rng.uniform(-1, 1, (row_count, 2)) * [1, rng.uniform(0.1, 1)]
    elif kind == 4:
        points = rng.normal(0, 0.3, (row_count, 2))
    else:
        angles = rng.uniform(0, 2 * np.pi if kind == 2 else rng.uniform(2, 5), row_count)
        points = _to_unit_vectors(angles) * rng.uniform(1 - thickness, 1, (row_count, 1))
    return _rotate_randomly(rng, points)


def generate_polygons(rng):
    """Different shapes, each moved toward the others until only a margin is left."""
    clusters, margin, has_equal_density = [], rng.uniform(1, 5), rng.random() < 0.6
    sizes = _draw_sizes(rng, rng.integers(2, 9), 50, 1000)
    for row_count in sizes:
        points = _generate_polygon(rng, row_count) * np.sqrt(row_count / sizes.mean())
        points *= 1 if has_equal_density else rng.lognormal(0, 0.4)
        if clusters:
            tree, direction = KDTree(np.vstack(clusters)), _to_unit_vectors(rng.uniform(0, 7, 1))
            spacing = np.median(KDTree(points).query(points, 4)[0][:, -1])
            points = points + 30 * direction
            for _ in range(40):
                clearance = tree.query(points[:: 1 + row_count // 300])[0].min() - margin * spacing
                points = points - direction * clearance
        clusters.append(points)
    return clusters


def generate_tiles(rng):
    """A filled square, divided by narrow lanes."""
    k, row_count = rng.integers(2, 7), int(np.exp(rng.uniform(np.log(500), np.log(5000))))
    points, sites = rng.random((row_count, 2)), _pack_balls(rng, np.ones(k), 2)
    sites = 0.2 + 0.6 * (sites - sites.min(axis=0)) / np.ptp(sites, axis=0).max()
    distances, nearest = KDTree(sites).query(points, 2)
    between = np.linalg.norm(sites[nearest[:, 0]] - sites[nearest[:, 1]], axis=1)
    is_outside_lane = np.diff(distances**2)[:, 0] / between > rng.uniform(2, 5) / np.sqrt(row_count)
    return [points[is_outside_lane & (nearest[:, 0] == site)] for site in range(k)]


def generate_bridged_discs(rng):
    """Filled discs, some joined by a thin bridge."""
    k = rng.integers(2, 7)
    sizes = _draw_sizes(rng, k, 60)
    radii = np.sqrt(sizes)
    centers = _pack_balls(rng, radii * rng.uniform(1, 1.15), 2)
    for center, radius, row_count in zip(centers, radii, sizes, strict=True):
        disc = (
            _to_unit_vectors(rng.uniform(0, 7, row_count))
            * radius
            * np.sqrt(_draw_positions(rng, row_count))[:, None]
        )
        center_offsets = centers - center
        nearest_offset = center_offsets[np.linalg.norm(center_offsets, axis=1).argsort()[1]]
        bridge = nearest_offset * np.linspace(0.3, 0.5, int(radius / 4))[:, None]
        yield center + np.vstack([disc, bridge])


def generate_families(rng):
    """Clusters that nearly touch, in families that lie far apart."""
    column_count, family_separation = rng.choice([2, 3, 4, 4, 6, 10]), rng.uniform(6, 14)
    counts = [rng.integers(2, 4), *rng.integers(1, 3, rng.integers(1, 3))]
    sizes = iter(_draw_sizes(rng, sum(counts), 35, 250))
    family_centers = _pack_balls(
        rng, family_separation / 2 + 1.5 * (np.array(counts) - 1), column_count
    )
    transform = _rotate_randomly(rng, np.diag(rng.lognormal(0, rng.uniform(0, 0.5), column_count)))
    for family_center, count in zip(family_centers, counts, strict=True):
        for center in _pack_balls(rng, np.full(count, rng.uniform(1.4, 2.4)), column_count):
            offsets = rng.normal(size=(next(sizes), column_count)) * rng.lognormal(
                0, 0.15, column_count
            )
            yield (family_center + center + offsets) @ transform


GENERATORS = [
    *(
        generate_blobs,
        generate_overlapping_blobs,
        generate_many_blobs,
        generate_wide_blobs,
        generate_unbalanced_clusters,
        generate_elongated_clusters,
    ),
    *(
        generate_rings,
        generate_moons,
        generate_spirals,
        generate_waves,
        generate_polygons,
        generate_polygons,
        generate_tiles,
        generate_bridged_discs,
    ),
    *(
        generate_non_gaussian_blobs,
        generate_dense_and_sparse,
        generate_blobs,
        generate_arms,
        generate_document_vectors,
    ),
]


def generate_shape_case(seed, generate=None):
    rng = np.random.default_rng([1, seed])
    generate = generate or GENERATORS[seed % len(GENERATORS)]
    parts = [part for part in generate(rng) if len(part)]
    points = np.vstack(parts)
    labels = np.repeat(np.arange(1, len(parts) + 1), [len(part) for part in parts])
    if generate is generate_blobs and rng.random() < 0.4:
        kept = rng.permutation(len(points))[: len(parts) * rng.integers(10, 30)]
        points, labels = points[kept], labels[kept]
    elif points.shape[1] <= 3 and rng.random() < 0.25:
        low, high = points.min(axis=0), points.max(axis=0)
        margin = rng.uniform(0, 0.3) * (high - low)
        count = int(len(points) * rng.uniform(0.01, 0.12))
        points = np.vstack([points, rng.uniform(low - margin, high + margin, (count, len(low)))])
        labels = np.pad(labels, (0, count))
    elif 3 < points.shape[1] < 32 and rng.random() < 0.3:  # Columns in different units.
        points = points * rng.lognormal(0, 1.2, points.shape[1])
    return build_shape_case(
        f"{generate.__name__.removeprefix('generate_')}-{seed}", points, [labels], seed
    )
