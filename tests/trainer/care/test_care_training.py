import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import SMALL

from moozy_trainer.care.alignment import info_nce
from moozy_trainer.care.config import CareEncoderSettings, FeatureAugment, Molecular, SubSlides
from moozy_trainer.care.profiles import profiles_of
from moozy_trainer.care.sub_slides import augmented, irregular_crop, sub_slides
from moozy_trainer.engine import update
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.plan import make_plan
from moozy_trainer.recipe_files import read_recipe
from napari_moozy import analyze_case, load_model
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.models.device import Compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import no_progress
from napari_moozy.store.training_run.folder import RunFolder
from napari_moozy.tables.expression import Expression

NARROW = "encoder.window=3"  # so that these small slides have several windows


@pytest.fixture(scope="module")
def expression(cohort):
    """The first gene follows the lesion. One patient has no slide."""
    values = np.random.default_rng(0).integers(1, 50, (17, 14))
    values[::2, 0] += 500
    rows = [
        ["patient", *(f"G{n}" for n in range(14))],
        *([f"p{n}", *row] for n, row in enumerate(values)),
    ]
    (path := cohort / "expression.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in rows)
    )
    return path


@pytest.fixture
def care(command, expression):
    def arguments(stage, output, *settings, steps=4):
        table = ["--expression", str(expression)] * (stage in ("care-rna", "care-protein"))
        return [*command(stage, output, NARROW, *settings, steps=steps), *table]

    return arguments


def weights(folder):
    return read_tensors(max(folder.glob("checkpoints/*.pt")))["stage"]


def plan_of(name, tmp_path, cohort, **settings):
    given = {"data.features": [str(cohort / "features")], "encoder.window": 3}
    recipe = read_recipe(
        name, given | {key.replace("__", "."): value for key, value in settings.items()}
    )
    return make_plan(recipe, (), 1, print, no_progress, RunFolder(tmp_path))


@pytest.mark.slow
def test_the_stages_follow_one_another_into_the_product(trainer, care, cohort, tmp_path):
    start = []
    for stage in ("care", "care-rna", "care-protein", "care-finetune"):
        done = trainer(*care(stage, tmp_path / stage), *start)
        assert done.status == 0, done.err
        assert ("lack of a slide: p16" in done.err) == (stage in ("care-rna", "care-protein"))
        start = ["--init", tmp_path / stage]
    slides = sorted(cohort.glob("features/p0-*.h5"))
    result = analyze_case(slides, tmp_path / stage, evidence="toy_lesion=yes")
    assert {head.task for head in result.predictions} == {"toy_lesion", "toy_os", "toy_block.v2"}
    # Under a linear head, the evidence adds up to the log-odds, less the bias.
    stored, chances = read_tensors(tmp_path / stage / "model.pt"), result.predictions
    head = [task["name"] for task in stored["task_heads_config"]["tasks"]].index("toy_lesion")
    no, yes = stored["task_heads"][f"heads.{head}.layers.0.bias"].tolist()
    chance = next(entry.probabilities["yes"] for entry in chances if entry.task == "toy_lesion")
    evidence = sum(slide.maps["evidence:toy_lesion=yes"].sum() for slide in result.slides)
    assert evidence + yes - no == pytest.approx(np.log(chance / (1 - chance)), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["care", "care-rna"])
def test_division_and_stopping_change_nothing(trainer, care, tmp_path, monkeypatch, stage):
    def arguments(name, *settings):
        return care(stage, tmp_path / name, "train.batch=5", *settings)

    assert trainer(*arguments("whole", "runtime.micro_batch=5")).status == 0
    ranks = [*arguments("ranks", "runtime.micro_batch=2"), "--processes=2"]
    subprocess.run([sys.executable, "-m", "moozy_trainer", *ranks], check=True)
    original, pieces = (
        update.Updater.update,
        ("runtime.micro_batch=2", "runtime.activation_checkpointing=true"),
    )

    def stopping(self, step, *rest):
        if step == 2:
            RunFolder(tmp_path / "pieces").request_stop()
        return original(self, step, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(update.Updater, "update", stopping)
        assert "stopped, at update 2" in trainer(*arguments("pieces", *pieces)).out
    assert trainer(*arguments("pieces", *pieces)).status == 0
    for name in ("pieces", "ranks"):
        torch.testing.assert_close(
            weights(tmp_path / name), weights(tmp_path / "whole"), atol=2e-4, rtol=0
        )
        ours, whole = (
            [row["loss"] for row in RunFolder(tmp_path / run).metrics()] for run in (name, "whole")
        )
        assert ours == pytest.approx(whole, abs=1e-4)


def test_alignment_in_pieces_has_the_gradient_of_the_plain_loss(tmp_path, cohort, expression):
    plan = plan_of("care-protein-tiny", tmp_path, cohort, data__expression=str(expression))
    stage, pairs = plan.new_stage(), [plan.data.load(index, 0, index) for index in range(5)]
    trained = [tensor for tensor in stage.parameters() if tensor.requires_grad]
    samples = stage.begin_update(3, range(5), pairs, Ranks(0, 1, Compute("cpu", "fp32")))
    ours = stage(samples[:2]) + stage(samples[2:])
    embeddings, structuring = stage.embed(pairs, stage._seed)
    logits = stage.log_scale.exp() * embeddings[:, 0] @ embeddings[:, 1].T
    expected = (
        -(logits.log_softmax(0) + logits.log_softmax(1)).diag().mean() / 2
        + 0.1 * structuring.mean()
    )
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, trained) for loss in (ours, expected)), atol=1e-4, rtol=1e-3
    )


def test_two_samples_of_a_patient_stay_on_one_side(tmp_path, cohort):
    names = [path.stem for path in sorted(cohort.glob("features/*.h5"))]
    rows = "".join(f"{name},{number}\n" for number, name in enumerate(names))
    (table := tmp_path / "samples.csv").write_text(f"sample,G\n{rows}")
    given = {"data__expression": str(table), "data__tasks": [str(cohort / "tasks")]}
    data = plan_of("care-rna-tiny", tmp_path, cohort, data__validation_share=0.5, **given).data
    trained, held = ({name.split("-")[0] for name in side} for side in data.split().values())
    assert (len(trained | held), len(held) > 4, trained & held) == (16, True, set())


@pytest.mark.parametrize("name", ["care", "care-rna", "care-protein", "care-finetune"])
def test_the_papers_recipes_make_the_papers_encoder(name):
    assert read_recipe(name, {}).encoder == CareEncoderSettings(
        dropout=0.2 if name in ("care-rna", "care-protein") else 0.1
    )


def test_a_patient_is_not_their_own_negative():
    embeddings = torch.eye(3)[[0, 0, 1]][:, None].expand(-1, 2, -1)
    loss, found = info_nce(embeddings, torch.tensor([5, 5, 6]), torch.tensor(50.0))
    assert (loss.item(), found.item()) == pytest.approx((0, 1), abs=1e-6)


@pytest.mark.slow
def test_frozen_encoders_stay_and_then_move_at_their_own_rates(trainer, care, tmp_path):
    settings = (
        "train.epochs=3",
        "train.warmup_epochs=0",
        "train.weight_decay=[0,0]",
        "contrast.frozen_epochs=2",
    )
    assert trainer(*care("care-rna", tmp_path, *settings, steps=3)).status == 0
    first, second, third = (
        read_tensors(path)["stage"] for path in sorted(tmp_path.glob("checkpoints/*.pt"))
    )
    assert not torch.equal(first["slide_head.0.weight"], second["slide_head.0.weight"])
    # Adam's first step is as long as its rate, here a quarter of the way up from the last.
    for name, peak, last in (
        ("encoder.input_proj.weight", 5e-4, 1e-6),
        ("molecular.norm.bias", 1e-3, 1e-5),
    ):
        assert torch.equal(first[name], second[name])
        assert (third[name] - second[name]).abs().max() == pytest.approx(
            last + (peak - last) / 4, rel=0.01
        )


@pytest.mark.slow
def test_finetuning_balances_classes_and_ends_when_it_stops_improving(trainer, cohort, tmp_path):
    (tasks := tmp_path / "tasks/rare").mkdir(parents=True)
    rows = "".join(f"p{n},p{n}-a,{'yes' if n in (1, 4, 7, 10) else 'no'}\n" for n in range(16))
    (tasks / "task.csv").write_text(f"case_id,filename,label\n{rows}")
    (tasks / "config.yaml").write_text("task_type: classification")
    data = plan_of("care-finetune-tiny", tmp_path, cohort, data__tasks=[str(tasks)]).data
    assert np.mean([targets[0].column for targets in data.training_targets]) == 0.5

    settings = (
        f"--set={change}" for change in ("train.patience=2", "train.steps=200", "train.epochs=50")
    )
    arguments = (
        "run",
        "care-finetune-tiny",
        "-o",
        (run := tmp_path / "run"),
        "--features",
        cohort / "features",
        "--tasks",
        tasks,
        *settings,
    )
    for _ in range(2):
        assert trainer(*arguments).status == 0
        losses = [
            row["validation"]["loss"] for row in RunFolder(run).metrics() if "validation" in row
        ]
        assert np.argmin(losses) == len(losses) - 3
    status = json.loads(trainer("status", run, "--json").out)
    assert status["state"] == "finished"
    assert status["step"] == status["total_steps"] < 200
    torch.testing.assert_close(
        *(read_tensors(run / name)["care_encoder"] for name in ("model.pt", "model-best.pt"))
    )


def test_it_runs_on_real_conch_features(trainer, public_data, tmp_path, slide_path, cli):
    (tmp_path / "f").mkdir()
    (file := tmp_path / "f/mut.h5").symlink_to(public_data / "features/mut_19579_conch15.h5")
    assert (
        trainer(
            "run",
            "care-tiny",
            "-o",
            tmp_path / "r",
            "--features",
            file.parent,
            "--set=train.steps=3",
        ).status
        == 0
    )
    (slide,) = (result := analyze_case(file, tmp_path / "r")).slides
    assert not result.warnings
    assert len(slide.region) == 349
    assert 1 < slide.region.max() < 10
    refused = cli("analyze", slide_path, "-o", tmp_path / "c", "--model", tmp_path / "r")
    assert (refused.status, "conch_v15" in refused.err) == (2, True)
    assert load_model(tmp_path / "r").cutting(AnalysisOptions()).patch_size == 512


def test_a_recipe_and_its_inputs_must_fit(trainer, command, care, expression, tmp_path):
    for arguments, problem in (
        (command("care-rna", tmp_path), "Add --expression"),
        (
            [*command("care", tmp_path), "--expression", expression],
            "Only care-rna and care-protein",
        ),
        ([*care("care", tmp_path), "--init", SMALL], "no CARE model"),
        (care("care-rna", tmp_path, "train.batch=1"), "2 or more"),
    ):
        done = trainer(*arguments)
        assert (done.status, problem in done.err) == (2, True), done.err


@given(seed=st.integers(0, 999), most=st.integers(2, 90))
def test_sub_slides_divide_the_connected_tissue(seed, most):
    tissue = np.random.default_rng(seed).random((14, 20)) < 0.4
    cells, labels = (
        np.argwhere(tissue).astype(np.float32),
        ndimage.label(tissue, np.ones((3, 3)))[0][tissue],
    )
    pieces = list(sub_slides(cells, SubSlides(most_patches=most, least_patches=1)))
    assert sorted(np.concatenate(pieces)) == list(range(len(cells)))
    for rows in pieces:
        (label,) = set(labels[rows])
        assert len(rows) == (labels == label).sum() or most // 2 <= len(rows)
        assert len(rows) <= most


@given(seed=st.integers(0, 999))
def test_crops_are_compact_and_augmented_within_their_range(seed):
    random, cells = np.random.default_rng(seed), np.argwhere(np.ones((10, 10))).astype(np.float32)
    rows = irregular_crop(cells, 0.18, random)
    assert (len(rows), np.ptp(cells[rows], axis=0).max() <= 6) == (18, True)
    features = (random.normal(size=(30, 4)) * [1, 100, 0.01, 0]).astype(np.float32)
    change = np.abs(augmented(features, FeatureAugment(), random) - features).max(axis=0)
    assert change.any()
    assert (change <= 0.5 * np.ptp(features, axis=0)).all()


def test_profiles_use_the_training_side_and_the_most_abundant(tmp_path):
    values = np.expm1(np.array([[1, 5, np.nan], [3, 5, 9], [8, 2, 1]], np.float32))
    table, said = Expression(tmp_path, list("abc"), list("XYZ"), values), []
    rna = profiles_of(table, np.array([0, 1]), Molecular(kind="rna"), said.append)
    np.testing.assert_allclose(
        [profile.values for profile in rna], [[-1, 0], [1, 0], [6, 0]], atol=1e-5
    )
    assert "missing value: Z" in said[0]
    proteins = profiles_of(table, np.array([0, 1]), Molecular(kind="protein"), said.append)
    assert [profile.genes.tolist() for profile in proteins] == [[1, 0], [2, 1, 0], [0, 1, 2]]
