"""``napari-moozy cohort``."""

from pathlib import Path
from typing import Annotated

import typer

from napari_moozy.cli import options
from napari_moozy.cli.terminal import showing_progress, warn


def cohort(
    table: Annotated[Path, typer.Argument(metavar="TABLE", readable=False)],
    slides: Annotated[
        Path, typer.Option(metavar="DIR", help="Slides or feature files, at any depth.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The cohort folder to write.")
    ],
    model: options.ModelOption = "moozy",
    patch_encoder: options.PatchEncoderOption = None,
    mpp: options.MppOption = None,
    magnification: options.MagnificationOption = 20,
    tissue_sensitivity: options.SensitivityOption = options.DEFAULT_SENSITIVITY,
    max_patches: options.MaxPatchesOption = None,
    no_heatmaps: options.NoHeatmapsOption = False,
    device: options.DeviceOption = options.Device.AUTO,
    precision: options.PrecisionOption = options.Precision.AUTO,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Analyse every case of a table of patients and slides. Run it again to carry on."""
    from napari_moozy.cohort.listing import find_cases
    from napari_moozy.cohort.workers import Workers
    from napari_moozy.pipeline.plan import Patching

    patching, pool = Patching(magnification, tissue_sensitivity), Workers(workers, scheduler)
    listing = find_cases(table, slides, warn)
    sizes = options.parse_mpp(mpp, [file for case in listing.cases for file in case.files])

    from napari_moozy.cohort.run import run_cohort
    from napari_moozy.pipeline.recipe import Recipe
    from napari_moozy.store.cohort import STATUS

    recipe = Recipe(
        model, patch_encoder, patching, device.value, precision.value, max_patches, not no_heatmaps
    )
    try:
        with showing_progress() as progress:
            outcomes = run_cohort(listing, output, recipe, sizes, pool, warn, progress)
    except KeyboardInterrupt:
        warn("Stopped. Finished cases are kept: run the same command to carry on.")
        raise
    failures = sum(isinstance(outcome, str) for outcome in outcomes.values())
    print(f"{len(outcomes) - failures:,} of {len(outcomes):,} cases are done, in {output}.")
    if failures:
        warn(f"{failures:,} failed; {output / STATUS} says why. Fix them, and run this again.")
        raise typer.Exit(1)
