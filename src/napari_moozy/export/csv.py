"""Write one CSV row for each patch of a case."""

import numpy as np

from napari_moozy.export.context import ExportContext
from napari_moozy.export.record import notes_on, verdicts_on
from napari_moozy.records import Progress
from napari_moozy.tables.write import csv_bytes
from napari_moozy.tissue_classes.class_map import TAUGHT
from napari_moozy.tissue_classes.names import UNCLASSIFIED

# A model's map must not take the place of one of these columns.
_OURS = {"slide", "x", "y", "side", "mpp", "region", "colour_level", "cluster", "umap_x", "umap_y"}
_OURS |= {"hotspot", "verdict", "note", "notice", "projection", "tissue_class"}


def patch_table_bytes(context: ExportContext, progress: Progress) -> bytes:
    """Give the table of every patch's level-0 position, raw map values and review."""
    tables = [_columns(context, index) for index in range(len(context.names))]
    rows = (row for columns in tables for row in zip(*columns.values(), strict=True))
    return csv_bytes([list(tables[0]), *rows])


def _columns(context: ExportContext, index: int) -> dict[str, list[object]]:
    """Give one slide's part of the table, by column."""
    slide = context.result.slides[index]
    grid = slide.features.grid
    numbers = {f"{name} (map)" if name in _OURS else name: raw for name, raw in slide.maps.items()}
    if slide.region is not None:
        numbers["region"] = np.where(slide.region < 0, np.nan, slide.region).astype(np.float32)
    if context.kind:
        numbers["colour_level"] = context.levels[index]
    if (projection := context.result.projection) is not None:
        of_points = np.column_stack([projection.cluster + 1, projection.xy]).T
        for name, values in zip(("cluster", "umap_x", "umap_y"), of_points, strict=True):
            numbers[name] = projection.by_patch(values, context.result.slides)[index]
    cells, notice = {}, context.notice
    if mapped := context.class_map:
        # The labels of glass and of the unclassified count from the end.
        cells["tissue_class"] = np.array([*mapped.classes, "", UNCLASSIFIED])[mapped.labels[index]]
        for name, scores in zip(mapped.classes, mapped.scores[index].T, strict=True):
            numbers[f"tissue_score:{name}"] = scores
        notice = f"{notice} {TAUGHT}"
    for name, values in numbers.items():
        cells[name] = np.where(np.isnan(values), "", np.char.mod("%.8g", values))
    if projection is not None:  # A PCA stands in under the UMAP's columns, where scripts look.
        cells["projection"] = np.full(len(grid), projection.method)
    texts = {name: np.full(len(grid), "", object) for name in ("hotspot", "verdict", "note")}
    for place in context.places_on(index):
        offsets = grid.level0_centres - place.square[:2]
        inside = ((offsets >= 0) & (offsets < place.square.side)).all(axis=1)
        added = place.title, verdicts_on(context, place), notes_on(context, place)
        for column, text in zip(texts.values(), added, strict=True):
            column[inside] = [" | ".join(filter(None, (cell, text))) for cell in column[inside]]
    x, y = grid.level0_xy.T
    squares = {"x": x, "y": y, "side": np.full(len(grid), grid.level0_side)}
    if not grid.has_coordinates:
        squares = dict.fromkeys(squares, np.full(len(grid), ""))
    return {
        "slide": [context.names[index]] * len(grid),
        **{name: column.tolist() for name, column in squares.items()},
        "mpp": [grid.mpp] * len(grid),
        **{name: column.tolist() for name, column in (cells | texts).items()},
        "notice": [notice] * len(grid),
    }
