import openpyxl
import pytest

from napari_moozy import MoozyError
from napari_moozy.options import USUAL_TABLE, TableOptions
from napari_moozy.tables.classes import commonest_spellings
from napari_moozy.tables.read import read_case_table

CLEAN = "case_id,slide,days\n007,Müller.1,1.5\n008,b,[Not Available]\n"


def contents(path):
    table = read_case_table(path, USUAL_TABLE, print)
    ids, slides = (table.texts(table.require(name)) for name in ("case_id", "slide"))
    return ids, slides, table.numbers(table.require("days"))


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(it) for it in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.replace(",", ";").replace("1.5", "1,5").encode(),
        CLEAN.replace("1.5", "\uff11\uff0e\uff15").encode(),
        (CLEAN + "Total,,1.5\n").encode(),
        CLEAN.replace(",", "\t").replace("\n", "\r\n\r\n").encode(),
        ("Export, 2024\n\n" + CLEAN.replace(",", " , ").replace("case_id", "Case ID")).encode(),
    ],
)
def test_ordinary_variants_read_alike(tmp_path, saved):
    (tmp_path / "t.csv").write_bytes(saved)
    assert contents(tmp_path / "t.csv") == (["007", "008"], ["Müller.1", "b"], [1.5, None])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_stray_nul_anywhere_is_named_and_not_taken_for_utf_16(tmp_path, encoding):
    # Bytes can only be read in pairs if their number is even, so both lengths are tried.
    for clean in (CLEAN.encode(encoding), CLEAN.encode(encoding) + b"\n"):
        for place in range(2, len(clean)):
            (tmp_path / "t.csv").write_bytes(clean[:place] + b"\0" + clean[place:])
            with pytest.raises(MoozyError, match="NUL character"):
                contents(tmp_path / "t.csv")


@pytest.mark.parametrize(("encoding", "named"), [("utf-16", None), ("utf-16-le", "utf-16-le")])
def test_utf_16_may_begin_with_any_script(tmp_path, encoding, named):
    (tmp_path / "t.csv").write_text("診断,case_id\n上皮,1\n", encoding)
    table = read_case_table(tmp_path / "t.csv", TableOptions(encoding=named), print)
    assert table.texts(table.require("診断")) == ["上皮"]


@pytest.mark.parametrize(
    ("encoding", "named"), [("utf-8", "utf-16-le"), ("utf-16-le", "utf-16-be")]
)
def test_a_wrongly_named_width_is_refused(tmp_path, encoding, named):
    (tmp_path / "t.csv").write_bytes("case_id,slide\n1,a.svs\n".encode(encoding))
    with pytest.raises(MoozyError, match=f"is not {named} text"):
        read_case_table(tmp_path / "t.csv", TableOptions(encoding=named), print)


def test_spellings_of_one_class_are_joined():
    spellings = commonest_spellings(["low", "low", "Low.", "\uff4cow", "1.0", "1", "10", None])
    assert set(spellings.values()) == {"low", "1", "10"}


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Export"], ["case_id", "slide", "days"], [7, "a", 1.234]):
        book.active.append(row)
    book.active["A3"].number_format = "000"
    book.create_sheet("Notes").append(["nothing"])
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    assert contents(tmp_path / "t.xlsx") == (["007"], ["a"], [1.234])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('case_id,slide,days\n1,a,"1,234"', "row 2: days is 1,234, and the column does not show"),
        ("case_id;slide;days\n1;a;1.5\n2;b;2,5", "does not show"),
        ("case_id,slide,days\n1,a,2,5", "row 2 has more cells"),
        ("case_id,slide,Slide,days\n1,a,b,2", "two columns called slide"),
        ("a,b\n1,2", "no header row"),
        ("case_id,slide,days\n", "no rows"),
    ],
)
def test_an_ambiguity_is_named(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(MoozyError, match=message):
        contents(tmp_path / "t.csv")
