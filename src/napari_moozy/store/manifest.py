"""Read and write ``case.moozy``, the JSON file that says what a case folder holds."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from napari_moozy.records import (
    FEATURES,
    TOKENS,
    Annotation,
    LastDoubling,
    Prediction,
    Provenance,
    SlideResult,
    Source,
)
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.transaction import current

MANIFEST = "case.moozy"
EMBEDDING_FILE = "embedding.h5"
PROJECTION_FILES = {FEATURES: "projection.h5", TOKENS: "projection-tokens.h5"}
HDF5_PATTERNS = (EMBEDDING_FILE, *PROJECTION_FILES.values(), "slides/[!.]*.h5")

# The provenance names both beside its settings.
_UNSTORED: dict[str, Any] = {"provenance": {"settings": {"model", "patch_encoder"}}}

# Names become paths that are read, replaced and removed, so none may leave the case folder.
FileName = Annotated[str, StringConstraints(pattern=r"^[^/\\\x00]+$")]


def slide_file(name: str) -> str:
    """Give the path of a slide's features and maps, within the case folder."""
    return f"slides/{name}.h5"


def picture_file(name: str) -> str:
    """Give the path of a picture, within the case folder."""
    return f"pictures/{name}.png"


def thumbnail_name(slide: str) -> str:
    """Name the picture that is a slide's thumbnail."""
    return f"{slide}.thumbnail"


def _relative(path: Path | None, folder: Path) -> str | None:
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix() if path else None
    except ValueError:  # On Windows, no relative path leads to another drive.
        return None


def _known_paths(relative: str | None, absolute: str, folder: Path) -> list[Path]:
    near = [] if relative is None else [folder.resolve() / relative]
    return [Path(os.path.normpath(path)) for path in (*near, Path(absolute))]


def _first_existing(paths: list[Path]) -> Path:
    return next(filter(os.path.exists, paths), paths[-1])


class SlideEntry(BaseModel):
    """An entry says where one slide of a case came from, and how to know it again."""

    name: FileName
    kind: Literal["slide", "features"]
    relative_path: str | None
    absolute_path: str
    fingerprint: str
    size_bytes: int
    mpp: float | None
    mpp_source: str | None
    patches: int
    warnings: list[str]
    annotations: list[Annotation] = Field([], alias="regions")
    has_coordinates: bool = True
    patches_file: str | None = None
    patches_relative_path: str | None = None
    patches_fingerprint: str | None = None

    @classmethod
    def of(cls, slide: SlideResult, folder: Path) -> "SlideEntry":
        """Describe a slide for a case that is saved in ``folder``."""
        source = slide.source
        return cls(
            name=slide.name,
            kind=source.kind,
            relative_path=_relative(source.path, folder),
            absolute_path=str(source.path),
            fingerprint=source.fingerprint,
            size_bytes=source.size_bytes,
            mpp=slide.features.grid.mpp,
            mpp_source=source.mpp_source,
            patches=len(slide.features.grid),
            warnings=list(slide.features.warnings),
            regions=list(slide.annotations),
            has_coordinates=slide.features.grid.has_coordinates,
            patches_file=None if source.patches_file is None else str(source.patches_file),
            patches_relative_path=_relative(source.patches_file, folder),
            patches_fingerprint=source.patches_fingerprint,
        )

    def known_paths(self, folder: Path) -> list[Path]:
        """List where the file may be: by its relative path, then by its absolute path."""
        return _known_paths(self.relative_path, self.absolute_path, folder)

    def source(self, folder: Path) -> Source:
        """Give the slide's source, at the first known path that exists."""
        path, patches = _first_existing(self.known_paths(folder)), None
        if self.patches_file:
            patches = _first_existing(
                _known_paths(self.patches_relative_path, self.patches_file, folder)
            )
        facts = self.kind, self.fingerprint, self.size_bytes, self.mpp_source
        return Source(path, *facts, patches, self.patches_fingerprint)


class Manifest(BaseModel):
    """This is the whole of ``case.moozy``."""

    format_version: int = 1
    case_id: str
    default_id: str | None = None  # the name that its files gave it, if nobody chose one
    slides: list[SlideEntry] = Field(min_length=1)
    provenance: Provenance
    warnings: list[str]
    predictions: list[Prediction]
    is_sampled: bool = False
    last_doubling: LastDoubling | None = None
    has_projection: bool
    has_token_projection: bool = False
    pictures: list[FileName]
    maps: list[str] | None = None  # their names in order; version 1 has only the usual ones
    checksums: dict[str, dict[str, str]] = {}  # by HDF5 file and array; version 1 has none

    @property
    def projections(self) -> list[str]:
        """These name what the stored projections are of: features, tokens or both."""
        held = {FEATURES: self.has_projection, TOKENS: self.has_token_projection}
        return [source for source, is_held in held.items() if is_held]

    def files(self) -> list[str]:
        """List every file of the result. The review is not among them, and outlasts it."""
        return [MANIFEST, *self.hdf5_files(), *(picture_file(name) for name in self.pictures)]

    def hdf5_files(self) -> list[str]:
        """List the files that hold the result's numbers."""
        return [
            EMBEDDING_FILE,
            *(PROJECTION_FILES[source] for source in self.projections),
            *(slide_file(slide.name) for slide in self.slides),
        ]

    def to_bytes(self) -> bytes:
        """Give the file's contents."""
        stored = self.model_dump(by_alias=True, exclude=_UNSTORED)
        return json.dumps(stored, indent=2).encode() + b"\n"


def read_manifest(folder: Path) -> Manifest:
    """Read a case folder's ``case.moozy``."""
    fix = "Restore it from a backup, or analyse the case into a new folder."
    return read_json(current(folder, MANIFEST), "case", Manifest.model_validate, fix)
