"""Whole runs, through the command."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import torch
from cohorts import write_cohort, write_slide_features
from support import SMALL, folder_bytes, random_features, write_checkpoint, write_trident

from moozy_trainer.engine import update
from moozy_trainer.moozy.stage1_data import Stage1Data
from moozy_trainer.rank import train_rank
from moozy_trainer.recipe_files import bundled_recipes
from napari_moozy import analyze_case, load_case
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.models.moozy.checkpoint import read_checkpoint
from napari_moozy.store.training_run.folder import RunFolder

STAGES = pytest.mark.parametrize("stage", ["stage1", "stage2"])
TRAINER = [sys.executable, "-m", "moozy_trainer"]
# As sitecustomize.py, this reaches every rank. It holds the run between two checkpoints.
HOLD_AT_UPDATE_8 = """
import pathlib, threading
from napari_moozy.store.training_run.folder import RunFolder

add_metrics = RunFolder.add_metrics

def add_and_hold(run, row):
    add_metrics(run, row)
    if row["step"] == 8:
        pathlib.Path(__file__).with_name("held").touch()
        threading.Event().wait()

RunFolder.add_metrics = add_and_hold
"""


def weights(folder):
    return read_tensors(max(folder.glob("checkpoints/*.pt")))["stage"]


def losses(folder):
    return [(row["step"], row["loss"]) for row in RunFolder(folder).metrics()]


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@STAGES
def test_the_division_of_a_batch_changes_nothing(trainer, command, tmp_path, stage):
    """With dropout on, and with ranks that hold different tasks and numbers of samples."""
    divisions = {
        "whole": ["runtime.micro_batch=5"],
        "pieces": [
            "runtime.micro_batch=2",
            "runtime.activation_checkpointing=true",
            "runtime.packed_patches=70",
        ],
        "loaders": ["runtime.micro_batch=1", "runtime.workers=1", "runtime.packed_patches=0"],
    }
    for name, settings in divisions.items():
        assert trainer(*command(stage, tmp_path / name, "train.batch=5", *settings)).status == 0
    ranks = command(stage, tmp_path / "ranks", "train.batch=5", "runtime.micro_batch=2")
    subprocess.run([*TRAINER, *ranks, "--processes", "2"], check=True)
    for name in ("pieces", "loaders", "ranks"):
        torch.testing.assert_close(
            weights(tmp_path / name), weights(tmp_path / "whole"), atol=1e-5, rtol=0
        )
        last, expected = (RunFolder(tmp_path / run).metrics()[-1] for run in (name, "whole"))
        assert last["validation"]["loss"] == pytest.approx(expected["validation"]["loss"], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("stage", "processes"), [("stage1", 1), ("stage2", 1), ("stage2", 2)])
def test_a_killed_run_ends_as_an_unbroken_one(trainer, command, tmp_path, stage, processes):
    def arguments(name):
        loaders = f"runtime.workers={int(stage == 'stage1')}"
        return command(stage, tmp_path / name, "runtime.save_every=3", loaders, steps=12)

    (tmp_path / "sitecustomize.py").write_text(HOLD_AT_UPDATE_8)
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    killed = [*TRAINER, *arguments("killed"), f"--processes={processes}"]
    with subprocess.Popen(killed, env=os.environ | {"PYTHONPATH": paths}) as process:
        try:
            wait_until(lambda: (tmp_path / "held").exists() or process.poll() is not None)
            assert process.poll() is None
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    assert bool(children) == (stage == "stage1" or processes > 1)
    wait_until(lambda: all(map(has_ended, children)))
    assert trainer(*arguments("killed")).status == trainer(*arguments("whole")).status == 0
    status = json.loads(trainer("status", tmp_path / "killed", "--json").out)
    assert (status["state"], status["step"]) == ("finished", 12)
    assert status["resumed_from"] == 6
    tolerance = 0 if processes == 1 else 1e-5
    for read in (weights, losses):
        torch.testing.assert_close(
            read(tmp_path / "killed"), read(tmp_path / "whole"), atol=tolerance, rtol=0
        )


@pytest.mark.slow
@STAGES
def test_a_stop_in_mid_update_loses_nothing(trainer, command, tmp_path, monkeypatch, stage):
    def arguments(name):
        return command(stage, tmp_path / name, "runtime.micro_batch=1")

    assert trainer(*arguments("whole")).status == 0
    original = update.Updater.update

    def stopping(self, step, *rest):
        if step == 3:
            assert "asked to stop" in trainer("stop", tmp_path / "stopped").out
        return original(self, step, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(update.Updater, "update", stopping)
        assert "stopped, at update 3 of 6" in trainer(*arguments("stopped")).out
    assert trainer("run", tmp_path / "stopped/config.toml", "-o", tmp_path / "stopped").status == 0
    torch.testing.assert_close(
        weights(tmp_path / "stopped"), weights(tmp_path / "whole"), atol=0, rtol=0
    )


@pytest.mark.slow
def test_a_preempted_job_saves_and_scores_when_it_comes_back(
    trainer, command, tmp_path, monkeypatch
):
    """The signal comes during the last validation, in bfloat16, and the data then moves."""
    root, run = write_cohort(tmp_path / "here"), tmp_path / "run"
    settings = ("runtime.validate_every=6", "train.precision=bf16")
    assert trainer(*command("stage1", run, *settings, root=root)).status == 0
    expected = RunFolder(run).metrics()[-1]["validation"]
    for path in (run / "model.pt", max(run.glob("checkpoints/*"))):
        path.unlink()
    load = Stage1Data.load_validation
    with monkeypatch.context() as patch:
        patch.setattr(
            Stage1Data,
            "load_validation",
            lambda *given: signal.raise_signal(signal.SIGUSR2) or load(*given),
        )
        status = train_rank(run, job="7")
    assert (status.state, status.step, (run / "model.pt").exists()) == ("queued", 6, False)

    monkeypatch.setattr("napari_moozy.store.training_run.folder._slurm", lambda *_: "7")
    moved = command("stage1", run, *settings, root=root.rename(tmp_path / "there"))
    assert "queued as Slurm job 7" in trainer(*moved).err
    monkeypatch.setattr("napari_moozy.store.training_run.folder._slurm", lambda *_: "")
    assert trainer(*moved).status == 0
    assert RunFolder(run).metrics()[-1]["validation"] == expected


@pytest.mark.slow
def test_a_run_resumes_after_its_data_has_moved_and_its_init_is_gone(trainer, command, tmp_path):
    root, first, run = write_cohort(tmp_path / "here"), tmp_path / "first", tmp_path / "run"
    assert trainer(*command("stage1", first, root=root, steps=2)).status == 0
    assert trainer(*command("stage2", run, root=root), "--init", first).status == 0
    expected = weights(run)
    for path in (run / "model.pt", max(run.glob("checkpoints/*"))):
        path.unlink()
    shutil.rmtree(first)
    moved = root.rename(tmp_path / "there")

    assert "config.toml as the" in trainer(*command("stage2", run, root=moved), "--init", first).err
    data = ("--features", moved / "features", "--tasks", moved / "tasks")
    resume = ("run", run / "config.toml", "-o", run, *data, "--set=runtime.keep_checkpoints=9")
    assert trainer(*resume).status == 0
    assert RunFolder(run).status().resumed_from == 5
    torch.testing.assert_close(weights(run), expected, atol=0, rtol=0)

    # With no checkpoint it would start again, and then it does need its starting weights.
    shutil.rmtree(run / "checkpoints")
    assert "first does not exist" in trainer(*resume).err


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_a_missing_device_names_the_setting(command, tmp_path, processes):
    arguments = [*command("stage1", tmp_path, "runtime.device=cuda"), f"--processes={processes}"]
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*TRAINER, *arguments], env=no_gpu, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith("cpu. See --set runtime.device=VALUE.\n")


def test_recipes_and_the_table_of_stages_import_no_torch():
    script = "import sys, moozy_trainer.recipe_files; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(trainer, command, tmp_path):
    trainer(*command("stage1", tmp_path))
    expected, newest = weights(tmp_path), max(tmp_path.glob("checkpoints/*.pt"))
    assert len(list(tmp_path.glob("checkpoints/*"))) == 5
    contents = bytearray(newest.read_bytes())
    contents[len(contents) // 2 : len(contents) // 2 + 200] = bytes(range(200))
    newest.write_bytes(contents)
    assert "is damaged" in trainer(*command("stage1", tmp_path)).err
    torch.testing.assert_close(weights(tmp_path), expected, atol=0, rtol=0)


@pytest.mark.slow
def test_it_learns_and_its_model_predicts_and_explains(trainer, cli, command, tmp_path):
    root, first, second = write_cohort(tmp_path, 80), tmp_path / "first", tmp_path / "second"
    assert trainer(*command("stage1", first, root=root)).status == 0
    done = trainer(*command("stage2", second, root=root, steps=150), "--init", first)
    assert RunFolder(second).metrics()[-1]["validation"]["tasks"]["toy_lesion"]["auc"] > 0.9
    assert "toy_os: " in done.out
    assert (second / "model-best.pt").exists()

    unseen = [write_slide_features(tmp_path / f"new{n}.h5", n % 2, 900 + n) for n in range(8)]
    results = [analyze_case(path, second) for path in unseen]
    by_task = [{head.task: head for head in result.predictions} for result in results]
    assert [heads["toy_lesion"].probabilities["yes"] > 0.5 for heads in by_task] == [
        False,
        True,
    ] * 4
    risks = np.array([heads["toy_os"].risk for heads in by_task])
    assert risks[1::2].min() > risks[::2].max()

    run = cli(
        "analyze", *unseen[:2], "-o", tmp_path / "case", "--model", second, "--evidence", "toy_os"
    )
    assert "Predicted toy_block.v2 (new1): " in run.out
    case = load_case(tmp_path / "case")
    assert "new1.evidence-1" in case.pictures
    assert len(case.predictions) == 4
    assert np.isfinite(case.slides[1].maps["evidence:toy_os"]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        ("case.pooling=mean", "heads.kind=linear"),
        ("train.precision=bf16", "loss.weighting=per_case", "tokens.cap=9"),
    ],
)
def test_ablations_give_models_that_can_be_tuned_further(
    trainer, command, cohort, tmp_path, settings
):
    assert trainer(*command("stage2", tmp_path / "a", *settings)).status == 0
    still = ("train.base_lr=1e-12", "train.min_lr=0")
    assert (
        trainer(
            *command("stage2", tmp_path / "b", *settings, *still), "--init", tmp_path / "a"
        ).status
        == 0
    )
    first, tuned = (analyze_case(cohort / "features/p0-a.h5", tmp_path / name) for name in "ab")
    assert [head.risk for head in tuned.predictions] == pytest.approx(
        [head.risk for head in first.predictions]
    )


@pytest.mark.slow
def test_finetuning_takes_the_published_architecture(trainer, cohort, tmp_path, monkeypatch):
    for path in cohort.glob("features/*"):
        write_trident(tmp_path / "f" / path.name, random_features(9))
    monkeypatch.setattr("napari_moozy.pipeline.downloads.checkpoint", lambda progress: SMALL)
    data = ("--features", tmp_path / "f", "--tasks", cohort / "tasks", "-o", tmp_path / "run")
    assert (
        trainer(
            "run", "finetune", *data, "--set", "train.steps=2", "--set", "runtime.workers=0"
        ).status
        == 0
    )
    tuned, start = (read_checkpoint(path) for path in (tmp_path / "run/model.pt", SMALL))
    for ours, theirs in (
        (tuned.slide_encoder, start.slide_encoder),
        (tuned.case_pooling, start.case_pooling),
    ):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-3, rtol=0)


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(trainer, command, tmp_path):
    run = trainer(*command("stage2", tmp_path, "train.base_lr=1e14", "train.clip=1e9"))
    assert run.status == 2
    assert "not finite" in run.err
    assert RunFolder(tmp_path).status().state == "failed"
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())
    assert not (tmp_path / "model.pt").exists()


@pytest.mark.slow
def test_resuming_with_other_settings_or_data_is_refused(trainer, command, tmp_path):
    root, run = write_cohort(tmp_path), tmp_path / "run"
    assert trainer(*command("stage2", run, root=root)).status == 0
    assert trainer(*command("stage2", run, "runtime.micro_batch=2", root=root)).status == 0
    before = folder_bytes(run)
    assert "seed was 42, now 1" in trainer(*command("stage2", run, "seed=1", root=root)).err
    assert "stage was stage2" in trainer(*command("stage1", run, root=root)).err
    assert "holds other files" in trainer(*command("stage2", root, root=root)).err
    task = root / "tasks/toy/lesion/task.csv"
    task.write_text(task.read_text().replace("p1-a.svs,no", "p1-a.svs,yes"))
    assert "labels have changed" in trainer(*command("stage2", run, root=root)).err
    assert folder_bytes(run) == before


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--set", "train.epoch=3"], "Did you mean train.epochs"),
        (["--set", "batch=3"], "Did you mean train.batch"),
        (["--set", "train.batch=0"], "train.batch: .*greater than 0"),
        (["--set", "train.batch=999"], "too few for a batch of 999"),
        (["--set", "encoder.n_heads=5"], "multiple of n_heads"),
        (["--set", "oops"], "not KEY=VALUE"),
        (["--processes", "5"], "cannot feed 5 processes"),
        (["--init", "nowhere"], "nowhere does not exist"),
        (["--init", SMALL], "features from toy, but the model needs those of lunit"),
        (["--init", "wide.pt"], "takes features of width 20"),
        (["--init", "wide.pt", "--set", "encoder.n_layers=5"], "has encoder.n_layers=2"),
        (["--features", "other"], "Train on features from one patch encoder"),
        (["--features", "nan"], r"x\.h5 has NaN"),
        (["--features", "nowhere"], "nowhere is not a folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    trainer, command, tmp_path, monkeypatch, extra, message
):
    monkeypatch.chdir(tmp_path)
    write_checkpoint(tmp_path / "wide.pt", 20, "toy")
    write_trident(tmp_path / "other/x.h5", random_features(3, 12), encoder="uni")
    write_trident(tmp_path / "nan/x.h5", np.full((3, 12), np.nan), encoder="toy")
    run = trainer(*command("stage2", "run"), *extra)
    assert run.status == 2
    assert re.search(message, run.err.splitlines()[-1])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", bundled_recipes())
def test_a_printed_recipe_is_a_recipe(trainer, tmp_path, name):
    (tmp_path / "r.toml").write_text(printed := trainer("recipes", name).out)
    assert trainer("recipes", tmp_path / "r.toml").out == printed
    assert name in json.loads(trainer("recipes", "--json").out)


def test_a_dry_run_prints_the_job_and_queues_nothing(trainer, command, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    submit = ["submit", *command("stage1", tmp_path / "run")[1:], "--nodes=2", "--gpus-per-node=2"]
    script = trainer(*submit, "--sbatch", "partition=gpu", "--dry-run").out
    for line in ("nodes=2", "ntasks-per-node=2", "partition=gpu", "signal=USR2@120", "requeue"):
        assert f"#SBATCH --{line}\n" in script
    assert "no sbatch" in trainer(*submit).err
    assert not (tmp_path / "run").exists()
