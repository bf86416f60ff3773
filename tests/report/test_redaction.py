"""Sensitive values in a table must not appear in its report."""

import csv

import numpy as np
import pytest

import covey
from covey.explain.disclosure import redact_diagnostics
from covey.report.render import render_report
from covey.table.load import load_table
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

ROW_COUNT = 300


def render_page(result):
    """Render the report without its scripts."""
    return render_report(result.explanation).split("\n<script>")[0]


def test_report_omits_personal_data(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(ROW_COUNT) % 2
    latitudes = (48.5 + labels + rng.normal(0, 0.1, ROW_COUNT)).round(5)
    latitudes[latitudes > 49.6] = 49.61237  # A repeated maximum, which a diagnostic would quote.
    sensitive_columns = {
        "customer_id": [f"ZQ{70_000 + index}" for index in range(ROW_COUNT)],
        "name": [
            f"Zelda Quill{chr(97 + index % 26)}{chr(97 + index // 26)}"
            for index in range(ROW_COUNT)
        ],
        "email": [f"zq{index}@example.org" for index in range(ROW_COUNT)],
        "phone": [f"+44 7700 9{index:05}" for index in range(ROW_COUNT)],
        "comment": [f"Asked us to ring about zanzibar case {index}" for index in range(ROW_COUNT)],
        "latitude": [f"{value:.5f}" for value in latitudes],
        "longitude": [f"{value:.5f}" for value in 11.3 + labels + rng.normal(0, 0.1, ROW_COUNT)],
        "born": [
            str(np.datetime64("1961-03-17") + np.timedelta64(37 * index, "D"))
            for index in range(ROW_COUNT)
        ],
        "ward": ["Oncology West", "Maternity East", "Renal North"] * (ROW_COUNT // 3),
    }
    spend = (100 + 400 * labels + rng.normal(0, 9, ROW_COUNT)).round()
    spend[7] = 90_000  # Makes the row with the rare level a listed outlier.
    plans = [
        "Platinumzed" if index == 7 else ("basic", "plus")[label]
        for index, label in enumerate(labels)
    ]
    table = sensitive_columns | {
        "spend": spend,
        "visits": 5 + 9 * labels + rng.poisson(3, ROW_COUNT),
        "plan": plans,
    }
    with (path := tmp_path / "people.csv").open("w", newline="") as file:
        lines = [["Exported by Zachary Quince"], [*table], *zip(*table.values(), strict=True)]
        csv.writer(file).writerows([*lines, [], ["Checked by Zoe Quarry"]])

    page = render_page(covey.cluster(path, k=2, method="ward", ignore=["ward"]))
    assert all(text in page for text in ("On the map", "higher than usual", "1 title row"))
    assert "90,000" not in page and "90000" not in page
    assert "looks like a cap" in page and "customer_id" in page
    dates = sensitive_columns.pop("born")
    sensitive_values = [
        cell for cells in sensitive_columns.values() for cell in cells if not cell.endswith("00")
    ]
    sensitive_values += ["Platinumzed", "zanzibar", "Zachary", "Zoe", str(tmp_path)]
    assert [cell for cell in sensitive_values if cell in page] == []
    assert sum(date in page for date in dates) < 10  # A median may equal a row's date.


@pytest.mark.parametrize("options", [{}, {"scale": False}])
def test_view_snaps_coordinates_to_grid(options):
    rng = np.random.default_rng(0)
    (latitudes, longitudes), size = (
        20 + rng.normal(0, 0.03, (2, ROW_COUNT)),
        rng.normal(0, 0.03, ROW_COUNT),
    )
    latitudes[:2], longitudes[:2], size[:2] = (
        (19.997, 20.003),
        (19.997, 20.003),
        0,
    )  # Less than 1 km between them.
    result = covey.cluster(
        {"lat": latitudes, "lon": longitudes, "size": size}, k=1, reveal_rows=True, **options
    )
    trace = covey.plot.view(result).data[0]
    assert (trace.x[0], trace.y[0]) == (trace.x[1], trace.y[1])
    assert "lat" not in str(trace.hovertext)


def test_map_suppresses_isolated_location():
    rng = np.random.default_rng(0)
    latitudes, longitudes = rng.normal(10, 0.2, (2, ROW_COUNT))
    latitudes[0], longitudes[0] = 14.4, 14.4
    result = covey.cluster({"lat": latitudes, "lon": longitudes}, k=2, method="kmeans")
    assert max(y for trace in covey.plot.location_map(result).data for y in trace.y) < 12
    assert "two dimensions" not in render_page(result)


def test_report_omits_rare_terms():
    rng = np.random.default_rng(0)
    topics = ["goal match team coach league striker", "bank shares profit market bond trader"]
    texts = [" ".join(rng.choice(topics[index % 2].split(), 12)) for index in range(90)]
    texts[:3] = [f"{text} zanzibar zanzibar zanzibar" for text in texts[:6:2]]
    page = render_page(covey.cluster({"text": texts}, k=3, method="kmeans"))
    assert "striker" in page
    assert "zanzibar" not in page


def test_view_shows_no_row_unless_revealed():
    points = np.random.default_rng(0).normal(8 * (np.arange(ROW_COUNT) % 2), size=(2, ROW_COUNT))
    points[:, 0] = (-6, -6)
    table = {"x": points[0], "y": points[1]}

    def fetch_points(**options):
        traces = covey.plot.view(covey.cluster(table, 2, "kmeans", **options)).data
        return np.vstack([np.column_stack([t.x, t.y]) for t in traces]), str(traces[0].hovertext)

    (blended, hover_text), (exact, exact_hover_text) = (
        fetch_points(),
        fetch_points(reveal_rows=True),
    )
    assert len(blended) == ROW_COUNT and blended.min() > -4 and exact.min() == -6
    assert np.abs(blended[:, None] - points.T).max(axis=2).min() > 1e-5
    assert np.allclose(blended.mean(axis=0), points.mean(axis=1), atol=0.1)
    assert "row 1" not in hover_text and "row 1" in exact_hover_text


def test_merged_diagnostic_is_redacted_for_each_column():
    columns = load_table({"a": [1.5, 2], "b": [2.5, 3], "lat": [1.5, 2], "lon": [3.5, 4]}).columns
    merged = Diagnostic(
        DiagnosticCode.SENTINEL_KEPT, "a", arguments=("49.61237",), other_columns=("b", "lat")
    )
    (redacted,) = redact_diagnostics([merged], columns, {"b"})
    assert (redacted.other_columns, redacted.arguments) == (("lat",), ("a coordinate",))
    assert redact_diagnostics([merged], columns, {"a", "lat"})[0].column == "b"
