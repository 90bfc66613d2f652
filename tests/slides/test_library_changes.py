"""A library that has changed, or a lack of memory, must never pass for a damaged slide."""

import sys
from importlib.metadata import version

import numpy as np
import pytest
import slide_mocks as mocks
import tifffile
import tiffslide
import zarr

from napari_moozy import MoozyError, open_slide
from napari_moozy.slides.formats import streams
from napari_moozy.slides.formats.opening import looks_like_a_slide
from napari_moozy.slides.formats.tiff import tifffile_compat
from napari_moozy.slides.formats.tiff.tifffile_compat import FIELDS, require_usable_tifffile

PICTURE = mocks.picture()
CLASSES = {
    "file": tifffile.TiffFile,
    "format": tifffile.TiffFormat,
    "handle": tifffile.FileHandle,
    "pages": tifffile.TiffPages,
    "page": tifffile.TiffPage,
    "tags": tifffile.TiffTags,
    "series": tifffile.TiffPageSeries,
    "constants": type(tifffile.TIFF),
}
EVERY_FIELD = [(part, name) for part, names in FIELDS.items() for name in names.split()]


@pytest.fixture(autouse=True)
def fresh_check():
    require_usable_tifffile.cache_clear()


@pytest.fixture(scope="module")
def svs(tmp_path_factory):
    return mocks.write_svs(tmp_path_factory.mktemp("slide") / "good.svs", PICTURE)


def watch(monkeypatch, kind, on_read):
    """Tell ``on_read`` of each attribute that the product, but not the library, reads."""

    def watched(read):
        def spy(self, name):
            if sys._getframe(1).f_globals["__name__"].startswith("napari_moozy"):
                on_read(name)
            return read(self, name)

        return spy

    for method in ("__getattribute__", "__getattr__"):
        if hasattr(kind, method):
            monkeypatch.setattr(kind, method, watched(getattr(kind, method)))


def hide(monkeypatch, kind, hidden):
    def refuse(name):
        if name == hidden:
            raise AttributeError(f"no attribute {name!r}")

    watch(monkeypatch, kind, refuse)


def require_blames(library, path, cause):
    with pytest.raises(MoozyError) as refusal:
        open_slide(path)
    message = str(refusal.value)
    assert f"{library} {version(library)} cannot be used" in message
    assert f"pip install {library}==" in refusal.value.hint
    assert cause in message
    assert "damaged" not in message


def test_the_installed_libraries_have_all_that_is_used(tmp_path):
    """If this fails, its message names the field that tifffile or tiffslide has lost."""
    require_usable_tifffile()
    assert open_slide(mocks.write_scn(tmp_path / "s.scn", PICTURE)).backend == "tiffslide"


def test_every_field_that_is_read_is_listed(tmp_path, monkeypatch):
    writers = mocks.write_svs, mocks.write_ndpi, mocks.write_scn, mocks.write_bif
    paths = [write(tmp_path / f"{write.__name__}.tif", PICTURE) for write in writers]
    paths.append(mocks.write_philips(tmp_path / "philips.tif", PICTURE))
    paths.append(mocks.write_pages(tmp_path / "s.ome.tif", (PICTURE, {}), ome=True))
    paths.append(mocks.write_pages(tmp_path / "deep.tif", (PICTURE.astype("u2"), mocks.TILED)))
    read = {part: set() for part in CLASSES}
    for part, kind in CLASSES.items():
        watch(monkeypatch, kind, read[part].add)
    for path in paths:
        looks_like_a_slide(path)
        open_slide(path).thumbnail(64)
    assert {(part, name) for part in read for name in read[part]} == set(EVERY_FIELD)


@pytest.mark.parametrize(("part", "name"), EVERY_FIELD)
def test_a_lost_field_of_tifffile_is_named(svs, monkeypatch, part, name):
    hide(monkeypatch, CLASSES[part], name)
    require_blames("tifffile", svs, name)


@pytest.mark.parametrize(
    ("decode", "cause"),
    [
        (lambda data, index: None, "jpegtables"),
        (lambda data, index, **options: np.zeros((1, 4, 5, 3), np.uint8), "another way"),
    ],
)
def test_a_changed_decoder_makes_no_white_tiles(svs, monkeypatch, decode, cause):
    monkeypatch.setattr(tifffile.TiffPage, "decode", staticmethod(decode))
    require_blames("tifffile", svs, cause)


def test_slides_open_without_the_private_option(svs, monkeypatch):
    expected = np.asarray(open_slide(svs).levels[0])
    parse = tifffile.TiffFile
    monkeypatch.setattr(tifffile_compat.tifffile, "TiffFile", lambda file: parse(file))
    np.testing.assert_array_equal(open_slide(svs).levels[0], expected)


@pytest.mark.parametrize(
    "name",
    [
        "ts_tifffile",
        "tiffslide.series-composition",
        "located_series",
        "level_shapes",
        "tiffslide.bounds-x",
    ],
)
def test_a_lost_field_of_tiffslide_is_named(tmp_path, monkeypatch, name):
    path = mocks.write_scn(tmp_path / "s.scn", PICTURE)
    with tiffslide.TiffSlide(path) as slide:
        facts = dict(slide.properties)
    facts["tiffslide.series-composition"].pop(name, None)
    facts.pop(name, None)
    monkeypatch.setattr(tiffslide.TiffSlide, "properties", facts)
    hide(monkeypatch, tiffslide.TiffSlide, name)
    require_blames("tiffslide", path, name)


FAULTS = [(MemoryError(), "not enough memory"), (ImportError("no codec"), "library.*no codec")]


def failing(error):
    def fail(*values, **options):
        raise error

    return fail


@pytest.mark.parametrize(("error", "words"), FAULTS)
@pytest.mark.parametrize(
    ("kind", "method"), [(tifffile.TiffPage, "aspage"), (tiffslide.TiffSlide, "__init__")]
)
def test_the_machines_fault_on_opening_is_no_damage(
    tmp_path, monkeypatch, kind, method, error, words
):
    path = mocks.write_scn(tmp_path / "s.scn", PICTURE)
    monkeypatch.setattr(kind, method, failing(error))
    with pytest.raises(MoozyError, match=words):
        open_slide(path)


@pytest.mark.parametrize(("error", "words"), FAULTS)
def test_the_machines_fault_on_reading_is_no_damage(tmp_path, svs, monkeypatch, error, words):
    slides = open_slide(svs), open_slide(mocks.write_ome_zarr(tmp_path / "s.zarr", PICTURE))
    monkeypatch.setattr(streams.imagecodecs, "jpeg8_decode", failing(error))
    monkeypatch.setattr(zarr.Array, "__getitem__", failing(error))
    for slide in slides:
        with pytest.raises(MoozyError, match=words):
            np.asarray(slide.levels[0])
        assert not slide.pyramid.damaged
