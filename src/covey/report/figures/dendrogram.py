"""A truncated dendrogram of a hierarchical fit, with its cut height."""

from collections import defaultdict

from covey.explain.explanation import ClusterExplanation
from covey.report import redaction
from covey.report.figures.base import (
    SECONDARY_COLOR,
    Chart,
    build_axis,
    build_horizontal_line,
    build_layout,
    build_scatter_trace,
    escape_label,
    round_significant,
)
from covey.report.palette import MAX_STYLED_CLUSTERS, Palette
from covey.utils.formatting import format_count

_DEFAULT_LEAF_COUNT = 40


def build_dendrogram_chart(explanation: ClusterExplanation) -> Chart | None:
    run = explanation.run
    tree = run.selection.fit.details.get("tree")
    if tree is None or tree.leaf_count < 2 or run.k > MAX_STYLED_CLUSTERS:
        return None
    matrix, leaf_count, palette = (
        tree.matrix,
        tree.leaf_count,
        Palette.from_explanation(explanation),
    )
    # Nodes with a lower index are drawn as leaves.
    first_drawn_merge = 2 * leaf_count - min(leaf_count, max(_DEFAULT_LEAF_COUNT, 2 * run.k))

    def get_size(node: int) -> int:
        return 1 if node < leaf_count else int(matrix[node - leaf_count, 3])

    def get_children(node: int) -> list[int]:
        return sorted(map(int, matrix[node - leaf_count, :2]), key=get_size, reverse=True)

    leaves: list[tuple[int, str]] = []
    segments: dict[int | None, list[tuple[float | None, float | None]]] = defaultdict(list)
    within_heights: list[float] = [0]
    between_heights: list[float] = []

    def draw_node(node: int) -> tuple[float, float, int | None]:
        """Return the node's x and y, and its cluster index if all its rows share one."""
        if node < first_drawn_merge:
            row = node
            while row >= leaf_count:
                row = get_children(row)[1]  # The smaller child reaches a row in O(log n) steps.
            text = (
                format_count(get_size(node), "row")
                if node >= leaf_count
                else f"row {redaction.format_row_number(explanation, row)}"
            )
            label = run.selection.fit.labels[row]  # An empty row keeps the color of its branch.
            leaves.append((int(explanation.numbering.label_to_index[label]), text))
            return len(leaves), 0, leaves[-1][0]
        height = round_significant([matrix[node - leaf_count, 2]])[0]
        child_positions = [draw_node(child) for child in get_children(node)]
        center = (child_positions[0][0] + child_positions[1][0]) / 2
        cluster_index = child_positions[0][2]
        cluster_index = cluster_index if cluster_index == child_positions[1][2] else None
        (between_heights if cluster_index is None else within_heights).append(height)
        for x, y, _ in child_positions:
            segments[cluster_index] += [(x, y), (x, height), (center, height), (None, None)]
        return center, height, cluster_index

    draw_node(2 * leaf_count - 2)
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": [x for x, _ in points],
            "y": [y for _, y in points],
            "line": {
                "color": SECONDARY_COLOR
                if cluster_index is None
                else palette.get_style(cluster_index).color,
                "width": 1.6,
            },
            "hoverinfo": "y",
            "showlegend": False,
        }
        for cluster_index, points in segments.items()
    ]
    ticks = {}
    for style in palette.cluster_styles:
        if leaf_indices := [
            index for index, leaf in enumerate(leaves) if leaf[0] == style.cluster_index
        ]:
            hover_texts = [escape_label(leaves[index][1]) for index in leaf_indices]
            traces.append(
                build_scatter_trace(
                    style,
                    [index + 1 for index in leaf_indices],
                    [0] * len(leaf_indices),
                    hover_texts,
                    size=8,
                )
            )
            ticks[sum(leaf_indices) / len(leaf_indices) + 1] = style.id_text
    cut_height = run.selection.fit.settings.get("height")
    if cut_height is None and between_heights:
        cut_height = (min(between_heights) + min(max(within_heights), *between_heights)) / 2
    truncation_text = f" Only the top {len(leaves)} branches are drawn." * (
        len(leaves) < leaf_count
    )
    return Chart(
        "The tree and its cut",
        "Branches join at the distance between them, so a long stem is a branch that stands apart. "
        f"The dashed line is the cut.{truncation_text}",
        traces,
        build_layout(
            380,
            build_axis(
                run.noun,
                tickvals=[*ticks],
                ticktext=[*ticks.values()],
                showgrid=False,
                tickangle=0,
            ),
            build_axis("distance"),
            shapes=[] if cut_height is None else [build_horizontal_line(float(cut_height), "cut")],
        ),
    )
