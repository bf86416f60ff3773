"""Translation from DuckDB's SQL by SQLGlot, which is imported only for another dialect."""

from typing import Any

# These lack `* EXCLUDE`, and would inline each stage into every use of its columns.
ROW_WISE_DIALECTS = ("postgres", "sqlite")
_NUMBER_PATTERN = "^[-+]?([0-9]{1,200}[.]?[0-9]{0,200}|[.][0-9]{1,200})([eE][-+]?[0-9]{1,2})?$"


def translate_query(query: str, dialect: str) -> str:
    if dialect == "duckdb":
        return query
    import sqlglot
    from sqlglot import exp

    tree = sqlglot.parse_one(query, read="duckdb")
    if dialect in ROW_WISE_DIALECTS:  # SQLGlot would write a CAST, which fails or gives 0.
        for node in list(tree.find_all(exp.TryCast)):
            node.replace(_guard_cast(node, dialect))
    if dialect == "snowflake":  # SQLGlot keeps a TRY_CAST only if its operand is known to be text.
        for node in tree.find_all(exp.TryCast):
            node.this.type = exp.DataType.build("text")
    if dialect in ("snowflake", "spark"):  # Their ROW_NUMBER requires an ORDER BY.
        for window in tree.find_all(exp.Window):
            if isinstance(window.this, exp.RowNumber):
                window.set("order", exp.Order(expressions=[exp.Literal.number(1)]))
    return tree.sql(dialect, copy=False, pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE)


def _guard_cast(node: Any, dialect: str) -> Any:
    """Return the equivalent of a TRY_CAST from text to DOUBLE."""
    from sqlglot import exp

    text, number = node.this, exp.Cast(this=node.this.copy(), to=node.to)
    is_number: Any = (
        exp.RegexpLike(this=text, expression=exp.Literal.string(_NUMBER_PATTERN))
        if dialect == "postgres"
        # SQLite converts the text for this comparison only if all of it is a number.
        else exp.EQ(this=number.copy(), expression=text)
    )
    return exp.Case(ifs=[exp.If(this=is_number, true=number)])
