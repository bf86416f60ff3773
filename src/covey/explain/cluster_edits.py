"""The record of a user's edits to a clustering, for the summary, the report and the model."""

from dataclasses import dataclass

from covey.utils.formatting import format_list

_ACTIONS = ("merge", "split", "rename", "level")


@dataclass(frozen=True)
class ClusterEdit:
    """One edit, in terms of cluster ids."""

    action: str
    input_ids: tuple[int, ...]
    output_ids: tuple[int, ...]
    name: str = ""  # The new name, for "rename".
    method: str = ""  # For "split".

    def __post_init__(self) -> None:
        if self.action not in _ACTIONS or not self.input_ids or not self.output_ids:
            raise ValueError(f"Invalid edit: action={self.action!r}, input_ids={self.input_ids}.")

    def __str__(self) -> str:
        inputs, outputs = (format_list(map(str, ids)) for ids in (self.input_ids, self.output_ids))
        if self.action == "merge":
            return f"Merged {inputs} into {outputs}."
        if self.action == "split":
            return f"Split {inputs} into {outputs}, by {self.method}."
        if self.action == "rename":
            return f"Renamed {inputs} to {self.name!r}."
        return (
            f"Changed from {len(self.input_ids)} clusters to the level with {len(self.output_ids)}."
        )

    def format_arguments(self) -> list[str]:
        """Return the arguments of `covey edit` that repeat this edit."""
        if self.action == "merge":
            return ["--merge", ",".join(map(str, self.input_ids))]
        if self.action == "split":
            method = ["--method", self.method] * (self.method != "kmeans")
            return ["--split", f"{self.input_ids[0]}={len(self.output_ids)}", *method]
        if self.action == "rename":
            return ["--rename", f"{self.input_ids[0]}={self.name}"]
        return ["--level", str(len(self.output_ids))]
