import numpy as np
import pytest

from napari_moozy import MoozyError
from napari_moozy.options import USUAL_TABLE
from napari_moozy.tables.expression import read_expression, read_gene_list


def read(tmp_path, text, wanted=()):
    (path := tmp_path / "rna.csv").write_text(text)
    said = []
    return read_expression(path, {"007", "p2"}.__contains__, wanted, USUAL_TABLE, said.append), said


@pytest.mark.parametrize(
    "text",
    [
        "gene,007,p2\nTP53,1.234,0\nESR1,0.5,\n",
        "Patient,TP53,ESR1\n007,1.234,0.5\np2,0,NA\n",
        "Title;;\n;007;p2\nTP53;1,234;0\nESR1;0,5;\n",
        "\tTP53\tESR1\n007\t1.234\t0.5\np2\t0\t\n",
        "sample,007,p2\nTP53,1.234,0\nESR1,0.5,\n",
        "gene_id,Gene name,007,p2,\nE1,TP53,1.234,0,\nE2,ESR1,0.5,,\n",
    ],
)
def test_either_way_round_and_in_any_dress(tmp_path, text):
    table, said = read(tmp_path, text)
    assert (table.patients, table.genes, said) == (["007", "p2"], ["TP53", "ESR1"], [])
    np.testing.assert_allclose(table.values, [[1.234, 0.5], [0, np.nan]])


def test_a_patient_without_a_slide_is_named_and_a_list_chooses_genes(tmp_path):
    table, (said,) = read(tmp_path, "gene,p9,p2\nA,x,1\nB,x,2\nA,x,3\n", ["b"])
    assert (table.patients, table.genes, table.values.tolist()) == (["p2"], ["B"], [[2]])
    assert "lack of a slide: p9" in said


def test_the_corner_is_no_patient(tmp_path):
    (path := tmp_path / "rna.csv").write_text("patient,A\npatient_1,2\n")
    table = read_expression(path, lambda it: it.startswith("patient"), (), USUAL_TABLE, print)
    assert table.patients == ["patient_1"]


def test_sums_and_counters_are_not_genes(tmp_path):
    table, (said,) = read(tmp_path, "gene,p2\nSUMO1,1\n__no_feature,2\nTotal,3\n")
    assert table.genes == ["SUMO1"]
    assert "__no_feature, Total" in said


@pytest.mark.parametrize(
    ("text", "wanted", "problem"),
    [
        ("gene,p2\nTP53,1\ntp53,2\n", (), "the gene TP53, tp53 twice"),
        ("patient,TP53,TP53\np2,1,2\n", (), "the gene TP53 twice"),
        ("gene,p2,p2\nTP53,1,2\n", (), "the patient p2 twice"),
        ("gene,p2\nTP53,1\n", ("TP53", "ESR1"), "lacks ESR1"),
        ("gene,p2\nTP53,1\n,2\n", (), "row 3 names no gene"),
        ("gene,007,p2\nTP53,1,high\n", (), "TP53 of p2 is high, which is not a number"),
        ("gene,007,p2\nTP53,<1,low\n", (), "of 007 is <1, .* of p2 is low"),
        ("gene,TP53\np2,1\n", (), "Call that column patient"),
        ("gene,7\nTP53,1\n", (), r"None of the patients .* \(7\) has a slide"),
        ("patient,gene,value\np2,TP53,1\n", (), "both gene and patient"),
        (",p2\n007,1\n", (), "both its rows and its columns"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, text, wanted, problem):
    with pytest.raises(MoozyError, match=problem) as raised:
        read(tmp_path, text, wanted)
    assert "rna.csv" in str(raised.value)


def test_an_error_cell_is_no_value_and_is_reported(tmp_path):
    (tmp_path / "rna.csv").write_text('"",gene,007,p2\n1,TP53,1,#DIV/0!\n2,MYC,3,4\n')
    said = []
    table = read_expression(tmp_path / "rna.csv", bool, (), USUAL_TABLE, said.append)
    np.testing.assert_array_equal(table.values, [[1, 3], [np.nan, 4]])
    assert "#DIV/0! (1) as no value" in said[0]


def test_a_gene_list_is_decoded_like_a_table(tmp_path):
    (tmp_path / "genes.txt").write_text("TP53\nPKCδ\n", "utf-16")
    assert read_gene_list(tmp_path / "genes.txt", None, print) == ["TP53", "PKCδ"]
