"""What was overwritten, swapped or lost is never taken for the case's own."""

import json
import os
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from support import DATA, SMALL, random_features, stained, write_tiff, write_trident

from napari_moozy import MoozyError, analyze_case, load_case
from napari_moozy.cohort import run as cohort_run
from napari_moozy.models.patch.descriptor import StainDescriptor
from napari_moozy.pipeline.features import extraction, patch_runner, slide_features
from napari_moozy.records import FEATURES, Projection, Square
from napari_moozy.slides.formats.tile_cache import TileCache
from napari_moozy.store import fingerprint as fingerprints
from napari_moozy.store.case import add_projections
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.reviews.file import save_review
from napari_moozy.store.reviews.review import Mark, Review


def features_of(path, **options):
    result = analyze_case(path, "demo", heatmaps=False, device="cpu", **options)
    return result.slides[0].features.values


def doing(actions):
    """A progress callback that does each action once, by the start of a step and its count."""

    def progress(what, done, _):
        for step, count in list(actions):
            if what.startswith(step) and done >= count:
                actions.pop((step, count))()

    return progress


@pytest.fixture
def slides(slide_path, tmp_path, monkeypatch):
    """The slide's true features, a copy of it, and another slide of the same shape."""
    monkeypatch.setattr(StainDescriptor, "cpu_batch", 4)
    with monkeypatch.context() as patch:
        patch.setenv("NAPARI_MOOZY_CACHE", str(tmp_path / "another cache"))
        expected = features_of(slide_path)
    other = write_tiff(tmp_path / "other.tif", stained(1400, 1200, (224, 224, 1120, 896), seed=1))
    return expected, shutil.copy2(slide_path, tmp_path / "original.tif"), other


@pytest.fixture
def overwritten(slides, slide_path, monkeypatch):
    """The slide is overwritten at the worst moment: just as its patches begin to be read."""
    others, read_patches = [slides[2]], patch_runner.read_patches

    def overwriting_first(*arguments):
        if others:
            shutil.copy2(others.pop(), slide_path)
        return read_patches(*arguments)

    monkeypatch.setattr(TileCache, "put", lambda *_: None)  # It would hold so small a slide whole.
    monkeypatch.setattr(patch_runner, "read_patches", overwriting_first)
    return slide_path


@pytest.mark.parametrize("moment", [("Reading", 0), ("Encoding", 0), ("Encoding", 12)])
@pytest.mark.parametrize("overwrite", [shutil.copy2, os.replace])
def test_a_slide_that_is_overwritten_during_a_run_is_refused(slides, slide_path, overwrite, moment):
    expected, original, other = slides
    with pytest.raises(MoozyError, match=r"slide\.tif changed while"):
        features_of(slide_path, progress=doing({moment: lambda: overwrite(other, slide_path)}))
    np.testing.assert_array_equal(features_of(original), expected)


@pytest.mark.parametrize("save_every_s", [0, 1000])
def test_an_overwritten_slide_poisons_no_cache(slides, overwritten, monkeypatch, save_every_s):
    expected, original, _ = slides
    monkeypatch.setattr(slide_features, "_SAVE_EVERY_S", save_every_s)
    with pytest.raises(MoozyError, match="changed while"):
        features_of(overwritten)
    np.testing.assert_array_equal(features_of(original), expected)


def test_a_cancelled_run_on_an_overwritten_slide_poisons_no_cache(slides, overwritten):
    def cancel():
        raise KeyboardInterrupt

    expected, original, _ = slides
    with pytest.raises(KeyboardInterrupt):
        features_of(overwritten, progress=doing({("Encoding", 8): cancel}))
    np.testing.assert_array_equal(features_of(original), expected)


def test_a_slide_that_is_put_back_in_time_is_read_again(slides, overwritten):
    expected, original, _ = slides
    put_back = doing({("Encoding", 8): lambda: shutil.copy2(original, overwritten)})
    np.testing.assert_array_equal(features_of(overwritten, progress=put_back), expected)


def test_a_slide_that_is_only_touched_is_analysed(slides, slide_path):
    progress = doing({("Encoding", 4): lambda: os.utime(slide_path, (0, 0))})
    np.testing.assert_array_equal(features_of(slide_path, progress=progress), slides[0])


def test_a_checksum_of_two_files_is_not_remembered(slides, slide_path, cache, monkeypatch):
    monkeypatch.setattr(fingerprints, "_REMEMBERED_FROM_BYTES", 0)
    overwrite = doing({("Checking", 0): lambda: shutil.copy(slides[2], slide_path)})
    fingerprints.fingerprint(slide_path, overwrite)
    assert not list(cache.glob("fingerprints-1/*"))


def test_features_that_are_overwritten_during_a_run_are_refused(slide_path, tmp_path):
    file = write_trident(tmp_path / "f.h5", random_features(5, seed=0))
    overwrite = doing({("Reading", 0): lambda: write_trident(file, random_features(5, seed=1))})
    with pytest.raises(MoozyError, match=r"f\.h5 changed while"):
        analyze_case([file, slide_path], SMALL, progress=overwrite)


def projected(result, shift):
    rows = np.zeros(3, int)
    projection = Projection("UMAP", np.full((3, 2), shift, np.float32), rows, rows, rows)
    return replace(result, projections={FEATURES: projection})


@pytest.mark.parametrize("pattern", ["embedding.h5", "slides/*.h5", "projection.h5"])
def test_another_runs_file_is_refused_until_the_case_is_saved_again(
    result, saved, tmp_path, pattern
):
    add_projections(saved, projected(result, 0))
    assert load_case(saved).projection is not None
    slides = tuple(replace(slide, embedding=slide.embedding + 1) for slide in result.slides)
    other = replace(result, embedding=result.embedding + 1, slides=slides)
    projected(other, 1).save(tmp_path / "other")
    file = min(saved.glob(pattern))
    shutil.copy(tmp_path / "other" / file.relative_to(saved), file)
    with pytest.raises(MoozyError, match="not the file that was saved with this case") as caught:
        load_case(saved)
    assert str(file) in str(caught.value)
    result.save(saved)
    assert load_case(saved).key == result.key


def test_a_case_opens_after_its_files_were_repacked_and_added_to(result, saved, tmp_path):
    for path in list(saved.rglob("*.h5")):
        with h5py.File(path.replace(tmp_path / "old.h5")) as old, h5py.File(path, "w") as new:
            new.attrs.update({**old.attrs, "checked by": "the lab"})
            for name, array in old.items():
                new.create_dataset(name, data=array, compression="gzip").attrs.update(array.attrs)
            new["mine/notes"] = "text"
    assert load_case(saved).key == result.key


@pytest.mark.parametrize("name", ["features", "coords", "embedding", "attention"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_an_array_that_was_edited_or_removed_is_refused(saved, name, is_removed):
    with h5py.File(min(saved.glob("slides/*.h5")), "r+") as file:
        if is_removed:
            del file[name]
        else:
            file[name][0] += 1
    with pytest.raises(MoozyError, match="not the file that was saved with this case"):
        load_case(saved)


@pytest.mark.parametrize("has_checksums", [True, False])
def test_another_slides_file_is_refused(slides, slide_path, tmp_path, has_checksums):
    analyze_case([slide_path, slides[2]], "demo").save(case := tmp_path / "case")
    if not has_checksums:
        manifest = json.loads((case / "case.moozy").read_text())
        del manifest["checksums"]
        (case / "case.moozy").write_text(json.dumps(manifest))
        assert len(load_case(case).slides) == 2
    shutil.copy(case / "slides/other.h5", case / "slides/slide.h5")
    with pytest.raises(MoozyError, match=r"slide\.h5 is of another slide"):
        load_case(case)


def test_a_released_case_opens_and_gains_checksums_when_it_is_saved(tmp_path):
    case = shutil.copytree(DATA / "format-1/case", tmp_path / "case")
    assert "checksums" not in (case / "case.moozy").read_text()
    load_case(case).save(case)
    manifest = json.loads((case / "case.moozy").read_text())
    assert manifest["format_version"] == 2
    assert set(manifest["checksums"]) == {"embedding.h5", "projection.h5", "slides/s0.h5"}


def test_a_released_case_that_gains_a_projections_checksums_is_version_2(tmp_path):
    case = shutil.copytree(DATA / "format-1/cohort/cases/p0", tmp_path / "case")
    add_projections(case, projected(load_case(case), 0))
    manifest = json.loads((case / "case.moozy").read_text())
    assert (manifest["format_version"], list(manifest["checksums"])) == (2, ["projection.h5"])
    assert load_case(case).projection is not None


@pytest.mark.parametrize(
    "spoil",
    [
        lambda case: (case / "embedding.h5").unlink(),
        lambda case: (case / "embedding.h5").write_bytes(b"cut short"),
        lambda case: shutil.rmtree(case / "slides"),
        lambda case: shutil.copy(case.with_name("p1") / "embedding.h5", case),
    ],
    ids=["lost", "damaged", "lost slides", "another's"],
)
def test_a_cohort_redoes_a_case_that_is_not_whole(cli, cohort_command, tmp_path, spoil):
    command, case = (*cohort_command, tmp_path / "cohort"), tmp_path / "cohort/cases/p0"
    cli(*command)
    expected = load_case(case).embedding
    save_review(case, Review(), Review(unticked=("a",)))
    spoil(case)
    run = cli(*command)
    assert "2 of 2 cases are done" in run.out
    assert f"p0 is analysed again: {case}" in run.err
    assert run.err.count("again") == 1
    assert "again" not in cli(*command).err
    np.testing.assert_array_equal(load_case(case).embedding, expected)
    assert load_case(case).review.unticked == ("a",)


def test_a_cohort_knows_anothers_embedding_in_a_case_with_no_checksums(
    cli, cohort_command, tmp_path
):
    command, case = (*cohort_command, tmp_path / "cohort"), tmp_path / "cohort/cases/p0"
    cli(*command)
    expected = load_case(case).embedding
    manifest = json.loads((case / "case.moozy").read_text())
    (case / "case.moozy").write_text(json.dumps(manifest | {"format_version": 1, "checksums": {}}))
    assert "again" not in cli(*command).err
    shutil.copy(case.with_name("p1") / "embedding.h5", case)
    assert "p0 is analysed again" in cli(*command).err
    np.testing.assert_array_equal(load_case(case).embedding, expected)


def test_a_cohort_leaves_swapped_and_nameless_case_folders_alone(cli, cohort_command, tmp_path):
    command, cases = (*cohort_command, tmp_path / "cohort"), tmp_path / "cohort/cases"
    cli(*command)
    for old, new in (("p0", "spare"), ("p1", "p0"), ("spare", "p1")):
        (cases / old).rename(cases / new)
    (cases / "p1/case.moozy").unlink()
    run = cli(*command)
    assert "p0 holds the case p1" in run.err
    assert "p1 has no case.moozy that can be read. Restore it, or move" in run.err
    assert load_case(cases / "p0").case_id == "p1"


def test_a_cohort_says_that_notes_are_on_a_replaced_slide(cli, cohort_command, tmp_path):
    command, case = (*cohort_command, tmp_path / "cohort"), tmp_path / "cohort/cases/p0"
    cli(*command)
    mark = Mark(load_case(case).slides[0].source.fingerprint, Square(0, 0, 224), note="fold")
    save_review(case, Review(), Review((mark,)))
    write_trident(tmp_path / "features/s0.h5", random_features(6, seed=9))
    assert "1 of its notes or verdicts are on slides that it no longer has" in cli(*command).err


def test_extract_does_not_replace_what_another_job_wrote_meanwhile(
    cli, slide_path, tmp_path, monkeypatch
):
    theirs, finish = tmp_path / "f/slide.h5", extraction.Extraction.finish

    def finish_second(job):
        write_trident(theirs, random_features(5))
        return finish(job)

    monkeypatch.setattr(extraction.Extraction, "finish", finish_second)
    run = cli("extract", slide_path, "-o", theirs.parent, "--model", "demo")
    assert "already exists, and is not of" in run.err
    assert list(theirs.parent.iterdir()) == [theirs]
    with h5py.File(theirs) as file:
        assert len(file["features"]) == 5


def test_a_cohort_names_the_probes_that_a_redone_case_loses(cli, cohort_command, tmp_path):
    command, case = (*cohort_command, tmp_path / "cohort"), tmp_path / "cohort/cases/p0"
    cli(*command)
    (prediction,) = load_case(DATA / "format-1/case").predictions[:1]
    of_probe = replace(prediction, task="my probe", basis="a cohort")
    replace(load_case(case), predictions=(of_probe,)).save(case)
    (case / "embedding.h5").unlink()
    assert "predictions (my probe) are not kept" in cli(*command).err


def test_a_cohort_redoes_a_case_whose_input_was_replaced_as_it_finished(
    cli, cohort_command, tmp_path, monkeypatch
):
    def replacing_afterwards(job, progress):
        summary = run_case(job, progress)
        write_trident(job.files[0], random_features(5, seed=9))
        return summary

    command, run_case = (*cohort_command, tmp_path / "cohort"), cohort_run.run_case
    with monkeypatch.context() as patch:
        patch.setattr(cohort_run, "run_case", replacing_afterwards)
        cli(*command)
    cli(*command)
    expected = analyze_case(tmp_path / "features/s0.h5", SMALL).embedding
    np.testing.assert_allclose(load_cohort(tmp_path / "cohort").embeddings[0], expected, atol=1e-5)
