"""Find the feature files that a run trains on, and check them all before its first update."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.records import PATCH_METHOD, Progress, TrainedScale
from napari_moozy.slide_files import FEATURE_SUFFIXES
from napari_moozy.store.encoder_names import LUNIT, UNNAMED
from napari_moozy.store.features import encoders_in, open_features
from napari_moozy.tables.wording import Say

_MAX_CELLS = 2**24
_LUNIT_WIDTH = 384
_UNNAMED = "an unnamed encoder"


@dataclass(frozen=True)
class FeatureFile:
    """This is what a run remembers of a feature file, without its features."""

    path: Path
    patches: int
    level0_side: int
    magnification: float | None
    slide_fingerprint: str | None
    first_row_crc: int
    checksums: tuple[str, ...] = ()  # by which a model that saw its labels knows it again

    @property
    def description(self) -> tuple[str, int, int]:
        """This identifies the file without its folder, so that a corpus can move."""
        return self.path.name, self.patches, self.first_row_crc


@dataclass(frozen=True)
class Corpus:
    """A corpus is feature files of one width, from one patch encoder."""

    files: tuple[FeatureFile, ...]
    encoder: str
    width: int
    scale: TrainedScale  # as the files state it
    folders: tuple[Path, ...]  # that the files were found below


def read_corpus(
    folders: Sequence[str], encoder: str, check_values: bool, say: Say, progress: Progress
) -> Corpus:
    """Check some files, or those below folders. An empty ``encoder`` is the one that they name.

    ``check_values`` reads every feature, and not only each file's first row.
    """
    paths = _find(folders)
    encoder = encoder or _common_encoder(paths)
    files: list[FeatureFile] = []
    widths: dict[int, Path] = {}
    checksums: dict[str, Path] = {}
    methods: dict[int, Path] = {}
    sizes: Counter[int] = Counter()
    unnamed, sampled, foreign = [], [], None
    for path in paths:
        progress("Checking the feature files", len(files), len(paths))
        with open_features(path, encoder or _UNNAMED) as file:
            grid = file.grid
            values = file.read(None if check_values else np.arange(1))
            known_by = file.checksums()
        if np.prod(np.ptp(grid.level0_xy, axis=0) / grid.level0_side + 1) > _MAX_CELLS:
            raise MoozyError(f"{path} has patches too far apart for one slide. Check its coords.")
        scale = grid.level0_side, grid.target_magnification
        first_row_crc = zlib.crc32(values[0].tobytes())
        files.append(
            FeatureFile(path, len(grid), *scale, file.slide_fingerprint, first_row_crc, known_by)
        )
        if grid.patch_size:
            sizes[grid.patch_size] += 1
        if file.patch_method:
            methods.setdefault(file.patch_method, path)
        else:
            foreign = path
        if file.passed_over_xy is not None:
            sampled.append(path)
        widths.setdefault(file.width, path)
        if file.encoder is None:
            unnamed.append(path)
        elif file.encoder.sha256:
            checksums.setdefault(file.encoder.sha256, path)
        for kinds, differ in ((widths, "in width"), (checksums, "in their encoder's weights")):
            if len(kinds) > 1:
                raise MoozyError(
                    f"The features of {' and '.join(map(str, kinds.values()))} differ {differ}. "
                    "Train on features from one patch encoder."
                )
    if len(methods) > 1:
        raise MoozyError(
            f"The patches of {methods[min(methods)]} were cut by an earlier napari-moozy, in "
            f"another way than those of {methods[max(methods)]}. Run 'napari-moozy extract' on the "
            "older slides again."
        )
    if foreign and min(methods, default=PATCH_METHOD) < PATCH_METHOD:
        older = methods[min(methods)]
        say(f"{older} was cut by an earlier napari-moozy, and {foreign} by another tool.")
    (width,) = widths
    encoder = encoder or (LUNIT if width == _LUNIT_WIDTH else f"{UNNAMED}{width}")
    if unnamed:
        say(f"{len(unnamed)} files, such as {unnamed[0]}, name no encoder; taken as {encoder}.")
    if sampled:
        say(f"{len(sampled)} files, such as {sampled[0]}, hold only a sample of their slides.")
    powers = Counter(file.magnification for file in files if file.magnification)
    commonest_size = max(sizes, key=sizes.__getitem__, default=None)
    trained = TrainedScale(commonest_size, tuple(power for power, _ in powers.most_common()))
    return Corpus(tuple(files), encoder, width, trained, tuple(map(Path, folders)))


def _find(folders: Sequence[str]) -> list[Path]:
    if not folders:
        raise MoozyError("No features were given. Add --features DIR, from 'napari-moozy extract'.")
    paths: dict[Path, Path] = {}
    for folder in map(Path, folders):
        if folder.is_file() and folder.suffix.lower() in FEATURE_SUFFIXES:
            paths.setdefault(folder.resolve(), folder)
            continue
        if not folder.is_dir():
            raise MoozyError(f"{folder} is not a folder. Give --features a folder of .h5 files.")
        found = [path for path in folder.rglob("[!.]*") if path.suffix.lower() in FEATURE_SUFFIXES]
        if not found:
            raise MoozyError(
                f"{folder} holds no .h5 files. To train from slides and a spreadsheet, "
                "use 'moozy-train fit', or the Train panel's first tab."
            )
        for path in sorted(found):
            paths.setdefault(path.resolve(), path)
    return sorted(paths.values())


def _common_encoder(paths: Sequence[Path]) -> str:
    """Name the encoder that all files with a name share; Lunit, if they share several."""
    common: set[str] = set()
    first = None
    for path in paths:
        if not (names := set(encoders_in(path))):
            continue
        if first is not None and not common & names:
            raise MoozyError(
                f"{path} holds features from {', '.join(sorted(names))}, but {first} holds those "
                f"of {', '.join(sorted(common))}. Train on features from one patch encoder."
            )
        common = common & names if first else names
        first = first or path
    if len(common) > 1 and LUNIT not in common:
        raise MoozyError(
            f"{first} holds features from {', '.join(sorted(common))}. Choose one with "
            "--set data.patch_encoder=NAME."
        )
    return LUNIT if LUNIT in common else next(iter(common), "")
