"""A sample of Stage 1 is the crops of one feature file, of which only their rows are read."""

from pathlib import Path

import numpy as np

from moozy_trainer.data.augment import orientation
from moozy_trainer.data.corpus import FeatureFile
from moozy_trainer.data.inputs import Inputs
from moozy_trainer.engine.randomness import Purpose, generator
from moozy_trainer.engine.stage import TrainingData
from moozy_trainer.moozy.config import Stage1Recipe
from moozy_trainer.moozy.crops import Windows
from moozy_trainer.objectives.distillation.masks import block_mask, ratio_ladder
from moozy_trainer.objectives.distillation.views import Crop, Views
from napari_moozy.errors import MoozyError
from napari_moozy.models.tokens import patch_positions
from napari_moozy.records import Floats, Ints
from napari_moozy.store.features import FeatureRows, open_features


class Stage1Data(TrainingData[FeatureFile]):
    """Each feature file is a sample, which is cropped, turned and masked anew for each update."""

    def __init__(self, recipe: Stage1Recipe, inputs: Inputs) -> None:
        self._recipe = recipe
        self.corpus = inputs.corpus
        self.training, self.validation = inputs.split_files(recipe)

    def name(self, entry: FeatureFile) -> str:
        """Give the feature file's path."""
        return str(entry.path)

    def description(self) -> object:
        """Describe the files on each side of the split."""
        return [[file.description for file in side] for side in (self.training, self.validation)]

    def load(self, index: int, step: int, position: int) -> Views:
        """Draw a slide's crops. Its mask ratios are its part of those drawn for the update."""
        seed = self._recipe.seed
        ratios = self._ratios(self._recipe.train.batch, generator(seed, Purpose.UPDATE, step))
        random = generator(seed, Purpose.SAMPLE, step, position)
        return self._views(self.training[index], ratios[position], random)

    def load_validation(self, index: int) -> Views:
        """Give the crops and masks of a held-out slide, the same every time."""
        seed = self._recipe.seed
        ratios = self._ratios(len(self.validation), generator(seed, Purpose.VALIDATION, 0))
        random = generator(seed, Purpose.VALIDATION, 1, index)
        return self._views(self.validation[index], ratios[index], random)

    def _ratios(self, slides: int, random: np.random.Generator) -> Floats:
        """Give the mask ratios of some slides' global crops, [slides, crops]."""
        crops = self._recipe.crops.global_count
        return ratio_ladder(slides * crops, self._recipe.masks, random).reshape(slides, crops)

    def _views(self, file: FeatureFile, ratios: Floats, random: np.random.Generator) -> Views:
        settings = self._recipe.crops
        with open_features(file.path, self.corpus.encoder) as opened:
            positions = patch_positions(opened.grid)
            cells = np.floor(positions + 0.5).astype(np.int64)  # Equation 10 of the MOOZY paper
            windows = self._read_windows(opened, cells, file.path, random)

        crops = []
        sides = [settings.global_side] * len(ratios) + [settings.local_side] * settings.local_count
        all_ratios = [*ratios, *[0.0] * settings.local_count]
        for (corner, rows, features), side, ratio in zip(windows, sides, all_ratios, strict=True):
            turn = orientation(self._recipe.augment, random)
            middle = (side - 1) / 2
            turned_cells = np.rint((cells[rows] - corner - middle) @ turn + middle).astype(np.int64)
            masked = block_mask(turned_cells, side, ratio, self._recipe.masks, random)
            turned = (positions[rows] - corner.astype(np.float32)) @ turn
            crops.append(Crop(features, turned, masked, int(random.integers(2**31))))
        return Views(crops[: len(ratios)], crops[len(ratios) :])

    def _read_windows(
        self, file: FeatureRows, cells: Ints, path: Path, random: np.random.Generator
    ) -> list[tuple[Ints, Ints, Floats]]:
        """Give each crop's corner, rows and features, the global ones first.

        All-zero rows turn out to be background once they are read, and the crops are then redrawn.
        """
        crops = self._recipe.crops
        tissue = np.arange(len(cells))
        while len(tissue):
            windows = Windows(cells[tissue], max(crops.global_side, crops.local_side))
            drawn = windows.draw(crops.global_side, crops.global_count, crops.min_tissue, random)
            drawn += windows.draw(crops.local_side, crops.local_count, crops.min_tissue, random)
            rows = tissue[np.unique(np.concatenate([inside for _, inside in drawn]))]
            values = file.read(rows)
            is_tissue = values.any(axis=1)
            if is_tissue.all():
                return [
                    (corner, tissue[inside], values[np.searchsorted(rows, tissue[inside])])
                    for corner, inside in drawn
                ]
            tissue = np.setdiff1d(tissue, rows[~is_tissue])
        raise MoozyError(f"{path} holds no tissue: all its features are zero. Extract it again.")
