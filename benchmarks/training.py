"""Time both stages beside the authors' trainer, at the paper's size, on the CPU in float32.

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
from harness import compare, install_peer, machine, unpack_release, verdict
from workloads import write_features

TASKS, CASES, TASKS_PER_CASE = 333, 37, 9


class EnoughError(BaseException):
    """This ends a trainer once enough updates are timed. No ``except Exception`` catches it."""


def updates_of(
    module: str, arguments: list[object], updates: int, source: Path | None = None
) -> Callable[[], float]:
    """Make work that runs a trainer's module, and gives the mean seconds of some updates.

    ``source`` holds another release's code.
    """
    if source:
        sys.path[:0] = [str(source / "src"), str(source / "trainer")]
        for name in [name for name in sys.modules if name.startswith("napari_moozy")]:
            del sys.modules[name]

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
            sys.argv = [module, *(str(word).replace("{out}", out) for word in arguments)]
            try:
                runpy.run_module(module, run_name="__main__")
            except EnoughError:
                return (times[-1] - times[0]) / updates
        raise RuntimeError(f"{module} ended early")

    return work


def write_corpus(folder: Path, slides: int, patches: int) -> Path:
    """Write one feature file, and link it under the names of the other slides."""
    folder.mkdir()
    first = write_features(folder / "s0.h5", patches)
    for number in range(1, slides):
        (folder / f"s{number}.h5").hardlink_to(first)
    return folder


def write_tasks(folder: Path) -> Path:
    """Write 205 classification and 128 survival tasks, as in the paper, each for a few cases."""
    for task in range(TASKS):
        cases = [(task * TASKS_PER_CASE + n) % CASES for n in range(4)]
        is_survival = task >= 205
        header = "os_event,os_days" if is_survival else "label"
        labels = [f"1,{10 + n}" if is_survival else n % 2 for n in range(4)]
        rows = (f"p{case},s{case}.h5,{label}\n" for case, label in zip(cases, labels, strict=True))
        task_folder = folder / f"task{task}"
        task_folder.mkdir(parents=True)
        (task_folder / "task.csv").write_text(f"case_id,filename,{header}\n{''.join(rows)}")
        kind = "survival" if is_survival else "classification"
        (task_folder / "config.yaml").write_text(f"task_type: {kind}\ntask_col: os\n")
    return folder


def ours(recipe: str, features: Path, batch: int, micro_batch: int, *more: object) -> list[object]:
    """Give the arguments of moozy-train for a run that neither saves nor validates."""
    settings = (f"train.batch={batch}", f"runtime.micro_batch={micro_batch}", "runtime.workers=0")
    rarely = ("runtime.save_every=999", "runtime.validate_every=999", "runtime.device=cpu")
    sets = (f"--set={setting}" for setting in (*settings, *rarely))
    return ["run", recipe, "-o", "{out}", "--features", features, *sets, *more]


def authors(stage: str, features: Path, *more: object) -> list[object]:
    """Give the arguments of the authors' trainer."""
    common = ["--feature_dirs", features, "--num_workers", 0, "--output_dir", "{out}"]
    return ["train", stage, *common, *more]


def race(title: str, batch: int, target: float, updates: int, theirs: list, mine: list) -> None:
    """Time both trainers, and print whether ours is ``target`` times as fast."""
    peer, we = compare(
        {
            "moozy 0.1.1": partial(updates_of, "moozy", theirs, updates),
            "ours": partial(updates_of, "moozy_trainer", mine, updates),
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
    """Compare the slides that Stage 1 trains on in a second."""
    features = write_corpus(scratch / "stage1", 20, 8192)
    theirs = authors("stage1", features, "--batch_size", 2, "--epochs", 0, "--total_steps", 99)
    race("Stage 1, slides", 2, 1.3, 3, theirs, ours("stage1", features, 2, 2))


def stage2(scratch: Path) -> None:
    """Compare the cases that Stage 2 trains on in a second, for small slides and larger ones."""
    tasks = write_tasks(scratch / "tasks")
    for patches in (256, 2048):
        features = write_corpus(scratch / f"stage2-{patches}", CASES, patches)
        theirs = authors("stage2", features, "--task_dir", tasks, "--grad_accumulation_steps", 4)
        arguments = ours("stage2", features, 4, 1, "--tasks", tasks)
        updates = 3 if patches < 1000 else 1
        race(
            f"Stage 2, cases of {patches:,} patches",
            4,
            1.35 if patches > 1000 else 2,
            updates,
            theirs,
            arguments,
        )


def small_cases(scratch: Path) -> None:
    """Compare Stage 2 with the first release's on slides of 50 patches, at two widths."""
    unpack_release(scratch / "release")
    features, task = scratch / "small", scratch / "small-tasks/kind"
    for folder in (features, task):
        folder.mkdir(parents=True)
    rows = [f"p{case},s{case}.h5,{case % 2}" for case in range(160)]
    for case in range(len(rows)):
        write_features(features / f"s{case}.h5", 30 + case % 41)
    (task / "task.csv").write_text("\n".join(["case_id,filename,label", *rows]))
    (task / "config.yaml").write_text("task_type: classification")
    for recipe, updates in (("demo-stage2", 60), ("stage2", 3)):
        work = partial(
            updates_of, "moozy_trainer", ours(recipe, features, 16, 1, "--tasks", task), updates
        )
        both = {"release": partial(work, scratch / "release"), "ours": work}
        old, new = (16 / run.value for run in compare(both, repeats=1).values())
        print(
            f"{recipe}, about 50 patches: the first release {old:.1f}/s, ours {new:.1f}/s: "
            f"{new / old:.1f}x (4x {verdict(new >= 4 * old)})",
            flush=True,
        )


def memory(scratch: Path) -> None:
    """Show how memory grows with the corpus, using the tiny network, which hides least of it."""
    corpora = {n: write_corpus(scratch / f"memory-{n}", n, 8192) for n in (100, 1000)}
    runs = {
        f"{n} slides": partial(updates_of, "moozy_trainer", ours("stage1-tiny", folder, 16, 16), 20)
        for n, folder in corpora.items()
    }
    small, large = (run.peak_gb for run in compare(runs, repeats=1).values())
    print(f"Memory: {small:.2f} GB for 100 slides (1.3 GB), {large:.2f} GB for 1,000 (13 GB)")


def agreement(scratch: Path) -> None:
    """Check that the authors' package loads a model that we trained, and gives our embedding."""
    import inference

    from moozy_trainer.cli import app

    features = write_corpus(scratch / "agreement", CASES, 64)
    tasks = write_tasks(scratch / "few")
    arguments = ["run", "stage2-tiny", "-o", scratch / "run", "--features", features]
    arguments += ["--tasks", tasks / "task0", "--tasks", tasks / "task300", "--set=train.steps=9"]
    app(list(map(str, arguments)), standalone_mode=False)
    inputs = scratch / "run/model.pt", features / "s0.h5", "cpu"
    theirs = inference.authors(*inputs, relevance=False)()
    difference = theirs - inference.ours(*inputs, heatmaps=False)()
    print(f"moozy 0.1.1 on our model.pt differs by at most {np.abs(difference).max():.1e}")


def main() -> None:
    """Run the parts that the command line names, or all of them."""
    parts = {part.__name__: part for part in (agreement, stage1, stage2, small_cases, memory)}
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
