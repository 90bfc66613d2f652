"""Print a case's tissue classes. This imports NumPy, so the commands import it late."""

from collections.abc import Sequence

from napari_moozy.cli.terminal import warn
from napari_moozy.store.case import CaseResult
from napari_moozy.tissue_classes.accuracy import accuracy_of
from napari_moozy.tissue_classes.areas import about_areas, all_areas, areas_table
from napari_moozy.tissue_classes.class_map import TAUGHT, ClassMap


def print_classes(mapped: ClassMap, result: CaseResult) -> None:
    """Print what the classes rest on, how accurate they are, and their areas."""
    for text in mapped.warnings:
        warn(text)
    print(TAUGHT, mapped.basis, accuracy_of(mapped.classifier.examples).in_words, sep="\n")
    names = [slide.name for slide in result.slides]
    print_table(areas_table(all_areas(mapped, result.review, names)))
    print(about_areas(mapped))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows of text in columns, between blank lines."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    print("", *lines, "", sep="\n")
