"""Set each class's share of a heatmap beside its share of the area: a measured shift score."""

from collections.abc import Sequence

import numpy as np

from napari_moozy.heatmaps.spreading import spread
from napari_moozy.map_kinds import CASE_RELEVANCE, map_kind
from napari_moozy.records import Floats
from napari_moozy.tissue_classes.areas import tissue_of
from napari_moozy.tissue_classes.class_map import NO_TISSUE, ClassMap

AREA = "Area"
ABOUT_SHARES = (
    "A map that favours no class gives each its share of the area. A class with much more is where "
    "the model looks."
)


def shares_by_class(mapped: ClassMap, kind: str, maps: Sequence[Floats]) -> dict[str, list[float]]:
    """Give columns of shares with a row for each of ``named_labels``: of the area, then of the map.

    ``maps`` are the raw values of the map ``kind``, slide by slide. Only patches with a value
    count. A signed map has one column for what speaks for a prediction, and one for what against.
    """
    is_signed = map_kind(kind).is_signed or any((values < 0).any() for values in maps)
    tissues = [tissue_of(mapped, index) for index in range(len(maps))]
    is_to_scale = all(tissue.mm2_a_patch for tissue in tissues)
    labels, areas, amounts = [], [], []
    for slide, tissue, own, values in zip(mapped.slides, tissues, mapped.labels, maps, strict=True):
        has_value = np.isfinite(values) & (own != NO_TISSUE)
        # A sampled patch counts for all those that take its class, as it does in the areas.
        _, nearest = spread(slide.features, np.arange(len(own), dtype=np.float32))
        counts = np.bincount(nearest[np.isfinite(nearest)].astype(int))[has_value]
        weights = counts / max(1, counts.sum())
        values = values[has_value] * weights * len(weights)
        area = (tissue.labels != NO_TISSUE).sum() * ((is_to_scale and tissue.mm2_a_patch) or 1.0)
        if not (is_signed or kind.endswith(CASE_RELEVANCE)):
            # Such a map compares patches only within their slide, so slides count by their area.
            values *= area / (values.sum() or 1)
        labels.append(own[has_value])
        areas.append(area * weights)
        amounts.append(values)
    label, amount = np.concatenate(labels), np.concatenate(amounts)
    columns = {AREA: np.concatenate(areas), "Heatmap": amount}
    if is_signed:
        columns = {AREA: columns[AREA], "For": amount.clip(min=0), "Against": (-amount).clip(min=0)}
    return {
        title: [weights[label == own].sum() / weights.sum() for own in mapped.named_labels.values()]
        for title, weights in columns.items()
        if weights.sum() > 0
    }


def shares_table(mapped: ClassMap, kind: str, maps: Sequence[Floats]) -> list[tuple[str, ...]]:
    """Give the shares as rows of text, with the header first."""
    columns = shares_by_class(mapped, kind, maps)
    rows = zip(mapped.named_labels, *columns.values(), strict=True)
    return [("Class", *columns), *((name, *map("{:.1%}".format, row)) for name, *row in rows)]
