"""The report as one self-contained HTML page, with network access blocked."""

import base64
import hashlib
import json
import re
from importlib.util import find_spec
from pathlib import Path

from covey import __version__
from covey.explain.explanation import ClusterExplanation
from covey.report.figures import curves
from covey.report.figures.base import Chart
from covey.report.figures.dendrogram import build_dendrogram_chart
from covey.report.figures.heatmap import build_heatmap_chart
from covey.report.figures.location_map import build_map_chart
from covey.report.figures.reachability import build_reachability_chart
from covey.report.figures.scatter import build_scatter_chart
from covey.report.figures.series import build_series_chart
from covey.report.html import Html, join_html, render_section, render_tag
from covey.report.palette import MAX_EXPANDED_CLUSTERS, Palette, render_legend
from covey.report.sections import provenance, rules_outliers, selection
from covey.report.sections.boundaries import render_boundaries
from covey.report.sections.levels import render_levels
from covey.report.sections.overview import format_headline, render_overview
from covey.report.sections.profiles import render_profiles
from covey.report.sections.purchases import render_pricing, render_top_purchases
from covey.utils.formatting import format_list

_WIDE_TABLE_COLUMN_COUNT = 20  # With more numeric columns, the report adds a heat map.
_NO_SCRIPT_NOTICE = (
    "Scripts are off, so the charts are not drawn. The text and tables are complete. "
    "To see the charts, open this file in a browser that runs JavaScript."
)
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src {}; style-src 'unsafe-inline'; img-src data: blob:; "
    "base-uri 'none'; form-action 'none'"
)


def render_report(explanation: ClusterExplanation) -> str:
    overview, sections = render_overview(explanation), render_sections(explanation)
    notice = render_tag("noscript", render_tag("p.warning", _NO_SCRIPT_NOTICE))
    body = join_html([overview, render_navigation(sections), notice, sections])
    scripts = [_read_plotly_script(), _read_asset("page.js")]
    hashes = (
        base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts
    )
    policy = _CONTENT_SECURITY_POLICY.format(" ".join(f"'sha256-{digest}'" for digest in hashes))
    title = ": ".join(filter(None, [explanation.run.source_name, format_headline(explanation)]))
    return "".join(
        [
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<link rel="icon" href="data:,">{render_tag("title", title)}',
            f"<style>{_read_asset('overview.css')}{_read_asset('page.css')}</style></head>\n<body>",
            render_tag("main.covey", body, render_tag("footer", _format_footer(explanation))),
            *(fragment for script in scripts for fragment in ("\n<script>", script, "</script>")),
            "</body></html>\n",
        ]
    )


def render_notebook_overview(explanation: ClusterExplanation) -> str:
    """Render the overview alone, without scripts and with scoped styles."""
    overview = render_tag("div.covey", render_overview(explanation))
    return f"<style>{_read_asset('overview.css')}</style>{overview}"


def _format_footer(explanation: ClusterExplanation) -> str:
    """State what the page withholds under this run's options, and the limit of name detection."""
    config = explanation.run.config
    rows_text = (
        "As asked, it shows the values of single rows."
        if config.reveal_rows
        else "It lists no row's values, and none of a group of under "
        f"{explanation.min_disclosed_size} rows."
    )
    reveal_text = f", except in {format_list(config.reveal)}, as asked" if config.reveal else ""
    return (
        f"Made by Covey {__version__}. This file works offline and contacts nothing. {rows_text} "
        f"Labels and key words that could be a person's name are withheld{reveal_text}. "
        "That check can miss a name, and headings are shown as they are, so read the page before "
        "you forward it."
    )


def render_sections(explanation: ClusterExplanation) -> list[Html]:
    numeric_count = sum(p.column_type == "number" for p in explanation.description.profiles)
    is_large = numeric_count > _WIDE_TABLE_COLUMN_COUNT or explanation.run.k > MAX_EXPANDED_CLUSTERS
    legend = render_legend(Palette.from_explanation(explanation))
    figures = [
        _render_figure(chart, legend)
        for chart in (build_scatter_chart(explanation), build_map_chart(explanation))
        if chart
    ]
    if series_chart := build_series_chart(explanation):
        figures.insert(0, _render_figure(series_chart))
    elif is_large and (heatmap := build_heatmap_chart(explanation)):
        figures.append(_render_figure(heatmap))
    dendrogram = build_dendrogram_chart(explanation)
    reachability = build_reachability_chart(explanation)
    curve_charts = (
        curves.build_score_chart(explanation),
        curves.build_elbow_chart(explanation),
        curves.build_k_distance_chart(explanation),
    )
    rationale_figures = [
        dendrogram and _render_figure(dendrogram),
        reachability and _render_figure(reachability, legend),
        render_tag("div.two-column", (_render_figure(chart) for chart in curve_charts if chart)),
    ]
    sections = [
        render_section("At a glance", "", figures) if figures else None,
        render_top_purchases(explanation),
        render_pricing(explanation),
        render_profiles(explanation),
        rules_outliers.render_rules(explanation),
        selection.render_rationale(explanation, rationale_figures),
        render_levels(explanation),
        render_boundaries(explanation),
        selection.render_stability(explanation),
        rules_outliers.render_outliers(explanation),
        provenance.render_column_usage(explanation),
        provenance.render_repeat_command(explanation),
    ]
    return [section for section in sections if section]


def render_navigation(sections: list[Html]) -> Html:
    headings = re.findall(r'<section id="([^"]+)"><header><h2>([^<]+)', "".join(sections))
    return render_tag("nav", (render_tag("a", title, href=f"#{name}") for name, title in headings))


def _render_figure(chart: Chart, legend: Html | None = None) -> Html:
    spec = json.dumps({"data": chart.data, "layout": chart.layout}, separators=(",", ":"))
    return render_tag(
        "figure",
        render_tag(
            "figcaption", render_tag("h3", chart.title), render_tag("p.note", chart.caption)
        ),
        render_tag(
            "div.chart",
            role="img",
            aria_label=chart.title,
            style=f"min-height:{chart.layout['height']}px",
        ),
        render_tag("script", Html(spec.replace("<", "\\u003c")), type="application/json"),
        legend,
    )


def _read_asset(name: str) -> str:
    return (Path(__file__).with_name("static") / name).read_text(encoding="utf-8")


def _read_plotly_script() -> str:
    """Read plotly.min.js from the plotly package, avoiding the cost of importing it."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
