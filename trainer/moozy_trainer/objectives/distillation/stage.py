"""A student learns to match its moving average, on other crops and on masked patches."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from moozy_trainer.config import DistillationRecipe
from moozy_trainer.data.tokens import dropout_of, end_to_end
from moozy_trainer.engine import schedules
from moozy_trainer.engine.randomness import noise_seed
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.engine.stage import Stage, TrainingData
from moozy_trainer.objectives.distillation import losses
from moozy_trainer.objectives.distillation.head import ProjectionHead
from moozy_trainer.objectives.distillation.views import Crop, Views
from napari_moozy.models.layers.dropout import Draw
from napari_moozy.models.layers.packing import Crops

Encoder = TypeVar("Encoder", bound=nn.Module)


class Encoded(NamedTuple):
    """An encoder gives this for a batch of crops."""

    cls: Tensor  # [crops, width]
    patches: Tensor  # [those wanted, width]
    penalty: Tensor  # the encoder's own loss, summed over crops


class _Network(nn.Module, Generic[Encoder]):
    def __init__(self, encoder: Encoder, head: ProjectionHead) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head


class Distillation(Stage, Generic[Encoder]):
    """This stage trains any encoder on the sum of Equations 3 and 4 of the MOOZY paper.

    A model's subclass says how its encoder reads crops, and exports the teacher's encoder.
    """

    loads_whole_update = True
    student_has_two_heads = False  # Then the teacher's one follows the student's for CLS.
    cls_centre: Tensor
    patch_centre: Tensor

    def __init__(
        self, recipe: DistillationRecipe, data: TrainingData[Any], encoder: Encoder, width: int
    ) -> None:
        super().__init__()
        self._recipe, self._data = recipe, data
        self._timeline = schedules.Timeline.of(recipe.train, len(data))
        self.student = _Network(encoder, ProjectionHead(width, recipe.projection))
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.patch_head = copy.deepcopy(self.student.head) if self.student_has_two_heads else None
        for name in ("cls_centre", "patch_centre"):
            self.register_buffer(name, torch.zeros(recipe.projection.prototypes))
        self._step = 0
        self._slides = self._masked_crops = 1
        self._sums: dict[str, Tensor] = {}

    @abstractmethod
    def encode(
        self, encoder: Encoder, crops: Crops, masked: Tensor, wanted: Tensor, draw: Draw | None
    ) -> Encoded:
        """Encode crops with the ``masked`` patches hidden, and give the ``wanted`` ones' tokens.

        Both masks are boolean, [patches].
        """

    def begin_update(
        self, step: int, indices: Sequence[int], samples: Iterable[Views], ranks: Ranks
    ) -> list[Views]:
        """Count the update's slides and masked crops, by which its two losses are divided."""
        views = list(samples)
        self._step = step
        self._slides = len(indices)
        self._sums = {}
        self._masked_crops = max(1, int(ranks.sum([_masked_crops(views)])))
        return views

    def forward(self, samples: Sequence[Views]) -> Tensor:
        """Give these slides' share of the CLS loss, the masked patch loss and the penalty."""
        cls, patch, penalty = self._losses(samples, noise_seed(self._recipe.seed, self._step))
        cls, patch, penalty = cls / self._slides, patch / self._masked_crops, penalty / self._slides
        self._add(cls_loss=cls, patch_loss=patch, penalty=penalty)
        return cls + patch + penalty

    def before_step(self) -> None:
        """Hold the prototypes still during the first epochs."""
        frozen = math.ceil(self._recipe.projection.freeze_epochs * self._timeline.steps_per_epoch)
        if self._step < frozen:
            for head in (self.student.head, self.patch_head or self.student.head):
                head.prototypes.grad = None

    @torch.no_grad()
    def end_update(self, ranks: Ranks) -> dict[str, float]:
        """Move the centres and the teacher, and give the losses and the signs of a collapse."""
        settings = self._recipe.distillation
        sums = {name: ranks.sum(value) for name, value in self._sums.items()}
        crops = self._slides * self._recipe.crops.global_count
        for centre, mean in (
            (self.cls_centre, sums["cls_bottleneck"] / crops),
            (self.patch_centre, sums["patch_bottleneck"] / sums["patches"]),
        ):
            logits = self.teacher.head.logits(mean.float())
            centre.copy_(losses.moved_centre(centre, logits, settings.centre_momentum))
        momentum = schedules.cosine(self._step, self._timeline.total_steps, settings.momentum)
        for teacher, student in zip(
            self.teacher.parameters(), self.student.parameters(), strict=True
        ):
            teacher.lerp_(student, 1 - momentum)

        mean_cls = sums["cls"] / crops
        usage = sums["cls_probability"] / crops
        return {
            "cls_loss": float(sums["cls_loss"]),
            "patch_loss": float(sums["patch_loss"]),
            **({"structuring_loss": float(sums["penalty"])} if sums["penalty"] else {}),
            "teacher_momentum": momentum,
            "teacher_temperature": self._temperature(settings.cls_temperature),
            # Collapse shows as an entropy near log(prototypes), one prototype, or no spread.
            "teacher_entropy": float(sums["cls_entropy"] / crops),
            "prototypes_in_use": float(torch.special.entr(usage).sum().exp()),
            "embedding_spread": float((1 - mean_cls.square().sum()).clamp(min=0).sqrt()),
        }

    def validate(self, step: int, indices: Iterator[int], ranks: Ranks) -> dict[str, Any]:
        """Give the mean losses of the held-out slides, without dropout."""
        self._step = step
        slides = len(self._data.validation)
        totals = np.zeros(4)
        samples = map(self._data.load_validation, indices)
        while views := list(islice(samples, self._recipe.runtime.micro_batch)):
            totals += [*map(float, self._losses(views, seed=None)), _masked_crops(views)]
        cls, patch, penalty, masked_crops = ranks.sum(totals.tolist()).tolist()
        parts = {"cls_loss": cls / slides, "patch_loss": patch / max(1, masked_crops)}
        return {"loss": sum(parts.values()) + penalty / slides, **parts}

    def _losses(self, samples: Sequence[Views], seed: int | None) -> tuple[Tensor, ...]:
        """Give the slides' summed CLS loss, the crops' summed patch loss, and the penalty."""
        global_crops = [crop for views in samples for crop in views.global_crops]
        local_crops = [crop for views in samples for crop in views.local_crops]
        packed, masked = self._packed(global_crops)
        cls_targets, patch_targets = self._targets(packed, masked)

        encoder, head = self.student.encoder, self.student.head
        by_slide = (len(samples), -1)
        draw = dropout_of(seed, global_crops)
        cls, patches, penalty = self.encode(encoder, packed, masked, masked, draw)
        cls = cls.unflatten(0, by_slide)
        if local_crops:
            packed, none = self._packed(local_crops)
            local = self.encode(encoder, packed, none, none, dropout_of(seed, local_crops))
            penalty = penalty + local.penalty
            cls = torch.cat([cls, local.cls.unflatten(0, by_slide)], dim=1)
        cls_logits = head.logits(head.bottleneck(cls.flatten(0, 1))).unflatten(0, by_slide)
        patch_head = self.patch_head or head
        patch_logits = patch_head.logits(patch_head.bottleneck(patches))

        temperature = self._recipe.distillation.student_temperature
        counts = [int(crop.masked.sum()) for crop in global_crops]
        return (
            losses.cls_loss(cls_logits, cls_targets.unflatten(0, by_slide), temperature),
            losses.patch_loss(patch_logits, patch_targets, counts, temperature),
            penalty / cls.shape[1],
        )

    @torch.no_grad()
    def _targets(self, crops: Crops, masked: Tensor) -> tuple[Tensor, Tensor]:
        """Give the teacher's distributions for each CLS and each masked patch."""
        settings, head = self._recipe.distillation, self.teacher.head
        nothing = torch.zeros_like(masked)
        embeddings, tokens, _ = self.encode(self.teacher.encoder, crops, nothing, ~nothing, None)
        cls, patches = head.bottleneck(embeddings), head.bottleneck(tokens)
        cls_temperature = self._temperature(settings.cls_temperature)
        cls_targets = losses.sharpened(head.logits(cls), self.cls_centre, cls_temperature)
        self._add(
            cls_bottleneck=cls.double().sum(0),
            patch_bottleneck=patches.double().sum(0),
            patches=patches.new_tensor(len(patches)),
            cls=nn.functional.normalize(embeddings.double(), dim=-1).sum(0),
            cls_probability=cls_targets.sum(0),
            cls_entropy=torch.special.entr(cls_targets).sum(),
        )
        temperature = self._temperature(settings.patch_temperature)
        patch_logits = head.logits(patches[masked])
        return cls_targets, losses.sharpened(patch_logits, self.patch_centre, temperature)

    def _packed(self, crops: Sequence[Crop]) -> tuple[Crops, Tensor]:
        """Lay crops end to end on the device, and give their mask, [patches]."""
        device = self.cls_centre.device
        features = end_to_end((crop.features for crop in crops), device)
        positions = end_to_end((crop.positions for crop in crops), device)
        masked = end_to_end((crop.masked for crop in crops), device)
        return Crops(features, positions, [len(crop.features) for crop in crops]), masked

    def _temperature(self, ends: tuple[float, float]) -> float:
        warmup = self._timeline.steps_in(self._recipe.distillation.temperature_warmup_epochs)
        return schedules.linear_warmup(self._step, warmup, ends)

    def _add(self, **values: Tensor) -> None:
        """Add to the sums that ``end_update`` reads."""
        for name, value in values.items():
            self._sums[name] = value.detach().double() + self._sums.get(name, 0)


def _masked_crops(samples: Sequence[Views]) -> int:
    return sum(bool(crop.masked.any()) for views in samples for crop in views.global_crops)
