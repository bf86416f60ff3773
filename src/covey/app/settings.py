"""Changes to a table's options that keep them consistent with each other."""

from collections.abc import Collection

from covey.app.documents import Keywords
from covey.app.fields import FIELDS, get_section, list_methods

ROLES = ("use", "describe", "ignore")


def merge_options(options: Keywords, changes: Keywords, source_names: Collection[str]) -> Keywords:
    """Apply `changes`, in which None unsets, and drop the options that they make invalid."""
    merged = options | changes
    if "method" in changes:
        for name in merged:
            if FIELDS[name].target == "method" and changes["method"] not in list_methods(name):
                merged[name] = None
    if "per" in changes and changes["per"] != options.get("per"):
        # Aggregation replaces the columns, so only settings on those of the file stay meaningful.
        merged |= {"columns": None, "weights": None, "row_weight": None}
        for name in merged.keys() & {"ignore", "describe"}:
            merged[name] = tuple(item for item in merged[name] or () if item in source_names)
        kinds = (merged.get("kinds") or {}).items()
        merged["kinds"] = {column: kind for column, kind in kinds if column in source_names}
        if not changes["per"]:
            merged |= {name: None for name in merged if get_section(name) == "transactions"}
    # An empty list overrides the one that a refit inherits.
    unset_values: tuple[object, ...] = (None, {}) if merged.get("like") else (None, {}, ())
    return {name: value for name, value in merged.items() if value not in unset_values}


def set_role(options: Keywords, column: str, role: str) -> Keywords:
    """Return `options` with `column` given one of `ROLES`."""
    changes: Keywords = {
        name: tuple(item for item in options.get(name, ()) if item != column)
        for name in ("columns", "describe", "ignore")
    }
    if role != "use":
        changes[role] += (column,)
        weights = options.get("weights", {}).items()
        changes["weights"] = {name: weight for name, weight in weights if name != column}
    elif options.get("columns"):
        changes["columns"] += (column,)
    return merge_options(options, changes, ())


def force_column(options: Keywords, column: str) -> Keywords:
    """Return `options` that use a column which is excluded by default, and change no other."""
    return options | {"weights": options.get("weights", {}) | {column: 1.0}}
