"""Training tasks for the multivariate ranker: subsets of real tables, and generated tables."""

import zlib
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.quality.case import Case
from benchmarks.quality.generated_shapes import generate_shape_case
from benchmarks.quality.generated_tables import (
    generate_continuum,
    generate_factor_survey,
    generate_mixed_table,
)
from covey.utils.linear_algebra import normalize_rows

FIRST_SEED = 10_000  # The benchmark's own generated sets have lower seeds.
_MIN_CLASS_SIZE, _MIN_COLUMN_COUNT, _MAX_COLUMN_COUNT = 6, 5, 150
_MAX_GENERATED_ROWS = 1000
_MAX_DISCRETIZED_COLUMNS, _MAX_COVARIATE_COLUMNS, _TEXT_DIMENSIONS = 40, 12, 32


def take_rows(case, row_indices):
    data = case.data.iloc[row_indices] if hasattr(case.data, "iloc") else case.data[row_indices]
    return replace(case, data=data, references=tuple(r[row_indices] for r in case.references))


def perturb_case(case, seed):
    """Shuffle the rows and drop 3% of them. Also return the original index of each row."""
    row_count = len(case.references[0])
    row_indices = np.random.default_rng([7, seed]).permutation(row_count)[: round(0.97 * row_count)]
    return take_rows(case, row_indices), row_indices


def draw_subtask(case, seed):
    """Keep a random subset of the classes, rows and columns of a real table."""
    rng, classes = np.random.default_rng([seed, zlib.crc32(case.name.encode())]), case.references[0]
    kept = np.flatnonzero(np.bincount(classes) >= _MIN_CLASS_SIZE)
    if rng.random() < 0.7:
        kept = rng.choice(kept, rng.integers(2, len(kept) + 1), replace=False)
    rates = np.zeros(classes.max() + 1)
    rates[kept] = 1 if rng.random() < 0.5 else rng.uniform(0.35, 1, len(kept))
    row_indices = rng.permutation(np.flatnonzero(rng.random(len(classes)) < rates[classes]))
    case = take_rows(case, row_indices[: max(rng.choice([150, 300, 600, 1000]), 30 * len(kept))])
    if case.kind == "text":
        return case
    width = case.data.shape[1]
    fraction = 1 if rng.random() < 0.3 else rng.uniform(0.15 if width > 40 else 0.55, 1)
    count = np.clip(int(width * fraction), _MIN_COLUMN_COUNT, _MAX_COLUMN_COUNT)
    return replace(
        case, data=pd.DataFrame(case.data).iloc[:, np.sort(rng.permutation(width)[:count])]
    )


def draw_discretized_subtask(case, seed):
    """Draw a subtask, and cut all or half of its numeric columns into unordered levels."""
    case, rng = draw_subtask(case, seed), np.random.default_rng([9, seed])
    frame = pd.DataFrame(case.data).iloc[:, :_MAX_DISCRETIZED_COLUMNS].copy()
    fraction, max_level_count = (1, 0.5)[seed % 2], rng.choice([2, 3, 5])
    for name in frame.select_dtypes("number"):
        if rng.random() < fraction:
            thresholds = np.sort(rng.uniform(0.1, 0.9, rng.integers(1, max_level_count)))
            codes = np.searchsorted(thresholds, frame[name].rank(pct=True).fillna(0.5))
            frame[name] = np.char.add("level ", codes.astype(str))
    return replace(case, data=frame)


def draw_covariate_subtask(case, seed):
    """Draw a subtask, and add a category, such as sex or site, that shifts all classes alike."""
    case, rng = draw_subtask(case, seed), np.random.default_rng([11, seed, len(case.data)])
    frame = pd.DataFrame(case.data).iloc[:, :_MAX_COVARIATE_COLUMNS].rename(columns=str)
    numbers, level_count = frame.select_dtypes("number"), rng.choice([2, 2, 3])
    codes = rng.choice(level_count, len(frame), p=rng.dirichlet(np.full(level_count, 12.0)))
    spreads = (numbers - numbers.groupby(case.references[0]).transform("mean")).std()
    shifts = rng.uniform(0.3, 1.3) * rng.normal(size=(level_count, len(spreads)))
    frame[numbers.columns] = numbers + (shifts - shifts.min(axis=0))[codes] * spreads.to_numpy()
    return replace(case, data=frame.assign(covariate=np.char.add("level ", codes.astype(str))))


def reduce_like_text(case):
    """Return embedding vectors as the text encoder reduces them: 32 centered directions."""
    points = case.data @ np.linalg.eigh(case.data.T @ case.data)[1][:, -_TEXT_DIMENSIONS:]
    points = normalize_rows(points.astype(np.float64))
    points = normalize_rows(points - points.mean(axis=0))
    return replace(case, data=points, scale=False, metric="euclidean")


def generate_topics(index):
    """Unit vectors in a few broad classes, of which some rows form small, tight subtopics."""
    rng = np.random.default_rng([10, FIRST_SEED + index])
    k, row_count, width = rng.integers(2, 9), rng.choice([600, 1200, 2000]), rng.choice([32, 64])
    labels = rng.choice(k, row_count, p=rng.dirichlet(np.full(k, 15.0)))
    subtopic_count = rng.integers(6, 30)
    shares = rng.dirichlet(np.full(subtopic_count, 2.0))
    subtopics = labels * subtopic_count + rng.choice(subtopic_count, row_count, p=shares)
    strengths = rng.uniform(0.6, 1.3) * rng.beta(1.5, 1.5, (row_count, 1)) * 2
    points = rng.uniform(0.45, 0.8) * rng.normal(size=(k, width))[labels]
    points += strengths * rng.normal(size=(k * subtopic_count, width))[subtopics]
    points += rng.normal(size=points.shape) * rng.lognormal(0, 0.3, width)
    return Case(f"topics-{index}", points, (labels + 1,), metric="cosine")


def generate_many_clusters(seed, row_count=None, column_count=None, k=None):
    """Unit vectors around random directions, in clusters of uneven size and spread."""
    rng = np.random.default_rng([4, seed])
    k = k or int(np.exp(rng.uniform(np.log(3), np.log(60))))
    row_count = row_count or int(k * rng.uniform(30, 60)) + 150
    column_count = column_count or rng.choice([8, 16, 32, 64])
    labels = rng.choice(k, row_count, p=rng.dirichlet(np.full(k, 4.0)))
    centers = rng.normal(size=(k, column_count))
    spreads = rng.uniform(0.2, 0.3) * column_count**0.25 * rng.lognormal(0, 0.2, (k, 1))
    noise = rng.normal(size=(row_count, column_count)) * np.sqrt(
        10 / rng.chisquare(10, (row_count, 1))
    )
    points = centers[labels] + spreads[labels] * noise
    return Case(f"vectors-{seed}", points, (labels + 1,), metric=("euclidean", "cosine")[seed % 2])


def generate_embedded_shape(seed):
    """A generated shape without its noise rows, rotated into at least five noisy dimensions."""
    case, rng = generate_shape_case(seed), np.random.default_rng([6, seed])
    case = take_rows(case, np.flatnonzero(case.references[0])[: 2 * _MAX_GENERATED_ROWS])
    if (width := case.data.shape[1]) > 4:
        return case
    axes = np.linalg.qr(rng.normal(size=(rng.choice([5, 8, 16]), width)))[0]
    points = case.data @ axes.T
    return replace(case, data=points + rng.normal(0, 10 ** rng.uniform(-3, -1.8), points.shape))


def generate_shape_task(index):
    """A generated shape, set of many clusters, or wide survey without clusters."""
    seed = FIRST_SEED + index
    match index % 5:
        case 0:
            case = generate_factor_survey(seed)
            return take_rows(case, np.arange(min(len(case.data), _MAX_GENERATED_ROWS)))
        case 1:
            return generate_many_clusters(seed + 1000)
        case _:
            return generate_embedded_shape(seed)


def generate_segments(index):
    """Segments that skewed amounts separate, with categories that only lean toward them."""
    rng = np.random.default_rng([8, FIRST_SEED + index])
    k, numeric_count, row_count = (
        rng.integers(2, 8),
        rng.integers(2, 9),
        rng.choice([400, 800, 1500]),
    )
    labels = rng.choice(k, row_count, p=rng.dirichlet(np.full(k, 5.0)))
    centers = rng.normal(
        0, rng.uniform(3.5, 9) / np.sqrt(numeric_count) * k**0.2, (k, numeric_count)
    )
    values = centers[labels] + rng.normal(size=(row_count, numeric_count))
    frame = pd.DataFrame(np.exp(rng.uniform(0.05, 0.4, numeric_count) * values)).add_prefix("x")
    for column in range(rng.integers(1, 5)):
        probabilities = rng.dirichlet(np.full(rng.integers(2, 5), rng.choice([0.5, 1.5, 6])), k)
        codes = (probabilities.cumsum(axis=1)[labels] < rng.random((row_count, 1))).sum(axis=1)
        frame[f"c{column}"] = np.char.add("level ", codes.astype(str))
    return Case(f"segments-{index}", frame, (labels + 1,))


def generate_table_task(index):
    """A generated table. One in three has no clusters."""
    seed = FIRST_SEED + index
    match index % 9:
        case 0:
            return generate_many_clusters(seed)
        case 1:
            case = generate_mixed_table(seed, grouped=False)
        case 2 | 3:
            case = generate_continuum(seed, categories=index % 2)
        case _:
            case = generate_mixed_table(seed)
    return take_rows(case, np.arange(min(len(case.data), _MAX_GENERATED_ROWS)))
