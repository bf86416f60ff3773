"""Named SQL expressions that refer to each other, laid out as a chain of common table expressions.

All SQL in this package is written for DuckDB, in constructs that `dialects` can translate.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

_NAME = re.compile(r"covey_\w+")
_MAX_OPERANDS = 50  # Engines limit the depth of an expression and the arguments of a function.


def quote_text(text: str) -> str:
    return "'" + text.replace("\0", "").replace("'", "''") + "'"


def format_number(value: float) -> str:
    """Format `value` exactly. A fraction has an exponent, or it would be read as a DECIMAL."""
    value = float(value)
    text = repr(int(value)) if value.is_integer() and abs(value) < 1e9 else repr(value)
    return text + "e0" * ("." in text and "e" not in text)


def format_offset(value: float) -> str:
    """Format the addition of `value` as a suffix, which is empty for 0."""
    return f" {'-' if value < 0 else '+'} {format_number(abs(value))}" if value else ""


def join_operands(operands: Sequence[str], operator: str = " + ", function: str = "") -> str:
    """Join `operands` by `operator`, in groups if there are many, as arguments of `function`."""
    if len(operands) > _MAX_OPERANDS:
        groups = batched(operands, _MAX_OPERANDS, strict=False)
        operands = [f"({join_operands(group, operator, function)})" for group in groups]
        return join_operands(operands, operator, function)
    joined = operator.join(operands) or "0"
    return f"{function}({joined})" if function and len(operands) > 1 else joined


def build_products(names: Sequence[str], coefficients: Iterable[float]) -> list[str]:
    """Return the nonzero terms of a dot product with the leading entries of `coefficients`."""
    pairs = zip(names, coefficients, strict=False)
    return [f"{format_number(coefficient)} * {name}" for name, coefficient in pairs if coefficient]


def build_switch(subject: str, results: Mapping[int, str], default: str = "") -> str:
    """Build a CASE on an integer."""
    branches = " ".join(f"WHEN {key} THEN {result}" for key, result in results.items())
    if not branches:
        return default or "NULL"
    return f"CASE {subject} {branches}{f' ELSE {default}' * bool(default)} END"


class Pipeline:
    """Each expression is computed once, in the first stage that follows those it refers to.

    Only an expression that refers to no other may refer to the source table.
    """

    def __init__(self, stage_prefix: str) -> None:
        self._stage_prefix = stage_prefix
        self._expressions: dict[str, str] = {}
        self._name_by_expression: dict[str, str] = {}
        self._inputs: dict[str, set[str]] = {}
        self._stages: dict[str, int] = {}
        self._stem_counts = Counter[str]()

    def define(self, stem: str, expression: str) -> str:
        """Return the name of a column that holds `expression`."""
        if expression in self._expressions:
            return expression
        if (name := self._name_by_expression.get(expression)) is None:
            self._stem_counts[stem] += 1
            name = f"covey_{stem}{self._stem_counts[stem]}"
            self._add_expression(name, expression, self._find_inputs(expression))
        return name

    def define_source(self, expression: str) -> str:
        """Like `define`, for an expression on the source table. Its headings may be any text."""
        if (name := self._name_by_expression.get(expression)) is None:
            self._stem_counts["cell"] += 1
            self._add_expression(
                name := f"covey_cell{self._stem_counts['cell']}", expression, set()
            )
        return name

    def build_stages(
        self, source: str, outputs: Iterable[str], keeps_source: bool = False, suffix: str = ""
    ) -> dict[str, str]:
        """Return the query of each stage by its name. The last one has the columns `outputs`.

        `source` is the first FROM clause, or "" for none. With `keeps_source`, every stage also
        has the source's columns, which requires `* EXCLUDE`.
        """
        stage_count = 1 + max(self._stages[name] for name in outputs)
        last_uses = dict.fromkeys(outputs, stage_count)
        for name in reversed(self._expressions):
            for used in self._inputs[name] if name in last_uses else ():
                last_uses[used] = max(last_uses.get(used, 0), self._stages[name])
        names = [name for name in self._expressions if name in last_uses]
        queries = {}
        for stage in range(stage_count):
            earlier = [name for name in names if self._stages[name] < stage <= last_uses[name]]
            passed = [name for name in earlier if last_uses[name] > stage]
            dropped = ", ".join(name for name in earlier if last_uses[name] == stage)
            if keeps_source:
                passed = [f"* EXCLUDE ({dropped})" if dropped else "*"]
            added = (f"{self._expressions[n]} AS {n}" for n in names if self._stages[n] == stage)
            items = ",\n  ".join([*[", ".join(passed)] * bool(passed), *added])
            from_clause = f"\nFROM {source}" * bool(source)
            source = f"{self._stage_prefix}{stage + 1}"
            queries[source] = f"SELECT\n  {items}{from_clause}{suffix}"
        return queries

    def _find_inputs(self, expression: str) -> set[str]:
        return {name for name in _NAME.findall(expression) if name in self._expressions}

    def _add_expression(self, name: str, expression: str, inputs: set[str]) -> None:
        self._expressions[name], self._name_by_expression[expression] = expression, name
        self._inputs[name] = inputs
        self._stages[name] = 1 + max((self._stages[used] for used in inputs), default=-1)


def join_stages(queries: Mapping[str, str], is_materialized: bool = False) -> str:
    """Return the WITH clause that defines `queries`."""
    keyword = "AS MATERIALIZED" if is_materialized else "AS"
    return "WITH " + ",\n".join(f"{name} {keyword} ({query})" for name, query in queries.items())
