"""Ask things of an analysed case: what is like this patch, and where these points lie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from napari_moozy.heatmaps.annotations import patches_in
from napari_moozy.heatmaps.similarity import Patch, cosines, most_alike
from napari_moozy.map_kinds import SELECTION, SIMILARITY
from napari_moozy.records import (
    FEATURES,
    TOKENS,
    Floats,
    Mask,
    Progress,
    Projection,
    SlideResult,
    Square,
)
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.study import Blinds
from napari_moozy.viewer.background.saving import store_projections
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.background.worker.standby import FOR_UMAP
from napari_moozy.viewer.session.case import OpenCase, is_same_analysis
from napari_moozy.viewer.session.events import Evented, Status
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.overlay import DerivedMap

_PROJECTION, _SIMILAR = "projection", "similar"
_ALIKE_SHOWN = 23


class Tile(NamedTuple):
    """A tile is a place to picture in a gallery."""

    path: Path
    slide_name: str
    square: Square
    caption: str
    detail: str

    @classmethod
    def of(cls, slides: Sequence[SlideResult], patch: Patch, caption: str) -> "Tile":
        """Make the tile of one patch."""
        slide = slides[patch.slide_index]
        square = slide.features.grid.square(patch.row)
        return cls(slide.source.path, slide.name, square, caption, slide.name)


@dataclass(eq=False)
class Search(Evented):
    """This part finds similar patches, makes projections, and selects patches in them."""

    case: OpenCase
    jobs: Jobs
    status: Status
    heatmap: Heatmap
    alike: tuple[Tile, ...] = ()  # the chosen patch, and then its like

    def __post_init__(self) -> None:
        self.case.events.result.connect(self._result_changed)
        self.case.events.blinds.connect(self._blinds_changed)

    @property
    def is_projecting(self) -> bool:
        """The chosen projection is being computed."""
        return self.jobs.is_running((_PROJECTION, self.heatmap.projection_source))

    @property
    def selected_points(self) -> Mask | None:
        """This marks the projection's points that are selected, if any are."""
        selection, projection = self.heatmap.derived.get(SELECTION), self.heatmap.projection
        if not (selection and projection and self.case.result):
            return None
        by_slide = [selection.by_slide[slide.name] for slide in self.case.result.slides]
        return projection.by_point(by_slide) > 0

    def patch_at(self, path: Path, level0_xy: np.ndarray) -> int | None:
        """Give the row of the analysed patch at a point of a slide."""
        if (slide := self.case.analysed(path)) is None:
            return None
        grid = slide.features.grid
        distances = np.abs(grid.level0_centres - level0_xy).max(axis=1)
        row = int(distances.argmin())
        is_there = distances[row] <= grid.level0_side / 2 and slide.features.values[row].any()
        return row if is_there else None

    def find_similar(self, path: Path, row: int) -> None:
        """Map every patch's likeness to this one, and list the most alike."""
        result = self.case.explorable
        assert result is not None
        query = Patch([slide.source.path for slide in result.slides].index(path), row)
        self.jobs.start(_SIMILAR, lambda _: _similar(result.slides, query), self._found)

    def select_points(self, inside: Mask) -> None:
        """Select the patches of some of the projection's points."""
        result, projection = self.case.explorable, self.heatmap.projection
        if result and projection:
            self._select(result, projection.by_patch(inside, result.slides))

    def select_areas(self, areas: Mapping[Path, shapely.Geometry]) -> None:
        """Select the patches inside areas, which are in level-0 pixels and by the slide's path."""
        if result := self.case.explorable:
            chosen = []
            for slide in result.slides:
                area = areas.get(slide.source.path, shapely.Polygon())
                chosen.append(patches_in(slide.features.grid, area) & slide.used)
            self._select(result, chosen)

    def project(self, source: str = FEATURES) -> None:
        """Show the projection of the features or of the tokens, computing it if need be."""
        self.heatmap.projection_source = source
        result = self.case.explorable
        if result is None or not result.needs_projection(source) or self.is_projecting:
            return
        model_name, take = self.case.options.model, partial(self._take_projection, result, source)

        def work(progress: Progress) -> Projection:
            from napari_moozy.heatmaps.projection import principal_components  # a slow import

            vectors = None
            if source == TOKENS:
                function = "napari_moozy.pipeline.recompute:patch_tokens"
                vectors = WorkerCall(function, replace(result, pictures={}), model_name)(progress)
            pca, points = principal_components(result.slides, vectors)
            if not pca.awaits_umap:
                return pca
            self.jobs.on_main_thread(partial(take, pca))
            function = "napari_moozy.heatmaps.projection:as_umap"
            return WorkerCall(function, pca, points, standby=FOR_UMAP)(progress)

        self.status.drop_error()
        self.jobs.start((_PROJECTION, source), work, take)

    def store_projections(self) -> None:
        """Add the projections to the saved case, so that they are computed only once."""
        result, folder = self.case.result, self.case.folder
        if result and folder and result.projections:
            self.jobs.start((_PROJECTION, folder), lambda _: store_projections(folder, result))

    def _result_changed(self, result: CaseResult | None, earlier: CaseResult | None) -> None:
        if not is_same_analysis(result, earlier):
            self.alike = ()
            for key in (_SIMILAR, (_PROJECTION, FEATURES), (_PROJECTION, TOKENS)):
                self.jobs.stop(key)

    def _blinds_changed(self, blinds: Blinds, earlier: Blinds) -> None:
        if blinds.heatmap:
            self.alike = ()
            self.jobs.stop(_SIMILAR)
        elif earlier.heatmap:
            self.project()

    def _select(self, result: CaseResult, chosen: Sequence[Floats | Mask]) -> None:
        pairs = zip(result.slides, chosen, strict=True)
        by_slide = {slide.name: (values > 0).astype(np.float32) for slide, values in pairs}
        if any(values.any() for values in by_slide.values()):
            self.heatmap.show_derived(SELECTION, DerivedMap(by_slide))
        else:
            self.heatmap.drop_derived(SELECTION)

    def _found(self, found: tuple[DerivedMap, tuple[Tile, ...]]) -> None:
        likeness, self.alike = found
        self.heatmap.show_derived(SIMILARITY, likeness)

    def _take_projection(self, result: CaseResult, source: str, projection: Projection) -> None:
        assert self.case.result is not None
        # The slides may have been reordered or relinked meanwhile.
        projected = replace(result, projections={source: projection})
        self.case.set_result(self.case.result.with_projections_of(projected), self.case.unsaved)
        if not projection.awaits_umap:
            self.store_projections()


def _similar(slides: Sequence[SlideResult], query: Patch) -> tuple[DerivedMap, tuple[Tile, ...]]:
    features = [slide.features for slide in slides]
    alike = cosines(features, features[query.slide_index].values[query.row])
    tiles = [Tile.of(slides, query, "Chosen")]
    for patch in most_alike(features, query, alike, _ALIKE_SHOWN):
        tiles.append(Tile.of(slides, patch, f"{alike[patch.slide_index][patch.row]:.3f}"))
    names = (slide.name for slide in slides)
    return DerivedMap(dict(zip(names, alike, strict=True))), tuple(tiles)
