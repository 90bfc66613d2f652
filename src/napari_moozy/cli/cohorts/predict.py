"""``napari-moozy predict`` applies a saved probe to every case of a cohort."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_moozy.cli.terminal import warn


def predict(
    folder: Annotated[Path, Argument(metavar="COHORT", readable=False)],
    probe: Annotated[Path, Option(metavar="FILE", help="From 'evaluate --save-probe'.")],
    output: Annotated[Path, Option("--output", "-o", metavar="F.csv", help="The table to write.")],
) -> None:
    """Apply a saved probe to a cohort, which needs no labels."""
    from napari_moozy.cohort.evaluation.saved_probes.cohorts import write_predictions
    from napari_moozy.store.cohort import load_cohort

    print(write_predictions(load_cohort(folder), probe, output, warn))
