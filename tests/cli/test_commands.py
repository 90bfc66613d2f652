import json
import socket

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from support import CONFORMANCE_CASE, SMALL, edited_checkpoint, folder_bytes, stained, write_tiff

from napari_moozy import analyze_case, load_case
from napari_moozy.heatmaps.scaling import display_levels

DEMO = ("--model", "demo")


def pictures(folder):
    return {path.stem for path in folder.glob("pictures/*.png")}


@pytest.mark.slow
def test_analyze_writes_pictures_and_no_heatmaps_takes_them_away(cli, slide_path, tmp_path):
    out = tmp_path / "out"
    run = cli("analyze", slide_path, "-o", out, *DEMO, "--case-id", "Ünal $1$")
    assert run.status == 0
    assert "synthetic slides only" in run.out
    kinds = ("case_relevance", "relevance", "attention")
    assert pictures(out) == {"umap", *(f"slide.{kind}" for kind in kinds)}
    assert np.asarray(Image.open(out / "pictures/umap.png")).std() > 5
    assert len(load_case(out).projection.xy) == 12

    assert cli("analyze", slide_path, "-o", out, *DEMO, "--no-heatmaps").status == 0
    names = {path.name for path in folder_bytes(out)}
    assert names - {".moozy-lock"} == {"case.moozy", "embedding.h5", "slide.h5"}


@pytest.mark.slow
def test_a_flat_map_gets_a_warning_in_place_of_a_picture(cli, tmp_path):
    def plain_norm(contents):
        contents["case_transformer"]["norm.weight"].fill_(1)
        contents["case_transformer"]["norm.bias"].zero_()

    model = edited_checkpoint(tmp_path / "m.pt", plain_norm)
    run = cli("analyze", CONFORMANCE_CASE[2], "-o", tmp_path / "out", "--model", model)
    assert "rounding noise" in run.err
    assert pictures(tmp_path / "out") == {"umap", "c_one_patch.relevance", "c_one_patch.attention"}


@pytest.mark.slow
def test_the_demo_needs_no_display_and_no_network(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_moozy.viewer.window_check.window_problem", lambda: "No display.")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    assert cli("demo", "-o", tmp_path / "demo").status == 0
    case = load_case(tmp_path / "demo")
    assert case.projection.awaits_umap  # as on a new installation
    assert len(case.projection.xy) >= 1500
    assert len(case.pictures) == 10

    found = [it.probabilities["present"] > 0.5 for it in case.predictions if it.slide]
    assert found == [True, False, True]
    in_lesion = []
    for slide in case.slides:
        mask = np.asarray(Image.open(slide.source.path.with_suffix(".lesion.png"))) > 0
        corners = slide.features.grid.level0_xy // 32
        in_lesion += [mask[y : y + 7, x : x + 7].mean() >= 0.5 for x, y in corners]
    shown = display_levels([slide.maps for slide in case.slides], "case_relevance")
    assert roc_auc_score(in_lesion, np.concatenate(shown)) > 0.85  # The model card's figure.


@pytest.mark.slow
def test_real_slides(cli, public_data, tmp_path):
    slides = [
        public_data / "slides" / name
        for name in ("CMU-1-Small-Region.svs", "tcga-cr-7395-01a-01-ts1.svs")
    ]
    command = ("analyze", *slides, "-o", tmp_path / "out", *DEMO)
    refused = cli(*command)
    assert refused.status == 2
    assert "tcga-cr-7395-01a-01-ts1.svs has no usable pixel size" in refused.err
    assert cli(*command, "--mpp", "0.5").status == 0
    assert [it.features.grid.mpp for it in load_case(tmp_path / "out").slides] == [0.499, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.svs"], "gone.svs does not exist"),
        (["--mpp", "half"], "--mpp half is not a pixel size"),
        (["--mpp", "0.5", "--mpp", "0.25"], "given twice"),
        (["--mpp", "slide=500"], "not a likely pixel size"),
        (["--magnification", "40"], "too coarse"),
        (["--patch-encoder", "no_such_net"], "no_such_net"),
        (["-o", "."], "holds other files"),
        (["-o", "slide.tif/out"], "Cannot write"),
    ],
)
def test_bad_input_is_one_message_and_status_2(cli, slide_path, monkeypatch, arguments, message):
    monkeypatch.chdir(slide_path.parent)
    run = cli("analyze", "slide.tif", "-o", "out", *DEMO, *arguments)
    assert (run.status, run.out) == (2, "")
    assert message in run.err.splitlines()[-1]
    assert [path.name for path in slide_path.parent.iterdir()] == ["slide.tif"]


def test_extract_carries_on_past_a_bad_slide(cli, slide_path, tmp_path):
    write_tiff(tmp_path / "more/slide.tif", stained(500, 300))
    (tmp_path / "bad.svs").write_text("x")
    run = cli("extract", tmp_path, "-o", tmp_path / "f", *DEMO)
    assert run.status == 1
    assert "bad.svs" in run.err
    assert {path.name for path in (tmp_path / "f").iterdir()} == {"slide.h5", "slide-2.h5"}
    from_file, from_slide = (
        analyze_case(it, "demo") for it in (tmp_path / "f/slide-2.h5", slide_path)
    )
    np.testing.assert_array_equal(from_file.embedding, from_slide.embedding)
    before = folder_bytes(tmp_path / "f")
    write_tiff(tmp_path / "a/slide.tif", stained(300, 300))
    assert "a/slide.tif -> " in cli("extract", tmp_path, "-o", tmp_path / "f", *DEMO).out
    assert folder_bytes(tmp_path / "f").items() > before.items()
    assert cli("extract", tmp_path / "bad.svs", "-o", tmp_path / "f", *DEMO).status == 2


def test_extract_replaces_only_its_own_features_of_that_slide(cli, slide_path, tmp_path):
    command = ("extract", slide_path, "-o", tmp_path / "f", *DEMO)
    assert cli(*command).status == cli(*command).status == 0
    before = folder_bytes(tmp_path / "f")
    assert "already exists" in cli(*command, "--mpp", "slide=0.25", "--magnification", "40").err
    write_tiff(slide_path, stained(500, 300))
    assert "already exists" in cli(*command).err
    assert folder_bytes(tmp_path / "f") == before


def test_info(cli, slide_path):
    expected = {"width": 1400, "height": 1200, "downsamples": [1, 4], "mpp": 0.5, "patches": 12}
    expected |= {"mpp_source": "file", "backend": "tifffile", "warnings": []}
    assert json.loads(cli("info", slide_path, "--json").out).items() >= expected.items()
    assert "0.5 µm/px" in cli("info", slide_path).out
    assert cli("info", SMALL, "--json").status == 2


def test_doctor(cli, slide_path, monkeypatch):
    assert cli("doctor").status == 0
    monkeypatch.setenv("NAPARI_MOOZY_CACHE", str(slide_path / "cache"))
    run = cli("doctor")
    assert run.status == 2
    assert "FAILED Cache" in run.out


def test_view_without_a_display_says_so(cli, slide_path, monkeypatch):
    monkeypatch.setattr("napari_moozy.viewer.window_check.window_problem", lambda: "No display.")
    assert "analyze' works without a window" in cli("view", slide_path).err
    assert "gone.svs does not exist" in cli("view", "gone.svs").err
