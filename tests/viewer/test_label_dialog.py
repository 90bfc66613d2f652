import numpy as np
import pytest
import slide_mocks as mocks
from qtpy.QtWidgets import QWidget

from napari_moozy.store.study import Blinds
from napari_moozy.viewer.panels.case.label_images import show_labels
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.entries import Entry

LABEL = (mocks.LABEL, {"description": "Aperio Image Library\nlabel 192x128", "metadata": None})


@pytest.fixture
def parent(qtbot):
    qtbot.addWidget(widget := QWidget())
    return widget


@pytest.fixture
def case(tmp_path):
    labelled = mocks.write_svs(tmp_path / "A1.svs", mocks.picture(), after=[LABEL])
    paths = labelled, mocks.write_svs(tmp_path / "B1.svs", mocks.picture()), tmp_path / "gone.svs"
    return OpenCase(tuple(map(Entry, paths)), case_id="<b>S26-1")


def test_each_slide_shows_its_own_label_or_why_it_has_none(qtbot, parent, case):
    dialog = show_labels(parent, case)
    qtbot.waitUntil(lambda: dialog.jobs.is_idle, timeout=60_000)
    labelled, bare, gone = dialog.slides
    assert (dialog.heading.text(), dialog.isModal()) == ("<b>S26-1", False)
    assert (bare.status.text(), bare.pictures) == ("This file has no label or macro image.", [])
    assert "does not exist" in gone.status.text()
    labelled.pictures[0].turn.click()
    np.testing.assert_array_equal(labelled.pictures[0].pixels, np.rot90(mocks.LABEL, -1))


@pytest.mark.parametrize(
    "change",
    [
        lambda case: case.start(case.entries, None, None),
        lambda case: case.set_entries(case.entries[1:]),
        lambda case: setattr(case, "blinds", Blinds(labels=True)),
    ],
)
def test_labels_do_not_outstay_their_case(parent, case, change):
    dialog = show_labels(parent, case)
    assert dialog.isVisible()
    change(case)
    assert not dialog.isVisible()


def test_a_blinded_reader_is_told_why_there_are_none(parent, case):
    case.blinds = Blinds(labels=True)
    dialog = show_labels(parent, case)
    assert (dialog.slides, dialog.jobs.is_idle) == ([], True)
    assert "study hides" in dialog.message.text()
