"""Transformer blocks over groups of patches, each group with a CLS token."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.blocks import Block, BlockSettings, stack_of_blocks
from napari_moozy.models.noise import Noise


class Stacked(NamedTuple):
    summaries: Tensor  # [groups, width]
    tokens: Tensor  # [patches, width]
    attention: Tensor | None  # [patches]: of its CLS token in the last block, mean over heads


class GroupStack(nn.Module):
    def __init__(self, settings: BlockSettings, depth: int) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, settings.width))
        self.blocks = stack_of_blocks(settings, depth)
        self.norm = nn.LayerNorm(settings.width)

    def forward(
        self,
        patches: Tensor,
        group: Tensor,
        noise: Noise,
        on_block: Callable[[], None],
        attention: bool = False,
    ) -> Stacked:
        """``noise`` is for the patches and then the CLS tokens."""
        count = int(group.max()) + 1
        groups = Groups(torch.cat([group, torch.arange(count, device=group.device)]))
        tokens = torch.cat([patches, self.cls_token.expand(count, -1)])[None]
        weights = None
        for index, block in enumerate(self.blocks):
            if attention and block is self.blocks[-1]:
                assert isinstance(block, Block)
                scores = block.scores_from(tokens, slice(len(patches), None), groups.of_token)
                weights = groups.softmax(scores).mean(1)[: len(patches)]
            tokens = block(tokens, groups, noise.at(index))
            on_block()
        tokens = self.norm(tokens[0])
        return Stacked(tokens[len(patches) :], tokens[: len(patches)], weights)
