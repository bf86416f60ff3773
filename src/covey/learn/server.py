"""The page of `covey learn` and its JSON API. No file is read during a request."""

from dataclasses import asdict
from typing import Any

import numpy as np
from flask import Flask, abort
from flask.json.provider import DefaultJSONProvider

from covey.compute import progress
from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.learn import views
from covey.learn.datasets import DATASETS
from covey.learn.formatting import MARKER_STYLES
from covey.learn.quiz.question import Question
from covey.learn.quiz.selection import TOPICS, generate_question
from covey.learn.traces import LINKAGE_DESCRIPTIONS
from covey.web.server import JsonObject, create_site, read_json_body

MAX_POINTS, MAX_CLUSTERS, _MAX_REQUEST_BYTES, _MAX_MAGNITUDE = 500, 8, 64_000, 1e9


def precompile_kmeans_view() -> None:
    """Load or compile the kernels of the first view, so that no request waits for them."""
    progress.report_stage("Getting k-means ready")
    points = DATASETS["blobs"].generate_points(0)
    views.build_kmeans_view(points, np.array([points[0], [_MAX_MAGNITUDE, _MAX_MAGNITUDE]]))
    views.build_elbow_view(points)


def precompile_other_views() -> None:
    progress.report_stage("Getting the other methods ready")
    points = DATASETS["blobs"].generate_points(0)
    views.build_dbscan_view(points, 0.5, 5)
    views.build_mean_shift_view(points, 1.0)
    for number in range(len(TOPICS)):
        generate_question(0, number)
    # Suppress the stages of `cluster`, which describe a table.
    with progress.use_listener(progress.ProgressListener()):
        for dataset in DATASETS.values():
            views.build_comparison_view(dataset.generate_points(0), dataset.k, scale=True)


def create_app() -> Flask:
    app = create_site("covey.learn")
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.json = _NumpyJsonProvider(app)

    @app.post("/api/<name>")
    def handle_api_request(name: str) -> JsonObject:
        return _dispatch_request(name, _RequestParams(read_json_body()))

    return app


class _NumpyJsonProvider(DefaultJSONProvider):
    sort_keys = False
    default = staticmethod(lambda value: value.tolist())


class _RequestParams:
    """Validating accessors for the fields of a JSON request body."""

    def __init__(self, body: JsonObject) -> None:
        self.body = body

    def get_float(self, name: str, minimum: float = 1e-6, maximum: float = _MAX_MAGNITUDE) -> float:
        value: Any = self.body.get(name)
        if type(value) not in (int, float) or not minimum <= value <= maximum:
            raise InputError(f"The {name} must be a number from {minimum:,} to {maximum:,.0f}.")
        return float(value)

    def get_int(self, name: str, minimum: int = 0, maximum: float = _MAX_MAGNITUDE) -> int:
        return int(self.get_float(name, minimum, maximum))

    def get_choice(self, name: str, choices: Any) -> Any:
        if self.body.get(name) not in list(choices):
            raise InputError(f"The {name} must be one of {', '.join(map(str, choices))}.")
        return self.body.get(name)

    def get_points(self, name: str = "points", max_count: int = MAX_POINTS) -> Floats:
        try:
            points = np.array(self.body.get(name), np.float64)
        except ValueError, TypeError, OverflowError:
            points = np.empty(0)
        if (
            points.shape[1:] != (2,)
            or len(points) > max_count
            or not (abs(points) <= _MAX_MAGNITUDE).all()
        ):
            raise InputError(
                f"Expected from 1 to {max_count} {name}, each a pair of finite numbers."
            )
        return points

    def get_question(self) -> Question:
        topic = self.get_choice("topic", [*TOPICS, None])
        return generate_question(self.get_int("seed"), self.get_int("index"), topic)


def _dispatch_request(name: str, params: _RequestParams) -> JsonObject:
    match name:
        case "setup":
            titles = {key: dataset.title for key, dataset in DATASETS.items()}
            settings = {
                "max_points": MAX_POINTS,
                "max_clusters": MAX_CLUSTERS,
                "marker_styles": MARKER_STYLES,
            }
            return {
                "datasets": titles,
                "linkages": LINKAGE_DESCRIPTIONS,
                "topics": TOPICS,
                **settings,
            }
        case "dataset":
            dataset = DATASETS[params.get_choice("name", DATASETS)]
            points = dataset.generate_points(params.get_int("seed"))
            return {
                "points": points,
                "axes": dataset.axes,
                "k": dataset.k,
                "lesson": dataset.lesson,
            }
        case "kmeans":
            return views.build_kmeans_view(
                params.get_points(), params.get_points("centers", MAX_CLUSTERS)
            )
        case "elbow":
            return views.build_elbow_view(params.get_points())
        case "linkage":
            k = params.get_int("k", 1, MAX_POINTS) if "k" in params.body else None
            height = None if k else params.get_float("height", 0, 1e3 * _MAX_MAGNITUDE)
            return views.build_linkage_view(
                params.get_points(), params.get_choice("linkage", LINKAGE_DESCRIPTIONS), k, height
            )
        case "dbscan":
            min_samples = params.get_int("min_samples", 1, MAX_POINTS)
            return views.build_dbscan_view(
                params.get_points(), params.get_float("radius"), min_samples
            )
        case "meanshift":
            return views.build_mean_shift_view(params.get_points(), params.get_float("bandwidth"))
        case "compare":
            k, scale = (
                params.get_int("k", 1, MAX_CLUSTERS),
                params.get_choice("scale", [True, False]),
            )
            return views.build_comparison_view(params.get_points(), k, bool(scale))
        case "question":
            question = params.get_question()
            parts = [{"label": part.label, "choices": part.choices} for part in question.parts]
            return asdict(question) | {"parts": parts, "solution_steps": []}
        case "grade":
            return _grade_answers(params.get_question(), params.body.get("answers"))
    abort(404)


def _grade_answers(question: Question, answers: Any) -> JsonObject:
    if not isinstance(answers, list) or len(answers) != len(question.parts):
        raise InputError("Expected one answer for each part of the question.")
    results = [
        {"is_correct": part.is_correct(str(response)), "answer": part.answer_text}
        for part, response in zip(question.parts, answers, strict=True)
    ]
    return {"results": results, "solution_steps": question.solution_steps}
