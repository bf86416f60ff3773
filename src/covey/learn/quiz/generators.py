"""Randomized question generators. The library computes each answer.

A generator returns None if its sample is ambiguous, and the caller then retries.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.random import Generator

from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.evaluation.internal_indices import within_between
from covey.evaluation.n_clusters import sweep
from covey.learn import traces
from covey.learn.formatting import format_point, format_precise_number, format_set
from covey.learn.quiz.question import Question, QuestionPart
from covey.learn.traces import find_empty_clusters, trace_kmeans
from covey.methods.density.dbscan import run_dbscan
from covey.methods.hierarchical.agglomerative import build_dendrogram
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.training_data import TrainingData

_NAMES = "ABCDEFGH"


def generate_centroid_question(rng: Generator) -> Question:
    points = _sample_grid_points(rng, int(rng.integers(3, 6)))
    center = run_kmeans(points, 1).centers[0]
    return Question(
        "The new centroid",
        f"k-means has put the points {_format_points(points)} in one group. "
        "Where does its centroid go?",
        [QuestionPart("Centroid (x, y)", tuple(center))],
        ["The centroid is the mean of each column.", f"It goes to {_format_mean(points, center)}."],
    )


def generate_assignment_question(rng: Generator) -> Question | None:
    point, *centers = points = _sample_grid_points(rng, 4)
    squared_distances = _compute_distances(points[:1], points[1:], "sqeuclidean")[0]
    if (squared_distances == squared_distances.min()).sum() > 1:
        return None
    nearest_name = _NAMES[squared_distances.argmin()]
    return Question(
        "Which centroid?",
        f"The centroids are {_format_named_points(points[1:])}. "
        f"Which does the point {format_point(point)} join?",
        [QuestionPart("It joins", nearest_name, tuple("ABC"))],
        [
            *(
                f"Squared distance to {name}: {_format_squared_differences(point, center)} "
                f"= {format_precise_number(squared_distance)}"
                for name, center, squared_distance in zip(
                    "ABC", centers, squared_distances, strict=True
                )
            ),
            f"The least is to {nearest_name}. Taking roots would not change the order.",
        ],
    )


def generate_iteration_question(rng: Generator) -> Question | None:
    points = _sample_1d_points(rng, 6, 25)
    initial_centers = points[np.sort(rng.choice(6, 2, replace=False))]
    iteration = trace_kmeans(points, initial_centers)[0]
    if (points == initial_centers.mean()).any() or len(find_empty_clusters(iteration.nearest, 2)):
        return None
    terms = " + ".join(
        f"{format_precise_number(abs(residual))}²"
        for residual in (points - iteration.centres[iteration.labels])[:, 0]
    )
    solution_steps = [
        f"Points below the halfway mark, "
        f"{format_precise_number(float(initial_centers.mean()))}, are nearer to A."
    ]
    for cluster, center in enumerate(iteration.centres):
        members = points[iteration.labels == cluster]
        solution_steps.append(
            f"{_NAMES[cluster]} takes {_format_points(members)} "
            f"and goes to {_format_mean(members, center)}."
        )
    return Question(
        "One full round",
        f"Run one round of k-means on {_format_points(points)}, "
        f"from the centroids {_format_named_points(initial_centers)}: "
        "assign the points, then move the centroids.",
        [
            QuestionPart("New centroid A", tuple(iteration.centres[0])),
            QuestionPart("New centroid B", tuple(iteration.centres[1])),
            QuestionPart("Total squared distance to the new centroids", (iteration.cost,)),
        ],
        [
            *solution_steps,
            f"Total squared distance: {terms} = {format_precise_number(iteration.cost)}",
        ],
    )


def generate_distance_question(rng: Generator, metric: str) -> Question:
    a, b = points = rng.integers(0, 10, (2, int(rng.integers(2, 4)))).astype(float)
    answer = _compute_distances(points, points, metric)[0, 1]
    if metric == "euclidean":
        rule = "Square each column's difference, add the squares, and take the root."
        expression = f"√({_format_squared_differences(a, b)}) = √{format_precise_number(answer**2)}"
    else:
        rule = "Add the columns' differences, leaving out their signs."
        expression = " + ".join(
            f"|{format_precise_number(x)} - {format_precise_number(y)}|"
            for x, y in zip(a, b, strict=True)
        )
    return Question(
        f"{metric.title()} distance",
        f"What is the {metric.title()} distance between {format_point(a)} and {format_point(b)}?",
        [QuestionPart("Distance", (answer,))],
        [rule, f"{expression} = {format_precise_number(answer)}"],
    )


def generate_gower_question(rng: Generator) -> Question:
    ages, visits = (rng.choice(np.arange(*span), 4, replace=False) for span in [(20, 71, 5), (13,)])
    numbers, plans = np.column_stack([ages, visits]).astype(float), rng.integers(0, 2, 4)
    features = replace(
        Features.from_numbers(numbers),
        codes=plans[:, None].astype(np.int32),
        level_counts=np.array([2]),
        code_weights=np.ones(1),
    )
    space = build_space(features, "gower")
    answer, plan_distance = compute_distance_matrix(space, space)[0, 1], int(plans[0] != plans[1])
    fractions = [f"{abs(column[0] - column[1])}/{np.ptp(column)}" for column in (ages, visits)]
    rows = zip(_NAMES, ages, visits, np.array(["basic", "plus"])[plans], strict=False)
    return Question(
        "Mixed distance",
        "What is Gower's distance between customers A and B? A number counts as its difference "
        "over its column's range, and a category as 0 if it matches or 1 if not. Take the mean.",
        [QuestionPart("Distance", (answer,))],
        [
            f"Age ranges from {ages.min()} to {ages.max()}, so it counts {fractions[0]}.",
            f"Visits range from {visits.min()} to {visits.max()}, so they count {fractions[1]}.",
            f"The plans {'differ' if plan_distance else 'match'}, which counts {plan_distance}.",
            f"({' + '.join(fractions)} + {plan_distance}) / 3 = {format_precise_number(answer)}",
        ],
        table=[["customer", "age", "visits", "plan"], *([*map(str, row)] for row in rows)],
    )


def generate_merge_question(rng: Generator) -> Question | None:
    linkage, points = (
        str(rng.choice(["single", "complete", "average"])),
        _sample_1d_points(rng, 6, 30),
    )
    dendrogram = build_dendrogram(space := build_space(points), linkage)
    nodes, members = traces.get_active_nodes(dendrogram, 3), traces.get_node_members(dendrogram)
    distances = traces.compute_linkage_distances(space, dendrogram, linkage, nodes)
    pairs = {_NAMES[a] + _NAMES[b]: distances[a, b] for a, b in combinations(range(3), 2)}
    if np.isclose(list(pairs.values()), height := dendrogram.matrix[3, 2]).sum() > 1:
        return None
    answer = "".join(sorted(_NAMES[nodes.index(node)] for node in dendrogram.matrix[3, :2]))
    clusters = [format_set(map(format_point, points[sorted(members[node])])) for node in nodes]
    return Question(
        "The next merge",
        f"The groups so far are A = {clusters[0]}, B = {clusters[1]} and C = {clusters[2]}. "
        f"Which two merge next under {linkage} linkage, and at what distance?",
        [QuestionPart("The pair", answer, tuple(pairs)), QuestionPart("Distance", (height,))],
        [
            f"The distance between two groups is {traces.LINKAGE_DESCRIPTIONS[linkage]}.",
            *(f"{a} to {b}: {format_precise_number(pairs[a + b])}" for a, b in map(tuple, pairs)),
            f"The least is {format_precise_number(height)}, so {answer[0]} and {answer[1]} merge.",
        ],
    )


def generate_dbscan_question(rng: Generator) -> Question | None:
    points, radius, min_samples = _sample_1d_points(rng, 8, 24), int(rng.integers(2, 4)), 3
    result = run_dbscan(TrainingData.from_rows(points, "euclidean", None), radius, min_samples)
    roles = np.where(result.labels < 0, "noise", "border")
    roles[result.core_rows] = "core"
    if len(set(roles)) < 3:
        return None
    selected_roles = rng.choice(["core", "border", "noise"], 2, replace=False)
    selected_rows = sorted(rng.choice(np.flatnonzero(roles == role)) for role in selected_roles)
    is_neighbor, solution_steps = _compute_distances(points, points, "euclidean") <= radius, []
    for row in selected_rows:
        cores = points[is_neighbor[row] & (roles == "core")]
        reason = {
            "core": f"That is at least {min_samples}",
            "border": f"That is too few, but it is in reach of the core at {_format_points(cores)}",
            "noise": "That is too few, and none of them is core",
        }[roles[row]]
        neighbors = _format_points(points[is_neighbor[row]])
        neighborhood_text = f"Within {radius} of {format_point(points[row])}: {neighbors}."
        solution_steps.append(f"{neighborhood_text} {reason}, so it is {roles[row]}.")
    choices = ("core", "border", "noise")
    return Question(
        "Core, border or noise",
        f"Run DBSCAN on {_format_points(points)}, with a radius of {radius} "
        f"and a minimum of {min_samples} "
        "points. A point counts itself, and any point exactly on its radius.",
        [
            QuestionPart(f"Point {format_point(points[row])} is", str(roles[row]), choices)
            for row in selected_rows
        ],
        solution_steps,
    )


def generate_scatter_question(rng: Generator) -> Question:
    points, split_index = _sample_1d_points(rng, 5, 20), int(rng.integers(2, 4))
    labels, distances = np.arange(5) >= split_index, _compute_distances(points, points, "euclidean")
    within, between = within_between(points, labels)
    pairs = list(combinations(range(5), 2))
    within_terms, between_terms = (
        " + ".join(
            format_precise_number(distances[a, b])
            for a, b in pairs
            if (labels[a] == labels[b]) == is_within
        )
        for is_within in (True, False)
    )
    left, right = (
        format_set(map(format_point, side)) for side in (points[:split_index], points[split_index:])
    )
    return Question(
        "W and B",
        f"The groups are {left} and {right}. W adds up the distances between points of the same "
        "group, and B those between points of different groups. Count each pair once.",
        [QuestionPart("W", (within,)), QuestionPart("B", (between,))],
        [
            f"W = {within_terms} = {format_precise_number(within)}",
            f"B = {between_terms} = {format_precise_number(between)}",
            f"W + B is {format_precise_number(within + between)} for any grouping, "
            "so lowering W raises B.",
        ],
    )


def generate_elbow_question(rng: Generator) -> Question | None:
    k = int(rng.integers(2, 6))
    points = np.repeat(rng.uniform(8, 12) * np.eye(5)[:k], 25, axis=0)
    result = sweep(rng.normal(points, rng.uniform(0.6, 1.2)), range(1, 9))
    if result.elbow != k:
        return None
    decreases = -np.diff(curve := result.mean_distances.round(2))
    return Question(
        "Reading an elbow",
        "The chart shows the mean distance from a point to its centroid, for each k. "
        "How many groups does it suggest?",
        [QuestionPart("k", str(k), tuple("12345678"))],
        [
            f"Going from {k - 1} to {k} saves {decreases[k - 2]:.2f}, "
            f"and going on to {k + 1} saves only {decreases[k - 1]:.2f}.",
            f"So the elbow is at {k}. More centroids always help a little, so the lowest point "
            "of the curve is no guide.",
        ],
        curve=curve.tolist(),
    )


def _sample_grid_points(rng: Generator, count: int) -> Floats:
    return np.column_stack(np.divmod(rng.choice(100, count, replace=False), 10)).astype(float)


def _sample_1d_points(rng: Generator, count: int, max_value: int) -> Floats:
    return np.sort(rng.choice(max_value, count, replace=False) + 1.0)[:, None]


def _compute_distances(points: Floats, others: Floats, metric: str) -> Floats:
    return compute_distance_matrix(build_space(points, metric), build_space(others, metric))


def _format_points(points: Floats) -> str:
    return ", ".join(map(format_point, points))


def _format_named_points(points: Floats) -> str:
    return ", ".join(
        f"{_NAMES[index]} = {format_point(point)}" for index, point in enumerate(points)
    )


def _format_squared_differences(a: Floats, b: Floats) -> str:
    return " + ".join(
        f"({format_precise_number(x)} - {format_precise_number(y)})²"
        for x, y in zip(a, b, strict=True)
    )


def _format_mean(points: Floats, mean: Floats) -> str:
    if len(points) == 1:
        return format_point(mean)
    expression = ", ".join(
        f"({' + '.join(map(format_precise_number, column))}) / {len(points)}" for column in points.T
    )
    return f"{expression if len(mean) == 1 else f'({expression})'} = {format_point(mean)}"
