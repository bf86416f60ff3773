import csv
import io
import shlex

import duckdb
import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

import covey
from covey.app.fields import FIELDS
from covey.app.samples import SAMPLES
from covey.app.session import sanitize_filename
from covey.cli.main import app
from tests.app.client import get_reference, wait_until

KMEANS = {"k": "3", "method": "kmeans", "ignore": ["batch"]}


@pytest.fixture
def table(client, customers):
    return client.open_file(customers, "customers.csv")


@pytest.fixture
def result(client, table):
    return client.run_job("run", table, changes=KMEANS)


def get_columns(page, key):
    return {column["name"]: column[key] for column in page["inspection"]["columns"]}


def get_sizes(page):
    return [cluster["size"] for cluster in page["view"]["clusters"]]


def read_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_columns_have_types_roles_and_distributions(client, table):
    assert list(get_columns(table, "kind").values()) == ["id", "number", "number", "category"]
    assert [sum(column["bars"]) for column in table["inspection"]["columns"][1:]] == [120] * 3
    for role in ("describe", "ignore", "use"):
        table = client.run_job("configure", table, column="spend", role=role)
        assert get_columns(table, "role")["spend"] == role
    assert table["options"] == {}


def test_using_an_excluded_column_changes_no_other(client):
    lines = (
        f"{row * 7 % 13}.5,{row % 5}.5,{row * 1.5 if row % 4 == 0 else ''}" for row in range(80)
    )
    table = client.open_file("\n".join(["x,y,sparse", *lines]))
    assert get_columns(table, "role") == {"x": "use", "y": "use", "sparse": "ignore"}
    table = client.run_job("configure", table, column="sparse", role="use")
    assert set(get_columns(table, "role").values()) == {"use"}


def test_reading_error_names_the_option_that_resolves_it(client):
    lines = (f"0{1 + row % 9}/0{1 + row % 7}/2024,{row}.5" for row in range(40))
    table = client.open_file("\n".join(["joined,x", *lines]))
    assert table["error"]["options"] == ["day_first"] and "--" not in table["error"]["text"]
    assert list(get_columns(table, "name")) == ["joined", "x"]
    table = client.run_job("configure", table, changes={"day_first": True})
    assert table["error"] is None and get_columns(table, "kind")["joined"] == "date"


@pytest.mark.parametrize("name", ["empty.csv", "empty.covey"])
def test_unreadable_file_is_named_without_its_directory(client, name):
    text = client.open_file(b"", name)["error"]["text"]
    assert name in text and str(client.session.directory) not in text


def test_transactions_offer_one_row_per_customer(client):
    table = client.run_job("open", sample="purchases")
    customer = table["inspection"]["suggested_per"]
    table = client.run_job("configure", table, changes={"per": customer})
    assert table["inspection"]["row_count"] == SAMPLES["purchases"].customer_count
    assert "department" in table["inspection"]["source_names"]
    table = client.run_job("configure", table, changes={"pivot": ["department"]})
    table = client.run_job("configure", table, column="recency", role="describe")
    table = client.run_job("configure", table, changes={"per": ""})
    assert table["options"] == {} and table["error"] is None


def test_edits_are_undone_and_redone(client, result):
    names = [cluster["name"] for cluster in result["view"]["clusters"]]
    result = client.run_job("edit", result, rename={"0": "Plan --per month"})
    assert ">Plan --per month<" in result["view"]["html"]
    result = client.run_job("edit", result, merge=[1, 2])
    assert get_sizes(result) == [60, 60]
    for offset, expected_sizes in [(-1, [60, 40, 20]), (1, [60, 60]), (-1, [60, 40, 20])]:
        client.call_api("history", **get_reference(result), offset=offset)
        result = client.get_page(result["id"])
        assert get_sizes(result) == expected_sizes
    client.call_api("history", **get_reference(result), offset=-1)
    result = client.run_job("edit", client.get_page(result["id"]), split=2, k=2)
    assert [cluster["name"] for cluster in result["view"]["clusters"][:2]] == names[:2]
    assert sum(get_sizes(result)[2:]) == 20 and not result["can_redo"]


def test_edit_of_outdated_version_is_rejected(client, result):
    client.run_job("edit", result, merge=[0, 1])
    response = client.http.post("/api/edit", json=get_reference(result) | {"merge": [0, 2]})
    assert "another tab" in response.json["error"]


def test_downloads_and_command_agree_after_edits(client, result, customers, tmp_path, monkeypatch):
    result = client.run_job("edit", result, merge=[1, 2])
    result = client.run_job("edit", result, rename={"1": "Older"})
    rows = read_rows(client.download_file(result, "labels", format="csv"))
    expected = [0] * 60 + [1] * 60
    assert [int(row["cluster"]) for row in rows] == expected
    assert rows[-1]["cluster_name"] == "Older"
    assert b"Older" in client.download_file(result, "report")

    monkeypatch.chdir(tmp_path)
    (tmp_path / "customers.csv").write_bytes(customers)
    (tmp_path / "model.covey").write_bytes(client.download_file(result, "model"))
    assert covey.load("model.covey").assign("customers.csv").labels.tolist() == expected
    with duckdb.connect() as database:
        database.execute("CREATE TABLE input_rows AS FROM 'customers.csv'")
        query = client.download_file(result, "score", sql_dialect="duckdb").decode()
        scored = database.sql(query).order("customer_id")["cluster"].fetchall()
    assert [label for (label,) in scored] == expected
    command = client.call_api("details", **get_reference(result))["command"]
    for line in command.replace(" && ", "\n").splitlines():
        assert CliRunner().invoke(app, shlex.split(line)[1:]).exit_code == 0, line
    assert read_rows(next(tmp_path.glob("*/labels.csv")).read_bytes()) == rows


def test_rows_are_paged_with_their_own_cells(client, result, customers):
    query = get_reference(result) | {"cluster": 0, "order": "file"}
    page = client.call_api("rows", **query, page=1)
    assert (page["row_count"], page["page_count"], len(page["rows"])) == (60, 2, 10)
    unusual = client.call_api("rows", **query | {"order": "unusual"}, page=0)
    lines = customers.decode().splitlines()
    for number, *cells in page["rows"] + unusual["rows"]:
        assert ",".join(cells) == lines[number]
    assert unusual["rows"] != sorted(unusual["rows"])


def test_candidate_of_comparison_opens_as_editable_result(client, table):
    comparison = client.run_job("compare", table, changes=KMEANS | {"k": "2-3"})
    assert [candidate["k"] for candidate in comparison["view"]["candidates"]] == [2, 3]
    result = client.run_job("select", comparison, candidate="kmeans:3")
    assert get_sizes(client.run_job("edit", result, merge=[0, 1])) == [100, 20]


def test_assignment_shows_sizes_moves_and_drift(client, result, customers):
    assignment = client.run_job("start_assignment", result)
    header, first, *others, last = customers.decode().splitlines()
    moved = first.partition(",")[0] + "," + last.partition(",")[2]
    path = client.upload_file("\n".join([header, moved, *others]))
    assignment = client.run_job("assign", assignment, changes={}, path=path)
    assert get_sizes(assignment) == [59, 40, 20] and not assignment["view"]["has_drift"]
    assert assignment["view"]["moves"] == {"moved": 1, "stayed": 118, "arrived": 0, "left": 1}
    assert read_rows(client.download_file(assignment, "moves"))[0]["customer_id"] == "C1000"

    path = client.upload_file("\n".join([header, *others[60:]]))
    assignment = client.run_job("assign", assignment, changes={}, path=path)
    assert assignment["view"]["has_drift"] and "--" not in assignment["view"]["drift_text"]
    table = client.run_job("refit", assignment)
    table = client.run_job("configure", table, column="age", role="ignore")
    assert list(get_columns(table, "role").values()) == ["ignore", "ignore", "use", "ignore"]
    for column in ("age", "batch"):
        table = client.run_job("configure", table, column=column, role="use")
    assert list(get_columns(table, "role").values()) == ["ignore", "use", "use", "use"]
    refit = client.run_job("run", table, changes={"k": "2", "ignore": ["batch"]})
    assert [cluster["id"] for cluster in refit["view"]["clusters"]] == [1, 2]
    assert "--like model.covey" in client.call_api("details", **get_reference(refit))["command"]


def test_failed_run_keeps_settings_and_results(client, table, result):
    table = client.run_job("configure", table, changes={"k": "500", "method": "kmeans"})
    table = client.run_job("run", table, changes={})
    assert table["error"] and table["options"] == {"k": "500", "method": "kmeans"}
    assert client.get_page(result["id"]) == result


def test_cancel_kills_the_work_and_keeps_edited_results(client, result):
    result = client.run_job("edit", result, rename={"0": "Young"})
    points = np.random.default_rng(0).random((150, 8)).round(3)
    table = client.open_file("\n".join(",".join(map(str, row)) for row in points))
    changes = {"k": "9", "method": "optimal", "time_limit": 3600}
    job = client.call_api("run", id=table["id"], changes=changes)
    wait_until(lambda: "optimal" in client.call_api("state")["job"]["stage"])
    pid = client.session.worker.pid
    assert client.http.post("/api/run", json={"id": table["id"], "changes": {}}).status_code == 400
    job = client.wait_for_job(client.call_api("cancel", job=job["id"]))
    assert job["is_cancelled"] and not job["error"] and not psutil.pid_exists(pid)
    result = client.run_job("edit", result, merge=[1, 2])
    assert get_sizes(result) == [60, 60] and result["view"]["clusters"][0]["name"] == "Young"


@pytest.mark.parametrize("name", [name for name, option in FIELDS.items() if option.resource])
def test_no_option_accepts_a_path(client, table, name, tmp_path):
    body = {"id": table["id"], "changes": {name: str(tmp_path)}}
    assert client.http.post("/api/configure", json=body).status_code == 400


@pytest.mark.parametrize(
    "changes",
    [{"out": "x"}, {"dask": "local"}, {"min_size": "ten"}, {"gamma": "nan"}, {"ignore": 3}],
)
def test_invalid_setting_is_rejected(client, table, changes):
    body = {"id": table["id"], "changes": changes}
    assert client.http.post("/api/configure", json=body).status_code == 400
    assert client.get_page(table["id"])["options"] == {}


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("../../a.csv", "a.csv"),
        ("C:\\data\\März 1.xlsx", "März 1.xlsx"),
        ("..", "table"),
        ("a\0b?.csv", "a_b_.csv"),
        ("é" * 300 + ".csv", "é" * 98 + ".csv"),
    ],
)
def test_upload_name_has_no_directory(filename, expected):
    assert sanitize_filename(filename) == expected
