"""The CARE encoder that a run starts from, and how samples are given to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from moozy_trainer.care.config import CareRecipe
from moozy_trainer.data.corpus import Corpus
from moozy_trainer.networks import ready_for_training, start_linear_layers
from moozy_trainer.objectives.supervised.data import SlideTokens
from napari_moozy.models.care.checkpoint import CareNetworks, care_contents
from napari_moozy.models.care.encoder import CareConfig, CareEncoder
from napari_moozy.models.heads import TaskHeads
from napari_moozy.models.layers.dropout import Draw
from napari_moozy.models.layers.packing import Crops


def new_care(recipe: CareRecipe, corpus: Corpus, init: CareNetworks | None) -> CareEncoder:
    settings = recipe.encoder.model_dump(exclude={"structuring_weight"})
    encoder = CareEncoder(CareConfig(corpus.width, **settings))
    generator = encoder.generator
    if init is not None:
        encoder.load_state_dict(init.slide_encoder.state_dict())
    else:
        start_linear_layers(encoder)
        for token in (
            generator.stack.cls_token,
            generator.pooling.query,
            encoder.regions.cls_token,
        ):
            nn.init.normal_(token, std=0.02)
        # So that a window's descriptors start as the mean of its patches, and likeness means that.
        for attention in (generator.pooling, *generator.stack.blocks):
            for name in ("v_proj", "out_proj"):
                nn.init.eye_(attention.get_parameter(f"{name}.weight"))
    ready_for_training(encoder, recipe)
    for layer in (generator.pooling.k_proj, encoder.score):  # These biases cancel in a softmax too.
        layer.bias.requires_grad_(False)
    return encoder


def embed_slides(
    encoder: CareEncoder, slides: Sequence[SlideTokens], seed: int | None
) -> tuple[Tensor, Tensor]:
    """Embeddings and structuring losses. With no seed, there is no dropout."""
    features, cells = (
        torch.from_numpy(np.concatenate(arrays))
        for arrays in zip(*((it.features, it.positions) for it in slides), strict=True)
    )
    crops = Crops(
        features.to(encoder.score.weight.device), cells, [len(it.features) for it in slides]
    )
    encoded = encoder(crops, None if seed is None else Draw(seed, [it.noise_key for it in slides]))
    return encoded.embeddings, encoded.structuring_loss


def exported(
    encoder: CareEncoder, corpus: Corpus, heads: TaskHeads | None = None
) -> dict[str, Any]:
    return care_contents(CareNetworks(encoder, corpus.encoder, corpus.patch_size, heads))
