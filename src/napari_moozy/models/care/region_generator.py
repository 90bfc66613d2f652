"""In CARE's adaptive region generator, each patch joins the nearby window that it is most like."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.care.stack import GroupStack, OnBlock
from napari_moozy.models.care.subregions import Subregions
from napari_moozy.models.layers.blocks import BlockSettings
from napari_moozy.models.layers.dropout import SeededDropout


class Assignment(NamedTuple):
    """This says where each patch goes. Every field is [patches]."""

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
        """Pool patches [patches, width] into one descriptor for each window, [windows, width]."""
        normed = self.patch_norm(patches)
        query = self.q_proj(self.query_norm(self.query)).unflatten(1, (self.heads, -1))
        key = self.k_proj(normed).unflatten(1, (self.heads, -1))
        value = self.v_proj(normed).unflatten(1, (self.heads, -1))
        weights = windows.softmax((query * key).sum(-1) * key.shape[-1] ** -0.5)
        return self.out_proj(windows.sum(weights[..., None] * value).flatten(1))


class RegionGenerator(nn.Module):
    """This is the paper's adaptive region generator (ARG).

    A patch, plain and in context, is compared with a window's CLS token and pooled query. The four
    cosines, each a softmax over the candidates, are averaged into the affinity. The patch joins the
    candidate with the highest affinity times soft inclusion.
    """

    def __init__(self, settings: BlockSettings, depth: int) -> None:
        super().__init__()
        self.stack = GroupStack(settings, depth)
        self.pooling = QueryPooling(settings.width, settings.heads)

    def forward(
        self, patches: Tensor, fixed: Subregions, dropout: SeededDropout, on_block: OnBlock
    ) -> Assignment:
        """Assign each of the ``patches`` [patches, width] to one of its candidate windows."""
        arrays = (torch.from_numpy(array).to(patches.device) for array in fixed[:4])
        window, candidates, inclusion, is_offered = arrays
        stacked = self.stack(patches, window, dropout, on_block)
        descriptors = stacked.summaries, self.pooling(patches, Groups(window))
        # In full precision: near ties decide the regions.
        exact = torch.promote_types(patches.dtype, torch.float32)
        with torch.autocast(patches.device.type, enabled=False):
            of_patches = torch.stack([patches.to(exact), stacked.tokens.to(exact)], 1)
            of_windows = torch.stack([descriptor.to(exact) for descriptor in descriptors], 1)
            of_patches, of_windows = normalize(of_patches, dim=-1), normalize(of_windows, dim=-1)
            offered = (of_windows.index_select(0, candidate) for candidate in candidates.T)
            cosines = torch.stack([(of_patches @ pair.mT).flatten(1) for pair in offered], -1)
        affinity = cosines.masked_fill(~is_offered[:, None], -torch.inf).softmax(-1).mean(1)
        ranked, places = (affinity * inclusion).sort(dim=1, descending=True, stable=True)
        ranks = torch.arange(ranked.shape[1], device=patches.device)
        joined = candidates.gather(1, places[:, :1])[:, 0]
        return Assignment(joined, ranked[:, 0], (ranked * ranks).sum(1))
