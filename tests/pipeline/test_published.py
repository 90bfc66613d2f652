"""The default model's way from the hub or a folder, with stand-in weights on a loopback server."""

import shutil

import huggingface_hub
import numpy as np
import pytest
from support import CONFORMANCE_CASE, SMALL, stained, write_tiff

from napari_moozy import MoozyError, analyze_case, load_model
from napari_moozy.pipeline import downloads

CHECKPOINT = "/AtlasAnalyticsLab/MOOZY/resolve/main/moozy.pt"
ENCODER = "/1aurent/vit_small_patch8_224.lunit_dino/resolve/main/"


@pytest.fixture(autouse=True)
def hub(server, tmp_path, monkeypatch, vit_folder):
    constants = huggingface_hub.constants
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    server.files[CHECKPOINT] = SMALL.read_bytes()
    server.files.update({ENCODER + path.name: path.read_bytes() for path in vit_folder.iterdir()})
    return server


@pytest.fixture
def one_patch(tmp_path):
    return write_tiff(tmp_path / "s.tif", stained(300, 300))


def test_the_default_downloads_once_with_progress(hub, one_patch):
    seen = []
    first = analyze_case([one_patch], progress=lambda *step: seen.append(step))
    assert first.provenance.model.name == "moozy"
    assert first.provenance.patch_encoder.name == "lunit-vits8"
    megabytes = [done for what, done, _ in seen if "model.safetensors" in what]
    assert len(set(megabytes)) > 3
    assert megabytes[-1] == 86

    hub.requests.clear()
    np.testing.assert_array_equal(analyze_case([one_patch]).embedding, first.embedding)
    assert not hub.requests


def test_only_what_is_needed_is_downloaded(hub, cli, one_patch, tmp_path):
    analyze_case(CONFORMANCE_CASE)
    assert set(hub.requests) == {CHECKPOINT}
    shutil.rmtree(tmp_path / "hub")
    hub.requests.clear()
    assert cli("extract", one_patch, "-o", tmp_path / "features").status == 0
    assert CHECKPOINT not in hub.requests


def test_unreachable_weights_never_fall_back_to_the_demo(hub):
    hub.files.clear()
    with pytest.raises(MoozyError, match=r"moozy\.pt.*--locate FOLDER"):
        load_model("moozy")


def test_weights_are_carried_to_a_machine_with_no_network(
    hub, cli, one_patch, tmp_path, monkeypatch
):
    stick = tmp_path / "stick"
    assert "not downloaded" in cli("models").out
    assert cli("models", "--download", "--to", stick).status == 0
    expected = analyze_case([one_patch]).embedding

    shutil.rmtree(tmp_path / "hub")
    hub.requests.clear()
    np.testing.assert_array_equal(analyze_case([one_patch], stick).embedding, expected)
    assert "not those of the published model" in cli("models", "--locate", stick).err
    networks = load_model(stick).slide_model.networks
    sizes = [
        sum(p.numel() for p in it.parameters())
        for it in (networks.slide_encoder, networks.case_pooling)
    ]
    monkeypatch.setattr(downloads, "_PARAMETERS", (*sizes, downloads._PARAMETERS[2]))
    assert "not downloaded" not in cli("models", "--locate", stick).out
    shutil.rmtree(stick)
    np.testing.assert_array_equal(analyze_case([one_patch]).embedding, expected)
    assert not hub.requests
    assert cli("models", "--locate", tmp_path).status == 2
