"""AdamW with the authors' decay rule and clipping."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from moozy_trainer.engine.stage import OwnRates


def new_optimiser(module: nn.Module, own_rates: Sequence[OwnRates] = ()) -> torch.optim.AdamW:
    """Biases and other 1-D tensors do not decay. Learned tokens do."""
    ends_of = {each: own.ends for own in own_rates for each in own.part.parameters()}
    groups = defaultdict(list)
    for each in (each for each in module.parameters() if each.requires_grad):
        groups[each.ndim > 1, ends_of.get(each)].append(each)
    keys = sorted(groups, key=lambda key: not key[0])  # Checkpoints know groups by their order.
    return torch.optim.AdamW(
        [{"params": groups[key], "decays": key[0], "ends": key[1]} for key in keys],
        fused=True,
    )


def set_rates(
    optimiser: torch.optim.Optimizer,
    learning_rate: Callable[[tuple[float, float] | None], float],
    weight_decay: float,
) -> None:
    """``learning_rate`` is given a part's own ends, if it has any."""
    for group in optimiser.param_groups:
        decay = weight_decay if group["decays"] else 0.0
        group.update(lr=learning_rate(group.get("ends")), weight_decay=decay)


def clip_each(gradients: Sequence[Tensor], limit: float) -> float:
    """Clip each tensor on its own, and return the norm of them all before that."""
    norms = torch.stack([torch.linalg.vector_norm(each) for each in gradients])
    factors = (limit / (norms + 1e-6)).clamp(max=1).tolist()
    for gradient, factor in zip(gradients, factors, strict=True):
        if factor < 1:
            gradient.mul_(factor)
    return float(norms.norm())
