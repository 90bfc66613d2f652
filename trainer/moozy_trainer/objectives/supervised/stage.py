"""Task heads, and whatever embeds a case for them, learn from labels together."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.data.tokens import dropout_of
from moozy_trainer.engine.randomness import noise_seed
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.engine.stage import Stage
from moozy_trainer.objectives.supervised.data import CaseSample, LabelledData
from moozy_trainer.objectives.supervised.loss import Weighting, label_loss
from moozy_trainer.objectives.supervised.targets import Target
from napari_moozy.cohort.evaluation.scoring.metrics import scores_of, survival_scores
from napari_moozy.cohort.evaluation.tasks.targets import Targets, positive_class
from napari_moozy.models.head_losses import risk
from napari_moozy.models.heads import Task, TaskHeads
from napari_moozy.models.layers.dropout import SeededDropout

_KINDS = ("classification", "survival")


class _Scored(NamedTuple):
    task: int
    target: Target
    logits: Tensor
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
            for task, head in zip(tasks, self.heads.heads, strict=True):
                if task in earlier:
                    head.load_state_dict(earlier[task].state_dict())
        self._seed = 0
        self._weighting = Weighting(recipe.loss.weighting, [])
        self._parts = torch.zeros(len(_KINDS))

    @abstractmethod
    def embed(self, case: CaseSample, seed: int | None) -> tuple[Tensor, Tensor]:
        """Give a case's embedding [1, width], and the encoder's own loss. No seed, no dropout."""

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
        losses = []
        for case in samples:
            embedding, penalty = self.embed(case, self._seed)
            losses.append(penalty / self._recipe.train.batch)
            for task, logits in self._logits(case, embedding, self._seed).items():
                loss = self._loss(case, task, logits) * self._weighting.factor(case.targets, task)
                self._parts[_KINDS.index(self.heads.tasks[task].kind)] += loss.detach()
                losses.append(loss)
        return torch.stack(losses).sum()

    def end_update(self, ranks: Ranks) -> dict[str, float]:
        """Give the update's classification loss and its survival loss."""
        parts = ranks.sum(self._parts).tolist()
        return {f"{kind}_loss": part for kind, part in zip(_KINDS, parts, strict=True)}

    def validate(self, step: int, indices: Iterator[int], ranks: Ranks) -> dict[str, Any]:
        """Give the held-out loss, and each task's scores."""
        weighting = Weighting(self._recipe.loss.weighting, self._data.validation_targets)
        scored = []
        for case in map(self._data.load_validation, indices):
            for task, logits in self._logits(case, self.embed(case, None)[0], None).items():
                loss = float(self._loss(case, task, logits))
                factor = weighting.factor(case.targets, task)
                target = case.targets[task]
                scored.append(_Scored(task, target, logits[0].float().cpu(), loss, factor))
        scored = ranks.gather(scored)
        by_task = defaultdict(list)
        for label in scored:
            by_task[label.task].append(label)
        tasks = {
            self.heads.tasks[at].name: _scores(self.heads.tasks[at], by_task[at])
            for at in sorted(by_task)
        }
        return {"loss": sum(label.loss * label.factor for label in scored), "tasks": tasks}

    def _logits(self, case: CaseSample, embedding: Tensor, seed: int | None) -> dict[int, Tensor]:
        """Run only the heads that the case has a label for."""
        dropout = SeededDropout.of(dropout_of(seed, [case], network=2), [1], embedding.device)
        return {task: self.heads.heads[task](embedding, dropout.at(task)) for task in case.targets}

    def _loss(self, case: CaseSample, task: int, logits: Tensor) -> Tensor:
        weights = self._data.tasks[task].weights
        return label_loss(logits, case.targets[task], weights, self._recipe.loss.label_smoothing)


def _scores(task: Task, scored: Sequence[_Scored]) -> dict[str, float]:
    """Score one task's held-out labels."""
    logits = torch.stack([label.logits for label in scored])
    targets = [label.target for label in scored]
    loss = sum(label.loss for label in scored) / sum(target.weight for target in targets)
    if not logits.isfinite().all():
        scores = {}
    elif outcomes := [target.outcome for target in targets if target.outcome is not None]:
        times, events = zip(*outcomes, strict=True)
        scores = survival_scores(times, events, risk(logits).numpy())
    else:
        classes = np.array([target.column for target in targets])
        truth = Targets("classes", classes, task.classes, positive=positive_class(task.classes))
        scores = scores_of(truth, np.arange(len(classes)), logits.double().softmax(1).numpy())
    return {"samples": len(scored), "loss": loss, **scores}
