"""Train the probes that need gradients: the MLP, the survival layer and ABMIL."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from napari_moozy.cohort.evaluation.probes import Arrays, Targets, unscaled
from napari_moozy.cohort.evaluation.scores import Predict
from napari_moozy.cohort.evaluation.splits import Fold
from napari_moozy.models.abmil import GatedAbmil
from napari_moozy.models.device import choose_compute
from napari_moozy.models.head_losses import hazard_bins, hazard_edges, hazard_loss, risk
from napari_moozy.models.heads import Head, HeadKind
from napari_moozy.models.layers.dropout import NO_DROPOUT, Draw, SeededDropout
from napari_moozy.records import Floats, Ints

_EPOCHS, _ABMIL_EPOCHS, _BATCH = 200, 100, 64
_DROPOUT = 0.25
_Forward = Callable[[Ints], Tensor]
_Beat = Callable[[], None]  # called each epoch, so that a run can be stopped


class _Objective:
    """This is the loss for classes, or for Stage 2's hazards with bins from the training side."""

    def __init__(self, targets: Targets, fold: Fold) -> None:
        self._values = torch.from_numpy(targets.values)
        self._bins = None
        self.fold = fold
        self.outputs = len(targets.classes)
        if targets.times is not None:
            edges = hazard_edges(targets.times[fold.train], targets.values[fold.train])
            self._bins = torch.from_numpy(hazard_bins(targets.times, edges))
            self.outputs = len(edges) + 1

    def loss(self, logits: Tensor, rows: Ints) -> Tensor:
        if self._bins is None:
            return cross_entropy(logits, self._values[rows])
        return hazard_loss(logits, self._bins[rows], self._values[rows]).mean()

    def baseline_logits(self, rows: Ints) -> Tensor:
        """Give each bin's hazard with no predictor.

        A short training could not find it from zero.
        """
        assert self._bins is not None
        bins = self._bins[rows]
        events = bins.bincount(self._values[rows].float(), self.outputs)
        at_risk = bins.bincount(minlength=self.outputs).flip(0).cumsum(0).flip(0)
        return ((events + 0.5) / (at_risk + 1)).logit().float()

    def merit(self, logits: Tensor, rows: Ints) -> tuple[float, float]:
        """Score an epoch by weighted F1. The loss settles ties, and decides for survival."""
        is_classes = self._bins is None
        f1 = f1_score(self._values[rows], logits.argmax(1), average="weighted") if is_classes else 0
        return f1, -float(self.loss(logits, rows))

    def epoch(self, rows: Ints, random: np.random.Generator) -> Ints:
        """Draw one epoch's rows, with the classes balanced."""
        if self._bins is not None:
            return random.permutation(rows)
        labels = self._values.numpy()[rows]
        weights = 1 / np.bincount(labels)[labels]
        return random.choice(rows, len(rows), p=weights / weights.sum())


def fit_mlp(x: Floats, targets: Targets, fold: Fold, seed: int, beat: _Beat) -> Arrays:
    """Fit the MLP probe of the MOOZY paper's Appendix G to embeddings [cases, width]."""
    objective = _Objective(targets, fold)
    inputs = torch.from_numpy(x)
    seeds = itertools.count(seed)
    with _seeded(seed):
        head = Head("mlp", x.shape[1], objective.outputs, _DROPOUT)

    def forward(rows: Ints) -> Tensor:
        dropout = NO_DROPOUT
        if head.training:
            dropout = SeededDropout.of(Draw(next(seeds), [0]), [len(rows)], inputs.device)
        return head(inputs[rows], dropout)

    _train(head, forward, objective, seed, beat)
    return {name: tensor.numpy() for name, tensor in head.state_dict().items()}


def fit_survival(x: Floats, targets: Targets, fold: Fold, seed: int, beat: _Beat) -> Arrays:
    """Fit a linear hazard layer to embeddings [cases, width], and give it for unscaled ones."""
    objective = _Objective(targets, fold)
    scaler = StandardScaler().fit(x[fold.train])
    inputs = torch.from_numpy(scaler.transform(x).astype(np.float32))
    # The bins share their weights. Late bins hold a few long survivors, and weights of their own
    # would fit those few and then outweigh the rest in the summed risk.
    weight = nn.Parameter(torch.zeros(1, x.shape[1]))
    bias = nn.Parameter(objective.baseline_logits(fold.train))

    def forward(rows: Ints) -> Tensor:
        return inputs[rows] @ weight.T + bias

    _train(nn.ParameterList([weight, bias]), forward, objective, seed, beat)
    rows = weight.detach().numpy().repeat(objective.outputs, axis=0)
    return unscaled(rows, bias.detach().numpy(), scaler.mean_, scaler.scale_)


def head_of(arrays: Arrays) -> Head:
    """Build the frozen torch head that a linear, survival or MLP probe's arrays describe."""
    kind: HeadKind = "mlp" if "norm.weight" in arrays else "linear"
    outputs = len(arrays["layers.2.bias" if kind == "mlp" else "layers.0.bias"])
    with _seeded(0):
        head = Head(kind, arrays["layers.0.weight"].shape[1], outputs, 0)
    head.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return head.requires_grad_(False)


def head_predictions(arrays: Arrays, x: Floats, is_survival: bool) -> Floats:
    """Give a head's chances [cases, classes] or risks [cases] for embeddings [cases, width]."""
    return _predictions(head_of(arrays)(torch.from_numpy(x)), is_survival)


def fit_abmil(
    bags: Callable[[int], Sequence[Floats]], targets: Targets, fold: Fold, seed: int, beat: _Beat
) -> Predict:
    """Train gated ABMIL on patch features, and give its predictor.

    ``bags`` gives the features [patches, width] of each of a case's slides, whose logits are
    averaged.
    """
    objective = _Objective(targets, fold)
    device = choose_compute().device
    with _seeded(seed):
        network = GatedAbmil(bags(0)[0].shape[1], objective.outputs).to(device)

    def of_case(case: int) -> Tensor:
        slides = (torch.from_numpy(bag).to(device) for bag in bags(case))
        return torch.stack([network(slide) for slide in slides]).mean(0).cpu()

    def forward(rows: Ints) -> Tensor:
        return torch.stack([of_case(case) for case in rows.tolist()])

    _train(network, forward, objective, seed, beat)
    network.requires_grad_(False)
    return lambda rows: _predictions(forward(rows), targets.times is not None)


def _train(
    network: nn.Module, forward: _Forward, objective: _Objective, seed: int, beat: _Beat
) -> None:
    """Train, and keep the weights of the best epoch, or of the last if there is no validation."""
    fold = objective.fold
    epochs, batch = (_ABMIL_EPOCHS, 1) if isinstance(network, GatedAbmil) else (_EPOCHS, _BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), lr=1e-3, weight_decay=1e-2, foreach=True)
    random = np.random.default_rng(seed)
    best, best_state = (-math.inf, 0.0), None
    for _ in range(epochs):
        beat()
        order = objective.epoch(fold.train, random)
        network.train()
        for rows in np.split(order, range(batch, len(order), batch)):
            optimiser.zero_grad()
            objective.loss(forward(rows), rows).backward()
            optimiser.step()
        network.eval()
        if len(fold.validation):
            with torch.no_grad():
                merit = objective.merit(forward(fold.validation), fold.validation)
            if merit > best:
                best, best_state = merit, copy.deepcopy(network.state_dict())
    if best_state is not None:
        network.load_state_dict(best_state)


def _predictions(logits: Tensor, is_survival: bool) -> Floats:
    return (risk(logits) if is_survival else logits.softmax(1)).detach().numpy()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
