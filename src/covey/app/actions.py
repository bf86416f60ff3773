"""What the user can do. A slow action returns a job, and changes a result only if it succeeds."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from covey.app import settings
from covey.app.documents import (
    AssignmentDocument,
    ComparisonDocument,
    ComputedDocument,
    Keywords,
    Lineage,
    ResultDocument,
    TableDocument,
    Version,
)
from covey.app.fields import FIELDS, get_section
from covey.app.samples import Sample
from covey.app.session import Session
from covey.app.worker import Job
from covey.errors import InputError
from covey.web.server import JsonObject


def open_file(session: Session, path: Path, options: Keywords | None = None) -> Job:
    """Open a model, or a table with `options`."""
    session.require_idle()
    if path.suffix.lower() == ".covey":
        document = session.add_document(AssignmentDocument(session.generate_id()))
        return update_assignment(session, document, {}, model_path=path)
    return configure_table(session, _add_table(session, path), options or {})


def open_sample(session: Session, sample: Sample) -> Job:
    def execute_job(job: Job) -> JsonObject:
        path = session.create_directory() / sample.filename
        session.worker.call_task(job, "columns:write_sample", sample, path)
        return _inspect_table(session, job, _add_table(session, path), sample.options)

    return session.start_job("Making the sample", execute_job)


def configure_table(
    session: Session, table: TableDocument, options: Keywords, used_column: str | None = None
) -> Job:
    """Store `options`, and read the table again if they affect it. Ensure `used_column` is used."""

    def execute_job(job: Job) -> JsonObject:
        outcome = _inspect_table(session, job, table, options)
        columns = table.inspection["columns"] if table.inspection else []
        if any(column["name"] == used_column and column["role"] != "use" for column in columns):
            _inspect_table(session, job, table, settings.force_column(options, str(used_column)))
        return outcome

    return session.start_job(
        "Reading the table", execute_job, table, is_blocking=not table.inspection
    )


def run_clustering(
    session: Session, source: TableDocument | ResultDocument, options: Keywords, is_comparison: bool
) -> Job:
    document_type = ComparisonDocument if is_comparison else ResultDocument
    task = "results:compare_clusterings" if is_comparison else "results:cluster_table"

    def execute_job(job: Job) -> JsonObject:
        lineage = _create_lineage(session)
        view = session.worker.call_task(job, task, lineage, source.path, options)
        document = document_type(session.generate_id(), options, source.path, source.table_id)
        document.push_version(Version(session.generate_id(), lineage, view))
        return {"document": session.add_document(document).id}

    title = "Making the comparison" if is_comparison else "Finding groups"
    keeps_error = isinstance(source, TableDocument) and not is_comparison
    return session.start_job(title, execute_job, source if keeps_error else None)


def select_candidate(session: Session, comparison: ComputedDocument, label: str) -> Job:
    """Open one candidate of a comparison as a result."""
    lineage = comparison.version.lineage.add_step("select", label)

    def execute_job(job: Job) -> JsonObject:
        for document in list(session.documents.values()):
            if isinstance(document, ResultDocument) and document.versions[0].lineage == lineage:
                return {"document": document.id}
        version = _render_version(session, job, lineage)
        options = comparison.options | {"k": str(version.view["k"])}
        if "method" in options:  # It may list several.
            options["method"] = version.view["method"]
        result = ResultDocument(
            session.generate_id(), options, comparison.path, comparison.table_id
        )
        result.push_version(version)
        return {"document": session.add_document(result).id}

    return session.start_job("Opening the grouping", execute_job)


def edit_result(session: Session, result: ResultDocument, lineage: Lineage) -> Job:
    def execute_job(job: Job) -> JsonObject:
        result.push_version(_render_version(session, job, lineage))
        return {}

    return session.start_job("Updating the groups", execute_job)


def export_file(session: Session, document: ComputedDocument, name: str, options: Keywords) -> Job:
    """Write one output file. The job's outcome has its id."""
    lineage, is_assignment = document.version.lineage, isinstance(document, AssignmentDocument)
    if is_assignment:
        options |= document.version.view["write_options"]

    def execute_job(job: Job) -> JsonObject:
        path = session.worker.call_task(job, "exports:export_file", lineage, name, options)
        stem = (document.path or path).name.partition(".")[0]
        return {"file": session.register_file(path), "filename": f"{stem}-{path.name}"}

    return session.start_job("Preparing the file", execute_job)


def start_assignment(session: Session, result: ResultDocument | None) -> Job:
    """Open an assignment, with the model and the labels of `result` if there is one."""

    def execute_job(job: Job) -> JsonObject:
        document = AssignmentDocument(session.generate_id())
        if result:
            document.model_path, labels_path = (
                session.worker.call_task(
                    job, "exports:export_file", result.version.lineage, name, {}
                )
                for name in ("model", "labels")
            )
            document.table_id, document.options = result.table_id, {"earlier": labels_path}
            _assign_rows(session, job, document)
        return {"document": session.add_document(document).id}

    return session.start_job("Saving the model", execute_job)


def update_assignment(
    session: Session, document: AssignmentDocument, options: Keywords, **paths: Path
) -> Job:
    """Store `options`, and `path` or `model_path`. Assign the rows once both files are there."""
    session.require_idle()
    if paths and document.path and document.versions:  # The finished assignment is kept.
        document = session.add_document(replace(document, id=session.generate_id(), versions=[]))

    def execute_job(job: Job) -> JsonObject:
        vars(document).update(paths, options=options, versions=[])
        job.outcome = {"document": document.id}
        _assign_rows(session, job, document)
        return job.outcome

    return session.start_job("Assigning the rows", execute_job, document)


def _assign_rows(session: Session, job: Job, document: AssignmentDocument) -> None:
    if document.model_path:
        lineage = _create_lineage(session)
        arguments = lineage, document.model_path, document.path, document.options
        view = session.worker.call_task(job, "assignments:assign_rows", *arguments)
        document.push_version(Version(session.generate_id(), lineage, view))


def _add_table(session: Session, path: Path) -> TableDocument:
    table_id = session.generate_id()
    return session.add_document(TableDocument(table_id, path=path, table_id=table_id))


def _inspect_table(
    session: Session, job: Job, table: TableDocument, options: Keywords
) -> JsonObject:
    job.outcome = {"document": table.id}  # The page opens even if reading fails.
    if _select_inspected(options) != _select_inspected(table.options):
        table.is_inspected = False
    table.options = options
    if not table.is_inspected:
        inspection = session.worker.call_task(
            job, "columns:inspect_table", table.path, _select_inspected(options)
        )
        error = inspection.pop("error", "")
        # After an error, the earlier columns keep the controls that undo its cause.
        if not (error and table.inspection and table.inspection["columns"]):
            table.inspection = inspection
        if error:
            raise InputError(error)
        table.is_inspected = True
    return job.outcome


def _select_inspected(options: Keywords) -> dict[str, Any]:
    """Return the options that may affect how a table is read and which columns are used."""
    return {
        name: value
        for name, value in options.items()
        if FIELDS[name].target != "method" and get_section(name) != "main" and name != "method"
    }


def _create_lineage(session: Session) -> Lineage:
    return Lineage(session.directory / f"{session.generate_id()}.pickle")


def _render_version(session: Session, job: Job, lineage: Lineage) -> Version:
    view = session.worker.call_task(job, "results:render_result", lineage)
    return Version(session.generate_id(), lineage, view)
