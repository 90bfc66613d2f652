"""Make one update, whose result does not depend on its division into micro-batches or ranks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from moozy_trainer.config import Recipe
from moozy_trainer.engine import schedules
from moozy_trainer.engine.optimiser import clip_each, new_optimiser
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.engine.stage import Stage
from moozy_trainer.engine.stopping import StopRequest
from napari_moozy.errors import MoozyError


class Updater:
    """An updater holds the optimiser, and takes a stage through each of its steps."""

    def __init__(
        self, stage: Stage, recipe: Recipe, timeline: schedules.Timeline, ranks: Ranks
    ) -> None:
        self.stage, self.recipe, self.timeline, self.ranks = stage, recipe, timeline, ranks
        self.optimiser = new_optimiser(stage, stage.own_rates())
        self._trained = [weights for weights in stage.parameters() if weights.requires_grad]
        self._model: nn.Module = stage
        if ranks.count > 1:
            unused = stage.leaves_parameters_unused
            self._model = DistributedDataParallel(
                stage, process_group=ranks.group, find_unused_parameters=unused
            )

    def update(
        self, step: int, indices: Sequence[int], samples: Iterable[Any], stop: StopRequest
    ) -> dict[str, float] | None:
        """Train on this rank's share of an update, and give what to log.

        ``indices`` are those of all ranks. If a stop request cuts the update short, no weight
        changes, and the result is None.
        """
        self._zero_gradients()
        samples = self.stage.begin_update(step, indices, samples, self.ranks)
        loss, cut_short = self._backward(iter(samples), len(self.ranks.share(indices)), stop)
        loss, cut_short = self.ranks.sum([loss, cut_short]).tolist()
        if cut_short:  # The loop ends after this, so the samples left unread do not matter.
            return None

        self.stage.before_step()
        gradients = [weights.grad for weights in self._trained if weights.grad is not None]
        norm = clip_each(gradients, self.recipe.train.clip)
        if not math.isfinite(loss + norm):
            raise MoozyError(
                f"The loss or its gradient is not finite at update {step + 1}, so training "
                "stopped; the last good checkpoint is kept. Start a new run with a lower "
                "train.base_lr, or with train.precision=fp32."
            )
        decay = schedules.cosine(step, self.timeline.total_steps, self.recipe.train.weight_decay)
        for group in self.optimiser.param_groups:
            group["lr"] = self._learning_rate(step, group.get("ends"))
            group["weight_decay"] = decay if group["decays"] else 0.0
        rates = {"lr": self._learning_rate(step, None), "weight_decay": decay}
        self.optimiser.step()
        return {"loss": loss, **self.stage.end_update(self.ranks), **rates, "gradient_norm": norm}

    def _zero_gradients(self) -> None:
        """Set zeros, not None, so that a head that no sample uses still decays and has momentum."""
        for tensor in self._trained:
            tensor.grad = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad.zero_()

    def _backward(
        self, samples: Iterator[Any], count: int, stop: StopRequest
    ) -> tuple[float, bool]:
        """Add up the micro-batches' gradients. Give the loss, and whether a stop cut it short."""
        size = self.recipe.runtime.micro_batch
        total = torch.zeros((), dtype=torch.float64, device=self.ranks.device)
        done = 0
        for batch in self.stage.micro_batches(samples, size):
            cut_short = done + size < count and bool(stop)
            done += len(batch)
            is_last = cut_short or done == count
            model = self._model
            alone = not is_last and isinstance(model, DistributedDataParallel)
            with model.no_sync() if alone else nullcontext():  # type: ignore[operator]
                with self.ranks.compute.autocast():
                    loss = model(batch)
                (loss * self.ranks.count).backward()  # DDP takes the mean, and we want the sum.
            total += loss.detach()
            if is_last:
                break
        return float(total), cut_short

    def _learning_rate(self, step: int, ends: tuple[float, float] | None) -> float:
        """Give the rate of a part that has its own ``ends``, or else the recipe's."""
        train, timeline = self.recipe.train, self.timeline
        base, floor = ends or (train.base_lr, train.min_lr)
        warmup = timeline.steps_in(train.warmup_epochs)
        peak = schedules.peak_learning_rate(train, base)
        return schedules.learning_rate(step, timeline.total_steps, warmup, peak, min(floor, peak))
