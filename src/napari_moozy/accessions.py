"""Tell from the names of slides and their folders whose they are.

Only names are read, never a file, so a list of thousands of cases can ask.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from napari_moozy.slide_files import is_feature_file
from napari_moozy.slide_names import distinct_names, folded

_MIXED = "These slides may be of different patients, since they come from different accessions"
_DEPTH = 3  # of the folders above a slide that can be its patient's
_MOST_LISTED = 3

# Scanners and copying add these to a name: a date and a time, a UUID or hash, and a DICOM UID.
_STAMP = re.compile(
    r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,}|\d+(\.\d+){5,}"
    r"|(?<!\d)((19|20)\d\d([-_.]?)(0[1-9]|1[0-2])\5[0-3]\d|[0-3]\d([-_.])[0-3]\d\7(19|20)\d\d)"
    r"([-_ t]*[0-2]\d[-_.:h]?[0-5]\d([-_.:m]?[0-5]\d)?)?(?!\d)"
)
_STAINS = (
    r"h&?e|hes|hne|ihc|ish|pasd?|gms|afb|evg|ki|mib|her|er|pr|pgr|cd|ck|pd|pdl|ae|sox|ttf|gata|pax"
    r"|cdx|bcl|mlh|msh|pms|sma|ema|alk|hmb|amacr|pin|giemsa|trichrome|masson|retic|congo|stain|neg"
)
_PARTS = (
    r"block|blk|part|level|lvl|section|sec|cut|recut|deeper|core|fs|frozen|dx|ts|bs|ffpe|biopsy|bx"
    r"|tumou?r|normal|control|left|right|region|roi|scene|series|copy|rescan|ome|and|of"
)
_FILES = (
    r"slide|scan|image|img|dsc|wsi|dcm|dicom|svs|ndpi|tiff?|mrxs|zarr|feature|feat|file|raw|export"
    r"|untitled|default|specimen|sample|patch(?:es)?|converted|original|input|output|result|px"
)
_PLACES = (
    r"tmp|temp|desktop|download|document|picture|data|dataset|home|user|mnt|media|volume|share|new"
    r"|folder|work|scratch|inbox|archive|onedrive|dropbox|case|patient|pathology|batch|run|my|all"
)
_PLAIN_WORD = re.compile(rf"({_STAINS}|{_PARTS}|{_FILES})s?|[a-z]|([a-z])\2|[ivx]+|\d{{1,3}}")
_STORAGE_WORD = re.compile(rf"({_FILES}|{_PLACES})s?")
_NO_PREFIX = rf"(?!({_STAINS}|{_PARTS}|{_FILES}|{_PLACES}|irb)(?![a-z]))"
_START, _YEAR = r"(?<![a-z0-9])", r"(?:19|20)?\d\d"
# The first that fits is taken. Bare numbers are left out: scanners count their images that way.
_SCHEMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_START}(TCGA[-_]\w\w[-_][a-z0-9]{{4}}|GTEX-[a-z0-9]{{4,5}}|C3[LN]-\d{{5}})(?![a-z0-9])",
        # As S26-1234, SP-26-001234, 26-SP-1234, 26S01234, H1234-26 and 2026-01234.
        rf"{_START}({_NO_PREFIX}[a-z]{{1,4}}[-_ ]?{_YEAR}[-_. ]\d{{3,7}}"
        rf"|{_YEAR}[-_]?{_NO_PREFIX}[a-z]{{1,3}}[-_]?\d{{4,7}}"
        rf"|{_NO_PREFIX}[a-z]{{1,2}}[-_ ]?\d{{4,6}}[-_.][12]\d|^{_YEAR}-\d{{4,7}})(?!\d|x\b|px)",
        # As patient_004, Case 12 and P7. The stains p16, p40, p53, p57, p63 and p120 are none.
        r"^((patient|case|subject|donor|accession|acc|pat|pt|mrn)[-_ #]?\d+"
        r"|p(?!(16|40|53|57|63|120|504)(?!\d))[-_]?\d+)(?![0-9a-z])",
        rf"^{_NO_PREFIX}[a-z]{{1,4}}[-_]?\d{{5,10}}(?!\d)",  # as S2601234
    )
]


class _Accession(NamedTuple):
    """This is an ID as it is written, and which of the schemes it follows, if any."""

    text: str
    scheme: int | None = None

    @property
    def key(self) -> tuple[str, ...]:
        """The key is the same however the ID is spelled, as for S26-0123 and s26_123."""
        return tuple(word.lstrip("0") for word in _words(self.text))


class _Origin(NamedTuple):
    """This is what a slide's path says of its patient."""

    named: _Accession | None  # in the slide's own name
    folder: Path | None  # that seems to be the patient's
    filed: _Accession | None  # by that folder, where the slide depends on it
    inner: tuple[str, ...] = ()  # the folders between that one and the slide


def accession_in(name: str) -> str | None:
    """Give the accession or patient's ID that the name of a file or folder holds, if any."""
    found = _accession(name)
    return found.text if found else None


def case_name_of(paths: Iterable[Path]) -> str:
    """Name the case that these slides make. With no slides the name is empty.

    It is the accession that several share, or their folder's name if their own could be anyone's.
    Failing those, it is the first slide's name.
    """
    if not (paths := list(paths)):
        return ""
    origins = [_origin(path) for path in paths]
    first = origins[0]
    if first.named:
        keys = {origin.named.key for origin in origins if origin.named}
        return first.named.text if len(paths) > 1 and len(keys) == 1 else _slide_name(paths[0])
    if first.folder and first.filed:
        beside = [origin.inner for origin in origins if origin.folder == first.folder]
        shared = [names[0] for names in zip(*beside, strict=False) if len(set(names)) == 1]
        # In "Monday/A", nothing says whether A is a block or a patient, so the name has both.
        is_sure = first.filed.scheme is not None
        telling = [name for name in shared if not (_is_plain(name) if is_sure else _is_kind(name))]
        if not is_sure:  # Nor whether "melanoma/001.svs" shares its patient with "002.svs".
            telling.append(_slide_name(paths[0]))
        return _storable("-".join([first.folder.name, *telling]))
    named = [origin.named for origin in origins if origin.named]
    if len({accession.key for accession in named}) == 1 and _is_plain(_stem(paths[0].name)):
        return named[0].text
    return _slide_name(paths[0])


def default_case_id(paths: Sequence[Path]) -> str:
    """Name a case for programs, which rely on its being the first slide's name.

    Only a name such as A1 gives way, and only to the accession of its folder.
    """
    origin = _origin(paths[0])
    is_filed = origin.named is None and origin.filed and origin.filed.scheme is not None
    is_plain = _is_plain(_stem(paths[0].name))
    return case_name_of(paths) if is_filed and is_plain else _slide_name(paths[0])


def mixed_accessions(paths: Iterable[Path]) -> str | None:
    """Warn in a sentence if the slides of one case seem to come from different accessions."""
    origins = {path: _origin(path) for path in paths}
    slide_of: dict[tuple[str, ...], tuple[_Accession, Path]] = {}
    for path, origin in origins.items():
        accession = origin.named or origin.filed
        if accession and (origin.named or not _is_explained(origin, origins.values())):
            slide_of.setdefault(accession.key, (accession, path))
    if len(slide_of) < 2:
        return None
    listed = [f"{accession.text} ({path.name})" for accession, path in slide_of.values()]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = [f"{len(listed) - _MOST_LISTED} more"]
    return _storable(f"{_MIXED}: {', '.join(listed[:-1])} and {listed[-1]}.")


def warns_of_mixture(warning: str) -> bool:
    """Tell the warning of mixed accessions from a case's other warnings."""
    return warning.startswith(_MIXED)


def without_accessions(warning: str) -> str:
    """Take the names out of the warning of mixed accessions. Any other text stays as it is."""
    return f"{_MIXED}." if warns_of_mixture(warning) else warning


def _is_explained(origin: _Origin, others: Iterable[_Origin]) -> bool:
    """Tell whether a slide's folder is only another name for the patient of another slide."""
    if origin.folder is None or origin.filed is None:
        return False
    for other in others:
        if other.folder == origin.folder:
            if other.named and other.named.scheme != origin.filed.scheme:
                return True
        elif origin.filed.scheme is None and other.folder in origin.folder.parents:
            return True
    return False


def _origin(path: Path) -> _Origin:
    path = _series_folder(path) or path
    folder, name = os.path.split(os.path.abspath(path))  # noqa: PTH100 (Resolving reads the disk.)
    stem, origin = _stem(name), _origin_by_folder(folder)
    # Tools name the folders of their features after encoders and settings.
    depends_on_folder = _is_plain(stem) and not is_feature_file(path)
    is_filed = depends_on_folder or (origin.filed and origin.filed.scheme is not None)
    return origin._replace(named=_accession(stem), filed=origin.filed if is_filed else None)


@lru_cache(maxsize=4096)
def _origin_by_folder(absolute: str) -> _Origin:
    """Find the patient's folder at or above a slide's, past those of blocks and stains."""
    own = Path(absolute)
    for folder in _upwards(own):
        if filed := _accession(folder.name):
            return _Origin(None, folder, filed, own.parts[len(folder.parts) :])
    for folder in _upwards(own):
        if _is_storage(folder):
            break
        if folder.name.isdigit() or not _is_plain(folder.name):
            return _Origin(None, folder, _Accession(folder.name), own.parts[len(folder.parts) :])
    return _Origin(None, None, None)


def _upwards(folder: Path) -> Iterator[Path]:
    for _ in range(_DEPTH):
        yield folder
        folder = folder.parent


@lru_cache(maxsize=4096)
def _accession(name: str) -> _Accession | None:
    unstamped = _STAMP.sub("/", name)
    for scheme, pattern in enumerate(_SCHEMES):
        if match := pattern.search(unstamped):
            return _Accession(match[0], scheme)
    return None


def _words(name: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"h&e|[^\W\d_]+|\d+", folded(name)))


@lru_cache(maxsize=4096)
def _is_plain(name: str) -> bool:
    """Tell a name that any patient's slide could have, such as A1, HE or B2-L3."""
    if re.fullmatch(r"(?i)[0-9a-f-]{24,}", name):  # A hash or a UUID is one slide's alone.
        return False
    if re.fullmatch(r"(?i)(img|dsc|image|scan|slide|i)[-_ ]?\d+", name):
        return True
    words = _words(_STAMP.sub("/", name))
    return all(_PLAIN_WORD.fullmatch(word.lstrip("0") or "0") for word in words)


def _is_kind(name: str) -> bool:
    """Tell the folder of a stain or a part, such as IHC or Block A, from a bare A or B2."""
    return _is_plain(name) and not re.fullmatch(r"(?i)[a-z]\d*", name)


def _is_storage(folder: Path) -> bool:
    """Tell a folder that can hold anyone's slides, such as "slides", "Desktop" or a day's."""
    if folder.parent.name.lower() in ("home", "users", "volumes") or str(folder) == "/root":
        return True
    if re.fullmatch(r"tmp[a-z0-9_]{8}|tmp\.\w+|(19|20)\d\d([-_]\d\d)?", folder.name):
        return True
    if re.fullmatch(r"\d+(\.\d+){5,}|(?i:dicom|dcm)", folder.name) or folder.name.isdigit():
        return bool(re.fullmatch(r"\d{8}", folder.name) and _STAMP.fullmatch(folder.name))
    words = [word for word in _words(_STAMP.sub("/", folder.name)) if not word.isdigit()]
    is_dated_or_root = not words and not re.search(r"\w", _STAMP.sub("", folder.name))
    stores = [word for word in words if _STORAGE_WORD.fullmatch(word)]
    rest = (word for word in words if word not in stores)
    return is_dated_or_root or bool(stores and all(map(_is_filler, rest)))


def _is_filler(word: str) -> bool:
    return len(word) > 1 and bool(_PLAIN_WORD.fullmatch(word))


def _series_folder(path: Path) -> Path | None:
    """Give the folder that names a DICOM slide, whose own files are mostly just numbered."""
    if path.suffix.lower() != ".dcm" or not _is_plain(_stem(path.name)):
        return None
    folder = path.absolute().parent
    return None if _is_storage(folder) else folder


def _stem(name: str) -> str:
    return re.sub(r"(\.ome)?\.[A-Za-z]\w{1,5}$", "", name)


def _slide_name(path: Path) -> str:
    return distinct_names([_series_folder(path) or path])[0]


def _storable(text: str) -> str:
    """Replace what is not valid Unicode in a file's name, which could not be written to JSON."""
    return text.encode(errors="replace").decode()
