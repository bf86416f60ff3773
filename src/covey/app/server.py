"""The routes of `covey app`: its assets, uploads, downloads and the JSON API."""

from importlib.resources import files
from threading import Event

from flask import Flask, Response, request, send_file

from covey.app.api import answer_request
from covey.app.fields import FIELDS, describe_field
from covey.app.messages import reword_text
from covey.app.samples import SAMPLES
from covey.app.session import Session
from covey.io.options import COLUMN_TYPES
from covey.methods.registry import METHODS
from covey.web.server import JsonObject, create_site, read_json_body

MAX_UPLOAD_BYTES = 1_000_000_000
_MAX_JSON_BYTES = 2_000_000


def create_app(session: Session, quit_event: Event) -> Flask:
    """Create the application. The page's Quit button sets `quit_event`."""
    app = create_site("covey.app", _read_report_assets())
    app.config["MAX_CONTENT_LENGTH"] = MAX_UPLOAD_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.post("/api/setup")
    def describe_setup() -> JsonObject:
        return {
            "fields": {
                name: describe_field(option) | {"help": reword_text(option.help)}
                for name, option in FIELDS.items()
            },
            "kinds": COLUMN_TYPES,
            "methods": {name: method.summary for name, method in METHODS.items()},
            "samples": {key: [sample.title, sample.description] for key, sample in SAMPLES.items()},
            "max_upload_bytes": MAX_UPLOAD_BYTES,
        }

    @app.post("/api/quit")
    def quit_app() -> JsonObject:
        quit_event.set()
        return {}

    @app.post("/api/<name>")
    def handle_api_request(name: str) -> JsonObject:
        request.max_content_length = _MAX_JSON_BYTES
        return answer_request(session, name, read_json_body())

    @app.post("/upload")
    def store_upload() -> JsonObject:
        return {"file": session.store_upload(request.args.get("name", ""), request.stream)}

    @app.get("/download/<int:file_id>")
    def send_download(file_id: int) -> Response:
        path = session.get_path(file_id)
        name = request.args.get("name") or path.name
        response = send_file(path, "application/octet-stream", True, name, conditional=False)
        response.headers["Cache-Control"] = "no-store"
        return response

    return app


def _read_report_assets() -> dict[str, str]:
    """Return the report's own script and styles. Nesting confines the styles to `.report`."""
    report = files("covey.report")
    overview, page, comparison, script = (
        report.joinpath(name).read_text(encoding="utf-8")
        for name in ("static/overview.css", "static/page.css", "comparison.css", "static/page.js")
    )
    plotly = files("plotly").joinpath("package_data", "plotly.min.js")
    return {
        "report.css": f".report {{ {overview}{page} }} .report.comparison {{ {comparison} }}",
        "report-page.js": script,
        "plotly.js": plotly.read_text(encoding="utf-8"),
    }
