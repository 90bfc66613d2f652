"""Slides, files and the review, with no window."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely
from psygnal import EmitLoopError
from support import stained, write_tiff

from napari_moozy import analyze_case, load_case
from napari_moozy.export.formats import EXPORT_FORMATS


@pytest.mark.slow
def test_a_session_imports_neither_qt_nor_torch():
    code = "import sys, napari_moozy.viewer.session.session; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"qtpy", b"PySide6", b"napari", b"magicgui", b"torch"} & set(loaded.split())


def test_each_change_has_its_own_event(session, opened, slides):
    opened()
    heard = []
    for part in (session.case, session.heatmap, session.slides, session.review):
        part.events.connect(lambda info: heard.append(info.signal.name))

    def events_of(action, *arguments, **keywords):
        heard.clear()
        action(*arguments, **keywords)
        return set(heard)

    assert events_of(session.case.rename, "P2") == {"case_id", "unsaved"}
    assert events_of(session.heatmap.restyle, opacity=0.1) == {"style"}
    assert events_of(session.heatmap.restyle, opacity=0.1) == set()
    assert events_of(session.review.take_tool, "similar") == {"tool"}
    assert events_of(session.slides.choose, device="cpu") == {"options"}


@pytest.mark.slow
def test_a_listeners_fault_does_not_make_a_result_look_saved(session, opened):
    opened()
    session.case.events.result.connect(lambda: 1 / 0)
    with pytest.raises(EmitLoopError):
        session.case.set_result(replace(session.case.result))
    assert session.case.unsaved


def test_a_slide_waits_for_its_pixel_size(session, settle, tmp_path):
    path = write_tiff(tmp_path / "s.tif", stained(1400, 1200, (224, 224, 1120, 896)), mpp=None)
    assert session.analysis.obstacle == "Attach at least one slide."
    session.open([path])
    assert session.analysis.obstacle == "Opening s.tif…"
    settle()
    assert session.analysis.obstacle == "s.tif cannot be analysed yet. Its card says why."
    assert session.case.entries[0].problem.startswith("Enter the pixel size")
    session.slides.set_mpp(path, 0.5)
    settle()
    assert (session.analysis.obstacle, len(session.case.entries[0].grid)) == (None, 12)


@pytest.mark.slow
def test_the_result_follows_the_order_and_goes_out_of_date(session, settle, opened, slides):
    opened()
    case, shares = session.case, session.case.result.slide_shares
    session.slides.move(slides[1], -1)
    assert (case.names, case.unsaved, case.is_current) == (["b", "a"], True, True)
    np.testing.assert_array_equal(case.result.slide_shares, shares[::-1])
    session.slides.choose(tissue_sensitivity=0.9)
    settle()
    assert "have changed" in session.files.no_saving
    session.slides.choose(tissue_sensitivity=0.5)
    settle()
    assert session.files.no_saving is None


def test_the_checks_of_a_saved_case_follow_its_heatmap(session, opened):
    checking_when_drawn = []
    session.heatmap.events.overlay.connect(
        lambda: checking_when_drawn.append(any(entry.opening for entry in session.case.entries))
    )
    opened()
    assert checking_when_drawn == [False]
    assert all(entry.tissue_mm2 for entry in session.case.entries)


@pytest.mark.slow
def test_an_unsaved_case_is_left_only_with_consent(session, settle, opened, user):
    folder = opened()
    session.case.rename("P2")
    user.leaves = False
    assert not session.files.new_case()
    session.files.save(folder)
    settle()
    assert session.files.new_case()
    assert (user.asked, load_case(folder).case_id) == (1, "P2")
    assert (session.case.entries, session.heatmap.overlay) == ((), None)


def test_a_verdict_is_stored_at_once_and_a_note_before_leaving(session, opened):
    folder = opened()
    place = session.heatmap.tour.places[0]
    session.record.judge(place, "agree")
    (mark,) = load_case(folder).review.marks
    assert (mark.square, mark.verdict) == (place.square, "agree")
    assert mark.question.startswith("The map says that this place matters.")
    session.record.write_note(place, "mitoses")
    session.files.new_case()
    assert load_case(folder).review.marks[0].note == "mitoses"


@pytest.mark.slow
def test_an_analysis_takes_the_options_and_the_regions(session, settle, slides):
    session.slides.choose(model="demo", max_patches=5)
    session.open(slides)
    settle()
    session.review.draw("exclude", {slides[0]: shapely.box(0, 0, 448, 1200)})
    assert session.slides.kept_patches(session.case.entries[0]) == 9
    session.analysis.start()
    assert session.analysis.busy
    settle()
    drawn = session.case.review.annotations
    expected = analyze_case(slides, "demo", max_patches=5, drawn=drawn)
    np.testing.assert_array_equal(session.case.result.embedding, expected.embedding)
    assert [slide.used.sum() for slide in session.case.result.slides] == [5, 5]
    assert session.heatmap.overlay.kind == "case_relevance"


@pytest.mark.slow
def test_an_export_holds_the_map_that_is_shown(session, settle, opened, tmp_path):
    opened()
    session.heatmap.show_map("attention")
    context = session.exports.context(neutral=True)
    session.exports.write(context, EXPORT_FORMATS["geojson"], tmp_path / "qupath")
    assert session.exports.obstacle(EXPORT_FORMATS["csv"]) == "Wait for the last export."
    settle()
    assert session.status.message == (f"Wrote 2 files in {tmp_path / 'qupath'}", False)
    assert "Colour level: Attention" in (tmp_path / "qupath/slide-1.geojson").read_text()
