"""Keep the overlay and the hotspots up with the state, in the background."""

from dataclasses import replace
from functools import partial

from napari_moozy.export.context import Place, places_of
from napari_moozy.records import Preview
from napari_moozy.store.case import CaseResult
from napari_moozy.viewer.background.threads import ANALYSIS, Tasks
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.session.overlay import Display, Painted, PaintedPreview, paint
from napari_moozy.viewer.session.state import CaseState, Tour

HEATMAPS, HOTSPOTS = "heatmaps", "hotspots"


class Painter:
    def __init__(self, state: CaseState, tasks: Tasks, canvas: CaseCanvas) -> None:
        self._state, self._tasks, self._canvas = state, tasks, canvas
        self._painted_for: tuple[object, ...] = ()
        self._toured_for: tuple[object, ...] = ()
        state.result_changed.connect(self.update)
        state.display_changed.connect(self.update)
        tasks.changed.connect(self._drop_stale_preview)

    def paint_preview(self, preview: Preview) -> None:
        """Called from the analysis's own task."""
        self._tasks.on_gui_thread(partial(self._show_preview, PaintedPreview.of(preview)))

    def _show_preview(self, painted: PaintedPreview | None) -> None:
        self._state.preview = painted
        self._canvas.show_heatmaps()
        self._state.changed.emit()

    def _drop_stale_preview(self) -> None:
        if self._state.preview and not self._tasks.is_running(ANALYSIS):
            self._show_preview(None)

    def update(self) -> None:
        """One painting at a time, however fast a slider moves; the latest wish comes next."""
        state, result, display = self._state, self._state.with_maps, self._state.display
        self._canvas.show_heatmaps()
        if result is None:
            self._painted_for = self._toured_for = ()
            return
        derived, projection = state.derived.get(display.shown), state.projection
        wish = (
            result.slides,
            replace(display, opacity=1, visible=True, fades=True),
            id(derived),
            projection,
        )
        if wish != self._painted_for and not self._tasks.is_running(HEATMAPS):
            self._painted_for = wish
            self._tasks.start(
                HEATMAPS, lambda _: paint(result, display, derived, projection), self._show
            )
        if (tour := (result.slides, display.kind, display.within_slide)) != self._toured_for:
            self._toured_for, reviewed = tour, replace(result, review=state.review)
            work = partial(_places, reviewed, display)
            self._tasks.start(HOTSPOTS, lambda _: work(), partial(self._set_tour, result))

    def _show(self, painted: Painted) -> None:
        self._state.painted = painted
        self.update()

    def _set_tour(self, result: CaseResult, places: list[Place]) -> None:
        self._state.tour = Tour(result.slides, places)


def _places(result: CaseResult, display: Display) -> list[Place]:
    return places_of(result, display.levels(result))
