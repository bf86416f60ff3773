"""The definition of a sweep case."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules, resolve_name

from benchmarks.sweep import cases
from benchmarks.sweep.tables import TABLES, Table

# An implementation takes a table and returns its steps by name, to be timed in order, or no steps
# for an unsupported table. Its setup before returning is not timed.
Implementation = Callable[[Table], dict[str, Callable[[], object]]]


@dataclass(frozen=True)
class Case:
    name: str
    implementations: dict[str, Implementation]  # "covey" is one of them.
    row_count: int  # As many as the baselines process in about a second.
    max_rows: int
    excluded_tables: tuple[str, ...] = ("sparse", "weights")  # No baseline supports these.
    interface: str = "estimator"  # Or "call" for `covey.cluster`, or "command".


def wrap_estimator(name: str, parameters: Callable[[Table], dict]) -> Implementation:
    """Return an implementation for a scikit-learn style class, like "sklearn.cluster:KMeans"."""

    def prepare_steps(table):
        model = resolve_name(name)(**parameters(table))
        weights = {} if table.weights is None else {"sample_weight": table.weights}
        timed_steps = {"fit": lambda: model.fit(table.rows, **weights)}
        if hasattr(model, "predict"):
            timed_steps["predict"] = lambda: model.predict(table.rows)
        return timed_steps

    return prepare_steps


def bind_k(key="n_clusters", **options):
    """Return a function from a table to estimator parameters that include its k."""
    return lambda table: {key: table.k, **options}


def restrict_tables(
    implementation: Implementation, is_supported: Callable[[Table], bool]
) -> Implementation:
    return lambda table: implementation(table) if is_supported(table) else {}


def transform_input(implementations, transform):
    """Return the implementations with `transform` applied to their input rows."""

    def wrap_implementation(implementation):
        return lambda table: implementation(replace(table, rows=transform(table)))

    return {
        name: wrap_implementation(implementation)
        for name, implementation in implementations.items()
    }


def is_dense_unweighted(table):
    """Return whether the rows are dense and unweighted, as most baselines require."""
    return table.weights is None and not hasattr(table.rows, "tocsr")


def list_other_tables(*included):
    """Return the names of all tables except `included`, for `Case.excluded_tables`."""
    return tuple(name for name in TABLES if name not in included)


@cache
def load_cases():
    modules = (import_module(f"{cases.__name__}.{m.name}") for m in iter_modules(cases.__path__))
    return {case.name: case for module in modules for case in module.CASES}
