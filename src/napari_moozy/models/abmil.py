"""Gated attention pooling over one slide's patch features is the usual baseline."""

from torch import Tensor, nn

_WIDTH, _GATE_WIDTH = 256, 128


class GatedAbmil(nn.Module):
    """This is attention-based multiple instance learning (ABMIL), with gated attention."""

    def __init__(self, feature_width: int, outputs: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(feature_width, _WIDTH), nn.ReLU())
        self.content = nn.Sequential(nn.Linear(_WIDTH, _GATE_WIDTH), nn.Tanh())
        self.gate = nn.Sequential(nn.Linear(_WIDTH, _GATE_WIDTH), nn.Sigmoid())
        self.score, self.head = nn.Linear(_GATE_WIDTH, 1), nn.Linear(_WIDTH, outputs)

    def forward(self, features: Tensor) -> Tensor:
        """Turn features [patches, feature_width] into logits [outputs]."""
        patches = self.embed(features)
        weights = self.score(self.content(patches) * self.gate(patches)).softmax(0)
        return self.head((weights * patches).sum(0))
