"""Write a table of results as CSV. Its last column holds the warnings, and marks it as ours."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from napari_moozy.errors import MoozyError
from napari_moozy.export.writing import require_own_file, write_export
from napari_moozy.tables.write import csv_bytes

if TYPE_CHECKING:
    import pandas as pd

NOTICE = "For research use only."
_MARKER = rb"(?s)[^\r]*,notice\r\n.*?,\"?'?For research use only\."


def table_bytes(table: "pd.DataFrame", warnings: Sequence[str]) -> bytes:
    """Give a table as CSV, with blanks for what is missing, and every digit of its numbers."""
    notice = " ".join([NOTICE, *warnings])
    cells = table.astype(object).where(table.notna(), None)
    rows = ((*row, notice) for row in cells.itertuples(index=False))
    return csv_bytes([(*table.columns, "notice"), *rows])


def check_table_file(path: Path) -> None:
    """Refuse a path that is no .csv, or that holds anything but an earlier table of results."""
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise MoozyError(f"{path} cannot hold that table. Give a file that ends in .csv.")
    require_own_file(path, _MARKER)


def write_table(table: "pd.DataFrame", path: Path, warnings: Sequence[str]) -> None:
    """Write a table of results, whole or not at all."""
    check_table_file(path)
    write_export(path, table_bytes(table, warnings))
