"""``napari-moozy export`` writes a saved case in the formats of the table, or else a cohort."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from napari_moozy.cli.options import MapOption, WaitOption
from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.errors import MoozyError
from napari_moozy.export.formats import EXPORT_FORMATS, ExportFormat
from napari_moozy.flags import Command, flag_of, with_flags


def export(
    case: Annotated[Path, Argument(metavar="CASE|COHORT", readable=False)],
    wanted: list[tuple[ExportFormat, Path]],
    kind: MapOption = None,
    cohort: Annotated[
        Path | None, Option(metavar="DIR", help="Add its most similar cases to the report.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Of the cohort: beside those, or on its map.")
    ] = None,
    neutral_names: Annotated[
        bool, Option("--neutral-names", help="Replace names; leave out times and typed text.")
    ] = False,
    keep_notes: Annotated[
        bool,
        Option("--keep-notes", help="With --neutral-names, keep typed text, less known names."),
    ] = False,
    wait_for_umap: WaitOption = False,
    h5ad: Annotated[
        Path | None, Option(metavar="F.h5ad", help="Of a cohort: its --csv table as AnnData.")
    ] = None,
    probe: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Of a cohort: add predictions. Repeats.")
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Of a cohort: its map as PDF, SVG and CSV.")
    ] = None,
    layout: Annotated[
        Literal["PCA", "UMAP", "t-SNE"], Option(case_sensitive=False, help="Of that map.")
    ] = "PCA",
) -> None:
    """Hand on a saved case as a report, annotations, a table or overlays; or a cohort."""
    from napari_moozy.store.cohort import MANIFEST, is_cohort_folder

    if is_cohort_folder(case) or case.name == MANIFEST:
        from napari_moozy.cli.cohorts.export import export_cohort

        tables = [path for exporter, path in wanted if exporter is EXPORT_FORMATS["csv"]]
        is_of_case = len(tables) < len(wanted) or kind or cohort or neutral_names or keep_notes
        if not (is_of_case or tables or h5ad or figures):
            raise MoozyError("Say what to export of the cohort: --csv, --h5ad or --figures.")
        if is_of_case:
            raise MoozyError(
                f"{case} is a cohort, which takes --csv, --h5ad and --figures, and keeps its "
                "names. For the other options, give one of the folders in its cases."
            )
        export_cohort(case, next(iter(tables), None), h5ad, probe or [], figures, layout, label)
        return
    if h5ad or probe or figures:
        raise MoozyError(f"{case} is not a cohort, which --h5ad, --probe and --figures are for.")
    if not wanted:
        raise MoozyError(f"Say what to export: {', '.join(map(flag_of, EXPORT_FORMATS))}.")
    if keep_notes and not neutral_names:
        raise MoozyError("--keep-notes goes with --neutral-names. Without that, every name stays.")

    from napari_moozy.cli.results import with_projection
    from napari_moozy.export import writing
    from napari_moozy.export.context import ExportContext
    from napari_moozy.store.case import case_folder
    from napari_moozy.store.finding import load_and_find

    result, _ = load_and_find(case_folder(case))
    context = ExportContext(result, neutral_names, kind, keep_notes=keep_notes)
    if cohort is not None:
        from napari_moozy.cohort.similar_cases import CaseIndex
        from napari_moozy.store.cohort import load_cohort

        others = load_cohort(cohort)
        column = label and others.labels.require(label)
        context = replace(context, neighbours=CaseIndex(others).nearest(context.result, column))
    for exporter, path in wanted:
        writing.check_export(context, exporter, path)
    with showing_progress() as progress:
        is_shown = context.kind and any(exporter.shows_projection for exporter, _ in wanted)
        if is_shown or result.projection is not None:  # A saved PCA gives way to the UMAP.
            projected = with_projection(context.result, wait_for_umap, progress)
            context = replace(context, result=projected)
        for exporter, path in wanted:
            print(*writing.export(context, exporter, path, progress), sep="\n")
    for text in context.cautions():
        warn(text)
    if any(exporter.shows_tissue for exporter, _ in wanted):
        for text in context.absences():
            warn(f"{text} Put it beside the case, or find it in the viewer and save.")


def with_format_flags() -> Command:
    """Give the command a flag for each row of the table of formats."""
    flags: dict[str, object] = {}
    for name, exporter in EXPORT_FORMATS.items():
        files = "|".join(f"F{ending}" for ending in exporter.writers)
        metavar = "DIR" if exporter.per_slide else files
        if len(exporter.writers) > 1 and not exporter.per_slide:  # Each ending can be wanted.
            option = Option(metavar=metavar, help=f"{exporter.about} Repeats.")
            flags[name] = Annotated[list[Path] | None, option]
        else:
            flags[name] = Annotated[Path | None, Option(metavar=metavar, help=exporter.about)]

    def gather(given: dict[str, Any]) -> list[tuple[ExportFormat, Path]]:
        wanted = []
        for name, value in given.items():
            paths = value if isinstance(value, list) else [value]
            wanted += [(EXPORT_FORMATS[name], path) for path in paths if path]
        return wanted

    return with_flags(export, "wanted", flags, {}, gather)
