"""Find fonts for the letters of a figure, and tell which cannot be drawn rightly."""

import unicodedata
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

NO_FONT = "This computer has no font for some letters, which show as boxes."
REVERSED = "Right-to-left text, such as Arabic or Hebrew, shows with its letters in reverse order."
_DRAWS_RIGHT_TO_LEFT = matplotlib.__version_info__ >= (3, 11)


def has_right_to_left(text: str) -> bool:
    """Tell whether a text has letters of a script such as Arabic or Hebrew."""
    return any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)


def fit_fonts(figure: Figure) -> list[str]:
    """Give a figure's texts the installed fonts that they need. Say what will still be wrong."""
    faults = set()
    for text in figure.findobj(Text):
        words = text.get_text()
        if words.isascii():
            continue
        usual = FT2Font(findfont(text.get_fontproperties()))
        letters = dict.fromkeys(letter for letter in words if letter.isprintable())
        families = [_family_with(it) for it in letters if not usual.get_char_index(ord(it))]
        text.set_fontfamily([*text.get_fontfamily(), *dict.fromkeys(filter(None, families))])
        if None in families:
            faults.add(NO_FONT)
        if has_right_to_left(words) and not _DRAWS_RIGHT_TO_LEFT:
            faults.add(REVERSED)
    return sorted(faults)


@cache
def _family_with(letter: str) -> str | None:
    """Name an installed font that has a letter, one without serifs if possible."""
    for font in sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
        # The font of last resort has every letter, as a box.
        is_usable = font.style == "normal" and "lastresort" not in font.name.lower().replace(
            " ", ""
        )
        if is_usable and _has_letter(font.fname, letter):
            return font.name
    return None


def _has_letter(file: str, letter: str) -> bool:
    # Matplotlib's list of fonts outlives those that are removed.
    return Path(file).is_file() and bool(FT2Font(file).get_char_index(ord(letter)))
