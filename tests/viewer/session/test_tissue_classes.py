import numpy as np
import pytest
from planted_classes import STROMA, TUMOR, centre, planted, write_examples, write_planted
from support import SMALL

from napari_moozy import analyze_case, load_case
from napari_moozy.store.reviews.study import Blinds


@pytest.fixture
def open_planted(session, settle, tmp_path):
    def open_case(name="a", values=None, model=SMALL, **made):
        file = write_planted(tmp_path / f"{name}.h5", values, **made)
        analyze_case(file, model).save(tmp_path / name)
        session.open([tmp_path / name])
        settle()
        return file

    return open_case


@pytest.fixture
def taught(session, settle, open_planted):
    file = open_planted()
    for name, cells in (("Tumor", TUMOR), ("Stroma", STROMA)):
        session.marking.wanted = name
        for cell in cells:
            session.marking.mark({file: centre(*cell)})
    settle()
    return file


def reading(session, file, *cell):
    return session.heatmap.overlay.reading_at(file, np.array(centre(*cell).coords[0]))


def test_the_map_follows_marks_undo_and_reopening(session, settle, taught, tmp_path):
    assert (reading(session, taught, 1, 4), reading(session, taught, 8, 4)) == ("Tumor", "Stroma")
    assert session.classes.findings.areas[0].shares["Tumor"] == pytest.approx(1 / 3)
    for _ in STROMA:
        session.review.history.undo()
    settle()
    assert "Only one class" in session.classes.problem
    assert (session.heatmap.overlay.kind, session.classes.findings) == ("case_relevance", None)
    session.review.history.redo()
    session.marking.erase(taught, centre(0, 0))
    session.open([tmp_path / "a"])
    settle()
    assert session.marking.counts == {"Tumor": 3, "Stroma": 1}
    assert session.classes.mapped.classes == ("Tumor", "Stroma")
    assert not session.classes.is_shown  # A case opens on its heatmap.


def test_bad_marks_are_not_made(session, taught):
    for cell, cause in (((0, 0), "cannot have two classes"), ((40, 0), "off the tissue")):
        session.marking.mark({taught: centre(*cell)})
        assert cause in session.status.message.text
    assert session.marking.counts == {"Tumor": 4, "Stroma": 4}


def test_classes_are_renamed_and_removed_with_undo(session, settle, taught):
    session.marking.rename_class(" Fibrous  tissue")
    settle()
    assert reading(session, taught, 8, 4) == "Fibrous tissue"
    session.marking.remove_class()
    assert session.marking.counts == {"Tumor": 4}
    session.review.history.undo()
    assert session.marking.counts == {"Tumor": 4, "Fibrous tissue": 4}


def test_a_classifier_is_carried_on_and_added_to(session, settle, taught, open_planted, tmp_path):
    session.classes.save(saved := tmp_path / "t.classifier")
    settle()
    other = open_planted("b", planted(6, seed=1)[0])
    assert (session.classes.mapped, session.classes.findings) == (None, None)
    session.classes.apply(saved)
    settle()
    assert session.classes.findings.areas[0].shares["Tumor"] == 0.5
    assert load_case(tmp_path / "b").classifier is not None
    session.marking.import_file(write_examples(tmp_path / "marks.geojson"), other)
    settle()
    assert session.classes.mapped.classifier.examples.marks_of("Tumor") == 8
    session.classes.set_classifier(None)
    assert load_case(tmp_path / "b").classifier is None
    open_planted("c", model="patch-mean", encoder="uni_v1")
    session.classes.apply(saved)
    settle()
    assert "taught with the patch encoder" in session.status.message.text
    assert session.case.result.classifier is None


def test_erasing_reaches_the_marks_that_a_classifier_holds(session, settle, taught):
    session.classes.set_classifier(session.classes.mapped.classifier)
    session.marking.erase(taught, centre(*TUMOR[0]))
    session.review.change(examples=())  # as after teaching from a file
    session.marking.erase(taught, centre(*TUMOR[1]))
    settle()
    assert session.classes.mapped.classifier.examples.marks_of("Tumor") == 2
    session.review.history.undo()
    settle()
    assert session.classes.mapped.classifier.examples.marks_of("Tumor") == 3


def test_a_study_shows_no_classes(session, settle, taught):
    session.case.study = Blinds()
    settle()
    assert session.classes.mapped is None
    assert session.heatmap.overlay.kind == "case_relevance"
