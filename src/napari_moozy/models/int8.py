"""Linear layers in 8-bit integers, for CPUs."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)
_MIDDLE = 128
# Without VNNI, x86 adds pairs of products in 16 bits, which weights of eight bits would overflow.
_WEIGHT_STEPS = 63


class Int8Linear(nn.Module):
    """Each token has a scale of its own, so that a few large ones do not coarsen the rest."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().cpu()
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_STEPS
        steps = (weight / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(steps, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().cpu()

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, -2)
        peaks = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
        scales = peaks.clamp_(min=1e-12) / (_MIDDLE - 1)
        # Converting drops the fraction, so half a step more makes it round.
        steps = (rows * scales.reciprocal()).add_(_MIDDLE + 0.5).to(torch.uint8)
        weights = self._packed, self._scales, self._zeros
        products = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _MIDDLE, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return products.mul_(scales).add_(self._bias).unflatten(0, tokens.shape[:-1])


def in_int8(network: Network) -> Network:
    """A copy."""
    network = copy.deepcopy(network)
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                setattr(parent, name, Int8Linear(child))
    return network
