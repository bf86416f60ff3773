"""The section on the boundaries between neighboring clusters."""

import numpy as np

from covey.explain.explanation import ClusterExplanation
from covey.report.html import (
    Html,
    render_collapsed,
    render_interval,
    render_section,
    render_table,
    render_tag,
)
from covey.report.palette import GRAY, MAX_EXPANDED_CLUSTERS, Palette
from covey.selection.tendency.boundaries import MAX_GAP_RATIO
from covey.utils.formatting import format_count

_MAX_BOUNDARIES = 100


def render_boundaries(explanation: ClusterExplanation) -> Html | None:
    """List the boundaries, least separated first."""
    if not explanation.boundaries:
        return None
    palette, noun = Palette.from_explanation(explanation), explanation.run.noun
    ordered = sorted(
        explanation.boundaries, key=lambda entry: (entry.kind != "cut", -entry.density_ratio)
    )
    rows = [
        [
            *(
                palette.get_named_style(explanation, index).label
                for index in np.searchsorted(explanation.numbering.ids, boundary.clusters)
            ),
            render_tag("b", boundary.kind),
            render_tag(
                "span.track",
                render_interval("i", 0, boundary.density_ratio),
                style=f"--cluster-color:{GRAY}",
            ),
            f"{boundary.density_ratio:.0%}",
        ]
        for boundary in ordered[:_MAX_BOUNDARIES]
    ]
    headers = ["Between", "and", "Border", "", "density"]
    expanded, collapsed = rows[:MAX_EXPANDED_CLUSTERS], rows[MAX_EXPANDED_CLUSTERS:]
    return render_section(
        "Borders",
        f"How crowded it is where two neighboring {noun}s meet. 100% is what one continuous spread "
        f"of rows would give. A gap is under {MAX_GAP_RATIO:.0%}, and a dip is shallower. At a "
        "cut, any thinning could be chance."
        + f" These are the {len(rows)} weakest of {len(ordered):,}."
        * (len(rows) < len(ordered)),
        render_table("boundaries", headers, expanded, text_column_count=4),
        collapsed
        and render_collapsed(
            format_count(len(collapsed), "more border"),
            render_table("boundaries", headers, collapsed, text_column_count=4),
        ),
    )
