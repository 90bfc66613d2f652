"""iBOT on sub-slides. Masks fall after the regions are made, and before attention within them."""

from typing import Any

import torch
from torch import Tensor, nn

from moozy_trainer.care.config import PretrainingRecipe
from moozy_trainer.care.networks import exported, new_care
from moozy_trainer.care.sub_slides import SubSlideData
from moozy_trainer.data.corpus import Corpus
from moozy_trainer.objectives.distillation.stage import Distillation, Encoded
from napari_moozy.models.care.checkpoint import CareNetworks
from napari_moozy.models.care.encoder import CareEncoder
from napari_moozy.models.layers.dropout import Draw
from napari_moozy.models.layers.packing import Crops


class _Maskable(nn.Module):
    def __init__(self, care: CareEncoder) -> None:
        super().__init__()
        self.care, self.mask_token = care, nn.Parameter(torch.zeros(1, care.config.d_model))


class Pretraining(Distillation[_Maskable]):
    student_has_two_heads = True

    def __init__(
        self,
        recipe: PretrainingRecipe,
        corpus: Corpus,
        data: SubSlideData,
        init: CareNetworks | None,
    ) -> None:
        super().__init__(
            recipe, data, _Maskable(new_care(recipe, corpus, init)), recipe.encoder.d_model
        )
        self._corpus, self._weight = corpus, recipe.encoder.structuring_weight

    def encode(
        self, encoder: _Maskable, crops: Crops, masked: Tensor, wanted: Tensor, draw: Draw | None
    ) -> Encoded:
        own = encoder.care(crops, draw, (masked, encoder.mask_token))
        return Encoded(
            own.embeddings, own.tokens[wanted], self._weight * own.structuring_loss.sum()
        )

    def export(self) -> dict[str, Any]:
        return exported(self.teacher.encoder.care, self._corpus)
