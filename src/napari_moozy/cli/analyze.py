"""``napari-moozy analyze``."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_moozy.cli.options import MppOption, parse_mpp, parse_regions
from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions

if TYPE_CHECKING:
    from napari_moozy.store.case import CaseResult


def analyze(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", readable=False)],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The case folder to write.")
    ],
    options: AnalysisOptions,
    case_id: Annotated[
        str | None, typer.Option(metavar="ID", help="By default, the first slide's name.")
    ] = None,
    mpp: MppOption = None,
    probe: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Apply a probe that 'evaluate' saved. Repeats."),
    ] = None,
    region: Annotated[
        list[str] | None,
        typer.Option(metavar="[SLIDE=]GEOJSON", help="Analyse only inside its outlines. Repeats."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="[SLIDE=]GEOJSON", help="Leave out its outlines. Repeats."),
    ] = None,
) -> None:
    """Analyse one patient's slides or feature files."""
    from napari_moozy.slide_files import distinct_slides, files_of
    from napari_moozy.store.destination import check_destination

    for path in inputs:
        files_of(path)
    check_destination(output, case_id, inputs)

    from napari_moozy.cohort.evaluation.saved_probes import probe_for, with_probe
    from napari_moozy.export.pictures import with_overlay_pictures, with_projection_picture
    from napari_moozy.heatmaps.projection import COMPUTING_UMAP, project_patches
    from napari_moozy.pipeline.analyze import analyze_case
    from napari_moozy.pipeline.loading import load_model
    from napari_moozy.records import FEATURES

    with showing_progress() as progress:
        keywords, probes = asdict(options), []
        if probe:  # One that does not fit is refused before the run.
            model = load_model(options.model, progress=progress).fed_by(options.patch_encoder)
            keywords = model.keywords(options)
            probes = [probe_for(file, model.method(options)) for file in probe]
        result = analyze_case(
            inputs,
            case_id=case_id,
            mpp=parse_mpp(mpp, distinct_slides(inputs)),
            region=parse_regions(region),
            exclude=parse_regions(exclude),
            progress=progress,
            **keywords,
        )
        for fitted in probes:
            result = with_probe(result, fitted, model, progress)
        result = _with_saved_projections(result, output)
        result.save(output)  # The numbers are safe before any picture is drawn.
        if options.heatmaps:
            result = with_overlay_pictures(result, progress)
            result.save(output)  # The heatmaps do not wait for the UMAP.
            if result.projection is None:
                progress(COMPUTING_UMAP, 0, 0)
                result = replace(result, projections={FEATURES: project_patches(result.slides)})
            with_projection_picture(result).save(output)
    _report(result, output)


def _with_saved_projections(result: "CaseResult", folder: Path) -> "CaseResult":
    from napari_moozy.store.case import load_case

    with suppress(MoozyError):
        earlier = load_case(folder)
        names = [[slide.name for slide in each.slides] for each in (earlier, result)]
        if earlier.key == result.key and names[0] == names[1] and result.kinds:
            return result.with_projections_of(earlier)
    return result


def _report(result: "CaseResult", output: Path) -> None:
    from napari_moozy.heatmaps.adaptive_regions import adaptive_regions
    from napari_moozy.heatmaps.legend import prediction_lines, prediction_title

    for text in result.warnings:
        warn(text)
    print(f"Saved {result.case_id} in {output}. Model: {result.provenance.model.label}.")
    shares = result.slide_shares
    for index, slide in enumerate(result.slides):
        share = "" if shares is None else f", {shares[index]:.0%} of the case's relevance"
        grid = slide.features.grid
        size = f" from {grid.mpp:.4g} µm/px" if grid.mpp else ""
        print(f"  {slide.name}: {len(grid):,} patches{size}{share}")
        if regions := adaptive_regions(slide):
            patches, weight = len(regions[-1].rows), regions[-1].weight
            interest = f"the one of interest has {patches:,} patch(es) and weighs {weight:.0%}"
            print(f"    {len(regions):,} region(s); {interest}")
    for prediction in result.predictions:
        values = (" ".join(filter(None, line)) for line in prediction_lines(prediction))
        print(f"  Predicted {prediction_title(prediction)}: {', '.join(values)}")
        if prediction.basis:
            print(f"    {prediction.basis}")
