import errno
import itertools
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import CONFORMANCE_CASE, SMALL, folder_bytes, random_features, write_trident

from napari_moozy import MoozyError, analyze_case, load_case
from napari_moozy.records import CaseEncoding, Prediction
from napari_moozy.store import fingerprint as fingerprints
from napari_moozy.store.finding import find_inputs
from napari_moozy.store.result_cache import read_encoding, write_encoding


@pytest.fixture
def saved(result, tmp_path):
    result.save(tmp_path / "case")
    return tmp_path / "case"


def edit_manifest(folder, edit):
    manifest = json.loads((folder / "case.moozy").read_text())
    edit(manifest)
    (folder / "case.moozy").write_text(json.dumps(manifest))


def test_the_folder_has_the_documented_layout(result, saved):
    manifest = json.loads((saved / "case.moozy").read_text())
    assert (manifest["format_version"], manifest["case_id"]) == (2, "patient 1")
    assert len(manifest["provenance"]["model"]["sha256"]) == 64
    with h5py.File(saved / "embedding.h5") as file:
        assert (file["features"].shape, file["features"].dtype) == ((48,), np.float32)
        assert file["slide_attention"].shape == (3,)
    with h5py.File(saved / "slides/a_trident.h5") as file, h5py.File(CONFORMANCE_CASE[0]) as given:
        assert set(file) == {"features", "coords", "embedding", *result.slides[0].maps}
        for name in ("features", "coords"):
            np.testing.assert_array_equal(file[name], given[name])
            assert dict(file[name].attrs) == dict(given[name].attrs)


def test_a_case_comes_back_whole(result, saved):
    again = load_case(saved / "case.moozy")
    assert (again.provenance, again.warnings) == (result.provenance, result.warnings)
    np.testing.assert_array_equal(again.embedding, result.embedding)
    for ours, theirs in zip(again.slides, result.slides, strict=True):
        assert (ours.name, ours.source) == (theirs.name, theirs.source)
        np.testing.assert_equal(dict(ours.maps), dict(theirs.maps))
    before = folder_bytes(saved)
    again.save(saved)
    assert folder_bytes(saved) == before


def with_map(result, name, is_first=False, slides=(0, 1, 2)):
    changed = list(result.slides)
    for at in slides:
        slide = changed[at]
        added = {name: np.arange(len(slide.features.grid), dtype=np.float32) + at}
        maps = {**added, **slide.maps} if is_first else {**slide.maps, **added}
        changed[at] = replace(slide, maps=maps)
    return replace(result, slides=tuple(changed))


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    "name", ["entropy", "features", "a/b", "embedding", "region", "other_maps", "evidence:x", "é"]
)
def test_a_map_of_any_name_comes_back_whole_and_in_order(result, tmp_path, name, is_first):
    given = with_map(with_map(result, "zeta"), name, is_first)
    given.save(tmp_path)
    assert json.loads((tmp_path / "case.moozy").read_text())["format_version"] == 2
    for ours, theirs in zip(load_case(tmp_path).slides, given.slides, strict=True):
        np.testing.assert_equal(list(ours.maps.items()), list(theirs.maps.items()))
        np.testing.assert_array_equal(ours.features.values, theirs.features.values)
        np.testing.assert_array_equal(ours.embedding, theirs.embedding)
        assert ours.region is None


@pytest.mark.parametrize("slide", [0, 1])
def test_a_map_of_one_slide_is_blank_on_the_others(result, tmp_path, slide):
    given = with_map(result, "entropy", slides=[slide])
    given.save(tmp_path)
    again = load_case(tmp_path)
    assert again.kinds == given.kinds == [*result.kinds, "entropy"]
    np.testing.assert_array_equal(
        again.slides[slide].maps["entropy"], given.slides[slide].maps["entropy"]
    )
    assert np.isnan(again.slides[2].maps["entropy"]).all()


def test_the_result_cache_keeps_each_slides_own_maps_and_no_name(result, tmp_path):
    slides = with_map(result, "a/b", is_first=True, slides=[1]).slides
    maps = (slides[0].maps, slides[1].maps, {})
    embeddings = tuple(slide.embedding for slide in slides)
    predictions = (Prediction("os", None, {}, 0.5), Prediction("grade", "Smith", {"low": 1.0}))
    given = CaseEncoding(result.embedding, result.slide_attention, embeddings, maps, predictions)
    write_encoding(path := tmp_path / "result.h5", given, ["a", "Smith", "c"])
    again = read_encoding(path, ["a", "b", "c"])
    np.testing.assert_equal(*([list(of.items()) for of in side] for side in (again.maps, maps)))
    assert again.predictions == (predictions[0], replace(predictions[1], slide="b"))
    assert b"Smith" not in path.read_bytes()


def test_saving_again_drops_our_old_files_and_keeps_the_users(result, saved):
    (saved / "slides/notes.txt").write_text("mine")
    analyze_case(CONFORMANCE_CASE[:1], SMALL).save(saved)
    assert {path.name for path in (saved / "slides").iterdir()} == {"a_trident.h5", "notes.txt"}


def test_a_folder_of_something_else_is_left_alone(result, saved, tmp_path):
    other = analyze_case([write_trident(tmp_path / "other.h5", random_features(3))], SMALL)
    before = folder_bytes(tmp_path)
    with pytest.raises(MoozyError, match=r"another case \(patient 1\)"):
        other.save(saved)
    with pytest.raises(MoozyError, match="holds other files"):
        result.save(tmp_path)
    with pytest.raises(MoozyError, match="Cannot write"):
        result.save(tmp_path / "other.h5")
    assert folder_bytes(tmp_path) == before


def test_a_full_disk_leaves_the_earlier_result(result, saved, monkeypatch):
    before, writes = folder_bytes(saved), itertools.count()

    def fsync(descriptor):
        if next(writes) == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(MoozyError, match="No space left"):
        replace(result, case_id="new").save(saved)
    assert folder_bytes(saved) == before


def test_a_crash_at_any_step_leaves_the_old_case_or_the_new(result, saved, tmp_path, monkeypatch):
    newer = replace(result.in_order([1, 0]), case_id="new", embedding=result.embedding + 1)
    crashes, rename = [], Path.replace

    def snapshot_then_rename(path, target):
        crashes.append(shutil.copytree(saved, tmp_path / f"crash-{len(crashes)}"))
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", snapshot_then_rename)
        newer.save(saved)
    found = set()
    for folder in crashes:
        case = load_case(folder)
        expected = newer if case.case_id == "new" else result
        np.testing.assert_array_equal(case.embedding, expected.embedding)
        found.add(case.case_id)
        newer.save(folder)
        assert folder_bytes(folder) == folder_bytes(saved)
    assert found == {"patient 1", "new"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda it: edit_manifest(it, lambda m: m.update(format_version=99)), "newer"),
        (lambda it: edit_manifest(it, lambda m: m["slides"][0].update(name="../x")), "damaged"),
        (lambda it: (it / "case.moozy").write_text("{"), "damaged"),
        (lambda it: (it / "case.moozy").unlink(), "not a saved case"),
        (lambda it: (it / "embedding.h5").write_text("x"), r"embedding\.h5 is damaged"),
        (lambda it: (it / "slides/a_trident.h5").unlink(), r"a_trident\.h5 does not exist"),
    ],
)
def test_a_damaged_case_is_refused(saved, damage, message):
    damage(saved)
    with pytest.raises(MoozyError, match=message):
        load_case(saved)


def test_inputs_are_found_by_relative_path_absolute_path_and_content(tmp_path):
    source = write_trident(tmp_path / "lab/in/f.h5", random_features(3))
    analyze_case([source], SMALL).save(tmp_path / "lab/case")
    shutil.copytree(tmp_path / "lab/case", tmp_path / "far/away/case")
    assert find_inputs(tmp_path / "far/away/case") == [source]

    moved = (tmp_path / "lab").rename(tmp_path / "moved")
    assert find_inputs(moved / "case") == [moved / "in/f.h5"]
    renamed = (moved / "in/f.h5").rename(moved / "in/g.h5")
    write_trident(moved / "in/f.h5", random_features(3, seed=1))
    assert find_inputs(moved / "case") == [renamed]
    renamed.unlink()
    assert find_inputs(moved / "case") == [None]


def test_a_remembered_fingerprint_follows_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "_REMEMBERED_FROM_BYTES", 0)
    path = tmp_path / "f"
    path.write_bytes(b"abc")
    assert fingerprints.fingerprint(path) == fingerprints.fingerprint(path)
    assert fingerprints.fingerprint(path).startswith("ba7816bf")
    path.write_bytes(b"abcd")
    assert fingerprints.fingerprint(path).startswith("88d4266f")
