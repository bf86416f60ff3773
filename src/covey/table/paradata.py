"""Detection of the columns of a survey that are not answers: paradata and sampling weights."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np

from covey.io.text_normalization import fold_accents
from covey.table.inference.rating_scales import sort_rating_scale
from covey.table.schema import Column

_MIN_QUESTIONS = 3
_MAX_SURVEY_COLUMNS = 5000
_MIN_MEAN_WEIGHT, _MAX_MEAN_WEIGHT = 0.8, 1.25
# The patterns match headings in lower case, without accents, spaces or punctuation.
_PATTERNS = {
    # Only survey platforms write these.
    "signature": r"responseid|collectorid|.*(firstclick|lastclick|pagesubmit)|interviewtime"
    r"|lastpage|networkid|distributionchannel",
    # These are paradata only beside a signature: elsewhere, Status may be an answer.
    "platform": r"status|responsetype|responseset|progress|finished|locationlatitude|seed"
    r"|locationlongitude|locationaccuracy|userlanguage|startlanguage|externalreference"
    r"|externaldatareference|recipient(lastname|firstname|email)|customdata\d*|grouptime\d+"
    r"|q(recaptcha|relevantid|ballotbox|duplicate|unanswered|straightlining|datapolicy).*"
    r"|(q|qid)\d+(version|resolution|flashversion|javasupport)|(q|qid|fl|bl)[\d_]+do(q?\d.*)?"
    r"|.*displayorder.*|(start|end)(date|time)(utc)?|.+npsgroup",
    "response": r".*clickcount|duration(in)?(seconds|secs?|minutes|mins?)|duration|totalduration"
    r"|(survey|interview|response|completion)(duration|time|length)|timetaken|timespent"
    r"|timetocomplete|loi|(q|qid)\d+(time|timer|timing|rt|seconds)|(timer|timing)q?\d*"
    r"|(recorded|submit|submission|response)date(utc)?|datesubmitted|datestarted|submittedat"
    r"|datestamp|lastmodifiedtime|datelastaction|ipaddress|ipaddr|referr?er(url)?|refurl"
    r"|((q|qid)\d+|meta(info)?|browser(meta)?info)?(browser(name|version)?|operatingsystem|os"
    r"|useragent|screen(resolution|size|width|height))|devicetype",
    "start": r"start(ed)?(date|time|at)|startzeit|heurededebut|horadeinicio|begintijd",
    "end": r"(end(ed)?|completion|completed|finish(ed)?)(date|time|at)|endzeit|heuredefin"
    r"|fertigstellungszeit|horadefinalizacion|tijdvanvoltooien",
    # The first column of Google Forms, by language.
    "timestamp": r"timestamp|zeitstempel|horodateur|horodatage|marcatemporal"
    r"|informazionicronologiche|carimbodedatahora|tijdstempel|tidstampel|tidsstempel|tidsmerke"
    r"|sygnaturaczasowa",
    "sampling weight": r"(sampl(e|ing)|survey|design|case|respondent|person|poststrat\w*|raked?)"
    r"(weight|wgt|wt)\d*|[pd]weight|anweight|pspwght|fnlwgt|finalwt|perwt|wtss\w*|wtint\d+yr",
    "weight": r"(final)?(weights?|wgt|wght|wt)(w?\d+|final|var)?|gewicht(ung)?|poids|peso|weging"
    r"|pond(eration|eracion|era)?|vikt|vægt|vekt|waga",
}
_QUESTION_NAME = re.compile(r"[Qq](?:ID)?_?\d+(?:[a-z]|[_.r]\w+)?|.+\?.*|.+ \[.+\]", re.DOTALL)


def find_paradata(columns: Mapping[str, Column]) -> list[str]:
    """Return the names of the columns that describe a response: its timing, browser or status."""
    roles = _match_roles(tuple(columns))
    if not any(roles.values()) or not _is_survey(columns, roles):
        return []
    names = {*roles["signature"], *roles["response"], *roles["timestamp"]}
    if roles["signature"]:
        names.update(roles["platform"])
    if roles["start"] and roles["end"]:  # A lone start date may be an employee's.
        names.update(roles["start"], roles["end"])
    return [name for name in columns if name in names]


def find_sampling_weights(columns: Mapping[str, Column]) -> list[str]:
    """Return the columns named as sampling weights. A plain "weight" must also average about 1."""
    roles = _match_roles(tuple(columns))
    names = []
    for name in (*roles["sampling weight"], *roles["weight"]):
        column = columns[name]
        if column.column_type != "number" or (column.values < 0).any():
            continue
        mean = np.nansum(column.values) / max(len(column.values) - column.missing_count, 1)
        is_normalized = _MIN_MEAN_WEIGHT <= mean <= _MAX_MEAN_WEIGHT
        is_named = name in roles["sampling weight"]
        # Outside a survey, the weight of a sample, a case or a person is a mass.
        is_explicit = is_named and not _to_key(name).startswith(
            ("sample", "case", "person", "design")
        )
        if is_explicit or ((is_normalized or is_named) and _is_survey(columns, roles)):
            names.append(name)
    return names


@lru_cache(maxsize=1)
def _match_roles(names: tuple[str, ...]) -> dict[str, list[str]]:
    keys = {name: _to_key(name) for name in names} if len(names) <= _MAX_SURVEY_COLUMNS else {}
    return {
        role: [name for name, key in keys.items() if pattern.fullmatch(key)]
        for role, pattern in _compile_patterns().items()
    }


def _to_key(name: str) -> str:
    return re.sub(r"[\W_]", "", fold_accents(name))


def _is_survey(columns: Mapping[str, Column], roles: Mapping[str, list[str]]) -> bool:
    """Test for two columns of a survey platform, or for several questions."""
    if (
        roles["signature"]
        and len({*roles["signature"], *roles["platform"], *roles["response"]}) > 2
    ):
        return True
    return sum(map(_is_question, columns.values())) >= _MIN_QUESTIONS


def _is_question(column: Column) -> bool:
    spec = column.parse_spec
    if spec.is_checkbox or column.column_type == "multilabel":
        return True
    if column.column_type == "ordinal" and sort_rating_scale(column.levels):
        return True
    # Numbers under Q1 to Q4 may be quarters.
    is_answer = column.column_type in ("ordinal", "category") or "?" in column.name
    return is_answer and any(map(_QUESTION_NAME.fullmatch, (column.name, column.title)))


@cache
def _compile_patterns() -> dict[str, re.Pattern[str]]:
    return {role: re.compile(pattern) for role, pattern in _PATTERNS.items()}
