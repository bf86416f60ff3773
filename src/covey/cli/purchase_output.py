"""What each cluster of customers buys and pays, for the terminal."""

from rich.console import Console

from covey.cli.console import escape_text, print_table
from covey.explain.pricing_format import (
    format_elasticity_notes,
    format_pricing_columns,
    format_spend_share,
)
from covey.explain.summary_schema import ClusteringSummary, ClusterSummary

_MAX_CLUSTERS, _MAX_ITEMS, _MAX_LABEL_LENGTH = 20, 2, 36


def print_purchases(console: Console, summary: ClusteringSummary, noun: str) -> None:
    clusters = [cluster for cluster in summary["groups"] if not cluster["suppressed"]]
    clusters = clusters[:_MAX_CLUSTERS]
    if any(cluster.get("buys_more") for cluster in clusters):
        rows = [[str(cluster["id"]), _format_top_purchases(cluster)] for cluster in clusters]
        title = "buys more of (share of its spend, against the other customers')"
        print_table(console, [noun, title], rows, text_column=1)
    pricings = {cluster["id"]: cluster["pricing"] for cluster in clusters if "pricing" in cluster}
    columns = format_pricing_columns(pricings)
    if columns.keys() <= {"revenue", "of total"}:  # The other tables already show the spend.
        return
    cells = list(zip(map(str, pricings), *columns.values(), strict=True))
    print_table(console, [noun, *columns], cells, text_column=-1)
    if "price against usual" in columns:
        console.print(escape_text(" ".join(format_elasticity_notes(pricings, noun))))


def _format_top_purchases(cluster: ClusterSummary) -> str:
    items = sorted(cluster["buys_more"], key=lambda item: item["others_share"] - item["share"])
    phrases = []
    for item in items[:_MAX_ITEMS]:
        label = item["label"]
        label = label if len(label) <= _MAX_LABEL_LENGTH else label[: _MAX_LABEL_LENGTH - 1] + "…"
        share, others_share = map(format_spend_share, (item["share"], item["others_share"]))
        phrases.append(f"{label} ({share} against {others_share})")
    return ", ".join(phrases) or "nothing in particular"
