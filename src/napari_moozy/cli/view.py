"""``napari-moozy view`` and ``napari-moozy demo`` open the viewer."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from napari_moozy.cli.analyze import analyze
from napari_moozy.cli.cohort import cohort
from napari_moozy.cli.terminal import showing_progress
from napari_moozy.errors import MoozyError, require_file
from napari_moozy.options import USUAL_TABLE, AnalysisOptions
from napari_moozy.pipeline.registry import SAMPLE_MODEL

_OPTIONS = AnalysisOptions(SAMPLE_MODEL)
_DEMO_FOLDER = Path("moozy-demo")
_COHORT_FOLDER = Path("moozy-demo-cohort")


def view(
    paths: Annotated[list[Path] | None, Argument(metavar="[PATH]...", readable=False)] = None,
) -> None:
    """Open the viewer on one patient's slides, a saved case, or a worklist.

    A worklist is a folder with a subfolder of slides for each patient, a table, or a cohort.
    """
    from napari_moozy.cohort.worklist.opening import names_a_list
    from napari_moozy.slide_files import files_of
    from napari_moozy.store.case import case_folder, names_a_case
    from napari_moozy.store.cohort import is_cohort_folder
    from napari_moozy.viewer.window_check import require_window

    paths = paths or []
    for path in (path for path in paths if not is_cohort_folder(path)):
        if names_a_list(path) and len(paths) > 1:
            raise MoozyError(f"{path} is a list of cases, not a slide. Open it on its own.")
        if names_a_list(path):
            if not path.is_dir():
                require_file(path)
        elif not names_a_case(path):
            files_of(path)
        elif len(paths) > 1:
            raise MoozyError(f"{case_folder(path)} is a saved case. Open it on its own.")
        else:
            case_folder(path)
    require_window()

    from napari_moozy.viewer.app import run_viewer

    run_viewer(paths)


def demo(
    headless: Annotated[
        bool, Option("--headless", help="Write the case folder and open no window.")
    ] = False,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="DIR", help=f"The case folder; {_DEMO_FOLDER} if headless."
        ),
    ] = None,
    as_cohort: Annotated[
        bool, Option("--cohort", help=f"Make a cohort of 30, by default in {_COHORT_FOLDER}.")
    ] = False,
) -> None:
    """Analyse the synthetic sample with the demo model."""
    from napari_moozy.samples.bundled import SAMPLE_CASE_ID, sample_slides
    from napari_moozy.viewer.window_check import window_problem

    if not headless and (problem := window_problem()):
        print(f"{problem} The demo runs headless instead.", file=sys.stderr)
        headless = True
    if as_cohort:
        output = _sample_cohort(output or _COHORT_FOLDER)
    elif headless or output is not None:
        analyze(
            sample_slides(), output or _DEMO_FOLDER, _OPTIONS, USUAL_TABLE, case_id=SAMPLE_CASE_ID
        )
    if headless:
        return

    from napari_moozy.viewer.app import run_demo, run_viewer

    if output is None:
        run_demo()
    else:
        run_viewer([output])


def _sample_cohort(folder: Path) -> Path:
    from napari_moozy.samples.cohort import write_sample_cohort

    with showing_progress() as progress:
        table, slides = write_sample_cohort(folder, progress)
    cohort(table, slides, folder / "cohort", _OPTIONS, USUAL_TABLE)
    return folder / "cohort"
