"""The `like` option: a refit that inherits an earlier model's options, cluster ids and names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from covey.compute.arrays import Ints
from covey.errors import InputError, MissingColumnError
from covey.explain.numbering import FixedClusters
from covey.explain.run_config import RunConfig
from covey.explain.run_options import format_options
from covey.explain.transitions import match_persisting_clusters
from covey.persistence.model_record import ModelRecord
from covey.table.load import load_table
from covey.table.schema import Schema, Table
from covey.table.transactions.plan import inherit_aggregation
from covey.workflow.model import Model, add_transaction_hint, load
from covey.workflow.prediction import Prediction


@dataclass(frozen=True)
class ReferenceModel:
    """The earlier model of a refit, and the refit's configuration."""

    record: ModelRecord
    keywords: dict[str, Any]  # Those that the user passed to the refit.
    config: RunConfig  # `keywords` merged with the earlier model's.

    @classmethod
    def from_like(
        cls, like: str | os.PathLike[str] | Model, keywords: dict[str, Any]
    ) -> ReferenceModel:
        record = (like if isinstance(like, Model) else load(like)).record
        name = "MODEL" if isinstance(like, Model) else "/".join(Path(like).parts[-2:])
        merged = record.config.merge_keywords(keywords) | {"like": name}
        config = RunConfig.from_keywords(merged)
        if rfm_spec := record.preprocessor.schema.rfm_spec:
            config = replace(config, table=inherit_aggregation(config.table, rfm_spec))
        return cls(record, keywords, config)

    @contextmanager
    def add_inherited_options_hint(self) -> Iterator[None]:
        """Extend a column error with the inherited options, one of which may name the column."""
        try:
            with add_transaction_hint(self.record.preprocessor.schema):
                yield
        except MissingColumnError as error:
            inherited = {
                name: value
                for name, value in self.config.to_keywords().items()
                if self.keywords.get(name) is None and name != "like"
            }
            if not inherited:
                raise
            raise MissingColumnError(
                f"{error} --like inherited these options from the model: "
                f"{format_options(inherited)}. Omit --like to run without them."
            ) from None

    def predict_cluster_indices(self, data: object, table: Table) -> Ints:
        """Return the earlier model's cluster index for each row of `table`, read from `data`."""
        schema = self.record.preprocessor.schema
        if _get_customer_column(schema) != _get_customer_column(table.schema):
            raise InputError(
                "--per differs from the earlier model's, so their rows cannot be compared. "
                "Omit --per or --like."
            )
        if schema.rfm_spec:  # Every customer of `table` needs a row, so no window applies.
            schema = replace(schema, rfm_spec=replace(schema.rfm_spec, window_days=0))
        if not _is_stream(data):
            table = load_table(data, replace(self.config.table, allow_short_log=True), schema)
        return Prediction(self.record, table).cluster_indices

    def match_ids_and_names(self, labels: Ints, earlier_indices: Ints) -> FixedClusters:
        """Return the earlier ids and names of the clusters in `labels` that persist."""
        matches = match_persisting_clusters(labels, earlier_indices)
        ids, names = self.record.ids, self.record.cluster_names
        return FixedClusters(
            ids={label: int(ids[index]) for label, index in matches.items()},
            names={label: names[index] for label, index in matches.items()},
            first_free_id=self.record.next_id,
        )


def _get_customer_column(schema: Schema) -> str | None:
    return schema.rfm_spec.customer_column.casefold() if schema.rfm_spec else None


def _is_stream(data: object) -> bool:
    """Return whether `data` is standard input or a pipe, which can be read only once."""
    if not isinstance(data, str | os.PathLike):
        return False
    return data == "-" or Path(data).expanduser().is_fifo()
