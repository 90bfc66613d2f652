"""Extract many slides into a folder of feature files, carrying on past a bad one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_moozy.encoding.device import Compute
from napari_moozy.encoding.extraction import extract_features
from napari_moozy.encoding.inputs import MppChoices, PixelSizes, plan_slide, require_magnification
from napari_moozy.encoding.patch_encoder import PatchEncoder
from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.slides.slide import SLIDE_SUFFIXES
from napari_moozy.store.atomic import require_writable
from napari_moozy.store.destination import is_case_folder
from napari_moozy.store.features import extraction_of, write_features
from napari_moozy.store.names import distinct_names


@dataclass(frozen=True)
class Extracted:
    slide: Path
    file: Path
    patches: int
    warnings: tuple[str, ...]


def slides_in(inputs: Sequence[Path]) -> list[Path]:
    """The files given, and the slides below each folder given, once each."""
    slides: dict[Path, Path] = {}
    for given in inputs:
        found = sorted(filter(_is_slide, given.rglob("*"))) if given.is_dir() else [given]
        if not found:
            raise MoozyError(f"{given} holds no slides ({', '.join(SLIDE_SUFFIXES)}). Check it.")
        slides.update({path.resolve(): path for path in found})
    return list(slides.values())


def extract_slides(
    slides: Sequence[Path],
    folder: Path,
    encoder: PatchEncoder,
    mpp: PixelSizes,
    magnification: int,
    compute: Compute,
    progress: Progress,
) -> Iterator[Extracted | MoozyError]:
    """Yield each slide's outcome. What would fail them all is raised."""
    require_magnification(magnification)
    require_writable(folder)
    if is_case_folder(folder):
        raise MoozyError(f"{folder} holds a saved case. Choose another folder for the features.")
    sizes = MppChoices(mpp, slides)
    twins = Counter(path.stem.casefold() for path in slides)
    for name, path in zip(distinct_names(slides), slides, strict=True):
        try:
            plan = plan_slide(sizes.open(path), magnification, progress)
            extraction = (plan.source.fingerprint, encoder.name, magnification)
            file = _file_for(path, name, extraction, folder, twins[path.stem.casefold()])
        except MoozyError as error:
            yield error
            continue
        encoder.network(progress)
        try:
            features = extract_features(plan, encoder, compute, progress)
            write_features(file, features, plan.source.fingerprint)
        except MoozyError as error:
            yield error
        else:
            yield Extracted(path, file, len(features.grid), features.warnings)


def _file_for(slide: Path, name: str, extraction: object, folder: Path, twins: int) -> Path:
    """Slides with one stem keep the files that they have, however the others come and go."""
    file = folder / f"{name}.h5"
    numbered = [folder / f"{slide.stem}-{number}.h5" for number in range(2, twins + 1)]
    choices = [file, folder / f"{slide.stem}.h5", *numbered] if twins > 1 else [file]
    own = (each for each in choices if each.exists() and extraction_of(each) == extraction)
    if chosen := next(own, None) or next((each for each in choices if not each.exists()), None):
        return chosen
    raise MoozyError(
        f"{file} already exists, and is not of {slide} with these settings. Move it, or choose "
        "another folder."
    )


def _is_slide(path: Path) -> bool:
    # macOS leaves a "._name" file beside each file on a foreign disk.
    return path.suffix.lower() in SLIDE_SUFFIXES and path.is_file() and path.name[0] != "."
