"""Tell a TIFF that was not copied to its end."""

import struct
from collections.abc import Sequence
from typing import Any

_NEEDED_TAGS = {270, 273, 279, 324, 325, 330, 347}  # description, data, children, JPEG tables
_BLANK_BYTES = 256


def ends_early(tiff: Any, pages: Sequence[Any]) -> bool:
    """Tell whether a page, a tag or some pixels lie beyond the end, or in a blank tail."""
    size = tiff.filehandle.size
    children = [offset for page in pages for offset in page.subifds or ()]
    if not pages or max([_next_page_offset(tiff), *children]) >= size:
        return True
    data_end = max(map(_data_end, pages))
    if data_end > size or any(_has_lost_a_tag(tiff, page) for page in pages):
        return True
    # A copy that reserved the file's length first leaves zeros where data or pages should be.
    # One blank tile at the end is only a bad tile, so the zeros must reach over two.
    starts = sorted(int(start) for page in pages for start in page.dataoffsets[-2:])
    if pages[-1].compression == 1 or not _is_blank(tiff, size - _BLANK_BYTES):
        return False
    has_blank_tiles = len(starts) > 1 and all(_is_blank(tiff, start) for start in starts[-2:])
    return has_blank_tiles or not len(tiff.pages[-1].aspage().tags)


def _is_blank(tiff: Any, start: int) -> bool:
    tiff.filehandle.seek(max(0, start))
    return not any(tiff.filehandle.read(_BLANK_BYTES))


def _data_end(page: Any) -> int:
    spans = zip(page.dataoffsets, page.databytecounts, strict=False)
    return max((offset + count for offset, count in spans if count), default=0)


def _has_lost_a_tag(tiff: Any, page: Any) -> bool:
    """Tell whether tifffile passed over a tag whose value lies beyond the end, as a cut XML's."""
    layout = tiff.tiff
    file = tiff.filehandle
    file.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    entries = file.read(count * layout.tagsize)
    starts = range(0, len(entries) - 1, layout.tagsize)
    listed = {struct.unpack_from(f"{layout.byteorder}H", entries, start)[0] for start in starts}
    return any(code not in page.tags for code in listed & _NEEDED_TAGS)


def _next_page_offset(tiff: Any) -> int:
    """Give where the last readable page says that another follows, which is 0 in a whole file."""
    if tiff.pages.next_page_offset is None:
        return 0
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0]
