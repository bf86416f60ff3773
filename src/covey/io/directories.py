"""The files of a directory, its Hive partition values, and table formats that are rejected."""

from pathlib import Path
from urllib.parse import unquote

from covey.errors import InputError

_DOCUMENT_SUFFIXES = {".txt", ".text", ".md", ".markdown", ".rst", ".html", ".htm", ".eml", ""}
_NULL_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
# These formats keep the data files of earlier versions. Only their metadata tells which are live.
_VERSIONED_FORMAT_PATTERNS = {
    "_delta_log": "a Delta Lake",
    "metadata/*.metadata.json*": "an Apache Iceberg",
    ".hoodie": "an Apache Hudi",
}

PartitionValues = tuple[tuple[str, str], ...]  # Column name and cell, where "" is missing.


def list_visible_files(directory: Path) -> list[Path]:
    """List the relative paths under `directory`, except hidden files and run outputs."""
    paths = sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    label_directories = {path.parent for path in paths if path.stem == "labels"} - {Path()}
    run_directories = label_directories & {
        path.parent for path in paths if path.name == "summary.json"
    }
    paths = [path for path in paths if path.parent not in run_directories]
    return [path for path in paths if not any(part.startswith(".") for part in path.parts)]


def is_document(path: Path) -> bool:
    return path.suffix.lower() in _DOCUMENT_SUFFIXES or path.suffix[1:].isdigit()


def reject_versioned_tables(directory: Path, files: list[Path]) -> None:
    """Raise if any of `files`, which are under `directory`, belongs to a versioned table."""
    root = _find_partition_root(directory)
    root = root.parent if root.name == "data" else root  # Iceberg's layout.
    ancestors = {parent for path in {file.parent for file in files} for parent in path.parents}
    for candidate in sorted({directory, *ancestors, *(file.parent for file in files)}):
        for pattern, format_name in _VERSIONED_FORMAT_PATTERNS.items():
            if candidate.is_relative_to(root) and any(candidate.glob(pattern)):
                raise InputError(
                    f"{candidate} is {format_name} table, whose data files include deleted and "
                    "replaced rows. Export its current snapshot to Parquet, or pass it to "
                    "covey.cluster as a data frame."
                )


def parse_partition_values(directory: Path, file: Path) -> PartitionValues:
    """Parse the `key=value` directory names between the table's root and `file`."""
    parts = file.parent.relative_to(_find_partition_root(directory)).parts
    pairs = (part.split("=", 1) for part in parts if _is_partition_name(part))
    return tuple(
        (unquote(key), "" if value == _NULL_PARTITION_VALUE else unquote(value))
        for key, value in pairs
    )


def _find_partition_root(directory: Path) -> Path:
    """Return `directory`, or the root of the table if `directory` is one of its partitions."""
    while _is_partition_name(directory.name):
        directory = directory.parent
    return directory


def _is_partition_name(name: str) -> bool:
    return name.find("=") > 0
