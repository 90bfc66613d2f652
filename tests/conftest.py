import json
import os
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from gpu_mocks import forget_gpu, pretend
from hypothesis import settings
from safetensors.torch import save_file
from support import CONFORMANCE_CASE, SMALL, stained, write_tiff

import moozy_trainer.cli
from napari_moozy import analyze_case
from napari_moozy.cli.main import main
from napari_moozy.heatmaps import umap_layout
from napari_moozy.models.patch.timm_encoder import _import_timm

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _cache_of_shared_fixtures(tmp_path_factory):
    """Never the user's, where results of earlier code may lie."""
    os.environ["NAPARI_MOOZY_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("NAPARI_MOOZY_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def _same_threads_for_every_test():
    """UMAP changes torch's count of threads, and with it the rounding of later results."""
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def umap(monkeypatch):
    """Spare the commands their UMAP, unless a test sets ``is_compiled``."""
    state = SimpleNamespace(is_compiled=False, compilations=[])
    monkeypatch.setattr(umap_layout, "is_compiled", lambda: state.is_compiled)
    monkeypatch.setattr(umap_layout, "compile_in_background", lambda: state.compilations.append(1))
    return state


@pytest.fixture(scope="session")
def public_data():
    if "MOOZY_TEST_DATA" not in os.environ:
        pytest.skip("MOOZY_TEST_DATA does not name the folder of public slides")
    return Path(os.environ["MOOZY_TEST_DATA"])


@pytest.fixture
def slide_path(tmp_path):
    """Twelve patches of tissue, from (224, 224) to (1120, 896)."""
    return write_tiff(tmp_path / "slide.tif", stained(1400, 1200, (224, 224, 1120, 896)))


@pytest.fixture(scope="session")
def result():
    return analyze_case(CONFORMANCE_CASE, SMALL, case_id="patient 1", device="cpu")


@pytest.fixture(scope="session")
def vit_folder(tmp_path_factory):
    """The published patch encoder's architecture, with seeded weights and unusual preprocessing."""
    folder = tmp_path_factory.mktemp("vit")
    torch.manual_seed(0)
    network = _import_timm().create_model("vit_small_patch8_224", num_classes=0)
    save_file(network.state_dict(), folder / "model.safetensors")
    preprocessing = {"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.9}
    colours = {"mean": [0.7, 0.5, 0.6], "std": [0.2, 0.3, 0.25], "num_classes": 0}
    config = {"architecture": "vit_small_patch8_224", "pretrained_cfg": preprocessing | colours}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def machine(monkeypatch):
    """Calling it gives this process mock NVIDIA cards."""
    yield partial(pretend, monkeypatch)
    forget_gpu()


@pytest.fixture
def cli(capsys):
    return partial(run_command, main, capsys)


@pytest.fixture
def trainer(capsys):
    return partial(run_command, moozy_trainer.cli.main, capsys)


def run_command(command, capsys, *arguments):
    with pytest.raises(SystemExit) as exit_info:
        command([str(argument) for argument in arguments])
    out, err = capsys.readouterr()
    return SimpleNamespace(status=exit_info.value.code, out=out, err=err)


@pytest.fixture
def server():
    """A loopback server of ``files`` by URL path, which answers as the hub does."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            served.requests.append(self.path)
            body = served.files.get(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", f'"{abs(hash(self.path))}"')
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(served.files.get(self.path, b""))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        served = SimpleNamespace(url=f"http://127.0.0.1:{http.server_port}", files={}, requests=[])
        threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
        yield served
        http.shutdown()


@pytest.fixture
def user_folders(tmp_path, monkeypatch):
    """The cache folder and the data folder of a user who has not set NAPARI_MOOZY_CACHE."""
    monkeypatch.delenv("NAPARI_MOOZY_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "user cache")
    monkeypatch.setattr("platformdirs.user_data_path", lambda _: tmp_path / "user data")
    (tmp_path / "user cache").mkdir()
    return tmp_path / "user cache", tmp_path / "user data"
