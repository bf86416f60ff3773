"""A Waitress server that only this computer's user can reach.

It listens on loopback and serves a site under a random path, the access token. Unlike a cookie,
a path is never sent to other ports of the same host.
"""

import logging
import secrets
import socket
from collections.abc import Iterable, Mapping
from importlib.resources import files
from threading import Thread
from typing import Any, Self
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import shift_path_info

from flask import Flask, Request, Response, abort, request
from waitress import create_server, wasyncore
from werkzeug.exceptions import HTTPException
from werkzeug.utils import redirect

from covey.errors import InputError

type JsonObject = dict[str, Any]

_LOOPBACK = "127.0.0.1"
_THREAD_COUNT, _RECEIVE_BYTES = 8, 1 << 20
_MIME_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_RESPONSE_HEADERS = {
    # Plotly and the report's markup set inline styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FORBIDDEN_MESSAGE = (
    "This address does not open Covey. Use the full address that Covey printed when it started: "
    "it is different each time."
)


def create_site(package: str, extra_assets: Mapping[str, str] | None = None) -> Flask:
    """Create an application that serves the `static` files of `package` and of `covey.web`.

    Assets are read once, here, so no request names a path. Errors are answered in JSON.
    """
    site = Flask(package, static_folder=None)
    assets = {
        file.name: file.read_text(encoding="utf-8")
        for source in ("covey.web", package)
        for file in files(source).joinpath("static").iterdir()
    } | dict(extra_assets or {})

    @site.get("/")
    @site.get("/<name>")
    def serve_asset(name: str = "index.html") -> Response:
        if name not in assets:
            abort(404)
        response = Response(assets[name], mimetype=_MIME_TYPES[name.rpartition(".")[2]])
        response.headers["Cache-Control"] = "private, max-age=86400"  # The URL is per launch.
        return response

    @site.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_RESPONSE_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    site.register_error_handler(InputError, lambda error: ({"error": str(error)}, 400))
    site.register_error_handler(
        HTTPException, lambda error: ({"error": error.description}, error.code)
    )
    return site


def read_json_body() -> JsonObject:
    if not isinstance(body := request.get_json(), dict):
        raise InputError("Expected a JSON object.")
    return body


class LocalServer:
    """Serves `site` on a background thread for the duration of a `with` block.

    `port` 0 selects any free port. A body above the site's `MAX_CONTENT_LENGTH` is rejected from
    its headers.
    """

    def __init__(self, site: Flask, port: int = 0) -> None:
        try:
            self.listener = socket.create_server((_LOOPBACK, port))
        except OSError as error:
            raise InputError(f"Port {port} cannot be used. Omit --port. {error}") from None
        self.port: int = self.listener.getsockname()[1]
        self._site: WSGIApplication = site
        self._token = secrets.token_urlsafe(24)
        self._launch_codes: set[str] = set()
        self._channels: dict[int, Any] = {}
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._server: Any = create_server(
            self._check_request,
            self._channels,
            sockets=[self.listener],
            threads=_THREAD_COUNT,
            recv_bytes=_RECEIVE_BYTES,
            max_request_body_size=site.config["MAX_CONTENT_LENGTH"] + 1,  # An exclusive bound.
        )
        self._thread = Thread(target=self._server.run, daemon=True)

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK}:{self.port}/{self._token}/"

    def create_launch_url(self) -> str:
        """Return a single-use URL that redirects to `url`.

        A browser's command line is visible to other users, so it must not hold the token.
        """
        self._launch_codes.add(code := secrets.token_urlsafe(24))
        return f"http://{_LOOPBACK}:{self.port}/{code}"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.task_dispatcher.shutdown(timeout=1)
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
        self._thread.join(1)

    def _check_request(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        """Pass a request to the site if its Host, Origin and token are valid."""
        headers, code = Request(environ).headers, shift_path_info(environ) or ""
        host = headers.get("Host", "")
        # The port is not compared, so that a forwarded port works.
        is_local = host.partition(":")[0] in (_LOOPBACK, "localhost")
        handler: WSGIApplication = Response(_FORBIDDEN_MESSAGE, 403, mimetype="text/plain")
        if is_local and headers.get("Origin") in (None, f"http://{host}"):
            if secrets.compare_digest(code.encode(), self._token.encode()):
                handler = self._site
            elif code in self._launch_codes:
                self._launch_codes.discard(code)
                handler = redirect(f"/{self._token}/")
        return handler(environ, start_response)
