"""Read tables of gene or protein expression, with the genes in rows or in columns."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.options import TableOptions
from napari_moozy.records import Floats
from napari_moozy.tables.columns import ACCESSION_COLUMNS, CASE_COLUMNS, SLIDE_COLUMNS, column_key
from napari_moozy.tables.numbers import decimal_marks, number_in
from napari_moozy.tables.read import read_table
from napari_moozy.tables.table import Table, is_error, is_missing
from napari_moozy.tables.text import decoded, tidied
from napari_moozy.tables.wording import Say, counted, listed

GENE_COLUMNS = ("gene", "gene_name", "gene_symbol", "hugo_symbol", "symbol", "gene_id", "protein")
_SAMPLE_COLUMNS = (*CASE_COLUMNS, "sample", "sample_id")
_MOST_LISTED = 5
# Sums from a spreadsheet, and the counters that HTSeq and STAR list among the genes.
_SUMMARY = re.compile(
    r"(grand |sub)?totals?|sum|mean|average|__\w+|n_(unmapped|multimapping|nofeature|ambiguous)",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Expression:
    """This holds a table's ``values`` [patients, genes], with NaN where a cell is blank."""

    path: Path
    patients: list[str]
    genes: list[str]
    values: Floats


def read_expression(
    path: Path,
    has_slide: Callable[[str], bool],
    wanted: Sequence[str],
    options: TableOptions,
    say: Say,
) -> Expression:
    """Read the values of the patients who have a slide, for the ``wanted`` genes or else all."""
    samples = (*filter(None, [options.case_column]), *_SAMPLE_COLUMNS)
    table = read_table(path, options, say, (*GENE_COLUMNS, *samples), is_one_of_several=True)
    key, genes_are_rows = _orientation(table, samples, has_slide)
    slides = (*filter(None, [options.slide_column]), *SLIDE_COLUMNS)
    naming = {column_key(name) for name in (*GENE_COLUMNS, *samples, *slides)}
    columns = []
    for at, name in enumerate(table.header):
        # A first column with no heading holds the rows' names or numbers, from R or pandas.
        is_used = name or (at > 0 and any(cells[at] for cells in table.rows))
        if is_used and at != key and column_key(name) not in naming:
            columns.append((at, name))
    rows = [(at, cells[key]) for at, cells in enumerate(table.rows)]
    genes, patients = (rows, columns) if genes_are_rows else (columns, rows)
    genes = _chosen(genes, wanted, path) if wanted else _without_summaries(genes, path, say)
    _require_distinct(genes, "gene", table, genes_are_rows)
    _require_distinct(patients, "patient", table, not genes_are_rows)
    patients = _with_slides(patients, has_slide, path, say)
    by_patient = list(zip(*table.rows, strict=False)) if genes_are_rows else table.rows
    cells = [[by_patient[patient][gene] for gene, _ in genes] for patient, _ in patients]
    patient_names = [name for _, name in patients]
    gene_names = [name for _, name in genes]
    values = _numbers(cells, patient_names, gene_names, path, say)
    return Expression(path, patient_names, gene_names, values)


def read_gene_list(path: Path, encoding: str | None, say: Say) -> list[str]:
    """Read a file with one gene's name on each line."""
    require_file(path)
    lines = decoded(path.read_bytes(), path, encoding, say).splitlines()
    if not (names := list(dict.fromkeys(filter(None, map(tidied, lines))))):
        raise MoozyError(f"{path} lists no gene. Put one name on each line.")
    return names


Named = list[tuple[int, str]]  # rows or columns, by their place in the table


def _orientation(
    table: Table, samples: Sequence[str], has_slide: Callable[[str], bool]
) -> tuple[int, bool]:
    """Give the column that names the rows, and whether those are genes."""
    gene, patient = table.find(*GENE_COLUMNS), table.find(*samples)
    if gene and patient in map(table.find, ACCESSION_COLUMNS):  # A protein has an accession too.
        patient = None
    if gene and patient:
        raise MoozyError(
            f"{table.path} has both {gene} and {patient}. Give each gene one row and each patient "
            "one column, or the reverse."
        )
    key = table.header.index(gene or patient or "")
    across = any(has_slide(name) for at, name in enumerate(table.header) if at != key)
    # Some portals call the corner "sample" although the samples run across.
    down = any(has_slide(cells[key]) for cells in table.rows)
    if gene and down and not across:
        raise MoozyError(f"{table.path} lists patients under {gene}. Call that column patient.")
    if across and down and not gene:
        raise MoozyError(
            f"{table.path} names patients in both its rows and its columns. Head its first column "
            "gene if the rows are genes, or else rename the genes that are called like slides."
        )
    return key, bool(gene) or across


def _chosen(genes: Named, wanted: Sequence[str], path: Path) -> Named:
    present = {name.casefold() for _, name in genes}
    if absent := [name for name in wanted if name.casefold() not in present]:
        raise MoozyError(
            f"{path} lacks {listed(absent)}. Add them, or take them off the gene list."
        )
    keys = {name.casefold() for name in wanted}
    return [(at, name) for at, name in genes if name.casefold() in keys]


def _without_summaries(genes: Named, path: Path, say: Say) -> Named:
    if summaries := [name for _, name in genes if _SUMMARY.fullmatch(name)]:
        say(f"{path}: left out as summaries, not genes: {listed(summaries)}.")
    return [(at, name) for at, name in genes if name not in summaries]


def _require_distinct(named: Named, what: str, table: Table, are_rows: bool) -> None:
    if blank := [str(table.lines[at] if are_rows else at + 1) for at, name in named if not name]:
        where = f"{'row' if are_rows else 'column'} {listed(blank)}"
        raise MoozyError(f"{table.path}, {where} names no {what}. Name it, or remove it.")
    if not named:
        raise MoozyError(f"{table.path} has no {what}. Check that it is the right file.")
    counts = Counter(name.casefold() for _, name in named)
    if twice := dict.fromkeys(name for _, name in named if counts[name.casefold()] > 1):
        raise MoozyError(
            f"{table.path} has the {what} {listed(twice)} twice. Keep or merge to one."
        )


def _with_slides(patients: Named, has_slide: Callable[[str], bool], path: Path, say: Say) -> Named:
    without = [name for _, name in patients if not has_slide(name)]
    if len(without) == len(patients):
        raise MoozyError(
            f"None of the patients in {path} ({listed(without)}) has a slide. Begin each feature "
            "file's name with its patient's ID, or add tasks that list their slides."
        )
    if without:
        say(f"{path}: left out for lack of a slide: {listed(without)}.")
    return [(at, name) for at, name in patients if has_slide(name)]


def _number(text: str, marks: set[str], where: str) -> float:
    if abs(number := number_in(text, marks, where)) > 1e30:
        raise MoozyError(f"{where} is {text}, which is too large. Correct it.")
    return number


def _numbers(
    cells: list[list[str]], patients: list[str], genes: list[str], path: Path, say: Say
) -> Floats:
    texts = Counter(text for row in cells for text in row)
    known = {text: np.nan for text in texts if is_missing(text)}
    if errors := {text: texts[text] for text in known if is_error(text)}:
        say(f"{path}: read {counted(errors)} as no value.")
    problems = []
    # One gene's values may not show which mark it is.
    marks = decimal_marks(texts.keys() - known.keys())
    for patient, row in zip(patients, cells, strict=True):
        for gene, text in zip(genes, row, strict=True):
            if text not in known:
                try:
                    known[text] = _number(text, marks, f"{gene} of {patient}")
                except MoozyError as error:
                    problems.append(str(error))
        if len(problems) > _MOST_LISTED:
            break
    if problems:
        more = " There are more." if len(problems) > _MOST_LISTED else ""
        raise MoozyError(f"{path}: {' '.join(problems[:_MOST_LISTED])}{more}")
    return np.array([[known[text] for text in row] for row in cells], np.float32)
