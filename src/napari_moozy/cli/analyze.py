"""``napari-moozy analyze`` takes one patient's slides to a case folder."""

from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_moozy.cli.options import ClassifierOption, WaitOption, parse_slide_files
from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.flags import MppOption
from napari_moozy.options import AnalysisOptions, TableOptions


def analyze(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", readable=False)],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The case folder to write.")
    ],
    options: AnalysisOptions,
    table_options: TableOptions,
    case_id: Annotated[
        str | None, Option(metavar="ID", help="The first slide's name, or its folder's accession.")
    ] = None,
    mpp: MppOption = None,
    probe: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Apply a probe that 'evaluate' saved. Repeats."),
    ] = None,
    region: Annotated[
        list[str] | None,
        Option(metavar="[SLIDE=]FILE", help="Keep to its outlines: GeoJSON or XML. Repeats."),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="[SLIDE=]FILE", help="Leave out its outlines. Repeats.")
    ] = None,
    patches: Annotated[
        list[str] | None,
        Option(
            metavar="[SLIDE=]FILE",
            help="Take its patches, and their features if they fit, from another tool. Repeats.",
        ),
    ] = None,
    classifier: ClassifierOption = None,
    wait_for_umap: WaitOption = False,
) -> None:
    """Analyse one patient's slides or feature files."""
    from napari_moozy.slide_files import distinct_slides, files_of
    from napari_moozy.store.destination import check_destination

    for path in inputs:
        files_of(path)
    check_destination(output, case_id, inputs)

    from napari_moozy.cli.results import print_summary, with_projection, with_saved_projections
    from napari_moozy.cli.tissue import print_classes
    from napari_moozy.cohort.evaluation.saved_probes.applying import probe_for
    from napari_moozy.cohort.evaluation.saved_probes.cases import with_probe
    from napari_moozy.export.pictures import with_overlay_pictures, with_projection_picture
    from napari_moozy.pipeline.analyze import analyze_case
    from napari_moozy.pipeline.loading import load_model
    from napari_moozy.store.case import load_case
    from napari_moozy.store.reviews.file import saved_edits
    from napari_moozy.tables.mpp import parse_mpp
    from napari_moozy.tissue_classes.class_map import classify_tissue

    if edits := saved_edits(output):
        warn(f"The {len(edits)} edit(s) of the tissue that are saved in {output} are applied.")
    with showing_progress() as progress:
        keywords = asdict(options)
        paired = parse_slide_files(patches)
        probes = []
        if probe:  # One that does not fit is refused before the run.
            files = [*inputs, *chain(*paired.values())]
            model = load_model(options.model, progress=progress).fed_by(
                options.patch_encoder, files
            )
            keywords = model.keywords(options)
            probes = [probe_for(file, model.method(options)) for file in probe]
        result = analyze_case(
            inputs,
            case_id=case_id,
            mpp=parse_mpp(mpp, distinct_slides(inputs), table_options, warn),
            region=parse_slide_files(region),
            exclude=parse_slide_files(exclude),
            patches=paired,
            classifier=classifier,
            drawn=edits,
            progress=progress,
            **keywords,
        )
        for fitted in probes:
            result = with_probe(result, fitted, model, progress)
        result = with_saved_projections(result, output)
        result.save(output)  # The numbers are safe before any picture is drawn.
        if options.heatmaps:
            result = with_overlay_pictures(result, progress)
            result.save(output)  # The heatmaps do not wait for the UMAP.
            with_projection_picture(with_projection(result, wait_for_umap, progress)).save(output)
    print_summary(result, output)
    if classifier:
        saved = load_case(output)  # It may have marks of its own too.
        if mapped := classify_tissue(saved):
            print_classes(mapped, saved)
