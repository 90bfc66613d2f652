import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CONFORMANCE_CASE, SMALL

from napari_moozy import MoozyError, analyze_case, load_case
from napari_moozy.accessions import accession_in, case_name_of, default_case_id, mixed_accessions
from napari_moozy.export.context import ExportContext

UID = "1.2.826.0.1.3680043.8.498"
UUID = "5ED60B9E-3D7A-4B1C-9F21-0A2B26C41234"


def paths(written):
    return [Path("/", path) for path in written.split("|")]


@pytest.mark.parametrize(
    ("name", "accession"),
    [
        ("S26-1234-A1.svs", "S26-1234"),
        ("S26-1234A1", "S26-1234"),
        ("SP-26-001234_B2_HE", "SP-26-001234"),
        ("Doe Jane SU2026-12345 A1", "SU2026-12345"),
        ("26-SP-1234;A;1", "26-SP-1234"),
        ("26S01234 1A", "26S01234"),
        ("H12345-26_II_PAS", "H12345-26"),
        ("2026-01234-A", "2026-01234"),
        ("S2601234-A1", "S2601234"),
        ("S26-1234 A1 - 2026-03-04 10.22.33", "S26-1234"),
        (f"TCGA-A1-A0SB-01Z-00-DX1.{UUID}", "TCGA-A1-A0SB"),
        ("tcga-cr-7395-01a-01-ts1", "tcga-cr-7395"),
        ("C3L-00081-21", "C3L-00081"),
        ("GTEX-1117F-0126", "GTEX-1117F"),
        ("patient_004_node_2", "patient_004"),
        ("P7_A1", "P7"),
        *[
            (name, None)
            for name in (
                *("A1", "p53", "P16 A1", "CD20_001", "Ki67-1234", "S100", "IMG_12345", "1004567"),
                *("CMU-1-Small-Region", "tumor_001", "HE 2026-03-04", "HE_20260304_102233", UUID),
                *(UID, "20x_224px_0px_overlap", "A12_256px", "batch2026-001", "IRB2024-0012"),
            )
        ],
    ],
)
def test_the_accession_in_a_name(name, accession):
    assert accession_in(name) == accession


@pytest.mark.parametrize(
    ("slides", "name"),
    [
        *[
            (f"lab/S26-1234/{slide}", "S26-1234")
            for slide in (
                *(
                    "A1.svs",
                    "HE.ome.tif",
                    "H&E.svs",
                    "B2-L3.ndpi",
                    "slide1.tif",
                    "1.svs",
                    "p53.svs",
                ),
                *(
                    "Block A level 2.svs",
                    "A1 - 2026-03-04 10.22.33.ndpi",
                    "IMG_1234.jpg",
                    "CD20.svs",
                ),
                *("IHC/A1.svs", "A1/DCM_0.dcm", f"{UID}/{UID}.1.dcm", "0001.dcm", "A1 (2).svs"),
            )
        ],
        ("lab/S26-1234/A1.svs|lab/S26-1234/B1.svs", "S26-1234"),
        ("lab/S26-1234/slides/A/1.svs", "S26-1234"),
        ("lab/S26-1234/1004567.svs", "S26-1234"),
        ("lab/S26-1234/left breast/1.svs|lab/S26-1234/axilla/1.svs", "S26-1234"),
        ("features/S26-1234/A1.h5", "S26-1234"),
        ("lab/Doe Jane/HE/A1.svs", "Doe Jane-A1"),
        ("melanoma/001.svs", "melanoma-001"),
        ("lab/12/A1.svs", "12-A1"),
        ("lab/00123456/A1.svs", "00123456-A1"),
        ("lab/patient A/A1.svs", "patient A-A1"),
        ("lab/Müller/A/1.svs|lab/Müller/B/1.svs", "Müller-1"),
        ("Monday/A/HE.svs", "Monday-A-HE"),
        ("lab/S26-1234-A1.svs|lab/S26-1234-B1.svs", "S26-1234"),
        ("slides/HE.svs|slides/S26-1234-B1.svs", "S26-1234"),
        ("TCGA-A1-A0SB-01Z-00-DX1.svs|TCGA-A1-A0SB-11A-01-TS1.svs", "TCGA-A1-A0SB"),
        # A lone slide whose name tells patients apart keeps it, as in the first release.
        ("lab/S26-1234-A1.svs", "S26-1234-A1"),
        ("lab/CMU-1-Small-Region.svs|lab/A1.svs", "CMU-1-Small-Region"),
        ("lab/0005f7aaab2800f6170c399693a96917.tiff", "0005f7aaab2800f6170c399693a96917"),
        *[
            (f"{folder}/A1.svs", "A1")
            for folder in (
                *("lab/slides", "tmp", "tmp/tmpa1b2c3d4", "home/jo", "Users/jo/Desktop", "."),
                *(
                    "lab/New folder (2)",
                    "lab/2026-03-04",
                    "lab/20260304",
                    "lab/HE scans",
                    "data/HE",
                ),
            )
        ],
        ("out/features_uni_v1/A1.h5", "A1"),
    ],
)
def test_the_name_of_a_case(slides, name):
    assert case_name_of(paths(slides)) == name


@pytest.mark.parametrize(
    ("slides", "name"),
    [
        ("lab/S26-1234/A1.svs|lab/S26-1234/B1.svs", "S26-1234"),
        ("lab/S26-1234-A1.svs|lab/S26-1234-B1.svs", "S26-1234-A1"),
        ("melanoma/001.svs", "001"),
        ("camelyon/tumor_001.tif", "tumor_001"),
        ("lab/Doe/A1.svs", "A1"),
    ],
)
def test_a_program_gets_the_first_slides_name_unless_an_accession_must_tell_it_apart(slides, name):
    assert default_case_id(paths(slides)) == name


@pytest.mark.parametrize(
    "slides",
    [
        "lab/S26-1234-A1.svs|lab/S26-1243-A1.svs",
        "lab/S26-1234/A1.svs|lab/S26-1235/B1.svs",
        "lab/S26-1234/A1.svs|lab/S26-1234/S26-9999-A1.svs",
        "lab/S26-1234/A1.svs|features/S26-1235/A1.h5",
        "lab/S26-1234/slides/A1.svs|lab/S26-1235/slides/A1.svs",
        "lab/S26-1234/1004567.svs|lab/S26-1235/1004568.svs",
        "lab/S26-1234/A1/1.dcm|lab/S26-1235/A1/1.dcm",
        "lab/Doe/A1.svs|lab/Roe/A1.svs",
        "lab/Doe/HE/A1.svs|lab/Roe/S26-1234-A1.svs",
        "lab/1/A1.svs|lab/2/A1.svs",
        "lab/P7/A1.svs|lab/P8/A1.svs",
        "TCGA-A1-A0SB-01Z-00-DX1.svs|TCGA-A1-A0SD-01Z-00-DX1.svs",
        "patient_004_node_2.tif|patient_005_node_2.tif",
    ],
)
def test_slides_of_different_accessions_are_warned_of(slides):
    warning = mixed_accessions(paths(slides))
    assert all(path.name in warning for path in paths(slides))


@pytest.mark.parametrize(
    "slides",
    [
        "lab/S26-1234-A1.svs|other/s26_01234_B1.ndpi",
        "lab/S26-1234/A/1.svs|lab/S26-1234/B/1.svs|lab/S26-1234/IHC/CD3.svs",
        "lab/S26-1234/left breast/A1.svs|lab/S26-1234/axilla/B1.svs",
        "lab/S26-1234/1/HE.svs|lab/S26-1234/2/HE.svs",
        "lab/Doe/HE/A1.svs|lab/Doe/Ki67/A1.svs|lab/Doe/Block B/1.svs",
        "lab/Doe/A1.svs|lab/Doe/from the archive/A1.svs",
        "lab/Doe/S26-1234-A1.svs|lab/Doe/HE.svs",
        "lab/MRN1234567/S26-1234-A1.svs|lab/MRN1234567/HE.svs",
        "lab/Doe/apex/1.dcm|lab/Doe/base/1.dcm",
        f"lab/Doe/{UID}.1/1.dcm|lab/Doe/{UID}.2/1.dcm",
        "lab/Doe/A1.svs|out/20x_224px_0px_overlap/features_uni_v1/A2.h5",
        "scans/S26-1234/A1.svs|features/S26-1234/A2.h5",
        "scanner one/Doe/A1.svs|scanner two/Doe/A2.svs",
        "features/A1.h5|scans/A2.svs",
        "lab/1004567.svs|lab/1004568.svs",
        "lab/p16.svs|lab/p53.svs|lab/CD10_001.svs|lab/CD20_002.svs",
        "lab/HE_20260304_102233.svs|lab/HE_20260305_091500.svs",
        f"{UUID}/TCGA-A1-A0SB-01Z-00-DX1.svs|{UUID[::-1]}/TCGA-A1-A0SB-11A-01-TS1.svs",
        "lab/CMU-1.svs|other/CMU-2.svs",
    ],
)
def test_slides_of_one_patient_are_not(slides):
    assert mixed_accessions(paths(slides)) is None


_PATHS = st.builds(
    Path,
    st.sampled_from(["/lab/Doe", "/lab/S26-1234", "/lab/P8/HE", "/slides", "/lab/Doe/old ones"]),
    st.sampled_from(["A1.svs", "HE.h5", "S26-1234-B1.svs", "S26-777 A.svs", "CMU-1.svs", "1.dcm"]),
)


@given(st.lists(_PATHS, min_size=1, max_size=4))
def test_the_order_of_slides_never_decides_the_warning(slides):
    assert bool(mixed_accessions(slides)) == bool(mixed_accessions(slides[::-1]))
    assert case_name_of(slides)
    assert mixed_accessions(slides[:1]) is None


def filed(folder, number):
    folder.mkdir(parents=True)
    return shutil.copy(CONFORMANCE_CASE[number], folder / "A1.h5")


def test_a_mixed_case_keeps_its_warning_and_a_neutral_export_names_nobody(tmp_path):
    slides = [filed(tmp_path / "S26-1234", 0), filed(tmp_path / "S26-5678", 1)]
    analyze_case(slides, SMALL, case_id="from a table").save(tmp_path / "case")
    case = load_case(tmp_path / "case")
    assert "S26-1234 (A1.h5) and S26-5678 (A1.h5)" in case.warnings[0]
    neutral = " ".join(ExportContext(case, neutral=True).warnings())
    assert "different accessions" in neutral
    assert "S26" not in neutral


def test_a_name_that_nobody_chose_does_not_let_one_case_replace_another(tmp_path):
    first = analyze_case(filed(tmp_path / "Leeds/P1", 0), SMALL)
    second = analyze_case(other := filed(tmp_path / "York/P1", 1), SMALL)
    assert first.case_id == second.case_id == "P1"
    first.save(tmp_path / "case")
    second.save(tmp_path / "second")
    for result in (second, load_case(tmp_path / "second"), replace(second, case_id="P2")):
        with pytest.raises(MoozyError, match="holds another case"):
            result.save(tmp_path / "case")
    analyze_case(other, SMALL, case_id="P1").save(tmp_path / "case")
    assert load_case(tmp_path / "case").key == second.key
