"""How a folder's slides become cases, and how a begun list is found again."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_moozy.cohort.worklist import recent
from napari_moozy.cohort.worklist.grouping import GROUPINGS, listing_of
from napari_moozy.cohort.worklist.opening import names_a_list, open_list
from napari_moozy.cohort.worklist.plan import Plan, begin_plan, read_plan
from napari_moozy.cohort.worklist.results import results_folder_of
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.store.cohort import case_folder_in


def tree(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(b"x")
    return root


def opened(path):
    return open_list(path, AnalysisOptions())


def slides_of(found):
    return {case.case_id: [*map(found.plan.key_of, case.files)] for case in found.cases}


def begun(folder):
    found = opened(folder)
    begin_plan(found.results, found.plan.with_landmarks(found.cases))
    return found.results


@pytest.mark.parametrize(
    ("root", "cases", "others"),
    [
        ("day", {"P2": ["P2/A2.svs", "P2/A10.svs"], "P10": ["P10/A1.svs"]}, ["P2/label.jpg"]),
        ("day", {"Roe": ["Roe/HE/A1.svs", "Roe/IHC/A1.svs"]}, ["logo.png", ".Trash/A1.svs"]),
        ("day", {"a": ["a.mrxs"], "Roe": ["Roe/A1.svs"]}, ["a/Data0000.dat", "__MACOSX/x"]),
        ("day", {"Roe": ["Roe/A1.jpg"]}, ["old/case.moozy", "old/pictures/A1.png"]),
        ("week", {f"Mon/S26-10{n}": [f"Mon/S26-10{n}/A1.svs"] for n in (1, 2)}, []),
        ("day", {"S26-101": ["S26-101-A1.svs", "S26-101-B1.svs"], "x": ["x.svs"]}, []),
        ("S26-101", {"S26-101": ["A1.svs", "A2.svs"]}, []),
    ],
)
def test_slides_are_grouped_as_their_folders_and_names_say(tmp_path, root, cases, others):
    folder = tree(tmp_path / root, *(path for own in cases.values() for path in own), *others)
    assert list(slides_of(opened(folder)).items()) == list(cases.items())


def test_a_doubtful_grouping_is_pointed_out(tmp_path):
    tree(tmp_path, "Roe/left/A1.svs", "Roe/other/A1.svs", "Roe.svs", "stray.svs", "Poe/notes.txt")
    cases = {case.case_id: case for case in opened(tmp_path).cases}
    assert "several folders (left, other)" in cases["Roe"].doubt
    assert len(cases["Roe"].files) == 2
    assert "Another case is called Roe" in cases["Roe (again)"].problem
    assert "no subfolder" in cases["stray"].doubt
    assert cases["Poe"].problem == "Its folder holds no slides."


_NAMES = st.sampled_from(["a", "b", "S26-101", "S26-102", "a b", "con", "é"])


@given(st.sets(st.lists(_NAMES, min_size=1, max_size=3).map("/".join), min_size=1, max_size=8))
def test_no_slide_is_in_two_cases_or_lost_unsaid_and_no_cases_share_a_folder(stems):
    with tempfile.TemporaryDirectory() as name:
        root = tree(Path(name), *(f"{stem}.svs" for stem in stems))
        for grouping in GROUPINGS:
            cases = listing_of(Plan(root, grouping=grouping), print).cases
            files = [file for case in cases for file in case.files]
            assert len(files) == len(set(files))
            assert len(files) == len(stems) or any(case.problem for case in cases)
            folders = {case_folder_in(root, case.case_id).name.casefold() for case in cases}
            assert len(folders) == len(cases)


def test_a_folder_with_no_slides_says_so(tmp_path):
    assert "No slides were found" in opened(tree(tmp_path, "a/notes.txt")).problem


def test_a_folder_that_is_one_slide_is_no_list(tmp_path, public_data):
    tree(tmp_path, "a.zarr/zarr.json")
    shutil.copytree(public_data / "slides/CMU-dicom-jpeg", tmp_path / "S26-101")
    assert [names_a_list(tmp_path / name) for name in ("a.zarr", "S26-101")] == [False, False]
    assert slides_of(opened(tmp_path)) == {"a": ["a.zarr"], "S26-101": ["S26-101"]}


def test_results_go_with_their_folder_and_take_no_strangers_slides(tmp_path):
    results = begun(tree(tmp_path / "day", "Roe/A1.svs"))
    assert list(slides_of(opened(tmp_path / "day"))) == ["Roe"]
    copy = shutil.copytree(results, tree(tmp_path / "desk", "Poe/A1.svs") / results.name)
    assert read_plan(copy).slides == tmp_path / "day"
    assert list(slides_of(opened(copy))) == ["Roe"]
    moved = (tmp_path / "day").rename(tmp_path / "archive")
    assert read_plan(results_folder_of(moved)).slides == moved
    assert "was moved" in opened(copy).problem


def test_a_list_is_not_begun_over_other_files_or_a_later_releases(tmp_path):
    folder = tree(tmp_path / "day", "Roe/A1.svs")
    with pytest.raises(MoozyError, match="holds other files"):
        begin_plan(folder / "Roe", Plan(folder))
    results = begun(folder)
    with pytest.raises(MoozyError, match="holds the results of"):
        begin_plan(results, Plan(tmp_path))
    (results / "worklist.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(MoozyError, match="newer napari-moozy"):
        opened(folder)


def test_recent_work_outlasts_damage_and_leaves_a_later_releases_alone(cache):
    work = recent.Work("/a", "a", is_list=True)
    (cache / "recent.json").write_text("{")
    recent.remember(work)
    recent.remember(work)
    assert recent.recent_work() == [work]
    (cache / "recent.json").write_text(newer := json.dumps({"format_version": 2}))
    recent.remember(work)
    assert (recent.recent_work(), (cache / "recent.json").read_text()) == ([], newer)
