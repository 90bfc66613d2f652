"""Extract many slides into a folder of feature files, carrying on past a bad one."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path

from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.models.device import choose_compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.features.extraction import Extraction
from napari_moozy.pipeline.loading import encoder_and_cutting
from napari_moozy.pipeline.plan import open_with_mpp, plan_slide
from napari_moozy.pipeline.registry import with_absolute_paths
from napari_moozy.records import PATCH_METHOD, Progress
from napari_moozy.slide_files import SLIDE_SUFFIXES, distinct_slides, slides_below
from napari_moozy.slide_names import distinct_names, stem_of
from napari_moozy.store.destination import is_case_folder
from napari_moozy.store.features import (
    extraction_of,
    features_made_with,
    is_cut_the_old_way,
    write_features,
)
from napari_moozy.store.files.atomic import once_released, writing_to
from napari_moozy.store.files.lease import leased
from napari_moozy.store.files.watch import Watch
from napari_moozy.store.files.writable import require_writable
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.tables.mpp import MppChoices, PixelSizes

_WAIT_FOR_NAME_S = 60
_ALL = slice(None)


@dataclass(frozen=True)
class Extracted:
    """This says where one slide's features were written, and what they are."""

    slide: Path
    file: Path
    patches: int
    encoder: str
    warnings: tuple[str, ...]


def slides_in(inputs: Sequence[Path]) -> list[Path]:
    """List the files given, and the slides below each folder given, once each."""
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
    share: slice = _ALL,
) -> Iterator[tuple[Path, Extracted | MoozyError]]:
    """Yield each slide with its outcome. What would fail them all is raised.

    ``share`` picks this process's part, where several divide the same slides.
    """
    require_writable(folder)
    if is_case_folder(folder):
        raise MoozyError(f"{folder} holds a saved case. Choose another folder for the features.")
    sizes = MppChoices(mpp, slides)
    options = with_absolute_paths(options)
    is_here = workers == Workers()
    _encoder.cache_clear()
    encoder, _ = _encoder(options)
    if workers.scheduler is None:
        choose_compute(options.device, options.precision)
    if any(map(os.path.exists, slides)):
        prepare = encoder.network if is_here else encoder.identity
        prepare(progress)
    twins = Counter(stem_of(path).casefold() for path in slides)
    folder = folder if is_here else folder.absolute()  # Workers start in other folders.
    jobs = []
    for name, path in zip(distinct_names(slides), slides, strict=True):
        slide = path if is_here else path.absolute()
        given = sizes.of([path])
        if str(path) in given:
            given[str(slide)] = given.pop(str(path))
        jobs.append(_Job(slide, name, twins[stem_of(path).casefold()], given, folder, options))
    as_given = {job.slide: path for job, path in zip(jobs, slides, strict=True)}
    for done, (job, outcome) in enumerate(workers.run(_extract, jobs[share], progress), start=1):
        progress("Slides", done, len(jobs[share]))
        yield as_given[job.slide], outcome


_encoder = lru_cache(maxsize=1)(encoder_and_cutting)  # once a process, not once a slide


def _extract(job: _Job, progress: Progress) -> Extracted:
    options, (encoder, cutting) = job.options, _encoder(job.options)
    watch = Watch(job.slide)
    slide = open_with_mpp(job.slide, MppChoices(job.mpp, [job.slide]))
    content = fingerprint(slide.path, progress)
    extraction = (content, encoder.name, cutting.magnification)
    file = _file_for(job, extraction)
    compute = choose_compute(options.device, options.precision)
    weights = encoder.identity(progress).sha256
    settings = f"{slide.mpp} {cutting} {compute.precision} {weights} {PATCH_METHOD}"
    replaced: tuple[str, ...] = ()
    if (features := features_made_with(file, settings, encoder.name)) is None:
        plan = plan_slide(slide, watch, cutting, progress)
        (features,) = Extraction([plan], encoder, compute, progress).finish()
        with _sole_writer(job):  # Another job may have taken the name in the meantime.
            file = _file_for(job, extraction)
            replaced = _set_aside(file) if is_cut_the_old_way(file) else ()
            write_features(file, features, content, settings)
    return Extracted(
        job.slide, file, len(features.grid), encoder.name, (*features.warnings, *replaced)
    )


@contextmanager
def _sole_writer(job: _Job) -> Iterator[None]:
    """Keep out other jobs with a slide of this name. A lease, unlike a lock, leaves no file."""
    name = zlib.crc32(os.fsencode(stem_of(job.slide).casefold()))
    with writing_to(job.folder):
        job.folder.mkdir(parents=True, exist_ok=True)
        with leased(job.folder / f".moozy-{name:x}.lease", _WAIT_FOR_NAME_S) as hold:
            if hold is None:
                raise MoozyError(f"Another program is saving {job.name}.h5. Try again later.")
            yield


def _set_aside(file: Path) -> tuple[str]:
    """Keep features that cannot be made again, under an ending that no command picks up."""
    names = (file.with_name(f"{file.name}{'.old' * times}") for times in count(1))
    kept = next(name for name in names if not name.exists())
    with writing_to(file):
        once_released(lambda: file.rename(kept))
    return (f"Its earlier features were cut in an older way. They are kept as {kept.name}.",)


def _file_for(job: _Job, extraction: object) -> Path:
    """Choose a slide's file. Slides of one stem keep theirs, however the others come and go."""
    names = [job.name]
    if job.twins > 1:
        stem = stem_of(job.slide)
        names += [stem, *(f"{stem}-{number}" for number in range(2, job.twins + 1))]
    files = [job.folder / f"{name}.h5" for name in names]
    earlier = (file for file in files if file.exists() and extraction_of(file) == extraction)
    if chosen := next(earlier, None) or next((file for file in files if not file.exists()), None):
        return chosen
    raise MoozyError(
        f"{files[0]} already exists, and is not of {job.slide} with these settings. Move it, or "
        "choose another folder."
    )
