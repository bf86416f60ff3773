"""The aggregation of `per` in score.sql: Covey's own queries, over cells that SQL parses."""

from collections.abc import Mapping

from covey.io.raw_table import quote_identifier
from covey.io.text_normalization import FALSE_TOKENS, MISSING_TOKENS, TRUE_TOKENS
from covey.table.schema import RfmSpec
from covey.table.transactions import queries
from covey.workflow.sql.cells import CellReader
from covey.workflow.sql.pipeline import Pipeline

CUSTOMERS = "customers"


def build_customer_stages(
    pipeline: Pipeline,
    spec: RfmSpec,
    readers: Mapping[str, CellReader],
    missing_tokens: tuple[str, ...],
    reference_day: int | None,
) -> dict[str, str]:
    """Return the stages from `input_rows` to `CUSTOMERS`, which has one row per customer.

    Without `reference_day`, the period ends at the last transaction, as in `covey assign`.
    """
    fields = {}
    if "last" in spec.extra_aggregates.values():  # It breaks ties between lines of one day.
        fields["line_number"] = pipeline.define_source("ROW_NUMBER() OVER ()")
    for alias, name, field_type in queries.list_line_fields(spec):
        expression = _parse_field(readers[name], field_type, missing_tokens)
        fields[alias] = pipeline.define("line", expression)
    fields["customer_id"] = fields["customer"]
    fields["customer"] = pipeline.define("line", f"LOWER({fields['customer']})")
    stages = pipeline.build_stages("input_rows", fields.values())
    aliases = ", ".join(f"{name} AS {alias}" for alias, name in fields.items())
    stages["parsed_lines"] = f"SELECT {aliases} FROM {list(stages)[-1]}"
    stages["lines"] = queries.build_line_query(spec, "parsed_lines")
    stages["day_counts"] = (
        "SELECT day_number, COUNT(*) AS line_count FROM lines GROUP BY day_number"
    )
    last_day = "MAX(day_number)" if reference_day is None else f"MAX({reference_day})"
    stages["period_end"] = f"SELECT {last_day} AS last_day FROM day_counts"
    period, first_day = "SELECT last_day FROM period_end", None
    if spec.window_days and reference_day is None:
        stages["dated_counts"] = "SELECT * FROM day_counts CROSS JOIN period_end"
        stages["covered"] = queries.build_window_query("dated_counts", "last_day")
        first_day = "first_day"
        period = (
            f"SELECT last_day, CASE WHEN window_days > {spec.window_days} THEN last_day - "
            f"{spec.window_days - 1} END AS first_day FROM period_end CROSS JOIN covered"
        )
    stages["period"] = period
    stages["period_lines"] = "SELECT * FROM lines CROSS JOIN period"
    stages["totals"] = queries.build_customer_query(
        spec, "period_lines", "(SELECT last_day FROM period)", first_day
    )
    stages["customer_ids"] = (
        "SELECT customer, MIN(customer_id) AS customer_id FROM lines GROUP BY customer"
    )
    names = list(map(quote_identifier, queries.list_customer_columns(spec)))
    columns = ", ".join(f"c{i} AS {name}" for i, name in enumerate(names) if i)
    stages[CUSTOMERS] = (
        f"SELECT customer_id AS {names[0]}, {columns} "
        "FROM totals JOIN customer_ids ON c0 = customer"
    )
    return stages


def _parse_field(reader: CellReader, field_type: str, missing_tokens: tuple[str, ...]) -> str:
    text = reader.text
    if field_type == "key":
        is_missing = reader.build_is_any({*MISSING_TOKENS, "none", *missing_tokens})
        is_float = f"LTRIM({text}, '0123456789') IN ('.0', ',0')"
        integer = f"SUBSTRING({text}, 1, LENGTH({text}) - 2)"
        return f"CASE WHEN {is_missing} THEN NULL WHEN {is_float} THEN {integer} ELSE {text} END"
    if field_type == "day":
        return f"FLOOR({reader.parse_value()})"
    if field_type == "number":
        return reader.parse_value()
    if field_type == "flag":
        is_true, is_false = (
            reader.build_is_any(t) for t in (TRUE_TOKENS | {"1.0"}, FALSE_TOKENS | {"0.0"})
        )
        return f"CASE WHEN {is_true} THEN 1 WHEN {is_false} THEN 0 END"
    if field_type == "share_index":
        return f"CASE {reader.build_lookup(reader.text_key)} END"
    return f"NULLIF({text}, '')"
