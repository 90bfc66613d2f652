"""Whether gradient-times-input relevance would mean anything."""

from torch import Tensor, nn

# Rounding leaves about 1e-7, and gains that vary by a thousandth give about 1e-3.
_MIN_RESPONSE = 1e-4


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
