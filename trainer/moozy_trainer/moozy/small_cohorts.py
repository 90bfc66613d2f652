"""Start a network so that a few hundred patients can train it.

From the paper's small random weights, an embedding grows only along what the labels ask for, and
one label asks for one direction. Started as the mean of its patches, it has all that the features
know from the first update, and training only adds to that.
"""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from moozy_trainer.data.corpus import FeatureFile
from napari_moozy.models.layers.blocks import Block
from napari_moozy.models.moozy.slide_encoder import SlideEncoder
from napari_moozy.store.features import open_features

_FILES, _ROWS = 256, 64  # that the features' means and spreads are measured on
_LEAST_SPREAD = 0.01  # of the typical one; a feature that never varies must not be blown up


class StandardisedLinear(nn.Module):
    """This computes what a plain linear layer did, with weights for standardised inputs."""

    mean: Tensor
    spread: Tensor

    def __init__(self, plain: nn.Linear, features: Tensor) -> None:
        super().__init__()
        spread = features.std(0, correction=0)
        self.register_buffer("mean", features.mean(0))
        self.register_buffer("spread", spread.clamp(min=_LEAST_SPREAD * float(spread.mean()) or 1))
        self.weight = nn.Parameter(plain.weight.detach() * self.spread)
        self.bias = nn.Parameter((plain.bias + plain.weight @ self.mean).detach())

    def forward(self, features: Tensor) -> Tensor:
        """Turn [..., inputs] into [..., outputs]."""
        return nn.functional.linear((features - self.mean) / self.spread, self.weight, self.bias)

    @torch.no_grad()
    def plain(self) -> nn.Linear:
        """Give the same function as the plain layer that a checkpoint holds."""
        layer = nn.Linear(len(self.mean), len(self.bias), device="meta")
        layer.weight = nn.Parameter(self.weight / self.spread)
        layer.bias = nn.Parameter(self.bias - layer.weight @ self.mean)
        return layer


def standardise(
    encoder: SlideEncoder, files: Sequence[FeatureFile], name: str, is_new: bool
) -> None:
    """Train the first layer on standardised features, going by an even sample of some files."""
    rows = []
    for file in files[:: 1 + len(files) // _FILES]:
        with open_features(file.path, name) as opened:
            values = opened.read(np.arange(0, file.patches, 1 + file.patches // _ROWS))
        rows.append(values[values.any(axis=1)])
    first = encoder.input_proj[0]
    assert isinstance(first, nn.Linear)
    layer = StandardisedLinear(first, torch.from_numpy(np.concatenate(rows)))
    if is_new:
        nn.init.orthogonal_(layer.weight, gain=max(1, len(layer.weight) / len(layer.mean)) ** 0.5)
        nn.init.zeros_(layer.bias)
    encoder.input_proj[0] = layer


def in_authors_layout(encoder: SlideEncoder) -> SlideEncoder:
    """Give the encoder with a plain first layer. It shares every other weight."""
    first, activation = encoder.input_proj
    if not isinstance(first, StandardisedLinear):
        return encoder
    shared = {id(part): part for part in (encoder.blocks, encoder.pos_bias, encoder.norm)}
    plain = copy.deepcopy(encoder, shared)
    plain.input_proj = nn.Sequential(first.plain(), activation)
    return plain


def start_as_mean(blocks: nn.ModuleList) -> None:
    """Have the first token take the mean of the others in the last block, and the rest pass by."""
    for block in blocks:
        assert isinstance(block, Block)
        for layer in (block.q_proj, block.out_proj, block.fc2):
            nn.init.zeros_(layer.weight)
        for layer in (block.q_proj, block.v_proj, block.out_proj, block.fc2):
            nn.init.zeros_(layer.bias)
        if block is blocks[-1]:
            nn.init.eye_(block.v_proj.weight)
            nn.init.eye_(block.out_proj.weight)


def start_undecided(head: nn.Module) -> None:
    """Zero a new head's last layer. A short run would not unlearn its random weights."""
    *_, last = (layer for layer in head.modules() if isinstance(layer, nn.Linear))
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
