"""These are the steps that any model takes to start a run, from nothing or from ``--init``."""

from pathlib import Path

from torch import nn

from moozy_trainer.config import Recipe, Section
from napari_moozy.errors import MoozyError
from napari_moozy.models.layers.blocks import Block
from napari_moozy.pipeline.registry import MODELS, is_published
from napari_moozy.store.training_run.folder import MODEL_FILE

_NOT_ARCHITECTURE = {"dropout", "layer_drop", "pooling", "target_rank", "structuring_weight"}


def init_file(init: str) -> Path:
    """Give the model file that ``--init`` names, which may be by its run's folder."""
    path = Path(init) / MODEL_FILE if Path(init).is_dir() else Path(init)
    if path.exists():
        return path
    if path.name in MODELS and not is_published(path.name):
        raise MoozyError(f"{path.name} knows no real tissue. Give --init a run of your own.")
    raise MoozyError(
        f"{path} does not exist. Give --init a finished run, a checkpoint file, or moozy. To "
        "resume a run without it, give that run's config.toml as the recipe."
    )


def fixed_settings(name: str, section: type[Section], config: object) -> dict[str, object]:
    """Give, by dotted key, the settings of a section that a loaded network's config fixes."""
    fields = (field for field in section.model_fields if field not in _NOT_ARCHITECTURE)
    return {f"{name}.{field}": getattr(config, field) for field in fields}


def start_linear_layers(network: nn.Module) -> None:
    """Give every linear layer small random weights and no bias."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)


def ready_for_training(network: nn.Module, recipe: Recipe) -> None:
    """Set the blocks' activation checkpointing, and freeze the biases that cannot learn."""
    for block in network.modules():
        if isinstance(block, Block):
            block.recompute = recipe.runtime.activation_checkpointing
            # A bias on every key cancels in the softmax. Its gradient is only rounding error,
            # which Adam would blow up into steps that differ with how a batch is divided.
            last = block.k_norm if isinstance(block.k_norm, nn.LayerNorm) else block.k_proj
            last.bias.requires_grad_(False)
