"""Name slides, and find the file that a written name means.

Options, cohort tables, pixel-size tables and training tasks all match names here. A name is a stem,
with or without an extension and folders, in any letter case and with either slash.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import (
    BAG_SUFFIXES,
    FEATURE_SUFFIXES,
    PICTURE_SUFFIXES,
    SLIDE_SUFFIXES,
    identity_of,
)
from napari_moozy.unread_formats import is_unread

_SUFFIXES = SLIDE_SUFFIXES + FEATURE_SUFFIXES + BAG_SUFFIXES
_KNOWN_ENDING = re.compile(f"(?i)({'|'.join(map(re.escape, _SUFFIXES))})$")
# A table may name a file that we cannot open, and from which a slide or its features were made.
_FOREIGN_ENDING = re.compile(
    r"(?i)\.(czi|vsi|vms|vmu|avs|afi|svslide|i2?syntax|kfb|sdpc|tmap|mdsx?|ibl|zif|nd2|lif|dicom"
    r"|tf2|jp2|j2k|bmp|webp|npz|pkl|safetensors)$"
)
Likenesses = tuple[bool, ...]  # that settle a tie, the weightiest first
_SLASH = re.compile(r"[/\\]")
_FilesByKey = dict[tuple[str, tuple[str, ...]], list[Path]]  # by a kind and a name's key
_OME = re.compile(r"(?i)\.ome$")


def stem_of(path: Path) -> str:
    """Give a slide's name without its extension. A folder's dots, as in DICOM, start none."""
    is_folder = path.suffix.lower() != ".zarr" and path.is_dir()
    return path.resolve().name if is_folder else path.stem


def distinct_names(paths: Iterable[Path]) -> list[str]:
    """Give each file's stem, numbered where an earlier file has it in any letter case."""
    # A name that is not valid Unicode could not be written to JSON.
    stems = [stem_of(path).encode(errors="replace").decode().replace("\\", "_") for path in paths]
    reserved = {stem.casefold() for stem in stems}
    names: dict[str, str] = {}
    for stem in stems:
        name, number = stem, 1
        while name.casefold() in names or (number > 1 and name.casefold() in reserved):
            number += 1
            name = f"{stem}-{number}"
        names[name.casefold()] = name
    return list(names.values())


@lru_cache(maxsize=2**16)
def folded(text: str) -> str:
    """Give the form that names are compared in: caseless, and composed, which macOS's are not."""
    return unicodedata.normalize("NFC", text).casefold()


class SlideName(NamedTuple):
    """This is a name in parts: its folders from the file outwards, its base and its extension."""

    folders: tuple[str, ...]
    base: str
    ending: str

    @classmethod
    def of(cls, written: str, endings: re.Pattern[str] = _KNOWN_ENDING) -> "SlideName":
        """Split a name at either slash. Only a known extension is one, since IDs hold dots too."""
        *folders, name = [part for part in _SLASH.split(written) if part.strip(".")] or [""]
        base = endings.sub("", name)
        return cls(tuple(reversed(folders)), base, name[len(base) :])

    @property
    def stem(self) -> str:
        """The stem is the folded base without ``.ome``. Names can match only if they share it."""
        return folded(self.base).removesuffix(".ome")

    @property
    def is_picture(self) -> bool:
        """A PNG or JPEG is a picture, which beside a scan of its name is only a preview."""
        return self.ending.lower() in PICTURE_SUFFIXES

    @property
    def keys(self) -> list[tuple[str, ...]]:
        """The keys are the stem alone, then with one folder, with two, and so on."""
        whole = (self.stem, *map(folded, self.folders))
        return [whole[: depth + 1] for depth in range(len(whole))]


class Candidates(NamedTuple):
    """These files have a name's stem, and ``depth`` of its folders. No file has more of them."""

    name: SlideName
    depth: int
    files: Sequence[Path]


class SlideIndex:
    """This finds files by their written names, in a time that does not grow with their number.

    ``a.svs`` also means ``a.h5`` or ``a.tif``, which may be made from it, but not the preview
    ``a.png``. With ``same_file`` it means only itself, as for a pixel size, and links are followed.
    """

    def __init__(self, paths: Iterable[Path], same_file: bool = False) -> None:
        self._same_file = same_file
        self.names: dict[Path, SlideName] = {}
        self._by_length: dict[int, _FilesByKey] = {}
        for path in dict.fromkeys(paths):
            place = path.resolve() if same_file else path.absolute()
            endings = _FOREIGN_ENDING if is_unread(path) else _KNOWN_ENDING
            _, base, ending = SlideName.of(path.name, endings)
            self.names[path] = SlideName(place.parts[-2:0:-1], base, ending)

    def candidates(self, written: str, least_depth: int = 0, id_first: bool = False) -> Candidates:
        """Give the files with a name's stem and the most of its folders, ``least_depth`` or more.

        The folders that disagree may be another machine's. ``a.svs`` may also be the whole ID of
        ``a.svs.h5``: that reading comes second, or with ``id_first`` before ``a.h5``.
        """
        usual = SlideName.of(written)
        for name in _readings(written, usual, id_first):
            for key in reversed(name.keys[least_depth:]):
                if files := self._files(len(key)).get((self._kind(name), key)):
                    return Candidates(name, len(key) - 1, files)
        return Candidates(usual, 0, [])

    def best(self, candidates: Candidates, by_spelling: bool = True) -> list[Path]:
        """Keep the candidates that are most like the name. If several are left, it is ambiguous.

        Without ``by_spelling``, files in different folders are not told apart by their spelling:
        one patient's ``HE.svs`` and another's ``he.ome.tif`` may both be written ``HE``.
        """
        if len(candidates.files) < 2:
            return list(candidates.files)
        # A scan in a format that is not read gives way to what was made from it.
        usable = [path for path in candidates.files if not is_unread(path)]
        has_scan = not all(self.names[path].is_picture for path in usable)
        files = usable if has_scan else candidates.files
        fits = {path: self._fit(candidates, self.names[path]) for path in files}
        closest = max(fits, key=fits.__getitem__)
        kind, spelling = fits[closest]
        return [
            path
            for path, fit in fits.items()
            if fit == (kind, spelling)
            or (fit[0] == kind and path.parent != closest.parent and not by_spelling)
        ]

    def _files(self, length: int) -> _FilesByKey:
        """Index the files by their keys of one length, when a name first needs that."""
        if length not in self._by_length:
            files = defaultdict(list)
            for path, name in self.names.items():
                if len(name.folders) >= length - 1:
                    key = (name.stem, *map(folded, name.folders[: length - 1]))
                    # A folder is a scan too.
                    kind = self._kind(name if name.ending else name._replace(ending="/"))
                    for each in {"", kind}:
                        files[each, key].append(path)
            self._by_length[length] = files
        return self._by_length[length]

    def _kind(self, name: SlideName) -> str:
        """Say what a name's extension asks of a file. An empty kind asks nothing."""
        if self._same_file:
            return name.ending.lower()
        return "scan" if name.ending and not name.is_picture else ""

    def _fit(self, candidates: Candidates, file: SlideName) -> tuple[Likenesses, Likenesses]:
        """Score a file by its folders and kind, and then by its spelling."""
        name, depth, _ = candidates
        same_ending = name.ending.lower() == file.ending.lower()
        same_base = folded(name.base) == folded(file.base)
        stems = [_OME.sub("", unicodedata.normalize("NFC", one.base)) for one in (name, file)]
        kind = (
            name.folders[:depth] == file.folders[:depth],
            same_base and same_ending and bool(name.ending or not self._same_file),
            same_ending and bool(name.ending),
            not file.is_picture,
            file.ending.lower() not in BAG_SUFFIXES,  # CLAM keeps one beside each whole file.
        )
        same_letters = name.base == file.base, name.ending == file.ending != ""
        return kind, (stems[0] == stems[1], same_base, *same_letters)


def _readings(written: str, usual: SlideName, id_first: bool) -> Iterator[SlideName]:
    """Yield the ways to read a name, the likeliest first. Most names need only that one."""
    as_id = SlideName(usual.folders, usual.base + usual.ending, "")
    yield from (as_id, usual) if id_first else (usual, as_id)
    yield SlideName.of(written, _FOREIGN_ENDING)


def path_named(key: str, paths: Sequence[Path], setting: str) -> Path:
    """Find the one slide that a setting names, as in ``--mpp SLIDE=X``, or refuse the name."""
    return paths_named([key], paths, setting)[key]


def paths_named(keys: Sequence[str], paths: Sequence[Path], setting: str) -> dict[str, Path]:
    """Find the slide of each key. A key that is a path here means the slide that lies there."""
    found = {str(path): path for path in paths}
    if not (keys := [key for key in keys if key not in found]):
        return found
    index = SlideIndex(paths, same_file=True)
    by_identity, by_odd_stem = defaultdict(list), defaultdict(list)
    existing = set(filter(os.path.exists, keys))
    for path, name in index.names.items():
        if existing:
            by_identity[identity_of(path)].append(path)
        if (stem := stem_of(path)) != name.base:  # Results show it without any extension.
            by_odd_stem[stem].append(path)
    for key in keys:
        matches = by_identity[identity_of(Path(key))] if key in existing else []
        folders = SlideName.of(key).folders  # These were typed here, so all of them must agree.
        if not matches and not (key in existing and folders):
            matches = list({*index.best(index.candidates(key, len(folders))), *by_odd_stem[key]})
        if len(matches) != 1:
            several = f"Several slides are called {key}. Give the whole path of one."
            none = f"{key} is not one of the slides. Name the slide by its file name."
            raise MoozyError(several if matches else none, settings=[setting])
        found[key] = matches[0]
    return found
