"""The cluster profiles as a tidy table: one row per cluster, column and statistic."""

import csv
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from covey.explain.summary_schema import ClusterSummary
from covey.io.formula_escaping import escape_formula


class ProfileRow(NamedTuple):
    cluster: int
    cluster_name: str
    column: str
    statistic: str
    level: str | None  # The category, for the statistic "share".
    value: float | None
    text: str | None  # In place of `value`, for a date or a time.


def iterate_profile_rows(
    clusters: Sequence[ClusterSummary], escape: Callable[[str], str] = str
) -> Iterator[tuple[Any, ...]]:
    """Yield the fields of `ProfileRow` for each statistic. A suppressed cluster has none."""
    for cluster in clusters:
        profiles: Any = {} if cluster["suppressed"] else cluster["profile"]
        for column, profile in profiles.items():
            prefix = cluster["id"], escape(cluster["name"]), escape(column)
            for statistic, value in profile.items():
                if statistic == "shares":
                    for level, share in value.items():
                        yield *prefix, "share", escape(level), share, None
                elif isinstance(value, str):
                    yield *prefix, statistic, None, None, escape(value)
                else:
                    yield *prefix, statistic, None, value, None


def write_profile_table(clusters: Sequence[ClusterSummary], path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(ProfileRow._fields)
        writer.writerows(iterate_profile_rows(clusters, cache(escape_formula)))
