"""Match a table of patients and slides to files, and group those into the cases of a cohort."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import is_feature_file
from napari_moozy.slide_names import Candidates, SlideIndex, SlideName, folded
from napari_moozy.tables.columns import ACCESSION_COLUMNS, CASE_COLUMNS, column_key
from napari_moozy.tables.patient_slides import Versions, slides_of_patients
from napari_moozy.tables.table import Table, first_conflict
from napari_moozy.tables.wording import Say, listed

_TCGA_NORMAL_TISSUE = re.compile(r"(?i)TCGA-\w\w-\w{4}-1\d")  # Sample types 10 to 19.


@dataclass(frozen=True)
class ListedCase:
    """This is one case of a table, with its files, or the problem that keeps it from a run."""

    case_id: str
    files: tuple[Path, ...]
    problem: str | None = None
    doubt: str = ""  # whether its files belong together


@dataclass(frozen=True)
class Listing:
    """This is a table with each row's case and file. Without patients, each slide is a case."""

    table: Table
    case_of_row: list[str]
    file_of_row: list[Path | None]  # None too for a patient's row that stands for several
    cases: list[ListedCase]

    @property
    def has_patients(self) -> bool:
        """This tells whether the table says whose each slide is."""
        return self.table.case_column is not None

    @property
    def files(self) -> list[Path]:
        """These are the files of all cases."""
        return [file for case in self.cases for file in case.files]


def list_cases(table: Table, folder: Path, candidates: Sequence[Path], say: Say) -> Listing:
    """Find each case's files among the ``candidates``, which lie below ``folder``.

    What would make the cohort wrong is refused. A file that is missing fails only its case.
    """
    say_how_cases_are_named(table, say)
    column = str(table.case_column or table.slide_column)
    ids = _on_every_row(table, column, case_names(table, column, say))
    if table.patient_column:  # A patient who is lost would no longer tie their cases together.
        table.report_missing(table.patient_column, say)
    index = SlideIndex(map(Path.absolute, candidates))
    files: list[tuple[Path, ...]]
    if table.slide_column:
        table.report_missing(table.slide_column, say)
        names = table.texts(table.slide_column)
        files = [(file,) if file else () for file in _files_of_rows(table, names, index)]
        _require_one_case_for_each_slide(table, ids, files)
    else:
        names = list(ids)
        of_patients = _files_of_patients(table, ids, index, folder, say)
        files = [of_patients.get(case_id, ()) for case_id in ids]

    @cache
    def without_zeros() -> dict[str, Path]:
        return {name.stem.lstrip("0"): path for path, name in reversed(index.names.items())}

    def absent(name: str) -> str:
        """Word a lack. Point at a file such as 007, from whose ID a spreadsheet dropped zeros."""
        near = without_zeros().get(SlideName.of(name).stem.lstrip("0"))
        has_other_zeros = near and index.names[near].stem != SlideName.of(name).stem
        hint = (
            f" (but {near.name}: check the ID's leading zeros)" if near and has_other_zeros else ""
        )
        what = name if table.slide_column else f"file or folder named after {name}"
        return f"there is no {what} in {folder}{hint}"

    if not any(files):
        if (example := next(filter(None, names), None)) is None:
            raise MoozyError(
                f"{table.path}: {table.slide_column} is blank on every row. Fill it in."
            )
        kinds = dict.fromkeys(path.name for path in index.names)
        held = f", which has {listed(kinds)}" if kinds else ""
        raise MoozyError(
            f"None of the slides in {table.path} was found: {absent(example)}{held}. "
            "Check the folder, and that a column of the table names the slides.",
            settings=["slide_column"],
        )
    rows_of = defaultdict(list)
    for row, case_id in enumerate(ids):
        rows_of[case_id].append(row)
    cases = []
    for case_id, rows in rows_of.items():
        found = tuple(dict.fromkeys(file for row in rows for file in files[row]))
        problem = None if found else f"{table.path}, {table.rows_listed(rows)} names no slide."
        for row in rows:
            if (name := names[row]) and not files[row]:
                problem = f"{table.where(row)}: {absent(name)}."
                break
        cases.append(ListedCase(case_id, found, problem))
    return Listing(table, ids, [found[0] if len(found) == 1 else None for found in files], cases)


def say_how_cases_are_named(table: Table, say: Say) -> None:
    """Speak up if no column names the cases, or if another than the chosen one could."""
    if table.case_column is None:
        say(
            f"{table.path} has no case_id or patient column, so each slide is a case and a "
            "patient. Rename the column that names the patients, or give it as the case column."
        )
        return
    # Another column could come first only if the user has named this one.
    is_usual = table.case_column == table.find(*CASE_COLUMNS)
    is_plain = column_key(table.case_column) == column_key(CASE_COLUMNS[0])
    rival = table.find("case", *(() if is_plain else ACCESSION_COLUMNS))
    if is_usual and rival not in (None, table.case_column):
        say(
            f"{table.path} has both {table.case_column} and {rival}. {table.case_column} was taken "
            f"to name the cases; if {rival} does, rename it case_id."
        )


def case_names(table: Table, column: str, say: Say) -> list[str | None]:
    """Give each row's case, in the commonest of its spellings."""
    table.require_intact_names(column)
    texts = table.texts(column)
    spelling: dict[str, str] = {}
    for text, _ in Counter(filter(None, texts)).most_common():
        spelling.setdefault(text.casefold(), text)
    names = [text and spelling[text.casefold()] for text in texts]
    if respelt := {f"{was} as {now}" for was, now in zip(texts, names, strict=True) if was != now}:
        say(f"{table.path}: in {column}, read {listed(sorted(respelt))}.")
    return names


def patient_names(table: Table, say: Say) -> list[str | None]:
    """Give each row's patient, where a column beside that of the cases names them."""
    column = table.patient_column
    return case_names(table, column, say) if column else [None] * len(table.rows)


def say_patients_slides(table: Path, found: Sequence[Path], patients: int, say: Say) -> None:
    """Say what was found for a table that names no slides, since nothing else shows it."""
    say(
        f"{table} names no slides, so each patient's are those whose name or folder begins with "
        f"their ID: {len(found):,} for {patients:,} patients. If a column does name them, call "
        "it slide."
    )
    if normal := [file.name for file in found if _TCGA_NORMAL_TISSUE.match(file.name)]:
        say(f"By their barcodes, these are of normal tissue, not of tumour: {listed(normal)}.")


def _on_every_row(table: Table, column: str, names: list[str | None]) -> list[str]:
    if blank := [row for row, name in enumerate(names) if name is None]:
        raise MoozyError(
            f"{table.path}, {table.rows_listed(blank)}: {column} is blank or says NA. Fill it in "
            "on every row, also under merged cells, or remove the row."
        )
    return cast(list[str], names)


def _require_one_case_for_each_slide(
    table: Table, ids: list[str], files: Sequence[tuple[Path, ...]]
) -> None:
    real_folder = cache(os.path.realpath)  # Asking it of each file takes seconds in a long table.

    def place_of(file: Path) -> str:
        folder, name = os.path.split(file)
        real = f"{real_folder(folder).rstrip(os.sep)}{os.sep}{name}"
        return os.path.normcase(os.path.realpath(real) if file.is_symlink() else real)

    places = [place_of(found[0]) if found else None for found in files]
    if rows := first_conflict(places, ids):
        first, second = rows
        raise MoozyError(
            f"{table.path}, {table.rows_listed(rows)} give the slide {files[second][0].name} to "
            f"both {ids[first]} and {ids[second]}. Correct one of them."
        )


def _files_of_patients(
    table: Table, ids: Iterable[str], index: SlideIndex, folder: Path, say: Say
) -> dict[str, tuple[Path, ...]]:
    """Find each patient's files by how their names begin, and say which are nobody's."""
    slides = slides_of_patients(ids, index.names, [folder.absolute()], table.path)
    files = {patient: _one_file_each(table, its, index) for patient, its in slides.items()}
    if files:
        say_patients_slides(table.path, [f for its in files.values() for f in its], len(files), say)
        claimed = {path for its in slides.values() for versions in its for path in versions}
        others = (path for path, name in index.names.items() if not name.is_picture)
        if unclaimed := sorted(path.name for path in others if path not in claimed):
            say(f"These belong to no patient of the table, and were left out: {listed(unclaimed)}.")
    return files


def _one_file_each(table: Table, slides: list[Versions], index: SlideIndex) -> tuple[Path, ...]:
    """Choose the file of each of a patient's slides, so that none counts twice."""
    chosen = [
        index.best(Candidates(SlideName.of(index.names[versions[0]].base), 0, versions))
        for versions in slides
    ]
    # Beside a scan, a picture is a preview or a mask.
    chosen = [best for best in chosen if not index.names[best[0]].is_picture] or chosen
    by_kind = {is_feature_file(best[0]): best[0] for best in chosen}
    for rivals in (*chosen, list(by_kind.values())):
        if len(rivals) > 1:
            raise MoozyError(
                f"{table.path} names no slides, and {rivals[0]} and {rivals[1]} could be one slide "
                "twice. Move one of them away, or give the table a row for each slide."
            )
    return tuple(best[0] for best in chosen)


def _files_of_rows(table: Table, slides: list[str | None], index: SlideIndex) -> list[Path | None]:
    """Find each row's file, and refuse a name that fits several."""
    names = {slide: SlideName.of(slide) for slide in slides if slide}
    stems_written = Counter(name.stem for name in names.values())
    folders_here = {folded(path.parts[-2]) for path in index.names}
    file_of: dict[str | None, Path] = {}
    for slide, name in names.items():
        # A written folder may be another machine's, but not if it is here or tells rows apart.
        folder = folded(name.folders[0]) if name.folders else ""
        is_binding = bool(folder) and (folder in folders_here or stems_written[name.stem] > 1)
        found = index.best(index.candidates(slide, least_depth=int(is_binding)))
        if len(found) > 1:
            choices = " or ".join(map(str, found[:3]))
            raise MoozyError(
                f"{table.where(slides.index(slide))}: {slide} could be {choices}. Write its "
                "extension or its folder too, or move one of them away."
            )
        if found:
            file_of[slide] = found[0]
    return [file_of.get(slide) for slide in slides]
