"""From a table of patients and slides, and a folder of files, to the cases of a cohort."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import FEATURE_SUFFIXES, PICTURE_SUFFIXES, SLIDE_SUFFIXES
from napari_moozy.tables.cells import Say, listed, rows_listed
from napari_moozy.tables.read import PATIENT_COLUMNS, SLIDE_COLUMNS, Table, read_table

_SCAN_SUFFIXES = tuple({*SLIDE_SUFFIXES, *FEATURE_SUFFIXES} - {*PICTURE_SUFFIXES})


@dataclass(frozen=True)
class ListedCase:
    case_id: str
    files: tuple[Path, ...]
    problem: str | None = None


@dataclass(frozen=True)
class Listing:
    table: Table
    case_of_row: list[str]
    file_of_row: list[Path | None]
    cases: list[ListedCase]
    has_patients: bool


def list_cases(table_path: Path, folder: Path, candidates: Sequence[Path], say: Say) -> Listing:
    """What would make the cohort wrong is refused. A file that is missing fails only its case."""
    table, index = read_table(table_path), _FileIndex(candidates)
    case_column, slide_column = table.find(*PATIENT_COLUMNS), table.find(*SLIDE_COLUMNS)
    if case_column is None:
        say(
            f"{table_path} has no case_id or patient column, so each slide is a case and a "
            "patient. Rename the column that names the patients."
        )
    elif (other := table.find("case")) not in (None, case_column):
        say(
            f"{table_path} has both {case_column} and {other}. {case_column} was taken to name the "
            f"cases; if {other} does, rename it case_id."
        )
    if slide_column is None:
        say(f"{table_path} has no slide column, so files are found by their patients' names.")
    slides = table.texts(slide_column or table.require(*PATIENT_COLUMNS))
    ids = _case_ids(table, case_column or table.require(*SLIDE_COLUMNS), say)
    written = Counter(_stem(PureWindowsPath(it).name) for it in set(filter(None, slides)))
    files = [
        index.find(it, table.where(row), written) if it else None for row, it in enumerate(slides)
    ]
    if not any(files):
        if (example := next(filter(None, slides), None)) is None:
            raise MoozyError(f"{table_path}: {slide_column} is blank on every row. Fill it in.")
        raise MoozyError(
            f"None of the slides in {table_path} is in {folder}: there is no {example}"
            f"{index.hint(example)}. Check the folder and the table's slide column."
        )
    _require_one_case_a_file(table, ids, files)
    rows_of: dict[str, list[int]] = {}
    for row, case_id in enumerate(ids):
        rows_of.setdefault(case_id, []).append(row)
    cases = []
    for case_id, rows in rows_of.items():
        own = tuple(dict.fromkeys(filter(None, (files[row] for row in rows))))
        absent = [(row, name) for row in rows if (name := slides[row]) and not files[row]]
        problem = None if own else f"{table_path}, {rows_listed(table, rows)} names no slide."
        if absent:
            row, name = absent[0]
            problem = f"{table.where(row)}: there is no {name} in {folder}{index.hint(name)}."
        cases.append(ListedCase(case_id, own, problem))
    return Listing(table, ids, files, cases, case_column is not None)


def _case_ids(table: Table, column: str, say: Say) -> list[str]:
    texts = table.texts(column)
    if blank := [row for row, text in enumerate(texts) if text is None]:
        raise MoozyError(
            f"{table.path}, {rows_listed(table, blank)}: {column} is blank or says NA. Fill it in "
            "on every row, also under merged cells, or remove the row."
        )
    spelling: dict[str, str] = {}
    for text, _ in Counter(filter(None, texts)).most_common():
        spelling.setdefault(text.casefold(), text)
    ids = [spelling[text.casefold()] for text in filter(None, texts)]
    if respelt := {f"{was} as {now}" for was, now in zip(texts, ids, strict=True) if was != now}:
        say(f"{table.path}: in {column}, read {listed(sorted(respelt))}.")
    return ids


def _require_one_case_a_file(
    table: Table, ids: Sequence[str], files: Sequence[Path | None]
) -> None:
    first_row: dict[str, int] = {}
    for row, file in enumerate(files):
        if file and ids[first := first_row.setdefault(os.path.realpath(file), row)] != ids[row]:
            raise MoozyError(
                f"{table.path}, {rows_listed(table, [first, row])} give the slide {file.name} to "
                f"both {ids[first]} and {ids[row]}. Correct one of them."
            )


class _FileIndex:
    def __init__(self, files: Sequence[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = {}
        self._by_folder: dict[str, dict[str, list[Path]]] = {}
        for path in files:
            self._by_stem.setdefault(_stem(path.name), []).append(path := path.absolute())
            beside = self._by_folder.setdefault(path.parent.name.casefold(), {})
            beside.setdefault(_stem(path.name), []).append(path)
        self._without_zeros = {stem.lstrip("0"): paths[0] for stem, paths in self._by_stem.items()}

    def find(self, written: str, where: str, stems_written: Counter[str]) -> Path | None:
        """By stem. Among several, the written folders, extension and letter case decide."""
        *folders, name = PureWindowsPath(written).parts or ("",)  # It splits at either slash.
        stem, parent = _stem(name), folders[-1].casefold() if folders else None
        found = self._by_stem.get(stem, [])
        # A written folder may be another machine's, but not if it is here or tells rows apart.
        if parent and (parent in self._by_folder or stems_written[stem] > 1):
            found = self._by_folder.get(parent, {}).get(stem, [])
        if name.lower().endswith(_SCAN_SUFFIXES):
            found = [path for path in found if path.suffix.lower() not in PICTURE_SUFFIXES]
        tests = (
            lambda it: list(it.parts[-1 - len(folders) : -1]) == folders,
            lambda it: it.name.casefold() == name.casefold(),
            lambda it: name in (it.name, it.stem),
            lambda it: it.suffix.lower() not in PICTURE_SUFFIXES,  # a preview beside its scan
        )
        for test in tests:
            found = [path for path in found if test(path)] or found
        if len(found) > 1:
            raise MoozyError(
                f"{where}: {written} could be {' or '.join(map(str, found[:3]))}. Write its "
                "extension or its folder too, or move one of them away."
            )
        return found[0] if found else None

    def hint(self, name: str) -> str:
        """Spreadsheets drop the zeros from an ID such as 007."""
        near = self._without_zeros.get(_stem(name).lstrip("0"))
        return f" (but {near.name}: check the ID's leading zeros)" if near else ""


def _stem(name: str) -> str:
    """Only a known extension is one: IDs hold dots too."""
    stem, dot, suffix = unicodedata.normalize("NFC", name).casefold().rpartition(".")
    is_known = dot + suffix in (*SLIDE_SUFFIXES, *FEATURE_SUFFIXES)
    return (stem if is_known else stem + dot + suffix).removesuffix(".ome")
