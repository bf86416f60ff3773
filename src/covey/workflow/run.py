"""`covey.cluster`: read, preprocess, select, fit and explain."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covey.compute import progress
from covey.compute.arrays import Ints
from covey.distances.metric import normalize_metric_name
from covey.errors import InputError
from covey.explain.clustering_run import ClusteringRun
from covey.explain.data_dictionary import resolve_dictionary
from covey.explain.explanation import ClusterExplanation
from covey.explain.numbering import FixedClusters
from covey.explain.run_config import RunConfig, parse_centers
from covey.io.temp_directories import remove_stale_temp_directories
from covey.io.text_normalization import require_name
from covey.methods.base import FitRequest
from covey.methods.registry import get_method
from covey.preprocessing.empty_rows import zero_empty_row_weights
from covey.preprocessing.fit import PreprocessedTable
from covey.preprocessing.preprocessor import FittedPreprocessor
from covey.table.load import load_table
from covey.table.schema import Table
from covey.utils.formatting import format_list
from covey.workflow.column_roles import load_with_roles, preprocess_with_roles
from covey.workflow.frames import snapshot_frame
from covey.workflow.model import Model
from covey.workflow.out_of_core.dataset import ChunkedTable, open_chunked_table
from covey.workflow.out_of_core.refit import MULTI_PASS_METHODS, refit_on_all_rows
from covey.workflow.out_of_core.transactions import resolve_source
from covey.workflow.radius import add_radius_diagnostics, convert_radii, has_length_unit
from covey.workflow.reference_model import ReferenceModel
from covey.workflow.result import Clustering
from covey.workflow.table_selection import select_for_table


def cluster(
    data: object,
    k: int | range | None = None,
    method: str | None = None,
    scale: bool | None = None,
    seed: int | None = None,
    *,
    like: str | os.PathLike[str] | Model | None = None,
    keep_rows: bool = False,
    memory: int | str | None = None,
    dask: str | None = None,
    **options: Any,
) -> Clustering:
    """Find the clusters in a table, test whether they are real, and explain them.

    The keywords correspond to the flags of `covey cluster`. A value of None leaves one unset.

    Parameters
    ----------
    data : path-like, data frame, array-like, dict of columns or list of str
        A file, a directory of texts or tables, "-" for standard input, or in-memory data such as
        a pandas, Polars or Arrow table.
    k : int or range, optional
        The number of clusters. Selected from the data by default, within the range if one is given.
    method : str, default="auto"
        The clustering method, such as "kmeans" or "hdbscan". "auto" selects it from the data.
    scale : bool, default=True
        Whether to scale and weight the columns. False uses numbers unchanged.
    seed : int, default=0
        The random seed. The same seed gives the same result on any number of threads.
    like : path-like or Model, optional
        An earlier model. Its options apply unless overridden, and the clusters that persist keep
        their ids and names.
    keep_rows : bool, default=False
        Whether a saved nearest-neighbor predictor stores the training rows, which makes it exact.
    memory : int or str, optional
        The memory budget, in bytes or as in "2GB". Larger CSV or Parquet input is read in chunks.
        The default is 80% of the free memory.
    dask : str, optional
        The address of a Dask scheduler whose workers process the chunks, or "local".
    **options
        The keywords under Other Parameters.

    Returns
    -------
    Clustering
        The labels, verdict, names and profiles, with methods to write a report and a model.

    Other Parameters
    ----------------
    min_size : int, optional
        The minimum number of rows in a cluster, under any method.
    max_size : int, optional
        The maximum number of rows in a cluster, under any method.
    balance_by : str, optional
        A numeric column, such as revenue, of which each cluster gets the same total.
    contiguous : bool, default=False
        Whether each cluster is one connected district on the map.
    known_labels : str, optional
        A column that holds the labels of a few rows, and is blank in the others. Those rows keep
        their labels, which name the clusters and guide the feature weights.
    reveal : list of str, optional
        Show the labels or key terms of these columns, even those that may be personal names.
    dictionary : path-like or dict of str to str, optional
        A data dictionary: the label of each heading, for names, sentences and the report. A file
        may also have a field of units, and one of codes such as "1=Hotel; 2=Retail".
    sql_dialect : str, default="duckdb"
        The dialect of score.sql: "duckdb", "sqlite", "postgres", "bigquery", "snowflake" or
        "spark".
    reveal_rows : bool, default=False
        Whether to show the values of single rows, and of clusters with fewer than 5 rows.
    metric : str, default="euclidean"
        The distance metric: "euclidean", "manhattan", "cosine", "correlation", "great-circle",
        "hamming", "gower" or "dtw". Dynamic time warping, "dtw", implies `series`.
    series : bool, default=False
        Whether to cluster rows by the shape of their numeric columns, in table order. Each row is
        z-normalized, unless `scale` is False.
    window : int or str, optional
        For "dtw": the largest shift, in columns or as in "10%". The default is no limit.
    columns : list of str, optional
        Use only these columns.
    ignore : list of str, optional
        Exclude these columns.
    describe : list of str, optional
        Profile these columns per cluster without clustering on them.
    weights : dict of str to float, optional
        Column weights. A weight of 2 counts a column twice.
    kinds : dict of str to str, optional
        Column types that override inference: "number", "category", "ordinal", "multilabel",
        "date", "cyclic", "location", "vector", "text" or "id". "ordinal:low<mid<high" also sets
        the order, "multilabel:;" the separator, and "cyclic:24" the period.
    row_weight : str, optional
        The column that holds the sample weights.
    text_encoder : str, optional
        A sentence encoder for documents: "minilm", a model name on the hub, or a directory.
    encoding : str, optional
        The text encoding of the file. This and the other reading options are detected by default.
    separator : str, optional
        The field delimiter: one character, "tab" or "space".
    header : bool, optional
        Whether the first row holds the column names.
    survey_header : bool, default=True
        Whether to detect the header rows of a Qualtrics or SurveyMonkey export.
    skip_rows : int, optional
        The number of rows above the header, or above the data if there is no header.
    sheet : str, optional
        The worksheet to read.
    decimal : {".", ","}, optional
        The decimal separator.
    day_first : bool, optional
        Whether 01/02/2024 is in February.
    missing : list of str, optional
        Additional strings that denote a missing value.
    keep_sentinels : bool, default=False
        Whether codes such as -999 are real values instead of missing ones.
    per : str, optional
        Aggregate a transaction table to one row per value of this column.
    date_column, order_column, amount_column, quantity_column, price_column : str, optional
        The columns of the transaction table, for `per`. Inferred by default.
    product_column, discount_column, cost_column, profit_column : str, optional
        The columns for each cluster's `pricing`, for `per`. Inferred by default.
    pivot : str or list of str, optional
        For `per`: add each customer's share of spend on each label of these columns.
    aggregate : dict of str to str, optional
        For `per`: add the "sum", "mean", "count" or "last" of these columns.
    reference_date : str, optional
        The date, as YYYY-MM-DD, from which recency is counted. The default is the last date.
    start : array-like or str, optional
        For "kmeans": the initial centers, in the table's units.
    trace : bool, default=False
        For "kmeans": whether to record each iteration.
    gamma : float, optional
        For "kprototypes": the weight of categorical columns relative to numeric ones.
    objective : {"pairwise", "kmeans"}, optional
        For "optimal": the cost to minimize.
    time_limit : float, optional
        For "optimal": the maximum number of seconds to spend proving optimality.
    height : float or str, optional
        For hierarchical methods: the distance at which to cut the dendrogram, instead of `k`.
    eps : float or str, optional
        For "dbscan": the neighborhood radius. For locations, this, `height` and `bandwidth` take a
        length such as "500m" or "2km", which implies the "great-circle" metric.
    min_samples : int, optional
        For "dbscan", "hdbscan" and "optics": the number of rows in a core point's neighborhood.
    min_cluster_size : int, optional
        For "hdbscan" and "optics": the minimum number of rows in a cluster.
    xi : float, default=0.1
        For "optics": the relative drop in reachability that starts a cluster.
    bandwidth : float or str, optional
        For "meanshift": the kernel radius.
    neighbors : int, optional
        For "spectral", "leiden" and "embedding": the number of neighbors of each row in the graph.
    resolution : float, optional
        For "leiden": the resolution of modularity. Higher values give more clusters.
    covariance : {"full", "tied", "diag", "spherical"}, optional
        For "gmm": the covariance type.

    Raises
    ------
    InputError
        If the data or an option is invalid.

    Examples
    --------
    >>> import covey
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal(8, 1, (200, 2))])
    >>> result = covey.cluster(X)
    >>> result.k, result.verdict
    (2, 'distinct')
    """
    keywords = {"k": k, "method": method, "scale": scale, "seed": seed, **options}
    if like is None:
        config = RunConfig.from_keywords(keywords)
        return prepare_input(data, config, None, memory, dask).fit(keep_rows=keep_rows)
    reference = ReferenceModel.from_like(like, keywords)
    with reference.add_inherited_options_hint():
        prepared_input = prepare_input(data, reference.config, reference, memory, dask)
        return prepared_input.fit(keep_rows=keep_rows)


@dataclass(frozen=True, eq=False)
class PreparedInput:
    """An input that is read and preprocessed once, and may be fitted many times."""

    table: Table  # A sample of `dataset`, if there is one.
    prepared: PreprocessedTable
    config: RunConfig  # With each column name in its exact form.
    path: str | os.PathLike[str] | None
    dataset: ChunkedTable | None
    reference: ReferenceModel | None
    earlier_indices: Ints | None  # The cluster index of each row under `reference`.
    frame: Any = None  # The input, if it is a data frame.

    def fit(self, config: RunConfig | None = None, keep_rows: bool = False) -> Clustering:
        """Cluster the rows. `config` must have the table options of `self.config`."""
        config, table, dataset = config or self.config, self.table, self.dataset
        request, row_count = (
            _build_request(config, self.prepared),
            dataset.row_count if dataset else None,
        )
        selected = select_for_table(table, self.prepared, request, config, row_count)
        filename = os.path.basename(os.fsencode(os.path.normpath(self.path))) if self.path else b""
        source_name = filename.decode(errors="replace")
        run = ClusteringRun(
            table, selected.prepared, request, selected.selection, config, source_name
        )
        run = add_radius_diagnostics(run)
        if dataset:
            run = refit_on_all_rows(run, dataset)
        fixed = FixedClusters()
        if self.reference and self.earlier_indices is not None:
            fixed = self.reference.match_ids_and_names(run.labels, self.earlier_indices)
        explanation = ClusterExplanation(run, selected.apply_names(fixed))
        source = dataset.path if dataset else self.path or self.frame
        return Clustering(explanation, source, keep_rows, dataset)


def prepare_input(
    data: object,
    config: RunConfig,
    reference: ReferenceModel | None = None,
    memory: object = None,
    dask: str | None = None,
) -> PreparedInput:
    """Read and preprocess `data`."""
    if config.table.metric == "precomputed":
        raise InputError(
            "covey.cluster does not support metric='precomputed'. "
            "Pass a distance matrix to an estimator instead."
        )

    if has_length_unit(config.options) and not config.table.metric:
        config = replace(config, table=replace(config.table, metric="great-circle"))
    progress.report_stage("Reading")
    remove_stale_temp_directories()
    path = data if isinstance(data, str | os.PathLike) else None
    dataset = _open_if_large(data, config, memory, dask)
    data, dataset = resolve_source(data, dataset, bool(config.table.per))
    # Explanations are lazy, so copy an array that the caller could modify in the meantime.
    source = data.copy() if isinstance(data, np.ndarray) else data
    table = load_with_roles(source, config)
    earlier_indices = reference.predict_cluster_indices(data, table) if reference else None
    prepared, config = preprocess_with_roles(table, config)
    config = resolve_dictionary(config, table)
    described = (require_name(name, table.columns, "--describe") for name in config.table.describe)
    config = replace(config, table=replace(config.table, describe=tuple(described)))
    config = replace(
        config, reveal=tuple(_require_revealable(name, table) for name in config.reveal)
    )
    frame = snapshot_frame(data)
    return PreparedInput(table, prepared, config, path, dataset, reference, earlier_indices, frame)


def _require_revealable(requested: str, table: Table) -> str:
    pivoted = [items.column for items in table.purchases.items] if table.purchases else []
    name = require_name(requested, {*table.columns, *pivoted}, "--reveal")
    if name not in pivoted and table.columns[name].column_type == "id":
        raise InputError(
            f'--reveal cannot show {name!r}, which is an id. Also pass --kind "{name}=category".'
        )
    return name


def _open_if_large(
    data: object, config: RunConfig, memory: object, dask: str | None
) -> ChunkedTable | None:
    """Open `data` in chunks, or return None to load it. Slow methods get a smaller sample."""
    method = config.method
    is_fast = method.lower() == "auto" or get_method(method).name in MULTI_PASS_METHODS
    dataset = open_chunked_table(
        data,
        config.table,
        memory,
        dask,
        is_transactional=bool(config.table.per),
        seed=config.seed,
        sample_divisor=1 if is_fast else 3,
    )
    if dataset and config.options.get("trace") and not config.table.per:
        raise InputError("--steps records every row's label, so it requires a table in memory.")
    return dataset


def _build_request(config: RunConfig, prepared: PreprocessedTable) -> FitRequest:
    metric, window = config.table.metric or "euclidean", config.table.window
    metric = normalize_metric_name(metric if window is None else f"{metric}:{window}")
    options = convert_radii(config.options, metric, config.method)
    has_column_weights = bool(set(config.table.weights.values()) - {0, 1})
    weights = zero_empty_row_weights(prepared.features, prepared.row_weights)
    if weights is not None and not weights.any():
        raise InputError("No row has both a value in a used column and a weight above 0.")
    request = FitRequest(config.k, metric, weights, config.seed, options, has_column_weights)
    if "start" in config.options:
        return _transform_initial_centers(request, prepared.preprocessor)
    return request


def _transform_initial_centers(request: FitRequest, preprocessor: FittedPreprocessor) -> FitRequest:
    """Return `request` with the `start` option converted from table units to features."""
    centers = np.array(parse_centers(request.options["start"]))
    names = [spec.name for spec in preprocessor.schema.parse_specs]
    if centers.shape[1] != len(names) or request.k not in (None, len(centers)):
        raise InputError(
            f"--start requires {request.k or 'k'} centers, each with a value for "
            f"{format_list(names)}, but has shape {centers.shape}. "
            "Separate the centers with semicolons."
        )
    columns = dict(zip(names, centers.T, strict=True))
    schema = replace(preprocessor.schema, rfm_spec=None, has_header=True)
    initial_centers = preprocessor.transform(load_table(columns, None, schema))
    return replace(request, k=len(centers), initial_centers=initial_centers)
