"""Word the readers' verdicts, drawings and conclusions, the same for every export."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from napari_moozy.export.context import ExportContext
from napari_moozy.export.places import Place
from napari_moozy.export.readers import worded_time
from napari_moozy.map_kinds import map_kind
from napari_moozy.options import NAMED_MODELS
from napari_moozy.store.reviews.review import Conclusion, Drawing, Mark, Score

READERS_DIFFER = "Readers differ"
_BLINDS = {"labels": "labels", "model": "the model's name", "heatmap": "the heatmap at first"}


class NumberedDrawing(NamedTuple):
    """This is a drawing under the number that it has in all of a case's exports."""

    label: str  # such as "D3"
    slide_index: int
    drawing: Drawing
    title: str  # its kind, with any length or size


def verdict_of(place: Place) -> str:
    """Give the verdict that a place's readers share, or say that they differ. It may be empty."""
    given = {mark.verdict.capitalize() for mark in place.marks if mark.verdict}
    return READERS_DIFFER if len(given) > 1 else next(iter(given), "")


def verdicts_on(context: ExportContext, place: Place) -> str:
    """Give every verdict on a place, each after its reader's name if the case has several."""
    return "; ".join(_signed(context, place, lambda mark: (mark.verdict or "").capitalize()))


def notes_on(context: ExportContext, place: Place) -> str:
    """Give every note on a place, each after its reader's name if the case has several."""
    return "\n".join(_signed(context, place, lambda mark: context.text(mark.note)))


def questions_on(context: ExportContext, place: Place) -> str:
    """Give the question that a place's verdicts answer, or each reader's if they are not one."""
    asked = {mark.question for mark in place.marks if mark.verdict}
    if len(asked) < 2:
        return "".join(asked)
    return "\n".join(_signed(context, place, lambda mark: mark.question if mark.verdict else ""))


def _signed(context: ExportContext, place: Place, said: Callable[[Mark], str]) -> Iterator[str]:
    are_several = len(context.reader_names) > 1
    for mark in sorted(place.marks, key=lambda mark: mark.reader):
        if words := said(mark):
            yield f"{context.reader_names[mark.reader]}: {words}" if are_several else words


def drawings_of(context: ExportContext) -> list[NumberedDrawing]:
    """Number the drawings, slide by slide."""
    numbered: list[NumberedDrawing] = []
    for index, slide in enumerate(context.result.slides):
        for drawing in context.result.review.drawings:
            if drawing.slide == slide.source.fingerprint and not drawing.shape.is_empty:
                words = drawing.kind.capitalize(), drawing.measurement(slide.features.grid.mpp)
                title = ", ".join(filter(None, words))
                numbered.append(NumberedDrawing(f"D{len(numbered) + 1}", index, drawing, title))
    return numbered


def conclusions_of(context: ExportContext) -> Iterator[tuple[str, str]]:
    """Yield each conclusion as a line that says whose and when, and then its text."""
    for conclusion in sorted(context.result.review.conclusions, key=lambda each: each.reader):
        if conclusion.text or conclusion.first_text or conclusion.is_finished:
            yield _byline(context, conclusion), _concluded(context, conclusion)


def _byline(context: ExportContext, conclusion: Conclusion) -> str:
    time = "" if context.neutral else worded_time(conclusion.time)
    state = "finished" if conclusion.is_finished else "not finished"
    hidden = ", ".join(_BLINDS.get(name, name) for name in conclusion.blinded_to)
    analysed = {slide.source.fingerprint for slide in context.result.slides}
    if conclusion.slides and set(conclusion.slides) != analysed:
        state += ", but the case's slides have changed since"
    parts = context.reader_names[conclusion.reader], time, state
    return ", ".join(filter(None, parts)) + (f"; blinded to {hidden}" if hidden else "")


def _concluded(context: ExportContext, conclusion: Conclusion) -> str:
    if context.neutral and not context.keep_notes:
        return "The text is left out."
    text = context.text(conclusion.text) or "No conclusion was written."
    first = context.text(conclusion.first_text)
    return f"{text}\nBefore seeing the heatmap: {first}" if first else text


def scores_of(context: ExportContext) -> Iterator[tuple[str, str, str, str, str]]:
    """Yield rows of (reader, model, map, shift, gap)."""
    for score in sorted(context.result.review.scores, key=lambda score: score.key):
        reader, title = context.reader_names[score.reader], map_kind(score.map).title
        title += ", of a sample" * score.is_sampled
        shift, gap = (str(value or "not given") for value in (score.shift, score.gap))
        yield reader, _scored_model(context, score), title, shift, gap


def _scored_model(context: ExportContext, score: Score) -> str:
    if score.model_sha256 == context.model.sha256:
        return context.model.name
    is_hidden = context.neutral and score.model not in NAMED_MODELS
    return "another model" if is_hidden else f"another model: {score.model}"
