"""Write a report for each case of a worklist, and one table of all its reviews."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_moozy.cohort.reviews.table import write_reviews
from napari_moozy.cohort.worklist.results import HIDDEN_BY_STUDY
from napari_moozy.errors import MoozyError
from napari_moozy.export.context import ExportContext
from napari_moozy.export.formats import EXPORT_FORMATS
from napari_moozy.export.writing import export
from napari_moozy.records import Progress, no_progress
from napari_moozy.store.cohort import case_folder_in
from napari_moozy.store.destination import is_case_folder, require_outside_cases
from napari_moozy.store.files.writable import require_writable
from napari_moozy.store.finding import load_and_find
from napari_moozy.store.reviews.study import read_study
from napari_moozy.tables.wording import listed

_TABLE = "reviews.csv"


def export_all(
    results: Path, names: Sequence[str], folder: Path, progress: Progress
) -> tuple[str, bool]:
    """Export these cases. Give what to tell the user, and whether every one went well."""
    if read_study(results) is not None:
        raise MoozyError(HIDDEN_BY_STUDY)
    require_outside_cases(folder / "report")
    require_writable(folder)
    damaged = write_reviews([results], folder / _TABLE).problems
    analysed = [name for name in names if is_case_folder(case_folder_in(results, name))]
    faults: dict[str, str] = {}
    written = 0
    for done, name in enumerate(analysed):
        progress("Writing the reports", done, len(analysed))
        place = case_folder_in(results, name)
        try:
            context = ExportContext(replace(load_and_find(place)[0], case_id=name))
            export(context, EXPORT_FORMATS["report"], folder / f"{place.name}.pdf", no_progress)
        except MoozyError as error:
            faults[name] = str(error)
        else:
            written += 1
            if absence := next(iter(context.absences()), None):
                faults[name] = absence
    lines = [f"Wrote {written:,} report(s) and {_TABLE} in {folder}"]
    if waiting := sorted({*names} - {*analysed}):
        lines.append(f"These have no analysis, and so no report: {listed(waiting)}.")
    if faults:
        first = next(iter(faults))
        lines.append(f"Check {listed(faults)}. {first}: {faults[first]}")
    if damaged:
        lines.append(f"The table lacks {len(damaged):,} case(s). {damaged[0]}")
    return "\n".join(lines), not (faults or damaged)
