"""Sections for the rationale of the method and k, and for cluster stability."""

from numbers import Real
from typing import Any

from covey.explain.column_statistics import sum_by_cluster
from covey.explain.explanation import ClusterExplanation
from covey.explain.value_format import format_percentage
from covey.methods.registry import METHODS
from covey.report.html import (
    Html,
    render_collapsed,
    render_interval,
    render_section,
    render_table,
    render_tag,
)
from covey.report.palette import MAX_EXPANDED_CLUSTERS, Palette
from covey.utils.formatting import format_count

# Hennig's thresholds for the mean Jaccard index (2007, 2008).
MIN_STABLE_JACCARD, _MODERATE_JACCARD, _HIGH_JACCARD = 0.6, 0.75, 0.85
_HIGH_CONFIDENCE = 0.8


def render_rationale(explanation: ClusterExplanation, figures: Any) -> Html:
    selection = explanation.run.selection
    settings = ", ".join(
        f"{name} {value:.4g}" if isinstance(value, Real) else f"{name} {value}"
        for name, value in selection.fit.settings.items()
        if isinstance(value, Real | str)
    )
    alternatives = [
        f"{alternative.method} with {alternative.k} ({alternative.role}, {alternative.score:.2f})"
        for alternative in selection.alternatives
    ]
    facts = {
        "Are they real?": selection.verdict.evidence,
        "Method": f"{selection.method}: {METHODS[selection.method].summary}"
        + (f" ({settings})." if settings else "."),
        "Why this one": " ".join(selection.reasons),
        "Also worth a look": "; ".join(alternatives) + "." * bool(alternatives),
    }
    content = render_tag(
        "dl",
        ([render_tag("dt", name), render_tag("dd", fact)] for name, fact in facts.items() if fact),
    )
    return render_section("How they were chosen", "", content, figures)


def render_stability(explanation: ClusterExplanation) -> Html | None:
    run = explanation.run
    result, numbering = run.stability, explanation.numbering
    if not result.bootstrap_count:
        return None
    confident_indices = numbering.cluster_indices[result.confidence >= _HIGH_CONFIDENCE]
    confident_fractions = sum_by_cluster(confident_indices, run.k)[:-1] / numbering.sizes.clip(1)
    rows = []
    for style in Palette.from_explanation(explanation).cluster_styles:
        score = round(explanation.clusters[style.cluster_index].stability, 2)
        thresholds = MIN_STABLE_JACCARD, _MODERATE_JACCARD, _HIGH_JACCARD
        rating = ("fragile", "loose", "fair", "firm")[sum(score >= t for t in thresholds)]
        bar = render_tag("span.track", render_interval("i", 0, score), style=style.css)
        rows.append(
            [
                style.label,
                bar,
                [render_tag("b", f"{score:.2f} "), rating],
                format_percentage(confident_fractions[style.cluster_index]),
            ]
        )
    sample_text = (
        f"a sample of {result.sample_size:,} rows"
        if result.sample_size < explanation.counts.row_count
        else "the rows"
    )
    caveat = " Stable slices can be repeated, but that does not make them natural groups."
    headers = [run.noun.title(), "", "score", "sure rows"]
    collapsed = rows[MAX_EXPANDED_CLUSTERS:]
    return render_section(
        "Stability",
        f"The method was run {result.bootstrap_count} more times, on random draws from "
        f"{sample_text}. A {run.noun} scores 1 if it always comes back the same, and under "
        f"{MIN_STABLE_JACCARD} it should not be relied on. A row is sure if it keeps its "
        f"{run.noun} in {_HIGH_CONFIDENCE:.0%} of the runs."
        + caveat * (run.noun == "slice")
        + f" These are the {len(rows)} largest." * (len(rows) < run.k),
        render_table("stability", headers, rows[:MAX_EXPANDED_CLUSTERS], text_column_count=2),
        collapsed
        and render_collapsed(
            format_count(len(collapsed), f"more {run.noun}"),
            render_table("stability", headers, collapsed, text_column_count=2),
        ),
    )
