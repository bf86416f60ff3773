"""The period of transactions that is aggregated: its reference date, length and window."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from covey.compute.arrays import Bools, Floats
from covey.errors import InputError
from covey.io.options import TableOptions
from covey.io.raw_table import Database
from covey.table.schema import RfmSpec
from covey.table.transactions.queries import build_window_query

_MIN_PERIOD_FRACTION = 0.5
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class Period:
    """Days are counted from 1970."""

    reference_day: int
    period_days: float  # The days covered, robust to a few very old transactions.
    window_days: int  # The days covered, without outlying dates.
    # Set if the table covers more days than in training, which would inflate orders and spend.
    first_day: int | None

    def mark_early(self, day_numbers: Floats) -> Bools:
        return day_numbers < (-np.inf if self.first_day is None else self.first_day)

    def mark_scored(self, day_numbers: Floats) -> Bools:
        return ~((day_numbers > self.reference_day) | self.mark_early(day_numbers))


def resolve_period(
    database: Database, day_counts: Mapping[int, int], spec: RfmSpec, options: TableOptions
) -> Period:
    """Measure the period from the number of transactions on each day."""
    if not day_counts:
        raise InputError(
            f"Column {spec.date_column!r} contains no dates. Pass another to --date-column."
        )
    days, counts = np.array(sorted(day_counts.items())).T.copy()
    reference_day = _resolve_reference_day(options.reference_date, int(days[0]), int(days[-1]))
    first_decile = np.quantile(days, 0.1, weights=counts, method="inverted_cdf")
    period_days = float(min(reference_day - days[0] + 1, 1.5 * (reference_day - first_decile + 1)))
    if period_days < _MIN_PERIOD_FRACTION * spec.period_days and not options.allow_short_log:
        raise InputError(
            f"The transactions cover {period_days:,.0f} days, but the model was trained on "
            f"{spec.period_days:,.0f}, so orders and spend would be too low. Use a period of "
            "similar length, or pass --allow-short-log."
        )
    with database.register_view("day_counts", {"day_number": days, "line_count": counts}):
        query = build_window_query("day_counts", f"({reference_day})")
        window_days = int(database.execute_sql(query).fetchall()[0][0])
    has_window = 0 < spec.window_days < window_days
    first_day = reference_day - spec.window_days + 1 if has_window else None
    return Period(reference_day, period_days, window_days, first_day)


def format_day(day: int) -> str:
    return date.fromordinal(day + _EPOCH_ORDINAL).isoformat()


def _resolve_reference_day(reference_date: str | None, first_day: int, last_day: int) -> int:
    if reference_date is None:
        return last_day
    try:
        day = date.fromisoformat(str(reference_date)[:10]).toordinal() - _EPOCH_ORDINAL
    except ValueError:
        raise InputError(
            f"--reference-date must have the format YYYY-MM-DD, not {reference_date!r}."
        ) from None
    if day < first_day:
        raise InputError(f"--reference-date {reference_date} is before the first transaction.")
    return day
