"""Write the report's sections on the tissue itself, and on what readers recorded of it."""

from collections.abc import Iterator

from PIL import Image

from napari_moozy.export import record
from napari_moozy.export.context import ExportContext
from napari_moozy.export.overview import close_up_figure, overview_figure
from napari_moozy.export.places import Place
from napari_moozy.export.readers import SCORE_SCALES
from napari_moozy.export.report.parts import Card, Section, drawn, picture_of
from napari_moozy.records import Progress

_PLACE_SIDE = 336
_HEADINGS = {"Hotspot": "Hotspots", "Low": "Low regions, for contrast", "Marked": "Other marks"}


def conclusions(context: ExportContext) -> Iterator[Section]:
    """Yield the section of every reader's conclusion, if there is any."""
    if statements := tuple(record.conclusions_of(context)):
        yield Section("Conclusions" if len(statements) > 1 else "Conclusion", statements=statements)


def scores(context: ExportContext) -> Iterator[Section]:
    """Yield the section of the readers' shift and gap scores, if there are any."""
    if rows := tuple(record.scores_of(context)):
        header = "Reader", "Model", "Heatmap", "Shift", "Gap"
        yield Section("Scores of the heatmap", (SCORE_SCALES,), (header, *rows))


def overviews(context: ExportContext, progress: Progress) -> Iterator[Section]:
    """Yield the section of each slide as it was scanned, with nothing over it."""
    images = []
    for index, name in enumerate(context.names):
        progress("Drawing the slides", index, len(context.names))
        if context.slides[index]:
            images.append(drawn(overview_figure(context, index), f"{name}, as scanned"))
    if images:
        yield Section("H&E overview", pictures=tuple(images))


def drawings(context: ExportContext, progress: Progress) -> Iterator[Section]:
    """Yield the section of the drawings: where they lie, and then each one close up."""
    numbered, images, cards = record.drawings_of(context), [], []
    for index, name in enumerate(context.names):
        if own := [each for each in numbered if each.slide_index == index]:
            images.append(drawn(overview_figure(context, index, own), f"{name} and its drawings"))
    for done, each in enumerate(numbered):
        progress("Picturing the drawings", done, len(numbered))
        title, drawing = f"{each.label}: {each.title}", each.drawing
        has_tissue = context.slides[each.slide_index] is not None
        picture = drawn(close_up_figure(context, each), title) if has_tissue else None
        centre = "x {:,.0f}, y {:,.0f}".format(*drawing.shape.centroid.coords[0])
        lines = [context.names[each.slide_index], centre, context.reader_names[drawing.reader]]
        cards.append(Card(picture, title, lines, context.text(drawing.name)))
    if cards:
        yield Section("Measurements, arrows and notes", pictures=tuple(images), cards=tuple(cards))


def places(context: ExportContext, progress: Progress) -> Iterator[Section]:
    """Yield a section for each kind of place, with a card of its verdicts for each place."""
    for kind, heading in _HEADINGS.items():
        progress("Reading the hotspots", 0, 0)
        own = [place for place in context.places if place.kind == kind]
        asked = {mark.question for place in own for mark in place.marks if mark.verdict}
        shared = "".join(asked) if len(asked) == 1 else ""
        about = (f"The verdicts answer: “{shared}”",) if shared else ()
        if own:
            cards = tuple(_card(context, place, with_question=not shared) for place in own)
            yield Section(heading, about, cards=cards)


def _card(context: ExportContext, place: Place, with_question: bool) -> Card:
    picture = None
    if slide := context.slides[place.slide_index]:
        pixels = slide.square_picture(place.square, _PLACE_SIDE)
        picture = picture_of(Image.fromarray(pixels), place.title)
    left, top, side = place.square
    lines = [context.names[place.slide_index], f"x {left + side // 2:,}, y {top + side // 2:,}"]
    if mpp := context.result.slides[place.slide_index].features.grid.mpp:
        lines.append(f"{side * mpp:.0f} µm wide")
    if with_question and (questions := record.questions_on(context, place)):
        lines.append(questions)
    for mark in sorted(place.marks, key=lambda mark: mark.reader):
        if mark.reader or len(context.reader_names) > 1:
            verdict = (mark.verdict or "no verdict").capitalize()
            lines.append(f"{context.reader_names[mark.reader]}: {verdict}")
    title = f"{place.title}: {record.verdict_of(place) or 'not reviewed'}"
    return Card(picture, title, lines, record.notes_on(context, place))
