"""The table of slide formats says how each is recognised, and which function reads it.

Files are told by their content, since each library misreads some files without an error.
"""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.limits import MAX_UNREDUCED_PIXELS, require_dimensions
from napari_moozy.slide_files import files_of, is_dicom, is_zarr
from napari_moozy.slides.formats.contents import Contents
from napari_moozy.slides.formats.messages import raise_unless_damage


class Format(NamedTuple):
    """A format pairs a test of a path with its reader, which is imported only when it is needed.

    ``reader`` names a function from a path to ``Contents``, as "module:function" in this package.
    A format that also holds ordinary images has ``is_slide``, which tells the two apart.
    """

    recognises: Callable[[Path], bool]
    reader: str
    is_slide: str | None = None


def _starts_with(*signatures: bytes) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4).startswith(signatures)

    return recognises


_is_tiff = _starts_with(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_is_picture = _starts_with(b"\x89PNG", b"\xff\xd8\xff")
_is_zip = _starts_with(b"PK\x03\x04")
_is_hdf5 = _starts_with(b"\x89HDF")

FORMATS = (
    Format(is_zarr, "ome_zarr.reader:open_ome_zarr"),
    Format(lambda path: is_dicom(files_of(path)[0]), "dicom.reader:open_dicom"),
    Format(lambda path: path.suffix.lower() == ".mrxs", "stitched:open_mirax"),
    Format(_is_tiff, "tiff.reader:open_tiff", "tiff.reader:is_slide"),
    Format(_is_picture, "picture:open_picture", "picture:is_slide"),
)
"""The first row that fits is taken: a DICOM file may be a TIFF too, and a .mrxs file is a JPEG."""


def read_contents(path: Path) -> Contents:
    """Open a slide of any format, and refuse one that is unreadable or over the size limits."""
    try:
        contents = resolve_name(f"{__package__}.{_format_of(path).reader}")(path)
    except Exception as error:
        raise_unless_damage(path, error)
        raise _not_a_slide(path) from error
    for level in contents.levels:
        require_dimensions(path, level.width, level.height)
    coarsest = contents.levels[-1]
    if coarsest.width * coarsest.height > MAX_UNREDUCED_PIXELS:
        raise MoozyError(
            f"{path} has no level under {MAX_UNREDUCED_PIXELS / 1e9:g} gigapixels. Save it as a "
            "pyramidal TIFF."
        )
    return contents


def looks_like_a_slide(path: Path) -> bool:
    """Tell a slide from an ordinary image or an unreadable file, by its headers. It never raises.

    A scanner's TIFF is a slide. Any other TIFF must be one colour plane that is tiled, pyramidal
    or large, and a PNG or JPEG must be in colour and large: see ``contents.is_section_sized``.
    """
    try:
        is_slide = _format_of(path).is_slide
        return is_slide is None or resolve_name(f"{__package__}.{is_slide}")(path)
    except Exception:
        return False


def _format_of(path: Path) -> Format:
    for slide_format in FORMATS:
        if slide_format.recognises(path):
            return slide_format
    if _is_hdf5(path):
        raise MoozyError(
            f"{path} is not a slide but an HDF5 file. Give a slide.",
            hint="Features go to 'analyze'.",
        )
    if _is_zip(path):
        raise MoozyError(f"{path} is a ZIP archive. Unpack it, and give the slide inside.")
    raise _not_a_slide(path)


def _not_a_slide(path: Path) -> MoozyError:
    return MoozyError(
        f"{path} is not a slide that can be read, or is damaged or incomplete. Give an SVS, NDPI, "
        "SCN, BIF, MRXS, DICOM, TIFF, OME-Zarr, PNG or JPEG, or copy it again from its source."
    )
