"""Task heads, and whatever embeds a case for them, learn from labels together."""

import copy
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.data.tokens import dropout_of
from moozy_trainer.engine.randomness import noise_seed
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.engine.stage import Stage
from moozy_trainer.objectives.supervised.data import CaseSample, LabelledData
from moozy_trainer.objectives.supervised.loss import Weighting, label_losses
from moozy_trainer.objectives.supervised.scores import spread_of, task_scores
from moozy_trainer.objectives.supervised.targets import FittedTask, Target
from napari_moozy.models.heads import TaskHeads
from napari_moozy.models.layers.dropout import SeededDropout

_KINDS = ("classification", "survival", "regression")


class _Scored(NamedTuple):
    task: int
    target: Target
    outputs: Tensor
    loss: float
    factor: float


class Supervised(Stage):
    """This stage trains any networks on the labels of many tasks: Equation 9 of the MOOZY paper.

    A model's subclass passes its ``networks``, and says how they embed a case. A task that ``init``
    has a head for starts from that head.
    """

    leaves_parameters_unused = True
    selects_by_validation = True

    def __init__(
        self,
        recipe: SupervisedRecipe,
        data: LabelledData,
        width: int,
        init: TaskHeads | None,
        **networks: nn.Module,
    ) -> None:
        super().__init__()
        self._recipe, self._data = recipe, data
        for name, network in networks.items():  # Before the heads: checkpoints go by that order.
            self.add_module(name, network)
        tasks = [fitted.task for fitted in data.tasks]
        self.heads = TaskHeads(tasks, recipe.heads.kind, width, recipe.heads.dropout)
        if init is not None and init.kind == recipe.heads.kind:
            earlier = dict(zip(init.tasks, init.heads, strict=True))
            for fitted, head in zip(data.tasks, self.heads.heads, strict=True):
                if fitted.task in earlier:
                    head.load_state_dict(earlier[fitted.task].state_dict())
                    _rescale(head, -fitted.mean / fitted.spread, 1 / fitted.spread)
        self._seed = 0
        self._weighting = Weighting(recipe.loss.weighting, [])
        self._parts = torch.zeros(len(_KINDS))

    @abstractmethod
    def embed(self, cases: Sequence[CaseSample], seed: int | None) -> tuple[Tensor, Tensor]:
        """Give the embeddings [cases, width], and the sum of the encoder's own losses.

        With no seed there is no dropout.
        """

    def micro_batches(self, samples: Iterator[CaseSample], size: int) -> Iterator[list[CaseSample]]:
        """Add cases to a micro-batch for as long as all their patches fit in one pass."""
        batch: list[CaseSample] = []
        patches = 0
        for case in samples:
            if len(batch) >= size and patches + case.patches > self._recipe.runtime.packed_patches:
                yield batch
                batch, patches = [], 0
            batch.append(case)
            patches += case.patches
        if batch:
            yield batch

    def begin_update(
        self, step: int, indices: Sequence[int], samples: Iterable[CaseSample], ranks: Ranks
    ) -> Iterable[CaseSample]:
        """Weigh the labels by those of the whole update, on every rank."""
        targets = [self._data.training_targets[index] for index in indices]
        self._weighting = Weighting(self._recipe.loss.weighting, targets)
        self._seed = noise_seed(self._recipe.seed, step)
        self._parts = torch.zeros(len(_KINDS), device=ranks.device)
        return samples

    def forward(self, samples: Sequence[CaseSample]) -> Tensor:
        """Add up the weighted losses of each case's labelled tasks, and the encoder's penalty."""
        embeddings, total = self.embed(samples, self._seed)
        total = total / self._recipe.train.batch
        for task, cases, _, losses in self._through_heads(samples, embeddings, self._seed):
            factors = [self._weighting.factor(case.targets, task) for case in cases]
            loss = (losses * losses.new_tensor(factors)).sum()
            self._parts[_KINDS.index(self.heads.tasks[task].kind)] += loss.detach()
            total = total + loss
        return total

    def end_update(self, ranks: Ranks) -> dict[str, float]:
        """Give the update's classification loss, and those of survival and of values."""
        parts = ranks.sum(self._parts).tolist()
        return {f"{kind}_loss": part for kind, part in zip(_KINDS, parts, strict=True)}

    def validate(self, step: int, indices: Iterator[int], ranks: Ranks) -> dict[str, Any]:
        """Give the held-out loss, each task's scores, and the embeddings' effective rank."""
        weighting = Weighting(self._recipe.loss.weighting, self._data.validation_targets)
        scored, embedded = [], []
        for batch in self.micro_batches(map(self._data.load_validation, indices), 1):
            embeddings = self.embed(batch, None)[0]
            embedded.append(embeddings.float().cpu())
            for task, cases, outputs, losses in self._through_heads(batch, embeddings, None):
                for case, row, loss in zip(
                    cases, outputs.float().cpu(), losses.tolist(), strict=True
                ):
                    factor = weighting.factor(case.targets, task)
                    scored.append(_Scored(task, case.targets[task], row, loss, factor))
        scored, embedded = ranks.gather(scored), ranks.gather(embedded)
        by_task = defaultdict(list)
        for label in scored:
            by_task[label.task].append(label)
        return {
            "loss": sum(label.loss * label.factor for label in scored),
            **(spread_of(torch.cat(embedded)) if embedded else {}),
            "tasks": {
                self.heads.tasks[task].name: _scores(self._data.tasks[task], by_task[task])
                for task in sorted(by_task)
            },
        }

    def heads_in_units(self) -> TaskHeads:
        """Give the heads to export, whose values are in their own units and not standardised."""
        if all(task.kind != "regression" for task in self.heads.tasks):
            return self.heads
        heads = copy.deepcopy(self.heads)
        for fitted, head in zip(self._data.tasks, heads.heads, strict=True):
            _rescale(head, fitted.mean, fitted.spread)
        return heads

    def _through_heads(
        self, cases: Sequence[CaseSample], embeddings: Tensor, seed: int | None
    ) -> Iterator[tuple[int, list[CaseSample], Tensor, Tensor]]:
        """Yield each task with its labelled cases, their outputs and their losses."""
        for task in sorted({task for case in cases for task in case.targets}):
            rows = [at for at, case in enumerate(cases) if task in case.targets]
            labelled = [cases[at] for at in rows]
            draw = dropout_of(seed, labelled, network=2)
            dropout = SeededDropout.of(draw, [1] * len(rows), embeddings.device)
            outputs = self.heads.heads[task](embeddings[rows], dropout.at(task))
            targets = [case.targets[task] for case in labelled]
            smoothing = self._recipe.loss.label_smoothing
            yield (
                task,
                labelled,
                outputs,
                label_losses(outputs, targets, self._data.tasks[task], smoothing),
            )


def _scores(fitted: FittedTask, scored: Sequence[_Scored]) -> dict[str, float]:
    """Score one task's held-out labels."""
    outputs = torch.stack([label.outputs for label in scored])
    loss = sum(label.loss for label in scored) / sum(label.target.weight for label in scored)
    labels = [label.target.label for label in scored]
    return {"samples": len(scored), "loss": loss, **task_scores(fitted, labels, outputs)}


@torch.no_grad()
def _rescale(head: Any, shift: float, scale: float) -> None:
    """Have a head give ``shift + scale * x`` where it gave x."""
    head.layers[-1].weight.mul_(scale)
    head.layers[-1].bias.mul_(scale).add_(shift)
