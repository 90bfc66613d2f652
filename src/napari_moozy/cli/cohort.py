"""``napari-moozy cohort`` analyses every case of a table."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from napari_moozy.cli.options import ClassifierOption, SchedulerOption, WorkersOption
from napari_moozy.cli.terminal import explained, showing_progress, warn
from napari_moozy.errors import MoozyError
from napari_moozy.flags import MppOption
from napari_moozy.options import AnalysisOptions, TableOptions


def cohort(
    table: Annotated[Path, Argument(metavar="TABLE", readable=False)],
    slides: Annotated[Path, Option(metavar="DIR", help="Slides or feature files, at any depth.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The cohort folder to write.")
    ],
    options: AnalysisOptions,
    table_options: TableOptions,
    mpp: MppOption = None,
    patches: Annotated[
        Path | None,
        Option(metavar="DIR", help="Another tool's files of patches, named after the slides."),
    ] = None,
    classifier: ClassifierOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Analyse every case of a table of patients and slides. Run it again to carry on."""
    from napari_moozy.cohort.listing import find_cases, patches_to_use, table_options_to_use
    from napari_moozy.cohort.workers import Workers
    from napari_moozy.tables.mpp import parse_mpp

    pool = Workers(workers, scheduler, options.on_cpu_if_int8().device)
    patches = patches_to_use(output, patches, warn)
    table_options = table_options_to_use(output, table, table_options, warn)
    listing = find_cases(table, slides, warn, patches, table_options)
    sizes = parse_mpp(mpp, listing.files, table_options, warn)

    from napari_moozy.cohort.run import run_cohort
    from napari_moozy.store.cohort import STATUS
    from napari_moozy.store.cohort_tissue import TISSUE_TABLE

    try:
        with showing_progress() as progress:
            outcomes = run_cohort(
                listing,
                output,
                options,
                sizes,
                pool,
                warn,
                progress,
                patches,
                classifier=classifier,
            )
    except KeyboardInterrupt:
        warn("Stopped. Finished cases are kept: run the same command to carry on.")
        raise
    errors = [outcome for outcome in outcomes.values() if isinstance(outcome, MoozyError)]
    print(f"{len(outcomes) - len(errors):,} of {len(outcomes):,} cases are done, in {output}.")
    if len(errors) < len(outcomes) and (output / TISSUE_TABLE).exists():
        print(f"The areas of the tissue classes are in {output / TISSUE_TABLE}.")
    if errors:
        status = output / STATUS
        summary = f"{len(errors):,} failed; {status} says why. Fix them, and run this again."
        settings = dict.fromkeys(name for error in errors for name in error.settings)
        hint = " ".join(dict.fromkeys(error.hint for error in errors if error.hint))
        warn(explained(MoozyError(summary, settings=list(settings), hint=hint)))
        raise Exit(1)
