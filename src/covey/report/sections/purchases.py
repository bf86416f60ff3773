"""The sections on what each cluster of customers buys, and what it pays."""

from itertools import groupby

from covey.explain.explanation import ClusterExplanation
from covey.explain.pricing_format import (
    format_elasticity_notes,
    format_pricing_columns,
    format_spend_share,
)
from covey.explain.purchase_summary import summarize_purchases
from covey.explain.top_purchases import TopPurchase
from covey.explain.value_format import format_percentage
from covey.report.html import Html, render_interval, render_section, render_table, render_tag
from covey.report.palette import GRAY, ClusterStyle, Palette
from covey.table.transactions.totals import DISCOUNT_THRESHOLD


def render_top_purchases(explanation: ClusterExplanation) -> Html | None:
    if (top_purchases := explanation.top_purchases) is None or explanation.run.k < 2:
        return None
    run, styles = explanation.run, Palette.from_explanation(explanation).disclosed_styles
    scales: dict[str, float] = {}
    for style in styles:
        for item in top_purchases[style.cluster_index]:
            scales[item.column] = max(scales.get(item.column, 0), item.fraction)
    spec = run.table.schema.rfm_spec
    measure = "spend" if spec and spec.has_spend else "purchases"
    cards = [_render_card(style, top_purchases[style.cluster_index], scales) for style in styles]
    return render_section(
        "What they buy",
        f"Where each {run.noun} puts a larger share of its {measure} than the other customers do, "
        f"whose share is the grey bar. “Buyers” is the share of the {run.noun} that bought it. "
        "Differences that chance or a few customers could explain are left out.",
        render_tag("div.cards.two-column", cards),
    )


def _render_card(style: ClusterStyle, items: list[TopPurchase], scales: dict[str, float]) -> Html:
    def render_bar(fraction: float, css: str) -> Html:
        return render_tag("span.track", render_interval("i", 0, fraction), style=css)

    tables = []
    for column, column_items in groupby(items, lambda item: item.column):
        rows = [
            [
                item.label,
                [
                    render_bar(item.fraction / scales[column], style.css),
                    render_bar(item.other_fraction / scales[column], f"--cluster-color:{GRAY}"),
                ],
                render_tag("b", format_spend_share(item.fraction)),
                format_spend_share(item.other_fraction),
                format_percentage(item.buyer_fraction),
            ]
            for item in column_items
        ]
        headers = [column, "", "share", "others", "buyers"]
        tables.append(render_table("purchases", headers, rows, text_column_count=2))
    return render_tag(
        "article.card",
        render_tag("h3", style.label),
        tables or render_tag("p.note", "Nothing in particular."),
    )


def render_pricing(explanation: ClusterExplanation) -> Html | None:
    if (pricing := explanation.pricing) is None:
        return None
    run, styles = explanation.run, Palette.from_explanation(explanation).disclosed_styles
    pricings = {
        int(style.id_text): summarize_purchases(explanation, style.cluster_index)["pricing"]
        for style in styles
    }
    if not (columns := format_pricing_columns(pricings)):
        return None
    spec = run.table.schema.rfm_spec
    discount_rule = (
        f"with a {spec.discount_column}"
        if spec and spec.discount_column
        else f"at more than {1 - DISCOUNT_THRESHOLD:.0%} below the usual price"
    )
    definitions = {
        "revenue": "Revenue is net of returns.",
        "margin": "Margin is profit over revenue.",
        "price against usual": "A product's usual price is the median that was paid for it.",
        "on discount": f"“On discount” is the share of spend {discount_rule}.",
    }
    sentences = [text for title, text in definitions.items() if title in columns]
    if run.weight_column:
        sentences.append(f"All but the elasticities are weighted by {run.weight_column}.")
    notes = format_elasticity_notes(pricings, run.noun) if "price against usual" in columns else []
    if pricing.is_sampled:
        notes.append("Usual prices and elasticities may rest on a random sample of the customers.")
    rows = zip((style.label for style in styles), *columns.values(), strict=True)
    table = render_table("pricing", [run.noun.title(), *columns], rows)
    return render_section(
        "Pricing",
        " ".join(sentences),
        render_tag("div.scrolling", table),
        (render_tag("p.note", note) for note in notes),
    )
