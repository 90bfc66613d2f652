"""Fine-tune CARE's whole encoder on labels, under a head for each task."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor

from moozy_trainer.care.config import FinetuneRecipe
from moozy_trainer.care.networks import embed_slides, exported, new_care
from moozy_trainer.data.tasks.samples import Labelled
from moozy_trainer.objectives.supervised.data import CaseSample, LabelledData
from moozy_trainer.objectives.supervised.stage import Supervised
from napari_moozy.models.care.checkpoint import CareNetworks
from napari_moozy.models.care.encoder import CareEncoder
from napari_moozy.models.care.subregions import choose_cells


class FinetuneData(LabelledData):
    """These are labelled cases at CARE's positions, with their classes balanced."""

    choose = staticmethod(choose_cells)

    @staticmethod
    def resampled(samples: Sequence[Labelled]) -> list[Labelled]:
        """Repeat each class until it matches the commonest, if the only task is one of classes."""
        by_label = defaultdict(list)
        for sample in samples:
            by_label[tuple(sample.labels.items())].append(sample)
        labels = [label for key in by_label for label in key]
        if len({task for task, _ in labels}) != 1 or not isinstance(labels[0][1], str):
            return list(samples)
        most = max(map(len, by_label.values()))
        return [sample for alike in by_label.values() for sample in islice(cycle(alike), most)]


class Finetuning(Supervised):
    """In this stage a case's embedding is the mean of its slides'."""

    encoder: CareEncoder

    def __init__(
        self, recipe: FinetuneRecipe, data: FinetuneData, init: CareNetworks | None
    ) -> None:
        encoder = new_care(recipe, data.corpus, init)
        heads = init.heads if init else None
        super().__init__(recipe, data, recipe.encoder.d_model, heads, encoder=encoder)
        self._structuring_weight = recipe.encoder.structuring_weight

    def embed(self, cases: Sequence[CaseSample], seed: int | None) -> tuple[Tensor, Tensor]:
        """Give the mean of each case's slide embeddings, and the region structuring loss."""
        pairs = [embed_slides(self.encoder, case.slides, seed) for case in cases]
        structuring = torch.stack([losses.mean() for _, losses in pairs]).sum()
        embeddings = torch.stack([of_slides.mean(0) for of_slides, _ in pairs])
        return embeddings, self._structuring_weight * structuring

    def export(self) -> dict[str, Any]:
        """Give the checkpoint of the encoder with its task heads."""
        return exported(self.encoder, self._data.corpus, self.heads_in_units())
