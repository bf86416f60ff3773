"""The entries of summary.json on what each cluster buys and pays."""

from typing import TYPE_CHECKING

from covey.explain.elasticity import Elasticity
from covey.explain.pricing import Pricing
from covey.explain.summary_schema import PricingSummary, PurchaseSummary

if TYPE_CHECKING:
    from covey.explain.explanation import ClusterExplanation

_ASSOCIATION_NOTE = "An association between price and units per purchase, not a causal effect."


def summarize_purchases(explanation: ClusterExplanation, index: int) -> PurchaseSummary:
    """Return the entries of the cluster at `index`. An unknown number is NaN."""
    summary = PurchaseSummary()
    if (top_purchases := explanation.top_purchases) is not None:
        summary["buys_more"] = [
            {
                "column": item.column,
                "label": item.label,
                "share": item.fraction,
                "others_share": item.other_fraction,
                "buyers": item.buyer_fraction,
            }
            for item in top_purchases[index]
        ]
    if pricing := explanation.pricing:
        summary["pricing"] = _summarize_pricing(pricing, index)
    return summary


def _summarize_pricing(pricing: Pricing, index: int) -> PricingSummary:
    result = pricing.elasticities[index]
    elasticity = result if isinstance(result, Elasticity) else None
    return {
        "revenue": pricing.revenue[index],
        "revenue_share": pricing.revenue_fractions[index],
        "profit": pricing.profit[index],
        "margin": pricing.margins[index],
        "price_index": pricing.price_indices[index],
        "discount_share": pricing.discount_fractions[index],
        "elasticity": elasticity.estimate if elasticity else None,
        "elasticity_interval": list(elasticity.interval) if elasticity else None,
        "elasticity_purchases": elasticity.line_count if elasticity else None,
        "elasticity_note": (
            _ASSOCIATION_NOTE
            if isinstance(result, Elasticity)
            else f"No figure, as {result.value}."
        ),
        "sampled": pricing.is_sampled,
    }
