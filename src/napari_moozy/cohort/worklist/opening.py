"""Find out what a folder, a table or a cohort holds, before anything of it is analysed."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_moozy.cohort.worklist.grouping import natural_key, settled_listing
from napari_moozy.cohort.worklist.plan import Plan, moved, read_plan
from napari_moozy.cohort.worklist.results import (
    case_names_in,
    holds_results,
    new_results_folder,
    results_folder_of,
    spare_folder,
)
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.slide_files import is_slide_folder
from napari_moozy.store.cohort import MANIFEST, case_folder_in, read_cohort_manifest
from napari_moozy.store.destination import PLAN_FILE, is_case_folder, is_worklist_folder
from napari_moozy.store.files.writable import require_writable
from napari_moozy.tables.cases import ListedCase
from napari_moozy.tables.read import column_titles

_CHOOSE_COLUMNS = "Choose the column that names the cases, and any that names their slides."
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls")


@dataclass(frozen=True)
class Contents:
    """This is a list as it was found. With no ``plan``, its saved cases are all that it has."""

    results: Path
    plan: Plan | None = None
    is_begun: bool = False  # Or else ``results`` is only where they would go.
    cases: list[ListedCase] = field(default_factory=list)
    problem: str = ""  # that keeps the whole list from being analysed
    remarks: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()  # of the table's columns
    columns: tuple[str | None, str | None] = (None, None)  # that name the cases, and the slides
    elsewhere: Path | None = None  # other results of it, from when its folder was read-only

    @property
    def title(self) -> str:
        """This is the name of the table or the folder."""
        return self.plan.source.name if self.plan else self.results.name

    @property
    def notice(self) -> str:
        """This says where the results are, if any could not be kept beside the slides."""
        sentences = []
        if self.plan and self.results == spare_folder(self.plan.source):
            sentences.append(
                f"The folder cannot be written to, so results are kept in {self.results}."
            )
        if self.elsewhere:
            sentences.append(
                f"This list seems to have been read before, with its results in {self.elsewhere}. "
                "Open that folder to see those reviews."
            )
        return " ".join(sentences)


def names_a_list(path: Path) -> bool:
    """Tell a table, a cohort, or a folder that is neither a slide nor a saved case."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path's raises for a closed folder.)
        return path.name in (MANIFEST, PLAN_FILE) or path.suffix.lower() in TABLE_SUFFIXES
    return holds_results(path) or not (is_case_folder(path) or is_slide_folder(path))


def open_list(path: Path, options: AnalysisOptions) -> Contents:
    """Open a list with the choices that it was begun with, or else with these options."""
    path = path.resolve()
    if not os.path.exists(path):  # noqa: PTH110
        raise MoozyError(moved(path))
    if (results := results_folder_of(path)) is None:
        results = new_results_folder(path)
        plan = Plan(path) if path.is_dir() else Plan(path.parent, path)
        return listed_by(replace(plan, options=options), results, is_begun=False)
    if not is_worklist_folder(results):
        read_cohort_manifest(results)  # It refuses one that is damaged, or of a later release.
        return Contents(results, None, True, _saved_cases(results))
    plan = read_plan(results)
    if results not in (path, path.parent):
        plan = replace(plan, table=path) if plan.table else replace(plan, slides=path)
    found = listed_by(plan, results, is_begun=True)
    if not found.cases:
        return replace(found, cases=_saved_cases(results))
    try:
        require_writable(results, "copy the folder to where you may write")
    except MoozyError as error:
        return replace(found, problem=f"Nothing is analysed or saved. {error}")
    return found


def listed_by(plan: Plan, results: Path, is_begun: bool) -> Contents:
    """Find the cases of a plan. What refuses them all is the ``problem``."""
    remarks: list[str] = []
    found = Contents(results, plan, is_begun, elsewhere=_other_results(plan, results))
    try:
        plan, listing = settled_listing(plan, remarks.append)
    except MoozyError as error:
        titles = tuple(column_titles(plan.table, plan.table_options)) if plan.table else ()
        lacks_columns = titles and "case_column" in error.settings
        return replace(
            found, titles=titles, problem=_CHOOSE_COLUMNS if lacks_columns else str(error)
        )
    found = replace(found, titles=tuple(dict.fromkeys(filter(None, listing.table.header))))
    columns = listing.table.case_column, listing.table.slide_column
    # The folder that was chosen for the results is empty as yet, but is no patient's.
    cases = [case for case in listing.cases if case.files or plan.slides / case.case_id != results]
    return replace(found, plan=plan, cases=cases, remarks=tuple(remarks), columns=columns)


def _other_results(plan: Plan, results: Path) -> Path | None:
    """Find results in the data folder of these slides, perhaps under another drive letter."""
    for spare in sorted(spare_folder(plan.source).parent.glob("*")):
        with suppress(MoozyError):
            landmarks = read_plan(spare).landmarks if spare != results else ()
            if landmarks and all(os.path.exists(plan.slides / at) for at in landmarks):  # noqa: PTH110
                return spare
    return None


def _saved_cases(results: Path) -> list[ListedCase]:
    """List a cohort's cases by name. Each one's folder knows its slides."""
    names = case_names_in(results)
    if not names:  # No run has written its tables.
        folders = sorted((results / "cases").glob("[!.]*"), key=lambda at: natural_key(at.name))
        names = {at.name: at.name for at in folders if case_folder_in(results, at.name) == at}
    return [ListedCase(name, ()) for name in names.values()]
