"""``napari-moozy reviews`` gathers what readers recorded into one table."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from napari_moozy.cli.terminal import warn


def reviews(
    cohorts: Annotated[list[Path], Argument(metavar="COHORT...", readable=False)],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="F.csv", help="Write a row for each reader and case."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Tabulate readers' reviews, with each model's mean scores and the readers' agreement."""
    from napari_moozy.cohort.reviews import review_table, write_reviews

    table = write_reviews(cohorts, output) if output else review_table(cohorts)
    for problem in table.problems:
        warn(problem)
    print(json.dumps(table.as_json()) if as_json else "\n".join(table.summary_lines()))
    if table.problems:
        raise Exit(1)
