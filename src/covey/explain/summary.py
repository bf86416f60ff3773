"""Builders of summary.json. `summary_schema` declares every key."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from covey import __version__
from covey.compute.background import run_in_background
from covey.explain.diagnostic_folding import format_diagnostics
from covey.explain.drift import Drift
from covey.explain.profiles import CategoricalProfile, NumericProfile, Profile
from covey.explain.purchase_summary import summarize_purchases
from covey.explain.summary_schema import (
    CategoricalProfileSummary,
    ClusteringSummary,
    ClusterSummary,
    ColumnSummary,
    DerivedColumnSummary,
    DriftSummary,
    LevelSummary,
    NumericProfileSummary,
    ProfileSummary,
    PurchaseSummary,
    TotalSummary,
    TransitionsSummary,
    WeightSummary,
)
from covey.explain.transitions import ClusterTransitions
from covey.explain.value_format import format_date
from covey.table.cycles import MONTH, TIME_OF_DAY, WEEKDAY, format_cyclic_value
from covey.table.vector_components import get_vector_name

if TYPE_CHECKING:  # Assignment imports this module, and must not load model selection.
    from covey.explain.explanation import ClusterExplanation
    from covey.explain.levels import Level


def build_summary(explanation: ClusterExplanation) -> ClusteringSummary:
    run, counts = explanation.run, explanation.counts
    selection, outliers = run.selection, run.outliers
    with run_in_background(lambda: outliers.scores):
        profiles = _summarize_profiles(explanation)
        clusters, warnings = _summarize_clusters(explanation, profiles), explanation.warnings
    summary: ClusteringSummary = {
        "covey": __version__,
        "rows": int(counts.row_count),
        "k": run.k,
        "method": selection.method,
        "settings": to_json_value(selection.fit.settings),
        "verdict": selection.verdict.kind,
        "evidence": selection.verdict.evidence,
        "boundaries": [
            {
                "groups": list(boundary.clusters),
                "kind": boundary.kind,
                "density_ratio": round(boundary.density_ratio, 3),
                "z_score": round(boundary.z_score, 2),
            }
            for boundary in explanation.boundaries
        ],
        "why": list(selection.reasons),
        "warnings": list(warnings),
        "noise": int(counts.noise_count),
        "groups": clusters,
        "overall": {name: entries[-1] for name, entries in profiles.items()},
        "derived": _summarize_derived_columns(explanation),
        "columns": _summarize_columns(explanation),
        "rule_fidelity": to_json_number(explanation.rule_fidelity) if explanation.rules else None,
        "alternatives": [
            {
                "method": alternative.method,
                "k": int(alternative.k),
                "score": to_json_number(alternative.score),
                "role": alternative.role,
            }
            for alternative in selection.alternatives
        ],
        "levels": list(map(_summarize_level, explanation.levels)),
        "curves": to_json_value(selection.curves),
        "unusual_rows": [
            {
                "row": int(counts.row_positions[row]),
                "unusual": to_json_number(outliers.scores[row]),
                "columns": list(causes),
            }
            for row, causes in outliers.top_outliers
        ],
        "notes": format_diagnostics(explanation.diagnostics),
        "command": run.config.format_command(run.source_name),
    }
    if explanation.edits:
        summary["edits"] = [
            {
                "action": edit.action,
                "groups": list(edit.input_ids),
                "result": list(edit.output_ids),
                "description": str(edit),
            }
            for edit in explanation.edits
        ]
    if curves := explanation.description.series_curves:
        summary["series_columns"] = list(curves.encoder.columns)
        for index in np.flatnonzero(~np.isnan(curves.means).all(axis=1)):
            summary["groups"][index]["curve"] = {
                "mean": to_json_value(curves.means[index]),
                "standard_deviation": to_json_value(curves.deviations[index]),
            }
    if counts.noise_count:
        summary["noise_highlight"] = explanation.highlights[-1]
    for cluster, title in zip(summary["groups"], explanation.disclosed_titles, strict=False):
        cluster["typical_title"] = title
    if run.weight_column:
        summary["row_weight"] = run.weight_column
    return summary


def build_cluster_summaries(explanation: ClusterExplanation) -> list[ClusterSummary]:
    return _summarize_clusters(explanation, _summarize_profiles(explanation))


def build_drift_summary(drift: Drift) -> DriftSummary:
    return {
        "group_psi": to_json_number(drift.group_psi),
        "column_psi": to_json_value(drift.column_psi),
        "drifted_columns": list(drift.drifted_columns),
        "refit": drift.refit,
        "advice": drift.advice,
    }


def build_transitions_summary(transitions: ClusterTransitions) -> TransitionsSummary:
    return {
        "moved": len(transitions.movers),
        "stayed": sum(transitions.counts.values()) - len(transitions.movers),
        "arrived": transitions.arrived,
        "left": transitions.left,
        "counts": [
            {"from": source, "to": target, "rows": row_count}
            for (source, target), row_count in transitions.counts.items()
        ],
    }


def to_json_value(value: Any) -> Any:
    """Convert nested containers and NumPy values to JSON types, with `to_json_number` floats."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return to_json_number(value)
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    return [to_json_value(item) for item in value] if isinstance(value, list | tuple) else value


def to_json_number(value: float) -> float | None:
    """Round to 12 significant digits. Return None for NaN and infinities."""
    return float(f"{value:.12g}") if math.isfinite(value) else None


def _to_json_date(days: float) -> str | None:
    return None if math.isnan(days) else format_date(days)


def _summarize_level(level: Level) -> LevelSummary:
    parents = [None] * level.k if level.parents is None else level.parents.tolist()
    return {
        "k": level.k,
        "default": level.is_default,
        "score": None if level.score is None else to_json_number(level.score),
        "groups": [
            {"id": cluster_id, "share": to_json_number(share), "parent": parent}
            for cluster_id, share, parent in zip(
                level.ids.tolist(), level.shares, parents, strict=True
            )
        ],
    }


def _summarize_columns(explanation: ClusterExplanation) -> dict[str, ColumnSummary]:
    columns: dict[str, ColumnSummary] = {
        name: {
            "kind": usage.kind,
            "used": bool(usage.used),
            "why": usage.why,
            "missing": int(usage.missing),
        }
        for name, usage in explanation.column_usage.items()
    }
    for profile in explanation.description.profiles:
        source = profile.column if profile.column in columns else get_vector_name(profile.column)
        if source != profile.column:
            vector = explanation.column_usage[source]
            columns[profile.column] = {
                "kind": "number",
                "used": bool(vector.used),
                "why": vector.why,
                "missing": int(vector.missing),
                "component_of": source,
            }
        column = columns[profile.column]
        column["importance"] = to_json_value(profile.importance)
        column["explained"] = to_json_number(profile.explained_fraction)
        column["described"] = source in explanation.run.config.table.describe
        column.update(explanation.description.titles.summarize_column(profile))
    return columns


def _summarize_derived_columns(explanation: ClusterExplanation) -> dict[str, DerivedColumnSummary]:
    summaries: dict[str, DerivedColumnSummary] = {}
    for derived in explanation.description.derived_columns:
        *entries, overall = _summarize_numeric_profile(derived.profile)
        pairs = zip(entries, explanation.description.is_suppressed, strict=True)
        summaries[derived.column.name] = {
            "unit": explanation.description.titles.get_title(derived.column.name).unit,
            "operation": derived.operation,
            "columns": list(derived.operands),
            "groups": [
                _replace_with_nulls(entry) if is_small else entry for entry, is_small in pairs
            ],
            "overall": overall,
        }
    return summaries


def _summarize_clusters(
    explanation: ClusterExplanation, profiles: Mapping[str, list[ProfileSummary]]
) -> list[ClusterSummary]:
    sizes, row_positions = explanation.numbering.sizes, explanation.counts.row_positions
    weights, fractions = explanation.counts.weights, explanation.counts.weighted_fractions

    def summarize_weight(index: int) -> WeightSummary:
        if weights is None:
            return {}
        weight, fraction = to_json_value([weights[index], fractions[index]])
        return {"weight": weight, "weighted_share": fraction}

    return [
        {
            "id": cluster.id,
            "name": explanation.names[index],
            "size": cluster.size,
            "share": to_json_value(cluster.fraction),
            **summarize_weight(index),
            "highlight": explanation.highlights[index],
            "stability": to_json_number(cluster.stability),
            "traits": [f"{f.phrase}: {f.evidence}" for f in cluster.distinguishing_features],
            "terms": list(cluster.key_terms),
            "rules": [
                {
                    "rule": sentence,
                    "covers": to_json_number(rule.correct_count / max(sizes[index], 1)),
                    "precision": to_json_number(rule.correct_count / max(rule.matched_count, 1)),
                }
                for sentence, rule in cluster.rules
            ],
            "typical_rows": [int(row_positions[row]) for row in cluster.exemplar_rows],
            **cast(PurchaseSummary, to_json_value(summarize_purchases(explanation, index))),
            "suppressed": cluster.is_suppressed,
            "profile": {
                name: _replace_with_nulls(entries[index])
                if cluster.is_suppressed
                else entries[index]
                for name, entries in profiles.items()
            },
        }
        for index, cluster in enumerate(explanation.clusters)
    ]


def _replace_with_nulls(value: Any) -> Any:
    """Return the keys of the nested dictionary `value`, with None for each leaf."""
    if not isinstance(value, dict):
        return None
    return {key: _replace_with_nulls(item) for key, item in value.items()}


def _summarize_profiles(explanation: ClusterExplanation) -> dict[str, list[ProfileSummary]]:
    """Return, by column, an entry for each cluster and a last one for the full table."""

    def summarize_profile(profile: Profile) -> list[ProfileSummary]:
        if isinstance(profile, CategoricalProfile):
            return [*_summarize_categorical_profile(profile)]
        return [*_summarize_numeric_profile(profile)]

    profiles = explanation.description.profiles
    return {profile.column: summarize_profile(profile) for profile in profiles}


def _summarize_categorical_profile(profile: CategoricalProfile) -> list[CategoricalProfileSummary]:
    rows = zip(
        to_json_value(profile.level_fractions), profile.missing_fractions.tolist(), strict=True
    )
    return [
        {
            "shares": dict(zip(profile.levels, fractions, strict=True)),
            "missing": to_json_number(missing),
        }
        for fractions, missing in rows
    ]


def _summarize_numeric_profile(profile: NumericProfile) -> list[NumericProfileSummary]:
    def convert_value(value: float) -> Any:
        if profile.column_type in (TIME_OF_DAY, WEEKDAY, MONTH) and not math.isnan(value):
            return format_cyclic_value(value, profile.column_type)
        return _to_json_date(value) if profile.column_type == "date" else to_json_number(value)

    rows = np.column_stack([profile.quantiles[:, 1:4], profile.means, profile.missing_fractions])
    of_total = [TotalSummary() for _ in rows]
    if profile.totals is not None:
        of_total = [{"total": total} for total in to_json_value(profile.totals)]
        fractions = to_json_value(profile.fractions_of_total) or [None] * (len(rows) - 1)
        for entry, fraction in zip(of_total[:-1], fractions, strict=True):
            entry["share_of_total"] = fraction
    return [
        {
            "median": convert_value(median),
            "q25": convert_value(q25),
            "q75": convert_value(q75),
            "mean": convert_value(mean),
            **of_total[index],
            "missing": to_json_number(missing),
        }
        for index, (q25, median, q75, mean, missing) in enumerate(rows.tolist())
    ]
