"""The options and the foreground behaviour that `covey app` and `covey learn` share."""

from threading import Event, Thread
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from covey.web.server import LocalServer

PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
BrowserOption = Annotated[bool, typer.Option(help="Open the page in a browser.")]


def announce_page(server: LocalServer, open_browser: bool) -> None:
    """Print the page's URL, and open it if `open_browser` is set."""
    import webbrowser

    print(f"The page is at {server.url} for this computer only. Ctrl-C stops it.", flush=True)
    if open_browser:  # A text-mode browser blocks until it exits.
        Thread(target=webbrowser.open, args=[server.create_launch_url()], daemon=True).start()


def wait_for_event(event: Event) -> None:
    while not event.wait(1):  # On Windows, Ctrl-C cannot interrupt a wait without a timeout.
        pass
