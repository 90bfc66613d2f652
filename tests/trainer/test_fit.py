"""``moozy-train fit`` and ``test``, the best model, and the recipes for small cohorts."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from cohorts import write_slide_features
from sklearn.metrics import mean_absolute_error, roc_auc_score
from sksurv.metrics import concordance_index_censored
from support import folder_bytes, random_features, write_trident
from tensorboardX.proto.event_pb2 import Event

from moozy_trainer.engine.update import Updater
from moozy_trainer.fit import features, running
from moozy_trainer.testing import report
from napari_moozy import analyze_case
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.samples.synthetic import SyntheticSlide, write_slide
from napari_moozy.store.training_run.folder import RunFolder

pytestmark = pytest.mark.slow
PATIENTS = 80


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(running, "RESAMPLES", 100)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Odd patients have a lesion, are older and die sooner. Every slide is called HE."""
    root, rows = tmp_path_factory.mktemp("fit"), ["patient,slide,lesion,age,days,dead,coin"]
    for number in range(PATIENTS):
        has = number % 2
        write_slide_features(root / f"slides/P{number}/HE.h5", has, number, 10 + number % 9)
        labels = f"{50 + 20 * has + number % 7}.5,{900 - 600 * has + number},{int(number % 5 > 0)}"
        rows.append(f"P{number},P{number}/HE,{('no', 'yes')[has]},{labels},{number // 2 % 2}")
    (root / "table.csv").write_text("\n".join(rows))
    return root


@pytest.fixture
def fit(trainer, study, tmp_path):
    def run(*options, root=study, output="run"):
        where = "--slides", root / "slides", "-o", tmp_path / output
        return trainer("fit", root / "table.csv", *where, "--set=train.epochs=8", *options)

    return run


def test_every_score_is_of_unseen_patients_and_of_the_exported_model(fit, trainer, study, tmp_path):
    done = fit("--label=lesion", "--label=age", "--survival=days,dead", "--json")
    assert done.status == 0, done.err
    run, scores = tmp_path / "run", json.loads(done.out)["tasks"]
    tables = dict(list(pd.read_csv(run / "test-predictions.csv").groupby("task")))
    lesion, age, survival = tables["lesion"], tables["age"], tables["survival"]
    assert scores["lesion"]["tested"] == len(lesion) == PATIENTS // 5
    assert scores["lesion"]["auc"] == roc_auc_score(lesion.label == "yes", lesion["p:yes"]) > 0.9
    assert scores["age"]["mae"] == pytest.approx(
        mean_absolute_error(age.label.astype(float), age.value)
    )
    assert scores["age"]["mae"] < 6  # The mean age would be out by 10.
    expected = concordance_index_censored(survival.event > 0, survival.time, survival.risk)[0]
    assert scores["survival"]["c_index"] == pytest.approx(expected)
    split = json.loads((run / "split.json").read_text())
    trained = {name.partition(":")[0] for name in split["training"] + split["validation"]}
    assert trained | set(lesion.case_id) == {f"P{number}" for number in range(PATIENTS)}
    assert not trained & set(lesion.case_id)
    result = analyze_case(study / f"slides/{age.case_id.iloc[0]}/HE.h5", run, evidence="age")
    assert result.predictions[0].value == pytest.approx(age.value.iloc[0])
    assert np.ptp(result.slides[0].maps["evidence:age"]) > 0
    assert json.loads(trainer("test", run, "--json", "--resamples=100").out)["tasks"] == scores
    assert "TOO FEW" in (run / "test-report.html").read_text()


def test_the_best_model_is_kept_offered_and_plotted(fit, trainer, study, tmp_path):
    """The coin cannot be learned, so the run must overfit."""
    settings = "train.epochs=30", "train.best_by=coin:auc", "runtime.keep_checkpoints=99"
    done = fit("--label=coin", *(f"--set={setting}" for setting in settings))
    run = RunFolder(tmp_path / "run")
    rated = [(row["validation"], row["step"]) for row in run.metrics() if "validation" in row]
    _, step = min(rated, key=lambda it: (-it[0]["tasks"]["coin"]["auc"], it[0]["loss"]))
    status = json.loads(trainer("status", run.path, "--json").out)
    assert (status["best_step"], status["overfitted"]) == (step, True)
    assert "OVERFITTED" in done.out
    assert f"--model {run.best_model}" in done.out
    assert status["ranks"][0]["samples_per_second"] > 0
    slide = study / "slides/P0/HE.h5"
    models = run.path, run.best_model, run.path / f"checkpoints/step-{step:08}.pt"
    np.testing.assert_array_equal(*(analyze_case(slide, it).embedding for it in models[:2]))
    np.testing.assert_array_equal(*(analyze_case(slide, it).embedding for it in models[1:]))

    (events,) = (path.read_bytes() for path in run.path.glob("tensorboard/*"))
    losses = {}
    while events:  # A record is its length, a checksum, the event and a checksum.
        size = int.from_bytes(events[:8], "little")
        event, events = Event.FromString(events[12 : 12 + size]), events[16 + size :]
        for value in event.summary.value:
            if value.tag == "training/loss":
                losses[event.step] = value.simple_value
    assert losses == pytest.approx({row["step"]: row["loss"] for row in run.metrics()})


def test_the_small_recipe_does_not_collapse_even_on_features_far_from_zero(trainer, tmp_path):
    rows = ["case_id,slide,kind"]
    for number in range(100):
        values = random_features(9, 24, number) + random_features(1, 24, 999 + number)
        values[:, 0] += 4 * (number % 2)
        write_trident(tmp_path / f"slides/s{number}.h5", 50 + values / 20, encoder="toy")
        rows.append(f"p{number},s{number},{number % 2}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    found = {}
    for recipe in ("stage2-small", "demo-stage2"):
        where = "--slides", tmp_path / "slides", "-o", tmp_path / recipe
        trainer("fit", tmp_path / "t.csv", *where, "--recipe", recipe, "--set=train.epochs=8")
        found[recipe] = RunFolder(tmp_path / recipe).metrics()[-1]["validation"]
    assert found["stage2-small"]["tasks"]["kind"]["auc"] > 0.9
    assert found["stage2-small"]["effective_rank"] > 8  # of at most 11, among 12 patients
    assert found["stage2-small"]["loss"] < 0.5 < found["demo-stage2"]["loss"]


@pytest.mark.parametrize("place", ["pretraining", "training", "test"])
def test_it_resumes_at_any_point_to_the_same_model(fit, trainer, tmp_path, monkeypatch, place):
    options = "--label=lesion", "--pretrain", "--set=train.epochs=2", "--set=encoder.d_model=32"
    update = Updater.update

    def failing(self, step, *rest):
        if step == 5 and (self.recipe.stage == "stage1") == (place == "pretraining"):
            raise OSError("The node went down")
        return update(self, step, *rest)

    with monkeypatch.context() as patch:
        if place == "test":
            patch.setattr(report.RunTest, "write", lambda *_: open("/"))  # noqa: PTH123, SIM115
        else:
            patch.setattr(Updater, "update", failing)
        with pytest.raises(OSError, match=r"went down|directory"):
            fit(*options)
    assert "label was lesion, now lesion and coin" in fit(*options, "--label=coin").err
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert trainer("run", moved / "fit.json", "-o", moved).status == 0
    moved.rename(tmp_path / "run")
    assert fit(*options, output="whole").status == 0
    resumed, whole = (read_tensors(tmp_path / it / "model.pt") for it in ("run", "whole"))
    torch.testing.assert_close(resumed["task_heads"], whole["task_heads"], atol=0, rtol=0)
    tested = pd.read_csv(tmp_path / "run/test-predictions.csv").case_id
    pretrained = (tmp_path / "run/pretraining/split.json").read_text()
    assert [name for name in tested if f"/{name}/" in pretrained] == []


@pytest.fixture
def scans(tmp_path):
    rows = ["case_id,kind"]
    (tmp_path / "slides").mkdir()
    for number in range(10):
        slide = SyntheticSlide(896, 896, seed=number, lesion_share=0.5 * (number % 2))
        write_slide(slide, tmp_path / f"slides/P{number}-A.tif")
        rows.append(f"P{number},{number % 2}")
    (tmp_path / "table.csv").write_text("\n".join(rows))
    return {"root": tmp_path}


def test_a_bad_slide_costs_its_case_and_a_stop_loses_no_features(
    fit, trainer, scans, tmp_path, monkeypatch
):
    (tmp_path / "slides/P3-B.tif").write_bytes(b"II*\0 and no more")
    options, run = ("--patch-encoder=demo", "--min-class-count=3"), RunFolder(tmp_path / "run")
    extract = features.extract_slides

    def stopping(*arguments):
        for done, outcome in enumerate(extract(*arguments)):
            if done == 3:
                run.request_stop()
            yield outcome

    with monkeypatch.context() as patch:
        patch.setattr(features, "extract_slides", stopping)
        patch.setattr(running, "_STATUS_EVERY_S", 0)
        assert (fit(*options, **scans).status, run.status().state) == (130, "stopped")
    kept = {path: path.stat().st_mtime_ns for path in run.path.glob("features/*/*.h5")}
    assert len(kept) == 4
    done = fit(*options, **scans)
    assert (done.status, run.report.exists()) == (1, True)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert [*pd.read_csv(run.path / "left-out.csv").case_id] == ["P3"]
    assert len(list(run.path.glob("features/*/*.h5"))) == 9
    assert "were left out: P3" in trainer("test", run.path, "--json", "--resamples=100").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label=grade"], "has no column grade"),
        (["--min-class-count=6", "--label=kind"], "no two classes of 6"),
        (["--recipe=stage1-small"], "learns no labels"),
        (["--set=train.best_by=c_index"], "No validation will give c_index"),
        (["--set=train.epoch=3"], "Did you mean train.epochs"),
        (["--set=data.fold=2"], "has no fold 2"),
        (["--init=nowhere"], "nowhere does not exist"),
        (["--mpp=P77=0.5"], "P77"),
        (["--magnification=40"], "None of the 10 files"),
        (["--set=train.batch=9"], "too few for a batch of 9"),
        (["--processes=9"], "cannot feed 9"),
        (["--test-share=0.1"], "there can be no score"),
        (["--nodes=2"], "Add --slurm"),
    ],
)
def test_a_mistake_is_refused_before_any_extraction(fit, scans, tmp_path, options, message):
    done = fit("--patch-encoder=demo", "--min-class-count=3", *options, **scans)
    assert (done.status, message in done.err) == (2, True), done.err
    assert not (tmp_path / "run/features").exists()


def test_patients_whose_labels_trained_the_starting_model_are_not_scored(fit, tmp_path):
    assert fit("--label=lesion", "--set=train.epochs=1", output="first").status == 0
    first = set(pd.read_csv(tmp_path / "first/test-predictions.csv").case_id)
    before = folder_bytes(tmp_path / "first")
    done = fit("--label=lesion", "--init", tmp_path / "first", "--set=seed=1", "--test-share=0.6")
    assert "are not scored, as the model was trained on their labels" in done.err
    assert set(pd.read_csv(tmp_path / "run/test-predictions.csv").case_id) < first
    assert folder_bytes(tmp_path / "first") == before


def test_two_ranks_pretrain_without_any_slide_of_a_test_patient(study, tmp_path):
    """Each of the first patients has a second slide, with no label and no side."""
    rows = ["patient,slide,lesion,split"]
    for number in range(20):
        rows.append(f"P{number},P{number}/HE,{number % 2},{'test' if number < 6 else 'train'}")
    rows += (f"P{number},P{50 + number}/HE,," for number in range(7))
    (tmp_path / "t.csv").write_text("\n".join(rows))
    torchrun = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    fit = "fit", tmp_path / "t.csv", "--slides", study / "slides", "-o", tmp_path / "run"
    options = "--slide-label=lesion", "--min-class-count=3", "--pretrain", "--set=train.batch=4"
    command = [*torchrun, "--local-addr=127.0.0.1", "-m", "moozy_trainer", *fit, *options]
    subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True)
    split = json.loads((tmp_path / "run/pretraining/split.json").read_text())
    seen = {Path(file).parent.name for file in split["training"] + split["validation"]}
    assert seen == {f"P{number}" for number in (*range(6, 20), 56)}
    assert "on 6 held out" in (tmp_path / "run/test-summary.txt").read_text()


def test_a_label_that_follows_the_site_is_flagged_unless_whole_sites_are_tested(
    trainer, study, tmp_path
):
    table = pd.read_csv(study / "table.csv").assign(centre=np.arange(PATIENTS) % 8)
    options = "--slides", study / "slides", "--label=lesion", "--set=train.epochs=1"
    table.to_csv(tmp_path / "t.csv", index=False)
    trainer("fit", tmp_path / "t.csv", "-o", tmp_path / "run", *options)
    assert "recognising the site" in (tmp_path / "run/test-report.html").read_text()
    table.assign(split=np.where(table.centre < 2, "test", "train")).to_csv(tmp_path / "t.csv")
    done = trainer("fit", tmp_path / "t.csv", "-o", tmp_path / "other", *options, "--dry-run")
    assert ("test (20)" in done.out, "recognising" in done.out) == (True, False)
    assert not (tmp_path / "other").exists()


def test_test_says_why_a_run_cannot_be_tested(trainer, command, tmp_path):
    for stage, message in (("stage1", "learned no labels"), ("stage2", "mark no test patient")):
        trainer(*command(stage, tmp_path / stage, steps=1))
        assert message in trainer("test", tmp_path / stage).err


def test_a_slurm_job_does_every_step(fit, study, tmp_path, monkeypatch):
    """A stand-in for sbatch takes the job, which is then run as Slurm would run its one task."""
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho Submitted batch job 7\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    done = fit("--label=lesion", "--slurm", "--gpus-per-node=0")
    assert "queued as Slurm job 7" in done.out, done.err
    places = {"JOB_ID": 7, "NTASKS": 1, "JOB_NUM_NODES": 1, "JOB_NODELIST": "localhost"}
    for name, value in (places | dict.fromkeys(("NODEID", "PROCID", "LOCALID"), 0)).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    task = [sys.executable, "-m", "submitit.core._submit", tmp_path / "run/slurm"]
    subprocess.run(task, check=True)
    assert RunFolder(tmp_path / "run").recorded_status().state == "finished"
    assert "lesion: AUC" in (tmp_path / "run/test-summary.txt").read_text()

    shutil.rmtree(tmp_path / "run")
    fit("--label=lesion", "--slurm", "--sbatch=gpus-per-task=1")
    assert "gpus-per-node" not in next(tmp_path.glob("run/slurm/*.sh")).read_text()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert subprocess.run(task, capture_output=True).returncode
    assert "given GPUs" in RunFolder(tmp_path / "run").recorded_status().message
    assert not (tmp_path / "run/tasks").exists()
