"""Choose a file's reader by its content. Each library misreads some files without an error."""

from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.limits import MAX_UNREDUCED_PIXELS, require_dimensions
from napari_moozy.slide_files import files_of, is_dicom, is_zarr
from napari_moozy.slides.formats.contents import Contents

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff")


def read_contents(path: Path) -> Contents:
    try:
        contents = _by_content(path)
    except MoozyError:
        raise
    except Exception as error:  # A damaged header can make the parsers raise anything.
        raise _not_a_slide(path) from error
    for level in contents.levels:
        require_dimensions(path, level.width, level.height)
    if (coarsest := contents.levels[-1]).width * coarsest.height > MAX_UNREDUCED_PIXELS:
        raise MoozyError(
            f"{path} has no level under {MAX_UNREDUCED_PIXELS / 1e9:g} gigapixels. Save it as a "
            "pyramidal TIFF."
        )
    return contents


def _by_content(path: Path) -> Contents:
    if is_zarr(path):
        from napari_moozy.slides.formats.ome_zarr import open_ome_zarr

        return open_ome_zarr(path)
    files = files_of(path)
    if is_dicom(files[0]):
        from napari_moozy.slides.formats.stitched import open_dicom

        return open_dicom(files)
    if path.suffix.lower() == ".mrxs":  # The file itself is only a JPEG preview.
        from napari_moozy.slides.formats.stitched import open_mirax

        return open_mirax(path)
    with path.open("rb") as file:
        start = file.read(4)
    if start in _TIFF_STARTS:
        from napari_moozy.slides.formats.tiff.reader import open_tiff

        return open_tiff(path)
    if start.startswith(_PICTURE_STARTS):
        from napari_moozy.slides.formats.picture import open_picture

        return open_picture(path)
    if start == b"\x89HDF":
        raise MoozyError(f"{path} is not a slide but an HDF5 file. Features go to 'analyze'.")
    raise _not_a_slide(path)


def _not_a_slide(path: Path) -> MoozyError:
    return MoozyError(
        f"{path} is not a slide that can be read, or is damaged or incomplete. Give an SVS, NDPI, "
        "SCN, BIF, MRXS, DICOM, TIFF, OME-Zarr, PNG or JPEG, or copy it again from its source."
    )
