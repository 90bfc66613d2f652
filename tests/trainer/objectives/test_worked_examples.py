"""The numbers that the authors' trainer gives, or the named alternative where we differ."""

import json

import numpy as np
import pytest
import torch
from support import DATA
from torch import tensor

from moozy_trainer.config import Masks
from moozy_trainer.data.tasks.folders import TaskTable
from moozy_trainer.data.tokens import after_dropout
from moozy_trainer.engine import schedules
from moozy_trainer.engine.optimiser import clip_each
from moozy_trainer.objectives.distillation import losses
from moozy_trainer.objectives.distillation.masks import block_mask, ratio_ladder
from moozy_trainer.objectives.supervised.loss import Weighting, label_losses
from moozy_trainer.objectives.supervised.targets import FittedTask, Target, fit_task
from napari_moozy.cohort.evaluation.scoring.metrics import survival_scores
from napari_moozy.models import head_losses
from napari_moozy.models.heads import Task, hidden_widths
from napari_moozy.models.tokens import choose_tokens
from napari_moozy.records import PatchFeatures, PatchGrid
from napari_moozy.tables.survival import Outcome

ENTRIES = json.loads((DATA / "losses.json").read_text())["entries"]
RANDOM = np.random.default_rng(0)


def cls_distillation(
    student_global, student_local, teacher_global, centre, student_temperature, teacher_temperature
):
    student = tensor(
        [wide + local for wide, local in zip(student_global, student_local, strict=True)]
    )
    teacher = losses.sharpened(tensor(teacher_global), tensor(centre), teacher_temperature)
    return {"loss": losses.cls_loss(student, teacher, student_temperature) / len(student)}


def masked_patch(
    student, teacher, masked, tissue, centre, student_temperature, teacher_temperature
):
    masked = tensor(masked)
    targets = losses.sharpened(tensor(teacher)[masked], tensor(centre), teacher_temperature)
    total = losses.patch_loss(
        tensor(student)[masked], targets, masked.sum(1).tolist(), student_temperature
    )
    return {"loss": total / max(1, masked.any(1).sum())}


def centre_update(teacher_cls, teacher_patch, tissue, centre_cls, centre_patch, momentum):
    of_tissue = tensor(teacher_patch)[tensor(tissue)].mean(0)
    return {
        "centre_cls": losses.moved_centre(
            tensor(centre_cls), tensor(teacher_cls).mean(0), momentum
        ),
        "centre_patch": losses.moved_centre(tensor(centre_patch), of_tissue, momentum),
    }


def stage2_lr(steps, peak_lr, min_lr, lr_warmup_steps, total_steps):
    return {
        "lr": [
            schedules.learning_rate(s, total_steps, lr_warmup_steps, peak_lr, min_lr) for s in steps
        ]
    }


def stage1_schedules(
    steps, weight_decay, momentum, teacher_temperature, temperature_warmup_steps, **rest
):
    return stage2_lr(steps, **rest) | {
        "weight_decay": [schedules.cosine(s, rest["total_steps"], weight_decay) for s in steps],
        "momentum": [schedules.cosine(s, rest["total_steps"], momentum) for s in steps],
        "teacher_temperature": [
            schedules.linear_warmup(s, temperature_warmup_steps, teacher_temperature) for s in steps
        ],
    }


def gradient_clip(gradients, limit):
    clip_each(tensors := [tensor(values) for values in gradients], limit)
    return {"gradients": torch.cat([clipped.flatten() for clipped in tensors])}


def mask_counts(global_crops, tissue_tokens, ratio, masked_share):
    settings = Masks(ratio=ratio, share_of_crops=masked_share)
    cells = np.indices((20, 20)).reshape(2, -1).T[:tissue_tokens]
    ratios = ratio_ladder(global_crops, settings, RANDOM)
    return {
        "counts": sorted(block_mask(cells, 20, share, settings, RANDOM).sum() for share in ratios)
    }


def class_weights(labels):
    fitted = fit_task(TaskTable("t", DATA, "classification", "case", []), labels, True)
    classes = fitted.task.classes
    return {
        "classes": classes,
        "counts": list(map(labels.count, classes)),
        "weights": fitted.weights,
    }


def update_loss(weighting, tasks, smoothing):
    """Each task is (logits, a target or None for each case, class weights)."""
    cases = [
        {number: task[1][case] for number, task in enumerate(tasks) if task[1][case]}
        for case in range(len(tasks[0][0]))
    ]
    weights = Weighting(weighting, cases)
    return [
        sum(
            label_losses(tensor(tasks[task][0])[None, case], [target], tasks[task][2], smoothing)[0]
            * weights.factor(targets, task)
            for task, target in targets.items()
        )
        for case, targets in enumerate(cases)
    ]


def as_task(logits, labels=None, class_weights=(), events=None, times=None, edges=None, **_):
    if labels:
        return (
            logits,
            [Target(y, class_weights[y], str(y)) if y >= 0 else None for y in labels],
            FittedTask(Task("t", "classification", "case"), class_weights),
        )
    fitted = FittedTask(Task("t", "survival", "case", edges=edges), ())
    pairs = zip(times, events, strict=True)
    return (
        logits,
        [fitted.target(Outcome(t, bool(e))) if e >= 0 else None for t, e in pairs],
        fitted,
    )


def weighted_cross_entropy(label_smoothing, **task):
    return {"loss": sum(update_loss("per_update", [as_task(**task)], label_smoothing))}


def multi_task_loss(tasks, label_smoothing):
    tasks = [as_task(**task) for task in tasks]
    per_case = update_loss("per_case", tasks, label_smoothing)
    return {
        "per_case": [3 * loss for loss in per_case],
        "accumulated_micro_batch_1": sum(per_case),
        "one_batch_of_3": sum(update_loss("per_update", tasks, label_smoothing)),
    }


def survival_bin_count(event_counts, censored_cases, **_):
    events = ([1] * count + [0] * censored_cases for count in event_counts)
    return {
        "bins": [1 + len(head_losses.hazard_edges(range(len(flags)), flags)) for flags in events]
    }


def survival_bin_edges(events, times, **_):
    known = np.array(events) >= 0
    edges = head_losses.hazard_edges(np.array(times)[known], np.array(events)[known])
    return {"edges": edges, "bins": len(edges) + 1}


def survival_bin_index(edges, times):
    return {"bin": head_losses.hazard_bins(times, edges)}


def hazard_nll(logits, **outcomes):
    parts = update_loss("per_update", [as_task(logits, **outcomes)], 0)
    per_case = [part * len(logits) for part in parts]
    return {"per_case": per_case, "mean": sum(parts), "risk": head_losses.risk(tensor(logits))}


def token_cap_deterministic(tissue, cap):
    values = np.array(tissue, np.float32)
    grid = PatchGrid(np.indices(values.shape).reshape(2, -1).T[:, ::-1], 1)
    return {"kept": choose_tokens(PatchFeatures(grid, values.reshape(-1, 1), None), cap).rows}


def token_dropout_count(tissue_tokens, ratio):
    return {"kept": [len(after_dropout(count, ratio, RANDOM)) for count in tissue_tokens]}


def head_widths(width):
    return {"hidden": [hidden_widths(size) for size in width]}


def concordance(risk, events, times):
    return survival_scores(times, events, risk)


@pytest.mark.parametrize(
    "entry",
    [entry for entry in ENTRIES if entry["kind"] != "token_cap_from_memory"],
    ids=lambda entry: f"{entry['kind']}-{entry['name']}",
)
def test_worked_example(entry):
    ours, expected = (
        globals()[entry["kind"]](**entry["inputs"], **entry["parameters"]),
        entry["expected"],
    )
    if entry["kind"] == "centre_update":
        expected["centre_patch"] = entry["alternatives"]["centre_patch_tissue_only"]
    if entry["kind"] == "gradient_clip":
        expected["gradients"] = np.concatenate(
            [np.ravel(values) for values in expected["gradients"]]
        )
    for name, value in expected.items():
        if name == "classes":
            assert list(ours[name]) == value
        else:
            np.testing.assert_allclose(ours[name], value, rtol=entry["rtol"], atol=entry["atol"])
