"""The optimiser is AdamW, with the weight decay and clipping of MOOZY's authors."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from moozy_trainer.engine.stage import OwnRates


def new_optimiser(module: nn.Module, own_rates: Sequence[OwnRates]) -> torch.optim.AdamW:
    """Make an optimiser in which biases and other 1-D tensors do not decay. Learned tokens do."""
    ends_of = {weights: ends for part, ends in own_rates for weights in part.parameters()}
    groups = defaultdict(list)
    for weights in module.parameters():
        if weights.requires_grad:
            groups[weights.ndim > 1, ends_of.get(weights)].append(weights)
    keys = sorted(groups, key=lambda key: not key[0])  # Checkpoints know groups by their order.
    ordered = [{"params": groups[key], "decays": key[0], "ends": key[1]} for key in keys]
    return torch.optim.AdamW(ordered, fused=True)


def clip_each(gradients: Sequence[Tensor], limit: float) -> float:
    """Clip each tensor on its own, and return the norm of them all before that."""
    norms = torch.stack([torch.linalg.vector_norm(gradient) for gradient in gradients])
    factors = (limit / (norms + 1e-6)).clamp(max=1).tolist()
    for gradient, factor in zip(gradients, factors, strict=True):
        if factor < 1:
            gradient.mul_(factor)
    return float(norms.norm())
