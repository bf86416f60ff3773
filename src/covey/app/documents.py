"""What the user has opened or computed. Each document is one page of the app."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from covey.web.server import JsonObject

type Keywords = dict[str, Any]  # Of `covey.cluster` or `Model.assign`.


@dataclass(frozen=True)
class Lineage:
    """Identifies a result: a pickled one, and the method calls that derive this one from it."""

    checkpoint: Path
    steps: tuple[tuple[str, tuple[Any, ...]], ...] = ()

    def add_step(self, method_name: str, *arguments: object) -> Lineage:
        return Lineage(self.checkpoint, (*self.steps, (method_name, arguments)))


@dataclass(frozen=True)
class Version:
    """A result and its rendered view, which the server shows without the worker."""

    id: int
    lineage: Lineage
    view: JsonObject


@dataclass(eq=False)
class Document:
    kind: ClassVar[str]
    id: int
    options: Keywords = field(default_factory=dict)
    path: Path | None = None  # The input table.
    table_id: int | None = None  # The `TableDocument` that this one derives from.
    error: str = ""  # Why the last job on this document failed.


@dataclass(eq=False)
class TableDocument(Document):
    """An input table and the settings of its next run."""

    kind = "table"
    inspection: JsonObject | None = None
    is_inspected: bool = False  # Whether `inspection` reflects the current options.


@dataclass(eq=False)
class ComputedDocument(Document):
    """A result with its undo history."""

    versions: list[Version] = field(default_factory=list)
    position: int = 0

    @property
    def version(self) -> Version:
        return self.versions[self.position]

    def push_version(self, version: Version) -> None:
        self.versions = [*self.versions[: self.position + 1], version]
        self.position = len(self.versions) - 1


class ResultDocument(ComputedDocument):
    kind = "result"


class ComparisonDocument(ComputedDocument):
    kind = "comparison"


@dataclass(eq=False)
class AssignmentDocument(ComputedDocument):
    """A model applied to new rows. It has one version once both files are valid."""

    kind = "assignment"
    model_path: Path | None = None
