"""The cache keeps to its limit, and a prune takes only what can be computed again."""

import errno
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from disk_mocks import failing
from support import folder_bytes, stained, write_tiff

from napari_moozy import analyze_case
from napari_moozy.store.files.litter import new_draft
from napari_moozy.store.files.pruning import entries_in
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.viewer.session.training import launcher

KEY = "0123456789abcdef" * 2
COMPUTED = [
    f"features/{KEY}/{KEY}.h5",
    f"results/{KEY}.h5",
    f"maps-1/{KEY}-t-SNE.npy",
    f"fingerprints-1/{KEY}{KEY}",
]
# The first release keeps ours in the same places.
NOT_COMPUTED = [
    "weights/moozy.pt",
    "weights/patch-encoder/config.json",
    "runs.json",
    "sample-cohort-1/cohort/cases/p0/review.json",
    "features/a user's slide.h5",
    f"features/{KEY}/notes.txt",
    "results/thesis.h5",
]


def analyze(path, **options):
    return analyze_case(path, "demo", heatmaps=False, device="cpu", **options)


def held(cache):
    return sum(entry.size_bytes for entry in entries_in(cache))


def fill(cache, names):
    for name in names:
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_bytes(bytes(1000))


def test_a_prune_keeps_weights_runs_and_a_users_files(cli, cache):
    fill(cache, NOT_COMPUTED)
    kept = folder_bytes(cache)
    fill(cache, COMPUTED)
    assert "4.0 kB, of at most 20 GB" in cli("cache").out
    assert held(cache) == 4000
    assert "Removed 4.0 kB" in cli("cache", "--prune", 0).out
    assert folder_bytes(cache) == kept


def test_a_cache_that_is_not_there_is_empty_and_is_not_made(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_MOOZY_CACHE", str(tmp_path / "absent"))
    assert cli("cache", "--prune", 1).status == 0
    assert not (tmp_path / "absent").exists()


def test_what_was_used_least_lately_goes_when_the_limit_is_passed(cli, cache, tmp_path):
    first, second, third = (
        write_tiff(tmp_path / f"{seed}.tif", stained(700, 500, seed=seed)) for seed in range(3)
    )
    of_slide = {}
    for age, slide in ((200, first), (100, second)):
        analyze(slide)
        of_slide[slide] = {entry.path for entry in entries_in(cache)}.difference(*of_slide.values())
        for path in of_slide[slide]:
            os.utime(path, (0, path.stat().st_mtime - age))
    limit = held(cache) + 100
    assert cli("cache", "--limit", limit / 1e9).status == 0
    analyze(first)
    analyze(third)
    left = {entry.path for entry in entries_in(cache) if entry.files}
    assert held(cache) <= limit
    assert of_slide[first] <= left
    assert not of_slide[second] & left


def test_a_prune_during_an_analysis_changes_no_result(cli, cache, slide_path):
    expected = analyze(slide_path).embedding
    assert cli("cache", "--limit", 0).status == 0
    result = analyze(slide_path, progress=lambda *_: cli("cache", "--prune", 0))
    np.testing.assert_array_equal(result.embedding, expected)
    assert held(cache) == 0


def test_a_prune_clears_what_killed_runs_left_long_ago(cli, cache):
    (folder := cache / "features" / KEY).mkdir(parents=True)
    (draft := new_draft(folder)).touch()
    cli("cache", "--prune", 0)
    assert draft.exists()
    for path in (draft, folder):
        os.utime(path, (0, 0))
    cli("cache", "--prune", 1)
    assert not folder.exists()


@pytest.mark.parametrize("size", ["-1", "nan", "inf", "5GB"])
@pytest.mark.parametrize("flag", ["--prune", "--limit"])
def test_an_impossible_size_is_refused(cli, cache, flag, size):
    fill(cache, COMPUTED)
    before = folder_bytes(cache)
    run = cli("cache", flag, size)
    assert (run.status, flag in run.err, folder_bytes(cache)) == (2, True, before)


def test_a_prune_that_the_disk_refuses_says_why(cli, cache, monkeypatch):
    fill(cache, COMPUTED)
    monkeypatch.setattr(Path, "unlink", failing(errno.EROFS))
    run = cli("cache", "--prune", 0)
    assert (run.status, "read-only" in run.err) == (2, True)


def test_a_damaged_limit_removes_nothing_and_stops_no_analysis(cli, cache, slide_path, caplog):
    (cache / "limit.json").write_text('{"format_version": 1, "gigabytes": -1}')
    analyze(slide_path)
    assert held(cache) > 0
    assert "limit.json is damaged" in caplog.text
    assert "of at most 5 GB" in cli("cache", "--limit", 5).out


def test_a_newer_limit_or_list_of_runs_is_not_replaced(cli, cache, tmp_path):
    for name in ("limit.json", "runs.json"):
        (cache / name).write_text(json.dumps({"format_version": 2, "gigabytes": 1, "runs": []}))
    before = folder_bytes(cache)
    assert "from a newer" in cli("cache", "--limit", 5).err
    launcher.remember(RunFolder(tmp_path))
    assert folder_bytes(cache) == before


def test_the_releases_list_of_runs_is_taken_up_and_outlives_the_cache(user_folders, tmp_path):
    runs = [RunFolder(tmp_path / name) for name in ("new", "old")]
    for run in runs:
        run.path.mkdir()
    released = {"format_version": 1, "runs": [str(runs[1].path)]}
    (user_folders[0] / "runs.json").write_text(json.dumps(released))
    assert launcher.remembered() == runs[1:]
    launcher.remember(runs[0])
    shutil.rmtree(user_folders[0])
    assert launcher.remembered() == runs


def test_a_chosen_cache_keeps_everything_out_of_the_users_folders(
    user_folders, cache, tmp_path, monkeypatch
):
    launcher.remember(RunFolder(user_folders[0]))
    before = list(map(folder_bytes, user_folders))
    monkeypatch.setenv("NAPARI_MOOZY_CACHE", str(cache))
    launcher.remember(RunFolder(tmp_path))
    assert launcher.remembered() == [RunFolder(tmp_path)]
    assert list(map(folder_bytes, user_folders)) == before


def test_each_patch_is_stored_once_whatever_the_tissue_sensitivity(cache, tmp_path):
    pixels = stained(2240, 1200, (224, 224, 1120, 896))
    pixels[300:420, 1700:1820] = pixels[300:420, 300:420]  # Only a sensitive search keeps this.
    slide = write_tiff(tmp_path / "slide.tif", pixels)
    results = [analyze(slide, tissue_sensitivity=level) for level in (0, 1, 0.5)]
    grids = [set(map(tuple, each.slides[0].features.grid.level0_xy.tolist())) for each in results]
    assert grids[0] < grids[1]
    (part,) = cache.glob("features/*/*.h5")
    with h5py.File(part) as file:
        assert len(file["features"]) == len(set.union(*grids))
