"""An analysis within a budget is of an even sample, says so everywhere, and can be completed."""

import csv
import io
import itertools
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.stats import spearmanr
from support import random_features, stained, write_tiff, write_trident

from moozy_trainer.data.corpus import read_corpus
from napari_moozy import MoozyError, analyze_case, load_case
from napari_moozy.cohort import case_job
from napari_moozy.cohort.reviews.rows import rows_of
from napari_moozy.cohort.reviews.summary import model_names
from napari_moozy.export.context import ExportContext
from napari_moozy.export.overlay import overlay_figure
from napari_moozy.heatmaps.spreading import spread
from napari_moozy.models.patch.descriptor import DESCRIPTOR_NAME, StainDescriptor
from napari_moozy.pipeline.features import extraction
from napari_moozy.records import PatchFeatures, PatchGrid, no_progress
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.manifest import read_manifest
from napari_moozy.store.reviews.review import Review, Score


@pytest.fixture
def slide(tmp_path):
    """It has 64 patches."""
    pixels = stained(1792, 1792)
    pixels[:, 896:, 1] //= 3
    return write_tiff(tmp_path / "slides/large.tif", pixels)


@pytest.fixture
def encoded(monkeypatch):
    """This counts the patches of tissue that the patch encoder is given."""
    counts, prepare = [], StainDescriptor.prepare

    def counting(patches, device):
        counts.append(int((patches != 255).any(axis=(1, 2, 3)).sum()))
        return prepare(patches, device)

    monkeypatch.setattr(StainDescriptor, "prepare", staticmethod(counting))
    monkeypatch.setattr(StainDescriptor, "cpu_batch", 2)
    return counts


def corners(result, index=0):
    return result.slides[index].features.grid.level0_xy


def test_only_the_budget_is_encoded_and_completing_encodes_only_the_rest(slide, encoded, cache):
    sampled = analyze_case(slide, "demo", budget=16)
    assert (sum(encoded), sampled.sampling.seen, sampled.sampling.total) == (16, 16, 64)
    assert sorted(map(tuple, corners(sampled) // 448)) == list(np.ndindex(4, 4))
    completed = analyze_case(slide, "demo")
    assert (sum(encoded), completed.sampling) == (64, None)
    assert "ampled" not in " ".join(completed.warnings).lower()
    shutil.rmtree(cache)
    np.testing.assert_allclose(
        completed.embedding, analyze_case(slide, "demo").embedding, atol=1e-5
    )
    again = analyze_case(slide, "demo", budget=16)  # What else is cached must not leak in.
    np.testing.assert_allclose(again.embedding, sampled.embedding, atol=1e-5)


def test_a_budget_that_every_slide_fits_is_no_sample(slide):
    result = analyze_case(slide, "demo", budget=64)
    assert (result.sampling, result.last_doubling) == (None, None)
    np.testing.assert_array_equal(result.embedding, analyze_case(slide, "demo").embedding)


def test_the_last_doubling_is_the_change_from_half_the_budget(slide):
    half, whole = (analyze_case(slide, "demo", budget=count) for count in (16, 32))
    last, was, now = whole.last_doubling, half.embedding, whole.embedding
    assert last.from_patches == 16
    assert last.cosine == pytest.approx(was @ now / np.linalg.norm(was) / np.linalg.norm(now))
    assert last.moved == pytest.approx(np.linalg.norm(was - now) / np.linalg.norm(now), abs=1e-5)
    nearest = KDTree(corners(half)).query(corners(whole))[1]
    rough, fine = (each.slides[0].maps["case_relevance"] for each in (half, whole))
    assert last.rank_correlation == pytest.approx(spearmanr(rough[nearest], fine).statistic)
    assert f"From 16 patches to 32, the embedding moved by {last.moved:.1%}" in whole.warnings[0]
    assert analyze_case(slide, "demo", budget=1).last_doubling is None


def test_finishing_keeps_the_result_that_the_same_budget_gives(
    slide, tmp_path, encoded, monkeypatch
):
    monkeypatch.setattr(extraction, "_LEAST_ROUND_S", 0)
    monkeypatch.setattr(extraction, "_ROUND_SHARE", 0)
    paths = [slide, write_tiff(tmp_path / "small.tif", stained(448, 448, seed=1))]
    finished = analyze_case(paths, "demo", should_finish=lambda: sum(encoded) > 42)
    budget = finished.provenance.settings.budget
    assert 32 <= budget <= 40  # Two rounds were done, and the third was begun.
    assert [len(each.features.grid) for each in finished.slides] == [budget, 4]
    budgeted = analyze_case(paths, "demo", budget=budget)
    np.testing.assert_array_equal(finished.embedding, budgeted.embedding)
    assert finished.warnings == budgeted.warnings
    assert analyze_case(paths, "demo", should_finish=lambda: False).sampling is None


def test_finishing_at_once_still_gives_a_sample(slide):
    assert analyze_case(slide, "demo", should_finish=lambda: True).sampling.seen == 16


def test_a_feature_file_is_sampled_too_and_its_background_is_not_counted(tmp_path):
    values = random_features(36, 48)
    values[-6:] = 0
    file = write_trident(tmp_path / "a.h5", values, encoder=DESCRIPTOR_NAME)
    result = analyze_case(file, "demo", budget=10)
    assert (result.sampling.seen <= 10, result.sampling.total) == (True, 30)
    assert result.slides[0].features.values.any(axis=1).all()


@pytest.mark.slow
def test_every_output_says_that_it_is_sampled(slide, tmp_path, cli):
    folder, notice = tmp_path / "case", "SAMPLED from 12 of 64 patches"
    ran = cli("analyze", slide, "--model", "demo", "--budget", 12, "-o", folder)
    assert (ran.status, notice in ran.err, "12 sampled patches" in ran.out) == (0, True, True)
    result = load_case(folder)
    assert result.sampling == analyze_case(slide, "demo", budget=12).sampling
    assert notice in overlay_figure(ExportContext(result), 0, None).get_supxlabel()
    out = tmp_path / "out"
    files = "--csv", out / "a.csv", "--geojson", out, "--report", out / "a.html"
    assert cli("export", folder, *files, "--neutral-names").status == 0
    assert [notice in file.read_text("utf-8") for file in out.iterdir()] == [True] * 3
    # Its own file of features must not pass for the whole slide's.
    assert analyze_case(folder / "slides/large.h5", "demo").sampling.notice.startswith(notice)


@pytest.mark.slow
def test_a_cohort_names_its_samples_is_completed_and_is_never_thinned(
    slide, tmp_path, cli, encoded
):
    write_tiff(slide.with_name("small.tif"), stained(448, 448, seed=1))
    (table := tmp_path / "table.csv").write_text("patient,slide\nP1,large\nP2,small\n")
    folder = tmp_path / "cohort"
    command = "cohort", table, "--slides", slide.parent, "--model", "demo", "-o", folder
    for _ in range(2):
        assert "1 of 2 cases are SAMPLED" in cli(*command, "--budget", 16).err
    status = list(csv.reader(io.StringIO((folder / "status.csv").read_text("utf-8-sig"))))
    assert ["16 of its 64" in row[2] for row in status[1:]] == [True, False]
    full = analyze_case(slide, "demo")
    with pytest.raises(MoozyError, match="with all patches, not a budget of 16 patches a slide"):
        load_cohort(folder).require_comparable(full.provenance, "P3")

    completed = cli(*command)
    assert (completed.status, "SAMPLED" in completed.err, sum(encoded)) == (0, False, 68)
    assert load_cohort(folder).is_sampled == [False, False]
    np.testing.assert_array_equal(load_cohort(folder).embeddings[0], full.embedding)
    refused = cli(*command, "--budget", 16)
    assert (refused.status, "all patches, not a budget of 16" in refused.err) == (2, True)


def test_a_cohort_that_is_stopped_while_it_is_completed_lists_no_sample(slide, tmp_path, cli):
    shutil.copy(write_tiff(tmp_path / "other.tif", stained(896, 896, seed=1)), slide.parent)
    (table := tmp_path / "table.csv").write_text("patient,slide\nP1,large\nP2,other\n")
    folder = tmp_path / "cohort"
    command = "cohort", table, "--slides", slide.parent, "--model", "demo", "-o", folder
    assert cli(*command, "--budget", 8).status == 0
    slide.with_name("other.tif").write_bytes(b"damaged")
    assert cli(*command).status == 1
    assert (load_cohort(folder).case_ids, load_cohort(folder).sampling) == (["P1"], None)


def test_a_completion_that_finished_no_case_can_be_taken_back(slide, tmp_path, cli, monkeypatch):
    (table := tmp_path / "table.csv").write_text("patient,slide\nP1,large\n")
    folder = tmp_path / "cohort"
    command = "cohort", table, "--slides", slide.parent, "--model", "demo", "-o", folder
    assert cli(*command, "--budget", 8).status == 0
    assert case_job._loaded.cache_info().currsize == 0  # A warm worker must not keep it.
    monkeypatch.setattr(StainDescriptor, "forward", None)
    assert cli(*command).status == 1
    assert cli(*command, "--budget", 8).status == 0
    assert load_cohort(folder).is_sampled == [True]


def test_a_score_of_a_sample_is_not_one_of_the_full_map(slide, tmp_path):
    sampled = analyze_case(slide, "demo", budget=8)
    model = sampled.provenance.model
    of_sample = Score("AB", model.name, model.sha256, "case_relevance", 5, is_sampled=True)
    review = Review(scores=(of_sample, replace(of_sample, shift=1, is_sampled=False)))
    analyze_case(slide, "demo").save(tmp_path / "case")
    rows = list(rows_of(tmp_path, "P1", read_manifest(tmp_path / "case"), review))
    assert [row.score.shift for row in rows] == [1, 5]
    assert [name.endswith("SAMPLED") for name in model_names(rows)] == [False, True]


def test_a_samples_own_file_stays_one_within_a_region_and_in_training(slide, tmp_path):
    analyze_case(slide, "demo", budget=16).save(tmp_path / "case")
    file, said = tmp_path / "case/slides/large.h5", []
    (region := tmp_path / "left.geojson").write_text(
        shapely.to_geojson(shapely.box(0, 0, 896, 1792))
    )
    sampling = analyze_case(file, "demo", region=region).sampling
    assert (sampling.seen, sampling.total) == (8, 32)
    read_corpus([str(file.parent)], "", False, said.append, no_progress)
    assert "hold only a sample" in " ".join(said)
    with h5py.File(tmp_path / "case/embedding.h5") as embedding:
        assert embedding.attrs["sampled"].startswith("SAMPLED from 16 of 64")


@pytest.mark.parametrize("budget", [0, -3])
def test_a_budget_of_nothing_is_refused(slide, budget):
    with pytest.raises(MoozyError, match="leaves none"):
        analyze_case(slide, "demo", budget=budget)


@given(seed=st.integers(0, 100), count=st.integers(20, 99))
def test_spreading_keeps_the_sample_and_leaves_a_missed_fragment_blank(seed, count):
    cells = np.random.default_rng(seed).permutation([*itertools.product(range(10), repeat=2)]) * 224
    others = np.concatenate([cells[count:], [[50 * 224, 0]]])
    sample = PatchFeatures(PatchGrid(cells[:count], 224), None, None, passed_over_xy=others)
    grid, shown = spread(sample, np.arange(count, dtype=np.float32))
    np.testing.assert_array_equal(shown[:count], np.arange(count))
    assert (len(grid), np.isnan(shown[-1])) == (101, True)
    for corner, value in zip(others, shown[count:], strict=True):
        distances = np.hypot(*(cells[:count] - corner).T)
        assert np.isnan(value) or distances[int(value)] == distances.min()
