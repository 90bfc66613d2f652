"""The commands follow the tables of models, heatmaps, export formats and options."""

import inspect
import re
from dataclasses import asdict, fields, replace
from pkgutil import resolve_name

import numpy as np
import pytest
import typer
from support import stained, write_checkpoint, write_tiff

from napari_moozy import MoozyError, analyze_case, load_model
from napari_moozy.cli.export import with_format_flags
from napari_moozy.cli.terminal import explained
from napari_moozy.export.formats import EXPORT_FORMATS, ExportFormat
from napari_moozy.heatmaps.legend import overlay_colours
from napari_moozy.heatmaps.scaling import display_levels
from napari_moozy.map_kinds import MAP_KINDS, map_kind
from napari_moozy.models.protocol import SlideModel
from napari_moozy.options import NAMED_MODELS, AnalysisOptions
from napari_moozy.pipeline.registry import ARCHITECTURES, MODELS
from napari_moozy.store.cohort import (
    CohortManifest,
    Method,
    read_cohort_manifest,
    write_cohort_manifest,
)


def patch_count_bytes(context, index, progress):
    patches = len(context.result.slides[index].features.grid)
    return f"{patches} patches; {context.stamp(index)}".encode()


def names_bytes(context, progress):
    return f"napari-moozy: {' '.join(context.names)}".encode()


def test_a_new_row_of_formats_is_a_flag_that_writes_its_file(result, tmp_path, monkeypatch):
    writers = {".count.txt": f"{__name__}:patch_count_bytes"}
    monkeypatch.setitem(EXPORT_FORMATS, "patch_counts", ExportFormat("Counts", "", writers, True))
    writers = {".txt": f"{__name__}:names_bytes"}
    monkeypatch.setitem(EXPORT_FORMATS, "names", ExportFormat("Names", "", writers))
    app = typer.Typer()
    app.command()(with_format_flags())
    result.save(tmp_path / "case")
    flags = [f"--patch-counts={tmp_path}", f"--names={tmp_path / 'names.txt'}"]
    app([str(tmp_path / "case"), *flags], standalone_mode=False)

    assert (tmp_path / "names.txt").read_text().endswith("a_trident b_atlaspatch c_one_patch")
    assert (tmp_path / "c_one_patch.count.txt").read_text().startswith("1 patches")
    with pytest.raises(MoozyError, match="--csv, --patch-counts, --names"):
        app([str(tmp_path / "case")], standalone_mode=False)


def test_neutral_exports_know_every_named_model():
    assert set(NAMED_MODELS) == set(MODELS)


def test_every_architecture_and_bundled_model_loads():
    classes = {resolve_name(row) for row in ARCHITECTURES.values()}
    assert all(issubclass(kind, SlideModel) and not inspect.isabstract(kind) for kind in classes)
    bundled = [load_model(name) for name, model in MODELS.items() if model.bundled_file]
    assert {type(model.slide_model) for model in bundled} == classes


@pytest.mark.parametrize("name", EXPORT_FORMATS)
def test_every_export_has_its_writers(name):
    form = EXPORT_FORMATS[name]
    expected = ["context", "index", "progress"] if form.per_slide else ["context", "progress"]
    for writer in form.writers.values():
        assert list(inspect.signature(resolve_name(writer)).parameters) == expected


@pytest.mark.parametrize("name", MAP_KINDS)
def test_every_heatmap_has_a_scale_and_colours(name):
    (levels,) = display_levels([{name: np.float32([1, 2, np.nan])}], name)
    assert 0 < levels[0] <= levels[1] <= 1
    assert np.isnan(levels[2])
    assert overlay_colours(map_kind(name))(levels)[:, 3].tolist() == [1, 1, 0]


def test_every_option_is_a_keyword_of_analyze_case_with_the_same_default():
    parameters = inspect.signature(analyze_case).parameters
    expected = {field.name: field.default for field in fields(AnalysisOptions)}
    assert {name: parameters[name].default for name in expected} == expected


def test_every_option_reaches_the_result_and_outlasts_a_cohort(tmp_path):
    model = write_checkpoint(tmp_path / "model.pt", feat_dim=48)
    chosen = AnalysisOptions(str(model), "demo", 40, 0.7, 3, False, (), "cpu", "bf16", True, 9)
    slide = write_tiff(tmp_path / "s.tif", stained(500, 500), mpp=0.25)
    made = analyze_case(slide, **asdict(chosen)).provenance
    assert replace(made.settings, model=chosen.model, patch_encoder="demo") == chosen
    write_cohort_manifest(tmp_path, CohortManifest(Method.of(made), chosen, "table.csv"))
    assert read_cohort_manifest(tmp_path).options == replace(chosen, device="auto")
    # A new option must be tried above. Evidence needs heatmaps, and has its own tests.
    left = {
        name for name, value in asdict(chosen).items() if value == getattr(AnalysisOptions, name)
    }
    assert left == {"evidence"}


def test_every_option_is_a_flag_that_errors_can_name(cli):
    flags = set(re.findall(r"--[a-z-]+", cli("analyze", "--help").out))
    for name in (
        *(field.name for field in fields(AnalysisOptions)),
        "mpp",
        "region",
        "exclude",
        "patches",
    ):
        named = re.findall(r"--[a-z-]+", explained(MoozyError("No.", settings=[name])))
        assert len(set(named) & flags) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "analyze slides/s.tif -o out --model demo",
        "extract slides/s.tif -o out --model demo",
        "info slides/s.tif",
        "info slides/s.tif --json",
        "cohort table.csv --slides slides -o out --model demo",
    ],
)
def test_a_slide_with_no_pixel_size_names_the_flag(cli, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiff(tmp_path / "slides/s.tif", stained(500, 500), mpp=None)
    (tmp_path / "table.csv").write_text("case_id,slide\np,s\n")
    run = cli(*command.split())
    assert "See --mpp X or --mpp SLIDE=X." in run.out + run.err
    run = cli(*command.split(), "--mpp", 0.5)
    assert run.status == 0
    assert "--mpp" not in run.out + run.err


def test_python_is_told_the_setting_and_no_flag(tmp_path):
    with pytest.raises(MoozyError) as refusal:
        analyze_case(write_tiff(tmp_path / "s.tif", stained(500, 500), mpp=None), "demo")
    assert refusal.value.settings == ("mpp",)
    assert "--" not in str(refusal.value).replace(str(tmp_path), "")
