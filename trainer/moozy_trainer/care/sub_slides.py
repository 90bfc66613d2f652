"""Pretraining's samples: connected pieces of slides, and irregular, augmented crops of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN

from moozy_trainer.care.config import FeatureAugment, PretrainingRecipe, SubSlides
from moozy_trainer.data.corpus import Corpus, FeatureFile, Say
from moozy_trainer.data.tasks.samples import Labelled
from moozy_trainer.engine.randomness import Purpose, generator
from moozy_trainer.moozy.stage1_data import Crop, Views, split_files
from moozy_trainer.objectives.distillation.masks import block_mask
from napari_moozy.errors import MoozyError
from napari_moozy.models.care.subregions import cells_of
from napari_moozy.records import Floats, Ints, Progress
from napari_moozy.store.features import open_features, read_grid
from napari_moozy.tables.cells import listed

_MOST_DRAWS = 1000


class SubSlide(NamedTuple):
    file: FeatureFile
    number: int
    rows: NDArray[np.int32]


def sub_slides(cells: Floats, settings: SubSlides) -> Iterator[Ints]:
    """The rows of each, ascending."""
    cluster = DBSCAN(settings.radius, min_samples=1).fit_predict(cells)
    waiting = np.split(np.argsort(cluster, kind="stable"), np.cumsum(np.bincount(cluster))[:-1])
    while waiting:
        rows = waiting.pop()
        if len(rows) > settings.most_patches:
            longer = np.ptp(cells[rows], axis=0).argmax()
            waiting += np.array_split(rows[np.lexsort(cells[rows].T[[1 - longer, longer]])], 2)
        elif len(rows) >= settings.least_patches:
            yield np.sort(rows)


def irregular_crop(cells: Floats, share: float, random: np.random.Generator) -> Ints:
    """The patches nearest to one of them."""
    distances = np.hypot(*(cells - random.choice(cells)).T)
    return np.sort(np.argsort(distances, kind="stable")[: max(1, round(share * len(cells)))])


def augmented(features: Floats, settings: FeatureAugment, random: np.random.Generator) -> Floats:
    """Each channel is treated as a picture from 0 to 1."""
    lows, spans = features.min(axis=0), np.ptp(features, axis=0)
    picture = (features - lows) / np.where(spans > 0, spans, 1)
    for pick in random.integers(3, size=settings.picks):
        if pick == 0:
            picture = picture + random.uniform(-settings.brightness, settings.brightness)
        elif pick == 1:
            factor = np.exp(random.uniform(*np.log(sorted(settings.contrast))))
            picture = factor * picture + (1 - factor) * picture.mean(axis=0)
        else:
            steps = 2.0 ** random.integers(min(settings.bits), max(settings.bits) + 1) - 1
            picture = np.round(picture * steps) / steps
        picture = picture.clip(0, 1)
    return (lows + picture * spans).astype(np.float32)


class SubSlideData:
    def __init__(
        self,
        recipe: PretrainingRecipe,
        corpus: Corpus,
        labelled: Sequence[Labelled],
        say: Say,
        progress: Progress,
    ) -> None:
        self._recipe, self._encoder = recipe, corpus.encoder
        sides = split_files(recipe, corpus, labelled)
        pieces: dict[FeatureFile, list[SubSlide]] = {}
        for file in (files := [*sides[0], *sides[1]]):
            progress("Dividing the slides", len(pieces), len(files))
            rows = sub_slides(cells_of(read_grid(file.path)[0]), recipe.sub_slides)
            pieces[file] = [SubSlide(file, at, it.astype(np.int32)) for at, it in enumerate(rows)]
        self.training, self.validation = (
            [it for file in side for it in pieces[file]] for side in sides
        )
        if scraps := [file.path.name for file in files if not pieces[file]]:
            least = recipe.sub_slides.least_patches
            say(f"No piece has sub_slides.least_patches ({least}) in {listed(scraps)}.")

    def __len__(self) -> int:
        return len(self.training)

    def split(self) -> dict[str, list[str]]:
        sides = {"training": self.training, "validation": self.validation}
        return {
            side: [f"{it.file.path} ({it.number})" for it in own] for side, own in sides.items()
        }

    def description(self) -> object:
        sides = self.training, self.validation
        return [[(*it.file.description, len(it.rows)) for it in side] for side in sides]

    def load(self, index: int, step: int, position: int) -> Views:
        random = generator(self._recipe.seed, Purpose.SAMPLE, step, position)
        return self._views(self.training, index, random)

    def load_validation(self, index: int) -> Views:
        random = generator(self._recipe.seed, Purpose.VALIDATION, 1, index)
        return self._views(self.validation, index, random)

    def _tissue(
        self, side: Sequence[SubSlide], index: int, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Features and cells. Another piece stands in for one that is all background."""
        for _ in range(_MOST_DRAWS):
            piece = side[index]
            with open_features(piece.file.path, self._encoder) as opened:
                rows = piece.rows.astype(np.int64)
                features, cells = opened.read(rows), cells_of(opened.grid)[rows]
            if (is_tissue := features.any(axis=1)).any():
                return features[is_tissue], cells[is_tissue]
            index = int(random.integers(len(side)))
        raise MoozyError(
            f"{piece.file.path} and the others have hardly any but all-zero features. Extract "
            "them again without their background."
        )

    def _views(self, side: Sequence[SubSlide], index: int, random: np.random.Generator) -> Views:
        recipe, (features, cells) = self._recipe, self._tissue(side, index, random)

        def crop(share: float, may_be_masked: bool) -> Crop:
            own = irregular_crop(cells, share, random)
            places, masks = cells[own] - cells[own].min(axis=0), recipe.masks
            is_masked = may_be_masked and random.random() < masks.share_of_crops
            ratio = random.uniform(min(masks.ratio), max(masks.ratio)) * is_masked
            masked = block_mask(
                places.astype(np.int64), int(places.max()) + 2, ratio, masks, random
            )
            seen = augmented(features[own], recipe.augment, random)
            return Crop(seen, places, masked, int(random.integers(2**31)))

        crops = recipe.crops
        return Views(
            [crop(crops.global_share, True) for _ in range(crops.global_count)],
            [crop(crops.local_share, False) for _ in range(crops.local_count)],
        )
