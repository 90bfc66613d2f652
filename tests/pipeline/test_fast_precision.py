"""The fast precision takes the quickest mode that passes the check on a slide."""

import json
import shutil

import pytest
import torch
from safetensors.torch import save_file
from support import stained, write_tiff

from napari_moozy import analyze_case
from napari_moozy.models.patch import int8
from napari_moozy.models.patch.timm_encoder import _import_timm
from napari_moozy.pipeline.features import fast_precision
from napari_moozy.pipeline.patch_encoder import PatchEncoder


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("tiny"), "vit_tiny_patch16_224"
    torch.manual_seed(0)
    shape = {"depth": 3, "embed_dim": 48, "patch_size": 56}
    network = _import_timm().create_model(name, num_classes=0, **shape)
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": name, "model_args": shape, "pretrained_cfg": {"num_classes": 0}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def analysed(tmp_path, encoder):
    path = write_tiff(tmp_path / "s.tif", stained(448, 448))

    def analyse(precision="fast"):
        how = {"patch_encoder": encoder, "precision": precision, "device": "cpu"}
        return analyze_case(path, "patch-mean", **how).slides[0].features

    return analyse


def taking(monkeypatch, seconds):
    monkeypatch.setattr(fast_precision, "_timings", lambda *_: seconds)


@pytest.mark.parametrize("mode", ["bf16", "int8", "int8+bf16"])
def test_the_quickest_mode_is_used_named_and_close(analysed, monkeypatch, mode):
    taking(monkeypatch, dict.fromkeys(fast_precision.MODES, 2) | {"fp32": 3, mode: 1})
    rough, exact = analysed(), analysed("fp32")
    assert f"computed in {mode}, which is less exact" in " ".join(rough.warnings)
    a, b = (torch.from_numpy(each.values) for each in (rough, exact))
    assert torch.cosine_similarity(a, b).min() > 0.99
    assert not torch.allclose(a, b, atol=1e-5)
    monkeypatch.setattr(PatchEncoder, "network", None)
    assert "less exact" not in " ".join(analysed().warnings)  # The exact ones are now at hand.


def test_a_mode_that_fails_the_check_gives_way_to_the_next(analysed, monkeypatch):
    taking(monkeypatch, {"fp32": 3, "bf16": 2, "int8": 1})
    forward = int8.Int8Linear.forward
    monkeypatch.setattr(int8.Int8Linear, "forward", lambda self, rows: -9 * forward(self, rows))
    assert "computed in bf16" in " ".join(analysed().warnings)


def test_a_mode_that_is_hardly_faster_is_not_worth_its_error(analysed, monkeypatch):
    taking(monkeypatch, {"fp32": 1, "int8": 0.95})
    assert "less exact" not in " ".join(analysed().warnings)


def test_the_processor_is_timed_once(analysed, cache, monkeypatch):
    monkeypatch.setattr(fast_precision, "has_bf16", lambda: False)
    analysed()
    (file,) = cache.glob("precisions-1/*.json")
    assert list(json.loads(file.read_text())) == ["fp32", "int8"]
    file.write_text('{"fp32": 9, "int8": 1}')
    shutil.rmtree(cache / "features")
    assert "computed in int8" in " ".join(analysed().warnings)
