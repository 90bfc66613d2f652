"""Pretrain CARE's encoder on sub-slides, by self-distillation as in iBOT."""

from typing import Any

import torch
from torch import Tensor, nn

from moozy_trainer.care.config import PretrainingRecipe
from moozy_trainer.care.networks import exported, new_care
from moozy_trainer.care.sub_slides import SubSlideData
from moozy_trainer.objectives.distillation.stage import Distillation, Encoded
from napari_moozy.models.care.checkpoint import CareNetworks
from napari_moozy.models.care.encoder import CareEncoder
from napari_moozy.models.layers.dropout import Draw
from napari_moozy.models.layers.packing import Crops


class _Maskable(nn.Module):
    def __init__(self, care: CareEncoder) -> None:
        super().__init__()
        self.care = care
        self.mask_token = nn.Parameter(torch.zeros(1, care.config.d_model))


class Pretraining(Distillation[_Maskable]):
    """In this stage masks fall after the regions are made, and before attention within them."""

    student_has_two_heads = True

    def __init__(
        self, recipe: PretrainingRecipe, data: SubSlideData, init: CareNetworks | None
    ) -> None:
        encoder = _Maskable(new_care(recipe, data.corpus, init))
        super().__init__(recipe, data, encoder, recipe.encoder.d_model)
        self._corpus = data.corpus
        self._structuring_weight = recipe.encoder.structuring_weight

    def encode(
        self, encoder: _Maskable, crops: Crops, masked: Tensor, wanted: Tensor, draw: Draw | None
    ) -> Encoded:
        """Encode the crops with masked patches replaced. The penalty is the structuring loss."""
        encoded = encoder.care(crops, draw, (masked, encoder.mask_token))
        penalty = self._structuring_weight * encoded.structuring_loss.sum()
        return Encoded(encoded.embeddings, encoded.tokens[wanted], penalty)

    def export(self) -> dict[str, Any]:
        """Give the checkpoint of the teacher's encoder."""
        return exported(self.teacher.encoder.care, self._corpus)
