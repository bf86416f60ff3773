"""The adapter between the option table and Typer."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from covey.explain.run_options import OPTIONS, OptionSpec


def add_options[Command: Callable[..., Any]](*options: OptionSpec) -> Callable[[Command], Command]:
    """Return a decorator that replaces a command's `**flags` with `options` in its signature."""

    def rewrite_signature(command: Command) -> Command:
        declared = list(inspect.signature(command).parameters.values())[:-1]
        added = [_build_parameter(option) for option in options]
        command.__signature__ = inspect.Signature([*declared, *added])  # type: ignore[attr-defined]
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
        return command

    return rewrite_signature


def parse_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Convert the flags that the user set to Python keywords."""
    return {
        name: OPTIONS[name].parse_argument(value)
        for name, value in flags.items()
        if value is not None and value != []
    }


def _build_parameter(option: OptionSpec) -> inspect.Parameter:
    flags = (f"{option.flags[0]}/{option.negated_flag}",) if option.is_negatable else option.flags
    declaration = typer.Option(
        *flags, metavar=option.metavar or None, help=option.help, show_default=False
    )
    argument_type: Any = list[str] if option.is_repeatable else option.value_type
    annotation = Annotated[argument_type | None, declaration]
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
