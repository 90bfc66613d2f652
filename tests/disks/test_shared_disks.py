"""Every command works where flock and fsync fail, and names the cause where nothing can."""

import ast
import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cohorts import write_cohort
from disk_mocks import environment_on, failing
from support import CONFORMANCE_CASE, SMALL

from napari_moozy import MoozyError, load_case
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.files import atomic
from napari_moozy.store.files.litter import new_draft
from napari_moozy.store.files.writable import require_writable
from napari_moozy.store.reviews.file import save_review
from napari_moozy.store.reviews.review import Review
from napari_moozy.store.training_run.folder import RunFolder

ROOT = Path(__file__).parents[2]
KILL_BEFORE_REPLACING = """
import os, pathlib, signal
replace = pathlib.Path.replace
def killing(path, target):
    if target.name == {!r}:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return replace(path, target)
pathlib.Path.replace = killing
"""


def run_killed(module, arguments, before_replacing, disk, tmp_path):
    site = environment_on(disk, tmp_path / "site", KILL_BEFORE_REPLACING.format(before_replacing))
    done = subprocess.run([sys.executable, "-m", module, *map(str, arguments)], env=site)
    assert done.returncode in (-9, 15)


def leftovers(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".part", ".lease")]


def test_cases_reviews_cohorts_and_features_are_saved(
    shared_disk, cli, cohort_command, slide_path, tmp_path, cache
):
    case = tmp_path / "case"
    for command in (
        ("analyze", slide_path, "--model", "demo", "--no-heatmaps", "-o", case),
        ("extract", slide_path, "--model", "demo", "-o", tmp_path / "extracted"),
        (*cohort_command, tmp_path / "cohort"),
    ):
        run = cli(*command)
        assert run.status == 0, run.err
    save_review(case, Review(), Review(unticked=("a",)))
    assert load_case(case).review.unticked == ("a",)
    assert load_cohort(tmp_path / "cohort").case_ids == ["p0", "p1"]
    assert list(cache.glob("features/*/*.h5"))
    assert not leftovers(tmp_path)


def test_exports_are_written(shared_disk, cli, saved, tmp_path):
    run = cli("export", saved, "--csv", tmp_path / "a.csv", "--geojson", tmp_path / "outlines")
    assert run.status == 0, run.err
    assert (tmp_path / "a.csv").stat().st_size
    assert not leftovers(tmp_path)


@pytest.mark.slow
def test_workers_need_no_locks_either(cohort_command, tmp_path):
    arguments = map(str, (*cohort_command, tmp_path / "cohort", "--workers", 1))
    site = environment_on("NFS", tmp_path / "site")
    command = [sys.executable, "-m", "napari_moozy", *arguments]
    done = subprocess.run(command, env=site, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("disk", "file"), [("Lustre", "cohort.json"), ("SMB", "embedding.h5")])
def test_a_killed_cohort_carries_on(nfs, cli, cohort_command, tmp_path, disk, file):
    command = (*cohort_command, tmp_path / "cohort")
    run_killed("napari_moozy", command, file, disk, tmp_path)
    assert {path.suffix for path in leftovers(tmp_path)} == {".part", ".lease"}
    assert "2 of 2 cases are done" in cli(*command).out
    assert not leftovers(tmp_path)


@pytest.mark.slow
def test_a_killed_training_run_is_seen_to_have_stopped_and_resumes(nfs, trainer, tmp_path):
    features, run = write_cohort(tmp_path, 4) / "features", RunFolder(tmp_path / "run")
    command = ("run", "stage1-tiny", "-o", run.path, "--features", features, "--set=train.steps=2")
    run_killed("moozy_trainer", command, "model.pt", "Lustre", tmp_path)
    assert (run.recorded_status().state, run.status().state) == ("running", "stopped")
    assert trainer(*command).status == 0
    assert run.status().state == "finished"
    assert not leftovers(tmp_path)


@pytest.mark.parametrize(
    ("number", "words"),
    [
        (errno.ENOSPC, "disk is full. Free some space"),
        (errno.EDQUOT, "Your quota"),
        (errno.EROFS, "disk is read-only"),
        (errno.EACCES, "for permission"),
        (errno.EIO, "Check the disk"),
        (errno.ESTALE, "the connection"),
    ],
)
@pytest.mark.parametrize("step", [(os, "fsync"), (Path, "replace"), (Path, "rename")])
def test_a_refusal_at_any_step_is_found_before_the_analysis_and_named(
    cli, cohort_command, slide_path, tmp_path, monkeypatch, step, number, words
):
    before = set(tmp_path.rglob("*"))
    monkeypatch.setattr(*step, failing(number))
    monkeypatch.setattr(atomic, "_IS_WINDOWS", False)
    absent = ("--model", tmp_path / "a model that would be missed next.pt", "-o")
    for command in (
        ("analyze", slide_path, *absent),
        ("extract", slide_path, *absent),
        (*cohort_command[:-1], *absent),
    ):
        run = cli(*command, tmp_path / "new/out")
        assert run.status == 2
        assert f"Cannot write to {tmp_path / 'new/out'} ({os.strerror(number)})" in run.err
        assert words in run.err
        assert ("Free some space" in run.err) == (number == errno.ENOSPC)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has other numbers for these")
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("x" * 300, "too long"),
        (f"new/{'x' * 300}/out", "too long"),
        ("table.csv", "A file stands"),
        ("table.csv/out", "A file stands"),
        ("link", "a link leads nowhere"),
    ],
    ids=["long", "long inside", "a file", "under a file", "a broken link"],
)
def test_an_impossible_folder_is_named(cli, cohort_command, tmp_path, name, words):
    (tmp_path / "link").symlink_to(tmp_path / "unmounted")
    analyze = ("analyze", CONFORMANCE_CASE[0], "--model", SMALL, "-o")
    for command in (analyze, cohort_command):
        run = cli(*command, tmp_path / name)
        assert (run.status, words in run.err) == (2, True), run.err


LITTER = ["._.DS_Store", "._case.moozy", ".DS_Store", "THUMBS.DB", ".nfs00a1", f".{'0' * 32}.part"]


def test_litter_leaves_a_folder_empty(result, cli, cohort_command, tmp_path):
    for folder in ("case", "cohort", "run"):
        (tmp_path / folder / "@eaDir").mkdir(parents=True)
        for name in LITTER:
            (tmp_path / folder / name).write_text("litter")
    result.save(tmp_path / "case")
    assert cli(*cohort_command, tmp_path / "cohort").status == 0
    RunFolder(tmp_path / "run").require_own_or_empty()
    (tmp_path / "run/thesis.part").touch()
    with pytest.raises(MoozyError, match=r"other files, such as thesis\.part"):
        result.save(tmp_path / "run")


def test_only_our_own_old_drafts_are_cleared_away(tmp_path):
    in_use, old, of_user = new_draft(tmp_path), new_draft(tmp_path), tmp_path / ".slide.svs.part"
    for path in (in_use, old, of_user):
        path.touch()
    (old_folder := new_draft(tmp_path)).mkdir()
    for path in (old, old_folder, of_user):
        os.utime(path, (0, 0))
    require_writable(tmp_path)
    assert set(tmp_path.iterdir()) == {in_use, of_user}


def test_a_save_outlasts_windows_refusing_each_rename_once(result, saved, monkeypatch):
    refused = set()

    def refusing_once(move):
        def moved(path, target):
            if path not in refused:
                refused.add(path)
                raise PermissionError(errno.EACCES, "Access is denied")
            return move(path, target)

        return moved

    monkeypatch.setattr(atomic, "_IS_WINDOWS", True)
    monkeypatch.setattr(Path, "replace", refusing_once(Path.replace))
    monkeypatch.setattr(Path, "rename", refusing_once(Path.rename))
    result.in_order([1, 0]).save(saved)
    assert len(load_case(saved).slides) == 2
    assert saved / ".moozy-staging" in {path.parent for path in refused}


def test_every_rename_in_the_source_is_tried_again_on_windows():
    def bare_renames(node):
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func)
            if name == "once_released":
                return
            is_of_path = name.endswith((".rename", ".replace")) and len(node.args) == 1
            is_of_os = name in ("os.rename", "os.replace", "shutil.move")
            if is_of_os or (is_of_path and not node.keywords and name != "session.case.rename"):
                yield ast.unparse(node)
        for child in ast.iter_child_nodes(node):
            yield from bare_renames(child)

    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("trainer/**/*.py")]
    assert [call for file in files for call in bare_renames(ast.parse(file.read_bytes()))] == []
