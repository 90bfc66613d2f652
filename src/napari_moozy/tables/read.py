"""Read tables as people save them: CSV, TSV and xlsx, in any common layout.

Every command and panel reads a user's table here.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.options import TableOptions
from napari_moozy.tables.columns import (
    CASE_COLUMNS,
    GDC_BARCODE_COLUMNS,
    SLIDE_COLUMNS,
    column_key,
)
from napari_moozy.tables.quotes import require_no_stray_quote
from napari_moozy.tables.sheets import Row, Sheet, text_sheets, workbook_sheets
from napari_moozy.tables.table import Table
from napari_moozy.tables.text import decoded
from napari_moozy.tables.wording import Say, listed

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_NAMING = ("case_column", "slide_column")
_MOST_ROWS_OF_TITLES = 10
_ROW_NAMES = "row name"
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def read_table(
    path: Path,
    options: TableOptions,
    say: Say,
    known_columns: Sequence[str] = (*CASE_COLUMNS, *SLIDE_COLUMNS),
    is_one_of_several: bool = False,
) -> Table:
    """Read a table, and find the columns that name its cases and its slides.

    The header is the first row with one of ``known_columns``, or with a column that the user
    named. Titles above it are skipped. If the table ``is_one_of_several`` that a command reads, it
    may lack a named column.
    """
    named = [name for name in (options.case_column, options.slide_column) if name]
    sheet = _from_header(_sheets(path, options.encoding, say), named, known_columns, path)
    if sheet.separator:
        require_no_stray_quote(sheet.rows, sheet.separator, path)
    table = _table(path, _with_row_names_headed(sheet, path, say))

    def column(setting: str, usual: Sequence[str], taken: str | None) -> str | None:
        name = getattr(options, setting)
        if name and (found := table.find(name)):
            return found
        if name and not is_one_of_several:
            raise table.lacking(name, setting)
        found = table.find(*(one for one in usual if column_key(one) != column_key(taken or "")))
        if name and found:
            say(f"{path} has no column {name}, so {found} was used.")
        return found

    slides = column("slide_column", SLIDE_COLUMNS, options.case_column)
    usual = CASE_COLUMNS if slides else (*GDC_BARCODE_COLUMNS, *CASE_COLUMNS)
    cases = column("case_column", usual, options.slide_column)
    return replace(table, case_column=cases, slide_column=slides, options=options)


def read_case_table(
    path: Path, options: TableOptions, say: Say, is_one_of_several: bool = False
) -> Table:
    """Read a table whose rows are slides or patients, and refuse one that names neither."""
    table = read_table(path, options, say, is_one_of_several=is_one_of_several)
    if table.case_column or table.slide_column:
        return _without_total(table, say)
    # R and pandas number the rows if they have no names, and those numbers are nobody's IDs.
    if table.header[0] or all(row[0].isdigit() and len(row[0]) < 5 for row in table.rows):
        raise table.lacking(" or ".join((CASE_COLUMNS[0], SLIDE_COLUMNS[0])), *_NAMING)
    say(f"{path}: the rows' names, such as {table.rows[0][0]}, were taken to be the patients.")
    return replace(table, header=[_ROW_NAMES, *table.header[1:]], case_column=_ROW_NAMES)


def column_titles(path: Path, options: TableOptions) -> list[str]:
    """Give the titles that a user may choose among, even of a table that cannot be read yet."""
    try:
        header = read_table(path, TableOptions(options.encoding), lambda _: None).header
    except MoozyError:
        header = []
        with suppress(MoozyError):
            sheets = _sheets(path, options.encoding, lambda _: None)
            rows = (row.cells for sheet in sheets for row in sheet.rows[:_MOST_ROWS_OF_TITLES])
            header = max(rows, key=lambda cells: sum(map(bool, cells)), default=[])
    return [*dict.fromkeys(filter(None, header))]


def _without_total(table: Table, say: Say) -> Table:
    """Drop a spreadsheet's last row of sums."""
    names = (
        table.cells(column)[-1] for column in (table.case_column, table.slide_column) if column
    )
    if len(table.rows) < 2 or not _TOTAL.fullmatch("".join(names)):
        return table
    say(f"{table.where(-1)} was taken for a row of totals, and left out.")
    return replace(table, rows=table.rows[:-1], lines=table.lines[:-1])


def read_own_table(path: Path) -> Table:
    """Read a table that this program wrote, whose quotes are right whatever its cells hold."""
    require_file(path)
    sheets = text_sheets(decoded(path.read_bytes(), path, None, lambda _: None))
    return _table(path, _from_header(sheets, [], CASE_COLUMNS, path).rows)


def _sheets(path: Path, encoding: str | None, say: Say) -> list[Sheet]:
    require_file(path)
    contents = path.read_bytes()
    if contents.startswith(_OLD_EXCEL):
        raise MoozyError(
            f"{path} is an old .xls workbook, or has a password. Save it as xlsx, without one."
        )
    if contents.startswith(_ZIP):
        return workbook_sheets(contents, path)
    return text_sheets(decoded(contents, path, encoding, say))


def _from_header(
    sheets: list[Sheet], named: Sequence[str], known: Sequence[str], path: Path
) -> Sheet:
    """Choose the sheet or the separator that gives the table, and drop what is above its header."""
    found = _headed_by(sheets, named) or _headed_by(sheets, known)
    found = found or [table for sheet in sheets if (table := _headed_by_row_names(sheet))]
    if not found:
        first = max((sheet.rows[0].cells for sheet in sheets if sheet.rows), key=len, default=[])
        begins = f"; it begins {listed(cell[:30] for cell in first if cell)}" if first else ""
        raise MoozyError(
            f"{path} has no header row with a column called {listed(named or known)}{begins}. Add "
            "or rename one, or name the columns.",
            settings=_NAMING,
        )
    if len(found) > 1 and not found[0].separator:
        raise MoozyError(
            f"{path} has several sheets that could be the table: "
            f"{listed(sheet.title for sheet in found)}. Hide or delete all but one."
        )
    return max(found, key=lambda sheet: len(sheet.rows[0].cells))


def _headed_by(sheets: list[Sheet], names: Sequence[str]) -> list[Sheet]:
    """Give the sheets that have a row with one of these names, from that row on."""
    keys = set(map(column_key, names))
    found = []
    for sheet in sheets if keys else []:
        headers = (
            at
            for at, row in enumerate(sheet.rows)
            if not keys.isdisjoint(map(column_key, row.cells))
        )
        if (at := next(headers, None)) is None:
            continue
        if sheet.rows[at].cells[0].startswith("#"):  # cBioPortal describes its columns first.
            below = (at for at in headers if not sheet.rows[at].cells[0].startswith("#"))
            at = next(below, at)
        found.append(replace(sheet, rows=sheet.rows[at:]))
    return found


def _headed_by_row_names(sheet: Sheet) -> Sheet | None:
    """Find a header that leaves its first cell empty or out, as R and pandas write row names."""
    if _lacks_row_name_heading(sheet):
        return sheet
    corners = (at for at, row in enumerate(sheet.rows) if any(row.cells[1:2]) and not row.cells[0])
    return next((replace(sheet, rows=sheet.rows[at:]) for at in corners), None)


def _lacks_row_name_heading(sheet: Sheet) -> bool:
    """Tell whether each row begins with a name of its own, which the header has no cell for."""
    if len(sheet.rows) < 2:
        return False
    header, *body = sheet.rows
    names = {row.cells[0] for row in body}
    # A decimal comma also adds a cell to every row. R quotes the names, unless told not to.
    is_like_r = sheet.separator != "," or all(row.source[0].startswith('"') for row in body)
    return (
        is_like_r
        and all(len(row.cells) == len(header.cells) + 1 for row in body)
        and any(row.cells[-1] for row in body)
        and len(names - {""}) == len(body)
    )


def _with_row_names_headed(sheet: Sheet, path: Path, say: Say) -> list[Row]:
    header, *body = sheet.rows
    if not _lacks_row_name_heading(sheet):
        return sheet.rows
    say(
        f"{path}: each row has one cell more than the header, so its first was taken for R's row "
        f"name. In row {body[0].number}, {header.cells[0]} is {body[0].cells[1]}."
    )
    return [header._replace(cells=["", *header.cells]), *body]


def _table(path: Path, rows: list[Row]) -> Table:
    """Fit the rows to the header, which is the first, and drop those that only describe it."""
    header = rows[0].cells
    body = [row for row in rows[1:] if not _is_heading(row.cells, header)]
    for row in body:
        if any(row.cells[len(header) :]):
            raise MoozyError(
                f"{path}, row {row.number} has more cells than the header. Put quotes around "
                "values that hold the separator."
            )
    if not body:
        raise MoozyError(f"{path} has a header but no rows. Check that it is the right file.")
    padded = [row.cells + [""] * (len(header) - len(row.cells)) for row in body]
    return Table(path, header, padded, [row.number for row in body])


def _is_heading(cells: list[str], header: list[str]) -> bool:
    """Tell a repeated header, or the two further ones of TCGA's clinical files."""
    is_tcga = "bcr_patient_barcode" in cells or cells[0].startswith("CDE_ID:")
    return cells == header or is_tcga or not any(cells)
