"""The transformer that reads a patient's expression. Only training uses it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from moozy_trainer.care.config import Molecular
from moozy_trainer.care.profiles import Profile
from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.layers.blocks import BlockSettings, stack_of_blocks
from napari_moozy.models.layers.dropout import Draw, SeededDropout


def two_layers(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))


class MolecularEncoder(nn.Module):
    def __init__(self, genes: int, settings: Molecular) -> None:
        super().__init__()
        width, self._by_abundance = settings.d_model, settings.kind == "protein"
        block = BlockSettings(
            width, settings.n_heads, settings.feedforward, False, None, settings.dropout, 0.0
        )
        self.genes, self.values = nn.Embedding(genes, width), two_layers(1, width)
        self.blocks, self.norm = stack_of_blocks(block, settings.n_layers), nn.LayerNorm(width)

    def forward(self, profiles: Sequence[Profile], draw: Draw | None) -> Tensor:
        device, lengths = self.norm.weight.device, [len(it.genes) for it in profiles]
        genes, values = (
            torch.from_numpy(np.concatenate(it)).to(device) for it in zip(*profiles, strict=True)
        )
        patients = Groups(torch.repeat_interleave(torch.tensor(lengths)).to(device))
        tokens = (self.genes(genes) + self.values(values[:, None]))[None]
        dropout = SeededDropout.of(draw, lengths, device)
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, patients, dropout.at(index))
        weights = patients.softmax(values * self._by_abundance)
        return patients.sum(weights[:, None] * self.norm(tokens[0]))
