"""Every figure in summary.json and report.html, recomputed with pandas from the input and labels.

The expected values use no Covey code. Model selection scores and cluster stability depend on
refits, so for those only the agreement of the report with the summary is checked.
"""

import json
import re
from dataclasses import dataclass
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, TreeBuilder

import numpy as np
import pandas as pd
import pytest

import covey
from covey.io import chunks
from covey.workflow.out_of_core import dataset

ROW_COUNT, EMPTY_ROW_COUNT = 1500, 30
DESCRIBED = ["renewed", "profit", "region"]


class PageParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        if tag != "wbr":
            self.builder.start(tag, dict(attributes))

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)


def parse_page(html):
    parser = PageParser()
    parser.feed(html[html.index("<main") : html.index("</main>") + len("</main>")])
    return parser.builder.close()


def get_text(element):
    return " ".join(" ".join(element.itertext()).split())


def find_all(element, tag, css_class):
    return [item for item in element.iter(tag) if css_class in item.get("class", "").split()]


def read_table(table):
    """Return the header texts and the cell texts of each body row."""
    header, *rows = ([get_text(cell) for cell in row] for row in table.iter("tr"))
    return header, rows


def assert_displayed(text, expected, tolerance=0.0):
    """Assert that `text` is `expected`, rounded to the digits shown."""
    if np.isnan(expected):
        assert text == "missing"
    elif text in ("<1%", ">99%"):
        assert 0 < (expected if text == "<1%" else 1 - expected) <= 0.005 + tolerance
    else:
        digits = text.replace(",", "").removesuffix("%")
        scale = 100 if text.endswith("%") else 1
        half_unit = 0.5001 * 10.0 ** -len(digits.partition(".")[2]) / scale
        assert float(digits) / scale == pytest.approx(expected, abs=half_unit + tolerance)


def assert_stored(value, expected, tolerance=1e-6):
    assert value is None if np.isnan(expected) else value == pytest.approx(expected, abs=tolerance)


def make_customers(rng):
    """Three clusters. One has no `renewed` values, and one makes a loss."""
    truth = rng.choice(3, ROW_COUNT, p=[0.5, 0.3, 0.2])
    frame = pd.DataFrame(
        {
            "age": rng.normal(np.array([25, 45, 70])[truth], 4).round(1),
            "spend": rng.lognormal(np.array([4, 7, 5.5])[truth], 0.6).round(2),
            "plan": np.where(
                rng.random(ROW_COUNT) < 0.9, np.array(["basic", "gold", "team"])[truth], "trial"
            ),
            "renewed": np.where(truth == 2, None, rng.choice(["yes", "no"], ROW_COUNT)),
            "profit": rng.normal(np.array([-20, 60, 5])[truth], 10).round(2),
            "region": rng.choice(["north", "south", "west"], ROW_COUNT),
            "w": rng.uniform(0.5, 1.5, ROW_COUNT).round(3) * np.array([1, 1, 50])[truth],
        }
    )
    frame.loc[rng.random(ROW_COUNT) < 0.05, "age"] = np.nan
    frame.loc[rng.choice(ROW_COUNT, EMPTY_ROW_COUNT, False), ["age", "spend", "plan"]] = None
    return frame


def make_transactions(rng):
    """Frequent buyers have a lower profit per transaction."""
    truth = rng.choice(3, 400)
    customers = np.arange(400).repeat(rng.poisson(np.array([1, 6, 25])[truth]) + 1)
    kinds = truth[customers]
    ages = rng.integers(np.array([120, 30, 0])[kinds], 180)
    return pd.DataFrame(
        {
            "customer": [f"C{customer:04}" for customer in customers],
            "date": pd.Timestamp("2024-06-30") - pd.to_timedelta(ages, "D"),
            "amount": rng.lognormal(3, 0.5, len(customers)).round(2),
            "profit": rng.normal(np.array([30, 12, 6])[kinds], 1).round(2),
        }
    )


@dataclass
class Run:
    rows: pd.DataFrame  # The input, with one row per label.
    amounts: pd.DataFrame  # What each row adds to the total of each additive column.
    weights: pd.Series
    output: pd.DataFrame  # The labels file.
    sampled_rows: np.ndarray  # The rows on which the rules and ranks are computed.
    summary: dict
    page: Element

    @property
    def is_chunked(self):
        return len(self.sampled_rows) < len(self.rows)

    @property
    def masks(self):
        """The rows of each cluster, then all rows."""
        labels = self.output.cluster
        return [*(labels == index for index in range(self.summary["k"])), labels == labels]

    def is_numeric(self, name):
        return pd.api.types.is_numeric_dtype(self.rows[name])

    def select_observed(self, name, mask):
        mask = mask & self.rows[name].notna()
        return self.rows[name][mask], self.weights[mask]

    def compute_quantile(self, name, mask, fraction):
        """Return a quantile, and the tolerance for an estimate from a histogram."""
        values, weights = self.select_observed(name, mask)

        def compute_exact(level):
            if (self.weights == 1).all():
                return values.quantile(level)
            return np.quantile(values, level, weights=weights, method="inverted_cdf")

        tolerance = compute_exact(fraction + 0.015) - compute_exact(fraction - 0.015)
        return compute_exact(fraction), tolerance if self.is_chunked else 1e-6

    def compute_mean(self, name, mask):
        values, weights = self.select_observed(name, mask)
        return np.average(values, weights=weights)

    def compute_level_fraction(self, name, mask, level):
        values, weights = self.select_observed(name, mask)
        return np.average(values == level, weights=weights) if len(values) else np.nan

    def compute_missing_fraction(self, name, mask):
        return np.average(self.rows[name][mask].isna(), weights=self.weights[mask])

    def compute_totals(self, name):
        """Return the total of each mask, and their fractions, which are NaN if signs differ."""
        amounts = self.amounts[name] * self.weights
        totals = np.array([amounts[mask].sum() for mask in self.masks])
        is_mixed = (amounts.groupby(self.output.cluster).sum() / totals[-1] < 0).any()
        return totals, totals * (np.nan if is_mixed else 1 / totals[-1])

    def compute_explained(self, values):
        """Return the between-cluster fraction of the variance of numbers or level indicators."""
        values = values.dropna()
        weights, labels = self.weights[values.index], self.output.cluster[values.index]
        table = pd.get_dummies(values.to_frame(), dtype=float)
        table -= np.average(table, axis=0, weights=weights)
        sums = table.mul(weights, axis=0).groupby(labels).sum()
        between = (sums**2).sum(axis=1) / weights.groupby(labels).sum()
        return between.sum() / ((table**2).sum(axis=1) @ weights)

    def compute_importance(self, name):
        values = self.rows[name].iloc[self.sampled_rows]
        if not self.is_numeric(name):
            return self.compute_explained(values)
        sizes = self.weights[values.index].groupby(values).sum()
        ranks = values.map((sizes.cumsum() - sizes / 2) / sizes.sum())
        return self.compute_explained(ranks.fillna(0.5))

    def compute_rule_counts(self, sentence, cluster_id):
        """Return the counts of sampled rows that match, that also belong, and that belong."""
        rows = self.rows.iloc[self.sampled_rows]
        is_matched = pd.Series(True, rows.index)
        for clause in sentence.split(" and "):
            name, condition = clause.split(" is ")
            is_missing = rows[name].isna() & ("missing" in condition)
            condition = condition.removesuffix(" (or missing)")
            is_matched &= is_missing | (rows[name].notna() & evaluate_clause(rows[name], condition))
        is_member = self.output.cluster[rows.index] == cluster_id
        return is_matched.sum(), (is_matched & is_member).sum(), is_member.sum()


def evaluate_clause(values, condition):
    if not pd.api.types.is_numeric_dtype(values):
        return values.isin(re.findall(r"\w+", condition)) != condition.startswith(("not", "none"))
    bounds = [float(text.replace(",", "")) for text in re.findall(r"-?\d[\d,.]*", condition)]
    if not bounds:
        return False
    if condition.startswith(("at least", "under")):
        return (values < bounds[0]) == condition.startswith("under")
    return values.between(bounds[0], bounds[-1], "left" if "under" in condition else "both")


@pytest.fixture(scope="module", params=["plain", "weighted", "per", "chunked", "weighted chunked"])
def run(request, tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("figures"), np.random.default_rng(0)
    if request.param == "per":
        source, options = make_transactions(rng), {"per": "customer", "describe": ["profit"]}
        by_customer = source.groupby("customer")
        rows = pd.DataFrame(
            {
                "recency": (source.date.max() - by_customer.date.max()).dt.days,
                "orders": by_customer.date.nunique(),
                "spend": by_customer.amount.sum(),
                "profit": by_customer.profit.sum(),
            }
        ).reset_index()
        amounts = rows[["orders", "spend", "profit"]]
    else:
        source = rows = make_customers(rng)
        amounts, options = rows[["spend", "profit"]], {"describe": DESCRIBED}
        options |= {"row_weight": "w"} if "weighted" in request.param else {"ignore": ["w"]}
    source.to_csv(path := directory / "input.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        if "chunked" in request.param:
            patch.setattr(chunks, "CHUNK_BYTES", 20_000)
            patch.setattr(dataset, "SAMPLE_ROWS", 600)
            options["memory"] = "1MB"
        result = covey.cluster(path, 3, "kmeans", **options)
        result.write(directory / "out", format="csv")
    sampled_rows = np.array(result.explanation.counts.row_positions)
    assert (len(sampled_rows) < len(rows)) == ("chunked" in request.param)
    return Run(
        rows,
        amounts,
        rows.w if "row_weight" in options else pd.Series(1.0, rows.index),
        pd.read_csv(directory / "out/labels.csv"),
        sampled_rows,
        json.loads((directory / "out/summary.json").read_text()),
        parse_page((directory / "out/report.html").read_text(encoding="utf-8")),
    )


def test_summary_sizes(run):
    summary, labels = run.summary, run.output.cluster
    assert (summary["rows"], summary["k"]) == (len(run.rows), labels.max() + 1)
    is_empty = run.rows[[name for name, use in summary["columns"].items() if use["used"]]].isna()
    assert summary["noise"] == (labels < 0).sum() == is_empty.all(axis=1).sum()
    for cluster, mask in zip(summary["groups"], run.masks[:-1], strict=True):
        assert (cluster["size"], cluster["share"]) == (mask.sum(), pytest.approx(mask.mean()))
        assert mask[cluster["typical_rows"]].all()
        assert ("weighted_share" in cluster) == ("row_weight" in summary) == run.weights.ne(1).any()
        if "row_weight" in summary:
            assert_stored(cluster["weight"], run.weights[mask].sum())
            assert_stored(cluster["weighted_share"], np.average(mask, weights=run.weights))


def test_summary_columns(run):
    assert run.summary["columns"].keys() == {*run.rows}
    for name, column in run.summary["columns"].items():
        assert column["missing"] == run.rows[name].isna().sum()
        if name in run.summary["overall"]:
            assert_stored(column["explained"], run.compute_explained(run.rows[name]))
            assert_stored(column["importance"], run.compute_importance(name))


def test_summary_profiles(run):
    profiles = [*(cluster["profile"] for cluster in run.summary["groups"]), run.summary["overall"]]
    for index, (by_column, mask) in enumerate(zip(profiles, run.masks, strict=True)):
        for name, stored in by_column.items():
            profile = dict(stored)
            assert_stored(profile.pop("missing"), run.compute_missing_fraction(name, mask))
            if run.is_numeric(name):
                assert_stored(profile.pop("mean"), run.compute_mean(name, mask))
                for key, fraction in {"q25": 0.25, "median": 0.5, "q75": 0.75}.items():
                    assert_stored(profile.pop(key), *run.compute_quantile(name, mask, fraction))
            else:
                assert profile["shares"].keys() == {*run.rows[name].dropna()}
                for level, fraction in profile.pop("shares").items():
                    assert_stored(fraction, run.compute_level_fraction(name, mask, level))
            if name in run.amounts:
                totals, fractions = run.compute_totals(name)
                assert_stored(profile.pop("total"), totals[index], 1e-3)
                if index < run.summary["k"]:
                    assert_stored(profile.pop("share_of_total"), fractions[index])
            assert not profile, "These keys are not recomputed."


def test_summary_traits(run):
    phrase_columns = {"recen": "recency", "lapsed": "recency", "frequent": "orders"}
    phrase_columns |= {"occasional": "orders", "young": "age", "old": "age"}
    phrase_columns |= {name: name for name in ("spend", "age")}
    for cluster, mask in zip(run.summary["groups"], run.masks[:-1], strict=True):
        assert cluster["traits"]
        for phrase, evidence in (trait.split(": ") for trait in cluster["traits"]):
            figures = re.findall(r"[<>-]?\d(?:[\d,.]*\d)?%?", evidence)
            if phrase == "typical":
                assert_displayed(*figures, np.average(mask, weights=run.weights))
                assert ("weighted by w" in evidence) == ("row_weight" in run.summary)
                continue
            if evidence.endswith("% overall"):
                expected = [
                    (run.compute_level_fraction("plan", rows, phrase), 0)
                    for rows in (mask, run.masks[-1])
                ]
            else:
                name = next(name for key, name in phrase_columns.items() if key in phrase)
                expected = [
                    (run.compute_mean(name, rows), 0)
                    if evidence.startswith("mean")
                    else run.compute_quantile(name, rows, 0.5)
                    for rows in (mask, run.masks[-1])
                ]
                if evidence.startswith("half"):
                    expected = [run.compute_quantile(name, mask, level) for level in (0.25, 0.75)]
            for text, (value, tolerance) in zip(figures, expected, strict=True):
                assert_displayed(text, value, tolerance)


def test_summary_rules_and_outliers(run):
    correct_total = matched_total = 0
    for cluster in run.summary["groups"]:
        for rule in cluster["rules"]:
            matched, correct, size = run.compute_rule_counts(rule["rule"], cluster["id"])
            assert_stored(rule["covers"], correct / size)
            assert_stored(rule["precision"], correct / matched)
            correct_total, matched_total = correct_total + correct, matched_total + matched
    # The summary omits the rules that predict noise, which match the remaining rows.
    min_fidelity = correct_total / len(run.sampled_rows)
    max_fidelity = min_fidelity + 1 - matched_total / len(run.sampled_rows)
    assert min_fidelity - 1e-9 <= run.summary["rule_fidelity"] <= max_fidelity + 1e-9
    scores = run.output.unusual[run.sampled_rows].nlargest(len(run.summary["unusual_rows"]))
    for outlier, score in zip(run.summary["unusual_rows"], scores, strict=True):
        assert_stored(outlier["unusual"], score)
        assert_stored(outlier["unusual"], run.output.unusual[outlier["row"]])


def test_report_overview(run):
    used_count = sum(column["used"] for column in run.summary["columns"].values())
    facts = get_text(find_all(run.page, "p", "facts")[0])
    assert f"{len(run.rows):,} rows" in facts and f"{used_count} columns used" in facts
    header, table_rows = read_table(find_all(run.page, "table", "clusters")[0])
    is_weighted, noise = "row_weight" in run.summary, run.output.cluster < 0
    assert header[1:3] == ["Size, unweighted", "Size, weighted by w"] or not is_weighted
    indices = [*range(run.summary["k"]), *[None] * int(noise.any()), -1]
    for index, cells in zip(indices, table_rows, strict=True):
        mask = noise if index is None else run.masks[index]
        percentage, row_count, _ = cells[1].split()
        assert_displayed(percentage, mask.mean())
        assert_displayed(row_count, mask.sum())
        if is_weighted:
            assert_displayed(cells[2], np.average(mask, weights=run.weights))
        if index is None:
            assert cells[2 + is_weighted] == run.summary["noise_highlight"] + "."
        elif index >= 0:
            cluster = run.summary["groups"][index]
            traits = " ".join(cluster["traits"][:3]).replace(": ", " ")
            assert cells[2 + is_weighted] == f"{cluster['highlight']}. {traits}"
        for title, text in list(zip(header, cells, strict=True))[3 + is_weighted :]:
            name, statistic = title.split(" ", 1)
            if statistic == "commonest":
                for level, percentage in re.findall(r"(\w+) (\S+%)", text):
                    assert_displayed(percentage, run.compute_level_fraction(name, mask, level))
            elif index is not None:
                assert_statistic(run, text, name, statistic, index)
            elif statistic == "median":  # In chunks, that of noise is estimated from the sample.
                if not run.is_chunked:
                    assert_displayed(text, *run.compute_quantile(name, noise, 0.5))
            elif name == "renewed":
                assert_displayed(text, run.compute_level_fraction(name, noise, "yes"))


def test_summary_highlights(run):
    for index, (cluster, mask) in enumerate(zip(run.summary["groups"], run.masks, strict=False)):
        size, spend, *outcomes = cluster["highlight"].split(", ")
        assert_displayed(size.split()[0], np.average(mask, weights=run.weights))
        assert_displayed(spend.removesuffix(" of spend"), run.compute_totals("spend")[1][index])
        assert "profit" in outcomes[-1]
        for clause in outcomes:
            figures = re.findall(r"[<>-]?\d(?:[\d,.]*\d)?%?", clause)[-2:]
            for text, rows in zip(figures, (mask, run.masks[-1]), strict=True):
                if "renewal rate" in clause:
                    assert_displayed(text, run.compute_level_fraction("renewed", rows, "yes"))
                else:
                    assert_displayed(text, *run.compute_quantile("profit", rows, 0.5))


def assert_statistic(run, text, name, statistic, index):
    """Check a cell of the column titled `statistic`, for the rows `run.masks[index]`."""
    mask = run.masks[index]
    if statistic == "median":
        assert_displayed(text, *run.compute_quantile(name, mask, 0.5))
    elif statistic == "mean":
        assert_displayed(text, run.compute_mean(name, mask))
    elif statistic.endswith("total"):
        totals, fractions = run.compute_totals(name)
        assert (statistic == "total") == np.isnan(fractions[-1])
        assert_displayed(text, (totals if statistic == "total" else fractions)[index])
    else:
        level = statistic.removeprefix("share “").removesuffix("”")
        assert_displayed(text, run.compute_level_fraction(name, mask, level))


def test_report_profiles(run):
    section = run.page.find(".//section[@id='profiles']")
    assert ("weighted by w" in get_text(section)) == ("row_weight" in run.summary)
    cards = {
        card.find("h3").text.removesuffix(" (days)"): card
        for card in find_all(section, "article", "card")
    }
    assert cards.keys() == run.summary["overall"].keys()
    for name, card in cards.items():
        explained, *missing = re.findall(r"\S+%", get_text(card.find("p")))
        assert_displayed(explained, run.compute_explained(run.rows[name]))
        assert_displayed(*missing or ["0%"], run.compute_missing_fraction(name, run.masks[-1]))
        header, table_rows = read_table(table := card.find("table"))
        if "transposed" in table.get("class"):
            for level, *cells in table_rows:
                for index, text in enumerate(cells):
                    assert_statistic(run, text, name, level, index)
            continue
        statistics = header[2:] or header[1:]
        for index, cells in enumerate(table_rows):
            for statistic, text in zip(statistics, cells[2:], strict=True):
                assert_statistic(run, text, name, statistic, index)
        boxes = [cell for cell in find_all(table, "td", "wide") if cell.get("title")]
        for mask, box in zip(run.masks, boxes, strict=run.is_numeric(name)):
            for text, level in zip(box.get("title").split()[3::2], (0.25, 0.75), strict=True):
                assert_displayed(text, *run.compute_quantile(name, mask, level))


def test_report_rules_stability_and_columns(run):
    section = run.page.find(".//section[@id='rules-and-typical-rows']")
    assert_displayed(re.search(r"put (\S+)", get_text(section))[1], run.summary["rule_fidelity"])
    for cluster_id, card in enumerate(find_all(section, "article", "card")):
        for sentence, covers, precision in read_table(find_all(card, "table", "rules")[0])[1]:
            matched, correct, size = run.compute_rule_counts(sentence, cluster_id)
            assert_displayed(covers, correct / size)
            assert_displayed(precision, correct / matched)

    table_rows = read_table(find_all(run.page, "table", "stability")[0])[1]
    output = run.output.iloc[run.sampled_rows]
    for cluster, (_, _, score, sure) in zip(run.summary["groups"], table_rows, strict=True):
        assert_displayed(score.split()[0], cluster["stability"])
        # In chunks, the labels file has the confidence that the model predicts.
        is_sure = output.confidence[output.cluster == cluster["id"]] >= 0.8
        assert_displayed(sure, is_sure.mean(), 0.03 * run.is_chunked)

    text = get_text(run.page.find(".//section[@id='the-data']"))
    missing_counts = run.rows.isna().sum()
    assert dict(re.findall(r"(\w+) \(([\d,]+) missing\)", text)) == {
        name: f"{count:,}" for name, count in missing_counts[missing_counts > 0].items()
    }
