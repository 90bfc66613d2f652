"""Run transformer blocks over groups of patches, each group with a CLS token."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.layers.blocks import Block, BlockSettings, stack_of_blocks
from napari_moozy.models.layers.dropout import SeededDropout

OnBlock = Callable[[], None]
"""This is called after each block, to report progress."""
_CPU_BUNDLE = 2**20
"""A CPU takes whole groups in bundles of about so many values, whose memory the allocator reuses.

All at once, a slide of 50,000 patches spends a third of its time on page faults.
"""


class Stacked(NamedTuple):
    """This is a stack's output for each group and each patch."""

    summaries: Tensor  # [groups, width]
    tokens: Tensor  # [patches, width]
    attention: Tensor | None  # [patches]: of its CLS token in the last block, mean over heads


class GroupStack(nn.Module):
    """This attends within groups: fixed windows for the generator, or regions for ARSA."""

    def __init__(self, settings: BlockSettings, depth: int) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, settings.width))
        self.blocks = stack_of_blocks(settings, depth)
        self.norm = nn.LayerNorm(settings.width)

    def forward(
        self,
        patches: Tensor,
        group: Tensor,
        dropout: SeededDropout,
        on_block: OnBlock,
        attention: bool = False,
    ) -> Stacked:
        """Encode ``patches`` [patches, width], each within its ``group`` [patches].

        ``dropout`` is for the patches and then the CLS tokens.
        """
        count = int(group.max()) + 1
        of_token = torch.cat([group, torch.arange(count, device=group.device)])
        tokens = torch.cat([patches, self.cls_token.expand(count, -1)])
        bundles = _bundles(of_token, tokens.shape[1])
        order = torch.cat(bundles)
        pieces = list(tokens.index_select(0, order)[None].split(list(map(len, bundles)), 1))
        groups = [Groups(of_token[rows] - of_token[rows].min()) for rows in bundles]
        weights = []
        for index, block in enumerate(self.blocks):
            for at, (rows, bundle) in enumerate(zip(bundles, groups, strict=True)):
                if attention and block is self.blocks[-1]:
                    assert isinstance(block, Block)
                    cls_tokens = slice(-bundle.count, None)
                    scores = block.scores_from(pieces[at], cls_tokens, bundle.of_token)
                    weights.append(bundle.softmax(scores).mean(1))
                pieces[at] = block(pieces[at], bundle, dropout.at(index).rows(rows))
            on_block()
        patch_rows, cls_rows = order.argsort().split([len(patches), count])
        tokens = torch.cat([self.norm(piece[0]) for piece in pieces])
        summaries = tokens.index_select(0, cls_rows)
        attended = torch.cat(weights)[patch_rows] if attention else None
        return Stacked(summaries, tokens.index_select(0, patch_rows), attended)


def _bundles(of_token: Tensor, width: int) -> tuple[Tensor, ...]:
    """Give the rows of consecutive groups. They ascend, so that a bundle's CLS tokens come last."""
    if of_token.device.type != "cpu":
        return (torch.arange(len(of_token), device=of_token.device),)
    bundle = (of_token.bincount().cumsum(0) * width // _CPU_BUNDLE)[of_token]
    return bundle.argsort(stable=True).split(bundle.unique(return_counts=True)[1].tolist())
