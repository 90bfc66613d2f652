"""Which images are claimed as slides, and which are left to napari's own reader."""

import numpy as np
import pytest
import slide_mocks as mocks
import tifffile
from PIL import Image

from napari_moozy.slides.formats.opening import looks_like_a_slide

SMALL = mocks.picture()
LARGE = np.zeros((1000, 2000, 3), np.uint8)
PLANES = np.moveaxis(SMALL, 2, 0)
TILED = {"tile": (256, 256)}


def _channels(*names):
    metadata = {"axes": "CYX", "Channel": {"Name": list(names)}}
    return {"ome": True, "photometric": "minisblack", "metadata": metadata, **TILED}


@pytest.mark.parametrize(
    "write",
    [mocks.write_svs, mocks.write_ndpi, mocks.write_scn, mocks.write_bif, mocks.write_philips],
)
def test_a_scanners_tiff_is_a_slide_however_small(tmp_path, write):
    assert looks_like_a_slide(write(tmp_path / "slide.tif", SMALL)) is True


TIFFS = {
    "tiled": (SMALL, TILED, True),
    "large": (LARGE, {}, True),
    "planar": (PLANES, {"photometric": "rgb", "planarconfig": "separate", **TILED}, True),
    "colours as channels": (PLANES, _channels("Red", "Green", "Blue"), True),
    "small": (SMALL, {}, False),
    "grey": (LARGE[..., 0], TILED, False),
    "labels": (LARGE[..., 0].astype(np.int32), TILED, False),
    "palette": (LARGE[..., 0], {"colormap": np.zeros((3, 256), np.uint16)}, False),
    "fluorescence": (PLANES, _channels("DAPI", "FITC", "Cy5"), False),
    "z-stack": (np.stack([LARGE] * 2), {"imagej": True, "metadata": {"axes": "ZYXS"}}, False),
    "time series": (
        np.stack([SMALL] * 2),
        {"ome": True, "metadata": {"axes": "TYXS"}, **TILED},
        False,
    ),
    "plain stack": (np.stack([SMALL] * 2), {"metadata": None, **TILED}, False),
}


@pytest.mark.parametrize(("pixels", "options", "expected"), TIFFS.values(), ids=TIFFS)
def test_another_tiff_must_be_one_colour_plane(tmp_path, pixels, options, expected):
    tifffile.imwrite(tmp_path / "image.tif", pixels, **options)
    assert looks_like_a_slide(tmp_path / "image.tif") is expected


def test_a_pyramid_of_strips_is_a_slide(tmp_path):
    levels = (SMALL, {"subifds": 1}), (mocks.reduced(SMALL, 2), {"subfiletype": 1})
    assert looks_like_a_slide(mocks.write_pages(tmp_path / "pyramid.tif", *levels))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize(
    ("mode", "size", "expected"),
    [
        ("RGB", (2000, 1000), True),
        ("RGB", (1000, 2000), True),
        ("RGB", (1999, 1999), False),
        ("RGB", (4000, 999), False),
        ("L", (2000, 2000), False),
    ],
)
def test_a_picture_must_be_large_and_in_colour(tmp_path, suffix, mode, size, expected):
    path = tmp_path / f"picture{suffix}"
    Image.new(mode, size).save(path)
    assert looks_like_a_slide(path) is expected


@pytest.mark.parametrize(
    "data", [b"", b"text", b"II*\0\xff", b"\x89PNG\r\n", b"\xff\xd8\xff", None]
)
def test_an_unreadable_or_absent_file_is_no_slide(tmp_path, data):
    if data is not None:
        (tmp_path / "bad.tif").write_bytes(data)
    assert looks_like_a_slide(tmp_path / "bad.tif") is False
    assert looks_like_a_slide(tmp_path) is False
