"""An edit with its summary, and the export of score.sql, on a table of customers."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Benchmark


def cluster_customers(size, seed):
    import covey
    from covey.table.demo_data import write_customers

    with TemporaryDirectory() as directory:
        write_customers(
            path := Path(directory, "customers.csv"), max(200, int(100_000 * size)), seed
        )
        result = covey.cluster(path, 6, "kmeans", describe=["churned"])
    result.summary()
    return result


def export_query(result):
    """Describe the source, check the query and generate it, without the result's caches."""
    from covey.workflow.sql.exporter import SqlExporter
    from covey.workflow.sql.query import export_sql

    exporter, record = SqlExporter(result.explanation), result._get_record(keep_rows=False)
    scoring = exporter.build_spec(record, None)
    export_sql(replace(record, scoring=scoring), None, exporter.disclosed_labels)
    return scoring.agreement


BENCHMARKS = [
    Benchmark(
        "merge and summary, 100k customers",
        cluster_customers,
        {"covey": lambda result: result.merge_clusters([1, 3]).summary()},
        lambda _, summary: summary["k"],
    ),
    Benchmark(
        "split and summary, 100k customers",
        cluster_customers,
        {"covey": lambda result: result.split_cluster(0).summary()},
        lambda _, summary: summary["k"],
    ),
    Benchmark(
        "score.sql, 100k customers",
        cluster_customers,
        {"covey": export_query},
        lambda _, agreement: agreement,
    ),
]
