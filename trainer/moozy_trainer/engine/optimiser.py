"""AdamW with the authors' decay rule and clipping."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def new_optimiser(module: nn.Module) -> torch.optim.AdamW:
    """Biases and other 1-D tensors do not decay. Learned tokens do."""
    trained = [each for each in module.parameters() if each.requires_grad]
    groups = [
        {"params": [each for each in trained if each.ndim > 1], "decays": True},
        {"params": [each for each in trained if each.ndim <= 1], "decays": False},
    ]
    return torch.optim.AdamW(groups, fused=True)


def set_rates(optimiser: torch.optim.Optimizer, learning_rate: float, weight_decay: float) -> None:
    for group in optimiser.param_groups:
        group.update(lr=learning_rate, weight_decay=weight_decay if group["decays"] else 0.0)


def clip_each(gradients: Sequence[Tensor], limit: float) -> float:
    """Clip each tensor on its own, and return the norm of them all before that."""
    norms = torch.stack([torch.linalg.vector_norm(each) for each in gradients])
    factors = (limit / (norms + 1e-6)).clamp(max=1).tolist()
    for gradient, factor in zip(gradients, factors, strict=True):
        if factor < 1:
            gradient.mul_(factor)
    return float(norms.norm())
