"""The training loop: resume, update, validate, save, export."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice, takewhile
from typing import Any

import torch

from moozy_trainer.config import Recipe
from moozy_trainer.engine.checkpoints import Checkpoints, write_tensors
from moozy_trainer.engine.loading import Request, load_samples
from moozy_trainer.engine.randomness import samples_of_update
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.engine.schedules import Timeline
from moozy_trainer.engine.stage import Stage, TrainingData
from moozy_trainer.engine.stopping import StopRequest
from moozy_trainer.engine.update import Updater
from napari_moozy.errors import MoozyError
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.records import Progress
from napari_moozy.store.training_run import RunFolder, Status

BEST_MODEL_FILE = "model-best.pt"


class Loop:
    """Every rank runs it, and only the leading one writes."""

    def __init__(
        self, stage: Stage, data: TrainingData, recipe: Recipe, run: RunFolder, ranks: Ranks
    ) -> None:
        self.stage, self.data, self.recipe, self.run, self.ranks = stage, data, recipe, run, ranks
        self.timeline = Timeline.of(recipe.train, len(data))
        self.updater = Updater(stage.to(ranks.device), recipe, self.timeline, ranks)
        self.checkpoints = Checkpoints(run.path / "checkpoints")
        self.step = self.saved_step = 0
        self.held_out = len(data.split()["validation"])
        self.best_loss = math.inf
        self.owes_validation = self.ended_early = False

    def resume(self, say: Callable[[str], None]) -> None:
        if state := self.checkpoints.latest(say):
            self.stage.load_state_dict(state["stage"])
            self.updater.optimiser.load_state_dict(state["optimiser"])
            self.step = self.saved_step = state["step"]
            say(f"Resuming after update {self.step:,} of {self.timeline.total_steps:,}.")
        scored: dict[int, float] = {}
        if self.ranks.leads:
            rows = [row for row in self.run.metrics() if row["step"] <= self.step]
            self.run.write_metrics(rows)
            scored = {row["step"]: row["validation"]["loss"] for row in rows if "validation" in row}
        self.best_loss = min(scored.values(), default=math.inf)
        is_scored = self.ranks.sum([self.step in scored]).item()
        self.owes_validation = self.step > 0 and self._validation_is_due() and not is_scored
        self.ended_early = self._is_out_of_patience()

    def train(self, status: Status, stop: StopRequest, progress: Progress) -> Status:
        """Until the end, or until asked to stop."""
        total, runtime = self.timeline.total_steps, self.recipe.runtime
        status = status.model_copy(update={"total_steps": total, "resumed_from": self.step})
        self._report(status)
        share = len(self.ranks.share(range(self.recipe.train.batch)))
        ahead = share if self.stage.loads_whole_update else runtime.micro_batch
        with closing(load_samples(self.data, self._requests(), runtime.workers, ahead)) as samples:
            while not self._is_done() and not self._any(stop):
                progress("Training", self.step, total)
                if self.owes_validation:
                    self._validate(stop)
                    self.ended_early = self._is_out_of_patience()
                else:
                    self._update(islice(samples, share), stop)
                self._report(status)
        self._save()
        if (is_done := self._is_done()) and self.ranks.leads:
            best = self.run.path / BEST_MODEL_FILE
            keeps_best = self.recipe.train.patience and best.exists()
            write_tensors(self.run.model, read_tensors(best) if keeps_best else self._export())
        if self.ended_early:
            status = status.model_copy(update={"total_steps": self.step})
        unfinished = "queued" if status.slurm_job and stop.is_preemption else "stopped"
        return self._report(
            status.model_copy(update={"state": "finished" if is_done else unfinished})
        )

    def _is_done(self) -> bool:
        is_last = self.ended_early or self.step == self.timeline.total_steps
        return is_last and not self.owes_validation

    def _is_out_of_patience(self) -> bool:
        train = self.recipe.train
        if not train.patience or self.step < self.timeline.steps_in(train.least_epochs):
            return False
        rows = self.run.metrics() if self.ranks.leads else []
        scored = [(row["validation"]["loss"], row["step"]) for row in rows if "validation" in row]
        since_best = scored[-1][1] - min(scored)[1] if scored else 0
        is_out = since_best >= max(1, self.timeline.steps_in(train.patience))
        return bool(self.ranks.sum([is_out]).item())

    def _update(self, samples: Iterator[Any], stop: StopRequest) -> None:
        started = time.perf_counter()
        logged = self.updater.update(self.step, self._indices(self.step), samples, stop)
        if logged is None:
            return
        self.step += 1
        if self.ranks.leads:
            self.run.add_metrics(
                {"step": self.step, **logged, "seconds": time.perf_counter() - started}
            )
        if self._is_due(self.recipe.runtime.save_every):
            self._save()
        self.owes_validation = self._validation_is_due()

    def _validate(self, stop: StopRequest) -> None:
        """It can take longer than a preemption allows, so it gives way and is done again later."""
        own = takewhile(lambda _: not stop, self.ranks.share(range(self.held_out)))
        with torch.no_grad(), self.ranks.compute.autocast():
            scores = self.stage.validate(self.step - 1, own, self.ranks)
        self.owes_validation = self._any(stop)
        if self.owes_validation or not self.ranks.leads:
            return
        if self.stage.selects_by_validation and scores["loss"] < self.best_loss:
            self.best_loss = scores["loss"]
            write_tensors(self.run.path / BEST_MODEL_FILE, self._export())
        rows = self.run.metrics() or [{"step": self.step}]
        self.run.write_metrics([*rows[:-1], rows[-1] | {"validation": scores}])

    def _any(self, stop: StopRequest) -> bool:
        return bool(self.ranks.sum([bool(stop)]).item())

    def _validation_is_due(self) -> bool:
        return self.held_out > 0 and self._is_due(self.recipe.runtime.validate_every)

    def _save(self) -> None:
        if self.step == self.saved_step:
            return
        if not all(each.isfinite().all() for each in self.stage.parameters()):
            raise MoozyError(
                f"The weights are not finite after update {self.step}; the last good checkpoint "
                "is kept. Start a new run with a lower train.base_lr."
            )
        self.saved_step = self.step
        if self.ranks.leads:
            state = {
                "stage": self.stage.state_dict(),
                "optimiser": self.updater.optimiser.state_dict(),
            }
            self.checkpoints.save(state | {"step": self.step}, self.recipe.runtime.keep_checkpoints)

    def _export(self) -> dict[str, Any]:
        """On the CPU, so that it loads on any machine."""
        return {key: _on_cpu(value) for key, value in self.stage.export().items()}

    def _report(self, status: Status) -> Status:
        status = status.model_copy(update={"step": self.step})
        if self.ranks.leads:
            self.run.write_status(status)
        return status

    def _is_due(self, every: int) -> bool:
        every = every or max(1, self.timeline.steps_in(1))
        return self.step % every == 0 or self.step == self.timeline.total_steps

    def _indices(self, step: int) -> list[int]:
        return samples_of_update(self.recipe.seed, step, self.recipe.train.batch, len(self.data))

    def _requests(self) -> Iterator[Request]:
        for step in range(self.step, self.timeline.total_steps):
            for position, index in self.ranks.share(list(enumerate(self._indices(step)))):
                yield index, step, position


def _on_cpu(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: each.cpu() if torch.is_tensor(each) else each for key, each in value.items()}
