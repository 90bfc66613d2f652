"""The adaptive region generator: each patch joins the nearby window that it is most like."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.care.stack import GroupStack
from napari_moozy.models.care.subregions import Subregions
from napari_moozy.models.layers.blocks import BlockSettings
from napari_moozy.models.layers.dropout import SeededDropout


class Assignment(NamedTuple):
    """Each is [patches]."""

    window: Tensor  # that it joins
    weight: Tensor  # of that window
    expected_rank: Tensor  # the sum over its candidates of weight times rank


class QueryPooling(nn.Module):
    """One learned query attends to each window's patches."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Parameter(torch.zeros(1, width))
        self.query_norm, self.patch_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(width, width) for _ in range(4)
        )

    def forward(self, patches: Tensor, windows: Groups) -> Tensor:
        normed = self.patch_norm(patches)
        query, key, value = (
            each.unflatten(1, (self.heads, -1))
            for each in (
                self.q_proj(self.query_norm(self.query)),
                self.k_proj(normed),
                self.v_proj(normed),
            )
        )
        weights = windows.softmax((query * key).sum(-1) * key.shape[-1] ** -0.5)
        return self.out_proj(windows.sum(weights[..., None] * value).flatten(1))


class RegionGenerator(nn.Module):
    def __init__(self, settings: BlockSettings, depth: int) -> None:
        super().__init__()
        self.stack = GroupStack(settings, depth)
        self.pooling = QueryPooling(settings.width, settings.heads)

    def forward(
        self,
        patches: Tensor,
        fixed: Subregions,
        dropout: SeededDropout,
        on_block: Callable[[], None],
    ) -> Assignment:
        window, candidates, inclusion, is_offered = (
            torch.from_numpy(each).to(patches.device) for each in fixed[:4]
        )
        stacked = self.stack(patches, window, dropout, on_block)
        descriptors = stacked.summaries, self.pooling(patches, Groups(window))
        # In full precision: near ties decide the regions.
        exact = torch.promote_types(patches.dtype, torch.float32)
        with torch.autocast(patches.device.type, enabled=False):
            of_patches, of_windows = (
                normalize(torch.stack([each.to(exact) for each in pair], 1), dim=-1)
                for pair in ((patches, stacked.tokens), descriptors)
            )
            cosines = torch.stack(
                [
                    (of_patches @ of_windows.index_select(0, own).mT).flatten(1)
                    for own in candidates.T
                ],
                -1,
            )
        affinity = cosines.masked_fill(~is_offered[:, None], -torch.inf).softmax(-1).mean(1)
        ranked, places = (affinity * inclusion).sort(dim=1, descending=True, stable=True)
        ranks = torch.arange(ranked.shape[1], device=patches.device)
        joined = candidates.gather(1, places[:, :1])[:, 0]
        return Assignment(joined, ranked[:, 0], (ranked * ranks).sum(1))
