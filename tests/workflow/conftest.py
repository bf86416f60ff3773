import pytest


@pytest.fixture(scope="module")
def reduce_bootstraps():
    """Use 4 bootstrap replicates, for modules that fit often and need no precise stability."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_FAST_BOOTSTRAP_COUNT", "_SLOW_BOOTSTRAP_COUNT"):
            patch.setattr(f"covey.selection.stability.{name}", 4)
        yield


@pytest.fixture
def skip_report(monkeypatch):
    """Write runs without report.html, and without running score.sql to check it."""
    monkeypatch.setattr("covey.workflow.result.Clustering.report", lambda *_: None)
    monkeypatch.setattr("covey.workflow.sql.exporter._MAX_TESTED_QUERY_LENGTH", 0)
