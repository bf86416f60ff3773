"""`covey learn`: the interactive page, traces of points given as arguments, and the quiz.

Heavy modules are imported inside each command, so that `--help` is fast.
"""

from contextlib import suppress
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer

from covey.cli.serving import BrowserOption, PortOption, announce_page, wait_for_event
from covey.errors import InputError

if TYPE_CHECKING:
    from covey.learn.quiz.question import Question, QuestionPart

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def serve_page(context: typer.Context, port: PortOption = 0, browser: BrowserOption = True) -> None:
    """Watch the methods work, and practise them. With no command, this opens a page."""
    if context.invoked_subcommand:
        return
    from covey.cli.progress import show_progress
    from covey.learn.server import create_app, precompile_kmeans_view, precompile_other_views
    from covey.web.server import LocalServer

    with LocalServer(create_app(), port) as server:
        with show_progress():
            precompile_kmeans_view()
        with suppress(KeyboardInterrupt):
            announce_page(server, browser)
            with show_progress():
                precompile_other_views()
            wait_for_event(Event())


# A negative number would otherwise be parsed as an option.
@app.command("steps", context_settings={"ignore_unknown_options": True})
def show_steps(
    points: Annotated[list[str], typer.Argument(help="Numbers as in 2 4 6, or points: 1,2 3,4.")],
    start: Annotated[
        str | None, typer.Option(metavar="CENTRES", help='For kmeans, as in 2,4,6 or "1,2;3,4".')
    ] = None,
    k: Annotated[int | None, typer.Option("-k", "--k", help="Draw this many centres.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the drawn centres.")] = 0,
    method: Annotated[str, typer.Option(help="kmeans, or a linkage such as single.")] = "kmeans",
    metric: Annotated[str, typer.Option(help="For a linkage, such as manhattan.")] = "euclidean",
) -> None:
    """Show each round of k-means, or each merge of a linkage, on numbers as they are."""
    import numpy as np
    from rich.console import Console

    from covey.cli.trace_output import print_points_trace, validate_traceable_method
    from covey.distances.metric import normalize_metric_name
    from covey.explain.run_config import parse_centers
    from covey.learn.traces import sample_initial_centers
    from covey.methods.base import FitRequest
    from covey.methods.registry import METHODS

    try:
        rows = np.array(parse_centers(";".join(text.strip(",") for text in points) + ";"))
    except InputError:
        raise InputError(
            f"Write numbers as 2 4 6, or points as 1,2 3,4, not as {' '.join(points)!r}."
        ) from None
    if len(rows) == 1:  # A single argument such as 2,4,6 lists 1-D points.
        rows = rows.reshape(-1, 1)
    method, metric, centers = validate_traceable_method(method), normalize_metric_name(metric), None
    METHODS[method].validate_request(FitRequest(metric=metric))
    if method != "kmeans":
        if start is not None or k is not None:
            raise InputError(f"{method} linkage takes neither --start nor -k. Omit them.")
    elif metric != "euclidean":
        raise InputError("k-means steps require the euclidean metric. Omit --metric.")
    elif start is not None:
        centers = np.array(parse_centers(start + ";" * (rows.shape[1] > 1)))
        if centers.shape[1] != rows.shape[1]:
            raise InputError(
                f"--start has {centers.shape[1]} coordinates per center, expected {rows.shape[1]}."
            )
        if k not in (None, len(centers)):
            raise InputError(f"-k is {k}, but --start gives {len(centers)} centers. Omit -k.")
    elif k is not None:
        centers = sample_initial_centers(rows, k, seed)
    else:
        raise InputError("k-means needs initial centers. Pass --start 2,4,6, or -k 3.")
    print_points_trace(Console(highlight=False), rows, method, centers, metric)


@app.command("quiz")
def run_quiz(
    seed: Annotated[int | None, typer.Option(min=0, help="Repeat an earlier set.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="By default, one a topic.")] = None,
    topic: Annotated[str | None, typer.Option(help="Only this topic, such as merge.")] = None,
) -> None:
    """Answer practice questions, each marked at once with its working."""
    from covey.learn.quiz.selection import TOPICS, generate_question, generate_seed

    seed = generate_seed() if seed is None else seed
    count, correct_count, total_count = count or len(TOPICS), 0, 0
    try:
        for index in range(count):
            question = generate_question(seed, index, topic)
            if not index:
                print(f"Set {seed}. Repeat it with --seed {seed}. An empty answer skips.")
            print(f"\nQuestion {index + 1} of {count}: {question.title}")
            results = _ask_question(question)
            correct_count, total_count = correct_count + sum(results), total_count + len(results)
    except EOFError, KeyboardInterrupt:
        print()
    print(f"\nYou earned {correct_count} of {total_count} marks.")


def _ask_question(question: Question) -> list[bool]:
    from textwrap import fill

    from rich.console import Console

    from covey.cli.summary_output import print_table

    print(fill(question.prompt, 88))
    if question.table:
        print_table(Console(highlight=False), question.table[0], question.table[1:], text_column=0)
    for k, value in enumerate(question.curve, 1):
        print(f"  k = {k}  {value:5.2f}  {'#' * round(50 * value / max(question.curve))}")
    if question.rubric:
        input("Your answer (Enter shows the mark points): ")
        return [
            input(f"- {criterion}\n  Did you say that? [y/N] ").strip().lower().startswith("y")
            for criterion in question.rubric
        ]
    results = [_ask_part(part) for part in question.parts]
    print("Working:", *question.solution_steps, sep="\n  ")
    return results


def _ask_part(part: QuestionPart) -> bool:
    while True:
        try:
            choices = f" [{' / '.join(part.choices)}]" * bool(part.choices)
            is_correct = part.is_correct(input(f"{part.label}{choices}: "))
        except InputError as error:
            print(error)
        else:
            print("Right." if is_correct else f"The answer is {part.answer_text}.")
            return is_correct
