import re

import pytest

from covey.explain.run_options import OPTIONS
from covey.persistence import schema


@pytest.fixture
def sections(pytestconfig):
    """The text under each third-level heading of model-format.md."""
    text = (pytestconfig.rootpath / "docs/model-format.md").read_text(encoding="utf-8")
    return dict(re.findall(r"^### `?(.+?)`?\n(.*?)(?=^#)", text, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("tag", schema.RECORDS)
def test_manual_lists_every_stored_field(tag, sections):
    documented = re.findall(r"^\| `(\w+)` \|", sections[tag], re.MULTILINE)
    assert documented == list(schema.RECORDS[tag].attributes)


def test_manual_lists_every_settings_key(sections):
    stored = {name for name, spec in OPTIONS.items() if spec.target in ("run", "table", "method")}
    assert set(re.findall(r"`(\w+)`", sections["Keys of settings"])) == stored


@pytest.mark.parametrize("tag", schema.RECORDS)
def test_schema_covers_every_dataclass_field(tag):
    assert schema.get_tag(schema.get_record_type(tag)) == tag
