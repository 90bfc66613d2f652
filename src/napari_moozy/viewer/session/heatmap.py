"""Which heatmap is shown, and how. The overlay and the hotspots follow in the background."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

from napari_moozy.export.places import Place, hotspots_of, places_at
from napari_moozy.heatmaps.hotspots import Hotspot
from napari_moozy.map_kinds import CLUSTERS, EVIDENCE
from napari_moozy.records import FEATURES, Projection, SlideResult
from napari_moozy.slides.slide import Slide
from napari_moozy.store.case import CaseResult
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.case import OpenCase, is_same_analysis
from napari_moozy.viewer.session.events import Evented
from napari_moozy.viewer.session.overlay import (
    DerivedMap,
    HeatmapStyle,
    Overlay,
    PreviewOverlay,
    compute_overlay,
)

OVERLAY, HOTSPOTS = "overlay", "hotspots"
_HOTSPOTS: WeakKeyDictionary[SlideResult, dict[object, list[Hotspot]]] = WeakKeyDictionary()


class Tour(NamedTuple):
    """A tour holds the hotspots, and the slides that their indices count by."""

    slides: Sequence[SlideResult] = ()
    places: Sequence[Place] = ()


@dataclass(eq=False)
class Heatmap(Evented):
    """This part keeps the overlay and the tour of hotspots up with the result and the style."""

    case: OpenCase
    jobs: Jobs
    style: HeatmapStyle = field(default_factory=HeatmapStyle)
    derived: dict[str, DerivedMap] = field(default_factory=dict)  # maps that the reader asked for
    projection_source: str = FEATURES  # what the plot and its clusters are of
    overlay: Overlay | None = None
    preview: PreviewOverlay | None = None  # shown in place of all else, during a run
    tour: Tour = field(default_factory=Tour)
    _overlay_for: object = None
    _tour_for: object = None

    def __post_init__(self) -> None:
        case = self.case.events
        case.result.connect(self._result_changed)
        case.entries.connect(self._update)  # A slide that is found again shows where its glass is.
        for event in (case.blinds, case.reader, case.study):
            event.connect(self._reader_changed)
        for event in (self.events.style, self.events.derived, self.events.projection_source):
            event.connect(self._update)

    @property
    def projection(self) -> Projection | None:
        """This is the chosen projection, once it has been computed."""
        result = self.case.explorable
        return result.projections.get(self.projection_source) if result else None

    @property
    def own_kinds(self) -> list[str]:
        """These name the result's maps that the reader may see. Evidence tells of predictions."""
        result, hides_evidence = self.case.with_maps, self.case.blinds.predictions
        kinds = result.slides[0].maps if result else ()
        return [kind for kind in kinds if not (hides_evidence and kind.startswith(EVIDENCE))]

    @property
    def derived_kinds(self) -> list[str]:
        """These name the maps that can be shown in place of the result's own."""
        return [CLUSTERS, *self.derived] if self.projection else list(self.derived)

    def restyle(self, **changes: Any) -> None:
        """Set fields of the style."""
        self.style = replace(self.style, **changes)

    def show_map(self, kind: str) -> None:
        """Show one of the result's maps, or a derived one in place of it."""
        if kind in self.derived_kinds:
            self.restyle(instead=kind)
        else:
            self.restyle(kind=kind, instead=None)

    def show_derived(self, kind: str, values: DerivedMap) -> None:
        """Keep a map that the reader asked for, and show it."""
        self.derived = self.derived | {kind: values}
        self.restyle(instead=kind, visible=True)

    def drop_derived(self, kind: str) -> None:
        """Forget a derived map, and go back to the result's own if it was being shown."""
        if self.style.instead == kind:
            self.restyle(instead=None)
        self.derived = {name: values for name, values in self.derived.items() if name != kind}

    def _result_changed(self, result: CaseResult | None, earlier: CaseResult | None) -> None:
        style, kinds = self.style, result.kinds if result else []
        if result is not None and style.kind not in kinds:
            style = replace(style, kind=next(iter(kinds or result.slides[0].maps), ""))
        if not is_same_analysis(result, earlier):
            self._drop_overlay()
            self._drop_tour()
            self.style = replace(style, instead=None)
            self.derived, self.projection_source = {}, FEATURES
        else:
            self.style = style
        self._show_what_there_is()

    def _reader_changed(self) -> None:
        """Start again: the tour has the reader's marks, and a study may hide maps."""
        hides_evidence = self.case.blinds.predictions and self.style.kind.startswith(EVIDENCE)
        if hides_evidence:
            self._drop_overlay()
            self._drop_tour()
        elif any(place.kind == "Marked" for place in self.tour.places):
            self._drop_tour()
        self._tour_for = None
        self._show_what_there_is()

    def _show_what_there_is(self) -> None:
        if self.projection and not self.style.shown:  # A model with no map still has clusters.
            self.restyle(instead=CLUSTERS)
        self._update()

    def _drop_overlay(self) -> None:
        self.jobs.stop(OVERLAY)
        self.overlay = self._overlay_for = None

    def _drop_tour(self) -> None:
        self.jobs.stop(HOTSPOTS)
        self.tour, self._tour_for = Tour(), None

    def _update(self) -> None:
        """Compute one overlay at a time, however fast a slider moves. The latest wish is next."""
        result, style = self.case.explorable, self.style
        if result is None:
            self._drop_overlay()
            self._drop_tour()
            return
        if style.kind and style.kind not in self.own_kinds:
            self.restyle(kind=next(iter(self.own_kinds), ""))
            return
        derived, projection = self.derived.get(style.shown), self.projection
        colours_only = replace(style, opacity=1, visible=True, fades=True, greys_tissue=False)
        wish = result.slides, colours_only, derived, projection
        if not style.shown:
            self._drop_overlay()
        elif wish != self._overlay_for and not self.jobs.is_running(OVERLAY):
            self._overlay_for = wish
            work = partial(compute_overlay, result, style, derived, projection)
            self.jobs.start(OVERLAY, lambda _: work(), self._show_overlay)
        opened = {entry.path: entry.slide for entry in self.case.entries if not entry.changed}
        images = [opened.get(slide.source.path) for slide in result.slides]
        tour = result.slides, style.kind, style.within_slide, [image is None for image in images]
        if tour != self._tour_for and style.kind:
            self._tour_for = tour
            reviewed = replace(result, review=self.case.record)
            show = partial(setattr, self, "tour")
            self.jobs.start(HOTSPOTS, lambda _: _tour_of(reviewed, style, images), show)

    def _show_overlay(self, overlay: Overlay) -> None:
        self.overlay = overlay
        self._update()


def _tour_of(result: CaseResult, style: HeatmapStyle, images: list[Slide | None]) -> Tour:
    return Tour(result.slides, places_at(result, hotspots_once(result, style, images)))


def hotspots_once(
    result: CaseResult, style: HeatmapStyle, images: list[Slide | None]
) -> list[Hotspot]:
    """Find a result's hotspots once for each map, so that a worklist can have them found ahead."""
    slides = [
        (ref(slide), image is None) for slide, image in zip(result.slides, images, strict=True)
    ]
    found, key = (
        _HOTSPOTS.setdefault(result.slides[0], {}),
        (style.kind, style.within_slide, *slides),
    )
    if key not in found:
        found[key] = hotspots_of(result, style.levels(result), images)
    return found[key]
