"""Each format version's stored keys and saved models. Never regenerate a released version's."""

import json
import re
import zipfile

import pytest

import covey
from covey.persistence import archive, schema
from tests.persistence.generate_fixtures import DIRECTORY, collect_stored_keys

parametrize_fixtures = pytest.mark.parametrize(
    "path",
    sorted(DIRECTORY.glob("v*/*.covey")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)


def read_pinned_keys(version):
    return json.loads((DIRECTORY / f"v{version}" / "keys.json").read_text())


@parametrize_fixtures
def test_released_model_reproduces_recorded_output(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    assigned = covey.load(path).assign(path.parent / expected["table"])
    assert (assigned.names, assigned.labels.tolist()) == (expected["names"], expected["labels"])
    assert assigned.unusual.mean() == pytest.approx(expected["mean_unusual"], abs=0.005)
    assert assigned.confidence.mean() == pytest.approx(expected["mean_confidence"], abs=0.005)


def test_stored_keys_match_format_version():
    assert collect_stored_keys() == read_pinned_keys(archive.FORMAT_VERSION), (
        "Released readers reject an unknown key as corruption. Increment FORMAT_VERSION, and run "
        "python -m tests.persistence.generate_fixtures."
    )


@pytest.mark.parametrize("version", range(1, archive.FORMAT_VERSION))
def test_keys_of_earlier_version_remain_readable(version):
    stored_keys = collect_stored_keys()
    for tag, keys in read_pinned_keys(version).items():
        assert set(keys) <= set(stored_keys[tag]), tag


@parametrize_fixtures
def test_fixture_stores_only_keys_of_its_version(path):
    records = []

    def collect_record(value):
        if "record" in value:
            records.append(value)
        return value

    content = json.loads(zipfile.ZipFile(path).read("model.json"), object_hook=collect_record)
    assert path.parent.name == f"v{content['version']}"
    pinned_keys = read_pinned_keys(content["version"])
    for record in records:
        assert set(record["fields"]) <= set(pinned_keys[record["record"]])
    settings = json.loads(content["model"]["fields"]["settings"])
    assert set(settings) <= set(pinned_keys["model.settings"])


def test_fixtures_cover_every_record_type():
    files = DIRECTORY.glob(f"v{archive.FORMAT_VERSION}/*.covey")
    text = "".join(zipfile.ZipFile(path).read("model.json").decode() for path in files)
    assert set(re.findall(r'"record": "(\w+)"', text)) == set(schema.RECORDS)
