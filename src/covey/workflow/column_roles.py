"""The columns that constraints and outcomes keep out of the features, or bring into them."""

from collections.abc import Iterable
from dataclasses import replace

from covey.errors import InputError
from covey.explain.run_config import RunConfig
from covey.explain.run_options import format_options
from covey.io.options import TableOptions
from covey.io.text_normalization import find_name, require_name
from covey.methods.registry import get_method
from covey.preprocessing.fit import PreprocessedTable, preprocess_table
from covey.preprocessing.outcome_columns import find_outcome_columns
from covey.table.load import load_table
from covey.table.schema import Table
from covey.table.transactions.plan import find_described_measures
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_PLANAR_NAMES = (("x", "y"), ("easting", "northing"))


def load_with_roles(source: object, config: RunConfig) -> Table:
    """Load `source`, and also parse the columns that the constraints use."""
    options = config.table
    if config.contiguous and not options.per:
        options = replace(options, columns=())
    roles = ((config.known_labels, "category"), (config.balance_by, "number"))
    types = {name: column_type for name, column_type in roles if name is not None}
    return load_table(source, options, revealed_columns=config.reveal, default_types=types)


def preprocess_with_roles(table: Table, config: RunConfig) -> tuple[PreprocessedTable, RunConfig]:
    """Preprocess `table`, and return `config` with its default metric and described columns."""
    options, names = config.table, table.columns

    def resolve_names(requested: Iterable[str]) -> set[str | None]:
        return {find_name(name, names) for name in requested}

    selected = resolve_names(options.columns)
    requested = selected | resolve_names(options.weights)
    assigned = requested | resolve_names((*options.ignore, *options.describe))
    assigned.add(options.row_weight and find_name(options.row_weight, names))
    reasons, described, diagnostics = {}, [], []
    if config.known_labels is not None:
        name = require_name(config.known_labels, names, "--known-labels")
        if name in requested:
            raise InputError(
                f"{name!r} cannot be in both --known-labels and --columns or --weight."
            )
        config, reasons[name] = replace(config, known_labels=name), "holds the known labels"
        options = options if name in assigned else replace(options, ignore=(*options.ignore, name))
    if config.balance_by is not None:
        config = replace(
            config, balance_by=(name := require_name(config.balance_by, names, "--balance-by"))
        )
        if name not in assigned and _has_other_features(table, {*assigned - requested, name}):
            reasons[name] = "its total is evened out"
            described.append(name)
    outcomes = [] if selected else find_outcome_columns(table)
    outcomes = [name for name in outcomes if name not in assigned and name not in reasons]
    if outcomes and _has_other_features(table, {*assigned - requested, *reasons, *outcomes}):
        for name in outcomes:
            reasons[name] = "looks like the outcome, so only describes the groups"
            option = format_options({"weights": {name: 1}})
            diagnostics.append(Diagnostic(DiagnosticCode.OUTCOME_COLUMN, name, arguments=(option,)))
        described += outcomes
    for name, reason in () if selected else find_described_measures(table).items():
        if name not in assigned and name not in reasons:
            reasons[name] = reason
            described.append(name)
    feature_options = replace(options, describe=(*options.describe, *described))
    if config.contiguous:
        pair = find_coordinate_columns(table, options)
        feature_options = replace(
            feature_options,
            columns=(
                *options.columns,
                *(name for name in pair if selected and name not in selected),
            ),
            describe=tuple(n for n in feature_options.describe if find_name(n, names) not in pair),
        )
    # Otherwise the method gets embeddings of equal length under its own default metric.
    metrics = None if config.method.lower() == "auto" else get_method(config.method).metrics
    prepared = preprocess_table(table, feature_options, metrics is None or "cosine" in metrics)
    usages = {name: replace(prepared.column_usage[name], why=why) for name, why in reasons.items()}
    prepared = replace(
        prepared,
        column_usage=prepared.column_usage | usages,
        diagnostics=(*diagnostics, *prepared.diagnostics),
    )
    describe = (*config.table.describe, *described)
    table_options = replace(config.table, describe=describe, metric=prepared.metric)
    return prepared, replace(config, table=table_options, inferred_describe=tuple(described))


def find_coordinate_columns(table: Table, options: TableOptions) -> tuple[str, ...]:
    """Return the latitude and longitude of the first location, or else planar x and y columns."""
    names = table.columns
    pairs = [column.parse_spec.coordinate_pair for column in names.values()]
    for planar_names in _PLANAR_NAMES:
        pair = tuple(filter(None, (find_name(name, names) for name in planar_names)))
        pairs.append(tuple(name for name in pair if names[name].column_type == "number"))
    selected = {find_name(name, names) for name in options.columns}
    ignored = {find_name(name, names) for name in options.ignore}
    usable = [pair for pair in pairs if len(pair) == 2 and ignored.isdisjoint(pair)]
    if not usable:
        raise InputError(
            "--contiguous requires latitude and longitude columns, or planar ones named x and y, "
            "that --ignore does not name. Mark other names with --kind A=location "
            "--kind B=location, latitude first."
        )
    return max(usable, key=selected.issuperset)


def _has_other_features(table: Table, excluded: set[str | None]) -> bool:
    return any(
        name not in excluded and column.column_type not in ("id", "constant")
        for name, column in table.columns.items()
    )
