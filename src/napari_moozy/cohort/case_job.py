"""Analyse one case of a cohort, as a job that any worker with the same disks can do."""

import io
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import NewerFormatError
from napari_moozy.options import LESS_EXACT, AnalysisOptions
from napari_moozy.pipeline.analyze import analyze_case
from napari_moozy.pipeline.loading import Model, load_model
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.records import Progress, TrainedScale, patch_regions
from napari_moozy.slides.pixel_size import GIVEN
from napari_moozy.slides.slide import open_slide
from napari_moozy.store.case import CaseResult, load_case
from napari_moozy.store.checksums import RESTORE
from napari_moozy.store.cohort import CaseSummary, Method
from napari_moozy.store.destination import check_folder, earlier_case, require_same_patient
from napari_moozy.store.files.hdf5 import skipping_bad_file
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.manifest import EMBEDDING_FILE, MANIFEST, Manifest, thumbnail_name
from napari_moozy.store.reviews.file import REVIEW_FILE, read_review, saved_edits
from napari_moozy.store.reviews.review import Review
from napari_moozy.tables.mpp import ANY_UNKNOWN
from napari_moozy.tables.wording import listed

_THUMBNAIL_SIDE = 160


@dataclass(frozen=True)
class CaseJob:
    """A job says which files make a case, how to analyse them, and the case's own ``folder``."""

    case_id: str
    files: tuple[Path, ...]
    mpp: dict[str, float]
    folder: Path
    options: AnalysisOptions
    method: Method
    patches: dict[str, Path] = field(default_factory=dict)  # another tool's, by the slide's path
    scale: TrainedScale = field(default_factory=TrainedScale)  # the model's, or its files'
    listed_embedding: bytes | None = None  # the one that the cohort has kept of this case


@lru_cache(maxsize=1)
def _loaded(name: str, patch_encoder: str | None, method: Method, scale: TrainedScale) -> Model:
    """Load the model once a process, not once a case."""
    model = load_model(name)
    if model.identity.sha256 != method.model.sha256:
        raise MoozyError(f"The model {name} has other weights here than where the run began.")
    if not model.takes_any_features:
        return model.fed_by(patch_encoder)
    # Every case is held to the kind of features that the cohort was found to have.
    named = PatchEncoder.named(patch_encoder) if patch_encoder else None
    return model.settled(named or PatchEncoder(method.patch_encoder), scale)


def forget_model() -> None:
    """Let go of the model after a run. By the next, its encoder's files may be other ones."""
    _loaded.cache_clear()


def run_case(job: CaseJob, progress: Progress) -> CaseSummary:
    """Analyse and save a case, unless its folder already holds that result, and summarise it."""
    earlier, why_redone = _whole_earlier_result(job)
    if earlier and _is_done(earlier, job, progress):
        return replace(CaseSummary.of(earlier), case_id=job.case_id)
    manifest = check_folder(job.folder)
    if manifest:
        _require_own_folder(job, manifest, progress)
    if (job.folder / REVIEW_FILE).exists():
        require_same_patient(job.folder, [fingerprint(path, progress) for path in job.files])
    model = _loaded(job.options.model, job.options.patch_encoder, job.method, job.scale)
    keywords = model.keywords(job.options)
    used = [area for slide in manifest.slides for area in slide.annotations] if manifest else []
    drawn = [*patch_regions(used), *saved_edits(job.folder)]
    result = analyze_case(
        job.files,
        case_id=job.case_id,
        mpp=job.mpp,
        patches=job.patches,
        drawn=drawn,
        progress=progress,
        **keywords,
    )
    is_as_wide = earlier and earlier.embedding.shape == result.embedding.shape
    if earlier and is_as_wide and np.allclose(earlier.embedding, result.embedding, atol=1e-4):
        of_probes = (prediction for prediction in earlier.predictions if prediction.basis)
        result = replace(result, predictions=(*result.predictions, *of_probes))
    replace(result, pictures=_thumbnails(result)).save(job.folder, over_any_case=True)
    contents = {slide.source.fingerprint for slide in result.slides}
    marks = (read_review(job.folder) or Review()).marks
    if strays := sum(mark.slide not in contents for mark in marks):
        why_redone += (
            f" {strays:,} of its notes or verdicts are on slides that it no longer has. They stay "
            f"in {REVIEW_FILE}, and show again if those slides come back."
        )
    return replace(CaseSummary.of(result), why_redone=why_redone.strip())


def _require_own_folder(job: CaseJob, saved: Manifest, progress: Progress) -> None:
    """Refuse to save over a case of another name and other slides, whose notes are its own."""
    if saved.case_id.casefold() == job.case_id.casefold():
        return
    contents = {fingerprint(path, progress) for path in job.files}
    if contents.isdisjoint(slide.fingerprint for slide in saved.slides):
        raise MoozyError(
            f"{job.folder} holds the case {saved.case_id}. Give that folder its own name back, or "
            "move it away, and try again."
        )


def _whole_earlier_result(job: CaseJob) -> tuple[CaseResult | None, str]:
    """Read the case's saved result, or say why one with a lost or changed file is redone."""
    try:
        manifest = earlier_case(job.folder)
    except MoozyError as error:
        if isinstance(error, NewerFormatError) or isinstance(error.__cause__, OSError):
            raise
        raise MoozyError(
            f"{job.folder} has no {MANIFEST} that can be read. Restore it, or move that folder "
            f"away, try again, and copy any {REVIEW_FILE} back."
        ) from None
    if manifest is None:
        return None, ""
    made_by = Method.of(manifest.provenance)
    if (difference := made_by.difference(job.method)) and not made_by.is_completed_by(job.method):
        raise MoozyError(
            f"{job.folder} was analysed with {difference} as the cohort is. Move that folder "
            "away, and try again."
        )
    try:
        earlier = load_case(job.folder)
        # A case of the first release has no checksums, but its cohort has kept its embedding.
        is_changed = job.listed_embedding not in (None, earlier.embedding.tobytes())
        if is_changed and EMBEDDING_FILE not in manifest.checksums:
            raise MoozyError(f"{job.folder / EMBEDDING_FILE} is not the one that the cohort has.")
        return earlier, ""
    except MoozyError as error:
        with skipping_bad_file():  # One that may be good is not replaced.
            raise
        why = str(error).removesuffix(RESTORE).strip()
    if tasks := [prediction.task for prediction in manifest.predictions if prediction.basis]:
        why += f" Its probes' predictions ({listed(tasks)}) are not kept: apply those again."
    return None, why


def _is_done(earlier: CaseResult, job: CaseJob, progress: Progress) -> bool:
    """Tell whether a saved result is of these files' contents, and as good as the job asks."""
    by_content = {slide.source.fingerprint: slide for slide in earlier.slides}
    contents = {str(path): fingerprint(path, progress) for path in job.files}
    if sorted(contents.values()) != sorted(slide.source.fingerprint for slide in earlier.slides):
        return False
    for path, content in contents.items():
        slide = by_content[content]
        patches = job.patches.get(path)
        if slide.source.patches_fingerprint != (patches and fingerprint(patches, progress)):
            return False
        fallback = job.mpp.get(ANY_UNKNOWN) if slide.source.mpp_source == GIVEN else None
        if job.mpp.get(path, fallback) not in (None, slide.features.grid.mpp):
            return False
    settings = earlier.provenance.settings
    is_as_sensitive = settings.tissue_sensitivity == job.options.tissue_sensitivity
    is_exact_enough = settings.precision not in LESS_EXACT or job.options.precision in LESS_EXACT
    if settings.budget != job.options.budget:
        return False
    return is_as_sensitive and is_exact_enough and settings.heatmaps >= job.options.heatmaps


def _thumbnails(result: CaseResult) -> dict[str, bytes]:
    pictures = {}
    for slide in (slide for slide in result.slides if slide.source.kind == "slide"):
        image = Image.fromarray(open_slide(slide.source.path).thumbnail(_THUMBNAIL_SIDE))
        buffer = io.BytesIO()
        image.save(buffer, "PNG")
        pictures[thumbnail_name(slide.name)] = buffer.getvalue()
    return pictures
