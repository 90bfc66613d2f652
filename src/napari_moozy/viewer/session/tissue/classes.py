"""Keep the case's class map up with its marks. Its accuracy and areas follow once it is drawn."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from napari_moozy.errors import MoozyError
from napari_moozy.map_kinds import TISSUE_CLASSES
from napari_moozy.records import Progress
from napari_moozy.store.case import CaseResult
from napari_moozy.store.classifier import (
    Classifier,
    classifier_in,
    keep_classifier_in,
    load_classifier,
    save_classifier,
)
from napari_moozy.store.destination import require_still_there
from napari_moozy.store.reviews.review import Review
from napari_moozy.tissue_classes.accuracy import accuracy_of
from napari_moozy.tissue_classes.areas import Areas, all_areas
from napari_moozy.tissue_classes.class_map import ClassMap, classify_tissue
from napari_moozy.tissue_classes.fitting import NO_CLASS
from napari_moozy.tissue_classes.kinds import require_fitting
from napari_moozy.tissue_classes.names import class_colours, colour_numbers
from napari_moozy.tissue_classes.relevance import shares_table
from napari_moozy.tissue_classes.uncertainty import least_sure
from napari_moozy.viewer.session.case import is_same_analysis
from napari_moozy.viewer.session.events import SAVING, Evented
from napari_moozy.viewer.session.heatmap import OVERLAY, Heatmap
from napari_moozy.viewer.session.overlay import DerivedMap
from napari_moozy.viewer.session.search import Tile
from napari_moozy.viewer.session.tissue.marking import Marking

CLASSIFYING, _MEASURING, _APPLYING = "classifying", "measuring classes", "applying a classifier"
_OFFERED = 9  # patches to mark next


class Findings(NamedTuple):
    """This is what is worked out from a class map."""

    accuracy: str
    unsure: list[Tile]
    areas: list[Areas]
    map: str  # the heatmap that the shares are of
    shares: list[tuple[str, ...]]


@dataclass(eq=False)
class TissueClasses(Evented):
    """This part maps the classes, and saves and applies classifiers."""

    marking: Marking
    heatmap: Heatmap
    mapped: ClassMap | None = None
    problem: str = ""  # why the marks give no map
    findings: Findings | None = None
    _mapped_for: object = None
    _measured_for: object = None
    _is_awaited: bool = False  # The next class map is to be shown.

    def __post_init__(self) -> None:
        self.case, self.jobs = self.marking.case, self.marking.jobs
        self.status = self.marking.status
        self.case.events.result.connect(self._result_changed)
        self.marking.marked.connect(self._await)
        for event in (self.case.events, self.heatmap.events.style, self.jobs.changed):
            event.connect(self._update)

    @property
    def is_shown(self) -> bool:
        """The class map lies over the slides, in the heatmap's place."""
        return self.heatmap.style.instead == TISSUE_CLASSES

    @property
    def colours(self) -> dict[str, str]:
        """These are the colours of the classes on offer."""
        of_map = class_colours(self.mapped.classes) if self.mapped else {}
        return class_colours([*self.marking.counts]) | of_map

    @property
    def no_classifier(self) -> str | None:
        """This says why there is no classifier to save, if that is so."""
        if self.jobs.is_running(CLASSIFYING):
            return "Wait for the class map."
        return None if self.mapped else self.problem or "Mark examples of two classes first."

    @property
    def no_applying(self) -> str | None:
        """This says why the case's classifier cannot be changed now, if that is so."""
        is_saving = self.jobs.is_running(SAVING)
        return self.marking.obstacle or ("The case is being saved." if is_saving else None)

    def show(self, is_on: bool) -> None:
        """Show the class map, or go back to the heatmap."""
        self.heatmap.restyle(instead=TISSUE_CLASSES if is_on else None, visible=True)

    def save(self, path: Path) -> None:
        """Write the classifier, with this case's examples and those of any that was applied."""
        assert self.mapped is not None
        work = partial(save_classifier, self.mapped.classifier, path)
        self.jobs.start(path, lambda _: work(), lambda _: self.status.say(f"Wrote {path}"))

    def apply(self, path: Path) -> None:
        """Apply a saved classifier, in place of any other. The case's marks are added to it."""
        result = self.case.result
        assert result is not None

        def load(_: Progress) -> Classifier:
            classifier = load_classifier(path)
            require_fitting(classifier, result.slides, result.provenance, str(path))
            return classifier

        self.jobs.start(_APPLYING, load, self.set_classifier)

    def set_classifier(self, classifier: Classifier | None) -> None:
        """Give the case a classifier, or take it away, in its folder too."""
        case = self.case
        assert case.result is not None
        try:
            if case.folder:
                require_still_there(case.folder, case.fingerprints)
                keep_classifier_in(case.folder, classifier)
        except MoozyError as error:
            self.status.fail(str(error))
            return
        self.status.say("")
        self._await()
        case.set_result(replace(case.result, classifier=classifier), case.unsaved)

    def catch_up(self) -> None:
        """Take the classifier that the case's folder has now, as after its cohort was measured."""
        case, folder = self.case, self.case.folder

        def take(classifier: Classifier | None) -> None:
            if case.result is not None:
                case.set_result(replace(case.result, classifier=classifier), case.unsaved)

        if folder and case.result:
            self.jobs.start(_APPLYING, lambda _: classifier_in(folder), take)

    def _await(self) -> None:
        self._is_awaited = True

    def _result_changed(self, result: CaseResult | None, earlier: CaseResult | None) -> None:
        if not is_same_analysis(result, earlier):  # Another patient's numbers must go at once.
            self._mapped_for, self._is_awaited = None, False
            self.mapped, self.findings, self.problem = None, None, ""
            self.jobs.stop(_APPLYING)
            self.jobs.stop(_MEASURING)

    def _update(self) -> None:
        case = self.case
        result = None if case.study else case.explorable
        marks = case.review.examples
        edits = marks, case.review.erased_examples, case.review.annotations
        wish = (result.slides, result.classifier, edits) if result else None
        if wish != self._mapped_for:
            self._mapped_for = wish
            if result and (marks or result.classifier):
                marked = replace(result, review=case.review)
                self.jobs.start(CLASSIFYING, lambda _: _classified(marked), self._take)
            else:
                self.jobs.stop(CLASSIFYING)
                self._take((None, None, ""))
        # Not before the map is drawn: the two would take turns, and the user waits for the map.
        if not self.jobs.is_running(CLASSIFYING, OVERLAY):
            self._measure()

    def _take(self, outcome: tuple[ClassMap | None, DerivedMap | None, str]) -> None:
        mapped, derived, self.problem = outcome
        if derived is None:
            self.findings = None
            if TISSUE_CLASSES in self.heatmap.derived:
                self.heatmap.drop_derived(TISSUE_CLASSES)
        elif self._is_awaited:
            self._is_awaited = False
            self.heatmap.show_derived(TISSUE_CLASSES, derived)
        else:
            self.heatmap.derived = self.heatmap.derived | {TISSUE_CLASSES: derived}
        self.mapped = mapped

    def _measure(self) -> None:
        mapped, kind = self.mapped, self.heatmap.style.kind
        record = self.case.record if mapped else Review()
        wish = mapped and (mapped, kind, record.annotations, record.drawings)
        if wish == self._measured_for:
            return
        self._measured_for = wish
        if mapped is None:
            self.jobs.stop(_MEASURING)
        else:
            work = partial(_findings, mapped, kind, record)
            self.jobs.start(_MEASURING, work, partial(setattr, self, "findings"))


def _classified(result: CaseResult) -> tuple[ClassMap | None, DerivedMap | None, str]:
    try:
        mapped = classify_tissue(result)
    except MoozyError as error:
        return None, None, str(error)
    if mapped is None:
        return None, None, ""
    by_slide = {slide.name: mapped.colour_numbers(at) for at, slide in enumerate(mapped.slides)}
    names = {number: name for name, number in colour_numbers(mapped.classes).items()}
    return mapped, DerivedMap(by_slide, names), ""


def _findings(mapped: ClassMap, kind: str, record: Review, progress: Progress) -> Findings:
    slides, unsure, shares = mapped.slides, [], []
    for patch in least_sure(mapped, _OFFERED):
        label = mapped.labels[patch.slide_index][patch.row]
        caption = "Unlike any" if label == NO_CLASS else f"{mapped.classes[label]}?"
        unsure.append(Tile.of(slides, patch, caption))
    if kind in slides[0].maps:
        shares = shares_table(mapped, kind, [slide.maps[kind] for slide in slides])
    areas = list(all_areas(mapped, record, [slide.name for slide in slides]))
    accuracy = accuracy_of(mapped.classifier.examples, progress)
    return Findings(accuracy.in_words, unsure, areas, kind, shares)
