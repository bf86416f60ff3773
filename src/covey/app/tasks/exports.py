"""The files that the user downloads."""

from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from covey.app.documents import Keywords, Lineage
from covey.app.tasks import store
from covey.errors import InputError
from covey.workflow.comparison import Comparison
from covey.workflow.result import Clustering


def export_file(lineage: Lineage, name: str, options: Keywords) -> Path:
    """Write the output file whose name has the stem `name`, and return its path."""
    result, directory = store.load_result(lineage), Path(mkdtemp())
    dialect = options.pop("sql_dialect", None)
    match name, result:
        case "report", Clustering() | Comparison():
            filename = "report.html" if isinstance(result, Clustering) else "compare.html"
            result.report(path := directory / filename)
        case "model", Clustering():
            result.save(path := directory / "model.covey")
        case "score" | "rules", Clustering():
            sql = result.to_sql(dialect=dialect) if name == "score" else result.sql()
            (path := directory / f"{name}.sql").write_text(sql + "\n", encoding="utf-8")
        case _:
            paths = _write_run(lineage, **options).iterdir()
            if not (matches := [path for path in paths if path.stem == name]):
                raise InputError(f"This result has no file {name!r}.")
            path = matches[0]
    return path


@cache
def _write_run(lineage: Lineage, **options: Any) -> Path:
    store.load_result(lineage).write(directory := Path(mkdtemp(), "run"), **options)
    return directory
