"""These are the MIL baselines of the MOOZY paper's Appendix G, built from torchmil's networks.

torchmil's give one logit. Each here gets the paper's MLP head, with any number of outputs.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torchmil import models
from torchmil.nn import MeanPool

from napari_moozy.models.heads import SelfDroppingHead

_WIDTH, _ATTENTION_WIDTH = 256, 128
_DROPOUT = 0.25
_CLAM_PATCHES, _CLAM_INSTANCE_WEIGHT = 8, 3 / 7  # Its authors weigh bag and patches 0.7 to 0.3.
_MOST_LANDMARKS = _WIDTH // 2


class MilNetwork(nn.Module):
    """A MIL network turns one slide's features [1, patches, width] into outputs [outputs].

    It also gives a loss of its own, which is zero unless it is told the slide's class.
    """

    network: Any

    def forward(self, bag: Tensor, label: int | None) -> tuple[Tensor, Tensor | float]:
        """Give a bag's outputs, and the network's own loss."""
        return self.network(bag).flatten(), 0


class MeanMil(MilNetwork):
    """This applies the head to the mean of the embedded patches."""

    def __init__(self, feature_width: int, outputs: int, usual_patches: int) -> None:
        super().__init__()
        self.network = nn.Sequential(_embedding(feature_width), MeanPool(), _head(_WIDTH, outputs))


class Abmil(MilNetwork):
    """This pools the patches by gated attention."""

    def __init__(self, feature_width: int, outputs: int, usual_patches: int) -> None:
        super().__init__()
        embed = _embedding(feature_width)
        self.network = models.ABMIL((feature_width,), _ATTENTION_WIDTH, gated=True, feat_ext=embed)
        self.network.classifier = _head(_WIDTH, outputs)


class Clam(MilNetwork):
    """This is single-branch CLAM, which also learns to part its most and least attended patches."""

    def __init__(self, feature_width: int, outputs: int, usual_patches: int) -> None:
        super().__init__()
        self.network = models.CLAM_SB(
            (feature_width,), _ATTENTION_WIDTH, gated=True, feat_ext=_embedding(feature_width)
        )
        self.network.classifier = _head(_WIDTH, outputs)
        self.network.inst_classifiers = nn.ModuleList(nn.Linear(_WIDTH, 2) for _ in range(outputs))
        self.network.inst_loss_fn = _PatchLoss()

    def forward(self, bag: Tensor, label: int | None) -> tuple[Tensor, Tensor | float]:
        """Give a bag's outputs, and the mean of each class's loss on single patches."""
        clam = self.network
        outputs, attention, patches = clam(bag, return_att=True, return_emb=True)
        clam.k_sample = min(_CLAM_PATCHES, bag.shape[1] // 2)  # No patch is both most and least.
        if label is None or not clam.k_sample:
            return outputs.flatten(), 0
        losses = []
        for number, classifier in enumerate(clam.inst_classifiers):
            judge = clam.inst_eval if number == label else clam.inst_eval_out
            losses.append(judge(attention[0], patches[0], classifier)[0])
        return outputs.flatten(), _CLAM_INSTANCE_WEIGHT * torch.stack(losses).mean()


class _PatchLoss(nn.Module):
    """This is CLAM's cross-entropy. torchmil's SVM loss fails once a patch is classified surely."""

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels.flatten().long())


class Dsmil(MilNetwork):
    """This is dual-stream MIL, in which each output pools the patches around its critical one."""

    def __init__(self, feature_width: int, outputs: int, usual_patches: int) -> None:
        super().__init__()
        self.embed = _embedding(feature_width)
        streams = [models.DSMIL((_WIDTH,), _ATTENTION_WIDTH) for _ in range(outputs)]
        for stream in streams:
            stream.q_nn, stream.bag_classifier = streams[0].q_nn, nn.Identity()
        self.streams = nn.ModuleList(streams)
        self.head = _head(outputs * _WIDTH, outputs)

    def forward(self, bag: Tensor, label: int | None) -> tuple[Tensor, Tensor | float]:
        """Give the mean of the bag's and the critical patches' outputs, and no loss of its own."""
        patches = self.embed(bag)
        pairs = [stream(patches, return_inst_pred=True) for stream in self.streams]
        of_bag = self.head(torch.cat([pooled.flatten() for pooled, _ in pairs]))
        return (of_bag + torch.stack([of_patches.max() for _, of_patches in pairs])) / 2, 0


class TransMil(MilNetwork):
    """This is a transformer of two layers, with Nyström attention."""

    def __init__(self, feature_width: int, outputs: int, usual_patches: int) -> None:
        super().__init__()
        # A bag is padded with zeros to a multiple of the landmarks, so small ones get fewer.
        landmarks = max(1, min(_MOST_LANDMARKS, usual_patches // 2))
        self.network = models.TransMIL(
            (feature_width,), _WIDTH, n_landmarks=landmarks, feat_ext=_embedding(feature_width)
        )
        self.network.classifier = _head(_WIDTH, outputs)


MIL_NETWORKS = {"mean": MeanMil, "abmil": Abmil, "clam": Clam, "dsmil": Dsmil, "transmil": TransMil}


def _embedding(feature_width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(feature_width, _WIDTH), nn.ReLU())


def _head(width: int, outputs: int) -> nn.Module:
    return SelfDroppingHead(width, outputs, _DROPOUT)
