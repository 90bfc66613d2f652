"""Read and tell of a case's tissue classes. This imports NumPy, so commands import it late."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_moozy.cli.options import parse_slide_files
from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.annotations import files_by_slide
from napari_moozy.pipeline.examples import import_examples
from napari_moozy.store.case import CaseResult
from napari_moozy.store.classifier import Classifier, keep_classifier_in
from napari_moozy.store.reviews.review import Example
from napari_moozy.tissue_classes.accuracy import accuracy_of
from napari_moozy.tissue_classes.areas import about_areas, all_areas, areas_table
from napari_moozy.tissue_classes.class_map import TAUGHT, ClassMap


def imported_examples(values: list[str], result: CaseResult) -> tuple[Example, ...]:
    """Read the marks in the files that ``--examples`` names."""
    paths = [slide.source.path for slide in result.slides]
    files, marks = files_by_slide(parse_slide_files(values), paths, "examples"), []
    with showing_progress() as progress:
        for slide in result.slides:
            for file in files[slide.source.path]:
                imported, notes = import_examples(file, slide, progress)
                marks += imported
                for text in notes:
                    warn(text)
    return tuple(marks)


def would_lose(earlier: Classifier, mapped: ClassMap) -> bool:
    """Tell whether a classifier has examples of other cases that a class map's does not."""
    own = {slide.source.fingerprint for slide in mapped.slides}
    return bool(set(earlier.examples.slide) - own - set(mapped.classifier.examples.slide))


def warn_of_earlier_marks(mapped: ClassMap, result: CaseResult, file: Path) -> None:
    """Say that marks stay in a classifier, though they may have been deleted from their file."""
    examples = mapped.classifier.examples
    is_own = np.isin(examples.slide, [slide.source.fingerprint for slide in result.slides])
    if stayed := set(examples.mark[is_own]) - {mark.id for mark in result.review.examples}:
        warn(
            f"{file} has {len(stayed):,} other mark(s) on this case, and they stay. To drop one, "
            "erase it in the viewer, and save the classifier there."
        )


def give_to_case(mapped: ClassMap, saved: CaseResult, folder: Path) -> None:
    """Let a case's exports have the new classes, unless it would lose any of its own."""
    if saved.review.examples or (saved.classifier and would_lose(saved.classifier, mapped)):
        warn(f"{folder} keeps its own tissue classes, which were not used.")
        return
    try:
        keep_classifier_in(folder, mapped.classifier)
    except MoozyError as error:
        warn(f"The case itself does not get these classes. {error}")
    else:
        instead = ", in place of the last" if saved.classifier else ""
        print(f"The exports of {folder} now have these classes{instead}.")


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
