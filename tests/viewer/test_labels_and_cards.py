from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import slide_mocks as mocks
from qtpy.QtWidgets import QWidget

from napari_moozy import open_slide
from napari_moozy.store.reviews.study import Blinds
from napari_moozy.viewer.panels.case.label_images import show_labels
from napari_moozy.viewer.panels.case.slide_card import SlideCard
from napari_moozy.viewer.panels.widgets import PANEL_WIDTH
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


def test_a_card_fits_the_panel_and_keeps_a_hidden_heatmaps_share_to_itself(qtbot, case, tmp_path):
    entry = Entry(tmp_path / f"{'S26-1234-' * 9}.svs", warnings=("A long warning. " * 9,))
    entry = replace(entry, slide=open_slide(case.entries[0].path), thumbnail=mocks.LABEL)
    qtbot.addWidget(card := SlideCard(SimpleNamespace(case=case), entry.path))
    card.show_entry(entry, entry.path.stem, 0, 0.25)
    assert "25% of the case" in card.facts.text()
    assert card.minimumSizeHint().width() < PANEL_WIDTH - 40
    case.blinds = Blinds(heatmap=True)
    card.show_entry(entry, entry.path.stem, 0, 0.25)
    assert "25%" not in card.facts.text()
