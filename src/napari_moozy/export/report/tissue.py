"""Write the report's sections on taught tissue classes, and on the checks of the heatmap."""

from collections.abc import Iterator

from napari_moozy.export.context import ExportContext
from napari_moozy.export.report.parts import Section, drawn
from napari_moozy.export.tissue_figures import class_figure, deletion_figure
from napari_moozy.map_kinds import map_kind
from napari_moozy.records import Progress
from napari_moozy.tissue_classes.accuracy import accuracy_of
from napari_moozy.tissue_classes.areas import about_areas, all_areas, areas_table
from napari_moozy.tissue_classes.class_map import TAUGHT
from napari_moozy.tissue_classes.relevance import ABOUT_SHARES, shares_table


def classes(context: ExportContext, progress: Progress) -> Iterator[Section]:
    """Yield the class maps with their areas, and the heatmap's share in each class."""
    if (mapped := context.class_map) is None:
        return
    accuracy = accuracy_of(mapped.classifier.examples, progress).in_words
    images = []
    for index, name in enumerate(context.names):
        progress("Drawing the tissue classes", index, len(context.names))
        if mapped.slides[index].features.grid.has_coordinates:
            images.append(drawn(class_figure(context, index), f"{name} and its tissue classes"))
    table = areas_table(all_areas(mapped, context.result.review, context.names, context.text))
    about = f"{TAUGHT} {mapped.basis}", accuracy, about_areas(mapped)
    yield Section("Tissue classes, taught by the user", about, tuple(table), tuple(images))
    if kind := context.kind:
        shares = shares_table(mapped, kind, [slide.maps[kind] for slide in mapped.slides])
        words = f"{context.legend.title}, by the classes that the user taught. {ABOUT_SHARES}"
        yield Section("The heatmap, by tissue class", (words,), tuple(shares))


def deletion_tests(context: ExportContext) -> Iterator[Section]:
    """Yield each deletion test that was run on this analysis."""
    for test in context.result.review.deletion_tests:
        if test.is_of(context.result.key, context.result.slides):
            picture = drawn(deletion_figure(test), "How far the result moves as patches go")
            title = f"Deletion test: {map_kind(test.map).title}"
            yield Section(title, (test.verdict,), pictures=(picture,))
