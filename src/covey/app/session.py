"""The files, documents and jobs of one launch. All tabs share them."""

import itertools
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from threading import Lock, Thread
from typing import IO, Any

from covey.app.documents import Document
from covey.app.worker import Job, JobCancelledError, Worker, describe_exception
from covey.errors import InputError
from covey.web.server import JsonObject

_MAX_FILENAME_BYTES = 200


class Session:
    """Owns the worker process. Everything that it writes is under `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.documents: dict[int, Document] = {}
        self.revision = 0  # Increases with each change, so that other tabs know to reload.
        self.latest_job: Job | None = None
        self._jobs: dict[int, Job] = {}
        self._paths: dict[int, Path] = {}
        self._ids, self._job_lock = itertools.count(1), Lock()
        self.worker = Worker(self.create_directory())

    def close(self) -> None:
        self.worker.close()

    def generate_id(self) -> int:
        return next(self._ids)

    def create_directory(self) -> Path:
        (directory := self.directory / str(self.generate_id())).mkdir()
        return directory

    def hide_directories(self, text: str) -> str:
        """Reduce the paths of uploads in `text` to their file names."""
        return re.sub(re.escape(f"{self.directory}{os.sep}") + r"\d+[/\\]", "", text)

    def register_file(self, path: Path) -> int:
        """Return the id by which requests refer to `path`."""
        self._paths[file_id := self.generate_id()] = path
        return file_id

    def store_upload(self, filename: str, stream: IO[bytes]) -> int:
        path = self.create_directory() / sanitize_filename(filename)
        try:
            with path.open("xb") as file:
                shutil.copyfileobj(stream, file)
        except OSError as error:
            shutil.rmtree(path.parent)
            raise InputError(describe_exception(error)) from None
        return self.register_file(path)

    def get_path(self, file_id: Any) -> Path:
        return _get_by_id(self._paths, file_id, "file")

    def get_job(self, job_id: Any) -> Job:
        return _get_by_id(self._jobs, job_id, "job")

    def get_document[T: Document](self, document_id: Any, document_type: type[T]) -> T:
        document = _get_by_id(self.documents, document_id, "document")
        if not isinstance(document, document_type):
            raise InputError(f"This does not apply to a {document.kind}.")
        return document

    def add_document[T: Document](self, document: T) -> T:
        self.documents[document.id] = document
        self.revision += 1
        return document

    @property
    def running_job(self) -> Job | None:
        job = self.latest_job
        return job if job and not job.finished.is_set() else None

    def require_idle(self) -> None:
        if self.running_job:
            raise InputError("Covey is still working on something else. Wait, or cancel it.")

    def start_job(
        self,
        title: str,
        run: Callable[[Job], JsonObject],
        error_document: Document | None = None,
        is_blocking: bool = True,
    ) -> Job:
        """Call `run` on a thread, so that it outlives the request.

        A failure is kept on `error_document`, whose page then shows it after a reload too.
        """
        with self._job_lock:
            self.require_idle()
            job = self.latest_job = Job(self.generate_id(), title, is_blocking)
            self._jobs[job.id] = job

        def run_job() -> None:
            try:
                job.outcome = run(job)
            except JobCancelledError:
                pass
            except Exception as error:
                job.error = self.hide_directories(describe_exception(error))
            if error_document:
                error_document.error = job.error
            self.revision += 1
            job.finished.set()

        Thread(target=run_job, daemon=True).start()
        return job

    def cancel_job(self, job: Job) -> None:
        with self._job_lock:  # Keeps the next job from starting on the process that is killed.
            if job is self.running_job and not job.is_cancelled:
                job.is_cancelled = True
                self.worker.restart_process()


def sanitize_filename(filename: str) -> str:
    """Return a name without directories that is valid on every platform."""
    name = re.sub(r'[\x00-\x1f\x7f<>:"|?*]', "_", re.split(r"[/\\]", filename)[-1])
    name = name.encode(errors="replace")[-_MAX_FILENAME_BYTES:].decode(errors="ignore")
    return name.lstrip(" .~-").rstrip(" .") or "table"


def _get_by_id[T](items: dict[int, T], item_id: Any, noun: str) -> T:
    if type(item_id) is not int or item_id not in items:
        raise InputError(f"There is no {noun} with the id {item_id!r}.")
    return items[item_id]
