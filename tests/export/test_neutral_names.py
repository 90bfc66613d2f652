"""A neutral export names nobody, anywhere in its bytes."""

import io
import json
import re
import shutil
import unicodedata
from dataclasses import replace

import pypdf
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from support import stained, write_tiff

from napari_moozy import analyze_case
from napari_moozy.export import pictures
from napari_moozy.export.context import ExportContext
from napari_moozy.export.scrubbing import Scrubber
from napari_moozy.pipeline.annotations import new_annotation
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.store.reviews.review import Mark, Review

NOTE = "Mitoses. WEISS, ince and 王伟的切片; seeS24-777again, Okafor, Hartmann"
KNOWN = "wei(ß|ss)|İnce|\\bince|王伟|S24|-777|Okafor|Hartmann"


@pytest.mark.parametrize(
    ("name", "note", "left"),
    [
        ("Weiß", "Weiß, WEISS or weiss", "Case, Case or Case"),
        ("Weiss", "Weißbiopsie", "[name]biopsie"),
        ("İnce", "İnce, İNCE, ince, INCE", "Case, Case, Case, Case"),
        ("Yıldız", "YILDIZ", "Case"),  # noqa: RUF001
        ("王伟", "患者王伟的切片, pt王伟", "患者[name]的切片, pt[name]"),
        ("김민수", unicodedata.normalize("NFD", "김민수") + "의", "[name]의"),
        ("Müller", "Mueller, Muller, Mu\u0308l\u00adler", "[name], Case, Case"),
        ("José", "Jose\u0301.", "Case."),
        ("Doe^Jane", "doe, jane; JaneDoe2; Ms Doe does", "Case; [name][name]2; Ms [name] does"),
        ("McDonald", "MCDONALD", "Case"),
        ("mcdonald", "McDonald", "Case"),
        ("S24-777", "s24 777, S24/777b, S24777", "Case, [name]b, Case"),
        ("S24-777_HE", "block S24-777", "block [name]-[name]"),
        ("Li", "Li的 liver", "[name]的 liver"),
        ("A1", "A1: BRCA1, A12, a 1 mm focus", "Case: BRCA1, A12, a 1 mm focus"),
        ("A", "A fold", "A fold"),
        ("slide_no_3", "no tumour on this slide, 3 mm", "no tumour on this slide, 3 mm"),
        ("(+)", "ER (+)", "ER (+)"),
    ],
)
def test_a_name_is_found_however_it_is_written(name, note, left):
    assert Scrubber({name: "Case"}).free_text(note) == left


@given(
    st.text("bßİöéЖ王伟7", min_size=3, max_size=6),
    st.sampled_from([str, str.upper, str.lower, str.casefold]),
    st.sampled_from(["NFC", "NFD"]),
    st.text("xY -,", max_size=3),
)
def test_no_letter_of_a_name_is_left(name, cased, form, around):
    note = around + unicodedata.normalize(form, cased(name)) + around
    assert Scrubber({name: "[name]"}).free_text(note) == f"{around}[name]{around}"


def test_our_own_sentences_lose_only_whole_names():
    scrubber = Scrubber({"copy_Weiß": "slide-2", "ice": "slide-1"})
    said = scrubber.message("copy_Weiß is a copy of ice, so it counts twice.")
    assert said == "slide-2 is a copy of slide-1, so it counts twice."


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("study") / "Okafor").mkdir()
    (run := folder.parent / "Hartmann-run").mkdir()
    shutil.copy(MODELS["demo"].bundled_file, run / "model.pt")
    first = write_tiff(folder / "S24-777.ome.tif", stained(900, 900))
    copies = [shutil.copy(first, folder / f"{name}.tif") for name in ("İnce", "王伟")]
    result = analyze_case([first, *copies], run, case_id="Weiß")
    place = ExportContext(result).places[0]
    mark = Mark(place.slide, place.square, "agree", NOTE)
    region = new_annotation(mark.slide, "exclude", "Ink by Weiß", shapely.box(0, 0, 300, 300))
    replace(result, review=Review((mark,), (region,))).save(folder / "case")
    return folder / "case"


def all_text(path):
    """Give a file's bytes as text, with what its format escapes or compresses."""
    contents = path.read_bytes()
    if path.suffix == ".geojson":
        return json.dumps(json.loads(contents), ensure_ascii=False)
    if path.suffix == ".pdf":
        pdf = pypdf.PdfReader(io.BytesIO(contents))
        return str(pdf.metadata) + "".join(page.extract_text() for page in pdf.pages)
    if path.suffix in (".png", ".tif"):  # Compressed pixels can spell any short word.
        return " ".join(map(bytes.decode, re.findall(rb"[ -~]{16,}", contents)))
    return re.sub(r"base64,[^\"]*", "", contents.decode())


@pytest.mark.slow
@pytest.mark.parametrize("keep_notes", [False, True])
def test_no_format_holds_a_name(cli, case, tmp_path, monkeypatch, keep_notes):
    drawn, fit_fonts = [], pictures.fit_fonts
    monkeypatch.setattr(
        pictures,
        "fit_fonts",
        lambda figure: drawn.extend(map(Text.get_text, figure.findobj(Text))) or fit_fonts(figure),
    )
    run = cli(
        *("export", case, "--report", tmp_path / "r.html", "--report", tmp_path / "r.pdf"),
        *("--csv", tmp_path / "p.csv", "--geojson", tmp_path, "--overlay", tmp_path),
        *("--neutral-names", *["--keep-notes"] * keep_notes),
    )
    assert ("were kept" if keep_notes else "were left out") in run.err
    texts = {path.name: all_text(path) for path in tmp_path.iterdir()}
    assert len(texts) == 3 + 3 * 3
    assert "Model: custom" in " ".join(drawn)
    assert re.findall(KNOWN, " ".join([*texts, *texts.values(), *drawn]), re.IGNORECASE) == []
    for name in ("r.html", "r.pdf", "p.csv", "slide-1.geojson"):
        assert ("Mitoses. Case, slide-2 and" in texts[name]) == keep_notes
    assert ("Ink by Case" in texts["slide-1.geojson"]) == keep_notes
    assert "slide-2 is a copy of slide-1" in texts["r.html"]
    assert "Hotspot 1: Agree" in texts["r.html"]


def test_keeping_notes_is_no_way_to_hide_names(cli, case, tmp_path):
    run = cli("export", case, "--csv", tmp_path / "p.csv", "--keep-notes")
    assert (run.status, "goes with --neutral-names" in run.err) == (2, True)
