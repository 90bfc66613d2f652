"""Extract many slides into a folder of feature files, carrying on past a bad one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_moozy.encoding.device import Compute
from napari_moozy.encoding.extraction import extract_features
from napari_moozy.encoding.inputs import Patching, plan_slide
from napari_moozy.encoding.patch_encoder import PatchEncoder
from napari_moozy.encoding.pixel_sizes import MppChoices, PixelSizes
from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.slide_files import SLIDE_SUFFIXES, distinct_slides, slides_below
from napari_moozy.store.atomic import require_writable
from napari_moozy.store.destination import is_case_folder
from napari_moozy.store.features import extraction_of, write_features
from napari_moozy.store.names import distinct_names, stem_of


@dataclass(frozen=True)
class Extracted:
    slide: Path
    file: Path
    patches: int
    warnings: tuple[str, ...]


def slides_in(inputs: Sequence[Path]) -> list[Path]:
    """The files given, and the slides below each folder given, once each."""
    slides: list[Path] = []
    for given in inputs:
        found = [given]
        if given.is_dir():  # Pictures that lie among scans are previews and labels.
            found = list(slides_below(given)) or list(slides_below(given, pictures=True))
        if not found:
            raise MoozyError(f"{given} holds no slides ({', '.join(SLIDE_SUFFIXES)}). Check it.")
        slides += found
    return distinct_slides(slides)


def extract_slides(
    slides: Sequence[Path],
    folder: Path,
    encoder: PatchEncoder,
    mpp: PixelSizes,
    patching: Patching,
    compute: Compute,
    progress: Progress,
) -> Iterator[Extracted | MoozyError]:
    """Yield each slide's outcome. What would fail them all is raised."""
    require_writable(folder)
    if is_case_folder(folder):
        raise MoozyError(f"{folder} holds a saved case. Choose another folder for the features.")
    sizes = MppChoices(mpp, slides)
    twins = Counter(stem_of(path).casefold() for path in slides)
    for name, path in zip(distinct_names(slides), slides, strict=True):
        try:
            plan = plan_slide(sizes.open(path), patching, progress)
            extraction = (plan.source.fingerprint, encoder.name, patching.magnification)
            file = _file_for(path, name, extraction, folder, twins[stem_of(path).casefold()])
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
    numbered = [folder / f"{stem_of(slide)}-{number}.h5" for number in range(2, twins + 1)]
    choices = [file, folder / f"{stem_of(slide)}.h5", *numbered] if twins > 1 else [file]
    own = (each for each in choices if each.exists() and extraction_of(each) == extraction)
    if chosen := next(own, None) or next((each for each in choices if not each.exists()), None):
        return chosen
    raise MoozyError(
        f"{file} already exists, and is not of {slide} with these settings. Move it, or choose "
        "another folder."
    )
