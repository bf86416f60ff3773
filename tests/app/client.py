"""A client that makes the page's requests without a browser."""

import time
from contextlib import closing, contextmanager
from threading import Event

from covey.app.server import create_app
from covey.app.session import Session


class AppClient:
    def __init__(self, session):
        self.session, self.app = session, create_app(session, Event())
        self.http = self.app.test_client()

    def call_api(self, name, /, **body):
        response = self.http.post(f"/api/{name}", json=body)
        assert response.status_code == 200, response.json
        return response.json

    def wait_for_job(self, job):
        while not job["is_finished"]:
            job = self.call_api("job", job=job["id"])
        return job

    def run_job(self, name, page=None, /, **body):
        """Run a job on `page`, and return the page that it leads to."""
        job = self.wait_for_job(self.call_api(name, **get_reference(page), **body))
        updated = self.get_page(job["outcome"].get("document") or page["id"])
        assert not job["error"] or job["error"] == updated["error"], job["error"]
        return updated

    def get_page(self, document_id):
        return self.call_api("document", id=document_id)

    def upload_file(self, content, name="table.csv"):
        return self.http.post("/upload", data=content, query_string={"name": name}).json["file"]

    def open_file(self, content, name="table.csv"):
        return self.run_job("open", file=self.upload_file(content, name))

    def download_file(self, page, name, **changes):
        job = self.call_api("export", **get_reference(page), name=name, changes=changes)
        job = self.wait_for_job(job)
        assert not job["error"], job["error"]
        with self.http.get(f"/download/{job['outcome']['file']}") as response:
            return response.data


def get_reference(page):
    return {key: page[key] for key in ("id", "version") if key in (page or ())}


@contextmanager
def start_client(directory):
    with closing(Session(directory)) as session:
        yield AppClient(session)


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
