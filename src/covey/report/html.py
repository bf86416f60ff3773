"""HTML construction that escapes every string that is not marked as `Html`."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any


class Html(str):
    """Markup that is already escaped."""


def join_html(content: Any) -> Html:
    """Concatenate nested text and markup, escaping the text. None and False are skipped."""
    if isinstance(content, str):
        return content if isinstance(content, Html) else Html(escape(content, quote=False))
    return Html("".join(map(join_html, content or ())))


def render_tag(selector: str, *content: Any, **attributes: object) -> Html:
    """Render an element, as in `render_tag("td.number", "12", data_label="rows")`."""
    name, *classes = selector.split(".")
    pairs = {"class": " ".join(filter(None, classes)) or None, **attributes}
    attribute_text = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in pairs.items()
        if value is not None
    )
    return Html(f"<{name}{attribute_text}>{join_html(content)}</{name}>")


def render_table(
    css_class: str,
    headers: Sequence[Any],
    rows: Iterable[Sequence[Any]],
    text_column_count: int = 1,
) -> Html:
    """Render a table. Columns after the first `text_column_count` are aligned as numbers."""

    def render_row(tag: str, cells: Sequence[Any]) -> Html:
        return render_tag(
            "tr",
            (
                render_tag(tag + ".number" * (index >= text_column_count), content)
                for index, content in enumerate(cells)
            ),
        )

    body = render_tag("tbody", (render_row("td", row) for row in rows))
    return render_tag(f"table.{css_class}", render_tag("thead", render_row("th", headers)), body)


def render_section(title: str, introduction: str, *content: Any) -> Html:
    heading = render_tag(
        "header", render_tag("h2", title), introduction and render_tag("p.lead", introduction)
    )
    return render_tag("section", heading, content, id=title.lower().replace(" ", "-"))


def render_collapsed(summary: str, *content: Any) -> Html:
    return render_tag("details", render_tag("summary", summary), content)


def insert_word_breaks(name: str) -> Html:
    """Allow a column name to wrap after an underscore or inside CamelCase."""
    return Html("<wbr>".join(map(join_html, re.split(r"(?<=_)|(?<=[a-z])(?=[A-Z])", name))))


def render_interval(selector: str, start: float, stop: float) -> Html:
    """Render the interval from `start` to `stop` on a track that spans [0, 1]."""
    return render_tag(selector, style=f"left:{start:.1%};width:{stop - start:.1%}")
