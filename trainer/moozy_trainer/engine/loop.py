"""The training loop resumes, updates, validates, saves and exports."""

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
from moozy_trainer.engine.tensorboard import EventLog
from moozy_trainer.engine.throughput import Throughput
from moozy_trainer.engine.update import Updater
from napari_moozy.cohort.seen_labels import SEEN_KEY, SeenLabels
from napari_moozy.errors import MoozyError
from napari_moozy.models.checkpoints import MODEL_IN_CHECKPOINT, read_tensors
from napari_moozy.store.training_run.folder import RunFolder, Status
from napari_moozy.store.training_run.scores import Merit, Row, merit_of, merits

_STATUS_EVERY_S, _LOG_EVERY_S = 0.5, 60


class Loop:
    """Every rank runs the loop, and only the leading one writes to the run's folder."""

    def __init__(
        self,
        stage: Stage,
        data: TrainingData[Any],
        recipe: Recipe,
        run: RunFolder,
        ranks: Ranks,
        seen: SeenLabels,
    ) -> None:
        self.stage, self.data, self.recipe, self.run, self.ranks = stage, data, recipe, run, ranks
        self.seen = seen
        self.timeline = Timeline.of(recipe.train, len(data))
        self.updater = Updater(stage.to(ranks.device), recipe, self.timeline, ranks)
        self.checkpoints = Checkpoints(run)
        self.step = self.saved_step = 0
        self.best: Merit = (math.inf, math.inf)
        self.throughput = Throughput(ranks)
        self._add_event: Callable[[Row], None] = lambda row: None
        self._reported_at = self._logged_at = -math.inf
        self.owes_validation = self.ended_early = False

    def resume(self, say: Callable[[str], None]) -> None:
        """Take up the newest checkpoint, if any, and drop the metrics that came after it."""
        if state := self.checkpoints.latest(say):
            self.stage.load_state_dict(state["stage"])
            self.updater.optimiser.load_state_dict(state["optimiser"])
            self.step = self.saved_step = state["step"]
            say(f"Resuming after update {self.step:,} of {self.timeline.total_steps:,}.")
        if self.ranks.leads:
            self.run.write_metrics([row for row in self.run.metrics() if row["step"] <= self.step])
        rated = self._merits()
        self.best = min(rated.values(), default=self.best)
        is_scored = self.ranks.any(self.step in rated)
        self.owes_validation = self.step > 0 and self._validation_is_due() and not is_scored
        self.ended_early = self._is_out_of_patience()

    def train(self, status: Status, stop: StopRequest, say: Callable[[str], None]) -> Status:
        """Train until the end, or until asked to stop, and give the status that was recorded."""
        total, runtime = self.timeline.total_steps, self.recipe.runtime
        status = status.model_copy(update={"total_steps": total, "resumed_from": self.step})
        self._report(status)
        share = len(self.ranks.share(range(self.recipe.train.batch)))
        ahead = share if self.stage.loads_whole_update else runtime.micro_batch
        if self.ranks.leads:
            self._add_event = EventLog(self.run).add
        with closing(load_samples(self.data, self._requests(), runtime.workers, ahead)) as samples:
            while not self._is_done() and not self.ranks.any(stop):
                if self.owes_validation:
                    self._validate(stop)
                    self.ended_early = self._is_out_of_patience()
                else:
                    self._update(islice(samples, share), share, stop)
                self._report_now_and_then(status, say)
        self._save()
        if self._is_done() and self.ranks.leads:
            best = self.run.best_model
            keeps_best = self.recipe.train.patience and best.exists()
            weights = read_tensors(best) if keeps_best else self.stage.export()
            write_tensors(self.run, self.run.model, self._model_file(weights))
        if self.ended_early:
            status = status.model_copy(update={"total_steps": self.step})
        unfinished = "queued" if status.slurm_job and stop.is_preemption else "stopped"
        state = "finished" if self._is_done() else unfinished
        return self._report(status.model_copy(update={"state": state}))

    def _is_done(self) -> bool:
        is_last = self.ended_early or self.step == self.timeline.total_steps
        return is_last and not self.owes_validation

    def _is_out_of_patience(self) -> bool:
        train = self.recipe.train
        if not train.patience or self.step < self.timeline.steps_in(train.least_epochs):
            return False
        rated = self._merits()
        since_best = max(rated) - min(rated, key=rated.__getitem__) if rated else 0
        return self.ranks.any(since_best >= max(1, self.timeline.steps_in(train.patience)))

    def _update(self, samples: Iterator[Any], count: int, stop: StopRequest) -> None:
        started = time.perf_counter()
        logged = self.updater.update(self.step, self._indices(self.step), samples, stop)
        if logged is None:
            return
        self.step += 1
        row = {"step": self.step, **logged, "seconds": time.perf_counter() - started}
        self.throughput.note(count, row["seconds"])
        if self.ranks.leads:
            self.run.add_metrics(row)
            self._add_event(row)
        if self._is_due(self.recipe.runtime.save_every):
            self._save()
        self.owes_validation = self._validation_is_due()

    def _validate(self, stop: StopRequest) -> None:
        """Score the held-out samples. A stop cannot wait for that, so it is then done later."""
        indices = takewhile(lambda _: not stop, self.ranks.share(range(len(self.data.validation))))
        with torch.no_grad(), self.ranks.compute.autocast():
            scores = self.stage.validate(self.step - 1, indices, self.ranks)
        self.owes_validation = self.ranks.any(stop)
        if self.owes_validation or not self.ranks.leads:
            return
        merit = merit_of(scores, self.recipe.train.best_by)
        if self.stage.selects_by_validation and merit < self.best:
            self.best = merit
            write_tensors(self.run, self.run.best_model, self._model_file(self.stage.export()))
        rows = self.run.metrics() or [{"step": self.step}]
        self.run.write_metrics([*rows[:-1], rows[-1] | {"validation": scores}])
        self._add_event({"step": self.step, "validation": scores})

    def _merits(self) -> dict[int, Merit]:
        """Rate the recorded validations, by update. Only the leading rank reads any."""
        return merits(self.run.metrics() if self.ranks.leads else [], self.recipe.train.best_by)

    def _validation_is_due(self) -> bool:
        return bool(self.data.validation) and self._is_due(self.recipe.runtime.validate_every)

    def _save(self) -> None:
        if self.step == self.saved_step:
            return
        if not all(weights.isfinite().all() for weights in self.stage.parameters()):
            raise MoozyError(
                f"The weights are not finite after update {self.step}; the last good checkpoint "
                "is kept. Start a new run with a lower train.base_lr."
            )
        self.saved_step = self.step
        if self.ranks.leads:
            optimiser = self.updater.optimiser.state_dict()
            state = {"stage": self.stage.state_dict(), "optimiser": optimiser, "step": self.step}
            # On the CPU the model shares its tensors with the state, so it takes no more room.
            state[MODEL_IN_CHECKPOINT] = self._model_file(self.stage.export())
            self.checkpoints.save(state, self.recipe.runtime.keep_checkpoints)

    def _model_file(self, weights: dict[str, Any]) -> dict[str, Any]:
        """Give a model's contents on the CPU, so that it loads on any machine."""
        contents = {key: _on_cpu(value) for key, value in weights.items()}
        return contents | {SEEN_KEY: self.seen.as_json()}

    def _report_now_and_then(self, status: Status, say: Callable[[str], None]) -> None:
        """Small updates take less time than writing the status does."""
        if (now := time.monotonic()) - self._reported_at < _STATUS_EVERY_S:
            return
        self._reported_at, status = now, self._report(status)
        if now - self._logged_at >= _LOG_EVERY_S:
            self._logged_at = now
            say("\n  ".join([f"Training: {status.summary}", *status.rank_lines]))

    def _report(self, status: Status) -> Status:
        left = self.throughput.seconds_for(status.total_steps - self.step)
        now = {"step": self.step, "seconds_left": left, "ranks": self.throughput.ranks}
        status = status.model_copy(update=now)
        if self.ranks.leads:
            self.run.write_status(status)
        return status

    def _is_due(self, every: int) -> bool:
        """Tell whether this update is the last, or a multiple of ``every``; 0 is an epoch."""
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
    return {key: item.cpu() if torch.is_tensor(item) else item for key, item in value.items()}
