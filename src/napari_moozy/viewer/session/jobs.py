"""The slow things that a case asks for. Each runs in a task and imports its heavy parts there."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from napari_moozy.errors import MoozyError
from napari_moozy.export.context import ExportContext
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import (
    FEATURES,
    Annotation,
    Maps,
    Preview,
    Progress,
    Projection,
    SlideResult,
    WhatIf,
    no_progress,
)
from napari_moozy.store.case import CaseResult, add_projections
from napari_moozy.store.finding import moved_to
from napari_moozy.store.fingerprint import first_match
from napari_moozy.store.review import Review
from napari_moozy.viewer.background.process import in_process
from napari_moozy.viewer.session.entries import Entry, restored_entry

# A cancelled analysis saves its patches as it stops, and the next must wait to find them.
_ONE_ANALYSIS = threading.Lock()
_DRAWING_S = 1.0


def analyse(
    entries: list[Entry],
    model: str,
    patching: AnalysisOptions,
    drawn: Sequence[Annotation],
    int8: bool,
    on_preview: Callable[[Preview], None],
    progress: Progress,
) -> CaseResult:
    given = {str(it.path): it.given_mpp for it in entries if it.given_mpp is not None}
    paths = [entry.path for entry in entries]
    job = partial(_analyse, int8, paths=paths, mpp=given, drawn=drawn, **asdict(patching))
    with _ONE_ANALYSIS:
        return in_process(job, progress, on_preview)


def project(result: CaseResult, source: str, model: str, progress: Progress) -> CaseResult:
    job = partial(_project, replace(result, pictures={}), source, model)
    return replace(result, projections={source: in_process(job, progress)})


def store_projections(folder: Path, result: CaseResult) -> None:
    with suppress(MoozyError):  # A case that cannot be written to is projected at each opening.
        add_projections(folder, result)


def what_if(
    result: CaseResult, review: Review, model: str, progress: Progress
) -> tuple[WhatIf, dict[str, Maps]]:
    return in_process(partial(_what_if, replace(result, pictures={}), review, model), progress)


def apply_probe(result: CaseResult, model: str, file: Path, progress: Progress) -> CaseResult:
    return in_process(partial(_apply_probe, replace(result, pictures={}), model, file), progress)


def export(context: ExportContext, what: str, path: Path, progress: Progress) -> str:
    """What to tell the user."""
    from napari_moozy.export import writing
    from napari_moozy.export.formats import EXPORT_FORMATS

    written = writing.export(context, EXPORT_FORMATS[what], path, progress)
    lacks = list(context.absences()) if what in ("report", "overlay") else []
    if what == "report" and context.kind and context.result.projection is None:
        lacks.append("The UMAP was not ready, and is not in it.")
    where = path if written == [path] else f"{len(written)} files in {path}"
    return "\n".join([f"Wrote {where}", *lacks])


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


def warm_up(progress: Progress) -> None:
    """What napari and the readers would import on the GUI thread, as the first case opens."""
    for module in ("pandas", "napari_moozy.slides.formats.tiff.reader"):
        import_module(module)


def let_the_window_draw(progress: Progress) -> None:
    time.sleep(_DRAWING_S)


def download_sample(progress: Progress) -> Path:
    from napari_moozy.samples.download import skin_slide

    return skin_slide()


def _analyse(
    int8: bool, progress: Progress, on_preview: Callable[[Preview], None], **arguments: Any
) -> CaseResult:
    from napari_moozy.models.device import available_devices
    from napari_moozy.pipeline.analyze import analyze_case

    precision = "int8" if int8 and available_devices() == ["cpu"] else "auto"
    arguments["precision"] = precision
    return analyze_case(**arguments, progress=progress, on_preview=on_preview)


def _explain(result: CaseResult, model: str, target: str, progress: Progress) -> dict[str, Maps]:
    from napari_moozy.pipeline.recompute import evidence_maps

    return evidence_maps(result, model, target, progress)


def _apply_probe(result: CaseResult, model: str, file: Path, progress: Progress) -> CaseResult:
    from napari_moozy.cohort.evaluation.saved_probes import probe_for, with_probe
    from napari_moozy.pipeline.recompute import own_model
    from napari_moozy.store.cohort import Method

    probe = probe_for(file, Method.of(result.provenance))
    return with_probe(result, probe, own_model(result, model, progress), progress)


def _what_if(
    result: CaseResult, review: Review, model: str, progress: Progress
) -> tuple[WhatIf, dict[str, Maps]]:
    from napari_moozy.pipeline import recompute

    return recompute.what_if(result, review, model, progress)


def _project(result: CaseResult, source: str, model: str, progress: Progress) -> Projection:
    from napari_moozy.heatmaps.projection import project_patches

    if source == FEATURES:
        return project_patches(result.slides)
    from napari_moozy.pipeline.recompute import patch_tokens

    return project_patches(result.slides, patch_tokens(result, model, progress))
