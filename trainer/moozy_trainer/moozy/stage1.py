"""Stage 1 trains MOOZY's slide encoder by self-distillation, with no labels."""

from typing import Any

import torch
from torch import Tensor

from moozy_trainer.moozy.config import Stage1Recipe
from moozy_trainer.moozy.networks import new_encoder
from moozy_trainer.moozy.small_cohorts import in_authors_layout
from moozy_trainer.moozy.stage1_data import Stage1Data
from moozy_trainer.objectives.distillation.stage import Distillation, Encoded
from napari_moozy.models.layers.dropout import Draw
from napari_moozy.models.layers.packing import Crops
from napari_moozy.models.layers.pooling import MeanPooling
from napari_moozy.models.moozy.checkpoint import Networks, checkpoint_contents
from napari_moozy.models.moozy.slide_encoder import SlideEncoder


class Stage1(Distillation[SlideEncoder]):
    """The student and the teacher are MOOZY slide encoders, and the teacher becomes the model."""

    def __init__(self, recipe: Stage1Recipe, data: Stage1Data, init: Networks | None) -> None:
        encoder = new_encoder(recipe, data.corpus, data.training, init)
        super().__init__(recipe, data, encoder, recipe.encoder.d_model)
        self._corpus = data.corpus

    def encode(
        self, encoder: SlideEncoder, crops: Crops, masked: Tensor, wanted: Tensor, draw: Draw | None
    ) -> Encoded:
        """Give the crops' CLS tokens and the wanted patch tokens. MOOZY adds no penalty."""
        cls, patches = encoder.encode_crops(crops, masked, wanted, draw)
        return Encoded(cls, patches, torch.zeros((), device=cls.device))

    def export(self) -> dict[str, Any]:
        """Give the teacher's slide encoder, in the authors' Stage 1 layout."""
        corpus = self._corpus
        encoder = in_authors_layout(self.teacher.encoder)
        networks = Networks(encoder, MeanPooling(), corpus.encoder, scale=corpus.scale)
        contents = checkpoint_contents(networks)
        contents["meta"] |= {"patch_size_dynamic": True, "output_dim": len(self.cls_centre)}
        return contents
