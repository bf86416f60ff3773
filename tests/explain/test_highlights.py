import re

import numpy as np
import pandas as pd
import pytest

import covey
from covey.cli.summary_output import print_summary
from covey.explain.diagnostic_folding import format_diagnostics
from covey.explain.outcomes import NOISE_INDEX
from covey.explain.summary import build_summary
from covey.report.render import render_notebook_overview, render_report
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from tests.explain.labelled_runs import explain_labels

LABELS = np.repeat([0, 1, -1], [120, 50, 30])


@pytest.fixture(scope="module")
def customers():
    return pd.DataFrame(
        {
            "customer_id": [f"C{index:04}" for index in range(200)],
            "spend": np.repeat([10.5, 63.5, 19.5], [120, 50, 30]) + np.tile([-1.25, 1.25], 100),
            "responded": np.r_[np.arange(120) < 9, np.arange(50) < 20, np.arange(30) < 11],
            "weight": np.where(LABELS == 1, 3.0, 1.0),
            "waiting": np.arange(200.0) % 37,
        }
    )


def test_highlight_has_size_total_and_rate(customers):
    explanation = explain_labels(customers, LABELS, columns=["spend"], describe=["responded"])
    assert explanation.highlights == [
        "60% of customers, 25% of spend, response rate 8% (20% overall)",
        "25% of customers, 63% of spend, twice the response rate (40% against 20%)",
        "15% of customers, 12% of spend, 1.8 times the response rate (37% against 20%)",
    ]
    summary = build_summary(explanation)
    assert [cluster["highlight"] for cluster in summary["groups"]] == explanation.highlights[:2]
    assert summary["noise_highlight"] == explanation.highlights[2]


def test_highlights_are_in_terminal_and_report(customers, capsys, tmp_path):
    explanation = explain_labels(customers, LABELS, columns=["spend"], describe=["responded"])
    print_summary(build_summary(explanation), tmp_path)
    terminal, page = capsys.readouterr().out, render_report(explanation)
    assert all(text in terminal and text in page for text in explanation.highlights)
    assert "<noscript>" in page


def test_highlight_uses_row_weights(customers):
    options = {"columns": ["spend"], "describe": ["responded"], "row_weight": "weight"}
    highlight = explain_labels(customers, LABELS, **options).highlights[1]
    weighted_spend = customers.spend * customers.weight
    fraction = weighted_spend[LABELS == 1].sum() / weighted_spend.sum()
    assert highlight.startswith(f"50% of customers (weighted by weight), {fraction:.0%} of spend")


def test_repeated_ids_are_called_rows(customers):
    orders = customers.assign(customer_id=customers.customer_id.str[:-1] + "0")
    options = {"columns": ["spend"], "kinds": {"customer_id": "id"}}
    assert explain_labels(orders, LABELS, **options).highlights[0].startswith("60% of rows")


def test_noise_outcomes_match_pandas(customers):
    explanation = explain_labels(
        customers, LABELS, columns=["spend"], describe=["responded", "waiting"]
    )
    noise = customers[LABELS < 0]
    responded, waiting, spend = (outcome.values[NOISE_INDEX] for outcome in explanation.outcomes)
    assert sorted(responded) == pytest.approx([noise.responded.mean(), 1 - noise.responded.mean()])
    assert waiting == noise.waiting.median()
    assert spend == pytest.approx(noise.spend.sum() / customers.spend.sum())
    noise_row = re.search(r"\(noise\).*?</tr>", render_notebook_overview(explanation))[0]
    assert "<b>37%</b>" in noise_row and "<b>12%</b>" in noise_row


def test_small_cluster_and_small_noise_show_only_their_size(customers):
    labels = np.repeat([0, 1, 2, -1], [120, 73, 4, 3])
    explanation = explain_labels(customers, labels, columns=["spend"], describe=["responded"])
    assert explanation.highlights[2:] == ["2% of customers", "2% of customers"]
    assert all(np.isnan(outcome.values[2:4]).all() for outcome in explanation.outcomes)


def test_two_codes_are_not_a_rate(customers):
    frame = customers.assign(channel=1 + (LABELS == 1))
    options = {"columns": ["spend"], "describe": ["channel"], "kinds": {"channel": "category"}}
    assert "rate" not in explain_labels(frame, LABELS, **options).highlights[1]


def test_recency_has_its_unit():
    rng = np.random.default_rng(0)
    customer_ids = np.arange(60).repeat(3)
    dates = np.datetime64("2024-01-01") + rng.integers(0, 20, 180) + 200 * (customer_ids < 25)
    frame = pd.DataFrame({"customer": customer_ids, "date": dates, "amount": 9.5})
    result = covey.cluster(frame, 2, "kmeans", per="customer")
    assert re.search(
        r"median recency of \d+ days \(\d+ days overall\)", result.profiles[0]["highlight"]
    )
    assert "recency (days)" in render_report(result.explanation)


def test_repeated_diagnostics_are_folded():
    pooled = [
        Diagnostic(DiagnosticCode.POOLED_LEVELS, f"c{index}", index + 2) for index in range(18)
    ]
    other = Diagnostic(DiagnosticCode.EMPTY_ROWS, count=2)
    assert format_diagnostics([*pooled[:2], other]) == list(map(str, [*pooled[:2], other]))
    folded, last = format_diagnostics([*pooled[:9], other, *pooled[9:]])
    assert folded.startswith(f"{pooled[0]} The same goes for c1 (3), c2 (4), ")
    assert folded.endswith("c8 (10) and 9 more.") and last == str(other)


def test_long_questions_are_shortened_in_notes():
    question = "How much do you agree with these statements? [I wait for discounts]"
    values = np.r_[np.arange(40.5, 60), np.nan, np.arange(0.5, 20)]
    notes = covey.cluster({question: values, "x": np.arange(41) ** 1.1}, 2, "kmeans").notes
    assert any(note.endswith("The gaps are in I wait for discounts (1).") for note in notes)


def test_folded_diagnostics_keep_differing_values():
    sentinels = [
        Diagnostic(DiagnosticCode.SENTINEL_MASKED, name, count, arguments=(value,))
        for name, count, value in [("a", 5, "-999"), ("b", 1, "-999"), ("c", 7, "9999")]
    ]
    (folded,) = format_diagnostics(sentinels)
    assert folded.endswith("The same goes for b (1 cell), c (9999, 7 cells).")
