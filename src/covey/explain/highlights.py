"""One sentence per cluster on why it matters, from its own figures."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from covey.explain.column_titles import ColumnTitles
from covey.explain.feature_phrases import select_average
from covey.explain.outcomes import NOISE_INDEX, OVERALL_INDEX, Outcome, rank_amount
from covey.explain.pricing_format import format_spend_share
from covey.explain.profiles import CategoricalProfile, NumericProfile
from covey.explain.series_shapes import format_amplitude
from covey.explain.typical_titles import find_document_columns
from covey.explain.value_format import format_percentage
from covey.io.text_normalization import (
    FALSE_TOKENS,
    TRUE_TOKENS,
    has_any_word,
    normalize_label,
    tokenize_name,
)

if TYPE_CHECKING:
    from covey.explain.description import ClusterDescription
    from covey.explain.explanation import ClusterExplanation

_MAX_CLAUSES, _MAX_DESCRIBED_CLAUSES = 4, 2
_RATIO_TOLERANCE = 0.05  # Within which a ratio is called "twice" or "half".
_MIN_NOTABLE_RATIO, _MIN_SPEND_FRACTION = 1.15, 0.05
_MIN_AMOUNT = 10  # Smaller amounts, such as order counts, are clearer without a ratio.
_RATIO_WORDS = {2: "twice", 1 / 2: "half", 1 / 3: "a third of", 1 / 4: "a quarter of"}
_ENTITY_WORDS = frozenset(
    {"customer", "client", "user", "member", "patient", "employee", "student", "respondent"}
    | {"account", "household", "donor", "subscriber", "player", "store", "product", "participant"}
)
_OUTCOME_NOUNS = {
    **{"churned": "churn", "responded": "response", "converted": "conversion", "exited": "exit"},
    **{"renewed": "renewal", "survived": "survival", "defaulted": "default", "died": "death"},
    **{"cancelled": "cancellation", "purchased": "purchase", "readmitted": "readmission"},
}
_MAX_EXAMINED_IDS = 50_000


def build_highlights(explanation: ClusterExplanation) -> list[str]:
    """Return a sentence for each cluster, then one for noise, which is "" if there is none.

    An example is "28% of customers, 63% of spend, twice the response rate (30% against 15%)".
    """
    run, counts, description = explanation.run, explanation.counts, explanation.description
    noun = _find_row_noun(explanation)
    suffix = f" (weighted by {run.weight_column})" if run.weight_column else ""
    is_withheld = [
        *description.is_suppressed.tolist(),
        counts.noise_count < explanation.min_disclosed_size,
    ]
    sentences = []
    for index, fraction in enumerate(counts.weighted_fractions.tolist()):
        clauses = [f"{format_percentage(fraction)} of {noun}{suffix}"]
        if not is_withheld[index] and run.k > 1:
            clauses += _generate_outcome_clauses(
                explanation, index if index < run.k else NOISE_INDEX
            )
            if index < run.k and len(clauses) < 3 and not _has_described_outcome(explanation):
                clauses += filter(None, [_format_feature_clause(explanation, index)])
        sentences.append(", ".join(clauses[:_MAX_CLAUSES]))
    return sentences if counts.noise_count else [*sentences[:-1], ""]


def _has_described_outcome(explanation: ClusterExplanation) -> bool:
    return any("total" not in outcome.statistic for outcome in explanation.outcomes)


def _find_row_noun(explanation: ClusterExplanation) -> str:
    """Return what a row is, in the plural, if the heading of a unique id says so."""
    table = explanation.run.table
    if find_document_columns(explanation.description):
        return "documents"
    if rfm_spec := table.schema.rfm_spec:
        return _find_entity([rfm_spec.customer_column]) or "customers"
    names_by_type = defaultdict(list)
    for name, column in table.columns.items():
        names_by_type[column.column_type].append(name)
    ids = names_by_type["id"]
    # Beside a bare "ID", a date such as "customer_since" tells what is identified.
    is_bare = [tokenize_name(name) for name in ids] == [("id",)]
    if not (entity := _find_entity(names_by_type["date"] if is_bare else ids[:1])):
        return "rows"
    raw_table = table.get_raw_table()
    index = raw_table.names.index(ids[0])
    filled_count, distinct_count = raw_table.count_distinct_cells(index, _MAX_EXAMINED_IDS)
    return entity if filled_count == distinct_count else "rows"


def _find_entity(headings: list[str]) -> str:
    words = (word for heading in headings for word in tokenize_name(heading))
    return next((f"{word}s" for word in words if word in _ENTITY_WORDS), "")


def _generate_outcome_clauses(explanation: ClusterExplanation, index: int) -> Iterator[str]:
    titles, described_names = explanation.description.titles, explanation.run.config.table.describe
    totals = [outcome for outcome in explanation.outcomes if "total" in outcome.statistic]
    described = [outcome for outcome in explanation.outcomes if "total" not in outcome.statistic]
    summed_columns = set()
    for profile, statistic, values in totals:
        title = titles[profile.column]
        # Without an amount of money, the number of orders shows where the business is.
        is_volume = profile is totals[0].profile and has_any_word(title, "orders purchases")
        is_relevant = rank_amount(title) < 2 or is_volume or profile.column in described_names
        if np.isnan(values[index]) or not is_relevant:
            continue
        summed_columns.add(profile.column)
        title = title.removeprefix("total ")
        if statistic == "total":
            yield f"total {title} {titles.format_quantity(values[index], profile.column, 'number')}"
        else:
            yield f"{format_percentage(values[index])} of {title}"
    for outcome in [o for o in described if o.profile.column not in summed_columns][
        :_MAX_DESCRIBED_CLAUSES
    ]:
        if not np.isnan(outcome.values[index]).all():
            yield _format_described_clause(outcome, index, titles)


def _format_described_clause(outcome: Outcome, index: int, titles: ColumnTitles) -> str:
    profile, (value, overall) = outcome.profile, outcome.values[[index, OVERALL_INDEX]]
    if not isinstance(profile, CategoricalProfile):
        assert isinstance(profile, NumericProfile)
        return _format_average_clause(profile, outcome.statistic, value, overall, titles)
    title = titles[profile.column]
    if profile.is_binary:
        level = profile.positive_level_index
    else:  # The most over-represented level, by its term of the Kullback-Leibler divergence.
        level = int(np.argmax(value * np.log(value.clip(1e-12) / overall.clip(1e-12))))
    label = titles.get_level_label(profile.column, profile.levels[level])
    inside_text, overall_text = format_percentage(value[level]), format_percentage(overall[level])
    keys = {normalize_label(titles.get_level_label(profile.column, x)) for x in profile.levels}
    if normalize_label(label) not in TRUE_TOKENS or not keys <= TRUE_TOKENS | FALSE_TOKENS:
        subject = label if level in profile.pseudonyms else f"{title} {label}"
        return f"{inside_text} with {subject} ({overall_text} overall)"
    rate = _OUTCOME_NOUNS.get(title, title).removeprefix("is ").removeprefix("has ") + " rate"
    if multiple := _format_multiple(value[level], overall[level]):
        return f"{multiple} the {rate} ({inside_text} against {overall_text})"
    return f"{rate} {inside_text} ({overall_text} overall)"


def _format_average_clause(
    profile: NumericProfile, statistic: str, value: float, overall: float, titles: ColumnTitles
) -> str:
    column, title = profile.column, titles[profile.column]
    subject = f"{statistic} {'in ' * title.isdigit()}{title.removeprefix(statistic + ' ')}"
    value_text, overall_text = (
        titles.format_quantity(item, column, profile.column_type) for item in (value, overall)
    )
    if titles.get_title(column).is_count:
        noun = title.removesuffix("s") if value == 1 and " " not in title else title
        return f"a {statistic} of {value_text} {noun} ({overall_text} overall)"
    # A ratio means something only on a scale that starts at 0.
    is_amount = profile.is_additive and profile.quantiles[-1, 0] >= 0 and overall >= _MIN_AMOUNT
    if is_amount and (multiple := _format_multiple(value, overall)):
        return f"{multiple} the {subject} ({value_text} against {overall_text})"
    return f"{subject} of {value_text} ({overall_text} overall)"


def _format_multiple(value: float, overall: float) -> str:
    """Return "twice", "half" or "3.4 times", or "" if no such phrase is accurate and notable."""
    ratio = value / overall if overall > 0 else np.nan
    for target, word in _RATIO_WORDS.items():
        if abs(ratio / target - 1) <= _RATIO_TOLERANCE:
            return word
    if not ratio >= _MIN_NOTABLE_RATIO:
        return ""
    return (f"{ratio:.1f}".removesuffix(".0") if ratio < 10 else f"{ratio:,.0f}") + " times"


def _is_readable(description: ClusterDescription, name: str) -> bool:
    """Return whether `name` is a table's or a derived column, unlike a component of a vector."""
    derived_names = (derived.column.name for derived in description.derived_columns)
    return name in description.run.table.columns or name in derived_names


def _format_predicate(phrase: str, title: str, column_type: str) -> str:
    """Return `phrase` in the form that follows "90% of them"."""
    if phrase in (f"agree: {title}", f"disagree: {title}"):
        return f"{phrase.partition(':')[0]} with “{title}”"
    if phrase in (f"often: {title}", f"rarely: {title}"):
        return f"answer “{title}” with {'high' if phrase.startswith('often') else 'low'} frequency"
    if phrase.startswith(f"{title}: "):
        return f"with “{phrase.removeprefix(f'{title}: ')}” for {title}"
    if phrase.startswith("has "):
        return f"with {phrase.removeprefix('has ')}"
    is_noun = title in phrase and not re.match(r"not |\w{2,}[^e]ed\b", phrase)
    return f"with {phrase}" if is_noun or column_type == "multilabel" else phrase


def _format_feature_clause(explanation: ClusterExplanation, index: int) -> str:
    """Return the figure behind the cluster's leading term or feature, unless a total has it."""
    description = explanation.description
    if description.series_curves:
        return format_amplitude(description.series_curves, index)
    if description.key_terms.by_cluster[index]:
        term, fraction = description.key_terms.leading_terms[index]
        return f"{format_percentage(fraction)} of them mention “{term}”"
    purchases = explanation.top_purchases[index] if explanation.top_purchases else []
    # One product among thousands, at 0.4% of spend, is not why a cluster matters.
    if purchases := [item for item in purchases if item.fraction >= _MIN_SPEND_FRACTION]:
        purchase = max(purchases, key=lambda item: item.fraction - item.other_fraction)
        inside, outside = map(format_spend_share, (purchase.fraction, purchase.other_fraction))
        return f"{inside} of their spend on {purchase.label} ({outside} for the others)"
    summed_columns = {
        outcome.profile.column
        for outcome in explanation.outcomes
        if rank_amount(description.titles[outcome.profile.column]) < 2
    }
    for feature in description.distinguishing_features[index]:
        if feature.column in summed_columns or not _is_readable(description, feature.column):
            continue
        profile, title = (
            description.profile_by_column[feature.column],
            description.titles[feature.column],
        )
        if feature.fractions:
            inside, overall = map(format_percentage, feature.fractions)
            predicate = _format_predicate(feature.phrase, title, profile.column_type)
            return f"{inside} of them {predicate} ({overall} overall)"
        if isinstance(profile, NumericProfile) and profile.cycle:
            low, high = (
                description.titles.format_quantity(value, feature.column, profile.column_type)
                for value in profile.quantiles[index, [1, 3]]
            )
            return (
                f"{title} mostly {low}"
                if low == high
                else f"half with {title} from {low} to {high}"
            )
        if isinstance(profile, NumericProfile) and profile.column_type in ("number", "date"):
            statistic, values = select_average(profile, index) or ("median", profile.medians)
            value, overall = values[[index, -1]]
            return _format_average_clause(profile, statistic, value, overall, description.titles)
    return ""
