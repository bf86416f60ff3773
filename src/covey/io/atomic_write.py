"""Atomic writes: no file is left partly written, and no input or previous run is lost."""

import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from covey.errors import InputError
from covey.io.temp_directories import lock_directory, remove_stale_directories

LABEL_FORMATS = ("csv", "parquet", "xlsx")
RUN_FILENAMES = (
    *(f"labels.{label_format}" for label_format in LABEL_FORMATS),
    *("moves.csv", "rules.sql", "score.sql", "report.html", "model.covey", "summary.json"),
    *("profiles.csv", "edit-state.npz", "compare.html", "compare.json"),
)
_TEMP_NAME_TEMPLATE = ".{}-draft"


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    _validate_replaceable(path)
    path = path.resolve()  # Replace the target of a symlink, not the symlink.
    temp_path = path.with_name(_generate_temp_name() + path.suffix)
    try:
        yield temp_path
        _copy_permissions(path, temp_path)
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def find_unused_path(name: str) -> Path:
    """Return the first of `name`, `name-2`, `name-3`, ... that does not exist."""
    paths = (Path(name if suffix == 1 else f"{name}-{suffix}") for suffix in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def validate_label_format(label_format: str) -> None:
    if label_format not in LABEL_FORMATS:
        raise InputError(f"The label format must be one of {LABEL_FORMATS}, not {label_format!r}.")


def validate_inputs_not_overwritten(targets: Iterable[Path], inputs: Iterable[object]) -> None:
    """Raise `InputError` if one of `targets` is the same file as one of `inputs`."""
    sources = [os.path.expanduser(path) for path in inputs if isinstance(path, str | os.PathLike)]
    for target, source in itertools.product(targets, sources):
        if target.exists() and os.path.exists(source) and target.samefile(source):
            raise InputError(f"The output would replace the input {source}. Use another path.")


def validate_output_directory(directory: Path, overwrite: bool, inputs: Iterable[object]) -> None:
    """Raise `InputError` unless a run can be written to `directory`."""
    ancestor = _find_existing_ancestor(directory)
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"Cannot write to {directory}: {ancestor} is not a writable directory.")
    existing_files = [directory / name for name in RUN_FILENAMES if (directory / name).exists()]
    validate_inputs_not_overwritten(existing_files, inputs)
    for path in existing_files:
        _validate_replaceable(path)
    if existing_files and not overwrite:
        raise InputError(
            f"{directory} already has {existing_files[0].name}. Pass --overwrite to replace "
            "that run, or another --out."
        )


@contextmanager
def stage_run_directory(
    directory: Path, overwrite: bool, inputs: Iterable[object]
) -> Iterator[Path]:
    """Yield a staging directory whose files replace the run in `directory` on success.

    Files in `directory` that are not in `RUN_FILENAMES` are kept. The staging directories of
    killed runs, which hold labeled copies of their input, are removed.
    """
    validate_output_directory(directory, overwrite, inputs)
    ancestor = _find_existing_ancestor(directory)

    def is_referenced(staging: Path) -> bool:
        """Test whether a run file is still a symlink into `staging`, as after a failed move."""
        paths = (parent / name for parent in (directory, ancestor) for name in RUN_FILENAMES)
        return any(staging.name in Path(os.path.realpath(path)).parts for path in paths)

    staging = ancestor / _generate_temp_name()
    try:
        (staging / "new").mkdir(parents=True)
        with lock_directory(staging):
            yield staging / "new"
            if directory.exists():
                # A concurrent run may have written there since the first check.
                validate_output_directory(directory, overwrite, inputs)
                _replace_run(directory, staging)
            else:
                directory.parent.mkdir(parents=True, exist_ok=True)
                (staging / "new").rename(directory)
    finally:
        if not is_referenced(staging):
            _run_despite_interrupt(lambda: shutil.rmtree(staging, ignore_errors=True))
        remove_stale_directories(ancestor, _TEMP_NAME_TEMPLATE.format("*"), is_referenced)


def _replace_run(directory: Path, staging: Path) -> None:
    written_names = os.listdir(staging / "new")
    for name in written_names:
        _copy_permissions(directory / name, staging / "new" / name)

    def move_staged_files() -> None:
        for name in RUN_FILENAMES:
            if name not in written_names:
                (directory / name).unlink(missing_ok=True)
            elif (staging / "new" / name).exists():
                (staging / "new" / name).replace(directory / name)

    try:
        with suppress(OSError):  # Without link support, files are replaced one at a time.
            _swap_via_symlinks(directory, staging, written_names)
    finally:
        _run_despite_interrupt(move_staged_files)


def _swap_via_symlinks(directory: Path, staging: Path, written_names: list[str]) -> None:
    """Switch all run files in one atomic step, so that a crash leaves one complete run.

    Each file first becomes a symlink, through `current`, to its old content. Retargeting `current`
    then publishes the new run.
    """

    def replace_symlink(link: Path, target: Path | str) -> None:
        (staging / "link").symlink_to(target)
        (staging / "link").replace(link)

    existing_names = [name for name in RUN_FILENAMES if (directory / name).exists()]
    (staging / "old").mkdir()
    for name in existing_names:
        (staging / "old" / name).hardlink_to((directory / name).resolve())
    replace_symlink(staging / "current", "old")
    for name in {*existing_names, *written_names}:
        replace_symlink(
            directory / name,
            Path(os.path.relpath(staging.resolve(), directory.resolve()), "current", name),
        )
    replace_symlink(staging / "current", "new")


def _run_despite_interrupt(action: Callable[[], None]) -> None:
    """Call the idempotent `action`, and repeat it once if Ctrl-C interrupts it."""
    try:
        action()
    except KeyboardInterrupt:
        action()
        raise


def _generate_temp_name() -> str:
    return _TEMP_NAME_TEMPLATE.format(os.urandom(4).hex())


def _find_existing_ancestor(directory: Path) -> Path:
    return next(
        path for path in (directory, *directory.absolute().parents) if os.path.lexists(path)
    )


def _validate_replaceable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Use another path.")


def _copy_permissions(source: Path, target: Path) -> None:
    """Copy the mode of `source`, if it exists, so that a private file stays private."""
    with suppress(OSError):
        shutil.copymode(source, target)
