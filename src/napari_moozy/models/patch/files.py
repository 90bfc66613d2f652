"""Find and read the files of a patch encoder that timm or transformers saved in a folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.models.patch.recipes import EncoderRecipe

CONFIG_FILE = "config.json"
PROCESSOR_FILE = "preprocessor_config.json"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in the order that both prefer
PRESET_HINT = "If it is a copy of a preset, give its folder the preset's name."
_WRAPPERS = ("state_dict_ema", "model_ema", "state_dict", "model")  # in the order that timm prefers


def read_config(file: Path) -> dict[str, Any]:
    """Read a configuration that is written in JSON."""
    require_file(file)
    try:
        config = json.loads(file.read_bytes())
    except ValueError as error:
        raise MoozyError(f"{file} is damaged: it is not JSON. Copy it again.") from error
    if not isinstance(config, dict):
        raise MoozyError(f"{file} holds no settings. Use the file that the encoder came with.")
    return config


def is_for_transformers(folder: Path) -> bool:
    """Tell whether a folder is in the layout of transformers. If not, it is in timm's."""
    config = read_config(folder / CONFIG_FILE)
    if "architecture" in config:
        return False
    if "model_type" in config:
        return True
    raise MoozyError(
        f"{folder / CONFIG_FILE} is not a configuration of timm or of transformers: it names no "
        "architecture and no model_type. Give a patch encoder that one of them saved."
    )


def config_names(folder: Path, recipe: EncoderRecipe) -> list[str]:
    """Name the files that decide the features besides the weights, with ``config.json`` first."""
    needs_processor = is_for_transformers(folder) and recipe.preprocessing is None
    return [CONFIG_FILE, PROCESSOR_FILE] if needs_processor else [CONFIG_FILE]


def weights_file(folder: Path) -> Path:
    """Give the file of weights that is loaded from a folder, which must be a patch encoder's."""
    weights = [folder / name for name in WEIGHT_FILES if (folder / name).is_file()]
    if not weights or not (folder / CONFIG_FILE).is_file():
        raise MoozyError(
            f"{folder} is not a patch encoder. Give a folder that holds {CONFIG_FILE}, and all "
            f"the weights in one {' or '.join(WEIGHT_FILES)}."
        )
    return weights[0]


def encoder_files(folder: Path, recipe: EncoderRecipe) -> list[Path]:
    """Give every file that is loaded from a folder: the configurations, and then the weights."""
    weights = weights_file(folder)
    configs = [folder / name for name in config_names(folder, recipe)]
    if not configs[-1].is_file():
        raise MoozyError(
            f"{folder} lacks {PROCESSOR_FILE}, which says how patches are resized and "
            f"normalised. Add the one that the encoder came with. {PRESET_HINT}"
        )
    return [*configs, weights]


def read_weights(file: Path) -> dict[str, Tensor]:
    """Read a network's tensors by name, without running any code from the file."""
    stored = read_tensors(file)
    if isinstance(stored, Mapping):
        stored = next((stored[key] for key in _WRAPPERS if stored.get(key) is not None), stored)
    if not (isinstance(stored, Mapping) and all(isinstance(it, Tensor) for it in stored.values())):
        raise MoozyError(
            f"{file} is not a table of one network's tensors. Save the network's state_dict alone."
        )
    # Training on several GPUs puts this before every name.
    return {str(name).removeprefix("module."): tensor for name, tensor in stored.items()}
