"""A session with no window. The test's own thread plays the part of Qt's event loop."""

import queue
from types import SimpleNamespace

import pytest
from support import stained, write_tiff

from napari_moozy import analyze_case
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.session import Session


@pytest.fixture
def posted():
    return queue.Queue()


@pytest.fixture
def user():
    """Whether the user agrees to leave an unsaved case, and how often they were asked."""
    return SimpleNamespace(leaves=True, asked=0)


@pytest.fixture
def session(posted, user, no_projection):
    def confirm_leaving():
        user.asked += 1
        return user.leaves

    session = Session(lambda: Jobs(posted.put), confirm_leaving)
    yield session
    session.jobs.abandon()
    session.cohort.jobs.abandon()


@pytest.fixture
def settle(session, posted):
    def run_until(condition=lambda: session.jobs.is_idle and session.cohort.jobs.is_idle):
        while not condition():
            posted.get(timeout=240)()

    return run_until


@pytest.fixture
def slides(tmp_path):
    """They have twelve and six patches."""
    return [
        write_tiff(tmp_path / "a.tif", stained(1400, 1200, (224, 224, 1120, 896))),
        write_tiff(tmp_path / "b.tif", stained(1400, 1200, (224, 224, 896, 672), seed=1)),
    ]


@pytest.fixture
def opened(session, settle, slides, tmp_path):
    """Analyse the slides, save them as a case, and open that. It gives the folder."""

    def open_case(model="demo"):
        analyze_case(slides, model, case_id="P1").save(tmp_path / "case")
        session.open([tmp_path / "case"])
        settle()
        return tmp_path / "case"

    return open_case
