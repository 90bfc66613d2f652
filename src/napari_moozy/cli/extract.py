"""``napari-moozy extract`` writes slides' patch features."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from napari_moozy.cli.options import SchedulerOption, WorkersOption
from napari_moozy.cli.terminal import explained, showing_progress, warn
from napari_moozy.errors import MoozyError
from napari_moozy.flags import MppOption
from napari_moozy.options import AnalysisOptions, TableOptions


def extract(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", readable=False)],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Gets one <stem>.h5 a slide.")
    ],
    options: AnalysisOptions,
    table_options: TableOptions,
    mpp: MppOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Write the patch features of slides, or of folders of slides."""
    from napari_moozy.cohort.extract import extract_slides, slides_in
    from napari_moozy.cohort.workers import Workers
    from napari_moozy.tables.mpp import parse_mpp

    slides = slides_in(inputs)
    sizes = parse_mpp(mpp, slides, table_options, warn)
    pool = Workers(workers, scheduler, options.on_cpu_if_int8().device)
    failures = 0
    with showing_progress() as progress:
        for _, outcome in extract_slides(slides, output, options, sizes, pool, progress):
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
        raise Exit(2 if failures == len(slides) else 1)
