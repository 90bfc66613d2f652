"""Whatever its quotes, separator or encoding, a table gives every row, or else a refusal."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_moozy import MoozyError
from napari_moozy.options import USUAL_TABLE, TableOptions
from napari_moozy.tables.read import read_case_table

HEADER = ["case_id", "slide", "note"]
SEPARATORS = st.sampled_from(",;\t|")
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
QUOTING = st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
WESTERN = "üßé"  # With €, Windows-1252 can be valid UTF-8 too, and nothing tells which it is.
EASTERN = "山田阳性"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "t.csv"


def notes_of(letters):
    return st.lists(st.text(letters, max_size=8), min_size=1, max_size=8)


def written(notes, separator, end, quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    rows = [[f"P{at}", f"s{at}", note] for at, note in enumerate(notes)]
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerows([HEADER, *rows])
    return text.getvalue(), [[cell.strip() for cell in row] for row in rows]


@given(
    notes_of("ab \"',;\t|" + WESTERN),
    SEPARATORS,
    LINE_ENDS,
    QUOTING,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]),
)
def test_a_written_table_is_read_whole(path, notes, separator, end, quoting, encoding):
    text, rows = written(notes, separator, end, quoting)
    path.write_bytes(text.encode(encoding))
    assert read_case_table(path, USUAL_TABLE, print).rows == rows


@given(notes_of("ab" + EASTERN), SEPARATORS, st.sampled_from(["gbk", "gb18030", "utf-8", "utf-32"]))
def test_a_named_encoding_is_read_whole(path, notes, separator, encoding):
    text, rows = written(notes, separator, "\n")
    path.write_bytes(text.encode(encoding))
    assert read_case_table(path, TableOptions(encoding), print).rows == rows


@given(notes_of('ab "\n,;'), SEPARATORS, QUOTING)
def test_notes_of_several_lines_are_whole_or_refused(path, notes, separator, quoting):
    text, rows = written(notes, separator, "\r\n", quoting)
    path.write_bytes(text.encode())
    assert rows_or_refusal(path) in (rows, None)


@given(
    st.lists(st.tuples(*[st.text('ab "', max_size=4)] * 2), min_size=1, max_size=8),
    st.permutations(range(4)),
    SEPARATORS,
    LINE_ENDS,
    st.booleans(),
)
def test_typed_quotes_lose_no_row(path, notes, order, separator, end, is_ended):
    rows = [[*HEADER, "other"], *([f"P{at}", f"s{at}", *it] for at, it in enumerate(notes))]
    lines = (separator.join(row[at] for at in order) for row in rows)
    path.write_bytes((end.join(lines) + end * is_ended).encode())
    if (read := rows_or_refusal(path)) is not None:
        names = [(row[order.index(0)], row[order.index(1)]) for row in read]
        assert names == [(row[0], row[1]) for row in rows[1:]]


def rows_or_refusal(path):
    try:
        return read_case_table(path, USUAL_TABLE, print).rows
    except MoozyError as error:
        refusal = str(error)
    assert ", row " in refusal
    return None


@pytest.mark.parametrize("separator", ",;\t")
def test_an_ordinary_note_of_several_lines_is_read(path, separator):
    notes = ["ok", 'Core, 12 mm; "folded".\nRescan, please.\n\nDone', '5" needle']
    text, rows = written(notes, separator, "\r\n")
    path.write_bytes(text.encode())
    table = read_case_table(path, USUAL_TABLE, print)
    assert (table.rows, table.lines) == (rows, [2, 3, 7])
