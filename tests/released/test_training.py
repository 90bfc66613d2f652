"""The release's models, task folders and stopped runs."""

import json

import pytest
from released.facts import assert_holds, metrics_of, outputs_of

from napari_moozy import analyze_case

RUNS = ["stage1", "stage2", "care", "care-rna", "care-protein", "care-finetune"]


def outputs_under(model, study):
    slides = [study / "features/p0-a.h5", study / "features/p0-b.h5"]
    return outputs_of(analyze_case(slides, model, device="cpu"))


@pytest.mark.parametrize("name", ["stage1", "stage2", "care-finetune"])
def test_a_model_gives_what_it_gave(study, expected, name):
    outputs = outputs_under(study / f"models/{name}.pt", study)
    assert_holds(outputs, expected["models"][name], 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_ends_as_the_release_ended_it(trainer, study, expected, name):
    run, released = study / "runs" / name, expected["runs"][name]
    data = ["--features", study / "features", "--tasks", study / "tasks"]
    if name in ("care-rna", "care-protein"):
        data += ["--expression", study / "expression.csv"]

    def status():
        return json.loads(trainer("status", run, "--json").out)

    assert_holds(status(), {"state": "stopped", "step": 2, "total_steps": 4})
    done = trainer("run", run / "config.toml", "-o", run, *data, "--set", "runtime.device=cpu")
    assert done.status == 0, done.err
    assert_holds(status(), {"state": "finished", "step": 4, "resumed_from": 2})
    assert_holds(metrics_of(run), released["metrics"], 1e-3)
    assert_holds(outputs_under(run, study), released["outputs"], 1e-3)


def test_a_stage_1_model_and_the_tasks_start_a_new_run(trainer, study, expected, tmp_path):
    done = trainer(
        *("run", "stage2-tiny", "-o", tmp_path / "run", "--init", study / "models/stage1.pt"),
        *("--features", study / "features", "--tasks", study / "tasks"),
        *("--set", "train.steps=2", "--set", "runtime.device=cpu"),
    )
    assert done.status == 0, done.err
    assert_holds(metrics_of(tmp_path / "run"), expected["stage2 from stage1"], 1e-3)
