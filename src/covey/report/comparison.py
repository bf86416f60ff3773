"""The page of `covey compare`: one self-contained HTML file without scripts."""

from importlib.resources import files
from typing import Any

from covey.explain.comparison_summary import (
    CandidateSummary,
    ComparisonSummary,
    FlowSummary,
    format_described_heading,
    format_described_value,
    format_spread,
)
from covey.explain.value_format import format_percentage
from covey.report.figures.flow import Node, layout_nodes, render_flow_diagram
from covey.report.html import Html, join_html, render_section, render_table, render_tag
from covey.report.palette import MAX_STYLED_CLUSTERS
from covey.utils.formatting import format_count

_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def render_comparison(summary: ComparisonSummary, source_name: str) -> str:
    body = render_comparison_body(summary, source_name, show_commands=True)
    title = ": ".join(filter(None, [source_name, "clusterings compared"]))
    styles = (
        (files("covey.report") / name).read_text(encoding="utf-8")
        for name in ("static/overview.css", "static/page.css", "comparison.css")
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,">{render_tag("title", title)}'
        f"<style>{''.join(styles)}</style></head>\n"
        f"<body>{render_tag('main.covey', body)}</body></html>\n"
    )


def render_comparison_body(
    summary: ComparisonSummary, source_name: str, show_commands: bool = False
) -> Html:
    """Render the content, for an element of class `covey` under the report's style sheets."""
    by_label = {candidate["label"]: candidate for candidate in summary["candidates"]}
    nodes: dict[str, dict[int, Node]] = {}
    diagrams = []
    for flows in _split_into_chains(summary["flows"]):
        labels = [flows[0]["from"], *(flow["to"] for flow in flows)]
        candidates = [by_label[label] for label in labels]
        columns = layout_nodes(candidates, flows, summary["rows"])
        nodes |= dict(zip(labels, columns, strict=True))
        diagrams.append(render_tag("div.scroll", render_flow_diagram(candidates, flows, columns)))
    for label in by_label.keys() - nodes.keys():
        nodes[label] = layout_nodes([by_label[label]], [], summary["rows"])[0]
    title = f"{format_count(len(by_label), 'clustering')} compared"
    facts = " · ".join(filter(None, [source_name, format_count(summary["rows"], "row")]))
    cards = (
        _render_card(item, nodes[label], summary, show_commands) for label, item in by_label.items()
    )
    body = [
        render_tag("p.facts", facts),
        render_tag("h1", title),
        render_tag(
            "p.lead",
            "Stability is 1 if the groups always come back the same from resampled rows. "
            "The verdict says whether the rows thin out between the groups.",
            " A described column shows its lowest and highest group, and how much of its "
            "variation the groups explain." * bool(summary["described"]),
        ),
        render_tag("div.scroll", _render_overview(summary, nodes)),
        [
            render_tag("p.warning", f"{item['label']} was skipped. {item['reason']}")
            for item in summary["skipped"]
        ],
        diagrams
        and render_section(
            "How the groups split",
            "Each column is one candidate, and each band is a set of rows. A color follows "
            "the largest part of its group. Point at a group for its name.",
            diagrams,
        ),
        render_section("The groups", "", render_tag("div.cards.two-column", cards)),
        render_tag("footer", f"Made by Covey {summary['covey']}. This file contacts nothing."),
    ]
    return join_html(body)


def _split_into_chains(flows: list[FlowSummary]) -> list[list[FlowSummary]]:
    chains: list[list[FlowSummary]] = []
    for flow in flows:
        if not chains or chains[-1][-1]["to"] != flow["from"]:
            chains.append([])
        chains[-1].append(flow)
    return chains


def _format_score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"


def _render_overview(summary: ComparisonSummary, nodes: dict[str, dict[int, Node]]) -> Html:
    described, rows = summary["described"], []
    for candidate in summary["candidates"]:
        label, clusters = candidate["label"], candidate["groups"]
        bars = (
            render_tag(
                "i", title=node.title, style=f"flex:{node.share:.4f};background:{node.color}"
            )
            for node in nodes[label].values()
        )
        row: list[Any] = [
            render_tag("b", f"{label} (default)") if label == summary["default"] else label,
            candidate["verdict"],
            render_tag("span.sizes", bars),
            format_percentage(min((cluster["share"] or 0 for cluster in clusters), default=0)),
            _format_score(candidate["stability"]),
            _format_score(min((cluster["stability"] or 0 for cluster in clusters), default=None)),
        ]
        for name, column in described.items():
            spread = candidate["spread"][name]
            explained = f" ({format_percentage(spread['explained'] or 0)})"
            row.append([format_spread(spread, name, column), render_tag("small", explained)])
        rows.append(row)
    headers = ["Candidate", "verdict", "sizes", "smallest", "stability", "least stable"]
    headers += [format_described_heading(name, column) for name, column in described.items()]
    return render_table("candidates", headers, rows, text_column_count=3)


def _render_card(
    candidate: CandidateSummary,
    nodes: dict[int, Node],
    summary: ComparisonSummary,
    show_command: bool,
) -> Html:
    described, clusters = summary["described"], candidate["groups"]
    rows = [
        [
            render_tag(
                "span.badge",
                render_tag("i"),
                str(cluster["id"]),
                style=f"--cluster-color:{nodes[cluster['id']].color}",
            ),
            cluster["name"],
            f"{cluster['size']:,}",
            _format_score(cluster["stability"]),
            *(
                format_described_value(cluster["described"][name], name, column)
                for name, column in described.items()
            ),
        ]
        for cluster in clusters[:MAX_STYLED_CLUSTERS]
    ]
    headers = ["", "name", "rows", "stability"]
    headers += [format_described_heading(name, column) for name, column in described.items()]
    omitted_count = len(clusters) - len(rows)
    return render_tag(
        "div.card",
        render_tag("h3", f"{format_count(candidate['k'], 'group')}, by {candidate['method']}"),
        render_table("clusters", headers, rows, text_column_count=2),
        omitted_count > 0 and render_tag("p.note", f"And {omitted_count:,} more."),
        show_command and render_tag("code", f"covey edit DIR --candidate {candidate['label']}"),
    )
