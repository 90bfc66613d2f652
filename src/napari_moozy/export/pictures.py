"""The PNG pictures that are saved with a case."""

import io
import warnings
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from napari_moozy.analysis.ranks import display_levels
from napari_moozy.analysis.raster import rasterise
from napari_moozy.export.legend import legend_of, model_line
from napari_moozy.export.overlay import overlay_figure
from napari_moozy.export.scatter import cluster_names, draw_groups, draw_ranks
from napari_moozy.records import EVIDENCE, Pixels, Progress, SlideResult
from napari_moozy.slides.slide import open_slide
from napari_moozy.store.case import CaseResult
from napari_moozy.store.fingerprint import first_match

_THUMBNAIL_SIDE = 1400
_DPI = 150


def with_overlay_pictures(result: CaseResult, progress: Progress) -> CaseResult:
    """Add a picture of each map of each slide, named ``<slide>.<kind>``."""
    maps = [slide.maps for slide in result.slides]
    levels = {kind: display_levels(maps, kind) for kind in _kinds(result)}
    # A task's name may not suit a file, so evidence maps go by their number.
    targets = enumerate(result.provenance.settings.evidence, start=1)
    suffixes = {EVIDENCE + target: f"evidence-{number}" for number, target in targets}
    pictures, model = dict(result.pictures), result.provenance.model
    for index, slide in enumerate(result.slides):
        progress("Drawing the overlays", index, len(result.slides))
        background, grid = _background(slide), slide.features.grid
        for kind, of_slides in levels.items():
            raster = rasterise(grid, of_slides[index])
            figure = overlay_figure(
                raster, background, grid.mpp, slide.name, legend_of(kind), model
            )
            pictures[f"{slide.name}.{suffixes.get(kind, kind)}"] = _png(figure)
    return replace(result, pictures=pictures)


def with_projection_picture(result: CaseResult) -> CaseResult:
    """Add the picture ``umap``: the projection by slide, by heatmap and by cluster."""
    if (projection := result.projection) is None:
        return result
    figure = Figure((13, 5.4), layout="constrained")
    by_slide, by_heatmap, by_cluster = np.ravel(figure.subfigures(1, 3, squeeze=False))
    kind = _kinds(result)[0]
    ranks = display_levels([slide.maps for slide in result.slides], kind)
    draw_groups(by_slide, projection, projection.slide_index, [it.name for it in result.slides])
    draw_ranks(by_heatmap, projection, ranks, legend_of(kind))
    draw_groups(by_cluster, projection, projection.cluster, cluster_names(projection))
    title = f"{result.case_id}: {projection.method} of {len(projection.xy):,} patches"
    figure.suptitle(title, parse_math=False)
    notice = f"{legend_of(kind).meaning} {model_line(result.provenance.model)}"
    figure.supxlabel(notice, fontsize="medium", parse_math=False)
    return replace(result, pictures={**result.pictures, "umap": _png(figure)})


def _kinds(result: CaseResult) -> list[str]:
    """The maps that hold something, the default one first."""
    return [
        kind
        for kind in result.slides[0].maps
        if any(np.isfinite(slide.maps.get(kind, np.nan)).any() for slide in result.slides)
    ]


def _background(slide: SlideResult) -> tuple[Pixels, int, int] | None:
    if slide.source.kind != "slide" or not first_match(slide.source, [slide.source.path]):
        return None
    opened = open_slide(slide.source.path)
    return opened.thumbnail(_THUMBNAIL_SIDE), opened.width, opened.height


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script with no font
        figure.savefig(buffer, format="png", dpi=_DPI)
    return buffer.getvalue()
