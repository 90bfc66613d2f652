"""Task heads, and whatever embeds a case for them, learn from labels together."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.engine.randomness import noise_seed
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.engine.stage import Stage
from moozy_trainer.objectives.supervised.data import CaseSample, Stage2Data
from moozy_trainer.objectives.supervised.loss import Weighting, label_loss
from moozy_trainer.objectives.supervised.targets import Target
from napari_moozy.cohort.evaluation.metrics import classification_scores, survival_scores
from napari_moozy.models.head_losses import risk
from napari_moozy.models.heads import TaskHeads
from napari_moozy.models.layers.dropout import Draw, SeededDropout

_KINDS = ("classification", "survival")


class _Scored(NamedTuple):
    task: int
    target: Target
    logits: Tensor
    loss: float
    factor: float


class Supervised(Stage):
    leaves_parameters_unused = True
    selects_by_validation = True

    def __init__(
        self,
        recipe: SupervisedRecipe,
        data: Stage2Data,
        width: int,
        init: TaskHeads | None,
        **networks: nn.Module,
    ) -> None:
        super().__init__()
        self._recipe, self._data = recipe, data
        for name, network in networks.items():  # Before the heads: checkpoints go by that order.
            self.add_module(name, network)
        tasks, settings = [fitted.task for fitted in data.tasks], recipe.heads
        self.heads = TaskHeads(tasks, settings.kind, width, settings.dropout)
        if init is not None and init.kind == settings.kind:
            earlier = dict(zip(init.tasks, init.heads, strict=True))
            for task, head in zip(tasks, self.heads.heads, strict=True):
                if task in earlier:
                    head.load_state_dict(earlier[task].state_dict())
        self._seed, self._weighting = 0, Weighting(recipe.loss.weighting, [])
        self._parts = torch.zeros(len(_KINDS))

    @abstractmethod
    def embed(self, case: CaseSample, seed: int | None) -> tuple[Tensor, Tensor]:
        """[1, width], and the encoder's own loss. With no seed, there is no dropout."""

    def begin_update(
        self, step: int, indices: Sequence[int], samples: Iterable[CaseSample], ranks: Ranks
    ) -> Iterable[CaseSample]:
        targets = [self._data.training_targets[index] for index in indices]
        self._weighting = Weighting(self._recipe.loss.weighting, targets)
        self._seed = noise_seed(self._recipe.seed, step)
        self._parts = torch.zeros(len(_KINDS), device=ranks.device)
        return samples

    def forward(self, samples: Sequence[CaseSample]) -> Tensor:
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
        parts = ranks.sum(self._parts).tolist()
        return {f"{kind}_loss": part for kind, part in zip(_KINDS, parts, strict=True)}

    def validate(self, step: int, own: Iterator[int], ranks: Ranks) -> dict[str, Any]:
        weighting = Weighting(self._recipe.loss.weighting, self._data.validation_targets)
        mine = []
        for index in own:
            case = self._data.load_validation(index)
            for task, logits in self._logits(case, self.embed(case, None)[0], None).items():
                loss, factor = (
                    float(self._loss(case, task, logits)),
                    weighting.factor(case.targets, task),
                )
                mine.append(
                    _Scored(task, case.targets[task], logits[0].float().cpu(), loss, factor)
                )
        by_task = defaultdict(list)
        for each in (scored := ranks.gather(mine)):
            by_task[each.task].append(each)
        return {
            "loss": sum(each.loss * each.factor for each in scored),
            "tasks": {
                self.heads.tasks[task].name: _scores(by_task[task]) for task in sorted(by_task)
            },
        }

    def _logits(self, case: CaseSample, embedding: Tensor, seed: int | None) -> dict[int, Tensor]:
        """Of the labelled heads only."""
        draw = None if seed is None else Draw(seed + 2, [case.noise_key])
        dropout = SeededDropout.of(draw, [1], embedding.device)
        return {task: self.heads.heads[task](embedding, dropout.at(task)) for task in case.targets}

    def _loss(self, case: CaseSample, task: int, logits: Tensor) -> Tensor:
        weights, smoothing = self._data.tasks[task].weights, self._recipe.loss.label_smoothing
        return label_loss(logits, case.targets[task], weights, smoothing)


def _scores(scored: Sequence[_Scored]) -> dict[str, float]:
    logits, targets = (
        torch.stack([each.logits for each in scored]),
        [each.target for each in scored],
    )
    loss = sum(each.loss for each in scored) / sum(target.weight for target in targets)
    if not logits.isfinite().all():
        scores = {}
    elif outcomes := [target.outcome for target in targets if target.outcome is not None]:
        times, events = zip(*outcomes, strict=True)
        scores = survival_scores(times, events, risk(logits).numpy())
    else:
        scores = classification_scores([it.column for it in targets], logits.softmax(1).numpy())
    return {"samples": len(scored), "loss": loss, **scores}
