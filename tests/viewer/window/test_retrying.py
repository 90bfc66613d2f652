"""A layout that failed is made when the user chooses it again."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from support import stained, write_tiff

from napari_moozy.errors import MoozyError
from napari_moozy.records import TOKENS
from napari_moozy.viewer.background.worker.call import WorkerCall

pytestmark = pytest.mark.slow


@pytest.fixture
def layouts(monkeypatch):
    """The first layout fails and later ones succeed. It lists the functions that were called."""
    called = []

    def worker_call(function, *arguments, **keywords):
        def work(progress):
            called.append(function)
            if len(called) == 1:
                raise MoozyError("There is too little memory.")
            return WorkerCall(function, *arguments, **keywords)(progress)

        return work

    for part in ("search", "cohort"):
        monkeypatch.setattr(f"napari_moozy.viewer.session.{part}.WorkerCall", worker_call)
    return called


def choose_again(window, box):
    box.native.showPopup()
    QTest.keyClick(box.native.view(), Qt.Key.Key_Return)
    window.settle()


def test_a_cases_umap(window, cli, tmp_path, layouts):
    slide = write_tiff(tmp_path / "a.tif", stained(1400, 1200, (224, 224, 1120, 896)))
    assert cli("analyze", slide, "--model", "demo", "-o", tmp_path / "case").status == 0
    window.session.open([tmp_path / "case"])
    window.settle()
    window.embedding.form["source"].value = TOKENS
    window.settle()
    assert window.session.heatmap.projection is None
    assert window.session.status.message.is_error
    assert "Choose them again" in window.embedding.note.text()

    choose_again(window, window.embedding.form["source"])
    assert len(window.session.heatmap.projection.xy) == 12
    assert not window.session.status.message.is_error
    choose_again(window, window.embedding.form["source"])
    assert len(layouts) == 2


def test_a_cohorts_map(window, cli, tmp_path, layouts):
    for number in range(4):
        write_tiff(tmp_path / f"slides/{number}.tif", stained(448, 448, seed=number))
    table, folder = tmp_path / "table.csv", tmp_path / "cohort"
    table.write_text("patient,slide\nP0,0\nP1,1\nP2,2\nP3,3\n")
    arguments = table, "--slides", tmp_path / "slides", "--model", "demo", "-o", folder
    assert cli("cohort", *arguments).status == 0
    panel = window.viewer.window.add_plugin_dock_widget("napari-moozy", "Cohort")[1]
    cohort, method = window.session.cohort, panel.map.form["method"]
    cohort.open(folder)
    window.settle()

    method.value = "UMAP"
    window.settle()
    assert (cohort.map.method, cohort.status.message.is_error) == ("PCA", True)

    choose_again(window, method)
    assert (cohort.map.method, len(cohort.map.xy)) == ("UMAP", 4)
    assert not cohort.status.message.is_error
    choose_again(window, method)
    assert len(layouts) == 2
