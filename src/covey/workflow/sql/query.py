"""The text of score.sql, from a model record alone."""

import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from covey.errors import UnsupportedSqlError
from covey.explain.run_options import SQL_DIALECTS, parse_sql_dialect
from covey.explain.scoring_spec import ScoringSpec, SourceColumn
from covey.io.raw_table import quote_identifier
from covey.persistence.model_record import ModelRecord
from covey.table.schema import ParseSpec
from covey.utils.formatting import format_agreement
from covey.workflow.naming import NOISE_NAME
from covey.workflow.sql.cells import CellReader
from covey.workflow.sql.dialects import ROW_WISE_DIALECTS, translate_query
from covey.workflow.sql.features import build_features, validate_encoders
from covey.workflow.sql.pipeline import Pipeline, build_switch, join_stages, quote_text
from covey.workflow.sql.predictors import MAX_CENTERS, build_label, is_expressible
from covey.workflow.sql.series import limit_preprocessor
from covey.workflow.sql.source_formats import build_default_spec
from covey.workflow.sql.transactions import CUSTOMERS, build_customer_stages

type DisclosedLabels = Mapping[str, Collection[str]]  # By column name.


class QueryOptions(NamedTuple):
    dialect: str
    disclosed_labels: DisclosedLabels  # Other labels are matched by checksum.
    reference_day: int | None = None  # For transactions.


def export_sql(record: ModelRecord, dialect: str | None, disclosed_labels: DisclosedLabels) -> str:
    """Return the query with its header. The default `dialect` is that of the model's run."""
    dialect = parse_sql_dialect(dialect or record.config.sql_dialect or SQL_DIALECTS[0])
    validate_sql_support(record)
    spec = record.scoring or build_default_spec(record)
    if not spec.approximation and not is_expressible(record.predictor):
        raise UnsupportedSqlError(
            f"This {record.method} model has no approximation for SQL. Use covey assign, or fit "
            "it again with covey cluster --like."
        )
    query = build_query(record, spec, QueryOptions(dialect, disclosed_labels))
    paragraphs = _describe_query(record, spec, dialect, "covey_checksum" in query)
    lines = (line for text in paragraphs for line in textwrap.wrap(text, 96))
    return "".join(f"-- {line}\n" for line in lines) + translate_query(query, dialect)


def validate_sql_support(record: ModelRecord) -> None:
    validate_encoders(record.preprocessor)
    if record.k > MAX_CENTERS:
        raise UnsupportedSqlError(
            f"score.sql supports up to {MAX_CENTERS} clusters, not k={record.k:,}. "
            "Use covey assign."
        )


def describe_sql_export(record: ModelRecord) -> list[str]:
    """Return the summary's note on a query that is inexact, or requested but impossible."""
    try:
        validate_sql_support(record)
    except UnsupportedSqlError as error:
        return [f"There is no score.sql. {error}"] * bool(record.config.sql_dialect)
    if (spec := record.scoring) is None or spec.agreement >= 0.999:
        return []
    subject = "approximates the model, and " * bool(spec.approximation)
    return [
        f"score.sql {subject}gives {format_agreement(spec.agreement)} of the rows their own group."
    ]


def build_query(record: ModelRecord, spec: ScoringSpec, options: QueryOptions) -> str:
    """Return the query in DuckDB's syntax, laid out for `options.dialect`."""
    schema, stages, source = record.preprocessor.schema, {}, "input_rows"

    def create_readers(
        pipeline: Pipeline, parse_specs: Iterable[ParseSpec], columns: Sequence[SourceColumn]
    ) -> dict[str, CellReader]:
        by_name = {column.name: column for column in columns}
        return {
            item.name: CellReader(
                pipeline,
                f"{source}.{quote_heading(by_name[item.name], spec, options.dialect)}",
                item,
                by_name[item.name],
                schema.missing_tokens,
                options.disclosed_labels.get(item.name, ()),
            )
            for item in parse_specs
        }

    if rfm_spec := schema.rfm_spec:
        pipeline = Pipeline("parsing")
        readers = create_readers(pipeline, rfm_spec.parse_specs, spec.transaction_columns)
        stages = build_customer_stages(
            pipeline, rfm_spec, readers, schema.missing_tokens, options.reference_day
        )
        source = CUSTOMERS
    pipeline = Pipeline("scoring")
    readers = create_readers(pipeline, schema.parse_specs, spec.columns)
    features = build_features(pipeline, record.preprocessor, readers)
    label = build_label(features, spec.approximation or record.predictor, spec.max_missing_count)
    ids = dict(enumerate(map(str, record.ids[record.label_to_index])))
    cluster = build_switch(label, ids, "-1")
    if record.labels_empty_rows_as_noise:
        is_empty = pipeline.define("empty", f"CASE WHEN {features.build_is_empty()} THEN 1 END")
        cluster = f"CASE WHEN {is_empty} = 1 THEN -1 ELSE {cluster} END"
    cluster = pipeline.define("id", cluster)
    names = dict(zip(record.ids.tolist(), map(quote_text, record.cluster_names), strict=True))
    return _select_rows(stages, pipeline, source, cluster, names, options.dialect)


def _select_rows(
    stages: dict[str, str],
    pipeline: Pipeline,
    source: str,
    cluster: str,
    names: dict[int, str],
    dialect: str,
) -> str:
    """Select all columns of `source` without listing them, then the cluster and its name."""
    noise_name = quote_text(NOISE_NAME)
    name = build_switch(cluster, names, noise_name)
    outputs = f'{cluster} AS "cluster",\n  {name} AS cluster_name'
    if dialect not in ROW_WISE_DIALECTS:
        stages |= pipeline.build_stages(source, [cluster], keeps_source=True)
        select_list = f"* EXCLUDE ({cluster}),\n  {outputs}"
        return f"{join_stages(stages)}\nSELECT\n  {select_list}\nFROM {list(stages)[-1]}"
    # A subquery scores each row. LIMIT keeps its stages from being inlined.
    scoring = pipeline.build_stages("", [cluster], suffix=" LIMIT 1")
    head, tail = f"({join_stages(scoring)} SELECT", f"FROM {list(scoring)[-1]})"
    join = f"LATERAL {head} {outputs} {tail}"
    select_list = "scored.*"
    if dialect == "sqlite":  # It has no LATERAL, but a table-valued function acts like one.
        join = f"json_each({head} {cluster} {tail})"
        select_list = outputs.replace(cluster, "scored.value", 2)
    prefix = join_stages(stages, is_materialized=True) if stages else ""
    return f"{prefix} SELECT {source}.*, {select_list} FROM {source} CROSS JOIN {join} AS scored"


def quote_heading(column: SourceColumn, spec: ScoringSpec, dialect: str) -> str:
    is_trimmed = spec.is_delimited and dialect == "duckdb"  # As its CSV reader does.
    return quote_identifier(column.heading.strip() if is_trimmed else column.heading)


def _describe_query(
    record: ModelRecord, spec: ScoringSpec, dialect: str, has_checksums: bool
) -> list[str]:
    """Return the header's paragraphs. They quote no text from the table."""
    schema = record.preprocessor.schema
    paragraphs = [
        f"Covey's scoring query, for {dialect}. It reads the table input_rows, and returns "
        + ("one row per customer" if schema.rfm_spec else "its rows")
        + " with cluster and cluster_name. Noise is cluster -1."
    ]
    if spec.approximation:
        count = len(spec.approximation.points)
        paragraphs.append(f"It is an APPROXIMATION of the model, by the nearest of {count} points.")
    else:
        paragraphs.append("It applies the same preprocessing and assignment as model.covey.")
    test = f"The query was checked in DuckDB on {spec.tested_row_count:,} of them."
    paragraphs.append(
        f"Agreement: {format_agreement(spec.agreement)} of the training rows get their own "
        "cluster. "
        + (test if spec.tested_row_count else "That is computed without running the query.")
    )
    if schema.rfm_spec:
        paragraphs.append(
            "input_rows holds transactions. Recency counts from the last_day of period_end. Of a "
            "longer period than in training, only the last days are scored."
        )
    if not schema.has_header:
        paragraphs.append("The table had no header. Name its columns column1, column2, ...")
    if any("." in column.old_texts for column in (*spec.columns, *spec.transaction_columns)):
        paragraphs.append("Load the numbers as text: a point in them separates thousands.")
    if limit_preprocessor(record.preprocessor) is not record.preprocessor:
        paragraphs.append("Unlike the model, it fills a missing value with the mean of its series.")
    if has_checksums:
        paragraphs.append("Labels that are withheld are recognized by a checksum.")
    return paragraphs
