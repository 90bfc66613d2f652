from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import random_features, write_trident

from moozy_trainer.config import Augment, Masks
from moozy_trainer.data.augment import orientation
from moozy_trainer.engine import schedules
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.moozy.crops import Windows
from moozy_trainer.objectives.distillation.masks import block_mask
from moozy_trainer.plan import make_plan
from moozy_trainer.recipe_files import read_recipe
from napari_moozy.models.attention import DistanceBias
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.models.device import Compute
from napari_moozy.models.layers.dropout import NO_DROPOUT
from napari_moozy.records import no_progress
from napari_moozy.store.training_run.folder import RunFolder

CELLS = st.sets(st.tuples(st.integers(0, 19), st.integers(0, 19)), min_size=1, max_size=150)


def plan_for(features, **settings):
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    recipe = read_recipe("stage1-tiny", {"data.features": str(features), **overrides})
    return make_plan(recipe, (), 1, print, no_progress, RunFolder(Path("nowhere")))


def test_the_papers_run():
    first, second = (read_recipe(name, {}).train for name in ("stage1", "stage2"))
    timeline = schedules.Timeline.of(first, 73_278)
    assert (timeline.total_steps, timeline.steps_in(5), timeline.steps_in(30)) == (
        14_400,
        360,
        2160,
    )
    assert schedules.Timeline.of(second, 39_035).total_steps == 468
    assert list(map(schedules.peak_learning_rate, (first, second))) == [2e-3, 2e-4]


@given(CELLS, st.integers(1, 25), st.integers(0, 99))
def test_a_crop_has_enough_tissue_or_the_most_there_is(cells, side, seed):
    cells = np.array(sorted(cells))
    ends = np.maximum(cells.max(0) + 1, side) - side + 1
    most = max(
        ((cells >= at) & (cells < np.add(at, side))).all(1).sum() for at in np.ndindex(*ends)
    )
    for corner, inside in Windows(cells, side).draw(side, 3, 0.25, np.random.default_rng(seed)):
        assert len(inside) >= max(1, min(most, side**2 / 4))
        assert ((cells[inside] >= corner) & (cells[inside] < corner + side)).all()


@given(CELLS, st.floats(0, 1), st.integers(0, 99))
def test_a_mask_has_exactly_its_budget(cells, ratio, seed):
    masked = block_mask(np.array(sorted(cells)), 20, ratio, Masks(), np.random.default_rng(seed))
    assert masked.sum() == round(ratio * len(cells))


def test_masks_on_sparse_crops_are_still_blocks():
    cells = np.argwhere(np.add.outer(range(20), range(20)) < 14)
    lonely = []
    for seed in range(20):
        hidden = cells[block_mask(cells, 20, 0.3, Masks(), np.random.default_rng(seed))]
        lonely += list((np.abs(hidden[:, None] - hidden).sum(-1) == 1).sum(1) == 0)
    assert np.mean(lonely) < 0.08


def test_flips_and_turns_change_no_embedding(cohort):
    encoder = plan_for(cohort / "features").new_stage().student.encoder
    features, positions = torch.randn(1, 40, 12), 9 * torch.rand(1, 40, 2)
    turns = {orientation(Augment(), np.random.default_rng(seed)).tobytes() for seed in range(200)}
    matrices = {tuple(np.frombuffer(turn, np.float32).tolist()) for turn in turns}
    assert len(matrices) == 8
    for matrix in matrices:
        turned = encoder(features, positions @ torch.tensor(matrix).view(2, 2)).embedding
        torch.testing.assert_close(turned, encoder(features, positions).embedding)


def test_only_the_crops_rows_are_read_and_zero_rows_are_background(tmp_path, monkeypatch):
    values = random_features(4000, 8)
    values[::50] = 0
    for number in range(5):
        write_trident(tmp_path / f"{number}.h5", values)
    data, read, getitem = plan_for(tmp_path).data, [], h5py.Dataset.__getitem__

    def counting(dataset, key):
        rows = getitem(dataset, key)
        read.append(len(rows) * (dataset.name == "/features"))
        return rows

    write_trident(data.training[1].path, random_features(4000, 8))
    monkeypatch.setattr(h5py.Dataset, "__getitem__", counting)
    data.load(1, 0, 0)
    assert 0 < sum(read) <= 2 * 10**2 + 4 * 6**2
    assert all(crop.features.any(1).all() for crop in data.load(0, 0, 0).global_crops)


def test_a_patients_files_stay_on_one_side(tmp_path):
    for patient in range(10):
        for name in ("20x/{}-DX1.h5", "40x/{}-DX1.h5", "20x/{}-DX2.h5"):
            write_trident(tmp_path / name.format(f"TCGA-AA-000{patient}"), random_features(9, 8))
    data = plan_for(tmp_path, data__validation_share=0.2).data
    training, held = (
        {file.path.name[:12] for file in side} for side in (data.training, data.validation)
    )
    assert (len(training), len(held), len(data.validation)) == (8, 2, 6)


def test_an_update_equals_the_formulas_crop_by_crop(cohort):
    """Against the inference path, with every token projected and no packing."""
    plan = plan_for(
        cohort / "features", encoder__dropout=0, encoder__layer_drop=0, masks__share_of_crops=0
    )
    stage, ranks = plan.new_stage(), Ranks(0, 1, Compute("cpu", "fp32"))
    views = stage.begin_update(0, range(4), [plan.data.load(i, 0, i) for i in range(4)], ranks)

    def logits(network, crop):
        inputs = (torch.from_numpy(array)[None] for array in (crop.features, crop.positions))
        return network.head.logits(network.head.bottleneck(network.encoder(*inputs).embedding))[0]

    terms = [
        -(
            (logits(stage.teacher, seen) / 0.04).softmax(0)
            * (logits(stage.student, crop) / 0.1).log_softmax(0)
        ).sum()
        for sample in views
        for seen in sample.global_crops
        for crop in (*sample.global_crops, *sample.local_crops)
        if crop is not seen
    ]
    centre = torch.stack(
        [logits(stage.teacher, crop) for sample in views for crop in sample.global_crops]
    )
    assert stage(views).item() == pytest.approx(torch.stack(terms).mean().item(), rel=1e-4)
    stage.end_update(ranks)
    torch.testing.assert_close(stage.cls_centre, 0.1 * centre.mean(0))


def test_the_freeze_and_the_moving_average(trainer, command, tmp_path):
    settings = ("train.epochs=4", "projection.freeze_epochs=2", "runtime.save_every=1")
    assert trainer(*command("stage1", tmp_path, *settings, steps=4)).status == 0
    states = [read_tensors(path)["stage"] for path in sorted(tmp_path.glob("checkpoints/*"))]
    first, second, third, _ = (state["student.head.prototypes"] for state in states)
    assert torch.equal(first, second)
    assert not torch.equal(second, third)

    name, momentum = "encoder.blocks.0.fc1.weight", 0.95  # halfway from 0.9 to 1
    expected = (
        momentum * states[1][f"teacher.{name}"] + (1 - momentum) * states[2][f"student.{name}"]
    )
    torch.testing.assert_close(states[2][f"teacher.{name}"], expected)
    model = read_tensors(tmp_path / "model.pt")
    assert torch.equal(model["teacher_slide_encoder"][name[8:]], states[3][f"teacher.{name}"])
    assert model["meta"]["output_dim"] == 128


def test_the_patch_loss_and_its_centre_equal_the_formulas(cohort):
    """One crop at a time, with every token projected."""
    plan = plan_for(cohort / "features", encoder__dropout=0, encoder__layer_drop=0)
    stage, ranks = plan.new_stage(), Ranks(0, 1, Compute("cpu", "fp32"))
    torch.nn.init.normal_(stage.student.encoder.mask_token)
    views = stage.begin_update(0, range(4), [plan.data.load(i, 0, i) for i in range(4)], ranks)

    def logits(network, crop, masked):
        encoder = network.encoder
        patches = encoder.input_proj(torch.from_numpy(crop.features)).clone()
        patches[masked] = encoder.mask_token[0, 0]
        tokens = torch.cat([encoder.cls_token, encoder.register_tokens, patches[None]], 1)
        bias = DistanceBias(encoder.pos_bias.slopes[:, 0], torch.from_numpy(crop.positions)[None])
        for block in encoder.blocks:
            tokens = block(tokens, bias, NO_DROPOUT)
        return network.head.logits(network.head.bottleneck(encoder.norm(tokens[0, 5:])))

    crops = [crop for sample in views for crop in sample.global_crops]
    taught = [logits(stage.teacher, crop, []) for crop in crops]
    terms = [
        torch.nn.functional.cross_entropy(
            logits(stage.student, crop, crop.masked)[crop.masked] / 0.1,
            (teacher[crop.masked] / 0.04).softmax(1),
        )
        for crop, teacher in zip(crops, taught, strict=True)
        if crop.masked.any()
    ]
    stage(views)
    assert len(terms) == 4
    assert stage.end_update(ranks)["patch_loss"] == pytest.approx(sum(terms).item() / 4, rel=1e-4)
    torch.testing.assert_close(stage.patch_centre, 0.1 * torch.cat(taught).mean(0))
