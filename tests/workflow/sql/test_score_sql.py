"""score.sql against `assign`, on real engines."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlglot

import covey
from covey.errors import InputError
from covey.explain.run_options import SQL_DIALECTS
from tests.workflow.sql.engines import DIALECTS, run_query, score_file

pytestmark = pytest.mark.usefixtures("reduce_bootstraps")
OFFICERS = ["Priya Raman", "John O'Neill", "Zoë Müller", "Carlos Mendes"]
HOSTILE_HEADING, HOSTILE_NAME = 'a"); DROP TABLE x; -- covey_cell1', "It's \\' */ {0}\n-- 100%"
NUMBERS = ["x", "y", "z", "skewed"]


def generate_rows(seed, row_count=300):
    """Return a table without clusters, so that any error moves some rows across a boundary."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, 4)) @ np.triu(np.full((4, 4), 0.6))
    frame = pd.DataFrame(values.round(3), columns=NUMBERS)
    frame["skewed"] = np.exp(2 * frame["skewed"]).round(3)
    frame = frame.mask(rng.random(frame.shape) < 0.2)
    labels = ["Web", " web", "WEB.", "Store", "Café", "CAFÉ", "n/a", None, "kiosk"]
    frame["channel"] = rng.choice(labels, row_count, p=[0.124] * 8 + [0.008])
    frame["active"] = rng.choice(["yes", "no"], row_count)
    frame.loc[0] = None
    frame["cluster"] = np.arange(row_count)
    return frame


def generate_formatted_rows(seed, row_count=300):
    rng = np.random.default_rng(seed)
    times = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 10**6, row_count), "min")
    amounts, options = (
        rng.normal(500, 900, row_count),
        ["Chess", "Hiking", "Films (old, new)", "Tea"],
    )

    def draw_times(pattern):
        return rng.permutation(times.strftime(pattern))

    return pd.DataFrame(
        {
            "balance": [f"${a:,.2f}" if a > 0 else f"(${-a:,.2f})" for a in amounts],
            HOSTILE_HEADING: np.where(
                rng.random(row_count) < 0.1, -999, rng.integers(18, 80, row_count)
            ),
            "joined": draw_times("%d/%m/%Y %H:%M"),
            "renewed": draw_times("%b %d, %Y"),
            "seen": draw_times("%Y-%m-%dT%H:%M:%S+02:00"),
            "order_date": draw_times("%Y%m%d"),
            "login_time": draw_times("%I:%M %p"),
            "weekday": draw_times("%A"),
            "rating": rng.choice(["Low", "medium", "High", "high "], row_count),
            "code": rng.choice([10, 20, 35], row_count),
            "latitude": rng.normal(48, 2, row_count).round(3),
            "longitude": rng.normal(11, 3, row_count).round(3),
            "officer": rng.choice(OFFICERS, row_count),
            "hobbies": [", ".join(rng.permutation(options)[: rng.integers(4)]) for _ in amounts],
        }
    )


def generate_transactions(seed, day_count):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, day_count, 900), "D")
    customers = rng.integers(0, 80, 900)
    return pd.DataFrame(
        {
            "customer": [f"{'Cc'[row % 7 == 0]}{n}" * bool(n) for row, n in enumerate(customers)],
            "date": days.strftime("%m/%d/%Y"),
            "invoice": 1000 * customers + rng.integers(0, 6, 900),
            "quantity": rng.choice([-1, 1, 2, 3, 8], 900),
            "price": rng.gamma(2, 9, 900).round(2),
            "category": rng.choice(["Toys", "Books", "books ", "Garden"], 900),
            "channel": rng.choice(["web", "store"], 900),
        }
    )


@pytest.fixture(scope="module")
def save_csv(tmp_path_factory):
    def save_frame(frame, **options):
        frame.to_csv(path := tmp_path_factory.mktemp("sql") / "t.csv", index=False, **options)
        return path

    return save_frame


@pytest.fixture(scope="module")
def paths(save_csv):
    return save_csv(generate_rows(0)), save_csv(generate_rows(1))


@pytest.fixture(
    scope="module",
    params=[
        {"method": "kmeans"},
        {"method": "kmeans", "metric": "correlation", "columns": NUMBERS},
        {"method": "kmeans", "max_size": 80},
        {"method": "kprototypes"},
        {"method": "gmm", "covariance": "full"},
        {"method": "latentclass"},
    ],
    ids=lambda options: "-".join(map(str, list(options.values())[:2])),
)
def edited_result(request, paths):
    result = covey.cluster(paths[0], 4, ignore=["cluster"], **request.param)
    return result.merge_clusters([1, 3]).split_cluster(0).rename({2: HOSTILE_NAME})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_query_assigns_new_rows_as_the_model_does(edited_result, paths, dialect):
    names, rows = run_query(edited_result.to_sql(dialect), dialect, paths[1])
    expected = edited_result.assign(paths[1])
    assert names == [*generate_rows(0).columns, "cluster", "cluster_name"]
    assert [row[-2] for row in rows] == expected.labels.tolist()
    assert [row[-1] for row in rows] == [[*expected.names, "noise"][i] for i in expected.labels]
    assert rows[0][-2:] == (-1, "noise")


@pytest.fixture(scope="module")
def formatted_result(save_csv):
    frame = generate_formatted_rows(0)
    kinds = {
        "code": "category",
        "hobbies": "multilabel",
        "officer": "category",
        "weekday": "cyclic",
    }
    result = covey.cluster(save_csv(frame), 6, "kmeans", kinds=kinds, columns=list(frame))
    return result.rename({0: HOSTILE_NAME})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_loaded_model_parses_every_format(formatted_result, save_csv, dialect, tmp_path):
    formatted_result.save(tmp_path / "model.covey")
    model, path = covey.load(tmp_path / "model.covey"), save_csv(generate_formatted_rows(1))
    assert score_file(model, dialect, path) == model.assign(path).labels.tolist()


def test_query_withholds_personal_names(formatted_result):
    query = formatted_result.to_sql().lower()
    assert "agreement: 100%" in query
    assert "'chess'" in query
    assert not any(word in query for name in OFFICERS for word in name.lower().split())


@pytest.mark.parametrize("dialect", SQL_DIALECTS[3:])
def test_warehouse_query_is_one_statement_with_its_texts_intact(formatted_result, dialect):
    (tree,) = sqlglot.parse(formatted_result.to_sql(dialect), read=dialect)
    # A plain CAST would fail on a blank cell.
    assert len(list(tree.find_all(sqlglot.exp.TryCast))) >= formatted_result.to_sql().count("TRY_")
    assert HOSTILE_NAME in {node.this for node in tree.find_all(sqlglot.exp.Literal)}
    assert HOSTILE_HEADING in {node.this for node in tree.find_all(sqlglot.exp.Identifier)}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_decimal_commas_are_parsed(save_csv, dialect):
    path = save_csv(generate_rows(0)[NUMBERS][1:].fillna(0.5), sep=";", decimal=",")
    result = covey.cluster(path, 4, "kmeans", sql_dialect=dialect)
    rows = run_query(result.to_sql(), dialect, path, ";")[1]
    assert [row[-2] for row in rows] == result.labels.tolist()


@pytest.fixture(scope="module")
def customer_result(save_csv):
    path = save_csv(generate_transactions(0, 300))
    return covey.cluster(path, 4, "kmeans", per="customer", pivot="category")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("day_count", [300, 500], ids=["same-period", "longer-period"])
def test_query_aggregates_transactions(customer_result, save_csv, dialect, day_count):
    path = save_csv(generate_transactions(1, day_count))
    names, rows = run_query(customer_result.to_sql(dialect), dialect, path)
    expected = customer_result.assign(path).to_frame().iloc[:, :-3].set_index("customer")
    actual = pd.DataFrame(rows, columns=names).set_index("customer").loc[expected.index]
    assert len(rows) == len(expected)
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_index_type=False)


@pytest.mark.parametrize("dialect", SQL_DIALECTS[3:])
def test_warehouse_query_on_transactions_is_translated(customer_result, dialect):
    tree = sqlglot.parse_one(customer_result.to_sql(dialect), read=dialect)
    assert tree.named_selects[-2:] == ["cluster", "cluster_name"]


def test_edited_directory_keeps_the_query_on_transactions(customer_result, save_csv, tmp_path):
    customer_result.write(tmp_path)
    edited, expected = (r.split_cluster(0) for r in (covey.load_result(tmp_path), customer_result))
    assert edited.summary() == expected.summary()
    path = save_csv(generate_transactions(1, 300))
    queries = (result.to_sql() for result in (edited, expected))
    actual_rows, expected_rows = (sorted(run_query(query, "duckdb", path)[1]) for query in queries)
    assert [row[-2:] for row in actual_rows] == [row[-2:] for row in expected_rows]


@pytest.mark.parametrize(
    "options", [{"method": "ward", "k": 5}, {"method": "dbscan", "eps": 0.25, "min_samples": 8}]
)
def test_approximation_states_its_agreement(save_csv, options, tmp_path):
    points = np.random.default_rng(0).normal(size=(900, 2)).round(3)
    result = covey.cluster(path := save_csv(pd.DataFrame(points, columns=["u", "v"])), **options)
    summary, query = result.write(tmp_path), (tmp_path / "score.sql").read_text(encoding="utf-8")
    agreement = np.mean(score_file(result, "sqlite", path) == result.labels)
    assert "APPROXIMATION" in query
    assert summary["sql_agreement"] == pytest.approx(agreement)
    assert float(re.search(r"Agreement: ([\d.]+)%", query)[1]) == pytest.approx(
        100 * agreement, abs=0.1
    )
    assert agreement > 0.95
    has_note = any(note.startswith("score.sql approximates the model") for note in summary["notes"])
    assert has_note == (agreement < 0.999)
    rules = (tmp_path / "rules.sql").read_text(encoding="utf-8")
    stated = float(re.search(r"give ([\d.]+)%", rules)[1])
    assert stated == pytest.approx(100 * summary["rule_fidelity"], abs=0.1)


@pytest.mark.parametrize("name", ["kmeans", "kprototypes", "gmm-full"])
def test_model_of_format_1_has_a_query(name):
    directory = Path(__file__).parents[2] / "persistence" / "v1"
    model, path = covey.load(directory / f"{name}.covey"), directory / "customers.csv"
    delimiter = model.assign(path).table.get_raw_table().separator
    assert score_file(model, "sqlite", path, delimiter) == model.assign(path).labels.tolist()


def test_documents_have_no_query(tmp_path):
    topics = ["cat dog garden mouse kitten", "stock market price profit earnings"]
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(topics[row % 2].split(), 8)) for row in range(40)]
    options = {"kinds": {"story": "text"}, "sql_dialect": "PostgreSQL"}
    result = covey.cluster({"story": texts}, 2, "kmeans", **options)
    with pytest.raises(InputError, match="Use covey assign"):
        result.to_sql()
    assert any("no score.sql" in note for note in result.write(tmp_path)["notes"])
    assert not (tmp_path / "score.sql").exists()
    assert covey.load_result(tmp_path).summary() == result.summary()
