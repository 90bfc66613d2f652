"""No tensor is left on the CPU when the work is on a GPU. This needs no GPU."""

import numpy as np
import pytest
import torch
from pretend_gpu import pretended_gpu
from support import SMALL, random_features, stained

from napari_moozy import load_model
from napari_moozy.models.attention import tiles
from napari_moozy.models.device import Compute
from napari_moozy.models.layers import blocks
from napari_moozy.models.patch.descriptor import StainDescriptor
from napari_moozy.models.patch.pretrained import PretrainedEncoder
from napari_moozy.models.patch.timm_encoder import _import_timm
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import PatchFeatures, PatchGrid, no_progress


def test_the_pretence_refuses_what_a_gpu_would():
    with pretended_gpu() as gpu:
        there = torch.arange(3.0, device=gpu)
        assert (there * torch.tensor(2.0))[torch.tensor([2])].cpu().tolist() == [4]
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(3)
        with pytest.raises(RuntimeError, match="same device"):
            torch.ones(3)[there.long()]
        with pytest.raises((RuntimeError, TypeError)):
            there.numpy()


@pytest.mark.parametrize(
    "name", ["demo", "demo-care", SMALL.with_name("options.pt")], ids=lambda name: str(name)[-10:]
)
def test_a_case_gives_the_cpus_embedding_maps_and_evidence(name, monkeypatch):
    for setting in ("_CPU_SIDE", "_GPU_SIDE"):
        monkeypatch.setattr(tiles, setting, 9)
    monkeypatch.setattr(blocks, "_RECOMPUTED_FROM_TOKENS", 30)
    model = load_model(name).slide_model
    slides = {}
    for side in (2, 6):
        grid = PatchGrid(np.argwhere(np.ones((side, side))) * 224, 224)
        slides[f"{side}"] = PatchFeatures(grid, random_features(side**2, model.feature_width), None)
    options = AnalysisOptions(evidence=tuple(model.evidence_targets[:1]))
    expected = model.encode(slides, options, Compute("cpu", "fp32"), no_progress)
    with pretended_gpu() as gpu:
        ours = model.encode(slides, options, Compute(gpu, "fp32"), no_progress)
    np.testing.assert_allclose(ours.embedding, expected.embedding, atol=1e-4)
    for own, other in zip(ours.maps, expected.maps, strict=True):
        for kind, values in other.items():
            np.testing.assert_allclose(own[kind], values, atol=1e-3 * np.nanmax(np.abs(values)))


@pytest.mark.parametrize("is_learned", [False, True])
def test_patches_give_the_cpus_features(is_learned):
    encoder, patches = StainDescriptor(), stained(224, 224)[None]
    if is_learned:
        timm = _import_timm()
        network = timm.models.VisionTransformer(32, 8, num_classes=0, embed_dim=24, depth=1)
        encoder = PretrainedEncoder(network, timm.data.create_transform(32))
        encoder.forward = network.forward
    expected = encoder(encoder.prepare(patches, "cpu"))
    with pretended_gpu() as gpu:
        ours = encoder.to(gpu)(encoder.prepare(patches, gpu)).cpu()
    torch.testing.assert_close(ours, expected, atol=0.02, rtol=0)
