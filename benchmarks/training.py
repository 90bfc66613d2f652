"""Both stages beside the authors' trainer at the paper's model size, on the CPU in float32.

Each trainer runs as its own command. An update's time is taken between optimiser steps, by a hook
that torch calls for either, so start-up and saving are left out. The first update is left out too.
"""

import argparse
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from harness import compare, install_peer, machine, verdict
from workloads import write_features

TASKS, CASES, TASKS_PER_CASE = 333, 37, 9


class EnoughError(BaseException):
    pass


def updates_of(module: str, arguments: list[object], updates: int) -> Callable[[], float]:
    """The work gives the mean seconds of that many updates."""

    def work() -> float:
        from torch.optim.optimizer import register_optimizer_step_post_hook

        times = []

        def note(*_: object) -> None:
            times.append(time.perf_counter())
            if len(times) > updates:
                raise EnoughError

        register_optimizer_step_post_hook(note)
        with tempfile.TemporaryDirectory() as out, Path(os.devnull).open("w") as quiet:
            os.dup2(quiet.fileno(), 1)
            sys.argv = [module, *(str(each).replace("{out}", out) for each in arguments)]
            try:
                runpy.run_module(module, run_name="__main__")
            except EnoughError:
                return (times[-1] - times[0]) / updates
        raise RuntimeError(f"{module} ended early")

    return work


def write_corpus(folder: Path, slides: int, patches: int) -> Path:
    folder.mkdir()
    first = write_features(folder / "s0.h5", patches)
    for number in range(1, slides):
        (folder / f"s{number}.h5").hardlink_to(first)
    return folder


def write_tasks(folder: Path) -> Path:
    """As in the paper, 205 classification and 128 survival tasks, each labelling a few cases."""
    for task in range(TASKS):
        cases = [(task * TASKS_PER_CASE + n) % CASES for n in range(4)]
        is_survival = task >= 205
        header = "os_event,os_days" if is_survival else "label"
        labels = [f"1,{10 + n}" if is_survival else n % 2 for n in range(4)]
        rows = (f"p{case},s{case}.h5,{label}\n" for case, label in zip(cases, labels, strict=True))
        (own := folder / f"task{task}").mkdir(parents=True)
        (own / "task.csv").write_text(f"case_id,filename,{header}\n{''.join(rows)}")
        kind = "survival" if is_survival else "classification"
        (own / "config.yaml").write_text(f"task_type: {kind}\ntask_col: os\n")
    return folder


def ours(recipe: str, features: Path, batch: int, micro_batch: int, *more: object) -> list[object]:
    settings = (f"train.batch={batch}", f"runtime.micro_batch={micro_batch}", "runtime.workers=0")
    rarely = ("runtime.save_every=999", "runtime.validate_every=999", "runtime.device=cpu")
    sets = (f"--set={each}" for each in (*settings, *rarely))
    return ["run", recipe, "-o", "{out}", "--features", features, *sets, *more]


def authors(stage: str, features: Path, *more: object) -> list[object]:
    common = ["--feature_dirs", features, "--num_workers", 0, "--output_dir", "{out}"]
    return ["train", stage, *common, *more]


def race(title: str, batch: int, target: float, updates: int, theirs: list, own: list) -> None:
    peer, we = compare(
        {
            "moozy 0.1.1": partial(updates_of, "moozy", theirs, updates),
            "ours": partial(updates_of, "moozy_trainer", own, updates),
        },
        repeats=1,
    ).values()
    speed = peer.value / we.value
    print(
        f"{title}: moozy {batch / peer.value:.3f}/s in {peer.peak_gb:.1f} GB, ours "
        f"{batch / we.value:.3f}/s in {we.peak_gb:.1f} GB: {speed:.2f}x ({target}x "
        f"{verdict(speed >= target)})",
        flush=True,
    )


def stage1(scratch: Path) -> None:
    features = write_corpus(scratch / "stage1", 20, 8192)
    theirs = authors("stage1", features, "--batch_size", 2, "--epochs", 0, "--total_steps", 99)
    race("Stage 1, slides", 2, 1.3, 3, theirs, ours("stage1", features, 2, 2))


def stage2(scratch: Path) -> None:
    tasks = write_tasks(scratch / "tasks")
    for patches in (256, 2048):
        features = write_corpus(scratch / f"stage2-{patches}", CASES, patches)
        theirs = authors("stage2", features, "--task_dir", tasks, "--grad_accumulation_steps", 4)
        own = ours("stage2", features, 4, 1, "--tasks", tasks)
        updates = 3 if patches < 1000 else 1
        race(f"Stage 2, cases of {patches:,} patches", 4, 2, updates, theirs, own)


def memory(scratch: Path) -> None:
    """With the tiny network, whose own memory hides least."""
    corpora = {n: write_corpus(scratch / f"memory-{n}", n, 8192) for n in (100, 1000)}
    runs = {
        f"{n} slides": partial(updates_of, "moozy_trainer", ours("stage1-tiny", it, 16, 16), 20)
        for n, it in corpora.items()
    }
    small, large = (each.peak_gb for each in compare(runs, repeats=1).values())
    print(f"Memory: {small:.2f} GB for 100 slides (1.3 GB), {large:.2f} GB for 1,000 (13 GB)")


def agreement(scratch: Path) -> None:
    """The authors' package loads a model that we trained, and gives our embedding."""
    import inference

    from moozy_trainer.cli import app

    features, tasks = write_corpus(scratch / "agreement", CASES, 64), write_tasks(scratch / "few")
    arguments = ["run", "stage2-tiny", "-o", scratch / "run", "--features", features]
    arguments += ["--tasks", tasks / "task0", "--tasks", tasks / "task300", "--set=train.steps=9"]
    app(list(map(str, arguments)), standalone_mode=False)
    inputs = scratch / "run/model.pt", features / "s0.h5"
    difference = inference.authors(*inputs)() - inference.ours(*inputs, heatmaps=False)()
    print(f"moozy 0.1.1 on our model.pt differs by at most {np.abs(difference).max():.1e}")


def main() -> None:
    parts = {each.__name__: each for each in (agreement, stage1, stage2, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    chosen = parser.parse_args().only or parts
    install_peer("moozy==0.1.1")
    install_peer("scikit-survival")
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
