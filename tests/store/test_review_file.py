import cProfile
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_moozy import MoozyError, load_case
from napari_moozy.records import Annotation, Square
from napari_moozy.store.reviews.file import merged, read_review, save_review
from napari_moozy.store.reviews.review import Conclusion, Drawing, Mark, Review, Score

MARKS = st.builds(
    Mark,
    st.sampled_from("ab"),
    st.sampled_from([Square(0, 0, 9), Square(9, 0, 9)]),
    st.sampled_from([None, "agree", "artefact"]),
    st.text(max_size=3),
)
REGIONS = [Annotation(name, "a", "include", "", "POLYGON ((0 0, 1 0, 1 1, 0 0))") for name in "xyz"]


@st.composite
def reviews(draw):
    review = Review(annotations=tuple(draw(st.lists(st.sampled_from(REGIONS), unique=True))))
    for mark in draw(st.lists(MARKS, max_size=4)):
        review = review.with_mark(mark)
    return review


@given(reviews(), reviews(), reviews())
def test_a_merge_loses_no_change(before, ours, theirs):
    both = merged(before, ours, theirs)
    for side in (ours, theirs):
        for mark in side.marks:
            if mark.note != before.mark_at(mark.slide, mark.square).note:
                assert mark.note in both.mark_at(mark.slide, mark.square).note
        assert set(side.annotations) - set(before.annotations) <= set(both.annotations)
        assert not (set(before.annotations) - set(side.annotations)) & set(both.annotations)
    assert set(merged(before, ours, before).marks) == set(ours.marks)
    assert merged(before, before, theirs) == theirs


def test_the_work_of_saving_a_note_grows_no_faster_than_the_notes(tmp_path):
    def calls_to_add_a_note(notes):
        before = Review(tuple(Mark("a", Square(at, 0, 9), None, "seen") for at in range(notes)))
        save_review(folder := tmp_path / str(notes), None, before)
        with cProfile.Profile() as profile:
            now = save_review(folder, before, before.with_mark(Mark("b", Square(0, 0, 9), "agree")))
        assert len(now.marks) == notes + 1
        return sum(entry.callcount for entry in profile.getstats())

    assert calls_to_add_a_note(800) < 4.2 * calls_to_add_a_note(200)


def test_a_review_outlasts_a_new_save_and_goes_with_a_copy(result, tmp_path):
    result.save(folder := tmp_path / "case")
    stale = load_case(folder)
    review = Review((Mark("a", Square(1, 2, 3), "agree", "né \ud800"),), tuple(REGIONS), ("b",))
    save_review(folder, Review(), review)
    replace(stale, review=Review(unticked=("c",))).save(folder)
    load_case(folder).save(tmp_path / "copy")
    assert read_review(folder) == read_review(tmp_path / "copy") == review


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1, "marks": [{}]}'])
def test_a_damaged_review_is_never_written_over(tmp_path, text):
    (tmp_path / "review.json").write_text(text)
    with pytest.raises(MoozyError, match=r"review\.json is damaged"):
        save_review(tmp_path, Review(), Review(unticked=("a",)))
    assert (tmp_path / "review.json").read_text() == text


SQUARE = Square(0, 0, 9)
READERS = st.sampled_from(["", "Ann", "Bo"])


@given(st.lists(st.tuples(READERS, MARKS), max_size=8))
def test_readers_who_never_see_each_others_saves_keep_their_own_records(edits):
    own = {reader: Review() for reader, _ in edits}
    stored = Review()
    for reader, mark in edits:
        before = own[reader]
        own[reader] = before.with_mark(replace(mark, reader=reader))
        stored = merged(before, own[reader], stored)
    for reader, review in own.items():
        said = [mark for mark in stored.seen_by(reader, True).marks if mark.verdict or mark.note]
        assert set(said) == set(review.marks)


def test_two_verdicts_with_no_name_are_both_kept():
    ours, theirs = (Review((Mark("a", SQUARE, verdict),)) for verdict in ("agree", "disagree"))
    (mark,) = merged(Review(), ours, theirs).marks
    assert (mark.verdict, mark.note) == ("agree", "The verdict in another window was: disagree.")


def test_slides_cannot_be_saved_under_a_conclusion_of_others(result, tmp_path):
    result.save(folder := tmp_path / "case")
    own = Conclusion("Ann", "Benign", slides=(result.slides[0].source.fingerprint, "gone"))
    save_review(folder, Review(), Review(conclusions=(own,)))
    result.save(folder)
    save_review(folder, Review(), Review(conclusions=(Conclusion("Bo", slides=("other",)),)))
    with pytest.raises(MoozyError, match="None of its slides is one that was reviewed"):
        result.save(folder, over_any_case=True)


@pytest.mark.parametrize(
    ("review", "version"),
    [
        (Review((Mark("a", SQUARE, "agree", "seen"),)), 1),
        (Review((Mark("a", SQUARE, "disagree"),)), 2),
        (Review((Mark("a", SQUARE, "agree", reader="Ann"),)), 2),
        (Review(drawings=(Drawing("d", "a", "note", ((1.5, 2.0),)),)), 2),
        (Review(conclusions=(Conclusion(text="Benign"),)), 2),
        (Review(scores=(Score("Ann", "demo", "00", "attention", 5, 3),)), 2),
    ],
)
def test_the_first_release_is_kept_from_a_review_that_it_would_cut_down(tmp_path, review, version):
    save_review(tmp_path, None, review)
    assert json.loads((tmp_path / "review.json").read_text())["format_version"] == version
    assert read_review(tmp_path) == review


@pytest.mark.parametrize(
    ("kind", "points", "mpp", "words"),
    [
        ("ruler", [(0, 0), (30, 40)], 0.25, "12.5 µm"),
        ("ruler", [(0, 0), (300, 400)], 0.5, "250 µm"),
        ("ruler", [(0, 0), (3000, 4000)], 0.5, "2.50 mm"),
        ("ruler", [(0, 0), (3, 4)], None, "no pixel size"),
        ("area", [(0, 0), (2000, 0), (2000, 3000), (0, 3000)], 0.5, "1.50 mm²"),
        # A figure of eight is two triangles, whose signed areas would cancel.
        ("area", [(0, 0), (100, 100), (100, 0), (0, 100)], 1, "5,000 µm²"),
        ("arrow", [(0, 0), (3, 4)], 1, ""),
    ],
)
def test_measurements(kind, points, mpp, words):
    assert Drawing("d", "a", kind, tuple(points)).measurement(mpp) == words
