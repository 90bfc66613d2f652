"""What ``napari-moozy export`` writes, read back by other libraries."""

import base64
import csv
import io
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pypdf
import pytest
import shapely
import slide_mocks as mocks
import tifffile
from PIL import Image
from shapely.geometry import shape
from support import SMALL, folder_bytes, random_features, stained, write_tiff, write_trident

from napari_moozy import analyze_case, load_case, open_slide
from napari_moozy.export.context import ExportContext
from napari_moozy.export.geojson import geojson_bytes
from napari_moozy.heatmaps.legend import overlay_colours
from napari_moozy.records import FEATURES, Projection, no_progress
from napari_moozy.store.reviews.file import save_review
from napari_moozy.store.reviews.review import Mark, Review

NAME = "=Doe <i>& $x$ {y} é"
NOTE = f"=SUM(A1) </td><script>x</script> see {NAME.lower()}, 病理\nline two"


def with_projection(result):
    counts = [len(slide.features.grid) for slide in result.slides]
    xy = np.random.default_rng(0).random((sum(counts), 2), np.float32)
    indices = np.repeat(range(len(counts)), counts), np.concatenate([*map(np.arange, counts)])
    return replace(result, projections={FEATURES: Projection("PCA", xy, *indices, indices[0])})


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A ring of tissue with a label and a scanner's text, and a scan at an offset."""
    folder = tmp_path_factory.mktemp("secret-folder")
    ring = stained(2016, 2016, (224, 224, 1792, 1792))
    ring[672:1568, 672:1568] = 245
    label = (mocks.LABEL, {"description": "Aperio Image Library\nlabel 192x128", "metadata": None})
    first = mocks.write_svs(folder / f"{NAME}.svs", ring, "|MPP = 0.5|Title = ROE", after=[label])
    second = mocks.write_scn(folder / "offset.scn", mocks.picture(896, 672), (448, 896))
    result = with_projection(analyze_case([first, second], "demo", case_id="Doe^Jane"))
    result.save(folder / "case")
    place = next(it for it in ExportContext(result).places if it.slide_index == 0)
    mark = Mark(place.slide, place.square, "artefact", NOTE)
    save_review(folder / "case", Review(), Review((mark,)))
    return folder / "case"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_the_report_is_whole_and_its_text_stays_text(cli, case, tmp_path):
    before = folder_bytes(case)
    run = cli("export", case, "--report", tmp_path / "r.html", "--report", tmp_path / "r.pdf")
    assert (run.status, folder_bytes(case)) == (0, before)
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "i", "link"}
    assert NOTE in page.text
    pictures = [Image.open(io.BytesIO(base64.b64decode(it.split(",")[1]))) for it in page.sources]
    assert len(pictures) == 2 * 2 + len(ExportContext(load_case(case)).places) + 1
    pdf = pypdf.PdfReader(tmp_path / "r.pdf")
    assert sum(len(it.images) for it in pdf.pages) == len(pictures)
    result = load_case(case)
    for text in (page.text, " ".join(" ".join(it.extract_text() for it in pdf.pages).split())):
        expected = ("Doe^Jane", NAME, "<script>x", ": Artefact", "research use only", "synthetic")
        assert all(words in text for words in expected)
        assert f"{result.slide_shares[0]:.0%}" in text
        assert result.provenance.model.sha256 in text.replace(" ", "")


@pytest.mark.slow
@pytest.mark.parametrize("neutral", [False, True])
def test_no_export_holds_a_path_or_scanner_text(cli, case, tmp_path, neutral):
    wanted = [
        "--report",
        tmp_path / "r.html",
        "--report",
        tmp_path / "r.pdf",
        "--csv",
        tmp_path / "p.csv",
    ]
    wanted += [
        "--geojson",
        tmp_path,
        "--overlay",
        tmp_path,
        *["--neutral-names", "--keep-notes"] * neutral,
    ]
    assert cli("export", case, *wanted).status == 0
    files = sorted(tmp_path.iterdir())
    assert len(files) == 9
    texts = [path.name + readable(path) for path in files]
    forbidden = "secret-folder|pytest-|ROE|Aperio" + ("|(?i:doe|jane|offset\\b)" if neutral else "")
    assert [re.findall(forbidden, text) for text in texts] == [[]] * 9


def readable(path):
    if path.suffix == ".pdf":
        pdf = pypdf.PdfReader(path)
        return str(pdf.metadata) + "".join(page.extract_text() for page in pdf.pages)
    if path.suffix == ".png":
        return str(Image.open(path).info)
    if path.suffix == ".tif":
        return tifffile.tiffcomment(path)
    return re.sub(r"base64,[^\"]*", "", path.read_text(encoding="utf-8"))


@pytest.mark.slow
def test_geojson_has_holes_classes_and_qupaths_origin(cli, case, tmp_path):
    assert cli("export", case, "--geojson", tmp_path).status == 0
    ring, offset = (json.loads((tmp_path / f"{it}.geojson").read_text()) for it in (NAME, "offset"))
    tissue, *spots = ring["features"]
    expected = shapely.box(224, 224, 1792, 1792) - shapely.box(672, 672, 1568, 1568)
    assert shape(tissue["geometry"]).equals(expected)
    assert tissue["properties"]["measurements"]["Area mm^2"] == pytest.approx(expected.area / 4e6)
    (marked,) = [
        it["properties"] for it in spots if "Artefact" in it["properties"]["classification"]["name"]
    ]
    assert marked["metadata"]["ANNOTATION_DESCRIPTION"] == NOTE
    assert shape(offset["features"][0]["geometry"]).equals(shapely.box(0, 0, 896, 672))

    (back := tmp_path / "back.geojson").write_text(
        json.dumps(shapely.box(0, 0, 448, 224).__geo_interface__)
    )
    (slide,) = analyze_case(case.parent / "offset.scn", "demo", region=back, heatmaps=False).slides
    assert slide.features.grid.level0_xy.tolist() == [[448, 896], [672, 896]]


def test_the_table_has_each_patch_and_no_formula(cli, case, tmp_path):
    cli("export", case, "--csv", tmp_path / "p.csv", "--map", "attention")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    slides = load_case(case).slides
    assert [[int(it["x"]), int(it["y"])] for it in rows] == np.concatenate(
        [it.features.grid.level0_xy for it in slides]
    ).tolist()
    attention = np.concatenate([it.maps["attention"] for it in slides])
    np.testing.assert_allclose([float(it["attention"]) for it in rows], attention, rtol=1e-6)
    assert (rows[0]["slide"], {it["note"] for it in rows}) == (f"'{NAME}", {"", f"'{NOTE}"})


@pytest.mark.slow
def test_the_tiff_overlay_lies_on_its_patches_at_every_level(cli, case, tmp_path):
    cli("export", case, "--overlay", tmp_path)
    subject, overlay = (
        ExportContext(load_case(case)),
        open_slide(tmp_path / f"{NAME}.overlay.ome.tif"),
    )
    assert (overlay.mpp, overlay.downsamples) == (2, [1, 4])
    colours = 255 * overlay_colours(subject.legend)(subject.levels[0])[:, :3]
    for level, step in zip(overlay.levels, (4, 16), strict=True):
        pixels = np.asarray(level).astype(int)
        x, y = (subject.result.slides[0].features.grid.level0_centres // step).astype(int).T
        assert np.abs(pixels[y, x] - (0.55 * colours + 0.45 * np.array([225, 140, 190]))).max() < 16
        assert np.abs(pixels[1100 // step, 1100 // step] - 245).max() < 4


@pytest.mark.slow
def test_a_moved_slide_and_a_feature_file_export_without_pictures(cli, case, tmp_path):
    moved = shutil.copytree(case, tmp_path / "far/away/case")
    manifest = (moved / "case.moozy").read_text().replace("secret-folder", "gone")
    (moved / "case.moozy").write_text(manifest)
    run = cli("export", moved, "--report", tmp_path / "r.pdf", "--geojson", tmp_path)
    assert (run.status, run.err.count("The slide was not found")) == (0, 2)
    tissue = json.loads((tmp_path / "offset.geojson").read_text())["features"][0]
    assert shape(tissue["geometry"]).bounds == (0, 0, 896, 672)

    source = write_trident(tmp_path / "f.h5", random_features(9))
    analyze_case(source, SMALL, heatmaps=False).save(plain := tmp_path / "plain")
    assert (
        cli(
            "export",
            plain,
            "--report",
            tmp_path / "f.html",
            "--csv",
            tmp_path / "f.csv",
            "--geojson",
            tmp_path,
        ).status
        == 0
    )
    assert "no heatmaps" in cli("export", plain, "--overlay", tmp_path).err


def test_what_cannot_be_exported_is_refused_before_anything_is_written(cli, case, tmp_path):
    (own := tmp_path / "offset.geojson").write_text("[]")
    for arguments, message in (
        ((), "Say what to export"),
        (("--report", tmp_path / "r.docx"), "ends in .html or .pdf"),
        (("--csv", tmp_path / "p.csv", "--geojson", tmp_path), "not an export of this slide"),
        (("--csv", tmp_path / "p.csv", "--map", "tumour"), "no map called tumour"),
    ):
        run = cli("export", case, *arguments)
        assert (run.status, message in run.err) == (2, True)
    assert list(tmp_path.iterdir()) == [own]
    own.unlink()
    assert [cli("export", case, "--geojson", tmp_path).status for _ in range(2)] == [0, 0]


def test_a_review_from_a_newer_version_is_refused_untouched(cli, tmp_path):
    slide = write_tiff(tmp_path / "s.tif", stained(500, 500))
    analyze_case(slide, "demo").save(folder := tmp_path / "case")
    (folder / "review.json").write_text('{"format_version": 99}')
    before = folder_bytes(folder)
    for arguments in (
        ("export", folder, "--csv", tmp_path / "p.csv"),
        ("analyze", slide, "-o", folder, "--model", "demo"),
    ):
        assert "newer napari-moozy" in cli(*arguments).err
    assert folder_bytes(folder) == before


def test_qupath_meets_each_plain_class_before_its_verdicts(tmp_path):
    result = analyze_case(write_trident(tmp_path / "f.h5", random_features(400)), SMALL)
    first = ExportContext(result).places[0]
    review = Review((Mark(first.slide, first.square, "agree"),))
    context = ExportContext(replace(result, review=review))
    features = json.loads(geojson_bytes(context, first.slide_index, no_progress))["features"]
    spots = [it["properties"] for it in features if it["properties"]["name"].startswith("Hotspot")]
    names = [it["classification"]["name"] for it in spots]
    assert names == ["Hotspot"] * (len(names) - 1) + ["Hotspot: Agree"]
    assert len(names) > 1
    assert all(it["color"] == it["classification"]["color"] == [213, 0, 0] for it in spots)


def assert_overlay_lies_under_the_tissue(folder, name):
    tissue = shape(json.loads((folder / f"{name}.geojson").read_text())["features"][0]["geometry"])
    path = folder / f"{name}.overlay.ome.tif"
    step = int(re.search(r"A pixel is (\d+)", tifffile.tiffcomment(path))[1])
    rows, columns = np.nonzero(tifffile.imread(path).min(axis=2) < 170)
    drawn = step * np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    np.testing.assert_allclose(drawn, tissue.bounds, atol=2 * step)


@pytest.mark.slow
def test_the_overlay_and_the_geojson_share_a_scans_corner(cli, case, tmp_path):
    cli("export", case, "--geojson", tmp_path, "--overlay", tmp_path)
    assert_overlay_lies_under_the_tissue(tmp_path, "offset")
