"""``napari-moozy check`` tests a saved case's heatmap."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_moozy.cli.options import MapOption
from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions


def check(
    case: Annotated[Path, Argument(metavar="CASE", readable=False)],
    kind: MapOption = None,
    deletion: Annotated[
        bool,
        Option(
            "--deletion", help="Also remove top, bottom and random patches; for the report too."
        ),
    ] = False,
    model: Annotated[
        str, Option(metavar="PATH", help="The case's model, if that is a file of your own.")
    ] = AnalysisOptions.model,
) -> None:
    """Check a case's heatmap against its tissue classes, or with a deletion test."""
    from napari_moozy.cli.tissue import print_classes, print_table
    from napari_moozy.export.context import ExportContext
    from napari_moozy.store.case import case_folder, load_case
    from napari_moozy.store.reviews.file import save_review
    from napari_moozy.tissue_classes.class_map import classify_tissue
    from napari_moozy.tissue_classes.relevance import ABOUT_SHARES, shares_table

    folder = case_folder(case)
    result = load_case(folder)
    context = ExportContext(result, chosen_kind=kind)
    if mapped := classify_tissue(result):
        print_classes(mapped, result)
    if context.kind is None:
        problem = f"{folder} has no heatmap to check. {result.why_no_maps}"
        if deletion or not mapped:
            raise MoozyError(problem)
        warn(problem)
        return
    if mapped:
        print(f"\n{context.legend.title}, by class. {ABOUT_SHARES}")
        maps = [slide.maps[context.kind] for slide in result.slides]
        print_table(shares_table(mapped, context.kind, maps))
    elif not deletion:
        problem = f"{folder} has no tissue classes. Teach some, or ask for the deletion test."
        raise MoozyError(problem, settings=["deletion"])
    if deletion:
        from napari_moozy.pipeline.deletion import deletion_test

        with showing_progress() as progress:
            test = deletion_test(result, context.kind, model, progress)
        print(f"Deletion test: {context.legend.title}.")
        print_table(test.table())
        print(test.verdict)
        save_review(folder, result.review, result.review.with_deletion_test(test))
