"""This transformer reads a patient's expression. Only training uses it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from moozy_trainer.care.config import Molecular
from moozy_trainer.care.profiles import Profile
from moozy_trainer.data.tokens import end_to_end
from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.layers.blocks import BlockSettings, stack_of_blocks
from napari_moozy.models.layers.dropout import Draw, SeededDropout


def two_layers(inputs: int, width: int) -> nn.Sequential:
    """Make two linear layers with a GELU between them."""
    return nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))


class MolecularEncoder(nn.Module):
    """Each gene is a token, which is the sum of an embedding of its name and one of its value."""

    def __init__(self, genes: int, settings: Molecular) -> None:
        super().__init__()
        self._by_abundance = settings.kind == "protein"
        width = settings.d_model
        block = BlockSettings(
            width, settings.n_heads, settings.feedforward, False, None, settings.dropout, 0.0
        )
        self.genes = nn.Embedding(genes, width)
        self.values = two_layers(1, width)
        self.blocks = stack_of_blocks(block, settings.n_layers)
        self.norm = nn.LayerNorm(width)

    def forward(self, profiles: Sequence[Profile], draw: Draw | None) -> Tensor:
        """Embed profiles as [profiles, width]: the mean token, or for proteins by abundance."""
        device = self.norm.weight.device
        lengths = [len(profile.genes) for profile in profiles]
        genes = end_to_end((profile.genes for profile in profiles), device)
        values = end_to_end((profile.values for profile in profiles), device)
        patients = Groups(torch.repeat_interleave(torch.tensor(lengths)).to(device))
        tokens = (self.genes(genes) + self.values(values[:, None]))[None]
        dropout = SeededDropout.of(draw, lengths, device)
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, patients, dropout.at(index))
        weights = patients.softmax(values if self._by_abundance else torch.zeros_like(values))
        return patients.sum(weights[:, None] * self.norm(tokens[0]))
