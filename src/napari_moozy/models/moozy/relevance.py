"""Relevance is gradient times input: equations 25 and 26 of the MOOZY paper.

The paper explains a slide's embedding. Relevance to the case puts the case's embedding in its
place, and so takes the gradient through the case transformer too.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

_MIN_RESPONSE = 1e-4
"""Rounding leaves about 1e-7, and gains that vary by a thousandth give about 1e-3."""


def attribution_target(embedding: Tensor) -> Tensor:
    """Give half an embedding's squared norm, which relevance explains (equation 25)."""
    return embedding.square().sum() / 2


def gradients_on(
    features: Tensor, embedding: Tensor, directions: Sequence[Tensor], share_passes: bool
) -> Iterator[Tensor]:
    """Yield each target's gradient [patches, feat_dim] on a slide's features.

    ``features`` [1, patches, feat_dim] made the slide's ``embedding`` [1, d_model], and each of the
    ``directions`` is a target's gradient on that embedding. With ``share_passes``, two targets go
    back together, and so need the attention weights only once.
    """
    step = 2 if share_passes else 1
    for start in range(0, len(directions), step):
        has_next = start + step < len(directions)
        back = partial(torch.autograd.grad, embedding, features, retain_graph=has_next)
        if share_passes:
            yield from torch.vmap(back)(torch.stack([*directions[start : start + step]]))[0][:, 0]
        else:
            yield back(directions[start])[0][0]


def gradient_times_input(features: Tensor, gradient: Tensor, signed: bool) -> Tensor:
    """Give each patch's relevance [patches]: equation 26 of the MOOZY paper.

    That is the L1 norm of the patch's features times the target's gradient on them. A ``signed``
    map, for evidence, sums the products instead.
    """
    products = features.detach()[0] * gradient
    return (products if signed else products.abs()).sum(-1)


def responds(norm: nn.LayerNorm, before_norm: Tensor, direction: Tensor) -> bool:
    """Tell whether a gradient ``direction`` on a LayerNorm's output gets through to its input.

    A LayerNorm ignores its input's mean and length. Under equal gains and no bias, the gradient of
    the output's squared norm lies wholly along those, and what comes through is rounding noise.
    """
    parts = before_norm, norm.weight, direction
    inputs, gain, outward = (part.detach().cpu().double().flatten() for part in parts)
    gradient = gain * outward
    radial = nn.functional.normalize(inputs - inputs.mean(), dim=0)
    through = gradient - gradient.mean() - radial * (gradient @ radial)
    return bool(through.norm() > _MIN_RESPONSE * gradient.norm())
