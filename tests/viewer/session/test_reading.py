"""A reader's record with no window: undo, several readers, and a blinded study."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import shapely
from support import stained, write_tiff

from napari_moozy import analyze_case, load_case
from napari_moozy.store.reviews.file import read_review, save_review
from napari_moozy.store.reviews.review import Conclusion, Mark, Review
from napari_moozy.store.reviews.study import ALL_HIDDEN, STUDY_FILE, Blinds, write_study


@pytest.fixture
def in_study(session, settle, opened, tmp_path):
    """Open a case of a cohort that hides everything. It gives the case's folder."""
    folder = tmp_path / "study/cases/P1"
    shutil.copytree(opened(), folder)
    write_study(tmp_path / "study", ALL_HIDDEN)
    session.open([folder])
    settle()
    return folder


def test_any_run_of_changes_is_undone_and_redone_on_the_disk_too(session, opened):
    folder, random = opened(), np.random.default_rng(0)
    drawings, history, entry = session.drawings, session.review.history, session.case.entries[0]
    place = session.heatmap.tour.places[0]
    changes = [
        lambda: session.record.judge(
            place, random.choice(["agree", "disagree", "artefact"]).item()
        ),
        lambda: session.record.write_note(place, str(random.integers(99))),
        lambda: drawings.add("ruler", entry, random.random((2, 2)) * 99),
        lambda: drawings.move(random.random((2, 2)) * 99),
        lambda: drawings.name(str(random.integers(99))),
        drawings.delete,
        lambda: session.review.draw("exclude", {entry.path: shapely.box(0, 0, *random.random(2))}),
    ]

    def stored():
        session.review.store()
        review = read_review(folder) or Review()
        return {*review.marks, *review.drawings, *review.annotations}

    states = {0: stored()}
    for index in random.integers(len(changes), size=40):
        changes[index]()
        states[len(history.done)] = stored()
    assert len(states) > 25
    for move, stack in ((history.undo, "done"), (history.redo, "undone")):
        while getattr(history, stack):
            move()
            assert stored() == states[len(history.done)]
    session.files.new_case()
    assert history.done == ()


def test_each_reader_has_a_record_and_the_first_signs_what_they_had_begun(session, opened):
    folder, record = opened(), session.record
    place = session.heatmap.tour.places[0]
    record.judge(place, "agree")
    record.set_reader(" Dr  Roe ")
    session.concluding.write("Benign")
    assert session.concluding.finish()
    record.set_reader("Bo")
    assert (record.mark_on(place).verdict, session.concluding.conclusion.text) == (None, "")
    record.judge(place, "disagree")
    record.set_reader("dr roe")
    assert (session.case.reader, record.mark_on(place).verdict) == ("Dr Roe", "agree")

    review = load_case(folder).review
    assert {mark.reader: mark.verdict for mark in review.marks} == {
        "Dr Roe": "agree",
        "Bo": "disagree",
    }
    assert [review.is_finished_by(name) for name in ("Dr Roe", "Bo")] == [True, False]
    age = datetime.now(UTC) - datetime.fromisoformat(review.conclusions[0].time)
    assert timedelta(0) <= age < timedelta(hours=1)


def test_a_study_shows_the_heatmap_only_after_each_readers_first_conclusion(
    session, settle, in_study
):
    case, concluding = session.case, session.concluding
    assert (case.blinds, case.with_maps, session.heatmap.overlay) == (ALL_HIDDEN, None, None)
    assert not concluding.finish()
    assert "Type your name" in session.status.message.text
    session.record.set_reader("Ann")
    assert not concluding.finish()
    assert case.blinds.heatmap

    concluding.write("Benign")
    assert not concluding.finish()
    settle()
    assert session.heatmap.overlay is not None
    concluding.write("Malignant")
    concluding.give_score("shift", 2)
    assert not concluding.finish()
    assert session.status.message.text == "Give the shift and the gap scores first."
    concluding.give_score("gap", 3)
    assert concluding.finish()

    review = load_case(in_study).review
    ((conclusion,), (score,)) = review.conclusions, review.scores
    assert (conclusion.first_text, conclusion.text) == ("Benign", "Malignant")
    assert conclusion.blinded_to == ("labels", "predictions", "model", "heatmap")
    assert (score.reader, score.model, score.shift, score.gap) == ("Ann", "demo", 2, 3)
    session.record.set_reader("Bo")
    settle()
    assert (case.blinds, session.heatmap.overlay) == (ALL_HIDDEN, None)

    # A conclusion that is changed once the study has ended was not made blind.
    session.record.set_reader("Ann")
    session.study.set_up(None)
    concluding.write("Unsure")
    assert (case.blinds, concluding.conclusion.blinded_to) == (Blinds(), ())


def test_a_damaged_study_hides_everything(session, settle, in_study):
    write_study(in_study.parents[1], Blinds())
    session.open([in_study])
    settle()
    assert session.case.with_maps
    (in_study.parents[1] / STUDY_FILE).write_text("{")
    session.open([in_study])
    settle()
    assert session.case.blinds == ALL_HIDDEN
    assert f"{STUDY_FILE} is damaged" in session.status.message.text


def test_nobody_is_credited_with_what_another_recorded_with_no_name(session, opened):
    folder, record = opened(), session.record
    first, second = session.heatmap.tour.places[:2]
    theirs = Review(
        (Mark(first.slide, first.square, "agree"),),
        conclusions=(Conclusion(text="Benign", is_finished=True),),
    )
    save_review(folder, Review(), theirs)  # in another window, after this one opened the case
    record.judge(second, "artefact")
    record.set_reader("Bo")
    assert (record.mark_on(first).verdict, record.unsigned_on(first).verdict) == (None, "agree")
    record.judge(first, "disagree")
    session.review.history.undo()
    session.concluding.write("M")
    session.review.store()
    review = load_case(folder).review
    assert {mark.reader: mark.verdict for mark in review.marks} == {"": "agree", "Bo": "artefact"}
    concluded = [(each.reader, each.text, each.is_finished) for each in review.conclusions]
    assert concluded == [("", "Benign", True), ("Bo", "M", False)]


def test_an_export_has_what_another_window_has_recorded_meanwhile(session, opened):
    theirs = Review(conclusions=(Conclusion("Bo", "Benign"),))
    save_review(opened(), Review(), theirs)
    assert session.exports.context(neutral=False).result.review.conclusions == theirs.conclusions


def test_a_conclusion_does_not_pass_to_the_slides_that_replace_its_own(
    session, settle, opened, slides, tmp_path
):
    opened()
    assert not session.concluding.finish()  # as when the last patient's key is pressed twice
    session.concluding.write("Melanoma")
    assert session.concluding.finish()
    for slide in slides:
        session.slides.remove(slide)
    session.open([other := write_tiff(tmp_path / "other.tif", stained(900, 900, seed=7))])
    settle()
    assert session.concluding.conclusion.text == ""
    session.case.set_result(analyze_case(other, "demo"))
    assert session.files.save_now(tmp_path / "other")
    assert load_case(tmp_path / "other").review.conclusions == ()


def test_a_first_conclusion_that_is_not_stored_shows_no_heatmap(session, in_study, tmp_path):
    session.record.set_reader("Ann")
    (tmp_path / "study").rename(tmp_path / "moved")
    session.concluding.write("Benign")
    session.concluding.finish()
    session.study.saw(None)
    assert (session.case.blinds, session.status.message.is_error) == (ALL_HIDDEN, True)


def test_a_reader_who_judged_the_case_before_the_study_was_not_blinded(session, settle, in_study):
    session.study.set_up(None)
    session.record.set_reader("Ann")
    settle()
    session.record.judge(session.heatmap.tour.places[0], "agree")
    session.study.set_up(ALL_HIDDEN)
    session.concluding.write("Benign")
    assert session.concluding.conclusion.blinded_to == ()


def test_a_studys_first_reader_does_not_sign_a_trial_verdict(session, settle, in_study):
    session.study.set_up(None)
    settle()
    session.record.judge(session.heatmap.tour.places[0], "agree")
    session.study.set_up(Blinds())
    session.record.set_reader("Ann")
    assert [mark.reader for mark in load_case(in_study).review.marks] == [""]
