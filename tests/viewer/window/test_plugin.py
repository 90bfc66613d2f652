"""The plugin as napari sees it: its manifest, its menus and its preferences."""

import os
from importlib.resources import files
from typing import get_args

import pytest
from napari._qt.dialogs.preferences_dialog import PreferencesDialog
from npe2 import PluginManifest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QComboBox, QDoubleSpinBox, QLineEdit

from napari_moozy.options import AnalysisOptions, Device, Precision
from napari_moozy.pipeline.registry import WEIGHTS_VARIABLE
from napari_moozy.store.files.cache_limit import DEFAULT_LIMIT_GB, limit_gb, set_limit_gb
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
    # Beside the Case panel, and not under it, where the two would outgrow a small screen.
    tabs = window.workspace.parent().tabifiedDockWidgets(panel_dock(window.viewer, "Case"))
    assert tabs == [panel_dock(window.viewer, "Cohort")]


def test_choices_last_between_starts_but_a_samples_model_does_not(open_window, preferences):
    first = open_window()
    first.choose_model("demo-care")
    first.case.slides.form.options["fast"].native.click()
    first.session.files.open_sample(analyse=True)
    assert first.state.options.model == "demo"
    first.session.files.new_case()
    assert first.state.options.model == "demo-care"

    preferences()
    second = open_window()
    assert (second.state.options.model, second.state.options.precision) == ("demo-care", "fast")
    assert second.case.slides.form.options["model"].current_choice == "CARE demo (synthetic)"


def test_naparis_preferences_dialog_takes_effect_at_once(window, preferences, qtbot):
    dialog = PreferencesDialog()
    qtbot.addWidget(dialog)
    dialog._list.setCurrentItem(*dialog._list.findItems("MOOZY", Qt.MatchFlag.MatchExactly))
    page = dialog._stack.currentWidget()
    model, weights_folder, *_ = page.findChildren(QLineEdit)
    (cache_gb,) = page.findChildren(QDoubleSpinBox)
    device, _ = page.findChildren(QComboBox)

    model.selectAll()
    QTest.keyClicks(model, "demo-care")
    QTest.keyClicks(weights_folder, "/weights")
    device.setCurrentText("cpu")
    assert (window.state.options.model, window.state.options.device) == ("demo-care", "cpu")
    assert os.environ[WEIGHTS_VARIABLE] == "/weights"
    assert (preferences().device, preferences().weights_folder) == ("cpu", "/weights")
    assert cache_gb.value() == limit_gb() == DEFAULT_LIMIT_GB
    cache_gb.setValue(250.5)
    assert limit_gb() == 250.5


def test_the_preferences_show_the_commands_limit_of_the_cache(open_window, preferences):
    set_limit_gb(3)
    open_window()
    assert preferences().cache_gb == limit_gb() == 3


def test_every_layer_and_the_viewer_name_their_axes(window, slide_path):
    window.pick(window.case.slides.add, slide_path)
    assert {tuple(layer.axis_labels) for layer in window.viewer.layers} == {("y", "x")}
    assert tuple(window.viewer.dims.axis_labels) == ("y", "x")
