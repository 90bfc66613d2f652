"""The pixel sizes that a user gave: for named slides, from a table, and for unknown sizes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import SLIDE_SUFFIXES, identity_of
from napari_moozy.slides.slide import Slide, open_slide
from napari_moozy.store.features import is_feature_file
from napari_moozy.store.names import stem_of
from napari_moozy.store.tables import SLIDE_COLUMNS, read_table

ANY_UNKNOWN = "*"
PixelSizes = float | Mapping[str, float] | str | os.PathLike[str] | None


class MppChoices:
    def __init__(self, given: PixelSizes, paths: Sequence[Path]) -> None:
        if isinstance(given, str | os.PathLike):
            given = sizes_in_table(Path(given), paths)
        by_key = given if isinstance(given, Mapping) else {ANY_UNKNOWN: given}
        self._fallback = by_key.get(ANY_UNKNOWN)
        self._by_path = {
            _path_named(str(key), paths): mpp for key, mpp in by_key.items() if key != ANY_UNKNOWN
        }

    def open(self, path: Path) -> Slide:
        slide = open_slide(path, self._by_path.get(path))
        if slide.mpp is None and self._fallback is not None and slide.pixel_size.is_square:
            return slide.with_mpp(self._fallback)
        return slide


def sizes_in_table(table_path: Path, paths: Sequence[Path]) -> dict[str, float]:
    """By path, from a ``wsi,mpp`` table. It may list other slides too, and leave some out."""
    table = read_table(table_path, SLIDE_COLUMNS)
    names, sizes = table.texts(table.require("wsi", *SLIDE_COLUMNS)), table.require("mpp")
    by_stem: dict[str, list[Path]] = {}
    for path in (path for path in paths if not is_feature_file(path)):
        by_stem.setdefault(_bare(path.name), []).append(path)
    found: dict[str, float] = {}
    is_listed = False
    for row, (name, mpp) in enumerate(zip(names, table.numbers(sizes, below=1000), strict=True)):
        parts = PureWindowsPath(name or "?").parts or ("?",)  # It splits at either slash.
        matches = _closest(parts, by_stem.get(_bare(parts[-1]), []))
        if len(matches) > 1:
            raise MoozyError(
                f"{table.where(row)}: {name} could be {' or '.join(map(str, matches[:2]))}. Write "
                "its folder and extension too."
            )
        is_listed |= bool(matches)
        if matches and mpp is not None and found.setdefault(str(matches[0]), mpp) != mpp:
            raise MoozyError(f"{table.where(row)} gives {name} a second pixel size. Keep one.")
    if not is_listed:
        raise MoozyError(
            f"{table_path} lists none of these slides, such as {paths[0].name}. Check that its "
            "wsi column holds their file names."
        )
    return found


def _bare(name: str) -> str:
    stem, dot, suffix = name.casefold().rpartition(".")
    return stem.removesuffix(".ome") if dot + suffix in SLIDE_SUFFIXES else name.casefold()


def _closest(parts: Sequence[str], paths: Sequence[Path]) -> list[Path]:
    """Those whose paths end most like the table's."""

    def likeness(path: Path) -> list[bool]:
        pairs = zip(reversed(parts), reversed(path.resolve().parts), strict=False)
        return [listed.casefold() == actual.casefold() for listed, actual in pairs]

    best = max(map(likeness, paths), default=None)
    return [path for path in paths if likeness(path) == best]


def _path_named(key: str, paths: Sequence[Path]) -> Path:
    slides = [path for path in paths if not is_feature_file(path)]
    matches = [path for path in slides if str(path) == key]
    if not matches and os.path.exists(key):  # noqa: PTH110
        matches = [path for path in slides if identity_of(path) == identity_of(Path(key))]
    matches = matches or [path for path in slides if key in (path.name, stem_of(path))]
    if not matches:
        raise MoozyError(
            f"A pixel size was given for {key}, which is not one of the slides. Name the slide by "
            "its file name, as in --mpp slide.svs=0.5."
        )
    if len(matches) > 1:
        raise MoozyError(f"Several slides are called {key}. Give --mpp the whole path of one.")
    return matches[0]
