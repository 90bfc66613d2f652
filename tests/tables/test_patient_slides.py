"""Tables with a row for each patient, and the names of their columns."""

from pathlib import Path

import pytest

from napari_moozy import MoozyError
from napari_moozy.options import USUAL_TABLE, TableOptions
from napari_moozy.tables.cases import list_cases
from napari_moozy.tables.mpp import sizes_in_table
from napari_moozy.tables.read import read_case_table

ROOT = Path("/P1/scans").absolute()  # A folder above the slides' own is nobody's.


@pytest.fixture
def read(tmp_path):
    def table_of(text, options=USUAL_TABLE):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_case_table(tmp_path / "t.csv", options, print)

    return table_of


def slides_of(table, names):
    cases = list_cases(table, ROOT, [ROOT / name for name in names], print).cases
    return {it.case_id: [f.relative_to(ROOT).as_posix() for f in it.files] for it in cases}


@pytest.mark.parametrize(
    ("expected", "others"),
    [
        ({"P1": ["P1.svs", "P1A.svs", "p1_HE.tif"], "P10": ["P10-a.svs"]}, ["P11.svs"]),
        ({"P1": ["P1/HE.svs", "P1/b/HE.svs"], "P2": ["2024/P2 Smith/HE.svs"]}, ["HE.svs"]),
        ({"P1": ["P1-3.svs"], "P1-2": ["P1-2_HE.svs"]}, []),
        ({"P1": ["P1_a.svs"], "P2": ["P2.png"]}, ["P1_a.png", "masks/P1_a_mask.png"]),
        ({"19": ["20x_224px/19.h5"], "20": ["20x/20.h5"]}, []),
        ({"1": ["1b2.tif"], "A1": ["A1.tif"]}, ["1st_batch/58.tif", "1.5mm.tif", "A1F3C9.tif"]),
        ({"P1": ["h5/P1_a.h5"]}, ["pt/P1_a.pt"]),
        ({"S1.2": ["S1.2.ome.tif"], "Müller": ["Mu\u0308ller 1.svs"]}, []),
    ],
)
def test_slides_are_found_by_the_start_of_their_names_or_their_folder(read, expected, others):
    table = read("patient\n" + "\n".join(expected))
    names = [*others, *(name for names in expected.values() for name in names)]
    found = slides_of(table, names)
    assert {patient: sorted(its) for patient, its in found.items()} == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["P1/P2_a.svs"], "could belong to P1 or to P2"),
        (["20x/P1.h5", "40x/P1.h5"], "could be one slide twice"),
        (["P1_a.svs", "P1_a_patches.h5"], "could be one slide twice"),
        (["P3.svs"], "no file or folder named after P1"),
    ],
)
def test_a_doubt_is_refused(read, names, message):
    with pytest.raises(MoozyError, match=message):
        slides_of(read("patient\nP1\nP2"), names)


def test_what_was_found_and_left_is_said(read, capsys):
    names = ["TCGA-AB-0001-01Z-DX1.svs", "TCGA-AB-0001-11A-TS1.svs", "TCGA-AB-0002-01Z-DX1.svs"]
    slides_of(read("bcr_patient_barcode\nTCGA-AB-0001"), names)
    counts, normal, left = capsys.readouterr().out.splitlines()
    assert "2 for 1 patients." in counts
    assert normal.endswith(f"not of tumour: {names[1]}.")
    assert left.endswith(f"left out: {names[2]}.")


def test_a_patients_row_sizes_all_their_slides(read):
    slides = [ROOT / name for name in ("A/1.svs", "A/2.svs", "B_1.svs", "C_1.svs")]
    sizes = sizes_in_table(read("patient,mpp\nA,0.25\nB,0.5").path, slides, USUAL_TABLE, print)
    assert [sizes.get(str(slide)) for slide in slides] == [0.25, 0.25, 0.5, None]


@pytest.mark.parametrize(
    "header", ["Accession", "Accession No.", "bcr_patient_barcode", "Patient.ID", "USUBJID", ""]
)
def test_usual_names_of_the_patient_are_known(read, header):
    table = read(f"{header},y\nP1,a\nP2,b")
    assert table.texts(table.case_column) == ["P1", "P2"]


@pytest.mark.parametrize(
    ("lost", "cause"), [("1.23457E+11", "rounded"), ("〃", "ditto mark"), ("#REF!", "formula")]
)
def test_a_lost_id_is_refused(read, lost, cause):
    with pytest.raises(MoozyError, match=f"row 3: patient is.*{cause}"):
        slides_of(read(f"patient,slide\nP1,a\n{lost},b"), ["a.svs", "b.svs"])


def test_numbered_rows_are_not_patients(read):
    with pytest.raises(MoozyError, match="no column case_id"):
        read('"","y"\n"1","a"\n"2","b"')


def test_named_columns_overrule_the_usual_ones(read):
    text = "Export\ncase_id,Fall,Bild,slide\nx,P1,a,1"
    table = read(text, TableOptions(None, "fall", "Bild"))
    assert (table.case_column, table.slide_column) == ("Fall", "Bild")
    with pytest.raises(MoozyError, match=r"no column Akte.*it has case_id, Fall") as error:
        read(text, TableOptions(case_column="Akte"))
    assert error.value.settings == ("case_column",)
