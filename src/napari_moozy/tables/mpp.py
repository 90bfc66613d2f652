"""The pixel sizes that a user gave: for named slides, from a table, and for unknown sizes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.slide_keys import path_named
from napari_moozy.slide_files import SLIDE_SUFFIXES, is_feature_file
from napari_moozy.tables.read import SLIDE_COLUMNS, read_table

ANY_UNKNOWN = "*"
PixelSizes = float | Mapping[str, float] | str | os.PathLike[str] | None


class _Row(NamedTuple):
    number: int
    parts: tuple[str, ...]
    mpp: float | None


class MppChoices:
    def __init__(self, given: PixelSizes, paths: Sequence[Path]) -> None:
        if isinstance(given, str | os.PathLike):
            given = sizes_in_table(Path(given), paths)
        by_key = given if isinstance(given, Mapping) else {ANY_UNKNOWN: given}
        self.fallback = by_key.get(ANY_UNKNOWN)
        exact = {str(path): path for path in paths}
        self.by_path = {
            exact.get(str(key)) or path_named(str(key), paths, "mpp"): mpp
            for key, mpp in by_key.items()
            if key != ANY_UNKNOWN
        }
        if file := next(filter(is_feature_file, self.by_path), None):
            raise MoozyError(
                f"{file} holds features, whose pixel size is settled. Extract them again."
            )

    def of(self, paths: Sequence[Path]) -> dict[str, float]:
        """The choices that concern some of the slides."""
        own = {str(path): mpp for path in paths if (mpp := self.by_path.get(path)) is not None}
        return own if self.fallback is None else own | {ANY_UNKNOWN: self.fallback}


def sizes_in_table(table_path: Path, paths: Sequence[Path]) -> dict[str, float]:
    """By path, from a ``wsi,mpp`` table. It may list other slides too, and leave some out."""
    table = read_table(table_path, SLIDE_COLUMNS)
    names, sizes = table.texts(table.require("wsi", *SLIDE_COLUMNS)), table.require("mpp")
    rows: dict[str, list[_Row]] = {}
    for at, (name, mpp) in enumerate(zip(names, table.numbers(sizes, below=1000), strict=True)):
        if parts := PureWindowsPath(name or "").parts:  # It splits at either slash.
            rows.setdefault(_stem_and_suffix(parts[-1])[0], []).append(_Row(at, parts, mpp))
    by_folder: dict[tuple[str, str], list[_Row]] = {}  # for a table whose slides share one name
    for stem, own in rows.items():
        for listed in (it for it in own if len(it.parts) > 1):
            by_folder.setdefault((listed.parts[-2].casefold(), stem), []).append(listed)
    found: dict[str, float] = {}
    taken: dict[int, Path] = {}
    for path in (path for path in paths if not is_feature_file(path)):
        named = rows.get(_stem_and_suffix(path.name)[0], [])
        beside = by_folder.get(
            (path.resolve().parent.name.casefold(), _stem_and_suffix(path.name)[0])
        )
        fitting = [row for row in beside or named if _may_name(row, path, table_path.parent)]
        best = max((_likeness(row, path) for row in fitting), default=0)
        for row in (row for row in fitting if _likeness(row, path) == best):
            if (rival := taken.setdefault(row.number, path)) != path:
                raise MoozyError(
                    f"{table.where(row.number)}: {names[row.number]} could be {rival} or {path}. "
                    "Give each a row, with its folder and extension."
                )
            if row.mpp is not None and found.setdefault(str(path), row.mpp) != row.mpp:
                raise MoozyError(
                    f"{table.where(row.number)} gives {path.name} a second pixel size. Keep one, "
                    "or write each slide's folder."
                )
    if not taken:
        raise MoozyError(
            f"{table_path} lists none of these slides, such as {paths[0].name}. Check that its "
            "wsi column holds their file names."
        )
    return found


def _stem_and_suffix(name: str) -> tuple[str, str]:
    stem, dot, suffix = name.casefold().rpartition(".")
    if dot + suffix not in SLIDE_SUFFIXES:
        return name.casefold().removesuffix(".ome"), ""
    return stem.removesuffix(".ome"), suffix


def _may_name(row: _Row, path: Path, table_folder: Path) -> bool:
    """A row's folders may be another machine's, but not those of another file that is here."""
    if _stem_and_suffix(row.parts[-1])[1] not in ("", _stem_and_suffix(path.name)[1]):
        return False
    listed = Path(*(part.replace("\\", "/") for part in row.parts))
    here = [it for it in (listed, table_folder / listed) if os.path.exists(it)]  # noqa: PTH110
    return len(row.parts) == 1 or not here or any(it.resolve() == path.resolve() for it in here)


def _likeness(row: _Row, path: Path) -> int:
    """How many folders agree, from the file outwards."""
    pairs = zip(row.parts[-2::-1], path.resolve().parts[-2::-1], strict=False)
    same = [listed.casefold() == actual.casefold() for listed, actual in pairs]
    return [*same, False].index(False)
