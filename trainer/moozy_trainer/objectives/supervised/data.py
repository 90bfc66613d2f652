"""Stage 2's samples: a case's slides, with the labels that it has."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.data.augment import orientation
from moozy_trainer.data.corpus import Corpus, FeatureFile, Say
from moozy_trainer.data.tasks.folders import TaskTable
from moozy_trainer.data.tasks.samples import Labelled, links_of
from moozy_trainer.data.tokens import after_dropout, stratified_cap
from moozy_trainer.engine.randomness import Purpose, generator
from moozy_trainer.objectives.supervised.targets import Target, fit_task
from napari_moozy.cohort.patient_groups import connected_groups, hold_out
from napari_moozy.models.tokens import choose_tokens
from napari_moozy.records import Floats
from napari_moozy.store.features import read_features
from napari_moozy.tables.cells import Outcome, listed

Targets = dict[int, Target]


@dataclass(frozen=True, eq=False)
class SlideTokens:
    features: Floats
    positions: Floats
    noise_key: int = 0


@dataclass(frozen=True, eq=False)
class CaseSample:
    slides: list[SlideTokens]
    targets: Targets
    noise_key: int = 0


class Stage2Data:
    choose = staticmethod(choose_tokens)

    def __init__(
        self,
        recipe: SupervisedRecipe,
        corpus: Corpus,
        tables: Sequence[TaskTable],
        labelled: Sequence[Labelled],
        say: Say,
    ) -> None:
        self._recipe, self._encoder = recipe, corpus.encoder
        training, self.validation = _split(labelled, recipe, say)
        self.training = self.resampled(training)
        labels: list[list[str | Outcome]] = [[] for _ in tables]
        for sample in training:
            for number, label in sample.labels.items():
                labels[number].append(label)
        self.tasks = [
            fit_task(table, own, recipe.loss.class_weights)
            for table, own in zip(tables, labels, strict=True)
        ]
        for fitted, own in zip(self.tasks, labels, strict=True):
            counts = Counter(own)
            classes = listed(f"{name} ({counts[name]:,})" for name in fitted.task.classes)
            say(f"Task {fitted.task.name}: {classes or f'{fitted.task.outputs} time bins'}.")
        self.training_targets = [self._targets(sample) for sample in self.training]
        self.validation_targets = [self._targets(sample) for sample in self.validation]

    @staticmethod
    def resampled(samples: Sequence[Labelled]) -> list[Labelled]:
        return list(samples)

    def __len__(self) -> int:
        return len(self.training)

    def split(self) -> dict[str, list[str]]:
        sides = {"training": self.training, "validation": self.validation}
        return {side: [sample.name for sample in samples] for side, samples in sides.items()}

    def description(self) -> object:
        names = [fitted.task.name for fitted in self.tasks]
        return names, [
            [([[f.description for f in slide] for slide in it.slides], it.labels) for it in side]
            for side in (self.training, self.validation)
        ]

    def load(self, index: int, step: int, position: int) -> CaseSample:
        random = generator(self._recipe.seed, Purpose.SAMPLE, step, position)
        files = (slide[random.integers(len(slide))] for slide in self.training[index].slides)
        slides = [self._augmented(file, random) for file in files]
        return CaseSample(slides, self.training_targets[index], int(random.integers(2**31)))

    def load_validation(self, index: int) -> CaseSample:
        cap = self._recipe.tokens.cap or None
        slides = [self._tokens(slide[0], cap) for slide in self.validation[index].slides]
        return CaseSample(slides, self.validation_targets[index])

    def _targets(self, sample: Labelled) -> Targets:
        return {task: self.tasks[task].target(label) for task, label in sample.labels.items()}

    def _tokens(self, file: FeatureFile, cap: int | None) -> SlideTokens:
        features = read_features(file.path, self._encoder)
        tokens = self.choose(features, cap)
        return SlideTokens(features.values[tokens.rows], tokens.positions)

    def _augmented(self, file: FeatureFile, random: np.random.Generator) -> SlideTokens:
        slide, settings = self._tokens(file, None), self._recipe.tokens
        positions = slide.positions @ orientation(self._recipe.augment, random)
        rows = np.lexsort(positions.T)[after_dropout(len(positions), settings.dropout, random)]
        rows = rows[stratified_cap(len(rows), settings.cap, random)]
        return SlideTokens(slide.features[rows], positions[rows], int(random.integers(2**31)))


def _split(
    samples: Sequence[Labelled], recipe: SupervisedRecipe, say: Say
) -> tuple[list[Labelled], list[Labelled]]:
    pattern = re.compile(recipe.data.patient_pattern)
    groups = [
        labelled
        for group in connected_groups([links_of(it.patient, it.slides, pattern) for it in samples])
        if not any(samples[index].is_test for index in group)
        and (labelled := [index for index in group if samples[index].labels])
    ]
    usable = sorted(index for group in groups for index in group)
    if tested := sum(bool(sample.labels) for sample in samples) - len(usable):
        say(
            f"{tested:,} samples are of test patients in fold {recipe.data.fold}, and are left out."
        )
    strata = [
        [(task, it.event if isinstance(it, Outcome) else it) for task, it in sample.labels.items()]
        for sample in samples
    ]
    held = set(hold_out(groups, strata, recipe.data.validation_share, recipe.seed))
    return [samples[i] for i in usable if i not in held], [samples[i] for i in sorted(held)]
