"""A sample for supervised learning is a case's slides, with the labels that it has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.data.augment import orientation
from moozy_trainer.data.corpus import FeatureFile
from moozy_trainer.data.inputs import Inputs
from moozy_trainer.data.split import Member, split_by_patient
from moozy_trainer.data.tasks.folders import stratum_of
from moozy_trainer.data.tasks.samples import Labelled
from moozy_trainer.data.tokens import SlideTokens, after_dropout, stratified_cap
from moozy_trainer.engine.randomness import Purpose, generator
from moozy_trainer.engine.stage import TrainingData
from moozy_trainer.objectives.supervised.scores import require_choosable
from moozy_trainer.objectives.supervised.targets import FittedTask, Target, fit_task
from napari_moozy.errors import MoozyError
from napari_moozy.models.tokens import choose_tokens
from napari_moozy.store.features import read_features
from napari_moozy.tables.wording import listed

Targets = dict[int, Target]
_BYTES_HELD, _MOST_PATCHES_HELD = 2**28, 512


@dataclass(frozen=True, eq=False)
class CaseSample:
    """This is a loaded case, with its targets by task number."""

    slides: list[SlideTokens]
    targets: Targets
    noise_key: int = 0

    @property
    def patches(self) -> int:
        """This counts the patches of all its slides."""
        return sum(len(slide.features) for slide in self.slides)


class LabelledData(TrainingData[Labelled]):
    """These are the cases and single slides that have labels, and the tasks fitted to them."""

    choose = staticmethod(choose_tokens)  # a file's patches and their positions

    def __init__(self, recipe: SupervisedRecipe, inputs: Inputs) -> None:
        self._recipe = recipe
        self.corpus = inputs.corpus
        self._held: LRUCache[Path, SlideTokens] = LRUCache(_BYTES_HELD, _bytes_of)
        training, self.validation = _split(inputs, recipe)
        self.training = self.resampled(training)
        self.tasks: list[FittedTask] = []
        for number, table in enumerate(inputs.tasks):
            labels = [sample.labels[number] for sample in training if number in sample.labels]
            self.tasks.append(fit_task(table, labels, recipe.loss.class_weights))
            task = self.tasks[-1].task
            held = {sample.labels.get(number) for sample in self.validation}
            if task.classes and (unseen := held - {None, *task.classes}):
                raise MoozyError(
                    f"{table.path}: only val patients have {listed(sorted(map(str, unseen)))}. "
                    "Mark some of them train, or clear that label."
                )
            counts = Counter(labels)
            classes = listed(f"{name} ({counts[name]:,})" for name in task.classes)
            other = f"{task.outputs} time bins" if task.edges else f"{len(labels):,} values"
            inputs.say(f"Task {task.name}: {classes or other}.")
        validated = (inputs.tasks[number] for held in self.validation for number in held.labels)
        require_choosable(recipe.train.best_by, {task.name: task.kind for task in validated})
        self.training_targets = [self._targets(sample) for sample in self.training]
        self.validation_targets = [self._targets(sample) for sample in self.validation]

    @staticmethod
    def resampled(samples: Sequence[Labelled]) -> list[Labelled]:
        """List the samples of an epoch: each one once, unless a subclass repeats some."""
        return list(samples)

    def name(self, entry: Labelled) -> str:
        """Give the name of the labelled case or slide."""
        return entry.name

    def labelled_slides(self) -> Iterator[str]:
        """Give the checksums of every file of the cases on both sides."""
        for sample in (*self.training, *self.validation):
            for file in chain.from_iterable(sample.slides):
                yield from file.checksums

    def description(self) -> object:
        """Give the tasks' names, and each sample's files and labels."""
        names = [fitted.task.name for fitted in self.tasks]
        return names, [list(map(_described, side)) for side in (self.training, self.validation)]

    def load(self, index: int, step: int, position: int) -> CaseSample:
        """Load a case's slides augmented, each at a magnification drawn from those it has."""
        random = generator(self._recipe.seed, Purpose.SAMPLE, step, position)
        files = (slide[random.integers(len(slide))] for slide in self.training[index].slides)
        slides = [self._augmented(file, random) for file in files]
        return CaseSample(slides, self.training_targets[index], int(random.integers(2**31)))

    def load_validation(self, index: int) -> CaseSample:
        """Load a held-out case's slides at their lowest magnification, with no augmentation."""
        cap = self._recipe.tokens.cap or None
        slides = [self._tokens(slide[0], cap) for slide in self.validation[index].slides]
        return CaseSample(slides, self.validation_targets[index])

    def _targets(self, sample: Labelled) -> Targets:
        return {task: self.tasks[task].target(label) for task, label in sample.labels.items()}

    def _tokens(self, file: FeatureFile, cap: int | None) -> SlideTokens:
        """Read a slide. A small one is kept, since opening its file takes longer than its pass."""
        is_small = file.patches <= min(_MOST_PATCHES_HELD, cap or _MOST_PATCHES_HELD)
        if is_small and file.path in self._held:
            return self._held[file.path]
        features = read_features(file.path, self.corpus.encoder)
        tokens = self.choose(features, cap)
        slide = SlideTokens(features.values[tokens.rows], tokens.positions)
        if is_small:
            self._held[file.path] = slide
        return slide

    def _augmented(self, file: FeatureFile, random: np.random.Generator) -> SlideTokens:
        """Load a slide, turn it, drop some of its patches and cap the rest."""
        slide = self._tokens(file, None)
        settings = self._recipe.tokens
        positions = slide.positions @ orientation(self._recipe.augment, random)
        rows = np.lexsort(positions.T)[after_dropout(len(positions), settings.dropout, random)]
        rows = rows[stratified_cap(len(rows), settings.cap, random)]
        return SlideTokens(slide.features[rows], positions[rows], int(random.integers(2**31)))


def _bytes_of(slide: SlideTokens) -> int:
    return slide.features.nbytes


def _described(sample: Labelled) -> object:
    return [[file.description for file in slide] for slide in sample.slides], sample.labels


def _split(inputs: Inputs, recipe: SupervisedRecipe) -> tuple[list[Labelled], list[Labelled]]:
    """Give the samples to train on and to hold out, by patient, and stratified by label."""
    samples = inputs.labelled
    training, validation = split_by_patient(members_of(inputs, recipe), recipe, inputs.say)
    return [samples[index] for index in training], [samples[index] for index in validation]


def members_of(inputs: Inputs, recipe: SupervisedRecipe) -> list[Member]:
    """Give each labelled sample with what ties it to others, its side and its strata."""
    return [
        Member(
            inputs.links_of(sample.patient_names, sample.slides, recipe.data.patient_pattern),
            sample.side,
            bool(sample.labels),
            [(task, stratum_of(label)) for task, label in sample.labels.items()],
        )
        for sample in inputs.labelled
    ]
