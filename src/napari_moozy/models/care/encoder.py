"""CARE's slide encoder finds adaptive regions, attends within each, and sums them by weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.care.region_generator import RegionGenerator
from napari_moozy.models.care.stack import GroupStack, OnBlock
from napari_moozy.models.care.subregions import subregions
from napari_moozy.models.layers.blocks import BlockSettings
from napari_moozy.models.layers.dropout import Draw, SeededDropout
from napari_moozy.models.layers.packing import Crops

_LEAST_WEIGHT = 1e-6


@dataclass(frozen=True)
class CareConfig:
    """The defaults are the supplement's table 6, with feed-forward widths fitted to its size."""

    feat_dim: int = 768
    d_model: int = 512
    n_heads: int = 8
    window: int = 8
    candidates: int = 3
    window_layers: int = 2
    window_feedforward: int = 2048
    region_layers: int = 5
    region_feedforward: int = 1024
    prior_share: float = 0.5
    target_rank: float = 0.5
    dropout: float = 0.1


class Encoded(NamedTuple):
    """This is the output for slides laid end to end. Regions are numbered on across slides."""

    embeddings: Tensor  # [slides, width]
    structuring_loss: Tensor  # [slides]
    region_embeddings: Tensor  # [regions, width]
    prior: Tensor  # [regions]: its share of its slide's patches
    semantic: Tensor  # [regions]: gated attention
    weights: Tensor  # [regions]: their blend; a slide's heaviest is its region of interest
    region: Tensor  # [patches]
    tokens: Tensor  # [patches, width]
    attention: Tensor | None  # [patches]: its region's, to it


class CareEncoder(nn.Module):
    """This runs the paper's three steps, and gives its region structuring loss (RSL).

    The adaptive region generator (ARG) assigns patches to regions. Adaptive region self-attention
    (ARSA) embeds each region. Semantic and prior fusion (SPF) weighs a region by a blend of its
    gated attention and its share of the patches. RSL is the squared gap between the patches' mean
    expected rank and ``target_rank``.
    """

    def __init__(self, config: CareConfig) -> None:
        super().__init__()
        self.config = config
        width = config.d_model
        block = BlockSettings(
            width, config.n_heads, config.window_feedforward, False, None, config.dropout, 0.0
        )
        self.input_proj = nn.Linear(config.feat_dim, width)
        self.generator = RegionGenerator(block, config.window_layers)
        region_block = replace(block, feedforward=config.region_feedforward)
        self.regions = GroupStack(region_block, config.region_layers)
        self.content, self.gate = nn.Linear(width, width), nn.Linear(width, width)
        self.score = nn.Linear(width, 1)

    def forward(
        self,
        slides: Crops,
        draw: Draw | None = None,
        mask: tuple[Tensor, Tensor] | None = None,
        on_block: OnBlock = lambda: None,
        attention: bool = False,
    ) -> Encoded:
        """Embed slides, whose positions are grid cells.

        ``mask`` holds a boolean for each patch, and the token that replaces the masked ones.
        """
        config = self.config
        lengths = slides.lengths
        device = slides.features.device
        cells = slides.positions.cpu().numpy()
        fixed = subregions(cells, lengths, config.window, config.candidates)
        patches = self.input_proj(slides.features)
        dropout = _dropout(draw, lengths, fixed.windows, device).at(0)
        assigned = self.generator(patches, fixed, dropout, on_block)

        joined, region = assigned.window.unique(return_inverse=True)
        slide_of_region = _numbered(fixed.windows, device)[joined]
        if mask is not None:
            patches = torch.where(mask[0][:, None], mask[1], patches)
        # A factor of one, through which the main loss reaches the generator past the argmax.
        weight = assigned.weight.clamp(min=_LEAST_WEIGHT)[:, None]
        dropout = _dropout(draw, lengths, slide_of_region.bincount().tolist(), device).at(1)
        patches = patches * (weight / weight.detach())
        summaries, tokens, attended = self.regions(patches, region, dropout, on_block, attention)

        of_regions = Groups(slide_of_region)
        scores = self.score(self.content(summaries).tanh() * self.gate(summaries).sigmoid())
        semantic = of_regions.softmax(scores[:, 0])
        sizes = region.bincount().to(semantic.dtype)
        prior = sizes / of_regions.spread(of_regions.sum(sizes))
        weights = torch.lerp(semantic, prior, config.prior_share)
        mean_rank = Groups(_numbered(lengths, device)).mean(assigned.expected_rank)
        embeddings = of_regions.sum(weights[:, None] * summaries)
        loss = (mean_rank - config.target_rank).square()
        return Encoded(
            embeddings, loss, summaries, prior, semantic, weights, region, tokens, attended
        )


def _numbered(counts: Sequence[int], device: torch.device) -> Tensor:
    return torch.repeat_interleave(torch.tensor(counts)).to(device)


def _dropout(
    draw: Draw | None, patches: Sequence[int], groups: Sequence[int], device: torch.device
) -> SeededDropout:
    """Make the dropout for all the slides' patches, and then all their CLS tokens."""
    both = draw and Draw(draw.seed, [*draw.keys, *(key + 1 for key in draw.keys)])
    return SeededDropout.of(both, [*patches, *groups], device)
