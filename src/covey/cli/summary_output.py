"""Rendering of a run's summary for the terminal."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeIs

from rich.console import Console
from rich.table import Table

from covey.cli.console import escape_text, print_table
from covey.cli.purchase_output import print_purchases
from covey.cli.series_output import print_series_curves
from covey.cli.typical_values_output import MAX_CLUSTERS, print_typical_values
from covey.explain.headings import shorten_heading
from covey.explain.summary_schema import (
    AssignmentSummary,
    BoundarySummary,
    ClusteringSummary,
    TransitionsSummary,
)
from covey.explain.value_format import format_percentage
from covey.io.atomic_write import RUN_FILENAMES
from covey.utils.formatting import format_count, format_list

_VERDICT_SENTENCES = {
    "distinct": "The groups are real and distinct.",
    "overlapping": "There are groups, and they overlap.",
    "none": "These are only slices, not natural groups.",
}
_UNDIVIDED_SENTENCE = "The rows were not divided."
_MAX_HIGHLIGHTS, _MAX_OUTLIERS = 12, 3


def print_summary(
    summary: AssignmentSummary | ClusteringSummary, directory: Path, result: Any = None
) -> None:
    """Print `summary`. The `result` that it describes supplies the titles of typical documents."""
    console = Console(highlight=False, emoji=False, width=None if sys.stdout.isatty() else 110)
    if _is_assignment(summary):
        _print_assignment(console, summary)
    else:
        _print_clustering(console, summary, result.explanation.typical_titles if result else ())
    if transitions := summary.get("moves"):
        _print_transitions(console, transitions)
    for note in summary["notes"]:
        console.print(escape_text(f"- {note}", "dim"))
    files = ", ".join(
        sorted(path.name for path in directory.iterdir() if path.name in RUN_FILENAMES)
    )
    console.print(escape_text(f"\nWrote {files} to {directory}"), soft_wrap=True)


def _is_assignment(summary: AssignmentSummary | ClusteringSummary) -> TypeIs[AssignmentSummary]:
    return "drift" in summary


def _print_clustering(
    console: Console, summary: ClusteringSummary, typical_titles: Sequence[str]
) -> None:
    verdict_kind = summary["verdict"]
    noun = "slice" if verdict_kind == "none" else "group"
    verdict = _VERDICT_SENTENCES[verdict_kind] if summary["k"] > 1 else _UNDIVIDED_SENTENCE
    console.print(escape_text(verdict, "bold"), escape_text(summary["evidence"]))
    if verdict_kind != "none":
        _print_weak_boundaries(console, summary["boundaries"])
    heading = f"\n{format_count(summary['k'], noun)} of {format_count(summary['rows'], 'row')}."
    console.print(escape_text(heading, "bold"), escape_text(" ".join(summary["why"])))
    _print_clusters(
        console, summary, noun, "stability", lambda cluster: f"{cluster['stability']:.2f}"
    )
    _print_highlights(console, summary, noun, typical_titles)
    print_series_curves(console, summary, noun)
    print_typical_values(console, summary, noun)
    print_purchases(console, summary, noun)
    console.print()
    for warning in summary["warnings"]:
        console.print(escape_text(f"Warning: {warning}", "yellow"))
    if alternatives := [
        f"{other['method']} with {other['k']} ({other['role']})"
        for other in summary["alternatives"]
    ]:
        console.print(escape_text(f"Also worth a look: {', '.join(alternatives)}."))
    if outliers := summary["unusual_rows"][:_MAX_OUTLIERS]:
        rows = (
            f"row {outlier['row'] + 1:,} ({', '.join(map(shorten_heading, outlier['columns']))})"
            for outlier in outliers
        )
        console.print(escape_text(f"Most unusual: {', '.join(rows)}."))
    unused = [
        f"{shorten_heading(name)} ({usage['why']})"
        for name, usage in summary["columns"].items()
        if not (usage["used"] or usage.get("described") or "component_of" in usage)
    ]
    if unused:
        console.print(escape_text(f"Left out: {format_list(unused, 12)}."))


def _print_weak_boundaries(console: Console, boundaries: Sequence[BoundarySummary]) -> None:
    """Name the dips and the cuts, unless all boundaries are of one kind."""
    for kind in ("dip", "cut"):
        pairs = ["{}|{}".format(*entry["groups"]) for entry in boundaries if entry["kind"] == kind]
        if 0 < len(pairs) < len(boundaries):
            console.print(escape_text(f"{kind.title()}s between groups: {format_list(pairs)}."))


def _print_assignment(console: Console, summary: AssignmentSummary) -> None:
    console.print(escape_text(f"Assigned {format_count(summary['rows'], 'row')}.", "bold"))
    _print_clusters(
        console,
        summary,
        "group",
        "in training",
        lambda cluster: format_percentage(cluster["trained_share"]),
    )
    for name, row_count in summary["unseen"].items():
        console.print(
            escape_text(f"{name}: {format_count(row_count, 'row')} with a category that is new.")
        )
    if summary["fits_nowhere"]:
        console.print(
            f"Far from every group, and flagged: {format_count(summary['fits_nowhere'], 'row')}."
        )
    console.print(
        escape_text(summary["drift"]["advice"], "yellow" if summary["drift"]["refit"] else "")
    )


def _print_clusters(
    console: Console,
    summary: AssignmentSummary | ClusteringSummary,
    noun: str,
    title: str,
    format_statistic: Callable[[Mapping[str, Any]], str],
) -> None:
    clusters: Sequence[Mapping[str, Any]] = summary["groups"]
    weight_column = summary.get("row_weight")
    rows = [
        [
            str(cluster["id"]),
            cluster["name"],
            f"{cluster['size']:,}",
            format_percentage(cluster["share"]),
            *([format_percentage(cluster["weighted_share"])] if weight_column else []),
            format_statistic(cluster),
        ]
        for cluster in clusters[:MAX_CLUSTERS]
    ]
    if summary["k"] > MAX_CLUSTERS:
        rows.append(["", f"and {summary['k'] - MAX_CLUSTERS:,} more"])
    if noise := summary["noise"]:
        rows.append(["-1", "noise", f"{noise:,}", format_percentage(noise / summary["rows"])])
        if weight_column:
            noise_fraction = 1 - sum(cluster["weighted_share"] for cluster in clusters)
            rows[-1].append(format_percentage(abs(round(noise_fraction, 9))))
    share_titles = ["share of rows", f"weighted by {weight_column}"] if weight_column else ["share"]
    print_table(console, [noun, "name", "rows", *share_titles, title], rows, text_column=1)


def _print_highlights(
    console: Console, summary: ClusteringSummary, noun: str, typical_titles: Sequence[str]
) -> None:
    """Print a sentence for each cluster, or for documents the title of a typical one."""
    clusters = summary["groups"]

    def format_highlight(text: str) -> str:
        return f"{text}." * (", " in text)  # A size alone repeats the table above.

    if any(typical_titles):
        heading = f"A typical document of each {noun}:"
        texts = [title and f"“{title}”" for title in typical_titles[:MAX_CLUSTERS]]
    else:
        heading = f"Why each {noun} matters:"
        texts = [format_highlight(cluster["highlight"]) for cluster in clusters[:_MAX_HIGHLIGHTS]]
    rows = [(str(cluster["id"]), text) for cluster, text in zip(clusters, texts, strict=False)]
    if not any(typical_titles) and (text := summary.get("noise_highlight")):
        rows.append(("-1", format_highlight(text)))
    if summary["k"] < 2 or not any(text for _, text in rows):
        return
    grid = Table.grid(padding=(0, 3))
    grid.add_column(justify="right", min_width=len(noun))
    grid.add_column(overflow="fold")
    for row in rows:
        if row[1]:
            grid.add_row(*map(escape_text, row))
    console.print(escape_text(f"\n{heading}"))
    console.print(grid)


def _print_transitions(console: Console, transitions: TransitionsSummary) -> None:
    console.print(
        f"\nSince the earlier labels, {transitions['moved']:,} moved, "
        f"{transitions['stayed']:,} stayed, {transitions['arrived']:,} arrived and "
        f"{transitions['left']:,} left."
    )
    changes = sorted(
        (entry for entry in transitions["counts"] if entry["from"] != entry["to"]),
        key=lambda entry: -entry["rows"],
    )
    if rows := [
        [str(entry["from"]), str(entry["to"]), f"{entry['rows']:,}"] for entry in changes[:10]
    ]:
        print_table(console, ["from", "to", "rows"], rows, text_column=-1)
