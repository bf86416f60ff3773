"""Terminal output of k-means iterations and agglomerative merges."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console

import covey
from covey.cli.summary_output import escape_text, print_table
from covey.compute.arrays import Floats, Ints
from covey.distances.metric import Metric, MetricSpace, build_space
from covey.errors import InputError
from covey.explain.clustering_run import ClusteringRun
from covey.explain.run_config import parse_centers
from covey.explain.value_format import format_date
from covey.learn import traces
from covey.learn.formatting import format_point, format_precise_number, format_set
from covey.methods.hierarchical.agglomerative import LINKAGES, build_dendrogram
from covey.methods.hierarchical.dendrogram import Dendrogram
from covey.methods.kmeans.lloyd import LloydIteration
from covey.methods.kmeans.predict import get_points
from covey.methods.registry import get_method
from covey.table.schema import Column
from covey.utils.formatting import format_count, format_list

if TYPE_CHECKING:
    from covey.workflow.result import Clustering

_MAX_DETAILED_ROWS = 12  # Up to this size, cluster members and distance matrices are shown.
_MAX_ITERATIONS, _MAX_MERGES, _MAX_CENTERS, _MAX_COLUMNS = 30, 100, 10, 6


def validate_traceable_method(name: str) -> str:
    """Return the canonical method name, or raise `InputError` if the method has no trace."""
    traceable_methods = ("kmeans", *LINKAGES)
    if name.lower() == "auto" or (canonical_name := get_method(name).name) not in traceable_methods:
        raise InputError(
            f"{name} has no steps to show. --method must be one of {', '.join(traceable_methods)}."
        )
    return canonical_name


def cluster_with_trace(file: str, options: dict[str, Any], to_stderr: bool) -> Clustering:
    """Cluster `file`, print the trace, and return the result."""
    # A dendrogram already records its merges.
    is_traced = validate_traceable_method(options.get("method", "auto")) == "kmeans"
    result = covey.cluster(file, **options, trace=is_traced or None)
    print_trace(result, Console(highlight=False, stderr=to_stderr))
    return result


def print_trace(result: Clustering, console: Console) -> None:
    """Print the iterations or merges of `result`, with centers in the table's original units."""
    run = result.explanation.run
    request, details = run.request, run.selection.fit.details
    used_columns = [
        column
        for column in run.table.columns.values()
        if run.prepared.column_usage[column.name].used
    ]
    if run.config.table.scale and request.metric == "euclidean":
        console.print("Distances are on scaled columns. For the numbers as they are: --no-scale.")
    if validate_traceable_method(result.method) != "kmeans":
        space, get_row_name = (
            build_space(run.features, request.metric),
            _make_row_namer(run),
        )
        _print_merges(console, space, details["tree"], result.method, get_row_name, request.weights)
        return
    points = get_points(run.features, Metric(request.metric))
    shown_columns = [column for column in used_columns if column.data is not None][:_MAX_COLUMNS]

    def format_center_of_rows(rows: Ints) -> str:
        cells = [_format_column_center(column, rows, request.weights) for column in shown_columns]
        return cells[0] if len(cells) == 1 else f"({', '.join(cells)})" if cells else "text"

    if start_option := run.config.options.get("start"):
        start_texts = [format_point(center) for center in parse_centers(start_option)]
    else:  # k-means++ centers are rows, so each is shown in original units.
        initial_centers = details["initial_centers"][: _MAX_CENTERS + 1]
        start_texts = [
            format_center_of_rows(
                np.array([traces.compute_squared_distances(points, center).argmin()])
            )
            for center in initial_centers
        ]
    if shown_columns:
        columns = format_list(
            [column.name for column in used_columns if column.data is not None], _MAX_COLUMNS
        )
        console.print(
            escape_text(f"A centre is shown as its group's mean, in the units of {columns}.")
        )
    if len(run.features.level_counts):
        console.print("A category is shown as the group's most common one.")

    def format_center(iteration: LloydIteration, cluster: int) -> str:
        rows = np.flatnonzero(iteration.labels == cluster)
        return format_center_of_rows(rows) if len(rows) else "none"

    get_row_name = _make_row_namer(run)
    _print_iterations(console, points, start_texts, details["trace"], format_center, get_row_name)
    if request.metric == "euclidean":
        _print_cost_comparison(console, points, request.weights, details["trace"][-1])


def print_points_trace(
    console: Console, points: Floats, method: str, initial_centers: Floats | None, metric: str
) -> None:
    """Print k-means from `initial_centers`, or the linkage `method` if that is None."""
    names = [format_point(point) for point in points]
    if initial_centers is None:
        space = build_space(points, metric)
        _print_merges(
            console, space, build_dendrogram(space, method), method, names.__getitem__, None
        )
        return
    trace, start_texts = (
        traces.trace_kmeans(points, initial_centers),
        [format_point(center) for center in initial_centers],
    )

    def format_center(iteration: LloydIteration, cluster: int) -> str:
        return format_point(iteration.centres[cluster])

    _print_iterations(console, points, start_texts, trace, format_center, names.__getitem__)
    _print_cost_comparison(console, points, None, trace[-1])


def _print_iterations(
    console: Console,
    points: Floats,
    start_texts: list[str],
    trace: Sequence[LloydIteration],
    format_center: Callable[[LloydIteration, int], str],
    get_row_name: Callable[[int], str],
) -> None:
    k = len(trace[0].centres)
    clusters, separator = range(min(k, _MAX_CENTERS)), ", " if points.shape[1] == 1 else "\n"
    overflow = [f"and {k - _MAX_CENTERS:,} more"] * (k > _MAX_CENTERS)

    def build_row(index: int) -> list[str]:
        iteration = trace[index]
        members = [np.flatnonzero(iteration.labels == cluster).tolist() for cluster in clusters]
        texts = [
            format_set(map(get_row_name, rows))
            if len(points) <= _MAX_DETAILED_ROWS
            else format_count(len(rows), "row")
            for rows in members
        ]
        centers = separator.join(
            [*(format_center(iteration, cluster) for cluster in clusters), *overflow]
        )
        empty_count = len(traces.find_empty_clusters(iteration.nearest, k))
        changed = "no" if not iteration.changed else "yes*" if empty_count else "yes"
        return [
            str(index + 1),
            separator.join(texts),
            centers,
            format_precise_number(iteration.cost),
            changed,
        ]

    rows = [["start", "", separator.join([*start_texts[:_MAX_CENTERS], *overflow])]]
    rows += _build_truncated_rows(len(trace), _MAX_ITERATIONS, build_row)
    headers = ["round", "groups", "centres", "total squared\ndistance", "changed"]
    print_table(console, headers, rows, text_column=1)
    if any(row[-1] == "yes*" for row in rows):
        console.print("* A centre that drew no row took the one farthest from its own centre.")


def _print_cost_comparison(
    console: Console, points: Floats, weights: Floats | None, last_iteration: LloydIteration
) -> None:
    if (
        best_cost := traces.find_lower_cost(
            points, len(last_iteration.centres), last_iteration.cost, weights
        )
    ) is None:
        console.print("Covey's own search finds no better grouping.\n")
    else:
        console.print(
            f"A better start reaches {format_precise_number(best_cost)} "
            f"instead of {format_precise_number(last_iteration.cost)}: "
            "k-means stops when no round helps, which need not be at the best grouping.\n"
        )


def _print_merges(
    console: Console,
    space: MetricSpace,
    dendrogram: Dendrogram,
    linkage: str,
    get_row_name: Callable[[int], str],
    weights: Floats | None,
) -> None:
    is_detailed = dendrogram.leaf_count <= _MAX_DETAILED_ROWS
    members = traces.get_node_members(dendrogram) if is_detailed else []

    def format_node(node: int) -> str:
        if node < dendrogram.leaf_count:
            return get_row_name(node)
        if is_detailed:
            return format_set(map(get_row_name, sorted(members[node])))
        merge_index = node - dendrogram.leaf_count
        return f"merge {merge_index + 1} ({dendrogram.matrix[merge_index, 3]:,.0f} rows)"

    def build_row(index: int) -> list[str]:
        children = sorted(
            dendrogram.matrix[index, :2].astype(int),
            key=lambda node: min(members[node]) if is_detailed else node,
        )
        joined = " with ".join(map(format_node, children))
        return [
            str(index + 1),
            joined,
            format_precise_number(dendrogram.matrix[index, 2]),
            f"{dendrogram.leaf_count - index - 1:,}",
        ]

    if description := traces.LINKAGE_DESCRIPTIONS.get(linkage):
        console.print(f"Under {linkage} linkage, the distance between two groups is {description}.")
    if not (
        is_detailed
        and description
        and dendrogram.leaf_count > 1
        and (weights is None or weights.all())
    ):
        rows = _build_truncated_rows(dendrogram.leaf_count - 1, _MAX_MERGES, build_row)
        print_table(console, ["merge", "joins", "at distance", "groups left"], rows, text_column=1)
        return
    console.print("\nAt the start, each row is a group. A star marks the pair that merges next.")
    for index in range(dendrogram.leaf_count - 1):
        nodes = traces.get_active_nodes(dendrogram, index)
        distances = traces.compute_linkage_distances(space, dendrogram, linkage, nodes, weights)
        cells = [
            [format_precise_number(value) for value in line[:i]] for i, line in enumerate(distances)
        ]
        column_index, row_index = sorted(nodes.index(node) for node in dendrogram.matrix[index, :2])
        cells[row_index][column_index] = "*" + cells[row_index][column_index]
        names = [format_node(node) for node in nodes]
        rows = [[name, *line] for name, line in zip(names, cells, strict=True)]
        print_table(console, ["", *names[:-1]], rows[1:], text_column=0)
        number, joined, height, _ = build_row(index)
        console.print(escape_text(f"Merge {number} joins {joined} at distance {height}.", "bold"))
    console.print()


def _build_truncated_rows(
    count: int, max_rows: int, build_row: Callable[[int], list[str]]
) -> list[list[str]]:
    """Build `count` table rows, and elide the middle ones beyond `max_rows`."""
    if count <= max_rows:
        return [build_row(index) for index in range(count)]
    head, tail = range(max_rows // 2), range(count - max_rows // 2, count)
    return [
        *map(build_row, head),
        ["...", f"{count - max_rows:,} not shown"],
        *map(build_row, tail),
    ]


def _make_row_namer(run: ClusteringRun) -> Callable[[int], str]:
    """Return a function that names a row: by its id in a small table, else by its number."""
    if len(run.table) <= _MAX_DETAILED_ROWS:
        columns = run.table.columns.values()
        for column in columns:
            if column.column_type == "id" or len(columns) == 1:
                return column.get_texts().__getitem__
    return lambda row: f"row {row + 1}"


def _format_column_center(column: Column, rows: Ints, weights: Floats | None) -> str:
    """Format the weighted mean of `rows` in `column`, or the mode of a categorical column."""
    values = column.values[rows]
    row_weights = np.ones(len(rows)) if weights is None else weights[rows]
    is_valid = (row_weights > 0) & (values >= 0 if column.levels else ~np.isnan(values))
    if not is_valid.any():
        return "missing"
    if column.levels:
        return column.levels[np.bincount(values[is_valid], row_weights[is_valid]).argmax()]
    mean = float(np.average(values[is_valid], weights=row_weights[is_valid]))
    return format_date(mean) if column.column_type == "date" else format_precise_number(mean)
