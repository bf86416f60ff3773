"""Clustering and comparison, rendered with the report's sections."""

from contextlib import chdir
from pathlib import Path

import covey
from covey.app.documents import Keywords, Lineage
from covey.app.messages import reword_html
from covey.app.tasks import store
from covey.app.tasks.models import load_uploaded_model
from covey.compute import progress
from covey.explain.explanation import ClusterExplanation
from covey.explain.run_config import parse_k
from covey.report.comparison import render_comparison_body
from covey.report.html import join_html
from covey.report.render import render_navigation, render_sections
from covey.report.sections.overview import format_headline, render_overview
from covey.report.sections.provenance import format_repeat_commands
from covey.utils.formatting import format_count
from covey.web.server import JsonObject
from covey.workflow.model_builder import validate_explainable
from covey.workflow.result import Clustering

_MAX_LISTED_LEVELS = 1000  # Of one column.


def cluster_table(lineage: Lineage, path: Path, options: Keywords) -> JsonObject:
    k = parse_k(options.get("k", 1))
    validate_explainable(k[-1] if isinstance(k, range) else k)
    if like := options.get("like"):
        load_uploaded_model(like)
    # The repeat command quotes the model's directory, which here is a temporary one.
    with chdir(like.parent if like else path.parent):
        result = covey.cluster(path, **options | {"like": like and like.name})
    progress.report_stage("Explaining")
    view = _render_overview(result, lineage)
    store.save_checkpoint(lineage, result)
    return view


def compare_clusterings(lineage: Lineage, path: Path, options: Keywords) -> JsonObject:
    comparison = covey.compare_clusterings(path, **options)
    progress.report_stage("Explaining")
    summary = comparison.summary()
    store.save_checkpoint(lineage, comparison)
    user_texts = _list_user_texts(comparison.candidates[0].explanation)
    return {
        "title": f"{format_count(len(summary['candidates']), 'grouping')} compared",
        "html": reword_html(render_comparison_body(summary, path.name), user_texts),
        "candidates": [
            {key: candidate[key] for key in ("label", "k", "method")}
            for candidate in summary["candidates"]
        ],
    }


def render_result(lineage: Lineage) -> JsonObject:
    return _render_overview(store.load_result(lineage), lineage)


def render_details(lineage: Lineage) -> JsonObject:
    """Return the sections below the overview. They are slower, so the page asks for them later."""
    result = store.load_result(lineage)
    sections, user_texts = render_sections(result.explanation), _list_user_texts(result.explanation)
    return {
        "html": reword_html(join_html([render_navigation(sections), sections]), user_texts),
        "command": "\n".join(format_repeat_commands(result.explanation)),
        "has_rules": bool(result.explanation.rules),
    }


def _list_user_texts(explanation: ClusterExplanation) -> list[str]:
    """Return the names, headings and labels that could contain a flag."""
    run = explanation.run
    texts = [run.source_name, *explanation.names, *run.table.columns]
    for profile in explanation.description.profiles:
        if (column := run.table.columns.get(profile.column)) is not None:
            texts += column.levels[:_MAX_LISTED_LEVELS]
    return [text for text in texts if "-" in text]


def _render_overview(result: Clustering, lineage: Lineage) -> JsonObject:
    method_names = {method_name for method_name, _ in lineage.steps}
    explanation, names = result.explanation, result.names
    counts = explanation.counts
    sizes = zip(explanation.numbering.ids.tolist(), counts.cluster_sizes.tolist(), strict=True)
    return {
        "title": format_headline(explanation),
        "html": reword_html(render_overview(explanation), _list_user_texts(explanation)),
        "k": result.k,
        "method": result.method,
        # The page offers the levels of the unedited result, and marks the current one.
        "levels": [level.k for level in result.levels] if method_names <= {"select"} else None,
        "level": None if method_names & {"merge_clusters", "split_cluster"} else result.k,
        "clusters": [{"id": key, "name": names[key], "size": size} for key, size in sizes],
        "noise_count": int(counts.noise_count),
    }
