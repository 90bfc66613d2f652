"""Draw the figures of a case, and the PNG pictures that are saved with it."""

import io
import re
import warnings
from dataclasses import replace

import numpy as np
import shapely
from matplotlib.figure import Figure

from napari_moozy.export.context import ExportContext
from napari_moozy.export.lettering import fit_fonts
from napari_moozy.export.overlay import Background, draw_outline, overlay_figure
from napari_moozy.export.scatter import cluster_names, draw_groups, draw_ranks
from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
from napari_moozy.heatmaps.annotations import area_in, edges_of
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS, PLACE_COLOURS
from napari_moozy.map_kinds import EVIDENCE, ROI_ATTENTION
from napari_moozy.records import Progress, Square
from napari_moozy.store.case import CaseResult

PROJECTION_PICTURE = "umap"
_THUMBNAIL_SIDE = 1400
_DPI = 150


def with_overlay_pictures(result: CaseResult, progress: Progress) -> CaseResult:
    """Add a picture of each map of each slide, named ``<slide>.<kind>``."""
    # A map's or a task's name may not suit a file, so such maps go by their number.
    targets = enumerate(result.provenance.settings.evidence, start=1)
    suffixes = {kind: f"map-{number}" for number, kind in enumerate(result.kinds, start=1)}
    suffixes |= {kind: kind for kind in result.kinds if re.fullmatch(r"[a-z_]{1,40}", kind)}
    suffixes |= {EVIDENCE + target: f"evidence-{number}" for number, target in targets}
    contexts = {kind: ExportContext(result, chosen_kind=kind) for kind in result.kinds}
    pictures = dict(result.pictures)
    for index, slide in enumerate(result.slides if contexts else ()):
        progress("Drawing the overlays", index, len(result.slides))
        background = _background(ExportContext(replace(result, slides=(slide,))), 0)
        for kind, context in contexts.items():
            figure = overlay_figure(context, index, background)
            pictures[f"{slide.name}.{suffixes[kind]}"] = png_bytes(figure)
    return replace(result, pictures=pictures)


def with_projection_picture(result: CaseResult) -> CaseResult:
    """Add the picture of the case's projection, named ``umap``, if it has a projection."""
    if result.projection is None:
        return result
    png = png_bytes(projection_figure(ExportContext(result)))
    return replace(result, pictures={**result.pictures, PROJECTION_PICTURE: png})


def overlay_png_bytes(context: ExportContext, index: int, progress: Progress) -> bytes:
    """Give a PNG of one slide under its heatmap."""
    figure = overlay_figure(context, index, _background(context, index))
    return png_bytes(figure, context.stamp(index))


def outlined_figure(context: ExportContext, index: int) -> Figure:
    """Draw a slide's overlay with its places, and its annotations: dashed if they were not used."""
    figure = overlay_figure(context, index, _background(context, index))
    for place in context.places_on(index):
        edges = edges_of(shapely.box(*place.square.bounds))
        draw_outline(figure.axes[0], edges, PLACE_COLOURS[place.kind], place.label)
    for annotation in context.annotations(index):
        edges = edges_of(area_in(annotation))
        colour = OUTLINE_COLOURS[annotation.role.capitalize()]
        was_used = annotation in context.result.slides[index].annotations
        draw_outline(figure.axes[0], edges, colour, style="-" if was_used else "--")
    return figure


def interest_figure(context: ExportContext, index: int) -> Figure:
    """Draw the region of interest close up, under the attention to its patches."""
    slide = context.result.slides[index]
    image = context.slides[index]
    left, top, right, bottom = map(int, adaptive_regions(slide)[-1].area.bounds)
    side = max(right - left, bottom - top) + 2 * slide.features.grid.level0_side
    square = Square((left + right - side) // 2, (top + bottom - side) // 2, side)
    frame = square.left, square.left + side, square.top + side, square.top
    close = replace(context, chosen_kind=ROI_ATTENTION, within_slide=True)
    background = (image.square_picture(square, _THUMBNAIL_SIDE), frame) if image else None
    return overlay_figure(close, index, background)


def projection_figure(context: ExportContext) -> Figure:
    """Draw the projection coloured by slide, by heatmap if there is one, and by cluster."""
    projection = context.result.projection
    assert projection is not None
    plots = 3 if context.kind else 2
    figure = Figure((13 * plots / 3, 5.4), layout="constrained")
    by_slide, *by_heatmap, by_cluster = np.ravel(figure.subfigures(1, plots, squeeze=False))
    draw_groups(by_slide, projection.xy, projection.slide_index, context.names)
    if by_heatmap:
        draw_ranks(by_heatmap[0], projection, context.levels, context.legend)
    draw_groups(by_cluster, projection.xy, projection.cluster, cluster_names(projection))
    title = f"{context.case_name}: {projection.title}"
    figure.suptitle(title, parse_math=False)
    figure.supxlabel(context.notice, fontsize="medium", parse_math=False, wrap=True)
    return figure


def png_bytes(figure: Figure, software: str = "napari-moozy") -> bytes:
    """Give a figure as a PNG that names ``software`` as its maker, and any faults of its text."""
    buffer = io.BytesIO()
    if faults := fit_fonts(figure):
        figure.text(0.5, 0, "\n".join(faults), ha="center", va="top", fontsize="small")
    extent = "tight" if faults else None  # That line lies below the figure's own edge.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The picture itself says so.
        about = {"Software": software}
        figure.savefig(buffer, format="png", dpi=_DPI, metadata=about, bbox_inches=extent)
    return buffer.getvalue()


def _background(context: ExportContext, index: int) -> Background | None:
    if (slide := context.slides[index]) is None:
        return None
    frame = context.frame(index)
    downsample = max(1.0, max(frame.shape) / _THUMBNAIL_SIDE)
    height, width = (max(1, round(side / downsample)) for side in frame.shape)
    return slide.picture(frame, (width, height)), (frame.left, frame.right, frame.bottom, frame.top)
