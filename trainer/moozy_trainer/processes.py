"""Train with several ranks on this machine, each in a process of its own.

torchrun is not used, because its rendezvous needs libuv, which torch for Windows lacks. The ranks
meet through a file. multiprocessing also starts them past a Windows venv's python.exe, which is
only a redirector and would stand between them and their parent.
"""

import logging
import multiprocessing
import os
import signal
import socket
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch.multiprocessing.spawn import (
    ProcessExitedException,
    ProcessRaisedException,
    start_processes,
)

from moozy_trainer import launch
from moozy_trainer.engine.ranks import require_distributed
from moozy_trainer.engine.stopping import StopRequest, end_with_parent, listening_for_stop
from moozy_trainer.plan import Plan
from moozy_trainer.rank import train_rank
from moozy_trainer.run_folder import claimed
from napari_moozy.errors import MoozyError
from napari_moozy.limits import usable_cores
from napari_moozy.store.files.lease import Hold, LostLockError
from napari_moozy.store.training_run.folder import RunFolder, Status

_REASON_IS_RECORDED = 2  # a rank's exit status
_POLL_S = 0.1
_GRACE_S = 5  # When one rank fails, the others get so long to end by themselves.


def train_in_processes(plan: Plan, run: RunFolder, processes: int) -> Status:
    """Start the ranks and wait until they end. If any fails, the error says why."""
    require_distributed()
    threads = min(torch.get_num_threads(), usable_cores())
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, threads // processes)))
    if loopback := _loopback_interface():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    with claimed(run, plan), listening_for_stop(run.stop_request) as stop:
        launch.restarted(run, "running")
        try:
            _run_ranks(run, processes, stop)
        except ProcessRaisedException as error:  # Its text ends in the rank's traceback.
            print(str(error).strip(), file=sys.stderr)
            launch.record_failure(run, RuntimeError(str(error).strip().splitlines()[-1]))
        except ProcessExitedException as error:
            is_recorded = error.exit_code == _REASON_IS_RECORDED and _recorded_reason(run)
            if not (is_recorded or stop):
                launch.record_failure(run, _sudden_end(error))
        run.renew_hold()
    status = run.require_status()
    if status.state == "failed" or status.message:
        raise MoozyError(f"{run.path}: {status.message}")
    return status


def _run_ranks(run: RunFolder, processes: int, stop: StopRequest) -> None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        arguments = processes, run.path.absolute(), Path(folder, "ranks"), run.hold
        ranks = start_processes(_be_rank, arguments, processes, join=False)
        while not ranks.join(_POLL_S, grace_period=_GRACE_S):
            if stop.signals and not stop.file.exists():  # Windows cannot pass a signal on.
                run.request_stop()


def _be_rank(rank: int, count: int, folder: Path, meeting_file: Path, hold: Hold) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Until training starts, the parent notes it.
    end_with_parent()
    multiprocessing.set_start_method(None, force=True)  # Loaders start as in a single process.
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(count))
    try:
        train_rank(folder, meeting_file=meeting_file, hold=hold)
    except LostLockError:
        sys.exit(_REASON_IS_RECORDED)  # The parent finds the same, and says it once.
    except Exception as error:
        reason = _recorded_reason(RunFolder(folder))
        is_echo = reason != launch.failure_text(error)  # of another rank's failure
        if reason and (is_echo or isinstance(error, MoozyError)):
            sys.exit(_REASON_IS_RECORDED)  # The parent prints it, once.
        raise


def _recorded_reason(run: RunFolder) -> str | None:
    status = run.recorded_status()
    return status.message if status and status.state == "failed" else None


def _sudden_end(error: ProcessExitedException) -> MoozyError:
    how = f"on {error.signal_name}" if error.signal_name else f"with status {error.exit_code}"
    return MoozyError(
        f"Process {error.error_index} ended suddenly, {how}. If nothing above says why, memory may "
        "have run out: use fewer processes. The run can resume from its last checkpoint."
    )


def _loopback_interface() -> str | None:
    """Name the interface that keeps gloo off the network. On Windows, gloo must choose its own."""
    names = {name for _, name in socket.if_nameindex()}
    return next((name for name in ("lo", "lo0") if name in names), None)
