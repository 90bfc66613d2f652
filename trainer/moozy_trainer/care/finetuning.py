"""The whole encoder learns from labels, under a head for each task."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

from torch import Tensor

from moozy_trainer.care.config import FinetuneRecipe
from moozy_trainer.care.networks import embed_slides, exported, new_care
from moozy_trainer.data.corpus import Corpus
from moozy_trainer.data.tasks.samples import Labelled
from moozy_trainer.objectives.supervised.data import CaseSample, Stage2Data
from moozy_trainer.objectives.supervised.stage import Supervised
from napari_moozy.models.care.checkpoint import CareNetworks
from napari_moozy.models.care.encoder import CareEncoder
from napari_moozy.models.care.subregions import choose_cells


class FinetuneData(Stage2Data):
    choose = staticmethod(choose_cells)

    @staticmethod
    def resampled(samples: Sequence[Labelled]) -> list[Labelled]:
        """With one task of classes, each class is drawn as often as the commonest."""
        by_label = defaultdict(list)
        for sample in samples:
            by_label[tuple(sample.labels.items())].append(sample)
        labels = [label for key in by_label for label in key]
        if len({task for task, _ in labels}) != 1 or not isinstance(labels[0][1], str):
            return list(samples)
        most = max(map(len, by_label.values()))
        return [sample for own in by_label.values() for sample in islice(cycle(own), most)]


class Finetuning(Supervised):
    encoder: CareEncoder

    def __init__(
        self, recipe: FinetuneRecipe, corpus: Corpus, data: FinetuneData, init: CareNetworks | None
    ) -> None:
        encoder, heads = new_care(recipe, corpus, init), init.heads if init else None
        super().__init__(recipe, data, recipe.encoder.d_model, heads, encoder=encoder)
        self._corpus, self._weight = corpus, recipe.encoder.structuring_weight

    def embed(self, case: CaseSample, seed: int | None) -> tuple[Tensor, Tensor]:
        embeddings, structuring = embed_slides(self.encoder, case.slides, seed)
        return embeddings.mean(0, keepdim=True), self._weight * structuring.mean()

    def export(self) -> dict[str, Any]:
        return exported(self.encoder, self._corpus, self.heads)
