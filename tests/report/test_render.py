import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import covey
from covey.report.render import render_report


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text_nodes, self.figures = [], [], []
        self.feed(html)
        self.text = " ".join(self.text_nodes)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self.text_nodes.append(data)
        elif self.tags[-1][1].get("type") == "application/json":
            self.figures.append(json.loads(data, parse_constant=pytest.fail))


def parse_report(result):
    return Page(render_report(result.explanation))


def test_overview_shows_verdict_clusters_and_outcomes():
    rng, is_high_spender = np.random.default_rng(0), np.arange(200) < 50
    spend = np.where(is_high_spender, 900, 100) + rng.normal(0, 5, 200)
    churned = np.where(~is_high_spender & (np.arange(200) % 5 < 2), "yes", "no")
    data = {
        "spend": spend,
        "age": np.where(is_high_spender, 60, 30) + rng.normal(size=200),
        "churned": churned,
    }
    result = covey.cluster(data, describe=["churned"])
    text = parse_report(result).text
    overview = text[: text.index("At a glance")]
    assert "2 distinct groups" in overview
    assert re.search(f"{result.names[0]} 75% 150 rows .* 40% 25% 1 {result.names[1]}", overview)
    assert re.search(f"{result.names[1]} 25% 50 rows .* 0% 75% All rows", overview)
    assert "covey cluster FILE --describe churned" in " ".join(text.split())


def test_overview_says_slices_for_verdict_none():
    result = covey.cluster(np.random.default_rng(0).normal(size=(300, 3)), k=3, method="kmeans")
    page = Page(result._repr_html_())
    assert "No natural groups: 3 slices" in page.text
    assert "Slice" in page.text_nodes and "Group" not in page.text_nodes
    assert "script" not in dict(page.tags)


@pytest.mark.parametrize(
    ("row_count", "column_count", "options", "expected"),
    [
        (1, 3, {"k": 1, "scale": False}, "1 row"),
        (150, 3, {"k": 1}, "One group"),
        (150, 1, {"k": 2, "method": "kmeans"}, "height means nothing"),
        (150, 2, {"k": 12, "method": "average"}, "The tree and its cut"),
        (150, 3, {"k": 50, "method": "kmeans", "reveal_rows": True}, "Each stripe is a group"),
        (150, 3, {"k": 150, "method": "ward"}, "smaller slices (100)"),
        (150, 3, {"method": "dbscan"}, "Distance to the neighbours"),
        (150, 3, {"method": "dbscan", "eps": 1e-6}, "in no group (noise)"),
        (40, 400, {"k": 3, "method": "kmeans", "metric": "correlation"}, "40 of 400 columns"),
    ],
)
def test_report_renders_for_edge_case_runs(blobs, row_count, column_count, options, expected):
    page = parse_report(covey.cluster(blobs(row_count, column_count), **options))
    assert expected in page.text
    assert not re.search(r"\b(nan|None|inf)\b", page.text + str([a for _, a in page.tags]))


def test_outlier_section_names_pooled_clusters(blobs):
    result = covey.cluster(blobs(), k=70, method="ward")
    text = parse_report(result).text
    text = text[text.rindex("Unusual rows") :]
    labels = [result.labels[outlier["row"]] for outlier in result.summary()["unusual_rows"]]
    assert max(labels) >= 50 and all(result.names[label] in text for label in labels)


def test_scatter_plots_categorical_data_with_missing_values():
    answers = np.random.default_rng(0).choice(["for", "against", ""], (3, 4))[np.arange(90) % 3]
    data = {f"vote {index}": values for index, values in enumerate(answers.T)} | {
        "kind": ["a", "b"] * 45
    }
    page = parse_report(covey.cluster(data, k=2, method="kmeans"))
    assert "shaken" in page.text
    assert sum(len(trace["x"]) for trace in page.figures[0]["data"]) == 90


def test_overview_lists_top_levels_of_described_column():
    is_sick = np.arange(200) < 50
    diagnosis = np.where(is_sick, np.repeat(["well", "cough", "fever"], [20, 15, 165]), "well")
    data = {"x": 9 * is_sick + np.random.default_rng(0).normal(size=200), "finding": diagnosis}
    text = parse_report(covey.cluster(data, 2, "kmeans", describe=["finding"])).text
    assert "well 40% cough 30% fever 30%" in " ".join(text.split())


def test_report_escapes_names_and_levels(full_result, injection_text):
    page = parse_report(full_result)
    assert injection_text in page.text_nodes
    assert "img" not in dict(page.tags) and "img" not in dict(Page(full_result._repr_html_()).tags)
    assert len(page.figures) == 5
    assert not re.search("<img|</script|%{x}&", json.dumps(page.figures))


def test_report_size_is_bounded(blobs):
    html = render_report(covey.cluster(blobs(60_000), k=3, method="kmeans").explanation)
    assert len(html.encode()) < 5_500_000
    assert "from a sample of" in html


def test_report_avoids_slow_imports(tmp_path):
    code = (
        "import sys, numpy, covey;"
        "covey.cluster(numpy.random.default_rng(0).random((99, 3)), 2, 'kmeans').report('r.html');"
        "print({'plotly', 'sklearn', 'scipy.stats'} & set(sys.modules))"
    ).replace("'r.html'", repr(str(tmp_path / "r.html")))
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
