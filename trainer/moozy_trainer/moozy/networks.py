"""These are the MOOZY networks that a run starts from: fresh ones, or those of ``--init``."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from moozy_trainer import networks
from moozy_trainer.data.corpus import Corpus, FeatureFile
from moozy_trainer.moozy.config import Case, Encoder, MoozyRecipe, Stage2Recipe
from moozy_trainer.moozy.small_cohorts import standardise, start_as_mean
from napari_moozy.models.care.checkpoint import CARE_KEY
from napari_moozy.models.checkpoints import LayoutError, read_model
from napari_moozy.models.layers.pooling import MeanPooling
from napari_moozy.models.moozy.case_transformer import CaseTransformer, CaseTransformerConfig
from napari_moozy.models.moozy.checkpoint import Networks, moozy_networks
from napari_moozy.models.moozy.slide_encoder import SlideEncoder, SlideEncoderConfig
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.registry import is_published
from napari_moozy.records import Progress


def read_init(recipe: MoozyRecipe, progress: Progress) -> tuple[Networks, dict[str, object]]:
    """Load the networks of ``--init``, and give the settings that they fix, by dotted key."""
    name = recipe.data.init
    path = downloads.checkpoint(progress) if is_published(name) else networks.init_file(name)
    init = read_model(path, _only_moozy)
    fixed = networks.fixed_settings("encoder", Encoder, init.slide_encoder.config)
    wants_transformer = isinstance(recipe, Stage2Recipe) and recipe.case.pooling == "transformer"
    if wants_transformer and isinstance(init.case_pooling, CaseTransformer):
        fixed |= networks.fixed_settings("case", Case, init.case_pooling.config)
    return init, fixed


def _only_moozy(contents: Mapping[str, Any]) -> Networks:
    if CARE_KEY in contents:
        raise LayoutError("it is a CARE model, not MOOZY", "Use a care recipe with it")
    return moozy_networks(contents)


def new_encoder(
    recipe: MoozyRecipe, corpus: Corpus, training: Sequence[FeatureFile], init: Networks | None
) -> SlideEncoder:
    """Make the slide encoder for a corpus, ready to train on some of its files."""
    encoder = SlideEncoder(SlideEncoderConfig(feat_dim=corpus.width, **recipe.encoder.model_dump()))
    if init is not None:
        encoder.load_state_dict(init.slide_encoder.state_dict())
    else:
        networks.start_linear_layers(encoder)
        _start_token(encoder.cls_token, 1e-6)
        _start_token(encoder.register_tokens, 0.02)
        if recipe.start.as_mean:
            start_as_mean(encoder.blocks)
    if recipe.start.standardise:
        standardise(encoder, training, corpus.encoder, is_new=init is None)
    networks.ready_for_training(encoder, recipe)
    return encoder


def new_pooling(recipe: Stage2Recipe, init: Networks | None) -> CaseTransformer | MeanPooling:
    """Make what turns slide embeddings into a case's. A Stage 1 model has none to start from."""
    if recipe.case.pooling == "mean":
        return MeanPooling()
    settings = recipe.case.model_dump(exclude={"pooling"})
    transformer = CaseTransformer(CaseTransformerConfig(recipe.encoder.d_model, **settings))
    if init is not None and isinstance(init.case_pooling, CaseTransformer):
        transformer.load_state_dict(init.case_pooling.state_dict())
    else:
        _start_token(transformer.case_token, 0.02)
        _start_token(transformer.register_tokens, 0.02)
        if recipe.start.as_mean:
            start_as_mean(transformer.blocks)
    networks.ready_for_training(transformer, recipe)
    return transformer


def _start_token(token: nn.Parameter | None, spread: float) -> None:
    if token is not None:
        nn.init.normal_(token, std=spread)
