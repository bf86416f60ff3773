"""An alluvial diagram of how rows move between the clusters of successive candidates, as SVG."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from covey.explain.comparison_summary import CandidateSummary, FlowSummary
from covey.explain.value_format import format_percentage
from covey.report.html import Html, render_tag
from covey.report.palette import COLORS, GRAY

_WIDTH, _HEIGHT, _HEADING_HEIGHT, _NODE_WIDTH, _MIN_STEP = 1100, 440, 44, 62, 130
_MAX_GAP, _TOTAL_GAP, _MIN_LABEL_HEIGHT = 8, 90, 14
_MIN_RIBBON_SHARE = 0.001


@dataclass
class Node:
    """A cluster, or noise, in one column of the diagram."""

    title: str
    share: float
    color: str = GRAY
    top: float = 0


def layout_nodes(
    candidates: Sequence[CandidateSummary], flows: Sequence[FlowSummary], row_count: int
) -> list[dict[int, Node]]:
    """Return each candidate's nodes by cluster id, from top to bottom.

    A cluster is ordered by the mean position of its rows in the previous column, and takes the
    color of the cluster with which it shares the most rows, unless another shares more.
    """
    columns: list[dict[int, Node]] = []
    new_colors = count()
    for index, candidate in enumerate(candidates):
        nodes = {
            cluster["id"]: Node(f"{cluster['id']} · {cluster['name']}", cluster["share"] or 0)
            for cluster in candidate["groups"]
        }
        positions, inherited = defaultdict[int, float](float), dict[int, int]()
        counts = flows[index - 1]["counts"] if index else []
        for item in sorted(counts, key=lambda item: -(item["share"] or 0)):
            source, target = columns[-1].get(item["from"]), nodes.get(item["to"])
            if source and target and target.share:
                center = source.top + source.share * _HEIGHT / 2
                positions[item["to"]] += center * (item["share"] or 0) / target.share
                if item["to"] not in inherited and item["from"] not in {-1, *inherited.values()}:
                    inherited[item["to"]], target.color = item["from"], source.color
        for cluster_id, node in nodes.items():
            if cluster_id not in inherited:
                used = {other.color for other in nodes.values()}
                unused = [color for color in COLORS if color not in used]
                node.color = unused[0] if unused else COLORS[next(new_colors) % len(COLORS)]
        nodes = dict(sorted(nodes.items(), key=lambda pair: positions[pair[0]]))
        if candidate["noise"]:
            nodes[-1] = Node("noise", candidate["noise"] / row_count)
        top, gap = float(_HEADING_HEIGHT), min(_MAX_GAP, _TOTAL_GAP / max(len(nodes), 1))
        for node in nodes.values():
            node.top, top = top, top + node.share * _HEIGHT + gap
        columns.append(nodes)
    return columns


def render_flow_diagram(
    candidates: Sequence[CandidateSummary],
    flows: Sequence[FlowSummary],
    columns: Sequence[dict[int, Node]],
) -> Html:
    """Render `columns`, the result of `layout_nodes`, with a ribbon for each of the flows."""
    step = max(_MIN_STEP, (_WIDTH - _NODE_WIDTH) / len(flows))
    shapes = [
        _render_ribbons(flow, columns[index], columns[index + 1], index * step, step)
        for index, flow in enumerate(flows)
    ]
    for index, (candidate, nodes) in enumerate(zip(candidates, columns, strict=True)):
        left = index * step
        center = f"{left + _NODE_WIDTH / 2:.1f}"
        heading = render_tag("text.heading", f"k = {candidate['k']}", x=center, y=16)
        shapes.append([heading, render_tag("text.method", candidate["method"], x=center, y=33)])
        shapes += [_render_node(cluster_id, node, left) for cluster_id, node in nodes.items()]
    width = len(flows) * step + _NODE_WIDTH
    height = max(node.top + node.share * _HEIGHT for nodes in columns for node in nodes.values())
    return render_tag(
        "svg.flow",
        shapes,
        viewBox=f"-10 0 {width + 20:.0f} {height + 2:.0f}",
        style=f"min-width:{0.6 * width:.0f}px",
        role="img",
        aria_label="How rows move between the clusters of successive candidates",
    )


def _render_node(cluster_id: int, node: Node, left: float) -> list[Html]:
    height, share = node.share * _HEIGHT, format_percentage(node.share)
    rectangle = render_tag(
        "rect",
        render_tag("title", f"{node.title}: {share}"),
        x=f"{left:.1f}",
        y=f"{node.top:.1f}",
        width=_NODE_WIDTH,
        height=f"{max(height, 1):.1f}",
        fill=node.color,
    )
    text = share if cluster_id < 0 else f"{cluster_id} · {share}"
    x, y = f"{left + _NODE_WIDTH / 2:.1f}", f"{node.top + height / 2 + 4:.1f}"
    return [rectangle, *[render_tag("text.share", text, x=x, y=y)] * (height >= _MIN_LABEL_HEIGHT)]


def _render_ribbons(
    flow: FlowSummary, sources: dict[int, Node], targets: dict[int, Node], left: float, step: float
) -> list[Html]:
    source_tops = {cluster_id: node.top for cluster_id, node in sources.items()}
    target_tops = {cluster_id: node.top for cluster_id, node in targets.items()}
    start, stop = left + _NODE_WIDTH, left + step
    middle, ribbons = (start + stop) / 2, []
    for item in sorted(
        flow["counts"], key=lambda item: (sources[item["from"]].top, targets[item["to"]].top)
    ):
        share, source, target = item["share"] or 0, sources[item["from"]], targets[item["to"]]
        y0, y1, height = source_tops[item["from"]], target_tops[item["to"]], share * _HEIGHT
        source_tops[item["from"]] += height
        target_tops[item["to"]] += height
        if share < _MIN_RIBBON_SHARE:
            continue
        path = (
            f"M{start:.1f} {y0:.1f}C{middle:.1f} {y0:.1f} {middle:.1f} {y1:.1f} {stop:.1f} {y1:.1f}"
            f"v{height:.1f}C{middle:.1f} {y1 + height:.1f} {middle:.1f} {y0 + height:.1f} "
            f"{start:.1f} {y0 + height:.1f}z"
        )
        title = f"{format_percentage(share)} of the rows: {source.title} → {target.title}"
        ribbons.append(render_tag("path", render_tag("title", title), d=path, fill=target.color))
    return ribbons
