"""Finish and describe a case's result. This imports NumPy, so the commands import it late."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_moozy.cli.terminal import warn
from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
from napari_moozy.heatmaps.legend import prediction_lines, prediction_text, prediction_title
from napari_moozy.records import FEATURES, Progress
from napari_moozy.store.case import CaseResult, load_case

_PCA_FOR_NOW = (
    "A PCA stands in for the UMAP, which compiles in the background for a few minutes after "
    "installing. Then run this again, or open the case in the viewer. See --wait-for-umap."
)


def with_saved_projections(result: CaseResult, folder: Path) -> CaseResult:
    """Take over the projections of the same result, if an earlier run saved it in the folder."""
    with suppress(MoozyError):
        earlier = load_case(folder)
        names = [slide.name for slide in earlier.slides]
        is_same = earlier.key == result.key and names == [slide.name for slide in result.slides]
        if is_same and result.provenance.settings.heatmaps:
            return result.with_projections_of(earlier)
    return result


def with_projection(result: CaseResult, may_wait: bool, progress: Progress) -> CaseResult:
    """Add the patches' UMAP. If that must first compile, and may not wait, add a PCA instead."""
    if not result.needs_projection():
        return result
    from napari_moozy.heatmaps import projection, umap_layout

    progress("Laying out the patches", 0, 0)
    layout, points = projection.principal_components(result.slides)
    if layout.awaits_umap and (may_wait or umap_layout.is_compiled()):
        progress("Computing the UMAP", 0, 0)
        layout = projection.as_umap(layout, points)
    elif layout.awaits_umap:
        umap_layout.compile_in_background()
        warn(_PCA_FOR_NOW)
    return replace(result, projections={**result.projections, FEATURES: layout})


def print_summary(result: CaseResult, output: Path) -> None:
    """Print a saved case's warnings, slides and predictions."""
    for text in result.warnings:
        warn(text)
    print(f"Saved {result.case_id} in {output}. Model: {result.provenance.model.label}.")
    shares = result.slide_shares
    for index, slide in enumerate(result.slides):
        share = "" if shares is None else f", {shares[index]:.0%} of the case's relevance"
        grid = slide.features.grid
        count = (
            f"{len(grid):,}" if slide.features.passed_over_xy is None else f"{len(grid):,} sampled"
        )
        size = f" from {grid.mpp:.4g} µm/px" if grid.mpp else ""
        print(f"  {slide.name}: {count} patch{'es' if len(grid) > 1 else ''}{size}{share}")
        if regions := adaptive_regions(slide):
            size = f"{len(regions[-1].rows):,} patch(es) and weighs {regions[-1].weight:.0%}"
            print(f"    {len(regions):,} region(s); the one of interest has {size}")
    if result.sampling:
        print("  To complete it, run this on the slides with no --budget. What is done is kept.")
    for prediction in result.predictions:
        values = prediction_text(prediction_lines(prediction))
        print(f"  Predicted {prediction_title(prediction)}: {values}")
        if prediction.basis:
            print(f"    {prediction.basis}")
