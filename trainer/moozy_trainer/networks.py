"""The networks that a run starts from: fresh, or those of ``--init``."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import nn

from moozy_trainer.care.config import CareEncoderSettings, CareRecipe
from moozy_trainer.config import Case, Encoder, MoozyRecipe, Recipe, Stage2Recipe
from napari_moozy.errors import MoozyError
from napari_moozy.models.care.checkpoint import CARE_KEY, CareNetworks, care_networks
from napari_moozy.models.checkpoints import LayoutError, read_model
from napari_moozy.models.layers.blocks import Block
from napari_moozy.models.layers.pooling import MeanPooling
from napari_moozy.models.moozy.case_transformer import CaseTransformer, CaseTransformerConfig
from napari_moozy.models.moozy.checkpoint import Networks, moozy_networks, read_checkpoint
from napari_moozy.models.moozy.slide_encoder import SlideEncoder, SlideEncoderConfig
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.registry import MODELS, is_published
from napari_moozy.records import Progress
from napari_moozy.store.training_run import MODEL_FILE

_NOT_ARCHITECTURE = {"dropout", "layer_drop", "pooling", "target_rank", "structuring_weight"}


def read_init(recipe: Recipe, progress: Progress) -> Networks | CareNetworks | None:
    if not (init := recipe.data.init):
        return None
    is_care = isinstance(recipe, CareRecipe)
    if is_published(init) and is_care:
        raise MoozyError("CARE cannot start from MOOZY's weights. Give --init a run of care.")
    if is_published(init):
        return read_checkpoint(downloads.checkpoint(progress))
    path = Path(init) / MODEL_FILE if Path(init).is_dir() else Path(init)
    if path.name in MODELS and not is_published(path.name) and not path.exists():
        raise MoozyError(f"{path.name} knows no real tissue. Give --init a run of your own.")
    if not path.exists():
        raise MoozyError(
            f"{path} does not exist. Give --init a finished run, a checkpoint file, or moozy."
        )
    return read_model(path, care_networks) if is_care else read_model(path, _only_moozy)


def _only_moozy(contents: Mapping[str, Any]) -> Networks:
    if CARE_KEY in contents:
        raise LayoutError("it is a CARE model, not MOOZY", "Use a care recipe with it")
    return moozy_networks(contents)


def architecture_of(init: Networks | CareNetworks, recipe: Recipe) -> dict[str, object]:
    """The settings that the starting weights fix, by dotted key."""
    kind = CareEncoderSettings if isinstance(init, CareNetworks) else Encoder
    sections = [("encoder", kind.model_fields, asdict(init.slide_encoder.config))]
    wants_transformer = isinstance(recipe, Stage2Recipe) and recipe.case.pooling == "transformer"
    if wants_transformer and isinstance(init.case_pooling, CaseTransformer):
        sections.append(("case", Case.model_fields, asdict(init.case_pooling.config)))
    return {
        f"{section}.{name}": config[name]
        for section, fields, config in sections
        for name in fields
        if name not in _NOT_ARCHITECTURE
    }


def new_encoder(recipe: MoozyRecipe, width: int, init: Networks | None) -> SlideEncoder:
    encoder = SlideEncoder(SlideEncoderConfig(feat_dim=width, **recipe.encoder.model_dump()))
    if init is not None:
        encoder.load_state_dict(init.slide_encoder.state_dict())
    else:
        start_linear_layers(encoder)
        _start_token(encoder.cls_token, 1e-6)
        _start_token(encoder.register_tokens, 0.02)
    ready_for_training(encoder, recipe)
    return encoder


def new_pooling(recipe: Stage2Recipe, init: Networks | None) -> CaseTransformer | MeanPooling:
    if recipe.case.pooling == "mean":
        return MeanPooling()
    settings = recipe.case.model_dump(exclude={"pooling"})
    transformer = CaseTransformer(CaseTransformerConfig(recipe.encoder.d_model, **settings))
    if init is not None and isinstance(init.case_pooling, CaseTransformer):
        transformer.load_state_dict(init.case_pooling.state_dict())
    else:
        _start_token(transformer.case_token, 0.02)
        _start_token(transformer.register_tokens, 0.02)
    ready_for_training(transformer, recipe)
    return transformer


def start_linear_layers(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)


def _start_token(token: nn.Parameter | None, spread: float) -> None:
    if token is not None:
        nn.init.normal_(token, std=spread)


def ready_for_training(network: nn.Module, recipe: Recipe) -> None:
    for block in network.modules():
        if isinstance(block, Block):
            block.recompute = recipe.runtime.activation_checkpointing
            # A bias on every key cancels in the softmax. Its gradient is only rounding error,
            # which Adam would blow up into steps that differ with how a batch is divided.
            last = block.k_norm if isinstance(block.k_norm, nn.LayerNorm) else block.k_proj
            last.bias.requires_grad_(False)
