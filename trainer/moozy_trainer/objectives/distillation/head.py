"""The projection head turns CLS and patch tokens into logits over prototypes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from moozy_trainer.config import Projection
from moozy_trainer.networks import start_linear_layers


class ProjectionHead(nn.Module):
    """The head has two halves. The second is linear, so mean logits need only a mean bottleneck."""

    def __init__(self, width: int, settings: Projection) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, settings.hidden),
            nn.GELU(),
            nn.Linear(settings.hidden, settings.hidden),
            nn.GELU(),
            nn.Linear(settings.hidden, settings.bottleneck),
        )
        start_linear_layers(self.layers)
        bound = settings.bottleneck**-0.5
        directions = torch.empty(settings.prototypes, settings.bottleneck).uniform_(-bound, bound)
        self.prototypes = nn.Parameter(directions)

    def bottleneck(self, tokens: Tensor) -> Tensor:
        """Map [..., width] to unit vectors: Equations 18 to 20 of the MOOZY paper."""
        return normalize(self.layers(tokens).float(), dim=-1)

    def logits(self, bottleneck: Tensor) -> Tensor:
        """Give cosines with the prototypes, [..., prototypes]: Equation 21 of the MOOZY paper."""
        return bottleneck @ normalize(self.prototypes, dim=-1).T
