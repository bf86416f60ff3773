"""`covey.load`, and the model that it returns."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from covey.compute import progress
from covey.errors import MissingColumnError
from covey.explain.run_config import RunConfig
from covey.io.temp_directories import remove_stale_temp_directories
from covey.persistence.archive import read_model, write_model
from covey.persistence.model_record import ModelRecord
from covey.table.load import load_table, restore_training_options
from covey.table.schema import Schema
from covey.utils.formatting import format_count, format_list
from covey.workflow.assignment import Assignment
from covey.workflow.naming import apply_renames, index_names_by_id, list_rename_edits
from covey.workflow.out_of_core.dataset import open_chunked_table
from covey.workflow.out_of_core.transactions import resolve_source


class Model:
    """An immutable fitted model, as returned by `covey.load` and `Clustering.save`.

    Attributes
    ----------
    k : int
        The number of clusters.
    method : str
        The name of the clustering method.
    verdict : {"distinct", "overlapping", "none"}
        The cluster tendency of the training rows.
    names : list of str
        The cluster names, indexed by cluster id.
    agreement : float
        The fraction of training labels that the model reproduces.

    Examples
    --------
    >>> import covey
    >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
    >>> model = result.save("model.covey")
    >>> model.k, model.method, model.agreement
    (2, 'kmeans', 1.0)
    """

    def __init__(self, record: ModelRecord) -> None:
        self.record = record

    def __repr__(self) -> str:
        columns = format_list(self.record.column_names)
        heading = f"A model of {format_count(self.k, 'group')}, by {self.method} on {columns}."
        clusters = zip(self.record.ids, self.record.cluster_names, strict=True)
        return "\n".join([heading, *(f"{cluster_id:4}  {name}" for cluster_id, name in clusters)])

    @property
    def k(self) -> int:
        """The number of clusters, excluding noise."""
        return self.record.k

    @property
    def method(self) -> str:
        """The name of the clustering method."""
        return self.record.method

    @property
    def verdict(self) -> str:
        """The cluster tendency of the training rows: "distinct", "overlapping" or "none"."""
        return self.record.verdict

    @property
    def names(self) -> list[str]:
        """The cluster names, indexed by cluster id. An unused id has the name ""."""
        return index_names_by_id(self.record.ids, self.record.cluster_names)

    @property
    def agreement(self) -> float:
        """The fraction of training labels that the model reproduces."""
        return self.record.agreement

    def assign(
        self, data: object, memory: object = None, dask: str | None = None, **read_options: Any
    ) -> Assignment:
        """Assign new rows to the model's clusters.

        Parameters
        ----------
        data : path-like, data frame, array-like, dict of columns or list of str
            The new rows. They must have the columns that the model uses, in any order.
        memory : int or str, optional
            The memory budget, in bytes or as in "2GB". A larger table is read in chunks.
        dask : str, optional
            The address of a Dask scheduler whose workers process the chunks, or "local".
        **read_options
            The keywords of `covey.cluster` that control reading, such as `encoding`. Pass
            `allow_short_log=True` to accept a transaction table that covers a much shorter period
            than the training one, and `text_encoder` to load the model's sentence encoder from
            another directory.

        Returns
        -------
        Assignment
            The labels, scores and drift of the new rows.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.save("model.covey").assign({"x": [2.0, 95.0]}).labels.tolist()
        [0, 1]
        """
        progress.report_stage("Reading")
        remove_stale_temp_directories()
        options = RunConfig.from_keywords(read_options).table
        record, schema = self.record, self.record.preprocessor.schema
        if options.text_encoder:
            preprocessor = record.preprocessor.relocate_sentence_encoder(options.text_encoder)
            record = replace(record, preprocessor=preprocessor)
        dataset = open_chunked_table(
            data,
            restore_training_options(options, schema),
            memory,
            dask,
            is_transactional=bool(schema.rfm_spec),
        )
        source, dataset = resolve_source(data, dataset, bool(schema.rfm_spec))
        with add_transaction_hint(schema):
            table = load_table(source, options, schema)
        progress.report_stage("Assigning")
        return Assignment(record, table, data, dataset)

    def rename(self, names: Mapping[int, str] | Sequence[str]) -> Model:
        """Return a copy of the model with renamed clusters.

        Parameters
        ----------
        names : dict of int to str, or list of str
            The new names by cluster id. They must be unique, and neither blank nor "noise".

        Returns
        -------
        Model
            The renamed copy. Call `save` to write it.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.save("model.covey").rename({0: "Low", 1: "High"}).names
        ['Low', 'High']
        """
        record = self.record
        new_names = tuple(apply_renames(record.ids, record.cluster_names, names))
        edits = record.edits + list_rename_edits(record.ids, record.cluster_names, new_names)
        return Model(replace(record, cluster_names=new_names, edits=edits))

    def to_sql(self, dialect: str | None = None) -> str:
        """Export the model as one query over a table named `input_rows`.

        Parameters
        ----------
        dialect : {"duckdb", "sqlite", "postgres", "bigquery", "snowflake", "spark"}, optional
            The default is the `sql_dialect` of the model's run, or else "duckdb".

        Returns
        -------
        str
            The query of `Clustering.to_sql`. A model does not store the text of category labels,
            so this one recognizes them by checksums.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> "input_rows" in result.save("model.covey").to_sql("postgres")
        True
        """
        from covey.workflow.sql.query import export_sql

        return export_sql(self.record, dialect, {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `covey.load` reads.

        Parameters
        ----------
        path : path-like
            The file to write. An existing file is replaced atomically.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.save("model.covey").rename(["Low", "High"]).save("renamed.covey")
        """
        write_model(self.record, path)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a saved model. No code from the file is executed.

    Parameters
    ----------
    path : path-like
        A model.covey file.

    Returns
    -------
    Model
        The model, ready to assign new rows.

    Raises
    ------
    InputError
        If the file is missing, is corrupt, or has a newer format version.

    Examples
    --------
    >>> import covey
    >>> _ = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans").save("model.covey")
    >>> covey.load("model.covey").assign({"x": [2.0, 95.0]}).labels.tolist()
    [0, 1]
    """
    return Model(read_model(path))


@contextmanager
def add_transaction_hint(schema: Schema) -> Iterator[None]:
    """Extend a column error with the expected input, if `schema` is that of a `per` model."""
    try:
        yield
    except MissingColumnError as error:
        if schema.rfm_spec is None:
            raise
        columns = format_list(spec.name for spec in schema.rfm_spec.parse_specs)
        raise MissingColumnError(
            f"{error} The model was fitted on a transaction table and requires one: a row per "
            f"purchase, with the columns {columns}."
        ) from None
