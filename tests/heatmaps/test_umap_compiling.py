"""Nobody waits for UMAP to compile: a PCA stands in, and says so."""

import csv
import io

import numpy as np
import pytest
from support import stained, write_tiff

from napari_moozy import load_case
from napari_moozy.heatmaps import umap_layout
from napari_moozy.heatmaps.umap_layout import compile_in_background, is_compiled
from napari_moozy.store.case import add_projections

pytestmark = pytest.mark.slow


def test_a_marked_pca_is_saved_until_a_later_run_can_make_the_umap(cli, tmp_path, umap):
    slide, folder = write_tiff(tmp_path / "a.tif", stained(1120, 1120)), tmp_path / "case"
    command = "analyze", slide, "--model", "demo", "-o", folder
    assert "A PCA stands in for the UMAP" in cli(*command).err
    first = load_case(folder)
    assert first.projection.title == "PCA of 25 patches, until the UMAP is ready"
    assert (len(umap.compilations), "umap" in first.pictures) == (1, True)
    assert cli("export", folder, "--csv", tmp_path / "a.csv").status == 0
    rows = csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text("utf-8-sig")))
    assert {row["projection"] for row in rows} == {"PCA"}

    assert cli("export", folder, "--csv", tmp_path / "a.csv", "--wait-for-umap").status == 0
    assert ",UMAP," in (tmp_path / "a.csv").read_text("utf-8")

    umap.is_compiled = True
    assert "PCA" not in cli(*command).err
    add_projections(folder, first)  # A window that still has the stand-in must not bring it back.
    later = load_case(folder).projection
    assert later.title == "UMAP of 25 patches"
    np.testing.assert_array_equal(later.cluster, first.projection.cluster)


def test_it_counts_as_compiled_only_in_the_cache_that_it_was_compiled_into(tmp_path, monkeypatch):
    umap_layout.warm_up()
    assert is_compiled()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert not is_compiled()


def test_the_background_process_holds_no_pipe_and_ends_by_itself(monkeypatch):
    umap_layout.warm_up()
    started, start = [], umap_layout.psutil.Popen
    monkeypatch.setattr(
        umap_layout.psutil,
        "Popen",
        lambda *a, **k: started.append((start(*a, **k), k)) or started[0][0],
    )
    compile_in_background()
    ((child, how),) = started
    assert how["stdout"] == how["stderr"] == umap_layout.subprocess.DEVNULL
    assert child.wait(120) == 0
