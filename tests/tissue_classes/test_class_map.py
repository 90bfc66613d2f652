from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from planted_classes import PATCH_MM2, SIDE, centre, planted, write_planted
from support import SMALL, random_features

from napari_moozy import MoozyError, analyze_case, classify_tissue
from napari_moozy.heatmaps.raster import rasterise_groups
from napari_moozy.records import Annotation, PatchGrid
from napari_moozy.samples.bundled import sample_slides
from napari_moozy.store.classifier import Examples
from napari_moozy.store.reviews.review import Drawing, Review
from napari_moozy.tissue_classes.accuracy import accuracy_of
from napari_moozy.tissue_classes.areas import about_areas, all_areas, case_areas
from napari_moozy.tissue_classes.marks import new_example
from napari_moozy.tissue_classes.names import colour_numbers
from napari_moozy.tissue_classes.neighbours import with_neighbours
from napari_moozy.tissue_classes.relevance import shares_by_class
from napari_moozy.tissue_classes.uncertainty import least_sure


def test_a_few_clicks_find_the_planted_classes(case, marked):
    assert classify_tissue(case) is None
    mapped = classify_tissue(marked(case))
    assert mapped.classes == ("Tumor", "Stroma")
    assert (mapped.labels[0] == 0).tolist() == planted()[1].tolist()
    np.testing.assert_allclose(mapped.scores[0].sum(axis=1), 1, atol=1e-5)
    assert case_areas(mapped).mm2 == pytest.approx(
        {"Tumor": 40 * PATCH_MM2, "Stroma": 80 * PATCH_MM2, "Unclassified": 0}
    )
    assert accuracy_of(mapped.classifier.examples).balanced == 1


def test_strange_tissue_glass_and_a_lone_focus(tmp_path, marked):
    values, _ = planted()
    values[20], values[22], values[56] = random_features(1, seed=5), 0, values[1]
    values[58] = (values[0] + values[11]) / 2
    mapped = classify_tissue(marked(analyze_case(write_planted(tmp_path / "a.h5", values), SMALL)))
    assert mapped.labels[0][[20, 22, 56]].tolist() == [-1, -2, 0]
    assert case_areas(mapped).shares["Unclassified"] == pytest.approx(2 / 119)
    offered = [patch.row for patch in least_sure(mapped, 9)]
    assert {20, 58} & set(offered)
    assert not {0, 22} & set(offered)  # One is marked, and the other glass.


@given(st.integers(0, 99), st.integers(2, 5))
def test_no_neighbours_overrule_a_sure_patch(seed, classes):
    random = np.random.default_rng(seed)
    scores = random.dirichlet([0.1] * classes, 36).astype(np.float32)
    grid = PatchGrid(np.argwhere(np.ones((6, 6))) * 10, 10)
    blended = with_neighbours(scores, random.random(36) < 0.8, grid)
    is_sure = scores.max(axis=1) > 5 / 6
    np.testing.assert_allclose(blended.sum(axis=1), 1, atol=1e-5)
    assert (blended.argmax(axis=1) == scores.argmax(axis=1))[is_sure].all()


def test_the_accuracy_is_of_whole_marks():
    """Each mark has its own look, and an arbitrary class. A split by patch would score 1."""
    marks = np.repeat(np.arange(24), 8)
    features = random_features(24, 16)[marks] + 0.05 * random_features(len(marks), 16, seed=1)
    position = np.c_[10 * marks, np.arange(len(marks)) % 8]
    names, slide = np.array(["a", "b"])[marks % 2], np.full(len(marks), "s")
    whole = accuracy_of(Examples(features, names, *[marks.astype(str)] * 2, slide, position))
    assert whole.balanced < 0.7
    # Clicks on patches that touch are one mark too.
    clicks = np.arange(len(marks)).astype(str)
    clicked = accuracy_of(Examples(features, names, clicks, clicks, slide, position))
    assert clicked.balanced < 0.7
    assert [len(shares) for shares in clicked.by_class.values()] == [12, 12]


def test_one_mark_of_a_class_gives_no_accuracy(case, marked):
    outlines = ("Tumor", centre(1, 1).buffer(300)), ("Stroma", centre(8, 8).buffer(300))
    accuracy = accuracy_of(
        classify_tissue(marked(case, *outlines, usual=False)).classifier.examples
    )
    assert accuracy.balanced is None
    assert "%" not in accuracy.in_words


def test_marks_that_overlap_change_nothing_and_test_nothing(tmp_path, marked):
    values = np.tile(planted()[0], (12, 1)) + 0.2 * random_features(1440, seed=3)
    result = analyze_case(write_planted(tmp_path / "a.h5", values), SMALL, heatmaps=False)
    tall = shapely.box(0, 12 * SIDE, 4 * SIDE, 100 * SIDE)
    within = [("Tumor", centre(1, row)) for row in range(20, 100, 20)]
    again = [("Tumor", tall.buffer(nudge)) for nudge in range(5)]
    mapped = classify_tissue(marked(result, *again, *within))
    assert case_areas(mapped).shares["Tumor"] == pytest.approx(1 / 3)
    assert len(accuracy_of(mapped.classifier.examples).by_class["Tumor"]) == 5


def test_one_outline_of_each_class_leaves_a_third_kind_unclassified(tmp_path, marked):
    values, _ = planted()
    values[-12:] = random_features(1, seed=5)
    result = analyze_case(write_planted(tmp_path / "a.h5", values), SMALL, heatmaps=False)
    outlines = ("Tumor", centre(1, 2).buffer(500)), ("Stroma", centre(8, 2).buffer(500))
    labels = classify_tissue(marked(result, *outlines, usual=False)).labels[0]
    assert np.flatnonzero(labels == -1).tolist() == list(range(108, 120))


def test_a_later_exclusion_is_said_and_measured(case, marked):
    result, slide = marked(case), case.slides[0].source.fingerprint
    fold = Annotation("r", slide, "exclude", "", shapely.box(0, 0, 2 * SIDE, 10 * SIDE).wkt)
    review = replace(result.review, annotations=(fold,))
    mapped = classify_tissue(replace(result, review=review))
    assert "still count" in mapped.warnings[0]
    assert [it.shares["Tumor"] for it in all_areas(mapped, review, ["a"])] == pytest.approx(
        [1 / 3, 0.2]
    )


def test_contradictions_and_strays_are_named(case, marked):
    with pytest.raises(MoozyError, match="Only one class is marked, Tumor"):
        classify_tissue(
            marked(case, ("Tumor", centre(0, 0)), ("tumor ", centre(1, 1)), usual=False)
        )
    with pytest.raises(MoozyError, match=r"cannot have two classes.* on a is also marked"):
        classify_tissue(marked(case, ("Stroma", centre(0, 0))))
    overlapping = shapely.box(SIDE, 0, 5 * SIDE, SIDE), shapely.box(4 * SIDE, 0, 8 * SIDE, SIDE)
    others = *zip(("Tumor", "Stroma"), overlapping, strict=True), ("Tumor", centre(50, 50))
    off, both = classify_tissue(marked(case, *others)).warnings
    assert "no analysed patch lies there: the Tumor at (x 11,312, y 11,312)" in off
    assert "1 patch(es) of a are marked as both Tumor and Stroma" in both


def test_areas_by_slide_and_region_follow_each_pixel_size(tmp_path, marked):
    finer = {"stride": 2 * SIDE, "patch_size_level0": 2 * SIDE, "mpp": 0.26}
    files = (
        write_planted(tmp_path / "a.h5"),
        write_planted(tmp_path / "b.h5", planted(6)[0], **finer),
    )
    result = analyze_case(files, SMALL)
    mapped, slide = classify_tissue(marked(result)), result.slides[0].source.fingerprint
    box = shapely.box(3 * SIDE, 0, 6 * SIDE, 2 * SIDE)
    review = Review(
        annotations=(Annotation("r", slide, "include", "edge", box.wkt),),
        drawings=(Drawing("d", slide, "area", tuple(box.exterior.coords)),),
    )
    whole, first, second, region, drawn = all_areas(mapped, review, ["a", "b"])
    larger = (448 * 0.26 / 1000) ** 2
    assert (first.mm2["Tumor"], second.mm2["Tumor"]) == pytest.approx((40 * PATCH_MM2, 60 * larger))
    expected = (40 * PATCH_MM2 + 60 * larger) / (120 * PATCH_MM2 + 120 * larger)
    assert whole.shares["Tumor"] == pytest.approx(expected)
    assert region.where == "Region edge on a"
    assert region.mm2["Tumor"] == drawn.mm2["Tumor"] == pytest.approx(2 * PATCH_MM2)


def test_overlapping_patches_count_their_tissue_once(tmp_path, marked):
    result = analyze_case(write_planted(tmp_path / "a.h5", stride=SIDE // 2), SMALL)
    marks = [("Tumor", shapely.box(0, 0, 300, 900)), ("Stroma", shapely.box(800, 0, 1300, 900))]
    areas = case_areas(classify_tissue(marked(result, *marks, usual=False)))
    assert sum(areas.mm2.values()) == pytest.approx(6.5 * 5.5 * PATCH_MM2)
    groups = np.where(planted()[1], np.float32(9), np.float32(2))
    assert set(rasterise_groups(result.slides[0].features.grid, groups).values.flat) == {2, 9}


def test_a_sample_is_scaled_to_all_its_tissue(case, marked, tmp_path):
    classifier = classify_tissue(marked(case)).classifier
    sampled = replace(analyze_case(tmp_path / "a.h5", SMALL, budget=40), classifier=classifier)
    mapped = classify_tissue(sampled)
    assert sum(case_areas(mapped).mm2.values()) == pytest.approx(120 * PATCH_MM2)
    assert case_areas(mapped).shares["Tumor"] == pytest.approx(1 / 3, abs=0.08)
    assert "SAMPLED" in about_areas(mapped)


def test_a_maps_shares_stand_beside_the_areas(case, marked):
    mapped, is_tumour = classify_tissue(marked(case)), planted()[1]
    shares = shares_by_class(mapped, "case_relevance", [np.where(is_tumour, 4.0, 1.0)])
    assert shares == {
        "Area": pytest.approx([1 / 3, 2 / 3, 0]),
        "Heatmap": pytest.approx([2 / 3, 1 / 3, 0]),
    }
    signed = shares_by_class(mapped, "evidence:x", [np.where(is_tumour, 1.0, -1.0)])
    assert (signed["For"], signed["Against"]) == ([1, 0, 0], [0, 1, 0])


def test_a_map_that_is_flat_on_each_slide_favours_no_class(tmp_path, marked):
    files = write_planted(tmp_path / "a.h5"), write_planted(tmp_path / "b.h5", planted(12)[0][:24])
    mapped = classify_tissue(marked(analyze_case(files, SMALL)))
    shares = shares_by_class(mapped, "attention", [np.full(120, 1 / 120), np.full(24, 1 / 24)])
    assert shares["Heatmap"] == pytest.approx(shares["Area"]) == [64 / 144, 80 / 144, 0]


@given(st.permutations(["Tumor", "tumour", "Stroma", "Fat", *"abcdef"]))
def test_no_two_classes_share_a_colour(classes):
    assert sorted(colour_numbers(classes).values()) == list(range(10))


@pytest.mark.slow
def test_the_samples_taught_lesion_has_the_planted_area():
    result = analyze_case(sample_slides()[0], "demo")
    (slide,) = result.slides
    lesion = np.array(Image.open(slide.source.path.with_suffix(".lesion.png"))) > 0
    grid, random, marks = slide.features.grid, np.random.default_rng(0), []
    around = [
        lesion[y - 7 : y + 14, x - 7 : x + 14].mean() for x, y in grid.level0_xy.clip(224) // 32
    ]
    for name, share in (("Tumor", 1), ("Other", 0)):
        for row in random.choice(np.flatnonzero(np.equal(around, share) & slide.used), 8, False):
            outline = shapely.Point(grid.level0_centres[row]).buffer(330)
            marks.append(new_example(slide.source.fingerprint, name, outline))
    mapped = classify_tissue(replace(result, review=Review(examples=tuple(marks))))
    assert case_areas(mapped).mm2["Tumor"] == pytest.approx(lesion.sum() * 0.016**2, rel=0.15)
