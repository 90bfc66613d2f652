"""Name tissue classes, and mark their examples. Each change can be undone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from psygnal import Signal

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import footprint
from napari_moozy.pipeline.examples import import_examples
from napari_moozy.records import PatchGrid
from napari_moozy.store.reviews.review import Example, Review
from napari_moozy.tissue_classes.marks import is_on_tissue, new_example, placed_marks
from napari_moozy.tissue_classes.names import USUAL_CLASSES, class_name, require_few_enough
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.case import STUDY_IS_FIXED, OpenCase
from napari_moozy.viewer.session.events import Evented, Status
from napari_moozy.viewer.session.history import History, Step


class HeldMark(NamedTuple):
    """This is a mark as a classifier holds it: as some of the patches that it covered."""

    id: str
    tissue_class: str
    area: shapely.Geometry


@dataclass(eq=False)
class Marking(Evented):
    """This part changes the examples in the case's review."""

    case: OpenCase
    jobs: Jobs
    status: Status
    history: History
    named: tuple[str, ...] = USUAL_CLASSES[:2]  # These stay on offer from case to case.
    wanted: str = USUAL_CLASSES[0]

    marked = Signal()  # The user has changed the marks, and expects to see the classes.

    @property
    def obstacle(self) -> str | None:
        """This says why nothing can be marked now, if that is so."""
        case = self.case
        return STUDY_IS_FIXED if case.study else case.no_result or case.no_exploring

    @property
    def marks(self) -> tuple[Example, ...]:
        """These are the marks on the attached slides."""
        return self.case.review.only(self.case.fingerprints).examples

    @property
    def applied_classes(self) -> tuple[str, ...]:
        """These are the classes of any classifier that was applied to the case."""
        result = self.case.own_result
        return result.classifier.classes if result and result.classifier else ()

    @property
    def counts(self) -> dict[str, int]:
        """These are the classes on offer, each with its number of marks in this case."""
        counts = dict.fromkeys(self.applied_classes, 0)
        marked = Counter(mark.tissue_class for mark in self.marks)
        for name in (*marked, *self.named):
            counts.setdefault(class_name(name, counts), 0)
        for name, count in marked.items():
            counts[class_name(name, counts)] += count
        return counts

    @property
    def chosen(self) -> str | None:
        """This is the class that the next mark gets."""
        return self.wanted if self.wanted in self.counts else next(iter(self.counts), None)

    def add_class(self, typed: str) -> None:
        """Offer another class, and choose it."""
        try:
            name = class_name(typed, self.counts)
            require_few_enough([*{*self.counts, name}])
        except MoozyError as error:
            self.status.fail(str(error))
            return
        self.status.drop_error()
        self.named, self.wanted = tuple(dict.fromkeys([*self.named, name])), name

    def rename_class(self, typed: str) -> None:
        """Give the chosen class another name. With that of another class, the two become one."""
        old, gone = self.chosen, self._of_chosen()
        try:
            name = class_name(typed, (other for other in self.counts if other != old))
        except MoozyError as error:
            self.status.fail(str(error))
            return
        is_joined = name != old and name in self.counts
        self.status.say(f"{old} is now part of {name}." if is_joined else "")
        self.named = tuple(dict.fromkeys(name if other == old else other for other in self.named))
        self.wanted = name
        if gone:
            shapes = ((mark.slide, shapely.from_wkt(mark.level0_wkt)) for mark in gone)
            renamed = [new_example(slide, name, shape) for slide, shape in shapes]
            self._swap(f"renaming {old}", gone, renamed)

    def remove_class(self) -> None:
        """Remove the chosen class, with its marks."""
        name, gone = self.chosen, self._of_chosen()
        self.named = tuple(other for other in self.named if other != name)
        self.status.say("")
        if gone:
            self._swap(f"removing {name}", gone, [])

    def mark(self, shapes: Mapping[Path, shapely.Geometry]) -> None:
        """Mark points or areas as the chosen class. They are in level-0 pixels, by slide path."""
        if self.obstacle or self.chosen is None:
            self.status.say(self.obstacle or "Add a class first.")
            return
        marks = []
        for path, shape in shapes.items():
            if slide := self.case.analysed(path):
                mark = new_example(slide.source.fingerprint, self.chosen, shape)
                marks += [mark] if is_on_tissue(mark, slide) else []
        if marks:
            self._add(f"marking {self.chosen}", marks, [])
        else:
            is_sampled = self.case.result and self.case.result.sampling
            where = "off the tissue, or outside the sample" if is_sampled else "off the tissue"
            self.status.fail(f"That is {where}: no patch was analysed there, so it is no example.")

    def erase(self, path: Path, point: shapely.Point) -> None:
        """Remove the smallest mark at a point of a slide."""
        slide = self.case.analysed(path)
        own = self.case.review.only([slide.source.fingerprint]).examples if slide else ()
        shapes = {mark: shapely.from_wkt(mark.level0_wkt) for mark in own}
        reach = slide.features.grid.level0_side * 0.5**0.5 if slide else 0
        near = [mark for mark, shape in shapes.items() if shape.distance(point) <= reach]
        self.status.say("")
        if near:
            mark = min(near, key=lambda each: (shapes[each].area, shapes[each].distance(point)))
            self._swap(f"erasing a mark of {mark.tissue_class}", [mark], [])
        elif held := [mark for mark in self.held_marks(path) if mark.area.intersects(point)]:
            forward, back = (partial(_with_erased, held[0].id, state) for state in (True, False))
            self.marked.emit()
            self.history.take(Step(f"erasing a mark of {held[0].tissue_class}", forward, back))
        else:
            self.status.say("There is no mark there.")

    def held_marks(self, path: Path) -> list[HeldMark]:
        """List the marks on a slide that only the applied classifier holds."""
        slide, result, review = self.case.analysed(path), self.case.result, self.case.review
        if not (slide and result and result.classifier):
            return []
        examples, side = result.classifier.examples, slide.features.grid.level0_side
        examples = examples.only(examples.slide == slide.source.fingerprint)
        known = {*review.erased_examples, *(mark.id for mark in review.examples)}
        held = []
        for mark_id in sorted(set(examples.mark.tolist()) - known):
            own = examples.only(examples.mark == mark_id)
            patches = PatchGrid(np.rint(own.position * side).astype(np.int64), side)
            area = footprint(patches, np.ones(len(patches), bool))
            held.append(HeldMark(mark_id, own.classes[0], area))
        return held

    def import_file(self, file: Path, path: Path) -> None:
        """Add a file's classified outlines as marks on the slide at ``path``."""
        slide = self.case.analysed(path)
        assert slide is not None

        def imported(outcome: tuple[list[Example], list[str]]) -> None:
            marks, notes = outcome
            count = len({*marks} - {*self.marks})
            self._add("importing marks", marks, [f"Imported {count:,} new mark(s).", *notes])

        work = partial(import_examples, file, slide)
        self.jobs.start(file, work, imported, self.status.progress_messages())

    def _of_chosen(self) -> list[Example]:
        classes, chosen = self.counts, self.chosen
        return [mark for mark in self.marks if class_name(mark.tissue_class, classes) == chosen]

    def _add(self, words: str, marks: Sequence[Example], notes: Sequence[str]) -> None:
        """Add marks, unless they contradict the others."""
        if self.case.result is None:
            return
        new = [mark for mark in dict.fromkeys(marks) if mark not in self.case.review.examples]
        try:
            placed_marks([*self.marks, *new], self.case.result.slides, self.applied_classes)
        except MoozyError as error:
            self.status.fail(f"Nothing was marked. {error}")
            return
        self.status.say(" ".join(notes))
        if new:
            self._swap(words, [], new)

    def _swap(self, words: str, gone: Sequence[Example], new: Sequence[Example]) -> None:
        self.marked.emit()
        self.history.take(Step(words, partial(_swapped, gone, new), partial(_swapped, new, gone)))


def _swapped(gone: Sequence[Example], new: Sequence[Example], review: Review) -> Review:
    replaced = {mark.id for mark in (*gone, *new)}
    kept = (mark for mark in review.examples if mark.id not in replaced)
    erased = [mark_id for mark_id in review.erased_examples if mark_id not in replaced]
    erased += {mark.id for mark in gone} - {mark.id for mark in new}
    return replace(review, examples=(*kept, *new), erased_examples=tuple(erased))


def _with_erased(mark_id: str, is_erased: bool, review: Review) -> Review:
    others = tuple(other for other in review.erased_examples if other != mark_id)
    return replace(review, erased_examples=(*others, mark_id) if is_erased else others)
