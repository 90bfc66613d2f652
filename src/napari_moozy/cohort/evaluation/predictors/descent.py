"""Train a small network by gradient descent on one fold, and keep its best epoch."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from sklearn.metrics import f1_score
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.models.head_losses import hazard_bins, hazard_edges, hazard_loss, risk
from napari_moozy.records import Ints

DROPOUT = 0.25
Forward = Callable[[Ints], tuple[Tensor, Tensor | float]]
"""This gives the outputs [rows, outputs] of some rows, and any loss of the network's own."""


class Objective:
    """This is the loss for classes, for Stage 2's hazards, or for standardised values.

    For survival a network has one output, which is added to every time bin's hazard. Late bins
    hold a few long survivors: outputs of their own would fit those few, and then outweigh the rest
    in the summed risk.
    """

    def __init__(self, targets: Targets, fold: Fold) -> None:
        self.targets, self.fold = targets, fold
        self.outputs = len(targets.classes) or 1
        self.bin_logits = nn.Parameter(torch.zeros(0))
        self._strata = torch.from_numpy(targets.strata)
        if targets.kind == "survival":
            edges = hazard_edges(targets.numbers[fold.train], targets.strata[fold.train])
            self._bins = torch.from_numpy(hazard_bins(targets.numbers, edges))
            self.bin_logits = nn.Parameter(self._baseline_logits(len(edges) + 1))
        elif targets.kind == "value":
            known = targets.numbers[fold.train]
            self._mean, self._spread = known.mean(), known.std()
            self._values = torch.from_numpy((targets.numbers - self._mean) / self._spread).float()

    def loss(self, outputs: Tensor, rows: Ints) -> Tensor:
        """Give the mean loss of some rows' outputs [rows, outputs]."""
        if self.targets.kind == "classes":
            return cross_entropy(outputs, self._strata[rows])
        if self.targets.kind == "value":
            return mse_loss(outputs[:, 0], self._values[rows])
        return hazard_loss(outputs + self.bin_logits, self._bins[rows], self._strata[rows]).mean()

    def predictions(self, outputs: Tensor) -> Doubles:
        """Turn outputs into chances [rows, classes], or into risks or values [rows]."""
        outputs = outputs.detach().double()
        if self.targets.kind == "classes":
            return outputs.softmax(1).numpy()
        if self.targets.kind == "value":
            return outputs[:, 0].numpy() * self._spread + self._mean
        return risk(outputs + self.bin_logits.detach()).double().numpy()

    def merit(self, outputs: Tensor, rows: Ints) -> tuple[float, float]:
        """Score an epoch by weighted F1. The loss settles ties, and decides without classes."""
        f1 = 0
        if self.targets.classes:
            f1 = f1_score(self._strata[rows], outputs.argmax(1), average="weighted")
        return f1, -float(self.loss(outputs, rows))

    def epoch(self, random: np.random.Generator) -> Ints:
        """Draw one epoch's training rows, with the classes balanced."""
        rows = self.fold.train
        if not self.targets.classes:
            return random.permutation(rows)
        labels = self.targets.strata[rows]
        weights = 1 / np.bincount(labels)[labels]
        return random.choice(rows, len(rows), p=weights / weights.sum())

    def _baseline_logits(self, count: int) -> Tensor:
        """Give each bin's hazard with no predictor, which a short training could not find."""
        bins = self._bins[self.fold.train]
        events = bins.bincount(self._strata[self.fold.train].float(), count)
        at_risk = bins.bincount(minlength=count).flip(0).cumsum(0).flip(0)
        return ((events + 0.5) / (at_risk + 1)).logit().float()


def descend(
    network: nn.Module,
    forward: Forward,
    objective: Objective,
    epochs: int,
    batch: int,
    seed: int,
    on_step: Callable[[int], None],
) -> None:
    """Train with AdamW, and keep the best epoch, or the last if there is no validation side.

    ``on_step`` is told the epoch before each step.
    """
    trained = nn.ModuleList([network, nn.ParameterList([objective.bin_logits])])
    optimiser = torch.optim.AdamW(trained.parameters(), lr=1e-3, weight_decay=1e-2, fused=True)
    random, validation = np.random.default_rng(seed), objective.fold.validation
    best, best_state = (-math.inf, 0.0), None
    for epoch in range(epochs):
        order = objective.epoch(random)
        network.train()
        for rows in np.split(order, range(batch, len(order), batch)):
            on_step(epoch)
            optimiser.zero_grad()
            outputs, own_loss = forward(rows)
            (objective.loss(outputs, rows) + own_loss).backward()
            optimiser.step()
        network.eval()
        if len(validation):
            with torch.no_grad():
                merit = objective.merit(forward(validation)[0], validation)
            if merit > best:
                best, best_state = merit, copy.deepcopy(trained.state_dict())
    if best_state is not None:
        trained.load_state_dict(best_state)


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed torch's generators for a while, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng([] if device == "cpu" else None, device_type=device):
        (torch.default_generator.manual_seed if device == "cpu" else torch.manual_seed)(seed)
        yield
