"""The demo's patch encoder gives stain and texture statistics, and has no learned weights."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from napari_moozy.records import Pixels

DESCRIPTOR_NAME = "demo-descriptor-1"
"""Feature files and the cache go by this name, so any change to the numbers needs a new one."""

_STAIN_RGB = ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78))
"""These are the optical densities of haematoxylin, eosin and what is left.

They are from Ruifrok and Johnston, 2001.
"""
_DENSITY_STEPS = (0.04, 0.1, 0.2, 0.35, 0.55, 0.8, 1.1, 1.5)
_SCALES = 4


class StainDescriptor(nn.Module):
    """This measures each stain: how much there is, how coarse and directed, and how spread."""

    cpu_batch = 64

    @staticmethod
    def prepare(patches: Pixels, device: str) -> Tensor:
        """Turn uint8 patches [n, side, side, 3] into the network's input, on the device."""
        return torch.from_numpy(patches).to(device).permute(0, 3, 1, 2)

    def forward(self, patches: Tensor) -> Tensor:
        """Turn uint8 [n, 3, side, side] into features [n, 48], each roughly from -1 to 1."""
        density = -(avg_pool2d(patches.float(), 2).add(1) / 256).log()
        unmix = torch.linalg.inv(torch.tensor(_STAIN_RGB))[:, :2].to(density.device)
        stains = torch.einsum("nchw,cs->nshw", density, unmix).float().clamp(min=0).contiguous()
        parts = [*_amount(stains), *_texture(stains), *_spread(stains)]
        return torch.stack(parts, dim=-1).flatten(1)


def _amount(stains: Tensor) -> list[Tensor]:
    """Measure the share of the patch above each density."""
    return [2 * _mean(stains > step).sqrt() - 1 for step in _DENSITY_STEPS]


def _texture(stains: Tensor) -> list[Tensor]:
    """Measure at each scale: edge strength, how far edges share one direction, and dense spots."""
    parts = []
    for _ in range(_SCALES):
        dx = stains[..., 1:, 1:] - stains[..., 1:, :-1]
        dy = stains[..., 1:, 1:] - stains[..., :-1, 1:]
        xx, yy, xy = _mean(dx * dx), _mean(dy * dy), _mean(dx * dy)
        coherence = torch.hypot(xx - yy, 2 * xy) / (xx + yy + 1e-4)
        spots = _mean((stains - _mean(stains)[..., None, None]).clamp(min=0) ** 3) ** (1 / 3)
        parts += [4 * (xx + yy).sqrt() - 1, 3 * coherence - 1, 4 * spots - 1]
        stains = avg_pool2d(stains, 2)
    return parts


def _spread(stains: Tensor) -> list[Tensor]:
    """Measure how the stain varies among the patch's sixteen parts."""
    parts = avg_pool2d(stains, stains.shape[-1] // 4).flatten(2)
    scaled = 3 * parts.mean(-1), 8 * parts.std(-1), 2 * parts.amax(-1), 4 * parts.amin(-1)
    return [statistic - 1 for statistic in scaled]


def _mean(maps: Tensor) -> Tensor:
    return maps.float().mean((-2, -1))
