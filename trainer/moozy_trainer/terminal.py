"""What a run prints. Only its leading rank speaks."""

import os
import sys

from napari_moozy.progress import ProgressLines
from napari_moozy.records import Progress, no_progress
from napari_moozy.store.training_run import RunFolder, Status


def leads() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(text: str) -> None:
    if leads():
        print(text, file=sys.stderr, flush=True)


def progress() -> Progress:
    """Plain lines, since the output of a long job usually goes to a file."""
    return ProgressLines() if leads() else no_progress


def describe(run: RunFolder, status: Status) -> str:
    lines = [f"{run.path}: {status.summary}"]
    rows = run.metrics()
    if rows:
        lines.append(f"  loss {rows[-1]['loss']:.4f}")
    if validation := next(
        (row["validation"] for row in reversed(rows) if "validation" in row), None
    ):
        lines.append(f"  validation loss {validation['loss']:.4f}")
        if "retrieval" in validation:
            found, patients = validation["retrieval"], validation["patients"]
            lines.append(f"    {found:.0%} of slides find their own profile among {patients:,}")
        for task, scores in validation.get("tasks", {}).items():
            lines.append(f"    {task}: " + ", ".join(f"{k} {v:.4g}" for k, v in scores.items()))
    if status.state == "stopped":
        lines.append("  The same command resumes it.")
    if status.state == "finished":
        lines.append(f"  Use it with: napari-moozy analyze ... --model {run.model}")
    return "\n".join(lines)
