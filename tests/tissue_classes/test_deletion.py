from dataclasses import replace

import numpy as np
import pytest
from support import SMALL, random_features, write_trident

from napari_moozy import MoozyError, analyze_case
from napari_moozy.pipeline.deletion import deletion_test
from napari_moozy.records import no_progress
from napari_moozy.samples.bundled import sample_slides


@pytest.mark.slow
def test_the_demos_maps_are_told_from_shuffled_ones():
    result = analyze_case(sample_slides()[1:], "demo", evidence="lesion=present")
    for kind, target in (("case_relevance", ""), ("evidence:lesion=present", "lesion=present")):
        test = deletion_test(result, kind, "demo", no_progress)
        assert (test.beats_chance, test.target) == (True, target)
        for seed in range(2):
            slides = []
            for slide in result.slides:
                values = slide.maps[kind].copy()
                values[slide.used] = np.random.default_rng(seed).permutation(values[slide.used])
                slides.append(replace(slide, maps={kind: values}))
            test = deletion_test(replace(result, slides=tuple(slides)), kind, "demo", no_progress)
            assert "no more than removing random ones" in test.verdict


def test_a_movement_is_that_of_an_analysis_without_those_patches(case, tmp_path):
    (slide,) = case.slides
    test = deletion_test(case, "relevance", str(SMALL), no_progress)
    order = np.argsort(slide.maps["relevance"])
    for moved, kept in ((test.top[2], order[:90]), (test.bottom[2], order[30:])):
        file = tmp_path / "kept.h5"
        write_trident(file, slide.features.values[kept], slide.features.grid.level0_xy[kept])
        change = analyze_case(file, SMALL, heatmaps=False).embedding - case.embedding
        assert moved == pytest.approx(np.linalg.norm(change) / np.linalg.norm(case.embedding), 1e-3)


def test_too_few_patches_are_refused(tmp_path):
    result = analyze_case(write_trident(tmp_path / "a.h5", random_features(19)), SMALL)
    with pytest.raises(MoozyError, match="needs 20 patches"):
        deletion_test(result, "relevance", str(SMALL), no_progress)
