"""The terminal output of `covey compare`."""

import shlex
import sys
from pathlib import Path

from rich.console import Console

from covey.cli.summary_output import escape_text, print_table
from covey.explain.comparison_summary import (
    CandidateSummary,
    ComparisonSummary,
    format_described_heading,
    format_described_value,
    format_spread,
)
from covey.explain.value_format import format_percentage

_MAX_DESCRIBED_COLUMNS, _MAX_LISTED_CLUSTERS, _MAX_TOTAL_CLUSTERS = 3, 12, 80


def print_comparison(summary: ComparisonSummary, directory: Path) -> None:
    """Print each candidate's clusters, then one line per candidate."""
    console = Console(highlight=False, emoji=False, width=None if sys.stdout.isatty() else 110)
    candidates = summary["candidates"]
    described = list(summary["described"].items())[:_MAX_DESCRIBED_COLUMNS]
    headings = [format_described_heading(name, column) for name, column in described]
    if sum(candidate["k"] for candidate in candidates) <= _MAX_TOTAL_CLUSTERS:
        rows = [
            [
                candidate["label"] * (index == 0),
                str(cluster["id"]),
                cluster["name"],
                format_percentage(cluster["share"] or 0),
                f"{cluster['stability'] or 0:.2f}",
                *(
                    format_described_value(cluster["described"][name], name, column)
                    for name, column in described
                ),
            ]
            for candidate in candidates
            for index, cluster in enumerate(candidate["groups"])
        ]
        print_table(console, ["candidate", "id", "name", "share", "stability", *headings], rows, 2)
    rows = [
        [
            "* " * (candidate["label"] == summary["default"]) + candidate["label"],
            candidate["verdict"],
            f"{candidate['stability'] or 0:.2f}",
            _format_sizes(candidate),
            *(format_spread(candidate["spread"][name], name, column) for name, column in described),
        ]
        for candidate in candidates
    ]
    print_table(console, ["candidate", "verdict", "stability", "sizes in %", *headings], rows, 3)
    for item in summary["skipped"]:
        console.print(escape_text(f"- {item['label']} was skipped. {item['reason']}", "dim"))
    others = [item["label"] for item in candidates if item["label"] != summary["default"]]
    lines = [f"\nWrote compare.html and the run of {summary['default']} (*) to {directory}"]
    for label in others[:1]:
        command = shlex.join(["covey", "edit", str(directory), "--candidate", label])
        lines.append(f"To take another candidate: {command}")
    console.print(escape_text("\n".join(lines)), soft_wrap=True)


def _format_sizes(candidate: CandidateSummary) -> str:
    clusters = candidate["groups"]
    shares = [format_percentage(cluster["share"] or 0).rstrip("%") for cluster in clusters]
    return " ".join(shares[:_MAX_LISTED_CLUSTERS]) + " ..." * (len(shares) > _MAX_LISTED_CLUSTERS)
