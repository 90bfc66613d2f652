"""The default model's way from the hub or a folder, with stand-in weights on a loopback server."""

import os
import re
import shutil
import subprocess
import sys
import threading
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
import torch
from disk_mocks import SHARED_DISKS, on_disk
from hub_stand_in import standing_in, url_path
from support import CONFORMANCE_CASE, SMALL, edited_checkpoint, stained, write_tiff

from napari_moozy import MoozyError, analyze_case, load_case, load_model
from napari_moozy.models.moozy.case_transformer import CaseTransformerConfig
from napari_moozy.models.moozy.checkpoint import checkpoint_contents
from napari_moozy.models.moozy.seeded import seeded_networks
from napari_moozy.models.moozy.slide_encoder import SlideEncoderConfig
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.registry import WEIGHTS_VARIABLE
from napari_moozy.records import no_progress

MOOZY = "AtlasAnalyticsLab/MOOZY"
LUNIT = "1aurent/vit_small_patch8_224.lunit_dino"
CHECKPOINT = url_path(MOOZY, "moozy.pt")
ENCODER_WEIGHTS = url_path(LUNIT, "model.safetensors")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch, vit_folder):
    monkeypatch.delenv(WEIGHTS_VARIABLE, raising=False)
    with standing_in(monkeypatch, tmp_path / "hub") as hub:
        hub.files[CHECKPOINT] = SMALL.read_bytes()
        hub.publish(LUNIT, vit_folder)
        yield hub


@pytest.fixture
def one_patch(tmp_path):
    return write_tiff(tmp_path / "s.tif", stained(300, 300))


@pytest.fixture
def weights_folder(tmp_path, vit_folder, monkeypatch):
    """The environment names this folder, which is laid out as ``models --to`` lays one out."""
    folder = tmp_path / "weights on a share"
    shutil.copytree(vit_folder, folder / "patch-encoder")
    shutil.copy(SMALL, folder / "moozy.pt")
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(folder))
    return folder


def pass_for_published(monkeypatch):
    """Let the stand-in's slide encoder and case transformer have the published sizes."""
    networks = load_model(SMALL).slide_model.networks
    parts = networks.slide_encoder, networks.case_pooling
    sizes = [sum(weights.numel() for weights in part.parameters()) for part in parts]
    monkeypatch.setattr(downloads, "_PARAMETERS", (*sizes, downloads._PARAMETERS[2]))


@pytest.mark.slow
def test_one_command_goes_from_a_slide_to_a_heatmap(hub, tmp_path, vit_folder):
    networks = seeded_networks(SlideEncoderConfig(), CaseTransformerConfig(), seed=0)
    torch.save(checkpoint_contents(networks), tmp_path / "moozy.pt")
    hub.files[CHECKPOINT] = (tmp_path / "moozy.pt").read_bytes()
    slide = write_tiff(tmp_path / "s.tif", stained(672, 448))
    a_users = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    a_users |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home")}
    command = sys.executable, "-m", "napari_moozy", "analyze", slide, "-o", tmp_path / "case"
    run = subprocess.run(command, env=a_users, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert f"Downloading moozy.pt from {MOOZY}" in run.stderr
    assert hub.transfers == [CHECKPOINT, ENCODER_WEIGHTS]

    case = load_case(tmp_path / "case")
    assert (case.provenance.model.name, case.embedding.shape) == ("moozy", (768,))
    heatmap = case.slides[0].maps["case_relevance"]
    assert len(np.unique(heatmap[heatmap > 0])) == 6
    # The same files, with no hub between, give the same map and pass for the published sizes.
    shutil.copytree(vit_folder, tmp_path / "patch-encoder")
    downloads.locate(tmp_path)
    shutil.rmtree(downloads.data_folder())
    expected = analyze_case(slide, tmp_path).slides[0].maps["case_relevance"]
    np.testing.assert_allclose(heatmap, expected, rtol=1e-3)


@pytest.mark.slow
def test_the_default_downloads_once_with_progress(hub, one_patch):
    seen = []
    first = analyze_case([one_patch], progress=lambda *step: seen.append(step))
    assert first.provenance.model.name == "moozy"
    assert first.provenance.patch_encoder.name == "lunit-vits8"
    megabytes = [done for what, done, _ in seen if "Downloading model.safetensors" in what]
    assert megabytes == sorted(megabytes)
    assert megabytes[-1] == 86

    hub.requests.clear()
    np.testing.assert_array_equal(analyze_case([one_patch]).embedding, first.embedding)
    assert not hub.requests


@pytest.mark.slow
def test_only_what_is_needed_is_downloaded(hub, cli, one_patch, tmp_path):
    analyze_case(CONFORMANCE_CASE)
    assert set(hub.requests) == {CHECKPOINT}
    shutil.rmtree(tmp_path / "hub")
    hub.requests.clear()
    assert cli("extract", one_patch, "-o", tmp_path / "features").status == 0
    assert CHECKPOINT not in hub.requests


@pytest.mark.slow
def test_unreachable_weights_never_fall_back_to_the_demo(hub):
    hub.files.clear()
    with pytest.raises(MoozyError, match=r"(?s)moozy\.pt.*--locate FOLDER"):
        load_model("moozy")


@pytest.mark.slow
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
    pass_for_published(monkeypatch)
    assert "not downloaded" not in cli("models", "--locate", stick).out
    shutil.rmtree(stick)
    np.testing.assert_array_equal(analyze_case([one_patch]).embedding, expected)
    assert not hub.requests
    assert cli("models", "--locate", tmp_path).status == 2


@pytest.mark.slow
def test_a_weights_folder_is_used_in_place_and_checked_once(
    hub, cli, one_patch, weights_folder, vit_folder, cache, monkeypatch
):
    pass_for_published(monkeypatch)
    expected = analyze_case(one_patch, SMALL, patch_encoder=vit_folder)
    assert f"weights folder: {weights_folder}, from {WEIGHTS_VARIABLE}" in cli("models").out
    monkeypatch.setattr(downloads, "read_checkpoint", lambda _: pytest.fail("checked again"))

    result = analyze_case(one_patch)
    np.testing.assert_array_equal(result.embedding, expected.embedding)
    assert result.provenance.model.name == "moozy"
    assert result.provenance.patch_encoder.name == "lunit-vits8"
    assert f"ok     Weights  the published model is in {weights_folder}," in cli("doctor").out
    assert str(weights_folder / "patch-encoder") in cli("models", "--download").out
    assert not (cache / "weights").exists()

    (weights_folder / "moozy.pt").unlink()
    with pytest.raises(MoozyError, match=r"share.moozy\.pt does not exist"):
        load_model("moozy")
    assert not hub.requests


@pytest.mark.slow
def test_an_unfit_weights_folder_is_refused_until_it_is_mended(
    hub, cli, weights_folder, monkeypatch
):
    with pytest.raises(MoozyError, match=f"not those of the published model.*{WEIGHTS_VARIABLE}"):
        load_model("moozy")
    pass_for_published(monkeypatch)
    aside = (weights_folder / "patch-encoder").rename(weights_folder / "aside")
    run = cli("models", "--download")
    assert run.status == 2
    assert f"{weights_folder} does not hold moozy.pt and the folder patch-encoder" in run.err
    assert f"note   Weights  {weights_folder} does not hold" in cli("doctor").out
    assert load_model("demo").identity.name == "demo"

    aside.rename(weights_folder / "patch-encoder")
    assert load_model("moozy").identity.name == "moozy"
    assert not hub.requests
    monkeypatch.setenv(WEIGHTS_VARIABLE, "")
    assert "not downloaded" in cli("models").out


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((401, "GatedRepo"), f"is gated. Ask for access at http.*/{MOOZY}.*hf auth login"),
        ((403, "GatedRepo"), "is gated"),
        ((404, "RepoNotFound"), "no such repository, or it is private"),
        ((403, ""), r"refused \(HTTP 403\)"),
    ],
)
def test_each_refusal_has_its_own_cause(hub, cli, refusal, message):
    hub.refusals[MOOZY] = refusal
    with pytest.raises(MoozyError, match=f"(?s)^moozy.pt .*{message}.*--locate FOLDER") as caught:
        load_model("moozy")
    assert not re.search(r"--|hf auth", str(caught.value))  # A panel shows just this.
    assert "network" not in str(caught.value)
    assert "damaged" not in str(caught.value)
    assert cli("models", "--download").status == 2


def test_a_gated_preset_says_where_to_ask(hub, cli, one_patch, tmp_path):
    hub.refusals["MahmoodLab/UNI"] = 401, "GatedRepo"
    run = cli("extract", one_patch, "--patch-encoder", "uni", "-o", tmp_path / "features")
    assert run.status != 0
    assert f"gated. Ask for access at {hub.url}/MahmoodLab/UNI" in run.err
    assert "--locate FOLDER --patch-encoder uni" in run.err


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(MoozyError, match=r"offline mode is on\. Unset HF_HUB_OFFLINE"):
        load_model("moozy")
    assert not hub.requests


def test_a_blocked_file_host_is_named(hub):
    hub.is_file_host_blocked = True
    host = hub.file_host_url.removeprefix("http://")
    with pytest.raises(MoozyError, match=f"the hub answers, but {host}, .* is blocked"):
        load_model("moozy")


def test_an_unwritable_hub_cache_is_named(tmp_path):
    (tmp_path / "hub").write_text("a file in the folder's place")
    with pytest.raises(MoozyError, match=r"moozy\.pt cannot be saved in .*hub.*HF_HOME"):
        load_model("moozy")


def test_located_weights_are_found_where_the_release_kept_them_and_outlive_the_cache(
    hub, user_folders, vit_folder, tmp_path, monkeypatch
):
    def found():
        return downloads.local_checkpoint().parent, downloads.local_encoder().parent

    released, kept = (folder / "weights" for folder in user_folders)
    shutil.copytree(vit_folder, released / "patch-encoder")
    shutil.copy(SMALL, released / "moozy.pt")
    assert found() == (released, released)
    pass_for_published(monkeypatch)
    downloads.locate(released)
    assert found() == (kept, kept)
    shutil.rmtree(user_folders[0])
    assert found() == (kept, kept)
    assert not hub.requests


@pytest.mark.parametrize("disk", SHARED_DISKS)
def test_weights_are_downloaded_to_a_disk_without_locks(hub, monkeypatch, disk):
    on_disk(disk, monkeypatch.setattr)
    assert downloads.checkpoint(no_progress).read_bytes() == SMALL.read_bytes()


@pytest.mark.parametrize("disk", [None, "NFS"])
def test_other_users_of_the_hubs_client_keep_its_own_lock(hub, monkeypatch, tmp_path, disk):
    client, download = huggingface_hub.file_download, huggingface_hub.hf_hub_download
    own_lock, meanwhile = Mock(wraps=client.WeakFileLock), []
    monkeypatch.setattr(client, "WeakFileLock", own_lock)

    def watched(*arguments, **options):
        meanwhile.append(client.WeakFileLock)
        with ThreadPoolExecutor() as another_plugin:
            another_plugin.submit(client.WeakFileLock, tmp_path / "theirs", timeout=1).result()
        return download(*arguments, **options)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", watched)
    if disk:
        on_disk(disk, monkeypatch.setattr)
    downloads.checkpoint(no_progress)
    own_lock.assert_any_call(tmp_path / "theirs", timeout=1)
    assert (meanwhile == [own_lock]) == (disk is None)
    assert client.WeakFileLock is own_lock


def test_a_damaged_transfer_is_fetched_again_once(hub, tmp_path):
    hub.spoiled[CHECKPOINT] = 1
    assert downloads.checkpoint(no_progress).read_bytes() == SMALL.read_bytes()
    assert hub.transfers == [CHECKPOINT] * 2

    shutil.rmtree(tmp_path / "hub")
    hub.spoiled[CHECKPOINT] = 3
    with pytest.raises(MoozyError, match=r"moozy\.pt .* is damaged again after a new download"):
        load_model("moozy")
    assert hub.spoiled[CHECKPOINT] == 1


def one_bit_flipped(contents):
    return contents[:-9] + bytes([contents[-9] ^ 1]) + contents[-8:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "spoil", "has_links"),
    [
        ("model.safetensors", one_bit_flipped, True),
        ("model.safetensors", lambda contents: contents[:-1], False),
        ("moozy.pt", lambda contents: contents[:5000], False),
        ("moozy.pt", lambda contents: b"", True),
        ("config.json", lambda contents: contents[:20], True),
    ],
)
def test_a_file_damaged_on_the_disk_is_fetched_again(
    hub, cli, tmp_path, monkeypatch, name, spoil, has_links
):
    assert downloads.state().status == "absent"
    downloads.download()
    assert downloads.state().status == "ready"
    (file,) = tmp_path.glob(f"hub/*/snapshots/*/{name}")
    if has_links and not file.is_symlink():
        pytest.skip("this system allows no links")
    whole = file.read_bytes()
    if has_links:
        file.chmod(0o644)
    else:  # As on Windows, the file itself lies where the link would.
        file.resolve().unlink()
        file.unlink(missing_ok=True)
    file.write_bytes(spoil(whole))
    assert downloads.state().status == "damaged"
    assert f"{file} is damaged" in cli("models").out

    with monkeypatch.context() as offline:
        offline.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(MoozyError, match=f"{name} is damaged.*offline mode is on"):
            downloads.download()
    downloads.download()
    assert file.read_bytes() == whole
    assert downloads.state().status == "ready"


def test_a_whole_file_that_is_refused_names_its_types_and_is_not_fetched_again(hub, tmp_path):
    extras = {"arguments": Namespace(seed=1), "saved": tmp_path}
    file = edited_checkpoint(tmp_path / "moozy.pt", lambda contents: contents.update(extras))
    hub.files[CHECKPOINT] = file.read_bytes()
    with pytest.raises(MoozyError, match=r"holds argparse\.Namespace, pathlib\.") as caught:
        load_model("moozy")
    assert "damaged" not in str(caught.value)
    assert hub.transfers == [CHECKPOINT]


@pytest.mark.slow
def test_a_stalled_download_is_cancelled_from_the_callers_thread(hub, tmp_path):
    class CancelledError(Exception):
        pass

    def cancel(what, done, total):
        threads.add(threading.current_thread())
        if "Downloading model.safetensors" in what and done:
            assert (done, total) == (10, 86)
            raise CancelledError

    threads = set()
    hub.flowing.clear()
    with pytest.raises(CancelledError):
        downloads.download("lunit", cancel)
    assert threads == {threading.current_thread()}

    hub.flowing.set()
    for thread in threading.enumerate():
        if thread.name == "download":
            thread.join()
    assert downloads.state("lunit").status == "absent"
    downloads.download("lunit")
    assert (downloads.encoder(no_progress) / "model.safetensors").read_bytes() == hub.files[
        ENCODER_WEIGHTS
    ]


@pytest.mark.slow
def test_a_repository_that_changed_between_tries_is_fetched_whole(hub):
    hub.is_file_host_blocked = True
    with pytest.raises(MoozyError, match="blocked"):
        downloads.download("lunit")
    hub.is_file_host_blocked, hub.commit = False, "1" * 40
    folder = downloads.encoder(no_progress)
    assert sorted(file.name for file in folder.iterdir()) == ["config.json", "model.safetensors"]
