"""Gradient-times-input relevance, and the test of whether it means anything."""

import torch
from torch import Tensor, nn

# Rounding leaves about 1e-7, and gains that vary by a thousandth give about 1e-3.
_MIN_RESPONSE = 1e-4


def relevance(features: Tensor, embedding: Tensor, direction: Tensor, keep_graph: bool) -> Tensor:
    """For each patch, the L1 norm of x times d(``direction`` . ``embedding``)/dx."""
    (gradient,) = torch.autograd.grad(embedding, features, direction, retain_graph=keep_graph)
    return (features.detach() * gradient).abs().sum(-1)


def responds(norm: nn.LayerNorm, before_norm: Tensor, direction: Tensor) -> bool:
    """Whether a gradient ``direction`` on a LayerNorm's output gets through to its input.

    A LayerNorm ignores its input's mean and length. Under equal gains and no bias, the gradient of
    the output's squared norm lies wholly along those, and what comes through is rounding noise.
    """
    inputs, gain, outward = (
        each.detach().cpu().double().flatten() for each in (before_norm, norm.weight, direction)
    )
    gradient = gain * outward
    radial = nn.functional.normalize(inputs - inputs.mean(), dim=0)
    through = gradient - gradient.mean() - radial * (gradient @ radial)
    return bool(through.norm() > _MIN_RESPONSE * gradient.norm())
