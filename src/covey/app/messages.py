"""Rewording of the library's messages for the page, where controls take the place of flags."""

import re
from collections.abc import Iterable
from html import escape

from covey.app.fields import FIELDS, get_label
from covey.web.server import JsonObject

_NAME_BY_FLAG = {
    flag: name
    for name, option in FIELDS.items()
    for flag in (*option.flags, *[option.negated_flag] * option.is_negatable)
}
_FLAG = rf"(?<![\w-])(?P<flag>{'|'.join(map(re.escape, _NAME_BY_FLAG))})(?![\w-])"
_INSTRUCTION = re.compile(
    r"(?:\b(?P<verb>[Pp]ass it to|[Pp]ass|[Uu]se|write|[Oo]mit) )?"
    + _FLAG
    + r"""(?: (?P<value>"[^"]+"|[^\s=]+=[\w:]+|\d[\w%-]*))?"""
)
# How the command says to use a column that is excluded by default.
_UNIT_WEIGHT = re.compile(r"""(?:pass )?--weight .+?=1(?:\.0)?["']?(?!\.?\d)""")
# An error may also name a Python keyword. A quoted word is a heading or a value.
_KEYWORD = re.compile(
    rf"(?<![\w'\"/-])(?P<name>k|{'|'.join(name for name in FIELDS if '_' in name)})"
    r"(?:=(?P<value>\d[\d,-]*(?<![,-]))(?P<noun> (?:clusters|districts|parts|rows)\b)?"
    r"|(?![\w'=-]|\.\w))"
)
# Phrases that a word-by-word substitution would garble.
_PHRASES = {
    "name it in --columns to use it": "set its role to “Use” to include it",
    "pass it to --describe": "set its role to “Describe only”",
    "--ignore it": "Set its role to “Leave out”",
    "left out by --ignore": "left out by you",
    "Select some with --columns": "Set some roles to “Use”",
    "Refit with --like": "These rows have drifted. Find the groups again",
    "Pass --day-first or --no-day-first": "Set --day-first to yes or no",
    ": --decimal . or --decimal ,": " under --decimal",
    "--weight NAME=1 uses one": "To include one, set its role to “Use”",
    "run covey edit DIR --level with its number of groups": "choose it under “Coarser or finer”",
    "Pass another": "Choose another",
    ": pass the": ": choose the",
}
# Markup, and the elements whose text is data or a command.
_NON_PROSE = r"<script.*?</script>|<pre.*?</pre>|<[^>]*>"


def reword_text(text: str) -> str:
    """Replace each flag in `text` with the label of its control."""
    for phrase, replacement in _PHRASES.items():
        text = text.replace(phrase, replacement)
    return _INSTRUCTION.sub(_reword_instruction, _UNIT_WEIGHT.sub("set its role to “Use”", text))


def reword_html(html: str, user_texts: Iterable[str] = ()) -> str:
    """Reword the prose of `html`. Occurrences of `user_texts`, such as names, are unchanged."""
    kept = {escape(text, quote=False) for text in user_texts if reword_text(text) != text}
    patterns = [_NON_PROSE, *map(re.escape, sorted(kept, key=len, reverse=True))]
    parts = re.split(f"({'|'.join(patterns)})", html, flags=re.DOTALL)
    parts[::2] = (reword_text(text) if "-" in text else text for text in parts[::2])
    return "".join(parts)


def build_message(text: str) -> JsonObject:
    """Return the reworded `text`, and the options that it mentions, to show their controls."""
    flags = re.findall(_FLAG, _UNIT_WEIGHT.sub("", text))
    names = dict.fromkeys(_NAME_BY_FLAG[flag] for flag in flags)
    return {"text": reword_text(text), "options": list(names)}


def build_error_message(text: str) -> JsonObject:
    message = build_message(text)
    return message | {"text": _KEYWORD.sub(_reword_keyword, message["text"])}


def _reword_keyword(match: re.Match[str]) -> str:
    if match["noun"]:
        return match["value"] + match["noun"]
    return f"“{get_label(match['name'])}”" + f" ({match['value']})" * bool(match["value"])


def _reword_instruction(match: re.Match[str]) -> str:
    option = FIELDS[_NAME_BY_FLAG[match["flag"]]]
    label, verb, value = f"“{get_label(option.name)}”", match["verb"], match["value"]
    is_negated = match["flag"] == option.negated_flag
    if value and "=" in value:
        column, _, value = value.strip('"').rpartition("=")
        label += f" of {column}"
    if not verb:
        return f"{label} set to {value or 'no'}" if value or is_negated else label
    if verb.lower() == "omit":
        text = f"clear {label}"
    elif verb.lower() == "pass it to":
        text = f"add it to {label}"
    elif option.value_type is bool and not option.is_negatable:
        text = f"tick {label}"
    else:
        value = "no" if is_negated else "yes" if option.value_type is bool else value
        text = f"set {label}" + f" to {value}" * bool(value)
    return text[0].upper() + text[1:] if verb[0].isupper() else text
