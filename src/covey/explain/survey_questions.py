"""The subject of a survey question that is used as a column heading."""

import re

# "Q12.", "Q3_1 -", "4)" and the like.
_QUESTION_NUMBER = re.compile(r"^(?:[Qq]\d+[a-z]?(?:[_.]\d+)*\s*[-.:)]?|\d+[a-z]?[.)])\s+(?=\S)")
_INSTRUCTIONS = re.compile(
    r"\s*\((?:please |select|check|tick|choose|optional)[^()]*\)"
    r"|[.,:]?\s+(?:please )?(?:select|check|tick|choose) all that apply\.?"
    r"|\s+-\s+selected choice"
    r"|^(?:overall|in general|generally|on average|approximately|roughly|about),?\s+(?=how|what)"
    r"|^on a scale (?:of|from) \d+\s*(?:to|-)\s*\d+,?\s+",
    re.IGNORECASE,
)
# A matrix question: "stem [item]" in Google Forms, "stem - item" in Qualtrics and SurveyMonkey.
_MATRIX_ITEM = re.compile(r"(.+\s.+?)\s*\[([^\[\]]+)\]|(.+\s.+\s.+?|.+[?:])\s+-\s+(.+)")
_STEM_TEMPLATES = {
    "satisf": "satisfaction with {}",
    "importan": "importance of {}",
    r"\brat(?:e|ing)\b": "{} rating",
}
_ARTICLE = r"(?:(?:the|our|your|an?|this) )?"
_QUESTION_TEMPLATES = {
    rf"how (?:satisfied|happy) (?:are|were) you with {_ARTICLE}(.+)": "satisfaction with {}",
    rf"how important (?:is|are) {_ARTICLE}(.+?)(?: to you.*| when .*)?": "importance of {}",
    r"how likely (?:are you to|is it that you w\w+) (.+?)(?: to an? .*)?": "likelihood to {}",
    rf"(?:how (?:would|do) you|please) rate {_ARTICLE}(.+)": "{} rating",
    r"(?:how much|to what extent) do you agree(?: that| with)?:? (.+)": "{}",
    r"how (?:often|frequently) do you (.+)": "tendency to {}",
    rf"how much (?:money )?do you (?:usually |typically )?spend on {_ARTICLE}(.+)": "spend on {}",
    r"how many (.+?) (?:do|did|have) you (?:have|own|had)": "number of {}",
    r"how many (.+?) (?:do|did|have) you (.+)": "number of {} you {}",
    r"how many (.+)": "number of {}",
    r"how old are you": "age",
    rf"what(?: is|'s| are| was) {_ARTICLE}(.+)": "{}",
    rf"which (?:of the following |of these )?best describes {_ARTICLE}(.+)": "{}",
    r"(?:what|which) (?:of the following |of these )?(.+?) (?:do|did|have|are) you .+": "{}",
    r"(?:do|did|have|are|were|would) you (.+)": "{}",
}


def shorten_question(heading: str) -> str:
    """Return the subject of an English question, or the item of a matrix question.

    "Q4. How satisfied are you with the price?" gives "satisfaction with price". Other text loses
    only a question number.
    """
    text = _INSTRUCTIONS.sub("", _QUESTION_NUMBER.sub("", heading)).strip()
    if match := _MATRIX_ITEM.fullmatch(text):
        stem, item = (part for part in match.groups() if part)
        if _is_question(stem):
            return _format_matrix_item(stem, item.strip(" ."))
    text = text.rstrip(" ?:.")
    for pattern, template in _QUESTION_TEMPLATES.items():
        if match := re.fullmatch(pattern, text, re.IGNORECASE):
            return template.format(*match.groups())
    return text or heading


def lowercase_first_word(text: str) -> str:
    """Lower-case an initial capital, except in "I" and in words such as "TV" and "WiFi"."""
    first_word = re.split(r"[\s'-]", text, maxsplit=1)[0]
    return text[0].lower() + text[1:] if first_word.istitle() and first_word != "I" else text


def _is_question(stem: str) -> bool:
    return "?" in stem or stem.endswith(":") or len(stem.split()) > 4


def _format_matrix_item(stem: str, item: str) -> str:
    for pattern, template in _STEM_TEMPLATES.items():
        if re.search(pattern, stem, re.IGNORECASE) and not re.search("agree", stem, re.IGNORECASE):
            return template.format(re.sub(r"^(?:the|our) ", "", lowercase_first_word(item)))
    return item
