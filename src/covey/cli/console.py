"""Tables and text for the terminal, in which the user's text is never markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from covey.cli.stdio import strip_control_codes


def print_table(
    console: Console, titles: Sequence[str], rows: Sequence[Sequence[str]], text_column: int
) -> None:
    """Print a table. Every column except `text_column` is right-aligned."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(titles):
        table.add_column(
            escape_text(title), justify="left" if index == text_column else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(escape_text, row))
    console.print("", table, sep="")


def escape_text(text: str, style: str = "") -> Text:
    """Return `text` with Rich markup disabled and terminal control codes removed."""
    return Text(strip_control_codes(text), style)
