"""Linear layers in 8-bit integers, for CPUs."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)
_TOKEN_STEPS = 255
# Without VNNI, x86 adds pairs of products in 16 bits, which weights of eight bits would overflow.
_WEIGHT_STEPS = 63
_PLAIN_FLOATS: tuple[object, ...] = (torch.float32, "none", [], "")  # with no activation
_EXACT_LAYERS = 4  # A transformer's first block: with trained weights, it made half of the error.


class Int8Linear(nn.Module):
    """Each token has a range of its own, so that a few large ones do not coarsen the rest."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().cpu()
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_STEPS
        steps = (weight / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(steps, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._row_sums = steps.sum(1) * self._scales
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().cpu()

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, -2)
        lows = rows.amin(1, keepdim=True)
        scales = (rows.amax(1, keepdim=True) - lows).clamp_(min=1e-12) / _TOKEN_STEPS
        # Converting drops the fraction, so half a step more makes it round.
        steps = (rows * scales.reciprocal()).add_(0.5 - lows / scales).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, 0, self._packed, self._scales, self._zeros, None, 1.0, 0, *_PLAIN_FLOATS
        )
        products.mul_(scales).addcmul_(lows, self._row_sums).add_(self._bias)
        return products.unflatten(0, tokens.shape[:-1])


def in_int8(network: Network) -> Network:
    """A copy."""
    network = copy.deepcopy(network)
    layers = [(name, it) for name, it in network.named_modules() if type(it) is nn.Linear]
    for name, layer in layers[_EXACT_LAYERS:]:
        network.set_submodule(name, Int8Linear(layer))
    return network
