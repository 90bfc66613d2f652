"""Fit the probes that need gradients: the MLP and the survival layer."""

from collections.abc import Callable

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn

from napari_moozy.cohort.evaluation.predictors.descent import DROPOUT, Objective, descend, seeded
from napari_moozy.cohort.evaluation.predictors.probes import Arrays, unscaled
from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.models.head_losses import risk
from napari_moozy.models.heads import Head, HeadKind, SelfDroppingHead
from napari_moozy.records import Floats

_EPOCHS, _BATCH = 200, 64
_Beat = Callable[[], None]


def fit_mlp(x: Floats, targets: Targets, fold: Fold, seed: int, beat: _Beat) -> Arrays:
    """Fit the MLP probe of the MOOZY paper's Appendix G to embeddings [cases, width]."""
    objective = Objective(targets, fold)
    with seeded(seed):
        head = SelfDroppingHead(x.shape[1], objective.outputs, DROPOUT)
        _train(head, x, objective, seed, beat)
    return {name: tensor.numpy() for name, tensor in head.state_dict().items()}


def fit_survival(x: Floats, targets: Targets, fold: Fold, seed: int, beat: _Beat) -> Arrays:
    """Fit a linear hazard layer to embeddings [cases, width], and give it for unscaled ones."""
    objective = Objective(targets, fold)
    scaler = StandardScaler().fit(x[fold.train])
    with seeded(seed):
        layer = nn.Linear(x.shape[1], 1, bias=False)
    nn.init.zeros_(layer.weight)
    _train(layer, scaler.transform(x), objective, seed, beat)
    bias = objective.bin_logits.detach().numpy()
    return unscaled(layer.weight.detach().numpy().repeat(len(bias), axis=0), bias, scaler)


def head_of(arrays: Arrays) -> Head:
    """Build the frozen torch head that a probe's arrays describe. Nearest neighbours have none."""
    kind: HeadKind = "mlp" if "norm.weight" in arrays else "linear"
    outputs = len(arrays["layers.2.bias" if kind == "mlp" else "layers.0.bias"])
    with seeded(0):
        head = Head(kind, arrays["layers.0.weight"].shape[1], outputs, 0)
    head.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return head.requires_grad_(False)


def head_predictions(arrays: Arrays, x: Floats, is_survival: bool) -> Doubles:
    """Give a head's chances [cases, classes] or risks [cases] for embeddings [cases, width]."""
    logits = head_of(arrays)(torch.from_numpy(x))
    return (risk(logits).double() if is_survival else logits.double().softmax(1)).numpy()


def _train(network: nn.Module, x: Floats, objective: Objective, seed: int, beat: _Beat) -> None:
    inputs = torch.from_numpy(x.astype(np.float32))

    def forward(rows: np.ndarray) -> tuple[torch.Tensor, float]:
        return network(inputs[rows]), 0

    descend(network, forward, objective, _EPOCHS, _BATCH, seed, lambda _: beat())
