"""Make untrained networks with repeatable weights, for tests and benchmarks."""

import numpy as np
import torch

from napari_moozy.models.moozy.case_transformer import CaseTransformer, CaseTransformerConfig
from napari_moozy.models.moozy.checkpoint import Networks
from napari_moozy.models.moozy.slide_encoder import SlideEncoder, SlideEncoderConfig


def seeded_networks(
    slide: SlideEncoderConfig,
    case: CaseTransformerConfig,
    seed: int,
    patch_encoder: str | None = None,
) -> Networks:
    """Build frozen networks of these sizes, whose weights depend only on ``seed``."""
    encoder, transformer = SlideEncoder(slide), CaseTransformer(case)
    random = np.random.RandomState(seed)  # NumPy promises that this stream never changes.
    for network in (encoder, transformer):
        network.eval().requires_grad_(False)
        for name, parameter in network.named_parameters():
            if not name.endswith("slopes"):
                mean, spread = _distribution(name, parameter.shape)
                parameter.copy_(torch.from_numpy(random.normal(mean, spread, parameter.shape)))
    return Networks(encoder, transformer, patch_encoder)


def _distribution(name: str, shape: torch.Size) -> tuple[float, float]:
    if name.endswith("bias") or "token" in name:
        return 0.0, 0.02
    if len(shape) == 1:
        return 1.0, 0.2  # Gains must vary: under equal ones, relevance is only rounding noise.
    return 0.0, shape[-1] ** -0.5
