"""A worklist with no window: its analysis, its order, its saving, and two readers on it."""

import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support import stained, write_tiff

from napari_moozy import load_case
from napari_moozy.cohort.worklist import analysing
from napari_moozy.cohort.worklist.results import results_folder_of
from napari_moozy.cohort.worklist.turns import ask_for
from napari_moozy.options import AnalysisOptions
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.files.locks import locked
from napari_moozy.store.files.transaction import LOCK
from napari_moozy.store.reviews.file import read_review, save_review
from napari_moozy.store.reviews.review import Conclusion, Review
from napari_moozy.store.reviews.study import Blinds, write_study

pytestmark = pytest.mark.slow
NAMES = ["S26-1001", "S26-1002", "S26-1003"]


def write_slide(path, seed, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_tiff(path, stained(672, 448, seed=seed), downsamples=(1,), **options)


@pytest.fixture(autouse=True)
def calls(worker_in_thread):
    return worker_in_thread


@pytest.fixture
def morning(tmp_path):
    for seed, name in enumerate(NAMES):
        write_slide(tmp_path / "morning" / name / "A1.tif", seed)
    return tmp_path / "morning"


@pytest.fixture
def worklist(session):
    session.case.options = AnalysisOptions("demo")
    yield session.worklist
    session.worklist.jobs.abandon()


@pytest.fixture
def wait(session, settle):
    return lambda: settle(lambda: session.jobs.is_idle and session.worklist.jobs.is_idle)


@pytest.fixture
def begun(session, worklist, wait, morning):
    session.open([morning])
    worklist.step(1)
    wait()
    return morning / "moozy-results"


def statuses(worklist):
    return [worklist.rows.status_of(row) for row in worklist.rows.every]


def finish(session, text="Benign"):
    session.concluding.write(text)
    assert session.concluding.finish()


def test_nothing_runs_or_is_written_before_start(session, worklist, wait, morning, calls):
    session.open([morning])
    wait()
    assert statuses(worklist) == ["waiting"] * 3
    assert (calls, worklist.folder) == ([], None)
    assert sorted(path.name for path in morning.iterdir()) == NAMES


def test_one_worker_makes_a_cohort_of_the_list(session, worklist, begun, calls):
    assert (session.case.name, statuses(worklist)) == (NAMES[0], ["analysed"] * 3)
    assert session.case.is_current
    assert (worklist.folder, len(calls)) == (begun, 1)
    assert load_cohort(begun).case_ids == NAMES


def test_a_finished_list_reopens_with_its_choices_and_no_worker(
    session, worklist, wait, begun, morning, calls
):
    finish(session)
    worklist.close()
    moved = shutil.move(morning, morning.with_name("archived"))
    session.case.options = AnalysisOptions("demo-care")
    session.open([moved])
    worklist.step(1)
    wait()
    assert statuses(worklist) == ["reviewed", "analysed", "analysed"]
    assert (session.case.options.model, len(calls)) == ("demo", 1)
    assert session.case.entries[0].path == moved / NAMES[0] / "A1.tif"


def test_the_last_patient_is_gone_as_soon_as_the_key_is_pressed(session, worklist, wait, begun):
    finish(session)
    for name in NAMES[1:]:  # The first of these was fetched ahead, and the second not.
        worklist.step(1)
        case = session.case
        assert (case.name, case.folder.name, case.review) == (name, name, Review())
        assert {entry.path.parent.name for entry in case.entries} <= {name}
    wait()
    assert session.case.result.case_id == NAMES[2]
    worklist.step(1)
    assert "1 of 3 are reviewed" in session.status.message.text


def test_steps_follow_the_search_and_a_finished_case_does_not_move_the_next(
    session, worklist, begun
):
    worklist.rows.arrange("", ("status", False))
    finish(session)
    worklist.step(1)
    assert session.case.name == NAMES[1]
    worklist.rows.arrange("analysed s26", ("name", True))
    worklist.step(-1)
    assert [row.name for row in worklist.rows.shown] == [session.case.name, NAMES[1]]


def test_what_is_written_on_a_waiting_case_is_kept(session, worklist, wait, morning, user):
    worklist.open(morning)
    wait()
    worklist.runner.pause(True)
    worklist.step(1)
    wait()
    finish(session, "Read early")
    assert read_review(session.case.folder).conclusions[0].text == "Read early"
    worklist.step(1)
    assert (statuses(worklist), user.asked) == (["reviewed", "waiting", "waiting"], 0)
    worklist.step(-1)
    wait()
    slide = session.case.entries[0].slide
    worklist.runner.pause(False)
    wait()
    assert session.case.is_current
    assert session.case.entries[0].slide.pyramid is slide.pyramid
    assert session.case.review.conclusions[0].text == "Read early"
    assert statuses(worklist) == ["reviewed", "analysed", "analysed"]


def test_the_open_case_is_analysed_first(session, worklist, wait, morning):
    order = []
    worklist.rows.changed.connect(lambda: order.append(worklist.rows.analysing))
    worklist.open(morning)
    wait()
    worklist.runner.pause(True)
    worklist.open_row(worklist.rows.every[1])
    worklist.runner.pause(False)
    wait()
    assert [*dict.fromkeys(filter(None, order))] == [NAMES[1], NAMES[2], NAMES[0]]


def test_a_running_case_gives_way_to_one_that_a_reader_opens(worklist, wait, morning, monkeypatch):
    begun, run_case = [], analysing.run_case

    def asking_meanwhile(job, progress):
        begun.append(job.case_id)
        if len(begun) == 1:
            ask_for(worklist.folder, NAMES[2:])
        return run_case(job, progress)

    monkeypatch.setattr(analysing, "run_case", asking_meanwhile)
    monkeypatch.setattr(analysing, "_LOOK_EVERY_S", -1)
    worklist.open(morning)
    wait()
    worklist.runner.pause(True)
    worklist.start()
    monkeypatch.setattr(worklist.runner, "ask_for_shown", lambda: None)
    worklist.runner.pause(False)
    wait()
    assert begun == [NAMES[0], NAMES[2], *NAMES[:2]]


def test_bad_cases_get_a_message_and_the_rest_goes_on(session, worklist, wait, morning):
    (morning / "S26-1000").mkdir()
    (morning / NAMES[1] / "A2.tif").write_bytes(b"not a slide")
    session.open([morning])
    worklist.step(1)
    wait()
    empty, _, bad, _ = rows = worklist.rows.every
    assert (session.case.name, statuses(worklist)) == (NAMES[0], ["failed", "analysed"] * 2)
    assert worklist.rows.problem_of(empty) == "Its folder holds no slides."
    assert worklist.rows.problem_of(bad).startswith("A2.tif is not a slide")

    worklist.open_row(bad)
    wait()
    session.slides.remove(morning / NAMES[1] / "A2.tif")
    session.analysis.start()
    wait()
    assert not session.case.unsaved
    worklist.try_again()
    wait()
    assert statuses(worklist) == ["failed", "analysed", "analysed", "analysed"]
    assert load_cohort(worklist.folder).case_ids == [row.name for row in rows[1:]]


def test_a_readers_own_analysis_saves_itself_and_is_not_redone(session, worklist, wait, begun):
    session.slides.set_mpp(session.case.entries[0].path, 0.25)
    wait()
    session.analysis.start()
    wait()
    worklist.try_again()
    wait()
    saved = load_case(begun / "cases" / NAMES[0])
    assert (saved.slides[0].features.grid.mpp, saved.case_id) == (0.25, NAMES[0])
    assert (load_cohort(begun).embeddings[0] == saved.embedding).all()


def test_another_models_analysis_is_kept_out_of_the_list(session, worklist, wait, begun, user):
    session.slides.choose(model="demo-care")
    wait()
    session.analysis.start()
    wait()
    assert "made with the model demo-care" in session.status.message.text
    assert load_case(begun / "cases" / NAMES[0]).provenance.model.name == "demo"
    user.leaves = False
    worklist.step(1)
    assert (session.case.name, user.asked) == (NAMES[0], 1)


def test_pixel_sizes_are_mended_before_the_run(session, worklist, wait, tmp_path):
    slides = [write_slide(tmp_path / "day" / name / "A1.tif", 0, mpp=None) for name in NAMES[:2]]
    worklist.open(tmp_path / "day")
    wait()
    assert "no pixel size" in worklist.rows.problem_of(worklist.rows.every[0])
    worklist.set_mpp(None, 500)
    assert worklist.status.message.is_error
    worklist.set_mpp(None, 0.5)
    worklist.set_mpp(slides[1], 0.25)
    worklist.step(1)
    wait()
    assert session.case.is_current
    saved = [load_case(row.folder) for row in worklist.rows.every]
    assert [case.slides[0].features.grid.mpp for case in saved] == [0.5, 0.25]


def test_a_tables_columns_are_chosen_before_the_run(session, worklist, wait, morning):
    table = morning / "list.csv"
    rows = [f"Smith {at};{name}/A1.tif;secret" for at, name in enumerate(NAMES)]
    table.write_text("\n".join(["Nr;Datei;Befund", *rows]))
    session.open([table])
    wait()
    assert (worklist.contents.titles, worklist.start()) == (("Nr", "Datei", "Befund"), False)
    chosen = replace(worklist.rows.plan.table_options, case_column="Nr", slide_column="Datei")
    worklist.choose(table_options=chosen)
    worklist.step(2)
    wait()
    assert (session.case.name, session.case.entries[0].path.parent.name) == ("Smith 1", NAMES[1])
    assert load_cohort(worklist.folder).columns == ["Befund"]


def test_a_late_slide_is_analysed_and_pointed_out(session, worklist, wait, begun, morning):
    finish(session)
    write_slide(morning / NAMES[0] / "A2.tif", 7)
    worklist.try_again()
    wait()
    assert (session.case.names, session.case.is_current) == (["A1", "A2"], True)
    assert "gained a slide" in worklist.rows.doubt_of(worklist.current)


def test_a_new_patient_under_an_old_name_gets_no_old_conclusion(
    session, worklist, wait, begun, morning
):
    finish(session)
    worklist.close()
    write_slide(morning / NAMES[0] / "A1.tif", 9)
    worklist.open(morning)
    wait()
    assert statuses(worklist)[0] == "failed"
    assert "another patient" in worklist.rows.problem_of(worklist.rows.every[0])


def test_a_second_window_waits_for_the_first_and_then_takes_over(
    session, worklist, wait, morning, calls
):
    worklist.open(morning)
    wait()
    worklist.runner.pause(True)
    worklist.start()
    results = worklist.folder
    with locked(results / LOCK):
        worklist.close()
        worklist.open(morning)
        worklist.step(2)
        wait()
        assert (worklist.runner.is_elsewhere, calls) == (True, [])
        assert json.loads((results / ".moozy-next.json").read_text())["cases"] == NAMES[1:]
        assert "with the list" in session.analysis.obstacle
    worklist.look()
    wait()
    assert statuses(worklist) == ["analysed"] * 3


def test_each_reader_sees_what_they_have_reviewed(session, worklist, wait, begun):
    theirs = Review(conclusions=(Conclusion("Bo", "Benign", is_finished=True),))
    save_review(begun / "cases" / NAMES[2], Review(), theirs)
    finish(session)  # with no name
    worklist.look()
    wait()
    session.case.reader = "Bo"
    assert statuses(worklist) == ["reviewed", "analysed", "reviewed"]
    write_study(begun, Blinds(model=True))
    worklist.look()
    wait()
    assert statuses(worklist) == ["analysed", "analysed", "reviewed"]
    assert "study" in worklist.export.obstacle
    assert worklist.rows.discreetly("The model demo is gone.") == "The model (hidden) is gone."


def test_a_folder_that_is_moved_while_open_says_so(session, worklist, wait, begun, morning):
    morning.rename(morning.with_name("elsewhere"))
    worklist.look()
    wait()
    worklist.step(1)
    assert "was moved" in worklist.problem
    assert (session.case.name, statuses(worklist)) == (NAMES[0], ["analysed"] * 3)
    finish(session)
    assert "not saved" in session.status.message.text
    assert not morning.exists()


def test_a_read_only_folder_has_its_results_elsewhere(
    session, worklist, wait, morning, cache, monkeypatch
):
    mkdir = Path.mkdir

    def refusing(path, *arguments, **options):
        if path.is_relative_to(morning):
            raise OSError(errno.EROFS, "Read-only file system")
        mkdir(path, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", refusing)
    session.open([morning])
    worklist.step(1)
    wait()
    assert statuses(worklist) == ["analysed"] * 3
    assert worklist.folder.is_relative_to(cache)
    assert worklist.folder == results_folder_of(morning)
    assert "cannot be written to" in worklist.contents.notice
    results = worklist.folder
    session.open([morning.rename(morning.with_name("under another drive letter"))])
    wait()
    assert f"read before, with its results in {results}" in worklist.contents.notice


def test_recent_work_is_offered_until_it_is_cleared(session, worklist, wait, begun, morning):
    assert [(work.title, work.is_list) for work in session.recent.work] == [("morning", True)]
    morning.rename(morning.with_name("elsewhere"))
    worklist.close()
    wait()
    assert session.recent.gone == set(session.recent.work)
    session.recent.clear()
    assert session.recent.work == ()
