"""`covey edit` and `covey rename`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import covey
from covey.cli import stdio
from covey.cli.signals import exit_on_signal
from covey.errors import InputError

if TYPE_CHECKING:
    from covey.workflow.result import Clustering


def _declare_option(flag: str, metavar: str, help_text: str) -> object:
    return typer.Option(flag, metavar=metavar, help=help_text, show_default=False)


@exit_on_signal()
def edit(
    directory: Annotated[str, typer.Argument(metavar="DIR", help="The output of an earlier run.")],
    candidate: Annotated[
        str | None,
        _declare_option("--candidate", "[METHOD:]K", "Start from a candidate of covey compare."),
    ] = None,
    level: Annotated[
        int | None, _declare_option("--level", "K", "Start from the level with K clusters.")
    ] = None,
    merges: Annotated[
        list[str] | None, _declare_option("--merge", "A,B", "Merge these clusters.")
    ] = None,
    splits: Annotated[
        list[str] | None,
        _declare_option("--split", "A[=K]", "Split a cluster into K parts, by default 2."),
    ] = None,
    method: Annotated[
        str | None,
        _declare_option("--method", "NAME", "The method for --split: kmeans by default."),
    ] = None,
    renames: Annotated[
        list[str] | None, _declare_option("--rename", "A=NAME", "Rename a cluster.")
    ] = None,
    sql_dialect: Annotated[
        str | None, _declare_option("--sql-dialect", "NAME", "Change the dialect of score.sql.")
    ] = None,
    out: Annotated[
        str | None, _declare_option("--out", "DIR", "Write there, and leave the run as it is.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run in the --out directory.")
    ] = False,
    print_json: Annotated[
        bool, typer.Option("--json", help="Print only the summary, as JSON.")
    ] = False,
) -> None:
    """Merge, split and rename the clusters of a run, in that order, and update all its files."""
    from covey.cli.progress import show_progress
    from covey.io.atomic_write import validate_output_directory

    merged_ids = [
        [_parse_id(text, "--merge 1,3") for text in item.split(",")] for item in merges or ()
    ]
    split_counts = list(map(_parse_split, splits or ()))
    names = _parse_renames(renames or [])
    if method and not splits:
        raise InputError("--method applies to --split. Pass both, or neither.")
    if not (merges or splits or renames or sql_dialect) and candidate is level is None:
        raise InputError("There is nothing to edit. Pass --merge, --split, --rename or --level.")
    output_directory = Path(out or directory).expanduser()
    if is_elsewhere := output_directory.resolve() != Path(directory).expanduser().resolve():
        validate_output_directory(output_directory, overwrite, ())
    with show_progress():
        result: Clustering = covey.load_result(directory, candidate, sql_dialect)
        earlier_edit_count = len(result.explanation.edits)
        if level is not None:
            result = result.select_level(level)
        for cluster_ids in merged_ids:
            result = result.merge_clusters(cluster_ids)
        for cluster_id, k in split_counts:
            result = result.split_cluster(cluster_id, k, method)
        summary = result.rename(names).write(
            output_directory, overwrite=overwrite or not is_elsewhere
        )
    if print_json:
        print(json.dumps(summary, indent=1), flush=True)
    else:
        from covey.cli.summary_output import print_summary

        for item in result.explanation.edits[earlier_edit_count:]:
            print(stdio.strip_control_codes(str(item)))
        print_summary(summary, output_directory, result)


@exit_on_signal()
def rename(
    model: Annotated[str, typer.Argument(help="A model.covey, or the directory of a run.")],
    names: Annotated[list[str], typer.Argument(metavar="N=NAME...", help='As in 0="Regulars".')],
) -> None:
    """Rename clusters in a model, and in the other files of its run."""
    renames = _parse_renames(names)
    path = Path(model, "model.covey") if Path(model).is_dir() else Path(model)
    renamed = covey.load(path).rename(renames)
    if path.name == "model.covey" and (path.parent / "summary.json").is_file():
        try:
            covey.load_result(path.parent).rename(renames).write(path.parent, overwrite=True)
        except InputError as error:
            renamed.save(path)
            stdio.print_stderr(f"Only the model has the new names, not the other files. {error}")
    else:
        renamed.save(path)
    for cluster_id, name in zip(renamed.record.ids, renamed.record.cluster_names, strict=True):
        print(f"{cluster_id:3}  {stdio.strip_control_codes(name)}", flush=True)


def _parse_id(text: str, example: str) -> int:
    if not text.strip().isdecimal() or len(text) > 15:
        raise InputError(f"Expected a cluster id, as in {example}, not {text!r}.")
    return int(text)


def _parse_split(item: str) -> tuple[int, int]:
    cluster_id, separator, k = item.partition("=")
    example = "--split 2, or --split 2=3 for three parts"
    return _parse_id(cluster_id, example), _parse_id(k, example) if separator else 2


def _parse_renames(items: list[str]) -> dict[int, str]:
    pairs = (item.partition("=") for item in items)
    return {_parse_id(cluster_id, '0="Regulars"'): name for cluster_id, _, name in pairs}
