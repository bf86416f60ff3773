"""Each question is solved independently from its prompt alone, and the answer is graded."""

import math
import re
from itertools import combinations, product
from statistics import mean

import pytest
from typer.testing import CliRunner

from covey.cli.learn import app
from covey.errors import InputError
from covey.learn.quiz.question import QuestionPart
from covey.learn.quiz.selection import TOPICS, generate_question


def parse_integers(text):
    return [float(token) for token in re.findall(r"\d+", text)]


def parse_bracketed(question, brackets="()"):
    return [
        parse_integers(part) for part in re.findall(r"\{}.*?\{}".format(*brackets), question.prompt)
    ]


def solve_assignment(question):
    *centers, point = parse_bracketed(question)
    return [min("ABC", key=lambda name: math.dist(point, centers["ABC".index(name)]))]


def solve_iteration(question):
    *points, a, b = parse_integers(question.prompt)
    clusters = [[p for p in points if abs(p - x) < abs(p - y)] for x, y in [(a, b), (b, a)]]
    return [
        *map(mean, clusters),
        sum((p - mean(cluster)) ** 2 for cluster in clusters for p in cluster),
    ]


def solve_gower(question):
    _, *columns, plans = zip(*question.table[1:], strict=True)
    columns = [list(map(float, column)) for column in columns]
    return [mean([*(abs(c[0] - c[1]) / (max(c) - min(c)) for c in columns), plans[0] != plans[1]])]


def solve_merge(question):
    aggregate = {"single": min, "complete": max, "average": mean}
    aggregate = aggregate[re.search(r"under (\w+)", question.prompt)[1]]
    clusters = dict(zip("ABC", parse_bracketed(question, "{}"), strict=True))
    pairs = combinations("ABC", 2)
    distances = {
        a + b: aggregate(abs(x - y) for x, y in product(clusters[a], clusters[b])) for a, b in pairs
    }
    return min(distances.items(), key=lambda item: item[1])


def solve_dbscan(question):
    *points, radius, min_samples = parse_integers(question.prompt)
    neighbors = {p: {q for q in points if abs(p - q) <= radius} for p in points}
    cores = {p for p in points if len(neighbors[p]) >= min_samples}
    queried_points = [parse_integers(part.label)[0] for part in question.parts]
    return [
        "core" if p in cores else "border" if neighbors[p] & cores else "noise"
        for p in queried_points
    ]


def solve_scatter(question):
    a, b = parse_bracketed(question, "{}")
    within = [*combinations(a, 2), *combinations(b, 2)]
    return [sum(abs(x - y) for x, y in pairs) for pairs in (within, product(a, b))]


def solve_elbow(question):
    c = question.curve
    return [max(range(2, 8), key=lambda k: c[k - 2] - 2 * c[k - 1] + c[k])]


SOLVERS = {
    "centroid": lambda q: [tuple(map(mean, zip(*parse_bracketed(q), strict=True)))],
    "nearest": solve_assignment,
    "round": solve_iteration,
    "euclidean": lambda q: [math.dist(*parse_bracketed(q))],
    "manhattan": lambda q: [sum(abs(x - y) for x, y in zip(*parse_bracketed(q), strict=True))],
    "mixed": solve_gower,
    "merge": solve_merge,
    "dbscan": solve_dbscan,
    "scatter": solve_scatter,
    "elbow": solve_elbow,
}


@pytest.mark.parametrize("topic", [topic for topic in TOPICS if topic != "written"])
def test_answer_solved_from_prompt_is_graded_correct(topic):
    questions = [generate_question(seed, 0, topic) for seed in range(25)]
    for question in questions:
        for part, answer in zip(question.parts, SOLVERS[topic](question), strict=True):
            assert part.is_correct(str(answer)), question
    assert len({str(question) for question in questions}) > 20


def test_question_set_is_reproducible_and_covers_every_topic():
    first, second = ([generate_question(7, n) for n in range(len(TOPICS))] for _ in range(2))
    assert first == second and len({question.title for question in first}) == len(TOPICS)
    assert len({generate_question(7, n, "written").title for n in range(4)}) == 4


def test_grading_applies_tolerance_and_rejects_unparsable_text():
    part = QuestionPart("Centroid", (8 / 3, 4.0))
    assert all(map(part.is_correct, ["2.67, 4", "(2.66,4)", "8 / 3  4.0"]))
    assert not any(map(part.is_correct, ["2.7, 4", "4, 2.67", "2.67, 4.01", ""]))
    for unparsable in ["2.67", "x, y", "1/0, 4", "nan, 4"]:
        with pytest.raises(InputError, match="write x and y"):
            part.is_correct(unparsable)


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ("2 2/3", (8 / 3,)),
        ("-2 2 / 3", (-8 / 3,)),
        ("\N{MINUS SIGN}2⅔", (-8 / 3,)),
        ("½", (0.5,)),
        ("(2 2/3, 1 1/2)", (8 / 3, 1.5)),
        ("4 2 2/3", (4, 8 / 3)),
        ("2 2/3", (2, 2 / 3)),
        ("8/3 4/3", (8 / 3, 4 / 3)),
    ],
)
def test_mixed_fractions_are_parsed(response, answer):
    assert QuestionPart("Value", answer).is_correct(response)


def run_quiz(arguments, answers):
    return CliRunner().invoke(app, ["quiz", *arguments.split()], answers, catch_exceptions=False)


def test_quiz_prompts_again_after_unparsable_answer():
    correct_answer = generate_question(5, 0, "manhattan").parts[0].answer_text
    text = run_quiz("--seed 5 --count 2 --topic manhattan", f"oops\n{correct_answer}\n99\n").output
    assert "write a number" in text and text.count("Working:") == 2 and "1 of 2 marks" in text


def test_quiz_scores_rubric_and_stops_at_end_of_input():
    result = run_quiz("--seed 0 --topic written", "words\ny\nn\ny\n\nyes\n")
    assert result.exit_code == 0 and "3 of 5 marks" in result.output
