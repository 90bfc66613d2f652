"""Hotspots keep off glass, and a place that was marked stays listed."""

from dataclasses import replace

import numpy as np
from support import stained, write_tiff

from napari_moozy import analyze_case
from napari_moozy.export.context import ExportContext
from napari_moozy.store.reviews.review import Mark, Review


def with_map(result, values):
    return replace(result, slides=(replace(result.slides[0], maps={"attention": values}),))


def test_hot_strands_give_no_hotspot_but_a_mark_on_them_stays(tmp_path):
    pixels = stained(2688, 1120, (0, 0, 1120, 1120))
    for top in range(80, 1120, 224):  # Every patch here is analysed, and three quarters glass.
        pixels[top : top + 56, 1120:] = pixels[:56, :784].repeat(2, axis=1)
    result = analyze_case(write_tiff(tmp_path / "s.tif", pixels), "demo")
    (slide,) = result.slides
    grid = slide.features.grid
    assert slide.used[grid.level0_xy[:, 0] >= 1344].sum() > 20
    hot = with_map(result, np.float32(np.where(grid.level0_xy[:, 0] >= 672, 2, 1)))
    places = ExportContext(hot).places
    assert places[0].title == "Hotspot 1"
    assert all(place.square.left + place.square.side / 2 < 1232 for place in places)

    glassy = grid.square(int(np.abs(grid.level0_xy - (1792, 448)).sum(axis=1).argmin()), 3)
    mark = Mark(slide.source.fingerprint, glassy, "agree")
    last = ExportContext(replace(hot, review=Review((mark,)))).places[-1]
    assert (last.title, last.label, last.marks) == ("Marked 1", "M1", (mark,))


def test_tissue_too_small_for_a_square_of_nine_has_single_patches(tmp_path):
    path = write_tiff(tmp_path / "s.tif", stained(1120, 1120, (224, 224, 672, 672)))
    place = ExportContext(analyze_case(path, "demo")).places[0]
    assert (place.title, place.square.side) == ("Hotspot 1", 224)
