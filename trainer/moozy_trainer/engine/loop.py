"""The training loop: resume, update, validate, save, export."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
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
from napari_moozy.records import Progress
from napari_moozy.store.runs import RunFolder, Status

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
        self.best_loss = math.inf

    def resume(self, say: Callable[[str], None]) -> None:
        if state := self.checkpoints.latest(say):
            self.stage.load_state_dict(state["stage"])
            self.updater.optimiser.load_state_dict(state["optimiser"])
            self.step = self.saved_step = state["step"]
            self.best_loss = state["best_loss"]
            say(f"Resuming after update {self.step:,} of {self.timeline.total_steps:,}.")
        if self.ranks.leads:
            self.run.drop_metrics_after(self.step)

    def train(self, status: Status, stop: StopRequest, progress: Progress) -> Status:
        """Until the end, or until asked to stop."""
        total, runtime = self.timeline.total_steps, self.recipe.runtime
        status = status.model_copy(update={"total_steps": total, "resumed_from": self.step})
        self._report(status)
        samples = load_samples(self.data, self._requests(), runtime.workers, runtime.micro_batch)
        with closing(samples):
            while self.step < total and not self.ranks.sum([bool(stop)]).item():
                progress("Training", self.step, total)
                if not self._update(samples, stop):
                    break
                self._report(status)
        self._save()
        if self.step == total and self.ranks.leads:
            write_tensors(self.run.model, self._export())
        unfinished = "queued" if status.slurm_job and stop.is_preemption else "stopped"
        state = "finished" if self.step == total else unfinished
        return self._report(status.model_copy(update={"state": state}))

    def _update(self, samples: Iterator[Any], stop: StopRequest) -> bool:
        indices, started = self._indices(self.step), time.perf_counter()
        own = islice(samples, len(self.ranks.share(indices)))
        logged = self.updater.update(self.step, indices, own, stop)
        if logged is None:
            return False
        self.step += 1
        row: dict[str, Any] = {
            "step": self.step,
            **logged,
            "seconds": time.perf_counter() - started,
        }
        if self._is_due(self.recipe.runtime.validate_every) and (scores := self._validate()):
            row["validation"] = scores
        if self.ranks.leads:
            self.run.add_metrics(row)
        if self._is_due(self.recipe.runtime.save_every):
            self._save()
        return True

    def _validate(self) -> dict[str, Any]:
        with torch.no_grad(), self.ranks.compute.autocast():
            scores = self.stage.validate(self.ranks, self.recipe.runtime.micro_batch)
        if self.stage.selects_by_validation and scores.get("loss", math.inf) < self.best_loss:
            self.best_loss = scores["loss"]
            if self.ranks.leads:
                write_tensors(self.run.path / BEST_MODEL_FILE, self._export())
        return scores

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
            place = {"step": self.step, "best_loss": self.best_loss}
            self.checkpoints.save(state | place, self.recipe.runtime.keep_checkpoints)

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
