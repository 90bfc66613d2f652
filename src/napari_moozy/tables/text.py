"""Turn the bytes of a user's text file into text, without ever replacing one."""

import codecs
import re
import unicodedata
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from napari_moozy.errors import MoozyError, Remark
from napari_moozy.tables.wording import Say

# Given any encoding to choose from, detectors guess wrong on a third of small tables.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_NO_LIMIT_TO_ODDNESS = 100  # IDs and codes look like noise to a judge of prose.
_CELL_BEYOND_ASCII = re.compile(r'[^,;\t|"\r\n]{0,40}[^\0-\x7f][^,;\t|"\r\n]{0,40}')


def decoded(contents: bytes, path: Path, encoding: str | None, say: Say) -> str:
    """Read UTF-8, UTF-16 or Windows-1252, or else the one ``encoding`` that the user named.

    Text that is not Unicode could be in another code page, so a cell of it is shown.
    """
    readings = from_bytes(
        contents,
        cp_isolation=[_codec(encoding)] if encoding else _USUAL_ENCODINGS,
        threshold=_NO_LIMIT_TO_ODDNESS,
        preemptive_behaviour=False,
    )
    texts = [reading for reading in readings if _has_right_width(reading, is_named=bool(encoding))]
    if not texts:
        raise MoozyError(
            f"{path} is not {encoding or 'UTF-8, UTF-16 or Windows-1252'} text, or is damaged, as "
            "by a NUL character. Save it as xlsx or CSV UTF-8, or name its encoding, such as "
            "shift_jis, gbk or cp1251.",
            settings=["encoding"],
        )
    # Windows-1252 is almost never valid UTF-8 by chance, whichever of them looks more like prose.
    best = max(texts, key=lambda reading: "utf_8" in reading.could_be_from_charset)
    text = str(best).removeprefix("\ufeff")
    if not best.encoding.startswith("utf") and (cell := _CELL_BEYOND_ASCII.search(text)):
        line = len(re.findall("\r\n?|\n", text[: cell.start()])) + 1
        how = (
            f"was read as {encoding}"
            if encoding
            else "is not Unicode, and was read as Windows-1252"
        )
        warning = (
            f"{path} {how}: row {line} has "
            f'"{cell[0].strip()}". If that is wrong, save it as CSV UTF-8, or name its encoding.'
        )
        say(Remark.of(warning, "See --encoding."))
    return text


def tidied(cell: str) -> str:
    """Trim a cell, compose its accents, and drop the marks that cannot be seen."""
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFC", cell).replace("\ufeff", "").replace("\u200b", "").strip()


def _has_right_width(reading: CharsetMatch, is_named: bool) -> bool:
    """Rule out text read at the wrong width, which gains NULs or loses its line breaks."""
    text = str(reading)
    has_lines = b"\n" in reading.raw or b"\r" in reading.raw
    if "\0" in text or (has_lines and not re.search("[\r\n]", text)):
        return False
    # A stray NUL beside a line break keeps that one, but bytes read in pairs still look like CJK.
    is_guessed_utf_16 = reading.encoding.startswith("utf_16") and not (reading.bom or is_named)
    return not (is_guessed_utf_16 and text[:1] > "\xff")


def _codec(encoding: str) -> str:
    """Give an encoding's name as charset-normalizer spells it."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise MoozyError(
            f"There is no encoding called {encoding}. Name one such as utf-8, cp1252, shift_jis "
            "or gbk.",
            settings=["encoding"],
        ) from None
    return codecs.lookup(encoding).name.replace("-", "_").removesuffix("_sig")
