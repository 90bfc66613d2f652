"""Open a file of outlines, and hand it to the reader that its contents call for."""

import gzip
import re
import zipfile
import zlib
from pathlib import Path

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.limits import MAX_DECODED_BYTES
from napari_moozy.records import Progress
from napari_moozy.store.outlines.geojson import geojson_outlines
from napari_moozy.store.outlines.shapes import READING, Outlines
from napari_moozy.store.outlines.xml import xml_outlines

_PLAIN_SUFFIXES = (".geojson", ".json", ".xml")
OUTLINE_SUFFIXES = (*_PLAIN_SUFFIXES, ".gz", ".zip")
_XML_START = re.compile(rb"[\xef\xbb\xbf\xff\xfe\0\s]*<")  # in UTF-8 or UTF-16, after any mark


def read_outlines(path: Path, progress: Progress) -> Outlines:
    """Read GeoJSON or XML, which may be compressed with gzip or ZIP, as QuPath offers."""
    require_file(path)
    progress(READING, 0, 100)
    contents = _unpacked(path)
    reader = xml_outlines if _XML_START.match(contents) else geojson_outlines
    return reader(contents, path, progress)


def is_outline_file(path: Path) -> bool:
    """Tell a file of outlines from a slide, by its ending. One that is packed must show it too."""
    endings = (plain + packed for plain in _PLAIN_SUFFIXES for packed in ("", ".gz", ".zip"))
    return path.name.lower().endswith(tuple(endings))


def _unpacked(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(2)
    try:
        if start == b"PK":
            text = _only_member(path)
        elif start == b"\x1f\x8b":
            with gzip.open(path) as packed:
                text = packed.read(MAX_DECODED_BYTES + 1)
        else:
            return path.read_bytes()
    except (EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise MoozyError(
            f"{path} cannot be unpacked ({error}). Export the annotations again."
        ) from error
    if len(text) > MAX_DECODED_BYTES:
        limit = f"{MAX_DECODED_BYTES / 2**30:g} GiB"
        raise MoozyError(f"{path} unpacks to over {limit}. Export only the annotations.")
    return text


def _only_member(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        shown = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
        names = [name for name in shown if name.lower().endswith("json")]
        names = names or [name for name in shown if name.lower().endswith(".xml")]
        if len(names) != 1:
            raise MoozyError(
                f"{path} holds {len(names)} GeoJSON or XML files. Unpack it, and give one."
            )
        with archive.open(names[0]) as member:
            return member.read(MAX_DECODED_BYTES + 1)
