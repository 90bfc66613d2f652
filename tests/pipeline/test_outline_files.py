"""ImageScope's and ASAP's XML, scans with an offset, and files of many detections."""

import gzip
import json

import numpy as np
import pytest
import shapely
import slide_mocks as mocks
from hypothesis import given
from hypothesis import strategies as st
from shapely.geometry import shape
from support import SMALL, random_features, write_trident

from napari_moozy import MoozyError, analyze_case, load_case, open_slide
from napari_moozy.heatmaps import annotations
from napari_moozy.heatmaps.annotations import area_in, edges_of, joined, kept_patches
from napari_moozy.pipeline.annotations import import_annotations, new_annotation
from napari_moozy.records import PatchGrid

GRID = PatchGrid(224 * np.argwhere(np.ones((10, 10))), 224)
BOX, HOLE = (0, 0, 672, 672), (224, 224, 448, 448)


def corners(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def region(points, kind=0, negative=0, text=""):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in points)
    about = f'Type="{kind}" Text="{text}" NegativeROA="{negative}"'
    return f"<Region {about}><Attributes/><Vertices>{vertices}</Vertices></Region>"


def imagescope(*layers):
    held = "".join(
        f'<Annotation Name="Layer {number}"><Regions><RegionAttributeHeaders/>{layer}</Regions>'
        "<Plots/></Annotation>"
        for number, layer in enumerate(layers, start=1)
    )
    return f'<Annotations MicronsPerPixel="0.5">{held}</Annotations>'


def asap(*shapes):
    held = ""
    for kind, group, points in shapes:
        listed = [f'<Coordinate Order="{at}" X="{x}" Y="{y}"/>' for at, (x, y) in enumerate(points)]
        held += (
            f'<Annotation Name="Annotation 0" Type="{kind}" PartOfGroup="{group}"><Coordinates>'
            f"{''.join(listed[::2] + listed[1::2])}</Coordinates></Annotation>"
        )
    return (
        f'<?xml version="1.0"?>\n<ASAP_Annotations><Annotations>{held}</Annotations>'
        "<AnnotationGroups/></ASAP_Annotations>"
    )


@pytest.fixture
def imported(tmp_path):
    def read(contents, role="include", slide=None, grid=GRID):
        (file := tmp_path / "drawn.xml").write_bytes(
            contents.encode() if isinstance(contents, str) else contents
        )
        regions, notes = import_annotations(file, role, "slide", slide, grid)
        return [(it.name, area_in(it)) for it in regions], " ".join(notes)

    return read


@pytest.mark.parametrize(
    ("contents", "name"),
    [
        (imagescope(region(corners(*BOX), text="Tumör")), "Tumör"),
        (imagescope(region(corners(*BOX), kind=1)), "Layer 1"),
        (imagescope(region([(672, 672), (0, 0)], kind=1)), "Layer 1"),
        (imagescope(region(corners(*BOX))).encode("utf-16"), "Layer 1"),
        (imagescope(region(corners(*BOX))).encode("utf-8-sig"), "Layer 1"),
        (gzip.compress(imagescope(region(corners(*BOX))).encode(), mtime=0), "Layer 1"),
        (asap(("Polygon", "tumour", corners(*BOX))), "tumour"),
        (asap(("Rectangle", "None", corners(0, 0, "672,0", "672,0"))), "Annotation 0"),
        (asap(("Spline", "_0", corners(*BOX))), "_0"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_each_programs_shapes(imported, contents, name):
    ((found, area),), notes = imported(contents)
    assert (found, area.equals(shapely.box(*BOX)), notes) == (name, True, "")


def test_an_ellipse_fills_its_box(imported):
    ((_, area),), _ = imported(imagescope(region([(100, 200), (900, 600)], kind=2)))
    assert area.bounds == (100, 200, 900, 600)
    assert area.area == pytest.approx(np.pi * 400 * 200, rel=1e-3)


def test_a_negative_region_cuts_only_its_own_layer(imported):
    outer, hole = region(corners(*BOX)), region(corners(*HOLE), negative=1)
    island, far = region(corners(300, 300, 320, 320)), region(corners(900, 0, 990, 90), negative=1)
    areas, notes = imported(imagescope(hole + outer + island + far, outer))
    assert [area.area for _, area in areas] == [672**2 - 224**2, 400, 672**2]
    assert notes == "1 imported shape(s) were skipped, being negative and outside the others."
    ((_, area),), _ = imported(imagescope(outer, hole))
    assert area.area == 672**2 - 224**2
    ((_, area),), _ = imported(imagescope(hole), "exclude")
    assert area.bounds == HOLE


def test_what_has_no_area_is_counted_and_groups_are_pointed_out(imported):
    ruler = region([(0, 0), (500, 500)], kind=4)
    assert (
        "1 imported shape(s) were skipped" in imported(imagescope(ruler + region(corners(*BOX))))[1]
    )
    areas, notes = imported(
        asap(
            ("Polygon", "_0", corners(*BOX)),
            ("Polygon", "_2", corners(*HOLE)),
            ("PointSet", "cells", corners(*HOLE)),
        )
    )
    assert (len(areas), "1 imported shape(s)" in notes, "in 2 groups" in notes) == (2, True, True)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ('<!DOCTYPE Annotations [<!ENTITY a "b">]><Annotations>&a;</Annotations>', "entities"),
        (f'<!--{" " * 70_000}--><!DOCTYPE a [<!ENTITY a "b">]><Annotations/>', "entities"),
        ('<!DOCTYPE a [<!ENTITY a SYSTEM "other.txt">]><Annotations>&a;</Annotations>', "entities"),
        (imagescope(region(corners(*BOX)))[:-30], "cannot be read as XML"),
        ("<", "cannot be read as XML"),
        ("<OME/>", "begins with <OME>"),
        ("<Annotations/>", "no outlines"),
        (imagescope(region(corners(*BOX), kind="Polygon")), "no shape of the type Polygon"),
        (imagescope(region(corners(0, 0, "x", 9))), "x, y positions"),
        (imagescope(region(corners(0, 0, "nan", 9))), "x, y positions"),
        (imagescope(region(corners(*BOX), negative=1)), "only negative outlines"),
        (imagescope(region(corners(9000, 0, 9900, 900))), "wholly off the slide"),
        (asap(("Dot", "None", [(5, 5)])), "only 1 points or lines"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_xml_is_refused_with_the_reason(imported, contents, message):
    with pytest.raises(MoozyError, match=rf"drawn\.xml.*{message}"):
        imported(contents)


def test_the_command_and_python_take_xml(cli, tmp_path):
    features = write_trident(tmp_path / "f.h5", random_features(120))
    ring = imagescope(region(corners(*BOX)) + region(corners(*HOLE), negative=1))
    (inside := tmp_path / "in.xml").write_text(ring)
    (outside := tmp_path / "out.xml").write_text(asap(("Polygon", "ink", corners(0, 0, 672, 224))))
    regions = "--region", inside, "--exclude", outside
    cli("analyze", features, "-o", tmp_path / "case", *regions, "--model", SMALL, "--no-heatmaps")
    direct = analyze_case(features, SMALL, region=inside, exclude=outside, heatmaps=False)
    for result in (direct, load_case(tmp_path / "case")):
        cells = result.slides[0].features.grid.level0_xy // 224
        assert cells.tolist() == [[0, 1], [2, 1], [0, 2], [1, 2], [2, 2]]


@pytest.mark.parametrize(
    ("contents", "bounds", "said"),
    [
        (
            asap(("Polygon", "a", corners(*HOLE))),
            HOLE,
            "ASAP's, so they are counted from the whole",
        ),
        (imagescope(region(corners(*HOLE))), (1248, 1248, 1472, 1472), "x 1,024, y 1,024: check"),
        (
            shapely.to_geojson(shapely.box(1100, 1100, 1400, 1400)),
            (1100, 1100, 1400, 1400),
            "whole slide's corner, since only then do they reach the tissue",
        ),
    ],
    ids=["ASAP", "ImageScope", "unknown"],
)
def test_the_corner_that_was_used_is_said(imported, tmp_path, contents, bounds, said):
    slide = open_slide(mocks.write_scn(tmp_path / "s.scn", mocks.picture(), (1024, 1024), 4096))
    grid = PatchGrid(1024 + 224 * np.argwhere(np.ones((2, 2))), 224)
    ((_, area),), notes = imported(contents, slide=slide, grid=grid)
    assert (area.bounds, said in notes) == (bounds, True)


@given(st.lists(st.tuples(*[st.integers(0, 2240)] * 2, st.integers(5, 900)), min_size=1))
def test_a_collection_keeps_the_patches_of_its_union(circles):
    x, y, radius = np.transpose(circles)
    areas = shapely.buffer(shapely.points(x, y), radius + 0.3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(annotations, "_MOST_POINTS_MERGED", 0)
        collection = joined(areas)
    merged, apart = (new_annotation("", "include", "", it) for it in (joined(areas), collection))
    np.testing.assert_array_equal(kept_patches(GRID, [apart]), kept_patches(GRID, [merged]))
    assert area_in(apart).equals_exact(shapely.from_wkt(apart.level0_wkt), 0)
    assert len(edges_of(collection))


@pytest.mark.slow
def test_many_detections_are_imported_and_exported_with_progress(cli, tmp_path):
    centres = 2 + 10 * np.argwhere(np.ones((90, 40)))
    cells = shapely.buffer(shapely.points(centres), 6, quad_segs=4)
    about = {"type": "Feature", "properties": {"objectType": "detection"}}
    listed = [about | {"geometry": it.__geo_interface__} for it in cells]
    (file := tmp_path / "cells.geojson").write_text(json.dumps(listed))
    features, steps = write_trident(tmp_path / "f.h5", random_features(120)), []
    result = analyze_case(features, SMALL, region=file, progress=lambda *step: steps.append(step))
    assert len({done for what, done, _ in steps if what == "Reading the outlines"}) == 4
    assert len(result.slides[0].features.grid) == 4 * 2
    result.save(tmp_path / "case")
    run = cli("export", tmp_path / "case", "--geojson", tmp_path, "--report", tmp_path / "r.html")
    assert (run.status, "Outlining f: 0%" in run.err) == (0, True)
    written = json.loads((tmp_path / "f.geojson").read_text())["features"]
    detections = [it for it in written if it["properties"]["objectType"] == "detection"]
    assert not any("metadata" in it["properties"] for it in detections)
    assert len({it["id"] for it in written}) == len(written)
    middles = [shape(it["geometry"]).centroid.coords[0] for it in detections]
    np.testing.assert_allclose(middles, centres, atol=0.01)
