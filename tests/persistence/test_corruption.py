"""Model files are untrusted input: loading raises InputError or succeeds, and executes nothing."""

import csv
import json
import re
import tracemalloc
import zipfile

import numpy as np
import pytest

import covey
from covey.io.raw_table import Database
from covey.persistence.archive import FORMAT_VERSION
from tests.fuzz.models import (
    FIXTURE_DIRECTORY,
    TABLES,
    iter_json_slots,
    pack_model,
    read_model_parts,
    run_case,
    serialize_array,
)


@pytest.fixture
def load_parts(tmp_path):
    def write_and_load(content, arrays):
        (tmp_path / "changed.covey").write_bytes(pack_model(content, arrays))
        return covey.load(tmp_path / "changed.covey")

    return write_and_load


def test_fuzzed_models_are_rejected_or_valid(tmp_path):
    assert {"rejected on load", "assigned"} <= {run_case(seed, tmp_path) for seed in range(120)}


@pytest.mark.parametrize("seed", [336, 485, 1082, 2141, 3010, 5537, 5964])
def test_fuzzer_regression_seed_passes(seed, tmp_path):
    # A seed reproduces its case only with the fixtures that existed when it was found.
    run_case(seed, tmp_path, [name for name in TABLES if not name[0].isdigit()])


def test_newer_or_truncated_file_is_rejected(load_parts, tmp_path):
    content, arrays = read_model_parts(FIXTURE_DIRECTORY / "kmeans.covey")
    with pytest.raises(covey.InputError, match="Upgrade Covey"):
        load_parts(content | {"version": FORMAT_VERSION + 1}, arrays)
    (tmp_path / "truncated.covey").write_bytes(pack_model(content, arrays)[:-300])
    with pytest.raises(covey.InputError, match="corrupt"):
        covey.load(tmp_path / "truncated.covey")


@pytest.mark.parametrize("invalid", [np.zeros((7, 11, 2)), np.array([-5, 10**9]), np.array([{}])])
def test_any_invalid_array_is_rejected(load_parts, invalid):
    content, arrays = read_model_parts(FIXTURE_DIRECTORY / "kmeans.covey")
    for name in arrays:
        with pytest.raises(covey.InputError, match="corrupt"):
            load_parts(content, arrays | {name: invalid})


def test_nan_in_any_array_is_rejected(load_parts):
    content, arrays = read_model_parts(FIXTURE_DIRECTORY / "gmm-full.covey")
    for name in (name for name, array in arrays.items() if array.size):
        with pytest.raises(covey.InputError, match="corrupt"):
            load_parts(content, arrays | {name: arrays[name] * np.nan})


def test_unknown_record_tag_is_rejected(load_parts):
    content, arrays = read_model_parts(FIXTURE_DIRECTORY / "kmeans.covey")
    content["model"]["fields"]["assigner"]["record"] = "collections:OrderedDict"
    with pytest.raises(covey.InputError, match="corrupt"):
        load_parts(content, arrays)


def test_false_declared_size_allocates_no_memory(load_parts, tmp_path):
    content, arrays = read_model_parts(FIXTURE_DIRECTORY / "kmeans.covey")
    load_parts(content, arrays)
    oversized_array = serialize_array(np.zeros(1)).replace(b"(1,), }        ", b"(100000000,), }")
    with zipfile.ZipFile(tmp_path / "understated.covey", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", bytes(30_000_000))
        archive.getinfo("model.json").file_size = 100
    tracemalloc.start()
    with pytest.raises(covey.InputError, match="declared size"):
        load_parts(content, arrays | {"arrays/0.npy": oversized_array})
    with pytest.raises(covey.InputError, match="corrupt"):
        covey.load(tmp_path / "understated.covey")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000


INJECTION = """=1+1'"); <img src=x onerror=mark()> \x1b[2J {0} mark --"""
QUOTED = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*\"""")


@pytest.fixture
def queries(monkeypatch):
    recorded, execute_sql = [], Database.execute_sql
    monkeypatch.setattr(
        Database, "execute_sql", lambda self, sql: execute_sql(self, recorded.append(sql) or sql)
    )
    return recorded


@pytest.mark.parametrize("name", ["kprototypes", "log"])
def test_model_text_is_quoted_in_sql(name, load_parts, queries):
    content, arrays = read_model_parts(FIXTURE_DIRECTORY / f"{name}.covey")
    text_fields = {}  # The records that hold each (tag, field) pair.
    for container, key in iter_json_slots(content):
        if key == "fields":
            for field, value in container[key].items():
                if isinstance(value, str) or value == []:
                    text_fields.setdefault((container["record"], field), []).append(container[key])
    for (_, field), records in text_fields.items():
        before = [record[field] for record in records]
        for record, value in zip(records, before, strict=True):
            record[field] = [INJECTION] if value == [] else INJECTION
        try:
            load_parts(content, arrays).assign(TABLES[name])
        except covey.InputError as error:
            assert "mark" in str(error) or "corrupt" in str(error)
        for record, value in zip(records, before, strict=True):
            record[field] = value
    assert any("mark" in query for query in queries)
    assert not any("mark" in QUOTED.sub("", query) for query in queries)


def test_cluster_names_are_escaped_in_html_sql_and_csv(load_parts, queries, tmp_path):
    content, arrays = read_model_parts(FIXTURE_DIRECTORY / "kmeans.covey")
    fields = content["model"]["fields"]
    fields["group_names"] = [f"{INJECTION}{number}" for number in range(3)]
    fields["settings"] = json.dumps(json.loads(fields["settings"]) | {"missing": [INJECTION]})
    model = load_parts(content, arrays)
    model.assign(TABLES["kmeans"]).write(tmp_path / "assigned")
    covey.cluster(TABLES["kmeans"], like=model).write(tmp_path / "like")
    for run in ("assigned", "like"):
        with open(tmp_path / run / "labels.csv", newline="", encoding="utf-8") as labels:
            assert {row["cluster_name"][:3] for row in csv.DictReader(labels)} == {"'=1"}
    html = (tmp_path / "like/report.html").read_text(encoding="utf-8")
    assert "&lt;img src=x" in html and "<img src=x" not in html
    rules = (tmp_path / "like/rules.sql").read_text(encoding="utf-8")
    assert "mark" in rules
    assert not any("mark" in QUOTED.sub("", query) for query in [*queries, rules])
