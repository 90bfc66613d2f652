"""Written tables hold no formula, however a spreadsheet splits them, and read back whole."""

import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_moozy.tables.write import csv_bytes, from_cell

TEXTS = st.text("=+-@;,\t\r\n'\" a1é", max_size=9)


def cells(written, separator):
    text = io.StringIO(written.decode("utf-8-sig"), newline="")
    return [cell for row in csv.reader(text, delimiter=separator) for cell in row]


@settings(max_examples=500)
@given(st.lists(TEXTS, min_size=2, max_size=3))
def test_every_text_reads_back_unchanged(row):
    assert [from_cell(cell) for cell in cells(csv_bytes([row]), ",")] == row


@settings(max_examples=500)
@given(TEXTS, st.sampled_from(",;\t"))
def test_no_separator_uncovers_a_formula(note, separator):
    for cell in cells(csv_bytes([["slide", note, "end"]]), separator):
        assert not re.match(r"\s*=|[@+-]", cell) or re.fullmatch(r"[+-][\d,]+\n?", cell)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("fold;=1+1", "'fold;'=1+1"),
        ("fold\t@SUM(A1)", "'fold\t'@SUM(A1)"),
        ("fold\r\n -1+1", "'fold\r\n' -1+1"),
        ("fold; ink", "fold; ink"),
        ("-1.5e-3", "-1.5e-3"),
    ],
)
def test_only_what_could_run_is_changed(text, cell):
    assert cells(csv_bytes([[text]]), ",") == [cell]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("'=1+1", "=1+1"),
        ("''+ve", "'+ve"),
        ("'=1;=2", "=1;=2"),
        ("ER;-ve", "ER;-ve"),
        ("ER;'-ve", "ER;'-ve"),
        ("'ER';-ve", "'ER';-ve"),
        ("'--", "--"),
        ("'quoted'", "'quoted'"),
    ],
)
def test_the_first_releases_cells_read_as_they_did(cell, text):
    assert from_cell(cell) == text
