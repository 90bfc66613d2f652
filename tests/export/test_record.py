"""Every reader's verdicts, drawings and conclusion reach the exports."""

import csv
import io
import json
import re
from dataclasses import replace

import pypdf
import pytest
import shapely
import slide_mocks as mocks
from shapely.geometry import shape

from napari_moozy import analyze_case
from napari_moozy.export import what_if
from napari_moozy.export.context import ExportContext
from napari_moozy.export.csv import patch_table_bytes
from napari_moozy.export.geojson import geojson_bytes
from napari_moozy.export.report.contents import report_of
from napari_moozy.export.report.html import html_bytes
from napari_moozy.export.report.pdf import pdf_bytes
from napari_moozy.pipeline.annotations import import_annotations
from napari_moozy.records import Neighbour, Neighbours, Prediction, WhatIf, no_progress
from napari_moozy.store.reviews.review import Conclusion, Drawing, Mark, Review, Score

ANN, BO, QUESTION = "Dr Annika Roe", "Bo <b>Okafor", "Does it matter?"
CORNER = 448, 896  # of the scanned area, whose pixels are 0.5 µm wide
PRIVATE = "Annika|Roe|Okafor|Carcinoma|Benign|Depth|mitos|2026-03|10:15|S26"


def placed(*points):
    return tuple((x + CORNER[0], y + CORNER[1]) for x, y in points)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("lab") / "S26-1234").mkdir()
    result = analyze_case(
        mocks.write_scn(folder / "A1.scn", mocks.picture(896, 672), CORNER), "demo"
    )
    place, model = ExportContext(result).places[0], result.provenance.model
    slide, square = place.slide, place.square
    marks = (
        Mark(slide, square, "agree", "Many mitoses", ANN, QUESTION),
        Mark(slide, square, "disagree", "", BO, QUESTION),
    )
    drawings = (
        Drawing("1", slide, "ruler", placed((0, 0), (300, 400)), "Depth", ANN),
        Drawing("2", slide, "area", placed((0, 0), (400, 0), (400, 200), (0, 200)), "", BO),
        Drawing("3", slide, "arrow", placed((500, 500), (450, 450)), "", BO),
        Drawing("4", slide, "note", placed((600, 100)), "Ask Okafor about S26-1234", ANN),
        Drawing("5", "a slide that was removed", "note", placed((0, 0)), "Elsewhere", ANN),
    )
    said = Conclusion(ANN, "Carcinoma", "2026-03-04T10:15:00+01:00", True, "Benign", ("heatmap",))
    scores = (
        Score(ANN, model.name, model.sha256, "relevance", 2, 1),
        Score(BO, "Roe.pt", "0", "x", 5),
    )
    review = Review(marks, drawings=drawings, conclusions=(said,), scores=scores)
    return replace(result, review=review)


def features_of(context):
    features = json.loads(geojson_bytes(context, 0, no_progress))["features"]
    return {it["properties"]["classification"]["name"]: it for it in features}


def rows_of(context):
    return list(csv.DictReader(io.StringIO(patch_table_bytes(context, no_progress).decode())))


def html_of(report):
    return re.sub(r"base64,[^\"]*", "", html_bytes(report).decode())


def pages_of(report):
    pages = pypdf.PdfReader(io.BytesIO(pdf_bytes(report))).pages
    return [" ".join(page.extract_text().split()) for page in pages]


def test_the_report_holds_the_record_and_names_the_case_on_every_page(result):
    report = report_of(ExportContext(result), no_progress)
    pages, html = pages_of(report), html_of(report)
    assert len(pages) > 2
    assert all("Case report: S26-1234" in page for page in pages)
    assert ("<b>" in html, "Elsewhere" in html) == (False, False)
    for text in (" ".join(pages), html.replace("&lt;b&gt;", "<b>").replace("&amp;", "&")):
        for words in (
            *(f"{ANN}, 2026-03-04 10:15 UTC+01:00, finished", "Carcinoma", "heatmap: Benign"),
            *("H&E overview", "D1: Ruler, 250 µm", "Depth", "D2: Area, 20,000 µm²", "D3: Arrow"),
            *("Hotspot 1: Readers differ", f"{BO}: Disagree", QUESTION, "another model: Roe.pt"),
        ):
            assert words in text


def test_geojson_has_the_drawings_where_qupath_counts_from(result):
    found = features_of(ExportContext(result))
    expected = {
        "Ruler": shapely.LineString([(0, 0), (300, 400)]),
        "Area": shapely.box(0, 0, 400, 200),
        "Arrow": shapely.LineString([(500, 500), (450, 450)]),
        "Note": shapely.Point(600, 100),
    }
    assert all(shape(found[kind]["geometry"]).equals(it) for kind, it in expected.items())
    about = {kind: feature["properties"] for kind, feature in found.items()}
    assert about["Ruler"]["measurements"] == {"Length µm": pytest.approx(250)}
    assert about["Area"]["measurements"]["Area mm^2"] == pytest.approx(0.02)
    said = about["Hotspot: Readers differ"]["metadata"]
    assert (said["Verdict"], said["Question"]) == (f"{BO}: Disagree; {ANN}: Agree", QUESTION)
    assert "finished" in about["Tissue"]["metadata"]["ANNOTATION_DESCRIPTION"]


def test_drawings_do_not_come_back_as_regions(result, tmp_path):
    context, (slide,) = ExportContext(result), result.slides
    (file := tmp_path / "A1.geojson").write_bytes(geojson_bytes(context, 0, no_progress))
    regions, notes = import_annotations(file, "exclude", "", context.slides[0], slide.features.grid)
    assert not [region for region in regions if region.name.startswith("D")]
    assert "4 imported shape(s) were skipped, being a reader's drawings" in " ".join(notes)


def test_an_unsigned_verdict_that_a_reader_cleared_is_still_the_unnamed_readers(result):
    signed = result.review.marks[0]
    marks = Mark(signed.slide, signed.square, "artefact"), replace(signed, verdict=None, note="")
    rows = rows_of(ExportContext(replace(result, review=Review(marks))))
    assert {row["verdict"] for row in rows} == {"", "Unnamed reader: Artefact"}


@pytest.mark.parametrize("keep_notes", [False, True])
def test_neutral_names_hide_readers_times_and_what_they_typed(result, keep_notes):
    context = ExportContext(result, neutral=True, keep_notes=keep_notes)
    report = report_of(context, no_progress)
    report.sections.pop()  # Its checksums and today's date can spell anything.
    for text in map(str, (html_of(report), pages_of(report), features_of(context))):
        kept = {"Carcinoma", "Benign", "Depth", "mitos"} if keep_notes else set()
        assert set(re.findall(PRIVATE, text)) == kept
        assert ("Reader 1: Disagree" in text, "250" in text) == (True, True)
    assert "Reader 1: Disagree; Reader 2: Agree" in {row["verdict"] for row in rows_of(context)}


def test_a_case_with_no_heatmap_keeps_its_drawings_and_conclusion(result):
    bare = replace(result, slides=(replace(result.slides[0], maps={}),))
    assert {"Ruler", "Note"} <= set(features_of(ExportContext(bare)))
    html = html_of(report_of(ExportContext(bare), no_progress))
    assert all(words in html for words in ("Carcinoma", "D1: Ruler", "E overview"))


def test_a_what_if_answers_in_words(result):
    def graded(high):
        return Prediction("grade", None, {"high": high, "low": 1 - high})

    case = replace(result, predictions=(graded(0.7),))
    outcome = WhatIf(case.key, (), 0.99, 0.14, {"A1": 9}, {"A1": 1.0}, (graded(0.4),))
    text = what_if.answer(case, outcome, ["A1"])
    assert text.startswith("25% of the analysed tissue was left out. The prediction of grade")
    assert "changes from high to low" in text
    near = Neighbours("cohort", 30, None, (Neighbour(0, "P2", 0.04, ""),))
    text = what_if.answer(case, replace(outcome, predictions=(graded(0.6),)), ["A1"], near)
    assert (
        "No predicted class changes. The model's summary of the case changes by 0.5 times" in text
    )
    assert "nothing changes" in what_if.answer(case, replace(outcome, patches={"A1": 12}), ["A1"])
    # Thinning keeps as many patches as before, though tissue has gone.
    made = replace(case.provenance, settings=replace(case.provenance.settings, max_patches=9))
    assert "sampled anew" in what_if.answer(replace(case, provenance=made), outcome, ["A1"])
