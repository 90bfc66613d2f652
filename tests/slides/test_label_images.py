import numpy as np
import pytest
import slide_mocks as mocks
from slide_mocks import APERIO, JPEG, LABEL, difference

from napari_moozy import MoozyError
from napari_moozy.slides.label_images import read_label_images

PICTURE = mocks.picture()
PLAIN = {"description": APERIO, "metadata": None}
NAMED = (LABEL, {"description": f"{APERIO.splitlines()[0]}\nlabel 192x128", **JPEG})
LABEL_TYPE = ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]


def unnamed_svs(path, pixels):
    pages = [(LABEL, {**PLAIN, "subfiletype": flags}) for flags in (1, 9)]
    return mocks.write_svs(path, pixels, before=[(pixels[::8, ::8], PLAIN)], after=pages)


def ome_tiff(path, pixels):
    planes = {"photometric": "minisblack", "metadata": {"Name": "macro image", "axes": "CYX"}}
    pages = (LABEL, {"metadata": {"Name": "label"}}), (np.moveaxis(LABEL, 2, 0), planes)
    return mocks.write_pages(path, *pages, (pixels, {"metadata": {"Name": "scan"}}), ome=True)


def dicom(path, pixels, series="1.2.3"):
    mocks.write_dicom(path, pixels)
    mocks.write_dicom_file(path / "l.dcm", LABEL, ImageType=LABEL_TYPE, SeriesInstanceUID=series)
    return path


def zarr_store(path, pixels):
    mocks.write_ome_zarr(path, pixels, names="RGB", inside="0")
    mocks.write_ome_zarr(path / "1", LABEL.clip(1), names="RGB")  # Zeros are not stored.
    mocks.rewrite_json(path / "1/.zattrs", lambda it: it["multiscales"][0].update(name="label"))
    return path


KINDS = {
    "named.svs": (lambda path, pixels: mocks.write_svs(path, pixels, after=[NAMED]), ["label"]),
    "unnamed.svs": (unnamed_svs, ["label", "macro"]),
    "s.ome.tif": (ome_tiff, ["label", "macro"]),
    "s.ndpi": (mocks.write_ndpi, ["macro"]),
    "s.scn": (mocks.write_scn, ["macro"]),
    "s.bif": (mocks.write_bif, ["label"]),
    "dicom": (dicom, ["label"]),
    "s.zarr": (zarr_store, ["label"]),
    "bare.svs": (mocks.write_svs, []),
    "bare.mrxs": (mocks.write_mrxs, []),
    "another slide's label": (lambda path, pixels: dicom(path, pixels, "1.2.4"), []),
}


@pytest.mark.parametrize("name", KINDS)
def test_each_format_gives_its_label_and_nothing_else(tmp_path, cache, name):
    write, kinds = KINDS[name]
    images = read_label_images(write(tmp_path / name, PICTURE))
    assert [image.kind for image in images] == kinds
    assert all(difference(image.pixels, LABEL) < 3 for image in images)
    assert not list(cache.iterdir())


def test_a_damaged_label_is_not_shown_in_part(tmp_path):
    path = mocks.write_svs(tmp_path / "s.svs", PICTURE, after=[NAMED])
    mocks.with_bad_tile(path, 0, page=2)
    with pytest.raises(MoozyError, match=r"The label of .*s\.svs cannot be read"):
        read_label_images(path)
