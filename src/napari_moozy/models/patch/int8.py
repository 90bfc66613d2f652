"""Run linear layers in 8-bit integers, for CPUs."""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

import torch
from torch import Tensor, nn

from napari_moozy.models.trials import passes_trial

Network = TypeVar("Network", bound=nn.Module)
_TOKEN_STEPS = 255
_WEIGHT_STEPS = 63
"""Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow."""
_EXACT_LAYERS = 4  # A transformer's first block: with trained weights, it made half of the error.


class Int8Linear(nn.Module):
    """This is a linear layer whose weights and inputs are rounded to 8 bits.

    Each token has a range of its own, so that a few large ones do not coarsen the rest.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().cpu()
        scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_STEPS
        steps = (weight / scales[:, None]).round().to(torch.int8)
        self._multiply = _multiplier(steps, scales, kernel_works())
        self._row_sums = steps.sum(1) * scales
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach().cpu()

    def forward(self, tokens: Tensor) -> Tensor:
        """Turn float tokens [..., inputs] into float [..., outputs]."""
        rows = tokens.flatten(0, -2).float()  # Attention may have been in bf16.
        lows = rows.amin(1, keepdim=True)
        scales = (rows.amax(1, keepdim=True) - lows).clamp_(min=1e-12) / _TOKEN_STEPS
        # Converting drops the fraction, so half a step more makes it round.
        steps = (rows * scales.reciprocal()).add_(0.5 - lows / scales).to(torch.uint8)
        products = self._multiply(steps)
        products.mul_(scales).addcmul_(lows, self._row_sums).add_(self._bias)
        return products.unflatten(0, tokens.shape[:-1])


def in_int8(network: Network) -> Network:
    """Give a copy of a network whose linear layers, but for the first few, work in int8."""
    network = copy.deepcopy(network)
    layers = [(name, part) for name, part in network.named_modules() if type(part) is nn.Linear]
    exact = getattr(network, "linear_layers_per_block", _EXACT_LAYERS)
    for name, layer in layers[exact:]:
        network.set_submodule(name, Int8Linear(layer))
    return network


@cache
def kernel_works() -> bool:
    """Tell whether torch's private oneDNN operators exist, and agree with plain arithmetic."""
    rows = torch.arange(0, 256, 4, dtype=torch.uint8).view(4, 16)
    steps = torch.arange(-48, 48, dtype=torch.int8).view(6, 16)
    multiplier = partial(_multiplier, steps, torch.linspace(0.5, 2, 6))
    return passes_trial("torch's int8 kernel", lambda fast: [multiplier(fast)(rows)], 1e-5)


def _multiplier(steps: Tensor, scales: Tensor, use_kernel: bool) -> Callable[[Tensor], Tensor]:
    """Give the function that multiplies uint8 rows by int8 weights, and scales each output."""
    if not use_kernel:
        return lambda rows: (rows.double() @ steps.double().T).float() * scales
    packed = torch.ops.onednn.qlinear_prepack(steps, None)
    weights = packed, scales, torch.zeros(len(steps), dtype=torch.int64)
    as_floats: tuple[object, ...] = None, 1.0, 0, torch.float32, "none", [], ""  # no activation
    return lambda rows: torch.ops.onednn.qlinear_pointwise(rows, 1.0, 0, *weights, *as_floats)
