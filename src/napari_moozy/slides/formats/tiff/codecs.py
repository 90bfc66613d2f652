"""Decode one tile or strip of a TIFF. The stream knows its colours better than the tags do."""

import struct
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from napari_moozy.slides.formats.colour import converted
from napari_moozy.slides.formats.tiff.tifffile_compat import Decode, generic_decoder

JPEG_2000 = {33003, 33004, 33005, 34712}
JPEG = {6, 7, 33007, 34892}
_NEW_JPEG, _APERIO_YCBCR = 7, 33003
_START_OF_FRAME, _START_OF_SCAN = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA}, 0xDA
_J2K_START, _J2K_CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52"


class _JpegFacts(NamedTuple):
    pixels: int
    space: str | None  # RGB or YCbCr, if the stream shows which


def decodes_to_rgb(page: Any) -> bool:
    """Tell whether YCbCr samples are already RGB as they leave the decoder."""
    return page.keyframe.compression in JPEG | JPEG_2000 and page.keyframe.planarconfig == 1


def decoder_for(page: Any) -> Decode:
    """Give the decoder of a page's tiles or strips. Call this while the file is open."""
    key = page.keyframe
    tables = page.jpegtables
    plain = generic_decoder(page)
    tile_pixels = (key.tilelength * key.tilewidth) or key.rowsperstrip * key.imagewidth
    is_plain_colour = key.shaped[-1] == 3 and key.bitspersample == 8
    tagged = "RGB" if key.photometric == PHOTOMETRIC.RGB else "YCbCr"
    space_in_tables = _jpeg_facts(tables).space if tables else None
    is_ycbcr = key.compression == _APERIO_YCBCR or tagged == "YCbCr"
    blanked = bytes(min(2**20, 512 + tile_pixels // 40))  # more zeros than a flat tile is coded in

    def jpeg(data: bytes, index: int) -> NDArray[Any]:
        facts = _jpeg_facts(data)
        # The decoder makes pixels of anything, also of a stream that is cut short or blanked.
        end = data.rfind(b"\xff\xd9")
        if facts.pixels > 4 * tile_pixels + 2**16 or end < 0 or data.find(blanked, 0, end) >= 0:
            raise ValueError("not a whole JPEG of the tile's size")
        if not is_plain_colour:
            return plain(data, index)
        space = facts.space or space_in_tables or tagged
        return imagecodecs.jpeg8_decode(data, tables=tables, colorspace=space, outcolorspace="RGB")

    def jpeg_2000(data: bytes, index: int) -> NDArray[Any]:
        width, height, left, top = struct.unpack_from(">4I", data, data.index(_J2K_START) + 8)
        if (width - left) * (height - top) > 4 * tile_pixels:
            raise ValueError("not of the tile's size")
        # Not through tifffile, which refuses this wherever the tags suggest subsampling.
        samples = np.atleast_3d(imagecodecs.jpeg2k_decode(data))
        if is_plain_colour and is_ycbcr and _is_left_unconverted(data):
            return converted(samples, "YCbCr")
        return samples

    # An NDPI tile is a run of one long stream, with no header or end of its own to check.
    if key.compression == _NEW_JPEG and not key.jpegheader:
        return jpeg
    return jpeg_2000 if key.compression in JPEG_2000 else plain


def _jpeg_facts(data: bytes) -> _JpegFacts:
    at = 2
    pixels = 0
    signs = set()
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != _START_OF_SCAN:
        marker, length = data[at + 1], int.from_bytes(data[at + 2 : at + 4])
        body = data[at + 4 : at + 2 + length]
        if marker in _START_OF_FRAME:
            pixels = int.from_bytes(body[1:3]) * int.from_bytes(body[3:5])
            if body[6::3] == b"RGB":
                signs.add("RGB")
            elif len(set(body[7::3])) > 1:  # Only chroma is ever subsampled.
                signs.add("YCbCr")
        elif marker == 0xE0 and body.startswith(b"JFIF"):
            signs.add("YCbCr")
        elif marker == 0xEE and body.startswith(b"Adobe"):
            signs.add("YCbCr" if body[-1] else "RGB")
        at += 1 if marker == 0xFF else 2 + length
    return _JpegFacts(pixels, "RGB" if "RGB" in signs else next(iter(signs), None))


def _is_left_unconverted(data: bytes) -> bool:
    """Tell whether a JPEG 2000 stream leaves the decoder in the colours that it is stored in.

    The decoder makes RGB of a JP2 box, of subsampled chroma and of its own transform.
    """
    if not data.startswith(_J2K_START):
        return False
    subsampling = data[43:45] + data[46:48] + data[49:51]
    style = data.index(_J2K_CODING_STYLE, 51)
    return set(subsampling) == {1} and not data[style + 8]
