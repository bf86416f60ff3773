"""Quiz questions and the grading of responses."""

import math
import re
import unicodedata
from dataclasses import dataclass, field

from covey.errors import InputError
from covey.learn.formatting import format_point

_TOLERANCE = 0.01  # Accepts two decimal places, rounded or truncated.
_MIXED_FRACTION = re.compile(r"(?<![\d./])(\d{1,15})\s+(\d{1,15})/(\d{1,15})(?![\d./])")


@dataclass(frozen=True)
class QuestionPart:
    """One graded item. `answer` is a tuple of numbers, or one of `choices`."""

    label: str
    answer: tuple[float, ...] | str
    choices: tuple[str, ...] = ()

    @property
    def answer_text(self) -> str:
        return self.answer if isinstance(self.answer, str) else format_point(self.answer)

    def is_correct(self, response: str) -> bool:
        """Grade `response`. It is incorrect if empty. Unparsable text raises `InputError`."""
        if not (response := response.strip().lower()):
            return False
        if isinstance(self.answer, str):
            if response not in map(str.lower, self.choices):
                raise InputError(f"{self.label}: choose from {', '.join(self.choices)}.")
            return response == self.answer.lower()
        if len(numbers := _parse_numbers(response, len(self.answer))) != len(self.answer):
            example = "a number, as in 2.5" if len(self.answer) == 1 else "x and y, as in 2.5, 4"
            raise InputError(f"{self.label}: write {example}.")
        return all(
            abs(expected - actual) < _TOLERANCE - 1e-9
            for expected, actual in zip(self.answer, numbers, strict=True)
        )


@dataclass(frozen=True)
class Question:
    """A question with either `parts` and `solution_steps`, or a `rubric` for self-grading."""

    title: str
    prompt: str
    parts: list[QuestionPart] = field(default_factory=list)
    solution_steps: list[str] = field(default_factory=list)
    table: list[list[str]] = field(default_factory=list)  # The first row is the header.
    curve: list[float] = field(default_factory=list)  # Values for k = 1, 2, ...
    rubric: list[str] = field(default_factory=list)


def _parse_numbers(text: str, expected_count: int) -> list[float]:
    """Parse text such as "(2.5, 10/3)" or "3 1/3".

    "3 1/3" is one number, unless that leaves fewer than `expected_count`.
    """
    # NFKC turns a character such as ½ into digits around a fraction slash.
    text = unicodedata.normalize("NFKC", re.sub("(?=[¼-¾⅐-⅞])(?<=[0-9])", " ", text))
    text = text.replace("\N{FRACTION SLASH}", "/").replace("\N{MINUS SIGN}", "-")
    text = "/".join(side.strip() for side in text.split("/"))
    improper_text = _MIXED_FRACTION.sub(
        lambda match: f"{int(match[1]) * int(match[3]) + int(match[2])}/{match[3]}", text
    )
    numbers = _parse_tokens(improper_text)
    return numbers if len(numbers) >= expected_count else _parse_tokens(text)


def _parse_tokens(text: str) -> list[float]:
    """Parse decimals and simple fractions. Return [] unless every token is a finite number."""
    tokens = re.findall(r"[^\s,;()]+", text)
    try:
        numbers = [
            float(numerator) / float(denominator if slash else 1)
            for numerator, slash, denominator in (token.partition("/") for token in tokens)
        ]
    except ValueError, ZeroDivisionError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []
