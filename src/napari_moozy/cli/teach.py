"""``napari-moozy teach`` learns tissue classes from examples on a saved case."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_moozy.cli.options import parse_slide_files
from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.errors import MoozyError


def teach(
    case: Annotated[Path, Argument(metavar="CASE", readable=False)],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The classifier to write.")
    ],
    examples: Annotated[
        list[str] | None,
        Option(
            metavar="[SLIDE=]GEOJSON",
            help="Outlines or points with QuPath's classes, in place of the marks that were made "
            "in the viewer. Repeats.",
        ),
    ] = None,
    classifier: Annotated[
        Path | None, Option(metavar="FILE", help="Add to this classifier's examples.")
    ] = None,
) -> None:
    """Teach tissue classes from examples on a case, for 'analyze' and 'cohort --classifier'."""
    from napari_moozy.cli.tissue import print_classes
    from napari_moozy.pipeline.annotations import files_by_slide
    from napari_moozy.pipeline.examples import import_examples
    from napari_moozy.store import classifier as stored
    from napari_moozy.store.case import case_folder, load_case
    from napari_moozy.tissue_classes.class_map import classify_tissue
    from napari_moozy.tissue_classes.kinds import require_fitting

    folder = case_folder(case)
    saved = result = load_case(folder)
    stored.require_classifier_destination(output)
    if examples:
        paths = [slide.source.path for slide in result.slides]
        files, marks = files_by_slide(parse_slide_files(examples), paths, "examples"), []
        with showing_progress() as progress:
            for slide in result.slides:
                for file in files[slide.source.path]:
                    imported, notes = import_examples(file, slide, progress)
                    marks += imported
                    for text in notes:
                        warn(text)
        result = replace(result, classifier=None, review=replace(result.review, examples=(*marks,)))
    elif not result.review.examples:
        problem = (
            f"{folder} has no marks of tissue classes. Make some in the viewer, or give a file."
        )
        raise MoozyError(problem, settings=["examples"])
    if classifier:
        earlier = stored.load_classifier(classifier)
        require_fitting(earlier, result.slides, result.provenance, str(classifier))
        result = replace(result, classifier=earlier)
    try:
        mapped = classify_tissue(result)
    except MoozyError as error:
        raise MoozyError(f"{', '.join(examples or [str(folder)])}: {error}") from error
    if mapped is None:
        raise MoozyError(f"The marks in {folder} are on slides that it no longer has. Make others.")
    stored.save_classifier(mapped.classifier, output)
    print_classes(mapped, result)
    print(f"Saved the classifier in {output}.")
    if examples and saved.review.examples:
        warn(f"The marks that are saved in {folder} were not used, and it keeps its own classes.")
    elif examples:
        try:
            stored.keep_classifier_in(folder, mapped.classifier)
            print(f"The exports of {folder} now have these classes.")
        except MoozyError as error:
            warn(f"The case itself does not get these classes. {error}")
