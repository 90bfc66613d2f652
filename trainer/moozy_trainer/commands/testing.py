"""``moozy-train test`` scores a run's own heads on its test patients."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from moozy_trainer.commands.options import Json, RunArgument
from napari_moozy.flags import print_section


def score(
    folder: RunArgument,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Another of its models than the best.")
    ] = None,
    predictions: Annotated[Path | None, Option(metavar="F.csv", help="By default in RUN.")] = None,
    report: Annotated[
        Path | None, Option(metavar="F.html|F.pdf", help="By default in RUN.")
    ] = None,
    resamples: Annotated[int, Option(min=100, help="Of the bootstrap.")] = 1000,
    as_json: Json = False,
) -> None:
    """Score a finished run on the patients that it held out for testing."""
    from moozy_trainer import terminal
    from moozy_trainer.testing.report import PREDICTIONS_FILE, run_test
    from napari_moozy.export.data.tables import check_table_file
    from napari_moozy.export.formats import EXPORT_FORMATS
    from napari_moozy.export.writing import check_file
    from napari_moozy.store.training_run.folder import RunFolder

    run = RunFolder(folder)
    run.require_status()
    start = f"{model.stem}-" if model else ""  # The run's own report stays that of its best model.
    predictions = predictions or folder / f"{start}{PREDICTIONS_FILE}"
    report = report or folder / f"{start}{run.report.name}"
    check_table_file(predictions)
    check_file(EXPORT_FORMATS["report"], report)
    tested = run_test(run, model, resamples, terminal.say, terminal.progress())
    if report == run.report:
        tested.write_summary(run)
    tested.write(predictions, report)
    if as_json:
        print(json.dumps(tested.as_json()))
        return
    for section in tested.sections():
        print_section(section)
    print(f"Model: {tested.model.label}. Wrote {report} and {predictions}.")
