"""``napari-moozy teach`` learns tissue classes from examples on a saved case."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
    from napari_moozy.cli import tissue
    from napari_moozy.store import classifier as stored
    from napari_moozy.store.case import case_folder, load_case
    from napari_moozy.tissue_classes.class_map import classify_tissue
    from napari_moozy.tissue_classes.kinds import require_fitting

    folder = case_folder(case)
    saved = result = load_case(folder)
    stored.require_classifier_destination(output)
    if examples:
        review = replace(result.review, examples=tissue.imported_examples(examples, result))
        result = replace(result, classifier=None, review=review)
    elif not result.review.examples:
        raise MoozyError(
            f"{folder} has no marks of tissue classes. Make some in the viewer, or give a file. To "
            "apply a classifier as it is, give it to 'analyze'.",
            settings=["examples"],
        )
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
    if output.exists() and tissue.would_lose(stored.load_classifier(output), mapped):
        problem = f"{output} has other cases' examples. Add to it, or choose another name."
        raise MoozyError(problem, settings=["classifier"])
    stored.save_classifier(mapped.classifier, output)
    if classifier:
        tissue.warn_of_earlier_marks(mapped, result, classifier)
    tissue.print_classes(mapped, result)
    print(f"Saved the classifier in {output}.")
    if examples:
        tissue.give_to_case(mapped, saved, folder)
