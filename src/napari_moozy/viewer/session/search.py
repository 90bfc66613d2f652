"""Ask things of an analysed case: what is like this patch, where these points lie."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from napari_moozy.heatmaps.annotations import patches_in
from napari_moozy.heatmaps.similarity import Patch, cosines, most_alike
from napari_moozy.map_kinds import SELECTION, SIMILARITY
from napari_moozy.records import FEATURES, Floats, Mask, SlideResult
from napari_moozy.store.case import CaseResult
from napari_moozy.viewer.background.threads import Tasks
from napari_moozy.viewer.session import jobs
from napari_moozy.viewer.session.overlay import BySlide
from napari_moozy.viewer.session.state import CaseState, Tile

PROJECTION, SIMILAR = "umap", "similar"
_ALIKE_SHOWN = 23


class Explorer:
    def __init__(self, state: CaseState, tasks: Tasks) -> None:
        self._state, self._tasks = state, tasks

    def patch_at(self, path: Path, level0_xy: np.ndarray) -> int | None:
        """The row of the analysed patch there."""
        if (slide := self._state.analysed(path)) is None:
            return None
        grid = slide.features.grid
        distances = np.abs(grid.level0_centres - level0_xy).max(axis=1)
        row = int(distances.argmin())
        is_there = distances[row] <= grid.level0_side / 2 and slide.features.values[row].any()
        return row if is_there else None

    def find_similar(self, path: Path, row: int) -> None:
        result = self._state.with_maps
        assert result is not None
        query = Patch([slide.source.path for slide in result.slides].index(path), row)
        self._tasks.start(SIMILAR, lambda _: _similar(result.slides, query), self._found)

    def select_points(self, inside: Mask) -> None:
        result, projection = self._state.with_maps, self._state.projection
        assert result is not None
        assert projection is not None
        self._select(result, projection.by_patch(inside, result.slides))

    def select_areas(self, areas: Mapping[Path, shapely.Geometry]) -> None:
        if (result := self._state.with_maps) is not None:
            inside = (
                patches_in(it.features.grid, areas.get(it.source.path, shapely.Polygon())) & it.used
                for it in result.slides
            )
            self._select(result, [it.astype(np.float32) for it in inside])

    def project(self, source: str = FEATURES) -> None:
        state, result = self._state, self._state.with_maps
        if result is not None and source not in result.projections:
            work = partial(jobs.project, result, source, state.model)
            self._tasks.start((PROJECTION, source), work, self._projected)

    def set_source(self, source: str) -> None:
        self._state.choose(source=source)
        self._state.show()
        if not self.is_projecting:
            self.project(source)

    @property
    def is_projecting(self) -> bool:
        return self._tasks.is_running((PROJECTION, self._state.source))

    def _select(self, result: CaseResult, chosen: list[Floats]) -> None:
        by_name = {it.name: own > 0 for it, own in zip(result.slides, chosen, strict=True)}
        is_any = any(own.any() for own in by_name.values())
        values = {name: own.astype(np.float32) for name, own in by_name.items()}
        self._state.derive(SELECTION, values if is_any else None)

    def _found(self, found: tuple[BySlide, list[Tile]]) -> None:
        self._state.alike = found[1]
        self._state.derive(SIMILARITY, found[0])

    def _projected(self, projected: CaseResult) -> None:
        state = self._state
        if state.result is None or state.result.key != projected.key:
            return
        # The slides may have been reordered or relinked meanwhile.
        state.set_result(state.result.with_projections_of(projected), state.unsaved)
        self.store_projections()

    def store_projections(self) -> None:
        result, folder = self._state.result, self._state.folder
        if result is not None and folder is not None and result.projections:
            work = partial(jobs.store_projections, folder, replace(result, pictures={}))
            self._tasks.start((PROJECTION, folder), lambda _: work(), lambda _: None)


def _similar(slides: tuple[SlideResult, ...], query: Patch) -> tuple[BySlide, list[Tile]]:
    features = [slide.features for slide in slides]
    alike = cosines(features, features[query.slide_index].values[query.row])
    tiles = [Tile.of(slides, query, "Chosen")]
    for patch in most_alike(features, query, alike, _ALIKE_SHOWN):
        tiles.append(Tile.of(slides, patch, f"{alike[patch.slide_index][patch.row]:.3f}"))
    return {slide.name: own for slide, own in zip(slides, alike, strict=True)}, tiles
