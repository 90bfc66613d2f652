"""Load patch encoders in the layout of transformers, each with its own image processor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from napari_moozy.errors import MoozyError
from napari_moozy.models.patch.files import (
    CONFIG_FILE,
    encoder_files,
    read_config,
    read_weights,
)
from napari_moozy.models.patch.pretrained import (
    PretrainedEncoder,
    building,
    class_token_and_patch_mean,
    require_match,
)
from napari_moozy.models.patch.recipes import PLAIN, EncoderRecipe
from napari_moozy.models.triton_loading import preload_triton

# A configuration does not say which output is the feature, so only these kinds are taken.
_WITH_CLASS_TOKEN = ("dinov2", "dinov2_with_registers", "dinov3_vit", "vit")
_WITH_POOLED_OUTPUT = ("convnext", "resnet")
_UNUSED_PARTS = ("classifier.", "pooler.")  # They come after the feature.
_ONLY_THIS_FOLDER: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class TransformersEncoder(PretrainedEncoder):
    """This runs a transformers model that is saved in a folder, without its classifier."""

    linear_layers_per_block = 6  # timm has four, as it joins those of query, key and value.

    def __init__(self, folder: Path, recipe: EncoderRecipe = PLAIN) -> None:
        require_runnable(folder)
        *configs, weights = encoder_files(folder, recipe)
        for file in configs:
            read_config(file)  # transformers' own message would not say that it is damaged.
        preload_triton()
        import transformers

        with building(folder, "transformers"), _quiet(transformers):
            network = _network(transformers, folder, weights)
            if recipe.preprocessing:
                transform = recipe.preprocessing.transform()
            else:
                load = transformers.AutoImageProcessor.from_pretrained
                transform = partial(_processed, load(folder, **_ONLY_THIS_FOLDER))
        super().__init__(network, transform)
        self._joins_patch_mean = recipe.joins_patch_mean

    def forward(self, images: Tensor) -> Tensor:
        """Turn what ``prepare`` gave into features [n, width]."""
        output, config = self.network(pixel_values=images, return_dict=True), self.network.config
        if config.model_type in _WITH_POOLED_OUTPUT:
            return output.pooler_output.flatten(1)
        if self._joins_patch_mean:
            first_patch = 1 + getattr(config, "num_register_tokens", 0)
            return class_token_and_patch_mean(output.last_hidden_state, first_patch)
        return output.last_hidden_state[:, 0]


def require_runnable(folder: Path) -> None:
    """Refuse a model that cannot be run here. This needs only its ``config.json``."""
    config = read_config(folder / CONFIG_FILE)
    if config.get("auto_map"):
        raise MoozyError(
            f"The patch encoder in {folder} needs code of its own, which is never run. Compute "
            "its features with its makers' tools, and give the feature files."
        )
    kinds = sorted(_WITH_CLASS_TOKEN + _WITH_POOLED_OUTPUT)
    if config["model_type"] not in kinds:
        raise MoozyError(
            f"The patch encoder in {folder} is of the kind {config['model_type']!r}, and which of "
            f"its outputs is the feature is not known. Give one of the kinds {', '.join(kinds)}."
        )
    if find_spec("transformers") is None:
        raise MoozyError(
            f"The patch encoder in {folder} needs the library transformers. Install it.",
            hint='Run: pip install "napari-moozy[encoders]"',
        )


def _network(transformers: Any, folder: Path, weights: Path) -> Any:
    """Build the network with a file's weights. transformers alone would fill any gap at random."""
    config = transformers.AutoConfig.from_pretrained(folder, **_ONLY_THIS_FOLDER)
    arguments = {"add_pooling_layer": False} if config.model_type == "vit" else {}
    network, found = transformers.MODEL_MAPPING[type(config)].from_pretrained(
        None,
        config=config,
        state_dict=read_weights(weights),
        dtype=torch.float32,
        ignore_mismatched_sizes=True,  # They are then listed, and refused below.
        output_loading_info=True,
        **arguments,
    )
    misshapen = [name for name, *_ in found["mismatched_keys"]]
    own_names = [
        name.removeprefix(f"{network.base_model_prefix}.") for name in found["unexpected_keys"]
    ]
    surplus = [name for name in own_names if not name.startswith(_UNUSED_PARTS)]
    require_match(weights, found["missing_keys"], misshapen, surplus)
    return network


def _processed(processor: Any, image: Image.Image) -> Tensor:
    return processor(images=image, return_tensors="pt")["pixel_values"][0]


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    """Hide its progress bar and its table of unused tensors, which we judge ourselves."""
    logging = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
