"""Stage 1's samples: the crops of one feature file, for which only their rows are read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from moozy_trainer.config import Recipe, Stage1Recipe
from moozy_trainer.data.augment import orientation
from moozy_trainer.data.corpus import Corpus, FeatureFile
from moozy_trainer.data.tasks.samples import Labelled, groups_outside_tests, links_of
from moozy_trainer.engine.randomness import Purpose, generator
from moozy_trainer.moozy.crops import Windows
from moozy_trainer.objectives.distillation.masks import block_mask, ratio_ladder
from napari_moozy.cohort.patient_groups import hold_out
from napari_moozy.errors import MoozyError
from napari_moozy.models.tokens import patch_positions
from napari_moozy.records import Floats, Ints, Mask
from napari_moozy.store.features import FeatureRows, open_features


@dataclass(frozen=True, eq=False)
class Crop:
    features: Floats
    positions: Floats
    masked: Mask
    noise_key: int


@dataclass(frozen=True, eq=False)
class Views:
    global_crops: list[Crop]
    local_crops: list[Crop]


def split_files(
    recipe: Recipe, corpus: Corpus, labelled: Sequence[Labelled]
) -> tuple[list[FeatureFile], list[FeatureFile]]:
    """For training and validation. ``labelled`` says which are one patient's, or kept for tests."""
    files, pattern = corpus.files, re.compile(recipe.data.patient_pattern)
    links = [links_of("", [[file]], pattern) for file in files]
    groups = groups_outside_tests(links, labelled, pattern)
    held = set(hold_out(groups, [()] * len(files), recipe.data.validation_share, recipe.seed))
    training = [files[i] for i in sorted(i for g in groups for i in g) if i not in held]
    return training, [files[index] for index in sorted(held)]


class Stage1Data:
    def __init__(self, recipe: Stage1Recipe, corpus: Corpus, labelled: Sequence[Labelled]) -> None:
        self._recipe, self._encoder = recipe, corpus.encoder
        self.training, self.validation = split_files(recipe, corpus, labelled)

    def __len__(self) -> int:
        return len(self.training)

    def split(self) -> dict[str, list[str]]:
        sides = {"training": self.training, "validation": self.validation}
        return {side: [str(file.path) for file in files] for side, files in sides.items()}

    def description(self) -> object:
        return [[it.description for it in side] for side in (self.training, self.validation)]

    def load(self, index: int, step: int, position: int) -> Views:
        seed = self._recipe.seed
        ratios = self._ratios(self._recipe.train.batch, generator(seed, Purpose.UPDATE, step))
        random = generator(seed, Purpose.SAMPLE, step, position)
        return self._views(self.training[index], ratios[position], random)

    def load_validation(self, index: int) -> Views:
        """The same crops and masks every time."""
        seed = self._recipe.seed
        ratios = self._ratios(len(self.validation), generator(seed, Purpose.VALIDATION, 0))
        random = generator(seed, Purpose.VALIDATION, 1, index)
        return self._views(self.validation[index], ratios[index], random)

    def _ratios(self, slides: int, random: np.random.Generator) -> Floats:
        crops = self._recipe.crops.global_count
        return ratio_ladder(slides * crops, self._recipe.masks, random).reshape(slides, crops)

    def _views(self, file: FeatureFile, ratios: Floats, random: np.random.Generator) -> Views:
        settings = self._recipe.crops
        with open_features(file.path, self._encoder) as opened:
            positions = patch_positions(opened.grid)
            cells = np.floor(positions + 0.5).astype(np.int64)
            windows = self._read_windows(opened, cells, file.path, random)

        crops = []
        sides = [settings.global_side] * len(ratios) + [settings.local_side] * settings.local_count
        all_ratios = [*ratios, *[0.0] * settings.local_count]
        for (corner, rows, features), side, ratio in zip(windows, sides, all_ratios, strict=True):
            turn, middle = orientation(self._recipe.augment, random), (side - 1) / 2
            turned_cells = np.rint((cells[rows] - corner - middle) @ turn + middle).astype(np.int64)
            masked = block_mask(turned_cells, side, ratio, self._recipe.masks, random)
            turned = (positions[rows] - corner.astype(np.float32)) @ turn
            crops.append(Crop(features, turned, masked, int(random.integers(2**31))))
        return Views(crops[: len(ratios)], crops[len(ratios) :])

    def _read_windows(
        self, file: FeatureRows, cells: Ints, path: Path, random: np.random.Generator
    ) -> list[tuple[Ints, Ints, Floats]]:
        """(corner, rows, features). All-zero rows turn out to be background once they are read."""
        settings, tissue = self._recipe.crops, np.arange(len(cells))
        while len(tissue):
            windows = Windows(cells[tissue], max(settings.global_side, settings.local_side))
            drawn = [
                *windows.draw(
                    settings.global_side, settings.global_count, settings.min_tissue, random
                ),
                *windows.draw(
                    settings.local_side, settings.local_count, settings.min_tissue, random
                ),
            ]
            rows = tissue[np.unique(np.concatenate([inside for _, inside in drawn]))]
            values = file.read(rows)
            if (is_tissue := values.any(axis=1)).all():
                return [
                    (corner, tissue[inside], values[np.searchsorted(rows, tissue[inside])])
                    for corner, inside in drawn
                ]
            tissue = np.setdiff1d(tissue, rows[~is_tissue])
        raise MoozyError(f"{path} holds no tissue: all its features are zero. Extract it again.")
