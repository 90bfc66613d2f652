"""Each slide and outline in tests/data/faults gives its right value."""

import gzip
import json
import zipfile

import numpy as np
import pytest
import shapely
import slide_mocks as mocks
from support import DATA

from napari_moozy import MoozyError, open_slide
from napari_moozy.pipeline.annotations import import_annotations
from napari_moozy.records import Cutting, PatchGrid
from napari_moozy.slides.checks import check_slide
from napari_moozy.slides.formats.opening import looks_like_a_slide
from napari_moozy.store.fingerprint import fingerprint

FAULTS = DATA / "faults"
TISSUE = (900, 700, 2100, 1600)
GLASS, STROMA = (243, 243, 243), (228, 160, 198)
# By name: the downsamples, and words of the warning.
SECTIONS = {
    "dicom_control": ([1, 2, 4, 8], None),
    "dicom_padded_levels": ([1, 2, 4, 8], None),
    "dicom_two_pyramids": ([1, 4], "2 images"),
    "dicom_two_optical_paths": ([1], "2 optical paths"),
    "dicom_focal_planes": ([1], "3 focal planes. Only plane 2"),
    "dicom_focal_plane_files": ([1], "3 focal planes. Only plane 2"),
    "dicom_short_edge_frames": ([1, 2], None),
    "dicom_odd_label": ([1, 4], None),
    "zarr_padded_levels.zarr": ([1, 2, 4, 8], None),
    "zarr_v02_nested.zarr": ([1, 4], "no pixel size"),
    "zarr_v06.zarr": ([1, 4], "no names"),
    "zarr_order_by_colour.zarr": ([1, 4], None),
    "zarr_brightfield_names.zarr": ([1, 4], None),
    "zarr_rgba.zarr": ([1, 4], None),
    "three_unnamed_planes.ome.tif": ([1], "no names"),
}
CODINGS = ["jpeg_ybr_full", "jpegls", "htj2k", "j2k_33003_as_422", "j2k_33003_as_ict"]


def patches_of(name):
    checked = check_slide(open_slide(FAULTS / name, mpp=0.5), Cutting())
    assert checked.problem is None
    assert "damaged" not in " ".join(checked.warnings)
    return checked.grid.level0_xy


def assert_colours(pixels):
    stained = pixels[pixels[..., 1] < 200]
    np.testing.assert_allclose(pixels[20, 20], GLASS, atol=2)
    np.testing.assert_allclose(np.median(stained, axis=0), STROMA, atol=4)


@pytest.mark.parametrize("name", SECTIONS)
def test_every_level_has_the_tissue_in_its_place_and_colours(name):
    downsamples, warning = SECTIONS[name]
    slide = open_slide(FAULTS / name)
    assert looks_like_a_slide(FAULTS / name)
    assert (slide.width, slide.height) == ((2560, 2048) if "padded" in name else (2300, 1800))
    assert (slide.downsamples, slide.mpp) == (downsamples, None if "v02" in name else 0.5)
    assert warning in " ".join(slide.warnings) if warning else not slide.warnings
    assert_colours(np.asarray(slide.levels[0]))
    for level, factor in zip(slide.levels, downsamples, strict=True):
        stained = np.asarray(level)[..., 1] < 200
        x, y = (np.flatnonzero(stained.mean(axis=axis) > 0.1) for axis in (0, 1))
        found = np.array([x[0], y[0], x[-1] + 1, y[-1] + 1]) * factor
        np.testing.assert_allclose(found, TISSUE, atol=factor)
    assert not slide.pyramid.damaged


@pytest.mark.slow
@pytest.mark.parametrize("name", SECTIONS)
def test_the_patches_are_the_controls(name):
    corners = patches_of(name)
    np.testing.assert_array_equal(corners, patches_of("dicom_control"))
    assert len(corners) >= 15
    assert shapely.intersects(shapely.box(*corners.T, *corners.T + 224), shapely.box(*TISSUE)).all()


@pytest.mark.parametrize("name", ["dicom_focal_planes", "dicom_focal_plane_files"])
def test_the_sharp_plane_is_used(name):
    ours, sharp = (open_slide(FAULTS / it).levels[0] for it in (name, "dicom_control"))
    assert mocks.difference(ours[700:1600, 900:2100], np.asarray(sharp[700:1600, 900:2100])) < 0.3


@pytest.mark.parametrize("coding", CODINGS)
def test_each_coding_gives_its_colours(coding):
    pixels = np.asarray(open_slide(FAULTS / f"dicom_{coding}").levels[0])
    assert pixels.shape == (768, 768, 3)
    assert_colours(pixels)


@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("dicom_control", "52e23a45769c2d40"),
        ("dicom_two_pyramids", "9886635215a9ec21"),
        ("zarr_rgba.zarr", "429e0d3510afadb5"),
    ],
)
def test_fingerprints_are_the_first_releases(name, released):
    assert fingerprint(FAULTS / name).startswith(released)


def imported(file, slide):
    grid = PatchGrid(np.zeros((1, 2), int), 224)
    (region,), notes = import_annotations(file, "include", "slide", slide, grid)
    return shapely.from_wkt(region.level0_wkt).bounds, notes


def test_compressed_outlines(tmp_path):
    slide, packed = open_slide(FAULTS / "dicom_control"), FAULTS / "qupath.geojson.gz"
    with zipfile.ZipFile(zipped := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.geojson", gzip.decompress(packed.read_bytes()))
        archive.writestr("__MACOSX/._a.geojson", "litter")
    assert imported(packed, slide) == imported(zipped, slide) == (TISSUE, [])
    for whole in (packed, zipped):
        (cut := tmp_path / "cut").write_bytes(whole.read_bytes()[:90])
        with pytest.raises(MoozyError, match="cannot be unpacked"):
            imported(cut, slide)
    with zipfile.ZipFile(zipped, "a") as archive:
        archive.writestr("b.geojson", "[]")
    with pytest.raises(MoozyError, match="holds 2 GeoJSON or XML files"):
        imported(zipped, slide)


def test_each_program_counts_from_its_own_corner(tmp_path):
    slide = open_slide(mocks.write_scn(tmp_path / "s.scn", mocks.picture(), (512, 1024), 4096))
    contours = FAULTS / "trident_contours.geojson"
    bounds, (note,) = imported(contours, slide)
    assert bounds == (1024, 2048, 1696, 2720)
    assert "TRIDENT's, so they are counted from the whole slide's corner" in note
    (feature,) = json.loads(contours.read_text())["features"]
    for properties, warns in (({"objectType": "annotation", "tissue_id": 0}, False), ({}, True)):
        (other := tmp_path / "o.json").write_text(json.dumps(feature | {"properties": properties}))
        bounds, notes = imported(other, slide)
        assert bounds == (1536, 3072, 2208, 3744)
        assert "the corner of the scanned area at x 512, y 1,024" in notes[0]
        assert ("check them" in notes[0]) is warns


def test_tridents_outlines_on_the_public_scan(public_data):
    slide = open_slide(public_data / "quirks/leica_bounds.scn")
    assert imported(FAULTS / "trident_contours.geojson", slide)[0] == (1024, 2048, 1696, 2720)
