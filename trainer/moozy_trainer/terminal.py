"""This is what a run prints. Only its leading rank speaks."""

import os
import sys

from napari_moozy.errors import MoozyError, at_a_terminal
from napari_moozy.flags import TABLE_FLAGS, flag_of
from napari_moozy.progress import ProgressLines
from napari_moozy.records import Progress, no_progress
from napari_moozy.store.training_run.folder import RunFolder, Status
from napari_moozy.store.training_run.scores import best_of

_SHOWN_METRICS = ("samples", "loss", "accuracy", "balanced_accuracy", "auc", "c_index", "r2", "mae")
# What to type for the settings that errors can name.
_FLAGS = {name: flag_of(name) for name in TABLE_FLAGS} | {
    "device": "--set runtime.device=VALUE",
    "precision": "--set train.precision=VALUE",
    "fold": "--set data.fold=N",
    "best_by": "--set train.best_by=VALUE",
    **{
        name: flag_of(name)
        for name in ("mpp", "upsample", "magnification", "patch_encoder", "test_share")
    },
}


def explained(error: MoozyError) -> str:
    """Give an error's message, followed by what to type for the settings that it speaks of."""
    flags = [_FLAGS[name] for name in error.settings if name in _FLAGS]
    return f"{error.with_hint} See {', '.join(flags)}." if flags else error.with_hint


def leads() -> bool:
    """Tell whether this process is the first rank, or the only one."""
    return os.environ.get("RANK", "0") == "0"


def say(text: str) -> None:
    """Print a note on standard error, once for all ranks."""
    if leads():
        print(at_a_terminal(text), file=sys.stderr, flush=True)


def progress() -> Progress:
    """Give a reporter that prints plain lines, since a long job's output usually goes to a file."""
    return ProgressLines() if leads() else no_progress


def describe(run: RunFolder, status: Status) -> str:
    """Describe a run's state and its best or else latest scores, and what to do next."""
    lines = [f"{run.path}: {status.summary}", *(f"  {line}" for line in status.rank_lines)]
    rows = run.metrics()
    best = best_of(run, rows)
    if rows:
        lines.append(f"  loss {rows[-1]['loss']:.4f}")
    if best:
        lines.append(f"  {best.words}")
    if validations := [row["validation"] for row in rows if "validation" in row]:
        validation = best.validation if best else validations[-1]
        lines.append(f"  validation loss {validation['loss']:.4f}")
        if "effective_rank" in validation:
            lines[-1] += f"; the embeddings' effective rank is {validation['effective_rank']:.1f}"
        if "retrieval" in validation:
            found, patients = validation["retrieval"], validation["patients"]
            lines.append(f"    {found:.0%} of slides find their own profile among {patients:,}")
        for task, scores in validation.get("tasks", {}).items():
            shown = (metric for metric in scores if metric in _SHOWN_METRICS)
            described = ", ".join(f"{metric} {scores[metric]:.4g}" for metric in shown)
            lines.append(f"    {task}: {described}")
    if status.state == "stopped":
        lines.append("  The same command resumes it.")
    if status.state == "finished":
        lines.append(f"  Use it with: napari-moozy analyze ... --model {run.model_to_use}")
        if run.report.exists():
            lines.append(f"  Its test: {run.report}")
    return "\n".join(lines)
