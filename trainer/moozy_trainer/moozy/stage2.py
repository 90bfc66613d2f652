"""The slide encoder, the case transformer and the task heads learn from labels together."""

from typing import Any

import torch
from torch import Tensor

from moozy_trainer.config import Stage2Recipe
from moozy_trainer.data.corpus import Corpus
from moozy_trainer.networks import new_encoder, new_pooling
from moozy_trainer.objectives.supervised.data import CaseSample, Stage2Data
from moozy_trainer.objectives.supervised.stage import Supervised
from napari_moozy.models.layers.dropout import Draw
from napari_moozy.models.layers.pooling import MeanPooling
from napari_moozy.models.moozy.case_transformer import CaseTransformer
from napari_moozy.models.moozy.checkpoint import Networks, checkpoint_contents
from napari_moozy.models.moozy.slide_encoder import SlideEncoder


class Stage2(Supervised):
    encoder: SlideEncoder
    pooling: CaseTransformer | MeanPooling

    def __init__(
        self, recipe: Stage2Recipe, corpus: Corpus, data: Stage2Data, init: Networks | None
    ) -> None:
        encoder, pooling = new_encoder(recipe, corpus.width, init), new_pooling(recipe, init)
        super().__init__(
            recipe,
            data,
            recipe.encoder.d_model,
            init.heads if init else None,
            encoder=encoder,
            pooling=pooling,
        )
        self._patch_encoder = corpus.encoder
        assert encoder.mask_token is not None
        encoder.mask_token.requires_grad_(False)

    def embed(self, case: CaseSample, seed: int | None) -> tuple[Tensor, Tensor]:
        device, embeddings = self.encoder.norm.weight.device, []
        for slide in case.slides:
            inputs = (
                torch.from_numpy(it).to(device)[None] for it in (slide.features, slide.positions)
            )
            draw = None if seed is None else Draw(seed, [slide.noise_key])
            embeddings.append(self.encoder(*inputs, draw=draw).embedding)
        draw = None if seed is None else Draw(seed + 1, [case.noise_key])
        return self.pooling(torch.stack(embeddings, 1), draw).embedding, torch.zeros(
            (), device=device
        )

    def export(self) -> dict[str, Any]:
        return checkpoint_contents(
            Networks(self.encoder, self.pooling, self._patch_encoder, self.heads)
        )
