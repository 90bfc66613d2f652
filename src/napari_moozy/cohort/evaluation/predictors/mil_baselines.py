"""Train the MIL baselines on patch features, one job for each architecture and fold."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from cachetools import LRUCache, cached
from torch import Tensor

from napari_moozy.cohort.evaluation.predictors.descent import Objective, descend, seeded
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut, held_out
from napari_moozy.cohort.evaluation.settings import MIL_NAMES, EvaluationSettings
from napari_moozy.cohort.evaluation.tasks.samples import BagSource
from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.targets import Doubles, Targets
from napari_moozy.cohort.evaluation.tasks.task import LabelledTask
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.models.device import choose_compute
from napari_moozy.models.mil import MIL_NETWORKS
from napari_moozy.records import Ints, Progress

_FEATURE_BYTES_HELD = 4 * 2**30
_BAGS_MEASURED = 32
_PATCHES_FOR_THREADS = 256  # With fewer in a bag, threads spend longer waiting than they save.
_REPORT_EVERY_S = 0.5


@dataclass(frozen=True, eq=False)
class _Job:
    architecture: str
    sources: list[BagSource]
    targets: Targets
    fold: Fold
    settings: EvaluationSettings
    epochs_before: int  # those of the architecture's earlier folds
    all_epochs: int


def train_baselines(
    task: LabelledTask, folds: Sequence[Fold], settings: EvaluationSettings, progress: Progress
) -> dict[str, list[HeldOut]]:
    """Give each architecture's held-out predictions, fold by fold."""
    sources = [source for part in task.parts for source in part.bag_sources()]
    epochs = settings.epochs
    jobs = [
        _Job(name, sources, task.targets, fold, settings, at * epochs, len(folds) * epochs)
        for name in settings.mil_baselines
        for at, fold in enumerate(folds)
    ]
    workers = Workers(settings.workers, settings.scheduler, settings.device)
    done: dict[_Job, HeldOut] = {}
    for job, outcome in workers.run(_train, jobs, progress):
        if isinstance(outcome, MoozyError):
            raise outcome
        done[job] = outcome
        if workers != Workers():
            progress("Training the baselines, in folds", len(done), len(jobs))
    return {
        name: [done[job] for job in jobs if job.architecture == name]
        for name in settings.mil_baselines
    }


def _train(job: _Job, progress: Progress) -> HeldOut:
    """Train one network with one sample a step. A sample's outputs are the mean over its slides."""
    compute = choose_compute(job.settings.device, "fp32")
    objective, fold = Objective(job.targets, job.fold), job.fold
    what, reported = f"Training {MIL_NAMES[job.architecture]}, in epochs", 0.0

    @cached(LRUCache(_FEATURE_BYTES_HELD, _bytes_of))
    def bags(row: int) -> list[Tensor]:
        return [torch.from_numpy(values)[None] for values in job.sources[row].load()]

    def forward(rows: Ints) -> tuple[Tensor, Tensor | float]:
        outputs, losses = [], []
        for row in rows.tolist():
            is_told = network.training and job.targets.classes
            label = int(job.targets.strata[row]) if is_told else None
            passes = [network(bag.to(compute.device), label) for bag in bags(row)]
            outputs.append(torch.stack([output for output, _ in passes]).mean(0))
            losses += [loss / len(passes) for _, loss in passes]
        return torch.stack(outputs).cpu(), torch.as_tensor(sum(losses)).cpu()

    def report(epoch: int) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_EVERY_S:
            reported = time.monotonic()
            progress(what, job.epochs_before + epoch, job.all_epochs)

    @torch.no_grad()
    def predict(rows: Ints) -> Doubles:
        outputs = forward(rows)[0]
        if not outputs.isfinite().all():
            name = MIL_NAMES[job.architecture]
            problem = f"{name} diverged in fold {fold.number}. Try another seed, or leave it out."
            raise MoozyError(problem, settings=["seed", "baseline"])
        return objective.predictions(outputs)

    report(0)
    measured = fold.train[:: max(1, len(fold.train) // _BAGS_MEASURED)].tolist()
    _, patches, width = np.median([bags(row)[0].shape for row in measured], axis=0).astype(int)
    seed = job.settings.seed
    with (
        compute.running("leave this baseline out"),
        seeded(seed, compute.device),
        _threads_for(patches),
    ):
        network = MIL_NETWORKS[job.architecture](int(width), objective.outputs, int(patches))
        network.to(compute.device)
        descend(network, forward, objective, job.settings.epochs, 1, seed, report)
        return held_out(predict, job.targets, fold)


def _bytes_of(slides: list[Tensor]) -> int:
    return sum(slide.nbytes for slide in slides)


@contextmanager
def _threads_for(patches: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if patches >= _PATCHES_FOR_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
