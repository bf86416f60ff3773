"""The `ScoringSpec` of a clustering: its source's formats, and the query's measured agreement."""

from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from covey.compute.arrays import Ints
from covey.distances.features import Features
from covey.errors import UnsupportedSqlError
from covey.explain.explanation import ClusterExplanation
from covey.explain.scoring_spec import MAX_MISSING_COUNT, ScoringSpec
from covey.persistence.model_record import ModelRecord
from covey.table.schema import RfmSpec
from covey.table.transactions.queries import list_customer_columns
from covey.utils.sampling import sample_rows
from covey.workflow.sql import source_formats
from covey.workflow.sql.approximation import assign_prototypes, fit_prototypes
from covey.workflow.sql.predictors import is_expressible
from covey.workflow.sql.query import (
    DisclosedLabels,
    QueryOptions,
    build_query,
    quote_heading,
    validate_sql_support,
)
from covey.workflow.sql.series import limit_preprocessor
from covey.workflow.sql.source_sample import SourceSample

_AGREEMENT_SAMPLE_SIZE, _TESTED_ROW_COUNT, _TESTED_LINE_COUNT = 10_000, 1000, 5000
_MAX_TESTED_QUERY_LENGTH = 60_000  # Planning a longer query would delay the run.


class SqlExporter:
    """Describes the table of one explanation for SQL, reading its cells at most once."""

    def __init__(self, explanation: ClusterExplanation) -> None:
        self._explanation, self._table = explanation, explanation.run.table

    @cached_property
    def disclosed_labels(self) -> DisclosedLabels:
        if self._table.matrix is not None:
            return {}
        return source_formats.list_disclosed_labels(
            self._sample, self._explanation.description.profiles
        )

    def build_spec(self, record: ModelRecord, inherited: ScoringSpec | None) -> ScoringSpec | None:
        """Return the spec of `record`, or None if SQL cannot express it.

        `inherited` describes the original source, if the table came from a labels file.
        """
        try:
            validate_sql_support(record)
        except UnsupportedSqlError:
            return None
        run = self._explanation.run
        rows = sample_rows(len(run.features), None, _AGREEMENT_SAMPLE_SIZE, seed=0)
        features = run.features.take_rows(rows)
        spec = replace(
            inherited or self._describe_source(record),
            approximation=None,
            agreement=record.agreement,
            tested_row_count=0,
        )
        missing_counts = np.isnan(features.numbers).sum(axis=1)[~run.is_empty[rows]]
        max_missing_count = max(spec.max_missing_count, int(missing_counts.max(initial=0)))
        spec = replace(spec, max_missing_count=min(max_missing_count, MAX_MISSING_COUNT))
        if not is_expressible(record.predictor):
            spec = replace(spec, approximation=fit_prototypes(self._explanation, record.predictor))
        if spec.approximation or self._features is not run.features:
            is_equal = self._assign_labels(record, spec, rows) == run.labels[rows]
            spec = replace(spec, agreement=float(np.mean(is_equal | run.is_empty[rows])))
        if self._table.matrix is not None:
            return spec
        if self._table.schema.rfm_spec:
            return self._test_on_transactions(record, spec)
        return self._test_on_rows(record, spec)

    @cached_property
    def _features(self) -> Features:
        """The features that the query computes."""
        run = self._explanation.run
        limited = limit_preprocessor(run.prepared.preprocessor)
        return (
            run.features if limited is run.prepared.preprocessor else limited.transform(run.table)
        )

    def _assign_labels(self, record: ModelRecord, spec: ScoringSpec, rows: Ints) -> Ints:
        features = self._features.take_rows(rows)
        if spec.approximation:
            return assign_prototypes(spec.approximation, features)
        return record.predictor.assign(features)

    @cached_property
    def _sample(self) -> SourceSample:
        specs = self._explanation.run.prepared.preprocessor.schema.parse_specs
        return SourceSample(self._table, [spec.name for spec in specs])

    @cached_property
    def _transaction_sample(self) -> SourceSample | None:
        rfm_spec, purchases = self._table.schema.rfm_spec, self._table.purchases
        if not (rfm_spec and purchases and purchases.source_table):
            return None
        return SourceSample(purchases.source_table, [spec.name for spec in rfm_spec.parse_specs])

    def _describe_source(self, record: ModelRecord) -> ScoringSpec:
        if self._table.matrix is not None:
            return source_formats.build_default_spec(record)
        columns = source_formats.describe_columns(record.preprocessor, self._sample)
        sample, transaction_columns = self._sample, []
        if self._transaction_sample:
            sample = self._transaction_sample
            transaction_columns = source_formats.describe_transaction_columns(self._table, sample)
            columns = [replace(column, heading=column.name) for column in columns]
        is_delimited = bool(sample.raw_table.separator)
        return ScoringSpec(tuple(columns), tuple(transaction_columns), is_delimited, None, 1.0, 0)

    def _test_on_rows(self, record: ModelRecord, spec: ScoringSpec) -> ScoringSpec:
        sample = self._sample
        query = build_query(record, spec, QueryOptions("duckdb", self.disclosed_labels))
        if len(query) > _MAX_TESTED_QUERY_LENGTH:
            return spec
        indices = sample.select_rows(_TESTED_ROW_COUNT)
        rows = sorted(_run_query(query, spec, sample, indices))
        return self._add_test_result(record, spec, indices, [row[1] for row in rows])

    def _add_test_result(
        self, record: ModelRecord, spec: ScoringSpec, rows: Ints, actual_ids: list[int]
    ) -> ScoringSpec:
        """Reduce the agreement by the fraction of `rows` on which query and formulas differ."""
        run, labels = self._explanation.run, self._assign_labels(record, spec, rows)
        ids = record.index_to_id[np.append(record.label_to_index, -1)[labels]]
        fidelity = float(np.mean(np.where(run.is_empty[rows], -1, ids) == actual_ids))
        return replace(spec, agreement=spec.agreement * fidelity, tested_row_count=len(rows))

    def _test_on_transactions(self, record: ModelRecord, spec: ScoringSpec) -> ScoringSpec:
        """Run the query on all transactions of a sample of the customers."""
        sample, rfm_spec = self._transaction_sample, self._table.schema.rfm_spec
        if not (sample and rfm_spec) or sample.raw_table.population_size:
            return spec
        reference_day = np.nanmax(sample.table.columns[rfm_spec.date_column].values)
        if reference_date := self._explanation.run.config.table.reference_date:
            reference_day = (date.fromisoformat(reference_date[:10]) - date(1970, 1, 1)).days
        options = QueryOptions("duckdb", self.disclosed_labels, int(np.floor(reference_day)))
        if len(query := build_query(record, spec, options)) > _MAX_TESTED_QUERY_LENGTH:
            return spec
        name, divisor = rfm_spec.customer_column, len(sample.table) // _TESTED_LINE_COUNT + 1
        customer = f"lower(trim({sample.build_cell_sql(name)}::VARCHAR))"
        rows = _run_query(query, spec, sample, None, f"hash({customer}) % {divisor} = 0", rfm_spec)
        keys = self._table.columns[name].get_texts()
        id_by_key = dict(rows)
        indices = [index for index, key in enumerate(keys) if key in id_by_key]
        if not indices:
            return spec
        actual_ids = [id_by_key[keys[index]] for index in indices]
        return self._add_test_result(record, spec, np.array(indices), actual_ids)


def _run_query(
    query: str,
    spec: ScoringSpec,
    sample: SourceSample,
    rows: Ints | None,
    condition: str = "true",
    rfm_spec: RfmSpec | None = None,
) -> list[tuple[Any, ...]]:
    """Return the row id or customer, and the cluster, of those `rows` that meet `condition`."""
    columns = ", ".join(
        f"{sample.build_cell_sql(column.name)} AS {quote_heading(column, spec, 'duckdb')}"
        for column in spec.transaction_columns or spec.columns
    )
    # By position, since the source may also have a column named cluster.
    position = len(list_customer_columns(rfm_spec)) if rfm_spec else 1 + len(spec.columns)
    source = f"SELECT rowid AS covey_row, {columns} FROM subset WHERE {condition}"
    query = f"WITH input_rows AS ({source}) SELECT #1, #{position + 1} FROM ({query})"
    return sample.fetch_subset(query, sample.names, rows)
