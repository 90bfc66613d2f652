"""The open cohort, with no window."""

import pytest
from support import stained, write_checkpoint, write_tiff

from napari_moozy import load_case


@pytest.mark.slow
def test_carrying_a_cohort_on_keeps_the_choices_it_began_with(session, settle, cli, tmp_path):
    model = write_checkpoint(tmp_path / "model.pt", feat_dim=48)
    for number in range(2):
        write_tiff(tmp_path / f"slides/s{number}.tif", stained(448, 448, seed=number), mpp=None)
    table, slides, folder = tmp_path / "table.csv", tmp_path / "slides", tmp_path / "cohort"
    table.write_text("patient,slide\nP0,s0\n")
    how = "--model", model, "--patch-encoder", "demo", "--precision", "bf16", "--no-heatmaps"
    assert cli("cohort", table, "--slides", slides, "-o", folder, "--mpp", 0.45, *how).status == 0

    table.write_text("patient,slide\nP0,s0\nP1,s1\n")
    session.cohort.make(table, slides, folder)
    settle()
    assert not session.cohort.status.message.is_error
    assert session.cohort.index.cohort.case_ids == ["P0", "P1"]
    first, second = (load_case(folder / "cases" / name).provenance for name in ("P0", "P1"))
    assert second == first
    assert (second.settings.precision, second.settings.heatmaps) == ("bf16", False)
    assert load_case(folder / "cases/P1").slides[0].features.grid.mpp == 0.45


@pytest.mark.slow
def test_the_int8_tick_is_for_the_open_case_alone(session, settle, slide_path, tmp_path):
    session.slides.choose(model="demo", precision="int8", device="cuda")
    session.open([slide_path])
    settle()
    session.analysis.start()
    settle()
    settings = session.case.result.provenance.settings
    assert (settings.device, settings.precision) == ("cpu", "int8")

    session.slides.choose(device="cpu")
    (tmp_path / "table.csv").write_text("patient,slide\nP,slide\n")
    session.cohort.make(tmp_path / "table.csv", tmp_path, tmp_path / "cohort")
    settle()
    assert load_case(tmp_path / "cohort/cases/P").provenance.settings.precision == "fp32"


def test_a_folder_that_is_no_cohort_gets_a_message(session, settle, tmp_path):
    session.cohort.open(tmp_path)
    settle()
    assert "is not a cohort" in session.cohort.status.message.text
    assert session.cohort.no_labels == "Open a cohort first."
