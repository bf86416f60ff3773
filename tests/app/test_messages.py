import ast
import re
from pathlib import Path

import pytest

from covey.app import messages
from covey.app.fields import FIELDS
from covey.app.messages import build_error_message, build_message, reword_html, reword_text
from covey.explain.run_options import OPTIONS
from covey.utils.diagnostics import DiagnosticCode


@pytest.mark.parametrize(
    ("text", "expected_text", "expected_options"),
    [
        ("Or pass --no-header.", "Or set “First row has headings” to no.", ["header"]),
        ("Pass --skip-rows 1.", "Set “Rows above the headings” to 1.", ["skip_rows"]),
        ("Use --kind zip=number.", "Set “Kind” of zip to number.", ["kinds"]),
        ("Omit --per or --like.", "Clear “One row per” or “Earlier model”.", ["per", "like"]),
        (
            "Or run covey edit DIR --level with its number of groups.",
            "Or choose it under “Coarser or finer”.",
            [],
        ),
        ("A well-kept --unknown.", "A well-kept --unknown.", []),
    ],
)
def test_flags_become_labels_and_controls(text, expected_text, expected_options):
    assert build_message(text) == {"text": expected_text, "options": expected_options}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k=8 clusters of min_size=3,000 rows.", "8 clusters of 3,000 rows."),
        (
            "Leave out k=3, or decrease k.",
            "Leave out “Number of groups” (3), or decrease “Number of groups”.",
        ),
        ("Column 'min_size' of k.csv suits k-means.", "Column 'min_size' of k.csv suits k-means."),
        (
            "To cluster on it, pass --weight 'Paid up=1'.",
            "To cluster on it, set its role to “Use”.",
        ),
    ],
)
def test_keywords_in_errors_become_labels(text, expected):
    assert build_error_message(text) == {"text": expected, "options": []}


def test_no_diagnostic_or_help_text_keeps_a_flag():
    texts = [code.value.template for code in DiagnosticCode]
    for text in texts + [option.help for option in FIELDS.values()]:
        assert not re.search(r"--\w", reword_text(text)), text


def test_each_reworded_phrase_occurs_in_a_message_of_the_library():
    own_path = Path(messages.__file__)
    sources = (p.read_text("utf-8") for p in own_path.parents[1].rglob("*.py") if p != own_path)
    texts = "\n".join(
        node.value
        for source in sources
        if "--" in source or "InputError" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert [phrase for phrase in messages._PHRASES if phrase not in texts] == []


def test_user_texts_are_unchanged():
    html = "<td>A &amp; B --per month</td><li>Omit --per.</li>"
    expected = "<td>A &amp; B --per month</td><li>Clear “One row per”.</li>"
    assert reword_html(html, ["A & B --per month", "per"]) == expected


def test_markup_commands_and_figure_data_are_unchanged():
    unchanged = '<pre><code>--per x</code></pre><script>"--per"</script><i style="--k:1"></i>'
    assert reword_html(f"{unchanged}--per") == f"{unchanged}“One row per”"


def test_every_option_has_a_field_unless_it_concerns_the_terminal_or_a_path():
    assert OPTIONS.keys() - FIELDS.keys() == {"dask", "json", "out", "overwrite", "trace"}
    for option in OPTIONS.values():
        assert option.resource or option.metavar not in ("FILE", "DIR", "MODEL", "LABELS")
