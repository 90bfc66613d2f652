"""The slow things that a case asks for. Each runs in a task and imports its heavy parts there."""

import threading
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from napari_moozy.encoding.inputs import Patching
from napari_moozy.errors import MoozyError
from napari_moozy.records import Maps, Progress, Projection, SlideResult, no_progress
from napari_moozy.store.case import CaseResult
from napari_moozy.store.fingerprint import first_match
from napari_moozy.viewer.entries import Entry, moved_to, restored_entry
from napari_moozy.viewer.process import in_process

# A cancelled analysis saves its patches as it stops, and the next must wait to find them.
_ONE_ANALYSIS = threading.Lock()


def analyse(entries: list[Entry], model: str, patching: Patching, progress: Progress) -> CaseResult:
    given = {str(it.path): it.given_mpp for it in entries if it.given_mpp is not None}
    paths = [entry.path for entry in entries]
    job = partial(_analyse, paths=paths, model=model, mpp=given, **asdict(patching))
    with _ONE_ANALYSIS:
        return in_process(job, progress)


def project(result: CaseResult, progress: Progress) -> CaseResult:
    return replace(result, projection=in_process(partial(_project, result.slides), progress))


def explain(result: CaseResult, model: str, target: str, progress: Progress) -> dict[str, Maps]:
    return in_process(partial(_explain, replace(result, pictures={}), model, target), progress)


def save(result: CaseResult, folder: Path) -> None:
    """It takes no progress callback, so that not even closing the window stops it."""
    from napari_moozy.export.pictures import with_overlay_pictures, with_projection_picture

    result.save(folder)  # The numbers are safe before any picture is drawn.
    with_projection_picture(with_overlay_pictures(result, no_progress)).save(folder)


def relink(slide: SlideResult, path: Path, progress: Progress) -> tuple[SlideResult, Entry]:
    """Take ``path`` as where a missing file went, if it is that file."""
    progress(f"Checking {path.name}", 0, 0)
    if first_match(slide.source, [path]) is None:
        raise MoozyError(
            f"{path.name} is not the file that was analysed as {slide.name}. Choose that file, or "
            "remove the slide and analyse the case again."
        )
    found = moved_to(slide, path)
    return found, restored_entry(found, found=True)


def download_sample(progress: Progress) -> Path:
    from napari_moozy.samples.download import skin_slide

    return skin_slide()


def _analyse(progress: Progress, **arguments: Any) -> CaseResult:
    from napari_moozy.encoding.pipeline import analyze_case

    return analyze_case(**arguments, progress=progress)


def _explain(result: CaseResult, model: str, target: str, progress: Progress) -> dict[str, Maps]:
    from napari_moozy.encoding.evidence import evidence_maps

    return evidence_maps(result, model, target, progress)


def _project(slides: tuple[SlideResult, ...], progress: Progress) -> Projection:
    from napari_moozy.analysis.projection import project_patches

    return project_patches(slides)
