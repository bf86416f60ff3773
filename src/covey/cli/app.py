"""`covey app`. Heavy modules are imported inside the command, so that `--help` is fast."""

from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Annotated

import typer

from covey.cli.serving import BrowserOption, PortOption, announce_page, wait_for_event
from covey.cli.signals import exit_on_signal
from covey.errors import InputError


@exit_on_signal()
def serve_app(
    file: Annotated[str | None, typer.Argument(help="A table or a model to start with.")] = None,
    port: PortOption = 0,
    browser: BrowserOption = True,
) -> None:
    """Do the whole job in a browser: open a file, find and edit clusters, download the results."""
    from covey.app.actions import open_file
    from covey.app.server import create_app
    from covey.app.session import Session
    from covey.io.temp_directories import create_temp_directory
    from covey.web.server import LocalServer

    path = Path(file).expanduser().resolve() if file else None
    if path and not (path.is_file() or path.is_dir()):
        raise InputError(f"The file {file} does not exist. Check the path.")
    quit_event = Event()
    with (
        create_temp_directory() as directory,
        closing(Session(directory)) as session,
        LocalServer(create_app(session, quit_event), port) as server,
    ):
        if path:
            open_file(session, path)
        announce_page(server, browser)
        wait_for_event(quit_event)
