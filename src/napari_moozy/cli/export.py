"""``napari-moozy export``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.errors import MoozyError


def export(
    case: Annotated[Path, typer.Argument(metavar="CASE", readable=False)],
    report: Annotated[
        list[Path] | None, typer.Option(metavar="F.html|F.pdf", help="The report. Repeats.")
    ] = None,
    geojson: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Tissue, hotspots and regions, for QuPath.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="F", help="A row for each patch.")] = None,
    overlay: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A PNG and an OME-TIFF of each slide.")
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option("--map", metavar="NAME", help="The heatmap; by default the model's first."),
    ] = None,
    cohort: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Add its most similar cases to the report.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Of the cohort, to show beside them.")
    ] = None,
    neutral_names: Annotated[
        bool, typer.Option("--neutral-names", help="Replace the case's and the slides' names.")
    ] = False,
) -> None:
    """Hand on a saved case: a report, annotations, a table or overlays."""
    given = [("geojson", geojson), ("csv", csv), ("overlay", overlay)]
    wanted = [(what, path) for what, path in given if path] + [
        ("report", it) for it in report or ()
    ]
    if not wanted:
        raise MoozyError("Say what to export: --report, --geojson, --csv or --overlay.")

    from napari_moozy.export import formats
    from napari_moozy.export.context import ExportContext
    from napari_moozy.store.case import case_folder
    from napari_moozy.store.finding import load_and_find

    folder = case_folder(case)
    context = ExportContext(load_and_find(folder)[0], neutral_names, kind)
    if cohort is not None:
        from napari_moozy.cohort.similar_cases import CaseIndex
        from napari_moozy.store.cohort import load_cohort

        others = load_cohort(cohort)
        column = label and others.labels.require(label)
        context = replace(context, neighbours=CaseIndex(others).nearest(context.result, column))
    for what, path in wanted:
        formats.check_export(context, what, path)
    with showing_progress() as progress:
        if report and context.kind and context.result.projection is None:
            from napari_moozy.heatmaps.projection import COMPUTING_UMAP, project_patches
            from napari_moozy.records import FEATURES

            progress(COMPUTING_UMAP, 0, 0)
            projections = {FEATURES: project_patches(context.result.slides)}
            context = replace(context, result=replace(context.result, projections=projections))
        for what, path in wanted:
            print(*formats.export(context, what, path, progress), sep="\n")
    for text in context.absences() if report or overlay else ():
        warn(f"{text} Put it beside the case, or find it in the viewer and save.")
