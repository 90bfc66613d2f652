"""Run a batch's jobs: here, on local workers, or on a dask cluster."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from logging.handlers import BufferingHandler
from typing import Any, TypeVar

from napari_moozy.errors import MoozyError, UnexpectedError
from napari_moozy.limits import usable_cores
from napari_moozy.records import Progress, no_progress

Job = TypeVar("Job")
Result = TypeVar("Result")
_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_LEAVE_CTRL_C_TO_THE_COMMAND = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
_LOG = logging.getLogger("napari_moozy")
_CONNECT_S = 15
_MOST_WARNINGS = 1000
_LEAST_QUEUED = 256
_ONE_JOB_A_PROCESS = threading.Lock()  # The jobs of a worker's threads would share one model.


@dataclass(frozen=True)
class Workers:
    """These are ``count`` local dask workers, or a ``scheduler``'s, or else only this process."""

    count: int | None = None
    scheduler: str | None = None
    device: str = field(default="auto", compare=False)  # On the CPU, GPUs set no limit.

    def __post_init__(self) -> None:
        if self.count is not None and self.scheduler is not None:
            raise MoozyError(
                "Give a number of workers or a scheduler, not both.",
                settings=["workers", "scheduler"],
            )
        if self.count is not None and self.count < 1:
            raise MoozyError(
                f"{self.count} workers are too few. Give 1 or more.", settings=["workers"]
            )

    def run(
        self, work: Callable[[Job, Progress], Result], jobs: Sequence[Job], progress: Progress
    ) -> Iterator[tuple[Job, Result | MoozyError]]:
        """Yield each job with its outcome as it comes. One that fails does not stop the others."""
        if self.count is None and self.scheduler is None:
            yield from ((job, _logged(_attempt(work, job, progress))) for job in jobs)
        elif jobs:
            progress("Waiting for workers", 0, 0)
            with self._client() as client:
                yield from _distributed(client, work, jobs)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            import distributed
        except ImportError:
            raise MoozyError(
                "Workers need dask: install napari-moozy with its [cluster] extra."
            ) from None
        with ExitStack() as stack:
            place = self.scheduler or stack.enter_context(
                _local_cluster(self.count or 1, self.device)
            )
            try:
                client = distributed.Client(place, timeout=_CONNECT_S, set_as_default=False)
            except (OSError, TypeError, ValueError) as error:
                raise MoozyError(
                    f"No dask scheduler answers at {place}. Give its address, as in "
                    "tcp://host:8786, and check that it runs."
                ) from error
            yield stack.enter_context(client)


def worker_environments(count: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """Give each local worker's environment: a GPU of its own, and an even share of the cores."""
    if 0 < len(gpus) < count:
        raise MoozyError(
            f"{count} workers are more than the {len(gpus)} GPU(s) here. Give one a GPU.",
            settings=["workers"],
        )
    threads = str(max(1, usable_cores() // count))
    cores = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    return [cores | {"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[:count]] or [cores] * count


def _local_cluster(count: int, device: str = "auto") -> Any:
    import distributed
    import torch

    from napari_moozy.models.gpus import find_gpu

    devices = 0 if device == "cpu" else torch.cuda.device_count()
    if count > devices > 0 and find_gpu().device != "cuda":
        devices = 0  # Cards that cannot be used set no limit to the workers.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else list(map(str, range(devices)))
    # Failures come back as outcomes. What dask logs is the noise of stopping.
    options = _LOOPBACK | {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    options["preload"] = [_LEAVE_CTRL_C_TO_THE_COMMAND]
    workers = {
        number: {"cls": distributed.Nanny, "options": options | {"env": environment}}
        for number, environment in enumerate(worker_environments(count, gpus[:devices]))
    }
    scheduler = {"cls": distributed.Scheduler, "options": _LOOPBACK | {"port": 0}}
    return distributed.SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL)


def _distributed(
    client: Any, work: Callable[[Job, Progress], Result], jobs: Sequence[Job]
) -> Iterator[tuple[Job, Result | MoozyError]]:
    from distributed import KilledWorker, as_completed

    waiting = iter(jobs)
    running = {}
    told: set[str] = set()
    finishing = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for job in islice(waiting, max(0, count)):
            future = client.submit(_on_worker, work, job, pure=False)
            running[future.key] = job
            finishing.add(future)

    submit(_LEAST_QUEUED)
    for future in finishing:
        try:
            outcome, warnings = future.result()
        except KilledWorker:
            outcome = MoozyError("Its workers kept dying, most likely for lack of memory.")
            warnings = []
        except Exception as error:  # Jobs raise nothing, so this is the cluster's failure.
            raise MoozyError(
                f"The cluster failed ({type(error).__name__}: {error}). Check that it runs this "
                "version of napari-moozy, and run the command again; finished work is kept."
            ) from error
        for warning in warnings:
            if warning not in told:
                told.add(warning)
                _LOG.warning(f"On a worker: {warning}")
        job = running.pop(future.key)
        future.release()
        submit(max(_LEAST_QUEUED, 2 * sum(client.nthreads().values())) - len(running))
        yield job, _logged(outcome)


def _logged(outcome: Result | MoozyError) -> Result | MoozyError:
    """Show a traceback where the user is. A worker's own log is silenced, or on another machine."""
    if isinstance(outcome, UnexpectedError):
        outcome.log()
    return outcome


def _on_worker(
    work: Callable[[Job, Progress], Result], job: Job
) -> tuple[Result | MoozyError, list[str]]:
    """Give a job's outcome and the warnings that it logged, such as that its GPU is unusable."""
    logged = BufferingHandler(_MOST_WARNINGS)
    logged.setLevel(logging.WARNING)
    with _ONE_JOB_A_PROCESS:
        _LOG.addHandler(logged)
        try:
            outcome = _attempt(work, job, no_progress)
        finally:
            _LOG.removeHandler(logged)
    return outcome, [record.getMessage() for record in logged.buffer]


def _attempt(
    work: Callable[[Job, Progress], Result], job: Job, progress: Progress
) -> Result | MoozyError:
    try:
        return work(job, progress)
    except MoozyError as error:  # A copy, since its traceback holds on to the job's arrays.
        return MoozyError(str(error), settings=error.settings, hint=error.hint)
    except Exception as error:  # A batch may have run for days.
        return UnexpectedError.of(error)
