"""``napari-moozy extract``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from napari_moozy.cli import options
from napari_moozy.cli.terminal import explained, showing_progress, warn
from napari_moozy.errors import MoozyError


def extract(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", readable=False)],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Gets one <stem>.h5 a slide.")
    ],
    model: options.ModelOption = "moozy",
    patch_encoder: options.PatchEncoderOption = None,
    mpp: options.MppOption = None,
    magnification: options.MagnificationOption = 20,
    tissue_sensitivity: options.SensitivityOption = options.DEFAULT_SENSITIVITY,
    device: options.DeviceOption = options.Device.AUTO,
    precision: options.PrecisionOption = options.Precision.AUTO,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
) -> None:
    """Write the patch features of slides, or of folders of slides."""
    from napari_moozy.cohort.extract import extract_slides, slides_in
    from napari_moozy.cohort.workers import Workers
    from napari_moozy.pipeline.plan import Patching
    from napari_moozy.pipeline.recipe import Recipe

    slides, patching = slides_in(inputs), Patching(magnification, tissue_sensitivity)
    sizes, pool = options.parse_mpp(mpp, slides), Workers(workers, scheduler)
    recipe = Recipe(model, patch_encoder, patching, device.value, precision.value)
    failures = 0
    with showing_progress() as progress:
        for outcome in extract_slides(slides, output, recipe, sizes, pool, progress):
            if isinstance(outcome, MoozyError):
                failures += 1
                print(f"Error: {explained(outcome)}", file=sys.stderr)
                continue
            for text in outcome.warnings:
                warn(f"{outcome.file.stem}: {text}")
            made = f"{outcome.patches:,} patches, {outcome.encoder}"
            print(f"{outcome.slide} -> {outcome.file}: {made}")
    if failures and len(slides) > 1:
        print(f"{failures} of {len(slides)} slides failed.", file=sys.stderr)
    if failures:
        raise typer.Exit(2 if failures == len(slides) else 1)
