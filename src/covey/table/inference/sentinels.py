"""Detection of sentinel values that encode missing data, and of capped (top-coded) values.

Looking like a code only makes an extreme value a candidate. It is a sentinel if it is impossible
for its column, or if other columns have the same candidate.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.io.text_normalization import has_any_word
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

# Nines, their neighbors in a codebook (997, -98, 888, 77), and small or round negative numbers.
_CODE_PATTERN = re.compile(
    r"-?(9{2,}\.9+|9+[5-9]|[6-8]{2,}(?<=66|77|88))|-999\.25|-[1-9]|-[1-9]0{2,}|[7-9]"
)
_NINES_PATTERN = re.compile(r"-?9{2,}(\.9+|\.25)?")
_MAX_CODES = 5  # At each end of a column.
_MIN_DISTINCT_VALUES = 10  # Fewer values say nothing about a range, unless they form a scale.
_MIN_RANGE_RATIO = 10  # A code this many ranges away from the other values is impossible.
_MAX_SCALE_POINTS = 7  # Of a scale whose codes have one digit.
# In these columns, 999 is a plausible price or order size, and -100 a plausible refund.
_UNBOUNDED_WORDS = (
    "price amount spend spent cost fee charge charges total revenue sales paid value mrr arr "
    "income salary profit balance payment budget quantity qty units"
)
_MIN_CAP_COUNT = 10
_MIN_CODE_COUNT = 3  # Of a 9 above a scale. Fewer may be the tail of a count.
_COUNT_WORDS = "count num number n size children kids rooms bedrooms people visits years days"
_CHANGE_WORDS = "growth change return returns margin pct percent yoy roi delta diff"
_BOUNDED_WORDS = (
    "age height weight bmi pulse pressure bp temperature temp humidity hours pct percent error"
)


class Evidence(IntEnum):
    """How strongly a column alone indicates that a value is a code."""

    PLAUSIBLE = 0  # It stands out, but is natural for the column.
    SUSPICIOUS = 1  # It is repeated, and far from the other values.
    IMPOSSIBLE = 2


@dataclass(frozen=True)
class Candidate:
    """An extreme value of a column that looks like a code."""

    value: float
    count: int
    evidence: Evidence

    def is_sentinel(self, shared_sentinels: Collection[float]) -> bool:
        return self.evidence is Evidence.IMPOSSIBLE or self.value in shared_sentinels


def may_have_codes(distinct: Floats) -> bool:
    """Rule out, by its ends alone, a column whose sorted values are `distinct`."""
    low, high = distinct[[0, -1]].tolist() if len(distinct) else (0, 0)
    return (low <= -99 or low == int(low) < 0) or (high >= 99 or high == int(high) > 0)


def find_candidates(
    name: str, distinct: Floats, counts: Ints, *, is_unbounded: bool = False
) -> list[Candidate]:
    """Return the candidates at both ends of the sorted `distinct` values of the column `name`.

    `is_unbounded` marks a column in which any number is possible, whatever its name.
    """
    low_count, high_count = _count_codes(distinct, -1), _count_codes(distinct[::-1], 1)
    if not (low_count or high_count):
        return []
    is_unbounded = is_unbounded or has_any_word(name, _UNBOUNDED_WORDS)
    candidates = []
    for step, code_count, opposite_count in [
        (1, low_count, high_count),
        (-1, high_count, low_count),
    ]:
        values, frequencies = distinct[::step], counts[::step]
        # Codes at the opposite end would inflate the range. One-digit values there barely do.
        stop = len(values) - int((np.abs(values[len(values) - opposite_count :]) > 9).sum())
        splits = [
            (evidence, size)
            for size in range(1, min(code_count, stop - 2) + 1)
            if (evidence := _weigh_evidence(name, values[:stop], frequencies, size, is_unbounded))
            is not None
        ]
        if splits:
            evidence, size = max(splits)
            pairs = zip(values[:size].tolist(), frequencies[:size].tolist(), strict=True)
            candidates += [Candidate(value, count, evidence) for value, count in pairs]
    return candidates


def find_shared_sentinels(candidates: Iterable[Candidate]) -> frozenset[float]:
    """Return the values that are impossible in one column of a table, or suspicious in several."""
    scores = Counter[float]()
    for candidate in candidates:
        scores[candidate.value] += candidate.evidence
    # One-digit values stand out by chance more often, so they need one more column.
    return frozenset(
        value for value, score in scores.items() if score >= (2 if abs(value) > 9 else 3)
    )


def report_candidates(
    name: str, candidates: Iterable[Candidate], sentinels: Collection[float], keep_sentinels: bool
) -> list[Diagnostic]:
    """Report the `sentinels` among `candidates`, and the suspicious values that are kept."""
    code = DiagnosticCode.SENTINEL_KEPT if keep_sentinels else DiagnosticCode.SENTINEL_MASKED
    return [
        _describe_value(
            code if item.value in sentinels else DiagnosticCode.SENTINEL_SUSPECTED,
            name,
            item.value,
            item.count,
        )
        for item in candidates
        if item.value in sentinels or item.evidence
    ]


def report_cap(
    name: str, distinct: Floats, counts: Ints, candidates: Iterable[Candidate]
) -> list[Diagnostic]:
    """Report a maximum that is so frequent that larger values were probably cut to it."""
    is_capped = (
        len(distinct) >= 3 * _MIN_DISTINCT_VALUES
        and counts[-1] >= _MIN_CAP_COUNT
        and distinct[-1]
        and all(item.value != distinct[-1] for item in candidates)
        and counts[-1] >= max(0.01 * counts.sum(), 5 * counts[-6:-1].mean())
    )
    code = DiagnosticCode.CAPPED_VALUES
    return [_describe_value(code, name, distinct[-1], counts[-1])] if is_capped else []


def report_unsampled_sentinels(name: str, values: Floats) -> list[Diagnostic]:
    """Report likely sentinels in a chunk that were too rare to occur in the sample."""
    ends = [reducer.reduce(values) for reducer in (np.fmin, np.fmax)]
    if not any(_CODE_PATTERN.fullmatch(f"{end:.15g}") for end in ends):
        return []
    distinct, counts = np.unique_counts(values[~np.isnan(values)])
    candidates = [
        replace(item, count=int(counts[np.searchsorted(distinct, item.value)]))
        for item in find_candidates(name, distinct, np.maximum(counts, 2))
    ]
    return report_candidates(name, candidates, (), keep_sentinels=False)


def _describe_value(code: DiagnosticCode, name: str, value: float, count: int) -> Diagnostic:
    return Diagnostic(code, name, int(count), arguments=(f"{value:.15g}",))


def _count_codes(values: Floats, sign: int) -> int:
    """Count the leading `values` that have `sign` and look like codes."""
    for index, value in enumerate(values[:_MAX_CODES].tolist()):
        if value * sign <= 0 or not _CODE_PATTERN.fullmatch(f"{value:.15g}"):
            return index
    return min(len(values), _MAX_CODES)


def _weigh_evidence(
    name: str, values: Floats, counts: Ints, size: int, is_unbounded: bool
) -> Evidence | None:
    """Weigh the first `size` of the distinct `values` as codes, or return None if they are typical.

    `values` is sorted from the extreme inwards, and `counts` is aligned with it.
    """
    codes, others = values[:size], values[size:]
    extreme, gap = float(codes[0]), abs(float(codes[-1]) - float(others[0]))
    value_range = abs(float(others[-1]) - float(others[0]))
    is_isolated, is_repeated = gap > value_range, counts[:size].max() > 1
    is_spike = counts[:size].max() >= 5 * counts[size : size + 3].max()
    is_scale = value_range < 2 * len(others) and not (others % 1).any()
    has_nines = any(_NINES_PATTERN.fullmatch(f"{code:.15g}") for code in codes)

    is_out_of_range = is_isolated or (others[0] >= 0 and is_repeated)
    if has_nines and extreme < 0 and is_out_of_range and (is_repeated or extreme <= -999):
        return Evidence.IMPOSSIBLE
    if 0 < extreme <= 9:
        return None if is_unbounded else _weigh_off_scale_code(name, codes, others, counts[:size])
    is_separate = is_isolated or (is_spike and gap > abs(float(others[:4][-1]) - float(others[0])))
    is_price_list = len(others) > 2 and (others % 10 >= 9).mean() > 0.4
    is_total_loss = extreme == -100 and (
        others[0] < 0 or "%" in name or has_any_word(name, _CHANGE_WORDS)
    )
    if not is_repeated or is_total_loss or ((is_unbounded or is_price_list) and extreme < 99_999):
        return Evidence.PLAUSIBLE if is_separate else None
    if extreme < 0 <= others[0] and _is_impossible_negative(codes, others, is_isolated, is_spike):
        return Evidence.IMPOSSIBLE
    if not is_isolated:
        return Evidence.PLAUSIBLE if is_separate else None
    if extreme > 0 and not has_nines and not is_scale:
        return Evidence.PLAUSIBLE
    is_impossible = (
        (has_nines and (size > 1 or extreme >= 9999 or has_any_word(name, _BOUNDED_WORDS)))
        or (has_nines and is_scale and len(others) <= _MIN_DISTINCT_VALUES + 1)
        or (
            gap > _MIN_RANGE_RATIO * value_range
            and (is_scale or len(others) > _MIN_DISTINCT_VALUES)
        )
    )
    return Evidence.IMPOSSIBLE if is_impossible else Evidence.SUSPICIOUS


def _weigh_off_scale_code(
    name: str, codes: Floats, others: Floats, counts: Ints
) -> Evidence | None:
    """Weigh one-digit `codes`, such as 9 or 9 and 8, above the descending points of a scale."""
    low, high = others[-1], others[0]
    if codes[0] < 8 or codes[-1] - high <= 1 or low < 0 or (others % 1).any():
        return None
    is_complete = low <= 1 and high - low + 1 == len(others) <= _MAX_SCALE_POINTS
    if not is_complete or counts.max() < 2:
        return Evidence.PLAUSIBLE if len(others) <= _MAX_SCALE_POINTS and low > 0 else None
    if low == 0:  # Counts start at 0 too.
        return Evidence.SUSPICIOUS if high <= 4 and counts.max() >= _MIN_CODE_COUNT else None
    is_rating = codes[0] == 9 and high <= 5 and not has_any_word(name, _COUNT_WORDS)
    is_frequent = counts.sum() >= _MIN_CODE_COUNT
    return Evidence.IMPOSSIBLE if is_rating and is_frequent else Evidence.SUSPICIOUS


def _is_impossible_negative(
    codes: Floats, others: Floats, is_isolated: bool, is_spike: bool
) -> bool:
    """Test whether the negative `codes` are more than the lower tail of non-negative `others`."""
    if codes[0] == -1:  # A valid value in -1, 0, 1, 2, ... unless it is unusually frequent.
        is_positive = others[0] >= 1 and len(others) > 2
        return bool(is_positive or (is_spike and len(others) > _MIN_DISTINCT_VALUES))
    if codes[0] == -9:  # Surveys use -9, -8 and -1 together.
        return len(codes) < _MAX_CODES and bool(len(codes) == 1 or others[0] >= 1 or is_isolated)
    return bool(codes[0] < -9 or others[0] - codes[-1] >= 5)
