"""The user's options for one run, stored so that the run can be repeated."""

import contextlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any, cast

import numpy as np

from covey.errors import InputError
from covey.explain.run_options import (
    OPTIONS,
    RADIUS_OPTIONS,
    format_options,
    parse_sql_dialect,
    select_options,
)
from covey.io.options import TableOptions
from covey.methods.registry import MethodOptions, get_method

_KEYWORDS = {name for name, spec in OPTIONS.items() if spec.target in ("run", "table", "method")}
_CLUSTER_COUNT_OPTIONS = {"k", "height", "start"}  # Each determines the number of clusters.
# Options that describe one input file or one invocation, which a refit does not inherit.
_NON_INHERITED_OPTIONS = {
    *("encoding", "separator", "header", "skip_rows", "sheet", "reference_date", "trace", "like"),
    *("reveal", "reveal_rows", "dictionary"),
}


@dataclass(frozen=True)
class RunConfig:
    """The keywords of `covey.cluster` that determine its result."""

    k: int | None = None
    k_range: range | None = None  # The keyword `k`, if it only limits the choice.
    method: str = "auto"
    seed: int = 0
    min_size: int | None = None
    max_size: int | None = None
    balance_by: str | None = None
    contiguous: bool = False
    known_labels: str | None = None
    inferred_describe: tuple[str, ...] = ()  # The part of `table.describe` that is not a keyword.
    like: str | None = None  # The last two components of the earlier model's path.
    reveal: tuple[str, ...] = ()  # Columns whose labels and terms are shown even if they are names.
    reveal_rows: bool = False  # Whether to show the values of single rows and small clusters.
    dictionary: Any = None  # A path or a mapping. Once it is read, the file's name or None.
    dictionary_entries: Mapping[str, Any] = field(default_factory=dict)  # By column name.
    sql_dialect: str | None = None  # Of score.sql.
    options: MethodOptions = field(default_factory=MethodOptions)
    table: TableOptions = field(default_factory=TableOptions)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> RunConfig:
        """Validate the keywords of `covey.cluster`. A value of None means unset."""
        keywords = _drop_unset(keywords)
        if unknown := sorted(keywords.keys() - _KEYWORDS):
            valid_names = ", ".join(sorted(_KEYWORDS))
            raise InputError(f"There is no option {unknown[0]!r}. Valid options: {valid_names}.")
        if not isinstance(start := keywords.get("start", ""), str):
            centers = np.asarray(start, float).reshape(len(start), -1).tolist()
            keywords["start"] = "".join(",".join(map(repr, center)) + ";" for center in centers)
        if not isinstance(method := keywords.get("method", ""), str):
            raise InputError(f"method must be a name, such as 'kmeans', not {method!r}.")
        if not isinstance(seed := keywords.get("seed", 0), Integral) or seed < 0:
            raise InputError(f"seed must be an integer >= 0, not {seed!r}.")
        for name in RADIUS_OPTIONS:
            if isinstance(keywords.get(name), str):
                with contextlib.suppress(ValueError):  # A length such as "500m" stays text.
                    keywords[name] = float(keywords[name])
        if "sql_dialect" in keywords:
            keywords["sql_dialect"] = parse_sql_dialect(keywords["sql_dialect"])
        if "reveal" in keywords:
            keywords["reveal"] = TableOptions(columns=keywords["reveal"]).columns
        for name in ("reveal_rows", "contiguous"):
            if not isinstance(value := keywords.get(name, False), bool):
                raise InputError(f"{name} must be True or False, not {value!r}.")
        for name in keywords.keys() & {"balance_by", "known_labels"}:
            if not isinstance(keywords[name], str | Integral):
                kind = type(keywords[name]).__name__
                raise InputError(f"{name} must be the name of a column, but has type {kind}.")
            keywords[name] = str(keywords[name])
        if not isinstance(k := parse_k(keywords.pop("k", None)), range):
            keywords["k"] = k
        return cls(
            **select_options(keywords, "run"),
            k_range=k if isinstance(k, range) else None,
            options=cast(MethodOptions, select_options(keywords, "method")),
            table=TableOptions(**select_options(keywords, "table")),
        )

    @property
    def has_constraints(self) -> bool:
        limits = (self.min_size, self.max_size, self.balance_by, self.known_labels)
        return self.contiguous or any(limit is not None for limit in limits)

    def merge_keywords(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keywords of a refit: `overrides`, plus the compatible ones of this run."""
        overrides = _drop_unset(overrides)
        # A window is valid only together with the metric, which may be inherited.
        refit = RunConfig.from_keywords(overrides | {"window": None})
        dropped = set(_NON_INHERITED_OPTIONS)
        method = refit.method.lower()
        if "method" in overrides and method != self.method.lower():
            accepts_k = method == "auto" or get_method(method).accepts_k
            dropped |= {*self.options} | (set() if accepts_k else {"k"})
        if "metric" in overrides and overrides["metric"] != self.table.metric:
            dropped.add("window")
        if overrides.keys() & _CLUSTER_COUNT_OPTIONS:
            dropped |= _CLUSTER_COUNT_OPTIONS
        inherited = {
            name: value for name, value in self.to_keywords().items() if name not in dropped
        }
        reassigned = {*refit.table.columns, *refit.table.ignore, *refit.table.describe}
        for name in inherited.keys() & {"columns", "ignore", "describe"}:
            inherited[name] = tuple(item for item in inherited[name] if item not in reassigned)
        return inherited | overrides

    def to_keywords(self) -> dict[str, Any]:
        """Return the keywords that differ from their defaults."""
        keywords = {"k": f"{self.k_range[0]}-{self.k_range[-1]}"} if self.k_range else {}
        described = (name for name in self.table.describe if name not in self.inferred_describe)
        table = replace(self.table, describe=tuple(described))
        keywords |= {
            name: value
            for record, defaults in ((self, RunConfig()), (table, TableOptions()))
            for name in (record_field.name for record_field in fields(record))
            if name in _KEYWORDS and (value := getattr(record, name)) != getattr(defaults, name)
        }
        return keywords | dict(self.options)

    def format_command(self, source: str) -> str:
        """Return the shell command that repeats the run on the file `source`."""
        command = shlex.join(["covey", "cluster", source or "FILE"])
        return f"{command} {format_options(self.to_keywords())}".rstrip()


def parse_k(k: Any) -> Any:
    """Convert "5" to 5, and "3-8" to range(3, 9). A range of one value becomes that value."""
    if isinstance(k, str):
        if not (match := re.fullmatch(r"\s*(\d{1,15})\s*(?:[-\u2013]\s*(\d{1,15})\s*)?", k)):
            raise InputError(f"k must be a number of clusters, or a range such as 3-8, not {k!r}.")
        k = range(int(match[1]), int(match[2] or match[1]) + 1)
    if not isinstance(k, range):
        return k
    if len(k) == 1:
        return k[0]
    if not k or k.step != 1 or k.start < 2:
        raise InputError(
            f"A range of k must ascend in steps of 1 from 2 or more, as in 3-8, "
            f"not {k.start}-{k.stop - 1}" + f" in steps of {k.step}" * (k.step != 1) + "."
        )
    return k


def parse_centers(text: str) -> list[list[float]]:
    """Parse centers written as "1,2;3,4". Without a semicolon, each number is a 1-D center."""
    items = [item for item in text.split(";" if ";" in text else ",") if item.strip()]
    try:
        centers = [[float(value) for value in item.split(",")] for item in items]
    except ValueError:
        centers = []
    if len({len(center) for center in centers}) != 1 or not np.isfinite(centers).all():
        raise InputError(f'Initial centers must be written as 2,4,6 or "1,2;3,4", not {text!r}.')
    return centers


def _drop_unset(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}
