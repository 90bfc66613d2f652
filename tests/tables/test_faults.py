"""The tables that the first release misread or refused, each with its right value."""

import csv
import io
import sys
import tracemalloc
import unicodedata

import pytest
from support import DATA

from napari_moozy import MoozyError
from napari_moozy.options import USUAL_TABLE, TableOptions
from napari_moozy.tables.cases import list_cases
from napari_moozy.tables.mpp import MppChoices, sizes_in_table
from napari_moozy.tables.read import read_case_table

FAULTS = DATA / "faults/tables"


@pytest.fixture
def tasks(trainer, tmp_path):
    return lambda name, *options: trainer("tasks", FAULTS / name, "-o", tmp_path, *options)


def rows_of(task):
    return list(csv.DictReader((task / "task.csv").read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize(
    ("name", "columns", "reading"),
    [
        ("cdisc_cnsr.csv", "AVAL,CNSR", "in CNSR, 0 is the event and 1 is censored"),
        ("alive_column.csv", "days,alive", "in alive, no is the event and yes is censored"),
        ("cbioportal_status.tsv", "DFS_MONTHS,DFS_STATUS", "1:Recurred/Progressed is the event"),
        ("r_status_1_2.csv", "time,status", "in status, 2 is the event and 1 is censored"),
        ("cdr_pair.csv", "OS.time,OS", "in OS, 1 is the event"),
        ("cdr_barcode.csv", "OS.time,OS", "in OS, 1 is the event"),
        ("gdc_two_time_columns.tsv", "days_to_death,vital_status", "and days_to_last_follow_up"),
    ],
)
@pytest.mark.parametrize("is_named", [True, False])
def test_each_convention_of_events_is_read(tasks, tmp_path, name, columns, reading, is_named):
    done = tasks(name, *["--survival", columns] * is_named)
    assert reading in done.out
    assert "events (10), censored (30)" in done.out
    (task,) = tmp_path.iterdir()  # Neither column makes a task of classes.
    assert [row["event"] for row in rows_of(task)] == ["1"] * 10 + ["0"] * 30


def test_r_row_names_shift_no_column(tasks, tmp_path):
    assert "0 (20), 1 (20)" in tasks("r_row_names.tsv", "--label", "y").out
    assert rows_of(tmp_path / "y")[0] == {"case_id": "P000", "filename": "S000", "label": "0"}


def test_error_cells_are_no_labels(tasks):
    out = tasks("error_cells.csv", "--label", "g").out
    assert "hi (20), lo (20). Dropped 20 without a label" in out
    assert "#REF!" in out


@pytest.mark.parametrize("name", ["unclosed_quote.csv", "ditto_marks.tsv"])
def test_a_stray_quote_is_refused_by_its_row(name):
    with pytest.raises(MoozyError, match="row 3 has a quotation mark"):
        read_case_table(FAULTS / name, USUAL_TABLE, print)


def test_shift_jis_is_refused_until_it_is_named(cli, tmp_path):
    table = FAULTS / "shift_jis_ids.csv"
    done = cli("cohort", table, "--slides", tmp_path, "-o", tmp_path / "cohort")
    assert done.status == 2
    assert "--encoding" in done.err
    ids = read_case_table(table, TableOptions("shift_jis"), print).texts("case_id")
    assert ids == [line.split(",")[0] for line in table.read_text("shift_jis").splitlines()[1:]]
    assert len(set(ids)) == 2


def test_gbk_is_shown_as_it_was_read_until_it_is_named(tasks, tmp_path):
    labels = {line.split(",")[2] for line in (FAULTS / "gbk_labels.csv").read_text("gbk").split()}
    assert tasks("gbk_labels.csv", "--encoding", "gbk").status == 0
    assert {row["label"] for row in rows_of(tmp_path / "g")} == labels - {"g"}
    said = []
    table = read_case_table(FAULTS / "gbk_labels.csv", USUAL_TABLE, said.append)
    assert f'row 2 has "{table.rows[0][2]}"' in said[0]


def test_classes_can_be_printed_to_a_log_that_is_not_unicode(tasks, monkeypatch):
    monkeypatch.setattr(sys, "stdout", log := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert tasks("gbk_labels.csv", "--encoding", "gbk").status == 0
    log.seek(0)
    assert "cases, \\u" in log.read()


def test_a_decomposed_name_gets_its_pixel_size(tmp_path):
    slide = tmp_path / unicodedata.normalize("NFD", "Müller-1.tif")
    sizes = sizes_in_table(FAULTS / "mpp_composed_name.csv", [slide], USUAL_TABLE, print)
    assert sizes == {str(slide): 0.25}


def test_a_stem_names_an_ome_tiff(tmp_path):
    slides = [tmp_path / "A.svs", tmp_path / "B.ome.tif"]
    assert MppChoices({"B": 0.25}, slides).by_path == {slides[1]: 0.25}


def test_accessions_are_cases(tmp_path):
    table = read_case_table(FAULTS / "accession.csv", USUAL_TABLE, print)
    files = [tmp_path / name for name in table.texts("Slide")]
    cases = list_cases(table, tmp_path, files, print).cases
    assert [case.files for case in cases] == [tuple(files[at : at + 2]) for at in (0, 2, 4, 6)]


def test_a_far_formatted_cell_costs_no_memory():
    import openpyxl  # noqa: F401  Its own import is not the reading's.

    tracemalloc.start()
    try:
        table = read_case_table(FAULTS / "far_formatted_cell.xlsx", USUAL_TABLE, print)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(table.rows) == 30
    assert peak < 20 * 2**20
