"""Divide slides into connected pieces for pretraining, and draw irregular crops of those."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN

from moozy_trainer.care.config import FeatureAugment, PretrainingRecipe, SubSlides
from moozy_trainer.data.corpus import FeatureFile
from moozy_trainer.data.inputs import Inputs
from moozy_trainer.engine.randomness import Purpose, generator
from moozy_trainer.engine.stage import TrainingData
from moozy_trainer.objectives.distillation.masks import block_mask
from moozy_trainer.objectives.distillation.views import Crop, Views
from napari_moozy.errors import MoozyError
from napari_moozy.models.care.subregions import cells_of
from napari_moozy.records import Floats, Ints
from napari_moozy.store.coordinates import read_grid
from napari_moozy.store.features import open_features
from napari_moozy.tables.wording import listed

_MOST_DRAWS = 1000


class SubSlide(NamedTuple):
    """A sub-slide is a connected piece of a slide, known by its rows in the feature file."""

    file: FeatureFile
    number: int
    rows: NDArray[np.int32]


def sub_slides(cells: Floats, settings: SubSlides) -> Iterator[Ints]:
    """Yield each piece's rows in ``cells`` [patches, 2], ascending.

    DBSCAN finds the connected tissue. A piece with too many patches is halved along its longer
    axis, and one with too few is dropped.
    """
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
    """Give the rows of the ``share`` of patches that lie nearest to a random one."""
    distances = np.hypot(*(cells - random.choice(cells)).T)
    return np.sort(np.argsort(distances, kind="stable")[: max(1, round(share * len(cells)))])


def augmented(features: Floats, settings: FeatureAugment, random: np.random.Generator) -> Floats:
    """Change the brightness or contrast of features [patches, width], or posterize them.

    Each channel is treated as a picture from 0 to 1. Table 7 of CARE's supplement lists the three.
    """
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


class SubSlideData(TrainingData[SubSlide]):
    """Each sub-slide is a sample, which is cropped, masked and augmented anew for each update."""

    def __init__(self, recipe: PretrainingRecipe, inputs: Inputs) -> None:
        self._recipe = recipe
        self.corpus = inputs.corpus
        training, validation = inputs.split_files(recipe)
        files = training + validation
        pieces: dict[FeatureFile, list[SubSlide]] = {}
        for file in files:
            inputs.progress("Dividing the slides", len(pieces), len(files))
            found = enumerate(sub_slides(cells_of(read_grid(file.path)[0]), recipe.sub_slides))
            pieces[file] = [SubSlide(file, number, rows.astype(np.int32)) for number, rows in found]
        self.training = [piece for file in training for piece in pieces[file]]
        self.validation = [piece for file in validation for piece in pieces[file]]
        if scraps := [file.path.name for file in files if not pieces[file]]:
            least = recipe.sub_slides.least_patches
            inputs.say(f"No piece has sub_slides.least_patches ({least}) in {listed(scraps)}.")

    def name(self, entry: SubSlide) -> str:
        """Give the file's path and the sub-slide's number."""
        return f"{entry.file.path} ({entry.number})"

    def description(self) -> object:
        """Describe each sub-slide by its file and its count of patches."""
        sides = self.training, self.validation
        return [[(*piece.file.description, len(piece.rows)) for piece in side] for side in sides]

    def load(self, index: int, step: int, position: int) -> Views:
        """Draw the crops and masks of a training sub-slide."""
        random = generator(self._recipe.seed, Purpose.SAMPLE, step, position)
        return self._views(self.training, index, random)

    def load_validation(self, index: int) -> Views:
        """Give the crops and masks of a held-out sub-slide, the same every time."""
        random = generator(self._recipe.seed, Purpose.VALIDATION, 1, index)
        return self._views(self.validation, index, random)

    def _tissue(
        self, side: Sequence[SubSlide], index: int, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Read a piece's features and cells. Another stands in for one that is all background."""
        for _ in range(_MOST_DRAWS):
            piece = side[index]
            with open_features(piece.file.path, self.corpus.encoder) as opened:
                rows = piece.rows.astype(np.int64)
                features, cells = opened.read(rows), cells_of(opened.grid)[rows]
            is_tissue = features.any(axis=1)
            if is_tissue.any():
                return features[is_tissue], cells[is_tissue]
            index = int(random.integers(len(side)))
        raise MoozyError(
            f"{piece.file.path} and the others have hardly any but all-zero features. Extract "
            "them again without their background."
        )

    def _views(self, side: Sequence[SubSlide], index: int, random: np.random.Generator) -> Views:
        crops, masks = self._recipe.crops, self._recipe.masks
        features, cells = self._tissue(side, index, random)

        def crop(share: float, may_be_masked: bool) -> Crop:
            rows = irregular_crop(cells, share, random)
            places = cells[rows] - cells[rows].min(axis=0)
            is_masked = may_be_masked and random.random() < masks.share_of_crops
            drawn = random.uniform(min(masks.ratio), max(masks.ratio))
            ratio = drawn if is_masked else 0.0
            window = int(places.max()) + 2
            masked = block_mask(places.astype(np.int64), window, ratio, masks, random)
            seen = augmented(features[rows], self._recipe.augment, random)
            return Crop(seen, places, masked, int(random.integers(2**31)))

        return Views(
            [crop(crops.global_share, True) for _ in range(crops.global_count)],
            [crop(crops.local_share, False) for _ in range(crops.local_count)],
        )
