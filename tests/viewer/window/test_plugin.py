"""The plugin as napari sees it: its manifest, its menus and its preferences."""

import os
from importlib.resources import files
from typing import get_args

import pytest
from npe2 import PluginManifest

from napari_moozy.options import AnalysisOptions, Device, Precision
from napari_moozy.pipeline.registry import WEIGHTS_VARIABLE
from napari_moozy.viewer.napari_compat import panel_dock
from napari_moozy.viewer.panels.cohort.panel import CohortPanel

pytestmark = pytest.mark.slow


def test_the_manifest_is_valid_and_agrees_with_the_options():
    manifest = PluginManifest.from_distribution("napari-moozy")
    manifest.validate_imports()
    package, resource = manifest.icon.split(":")
    assert (files(package) / resource).is_file()
    declared = manifest.contributions.configurations["analysis"].properties
    assert declared["device"].enum == list(get_args(Device))
    assert declared["precision"].enum == list(get_args(Precision))
    for name in ("model", "device", "precision"):
        assert declared[name].default == getattr(AnalysisOptions(), name)


def test_naparis_layers_menu_opens_a_panel(window):
    menu = window.viewer.window.layers_menu
    menu.aboutToShow.emit()
    classify = next(action.menu() for action in menu.actions() if "Classify" in action.text())
    (cohort,) = [action for action in classify.actions() if "ohort" in action.text()]
    assert not panel_dock(window.viewer, "Cohort")
    cohort.trigger()
    assert isinstance(panel_dock(window.viewer, "Cohort").widget(), CohortPanel)


def test_choices_last_between_starts_but_a_samples_model_does_not(open_window, preferences):
    first = open_window()
    first.choose_model("demo-care")
    first.case.slides.form.options["int8"].native.click()
    first.session.files.open_sample(analyse=True)
    assert first.state.options.model == "demo"
    first.session.files.new_case()
    assert first.state.options.model == "demo-care"

    settings = preferences()
    second = open_window()
    assert (second.state.options.model, second.state.options.precision) == ("demo-care", "int8")
    assert second.case.slides.form.options["model"].current_choice == "CARE demo (synthetic)"

    settings.device, settings.weights_folder = "cpu", "/weights"  # as napari's dialog sets them
    assert (second.state.options.device, os.environ[WEIGHTS_VARIABLE]) == ("cpu", "/weights")
    assert (preferences().device, preferences().weights_folder) == ("cpu", "/weights")


def test_every_layer_and_the_viewer_name_their_axes(window, slide_path):
    window.pick(window.case.slides.add, slide_path)
    assert {tuple(layer.axis_labels) for layer in window.viewer.layers} == {("y", "x")}
    assert tuple(window.viewer.dims.axis_labels) == ("y", "x")
