import io
import re

import numpy as np
import pytest
from rich.console import Console
from typer.testing import CliRunner

import covey
from covey.cli.learn import app
from covey.cli.trace_output import print_trace, validate_traceable_method
from covey.distances.metric import build_space
from covey.errors import InputError
from covey.learn import traces
from covey.methods.hierarchical.agglomerative import build_dendrogram


def parse_table(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def run_steps_command(arguments):
    invoke = CliRunner(env={"COLUMNS": "200"}).invoke
    return invoke(app, ["steps", *arguments.split()], catch_exceptions=False).output


def render_trace(data, **options):
    console = Console(file=io.StringIO(), width=200)
    print_trace(covey.cluster(data, **options), console)
    return console.file.getvalue()


def test_kmeans_trace_matches_textbook_and_reports_lower_cost():
    text = run_steps_command("2 4 6 20 22 24 40 44 --start 2,4,6")
    assert [row[2:] for row in parse_table(text) if row[0].isdigit()] == [
        ["2, 4, 26", "976", "yes"],
        ["2, 5, 30", "498", "yes"],
        ["2, 5, 30", "498", "no"],
    ]
    assert "24 instead of 498" in text
    assert "no better" in run_steps_command("2 4 6 20 22 24 40 44 --start 4,22,42")


def test_arguments_accept_negative_numbers_and_points():
    assert ["1", "{-4, -2}, {10}", "-3, 10", "2", "yes"] in parse_table(
        run_steps_command("-4 -2 10 --start -1,5")
    )
    assert ["1", "{(-1, -2), (3, 4)}", "(1, 1)", "26", "yes"] in parse_table(
        run_steps_command("-1,-2 3,4 --start 0,0")
    )
    assert run_steps_command("1 5 9 30 31 -k 2 --seed 3") == run_steps_command(
        "1,5,9,30,31 -k 2 --seed 3"
    )


def test_empty_cluster_takes_farthest_row():
    rows = [
        row for row in parse_table(run_steps_command("0 1 10 --start 0,99")) if row[0].isdigit()
    ]
    assert rows == [
        ["1", "{0, 1}, {10}", "0.5, 10", "0.5", "yes*"],
        ["2", "{0, 1}, {10}", "0.5, 10", "0.5", "no"],
    ]


def test_merge_trace_shows_distance_matrices():
    text = run_steps_command("2 4 7 20 --method average")
    assert "Merge 2 joins {2, 4} with 7 at distance 4." in text
    assert ["7", "*4"] in parse_table(text) and ["20", "17", "13"] in parse_table(text)
    assert "at distance 7." in run_steps_command("0,0 3,4 --method single --metric manhattan")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("linkage", traces.LINKAGE_DESCRIPTIONS)
def test_distance_matrix_minimum_is_next_merge(linkage, weighted):
    rng = np.random.default_rng(1)
    space, weights = build_space(rng.normal(size=(9, 3))), rng.integers(1, 4, 9) * 1.0
    weights = weights if weighted else None
    dendrogram = build_dendrogram(space, linkage, weights)
    for merge_index, (left, right, height, _) in enumerate(dendrogram.matrix):
        nodes = traces.get_active_nodes(dendrogram, merge_index)
        distances = traces.compute_linkage_distances(space, dendrogram, linkage, nodes, weights)
        assert distances[nodes.index(left), nodes.index(right)] == pytest.approx(height)
        assert distances[np.triu_indices(len(nodes), 1)].min() == pytest.approx(height)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("1 two -k 1", "Write numbers"),
        ("1 nan -k 1", "Write numbers"),
        ("1 2,3 -k 1", "Write numbers"),
        ("1 2", "needs initial centers"),
        ("1 1 2 --start 1,2,3", "distinct points"),
        ("1 2 3 --start 1,2 -k 3", "Omit -k"),
        ("1,2 3,4 --start 1;2", "1 coordinates per center, expected 2"),
        ("1 2 --method ward -k 2", "neither --start nor -k"),
        ("1 2 --method ward --metric manhattan", "cannot use"),
        ("1 2 --method dbscan", "no steps"),
    ],
)
def test_invalid_argument_error_names_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        run_steps_command(arguments)


def test_traceable_method_resolves_aliases_and_rejects_auto():
    assert (
        validate_traceable_method("K-Means") == "kmeans"
        and validate_traceable_method("hierarchical") == "ward"
    )
    with pytest.raises(InputError, match="no steps"):
        validate_traceable_method("auto")


def test_file_trace_shows_centers_in_original_units(tmp_path):
    rows = "20,1000.5,a\n22,1200.5,a\n25,1100.5,a\n60,9000.5,b\n62,9100.5,b\n67,9500.5,b\n"
    (path := tmp_path / "people.csv").write_text("age,pay,plan\n" + rows)
    text = render_trace(path, method="kmeans", k=2, trace=True)
    assert "scaled" in text and "(22.333, 1100.5, a)" in text and "(63, 9200.5, b)" in text


def test_trace_is_shown_for_selected_k():
    assert "total squared" in render_trace(
        np.array([2.0, 4, 6, 20, 22, 24]), method="kmeans", trace=True
    )


def test_long_trace_is_truncated():
    text = render_trace(
        np.random.default_rng(0).normal(size=(400, 2)), method="ward", k=2, scale=False
    )
    assert "299 not shown" in text and "scaled" not in text
    assert [row[-1] for row in parse_table(text) if row[0] in ("1", "399")] == ["399", "1"]
