"""Give every patch of a case its tissue class, from the case's marks and any classifier it has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.records import Annotation, Floats, Ints, SlideResult
from napari_moozy.store.case import CaseResult
from napari_moozy.store.classifier import Classifier
from napari_moozy.store.reviews.review import Review
from napari_moozy.tables.wording import listed
from napari_moozy.tissue_classes import kinds
from napari_moozy.tissue_classes.fitting import NO_CLASS, classified, fitted
from napari_moozy.tissue_classes.marks import Placed, examples_of, placed_marks
from napari_moozy.tissue_classes.names import UNCLASSIFIED, colour_numbers
from napari_moozy.tissue_classes.neighbours import with_neighbours

NO_TISSUE = -2  # A patch is bare glass, and has no features.
TAUGHT = "Tissue classes were taught by the user from examples. They are not a diagnosis."
LESS_EXCLUDED = "The case, less exclusions"
_MUCH_UNCLASSIFIED = 0.25


@dataclass(frozen=True, eq=False)
class ClassMap:
    """A class map holds each patch's class and scores, slide by slide.

    A label counts among the ``classes``. It is -1 for a patch that is unlike every example, and -2
    for bare glass, whose scores are NaN.
    """

    classifier: Classifier
    slides: tuple[SlideResult, ...]
    labels: tuple[Ints, ...]  # [patches]
    scores: tuple[Floats, ...]  # [patches, classes]
    warnings: tuple[str, ...] = ()

    @property
    def classes(self) -> tuple[str, ...]:
        """These are the names of the classes."""
        return self.classifier.classes

    @property
    def named_labels(self) -> dict[str, int]:
        """These are the labels of tissue by name, with the unclassified last."""
        return {name: label for label, name in enumerate(self.classes)} | {UNCLASSIFIED: NO_CLASS}

    @property
    def basis(self) -> str:
        """This says how many marks the classes rest on, and how many are of this case."""
        examples = self.classifier.examples
        counts = ", ".join(f"{name} {examples.marks_of(name)}" for name in self.classes)
        is_own = np.isin(examples.slide, [slide.source.fingerprint for slide in self.slides])
        own, others = (len(set(examples.slide[rows])) for rows in (is_own, ~is_own))
        if not own:
            where = f"{others} slide(s) of other cases, so the accuracy here may be far lower"
        else:
            where = f"{own} slide(s) of this case" + (f" and {others} of others" if others else "")
        return f"Marks: {counts}. They are on {where}."

    def colour_numbers(self, index: int) -> Floats:
        """Give the number of each patch's colour on one slide, or NaN where it has no class."""
        of_class = colour_numbers(self.classes)
        table = np.array([*map(of_class.get, self.classes), np.nan, np.nan], np.float32)
        return table[self.labels[index]]


def classify_tissue(result: CaseResult) -> ClassMap | None:
    """Map a case's tissue classes, or give None if it has neither marks nor a classifier.

    The case's own marks are added to the examples of any classifier that was applied to it.
    """
    applied, what = result.classifier, "The case's tissue classifier"
    if applied is not None:
        kinds.require_fitting(applied, result.slides, result.provenance, what)
    known = applied.classes if applied else ()
    placed, notes = placed_marks(result.review.examples, result.slides, known)
    if not (placed or applied or notes):
        return None
    erased = result.review.erased_examples
    if placed or applied is None or np.isin(applied.examples.mark, erased).any():
        applied = _taught(placed, result, notes)
        kinds.require_fitting(applied, result.slides, result.provenance, what)
    mapped = class_map_of(applied, result, placed)
    return replace(mapped, warnings=(*notes, *mapped.warnings, *_doubts(mapped, result)))


def class_map_of(
    classifier: Classifier, result: CaseResult, placed: Sequence[Placed] = ()
) -> ClassMap:
    """Apply a classifier that fits a case. A marked patch has the class that it was given."""
    all_labels, all_scores = [], []
    for slide in result.slides:
        labels, scores = classified(classifier.fit, slide.features.values)
        is_glass = ~np.asarray(slide.features.values.any(axis=1))
        has_class = (labels != NO_CLASS) & ~is_glass
        scores = with_neighbours(scores, has_class, slide.features.grid)
        labels[has_class] = scores[has_class].argmax(axis=1)
        labels[is_glass], scores[is_glass] = NO_TISSUE, np.nan
        for each in (each for each in placed if each.slide is slide):
            labels[each.rows] = classifier.classes.index(each.mark.tissue_class)
        all_labels.append(labels)
        all_scores.append(scores)
    own = [kinds.kind_of(slide, result.provenance) for slide in result.slides]
    warnings = list(kinds.doubts(classifier.kind, own))
    if strange := [
        slide.name
        for slide, labels in zip(result.slides, all_labels, strict=True)
        if (labels == NO_CLASS).sum() > _MUCH_UNCLASSIFIED * (labels != NO_TISSUE).sum()
    ]:
        warnings.append(
            f"On {listed(strange)}, over a quarter is unlike every example, so the areas there say "
            "little. Mark some of that tissue."
        )
    return ClassMap(classifier, result.slides, (*all_labels,), (*all_scores,), (*warnings,))


def _doubts(mapped: ClassMap, result: CaseResult) -> Iterator[str]:
    marked = set(mapped.classifier.examples.slide)
    unmarked = [slide.name for slide in result.slides if slide.source.fingerprint not in marked]
    if 0 < len(unmarked) < len(result.slides):
        yield f"Nothing is marked on {listed(unmarked)}, where a class may be missed. Look there."
    if any(later_exclusions(slide, result.review) for slide in result.slides):
        yield (
            "Regions that were excluded after the analysis still count, but in the areas called "
            f"“{LESS_EXCLUDED}”. Analyse the case again to leave them out of all."
        )


def later_exclusions(slide: SlideResult, review: Review) -> list[Annotation]:
    """List a slide's regions to exclude that its analysis did not know of."""
    regions = review.annotations_of(slide.source.fingerprint)
    return [each for each in regions if each.role == "exclude" and each not in slide.annotations]


def _taught(placed: Sequence[Placed], result: CaseResult, notes: Sequence[str]) -> Classifier:
    earlier = result.classifier
    kept = None
    if earlier:
        kept = earlier.examples.only(~np.isin(earlier.examples.mark, result.review.erased_examples))
    examples = examples_of(placed, kept)
    if examples is None or len(examples.classes) < 2:
        left = examples.classes if examples else ()
        found = f"Only one class is marked, {left[0]}." if left else "No mark is left."
        advice = "Mark examples of another class too, so that there is something to tell apart."
        raise MoozyError(" ".join([*notes, found, advice]))
    kind = earlier.kind if earlier else kinds.kind_of(placed[0].slide, result.provenance)
    return Classifier(examples, kind, fitted(examples))
