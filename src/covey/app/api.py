"""The JSON API: validates each request, and passes it to `actions`."""

import time
from pathlib import Path
from typing import Any

from flask import abort

from covey.app import actions, settings
from covey.app.documents import (
    AssignmentDocument,
    ComparisonDocument,
    ComputedDocument,
    Document,
    Keywords,
    Lineage,
    ResultDocument,
    TableDocument,
)
from covey.app.fields import FIELDS, get_section, parse_value
from covey.app.messages import build_error_message
from covey.app.samples import SAMPLES
from covey.app.session import Session
from covey.app.worker import Job
from covey.errors import InputError
from covey.web.server import JsonObject

_POLL_SECONDS = 0.25
_ASSIGNMENT_SECTIONS = ("reading", "assignment", "output")


def answer_request(session: Session, name: str, body: JsonObject) -> JsonObject:
    """Answer a query, or start a job and wait briefly for it."""
    match name, body:
        case "state", _:
            return _describe_session(session)
        case "document", {"id": document_id}:
            return _describe_document(session.get_document(document_id, Document))
        case "details", _:
            lineage = _get_current(session, body, ResultDocument).version.lineage
            return _query_worker(session, "results:render_details", lineage)
        case "rows", {"cluster": int(cluster_id), "order": str(order), "page": int(page)}:
            lineage = _get_current(session, body, ComputedDocument).version.lineage
            return _query_worker(session, "rows:list_rows", lineage, cluster_id, order, page)
        case "history", {"offset": -1 | 1 as offset}:
            session.require_idle()
            result = _get_current(session, body, ResultDocument)
            result.position = min(max(result.position + int(offset), 0), len(result.versions) - 1)
            session.revision += 1
            return {}
        case "job" | "cancel", {"job": job_id}:
            job = session.get_job(job_id)
            if name == "cancel":
                session.cancel_job(job)
        case "open", {"sample": str(key)} if key in SAMPLES:
            job = actions.open_sample(session, SAMPLES[key])
        case _:
            job = _start_job(session, name, body)
    job.finished.wait(_POLL_SECONDS)
    return _describe_job(job)


def _start_job(session: Session, name: str, body: JsonObject) -> Job:
    match name, body:
        case "open", {"file": file_id}:
            return actions.open_file(session, session.get_path(file_id))
        case "configure", {"id": table_id, "column": str(column), "role": role}:
            if role not in settings.ROLES:
                raise InputError(f"role must be one of {settings.ROLES}, not {role!r}.")
            table = session.get_document(table_id, TableDocument)
            inherited = (table.inspection or {}).get("inherited_roles", {})
            options = settings.set_role(inherited | table.options, column, role)
            return actions.configure_table(
                session, table, options, column if role == "use" else None
            )
        case "configure", {"id": table_id, "column": str(column), "kind": str(kind)}:
            table = session.get_document(table_id, TableDocument)
            kinds = table.options.get("kinds", {}) | {column: kind}
            changes = {"kinds": {key: value for key, value in kinds.items() if value}}
            return actions.configure_table(session, table, _merge_changes(session, table, changes))
        case "configure", {"id": table_id, "changes": dict(changes)}:
            table = session.get_document(table_id, TableDocument)
            return actions.configure_table(session, table, _merge_changes(session, table, changes))
        case "run" | "compare", {"id": source_id, "changes": dict(changes)}:
            source = session.get_document(source_id, Document)
            if not isinstance(source, TableDocument | ResultDocument):
                raise InputError(f"A {source.kind} cannot be run.")
            options = _merge_changes(session, source, changes)
            if name == "compare" and isinstance(methods := body.get("methods"), list) and methods:
                options["method"] = ",".join(map(str, methods))
            return actions.run_clustering(session, source, options, name == "compare")
        case "select", {"candidate": str(label)}:
            comparison = _get_current(session, body, ComparisonDocument)
            return actions.select_candidate(session, comparison, label)
        case "edit", _:
            result = _get_current(session, body, ResultDocument)
            return actions.edit_result(session, result, _build_edit_lineage(result, body))
        case "export", {"name": str(file_name), "changes": dict(changes)}:
            options = {
                key: parse_value(key, changes.get(key), session.get_path)
                for key in ("format", "sql_dialect")
            }
            document = _get_current(session, body, ComputedDocument)
            return actions.export_file(session, document, file_name, options)
        case "start_assignment", _:
            origin = _get_current(session, body, ResultDocument) if "id" in body else None
            return actions.start_assignment(session, origin)
        case "assign", {"id": assignment_id, "changes": dict(changes)}:
            assignment = session.get_document(assignment_id, AssignmentDocument)
            if invalid := [key for key in changes if get_section(key) not in _ASSIGNMENT_SECTIONS]:
                raise InputError(f"{invalid[0]!r} does not apply to an assignment.")
            paths = {
                key: session.get_path(body[key]) for key in body.keys() & {"path", "model_path"}
            }
            options = _merge_changes(session, assignment, changes)
            return actions.update_assignment(session, assignment, options, **paths)
        case "refit", _:
            assignment = _get_current(session, body, AssignmentDocument)
            if assignment.path is None:
                raise InputError("Choose the new rows first.")
            options = {
                key: value
                for key, value in assignment.options.items()
                if get_section(key) == "reading"
            }
            return actions.open_file(
                session, assignment.path, options | {"like": assignment.model_path}
            )
    abort(404, f"There is no request {name!r} with these fields.")


def _build_edit_lineage(result: ResultDocument, body: JsonObject) -> Lineage:
    lineage = result.version.lineage
    match body:
        case {"merge": list(ids)} if all(type(cluster_id) is int for cluster_id in ids):
            return lineage.add_step("merge_clusters", tuple(ids))
        case {"split": int(cluster_id), "k": int(k)}:
            return lineage.add_step("split_cluster", cluster_id, k)
        case {"rename": dict(names)} if all(key.isdecimal() and len(key) < 16 for key in names):
            return lineage.add_step("rename", *((int(key), str(names[key])) for key in names))
        case {"level": int(k)}:  # Levels are those of the unedited result.
            return result.versions[0].lineage.add_step("select_level", k)
    raise InputError("An edit must be one of merge, split, rename and level.")


def _get_current[T: ComputedDocument](session: Session, body: JsonObject, kind: type[T]) -> T:
    """Return the request's document, if the request is about its current version."""
    document = session.get_document(body.get("id"), kind)
    if not document.versions or document.version.id != body.get("version"):
        raise InputError("This was changed in another tab. The page now shows the latest state.")
    return document


def _merge_changes(session: Session, document: Document, changes: JsonObject) -> Keywords:
    values = {name: parse_value(name, value, session.get_path) for name, value in changes.items()}
    inspection = document.inspection if isinstance(document, TableDocument) else None
    source_names = inspection["source_names"] if inspection else ()
    return settings.merge_options(document.options, values, source_names)


def _query_worker(session: Session, task: str, *arguments: object) -> JsonObject:
    session.require_idle()  # Waiting for a job would use up the server's threads.
    return session.worker.call_task(None, task, *arguments)


def _describe_session(session: Session) -> JsonObject:
    revision, job = session.revision, session.running_job
    documents = [
        {
            "id": document.id,
            "kind": document.kind,
            "table_id": document.table_id,
            "filename": document.path and document.path.name,
            "title": document.version.view["title"]
            if isinstance(document, ComputedDocument) and document.versions
            else "",
        }
        for document in list(session.documents.values())
    ]
    return {"revision": revision, "job": job and _describe_job(job), "documents": documents}


def _describe_job(job: Job) -> JsonObject:
    names = ("id", "title", "stage", "fraction", "is_blocking", "is_compiling", "is_cancelled")
    return {
        "is_finished": job.finished.is_set(),  # First: the other fields are final once it is set.
        **{name: getattr(job, name) for name in names},
        "seconds": int(time.monotonic() - job.start_time),
        "error": build_error_message(job.error) if job.error else None,
        "outcome": job.outcome,
    }


def _describe_document(document: Document) -> JsonObject:
    description: JsonObject = {
        "id": document.id,
        "kind": document.kind,
        "table_id": document.table_id,
        "filename": document.path and document.path.name,
        "options": {name: _format_value(name, value) for name, value in document.options.items()},
        "error": build_error_message(document.error) if document.error else None,
    }
    if isinstance(document, TableDocument):
        description |= {"inspection": document.inspection, "is_inspected": document.is_inspected}
    if isinstance(document, AssignmentDocument):
        description["model_filename"] = document.model_path and document.model_path.name
    if isinstance(document, ComputedDocument) and document.versions:
        view = document.version.view
        description |= {
            "version": document.version.id,
            "view": {key: value for key, value in view.items() if key != "write_options"},
            "levels": document.versions[0].view.get("levels"),
            "can_undo": document.position > 0,
            "can_redo": document.position < len(document.versions) - 1,
        }
    return description


def _format_value(name: str, value: Any) -> Any:
    if isinstance(value, Path):
        return value.name
    is_typed_list = isinstance(value, tuple) and FIELDS[name].metavar != "A,B"
    return FIELDS[name].format_arguments(value)[1] if is_typed_list else value
