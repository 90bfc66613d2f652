"""Extract many slides into a folder of feature files, carrying on past a bad one."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.models.device import choose_compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.extraction import Extraction
from napari_moozy.pipeline.loading import patch_encoder_for
from napari_moozy.pipeline.plan import open_with_mpp, plan_slide
from napari_moozy.pipeline.registry import with_absolute_paths
from napari_moozy.records import Progress
from napari_moozy.slide_files import SLIDE_SUFFIXES, distinct_slides, slides_below
from napari_moozy.slide_names import distinct_names, stem_of
from napari_moozy.store.destination import is_case_folder
from napari_moozy.store.features import extraction_of, features_made_with, write_features
from napari_moozy.store.files.atomic import require_writable
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.tables.mpp import MppChoices, PixelSizes


@dataclass(frozen=True)
class Extracted:
    slide: Path
    file: Path
    patches: int
    encoder: str
    warnings: tuple[str, ...]


def slides_in(inputs: Sequence[Path]) -> list[Path]:
    """The files given, and the slides below each folder given, once each."""
    slides: list[Path] = []
    for given in inputs:
        found = [given]
        if given.is_dir():  # Pictures that lie among scans are previews and labels.
            found = sorted(slides_below(given)) or sorted(slides_below(given, pictures=True))
        if not found:
            raise MoozyError(f"{given} holds no slides ({', '.join(SLIDE_SUFFIXES)}). Check it.")
        slides += found
    return distinct_slides(slides)


@dataclass(frozen=True)
class _Job:
    slide: Path
    name: str
    twins: int  # slides with its stem, itself among them
    mpp: dict[str, float]
    folder: Path
    options: AnalysisOptions


def extract_slides(
    slides: Sequence[Path],
    folder: Path,
    options: AnalysisOptions,
    mpp: PixelSizes,
    workers: Workers,
    progress: Progress,
) -> Iterator[Extracted | MoozyError]:
    """Yield each slide's outcome. What would fail them all is raised."""
    require_writable(folder)
    if is_case_folder(folder):
        raise MoozyError(f"{folder} holds a saved case. Choose another folder for the features.")
    sizes, options = MppChoices(mpp, slides), with_absolute_paths(options)
    _encoder.cache_clear()
    encoder = _encoder(options)
    if workers.scheduler is None:
        choose_compute(options.device, options.precision)
    if any(map(os.path.exists, slides)):
        (encoder.network if workers == Workers() else encoder.identity)(progress)
    twins = Counter(stem_of(path).casefold() for path in slides)
    if workers != Workers():
        folder = folder.absolute()
    jobs = []
    for name, path in zip(distinct_names(slides), slides, strict=True):
        own = path if workers == Workers() else path.absolute()
        given = {str(own) if key == str(path) else key: it for key, it in sizes.of([path]).items()}
        jobs.append(_Job(own, name, twins[stem_of(path).casefold()], given, folder, options))
    for done, (_, outcome) in enumerate(workers.run(_extract, jobs, progress), start=1):
        progress("Slides", done, len(jobs))
        yield outcome


_encoder = lru_cache(maxsize=1)(patch_encoder_for)  # once a process, not once a slide


def _extract(job: _Job, progress: Progress) -> Extracted:
    options, encoder = job.options, _encoder(job.options)
    slide = open_with_mpp(job.slide, MppChoices(job.mpp, [job.slide]))
    content = fingerprint(slide.path, progress)
    extraction = (content, encoder.name, options.magnification)
    file = _file_for(job.slide, job.name, extraction, job.folder, job.twins)
    compute = choose_compute(options.device, options.precision)
    weights = encoder.identity(progress).sha256
    settings = f"{slide.mpp} {options.tissue_sensitivity} {compute.precision} {weights}"
    if (features := features_made_with(file, settings, encoder.name)) is None:
        plan = plan_slide(slide, options, progress)
        (features,) = Extraction([plan], encoder, compute, progress).finish()
        write_features(file, features, content, settings)
    return Extracted(job.slide, file, len(features.grid), encoder.name, features.warnings)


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
