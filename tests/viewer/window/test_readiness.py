"""The Slides tab's device and weights, with a stand-in for the hub."""

import os
import shutil

import pytest
from hub_stand_in import standing_in, url_path
from qtpy.QtWidgets import QApplication
from support import SMALL

from napari_moozy.models.nvidia import DeviceProblem
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline import downloads
from napari_moozy.store.encoder_presets import LUNIT, PRESETS
from napari_moozy.viewer.session.readiness import NeededWeights

pytestmark = pytest.mark.slow
CHECKPOINT = url_path(downloads.REPOSITORY, downloads.CHECKPOINT_FILE)


@pytest.fixture(autouse=True)
def no_machine_check():
    """These tests do want the check."""


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch, vit_folder, new_workers):
    monkeypatch.setattr("napari_moozy.viewer.session.readiness._warm_up", lambda _: None)
    with standing_in(monkeypatch, tmp_path / "hub") as hub:
        hub.files[CHECKPOINT] = SMALL.read_bytes()
        hub.publish(PRESETS[LUNIT].repository, vit_folder)
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)  # for the worker process
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        yield hub


def settled(window):
    readiness = window.session.readiness
    window.case.show_tab(window.case.slides)
    for _ in range(2):
        window.wait_until(lambda: bool(readiness.devices) and readiness.jobs.is_idle)
    return window.case.slides.readiness


def test_weights_are_downloaded_cancelled_and_mended(hub, window):
    box = settled(window)
    assert box.weights_note.text() == "MOOZY: The weights are not downloaded yet."
    assert box.form["device"].current_choice.startswith("Automatic: ")
    assert hub.requests == []

    hub.flowing.clear()
    box.download.click()
    window.wait_until(lambda: "Downloading model.safetensors" in box.run.status.text())
    window.session.files.new_case()
    assert box.run.isVisible()
    assert not box.download.isVisible()
    box.run.cancel.click()
    assert settled(window).download.isVisible()

    hub.flowing.set()
    box.download.click()
    assert not settled(window).download.isVisible()
    assert (box.weights_note.text(), downloads.state().status) == ("", "ready")

    window.choose_model("demo")
    downloads.local_checkpoint().write_bytes(b"cut short")
    window.choose_model("moozy")
    assert "moozy.pt is damaged" in settled(window).weights_note.text()
    box.download.click()
    assert settled(window).weights_note.text() == ""
    assert downloads.local_checkpoint().read_bytes() == SMALL.read_bytes()


def test_a_folder_is_located_or_refused_with_its_reason(window, tmp_path, vit_folder, hub):
    box = settled(window)
    window.pick(box.locate, tmp_path)
    assert "does not hold moozy.pt" in settled(window).message.text()

    window.session.slides.choose(model="patch-mean", patch_encoder="lunit")
    assert settled(window).weights_note.text().startswith("Lunit ViT-S/8: ")
    window.pick(box.locate, shutil.copytree(vit_folder, tmp_path / "lunit"))
    assert (settled(window).message.text(), box.weights_note.text()) == ("", "")
    assert (downloads.state("lunit").status, hub.requests) == ("ready", [])


def test_the_preference_for_a_weights_folder_is_checked(window, tmp_path):
    settled(window)
    window.workspace._preferences._settings.weights_folder = str(tmp_path)
    box = settled(window)
    assert f"{tmp_path} does not hold" in box.weights_note.text()
    assert not box.download.isVisible()


def test_the_device_is_explained_chosen_and_kept(window, preferences):
    box, readiness = settled(window), window.session.readiness
    readiness.devices = ("cpu",)
    readiness.problem = DeviceProblem("The card is too old.", "Install another torch.")
    assert settled(window).device_note.text() == "The CPU will be used. The card is too old."
    assert box.form["device"].current_choice == "Automatic: CPU"
    box.copy_fix.click()
    assert QApplication.clipboard().text() == "The card is too old. Install another torch."

    window.session.slides.choose(device="cuda")
    assert settled(window).device_note.text().startswith("That device cannot be used here.")
    box.form["device"].value = "cpu"
    assert settled(window).device_note.text() == ""
    assert box.form["device"].choices == ("auto", "cpu")
    assert window.state.options.device == preferences().device == "cpu"


def test_each_model_names_its_own_weights():
    assert NeededWeights.of(AnalysisOptions("patch-mean")).patch_encoder == "dinov2-small"
    assert NeededWeights.of(AnalysisOptions("patch-mean", "/a/folder")) is None
    assert NeededWeights.of(AnalysisOptions("demo")) is None
