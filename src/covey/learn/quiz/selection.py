"""Reproducible question sets. A seed and an index give the same question in every interface."""

import secrets
from collections.abc import Callable
from functools import partial

from numpy.random import Generator, default_rng

from covey.errors import InputError
from covey.learn.quiz import generators
from covey.learn.quiz.free_text import FREE_TEXT_QUESTIONS
from covey.learn.quiz.question import Question

_GENERATORS: dict[str, Callable[[Generator], Question | None]] = {
    "centroid": generators.generate_centroid_question,
    "nearest": generators.generate_assignment_question,
    "round": generators.generate_iteration_question,
    "euclidean": partial(generators.generate_distance_question, metric="euclidean"),
    "manhattan": partial(generators.generate_distance_question, metric="manhattan"),
    "mixed": generators.generate_gower_question,
    "merge": generators.generate_merge_question,
    "dbscan": generators.generate_dbscan_question,
    "scatter": generators.generate_scatter_question,
    "elbow": generators.generate_elbow_question,
}
TOPICS = (*_GENERATORS, "written")


def generate_seed() -> int:
    return secrets.randbelow(1_000_000)


def generate_question(seed: int, index: int, topic: str | None = None) -> Question:
    """Generate question `index`, from 0. With no `topic`, each cycle covers every topic once."""
    if topic is not None and topic not in TOPICS:
        raise InputError(f"Unknown topic {topic!r}. Choose from {', '.join(TOPICS)}.")
    cycle, offset = (index, 0) if topic else divmod(index, len(TOPICS))
    topic = topic or TOPICS[default_rng([seed, cycle, 0]).permutation(len(TOPICS))[offset]]
    if topic == "written":
        return FREE_TEXT_QUESTIONS[(seed + cycle) % len(FREE_TEXT_QUESTIONS)]
    rng = default_rng([seed, index, 1])
    while (question := _GENERATORS[topic](rng)) is None:
        pass
    return question
