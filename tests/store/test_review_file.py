import cProfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_moozy import MoozyError, load_case
from napari_moozy.records import Annotation, Square
from napari_moozy.store.review import Mark, Review
from napari_moozy.store.review_file import merged, read_review, save_review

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
