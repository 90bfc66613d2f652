"""Load patch encoders from timm, with the preprocessing that each one's configuration asks for."""

import sys
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from napari_moozy.errors import MoozyError
from napari_moozy.models.patch.files import PRESET_HINT, read_weights, weights_file
from napari_moozy.models.patch.pretrained import (
    PretrainedEncoder,
    building,
    class_token_and_patch_mean,
    require_match,
)
from napari_moozy.models.patch.recipes import PLAIN, EncoderRecipe
from napari_moozy.models.patch.vision_transformer import shorten_last_block
from napari_moozy.models.triton_loading import preload_triton


class TimmEncoder(PretrainedEncoder):
    """This runs a timm model that is saved in a folder, without its classifier."""

    def __init__(self, folder: Path, recipe: EncoderRecipe = PLAIN) -> None:
        timm = _import_timm()
        file = weights_file(folder)
        arguments = dict(recipe.timm_arguments)
        if recipe.uses_swiglu:
            arguments |= {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU}
        with building(folder, "timm"):
            # Once the classifier is left out, timm's own loader lets any tensor be missing.
            network = timm.create_model(f"local-dir:{folder}", num_classes=0, **arguments)
            _fill(network, file)
            if recipe.preprocessing:
                transform = recipe.preprocessing.transform()
            else:
                preprocessing = timm.data.resolve_model_data_config(network)
                transform = timm.data.create_transform(**preprocessing)
        super().__init__(network, transform)
        self._folder = folder
        self._joins_patch_mean = recipe.joins_patch_mean
        if not recipe.joins_patch_mean:
            shorten_last_block(network)

    def forward(self, images: Tensor) -> Tensor:
        """Turn what ``prepare`` gave into features [n, width]."""
        if self._joins_patch_mean:
            tokens = self.network.forward_features(images)
            return class_token_and_patch_mean(tokens, self.network.num_prefix_tokens)
        features = self.network(images)
        if features.ndim != 2:
            raise MoozyError(
                f"The patch encoder in {self._folder} gives many vectors for a patch, and does "
                f"not say how to pool them. Set global_pool in its model_args. {PRESET_HINT}"
            )
        return features


def hub_repository(name: str) -> str:
    """Name the Hugging Face repository behind ``hf-hub:ID`` or a name from timm's registry."""
    if name.startswith("hf-hub:"):
        return name.removeprefix("hf-hub:")
    try:
        repository = _import_timm().get_pretrained_cfg(name).hf_hub_id
    except (AttributeError, RuntimeError):
        repository = None
    if not repository:
        raise MoozyError(
            f"The patch encoder {name!r} is not a preset, a folder or a model that timm knows. "
            "Give a preset, a timm name, hf-hub:ID, or the encoder's folder.",
            hint="'napari-moozy models' lists the presets.",
            settings=["patch_encoder"],
        )
    return repository


def _fill(network: Any, file: Path) -> None:
    """Load a file into a network. Only the tensors of its classifier may be left over."""
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    stored = read_weights(file)
    classifier = _classifier_prefixes(network)
    own = {name: it.shape for name, it in stored.items() if not name.startswith(classifier)}
    if own != shapes:
        stored = _converted(stored, network)
    misshapen = {name for name in stored if name in shapes and stored[name].shape != shapes[name]}
    fitting = {name: tensor for name, tensor in stored.items() if name not in misshapen}
    missing, surplus = network.load_state_dict(fitting, strict=False)
    surplus = [name for name in surplus if not name.startswith(classifier)]
    require_match(file, set(missing) - misshapen, misshapen, surplus)


def _classifier_prefixes(network: Any) -> tuple[str, ...]:
    """Give the beginnings of the tensors' names that went when the classifier was left out."""
    classifiers = network.pretrained_cfg.get("classifier") or ()
    kept = list(network.state_dict())
    return tuple(
        prefix
        for classifier in ([classifiers] if isinstance(classifiers, str) else classifiers)
        for prefix in accumulate(f"{part}." for part in classifier.split("."))
        if not any(name.startswith(prefix) for name in kept)
    )


def _converted(stored: Mapping[str, Tensor], network: Any) -> dict[str, Tensor]:
    """Rename tensors from an older layout, as timm does when it loads them itself."""
    convert = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    try:
        converted = dict(convert(dict(stored), network) if convert else stored)
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        return dict(stored)  # They are in no layout that it knows, and will be refused.
    # It also stretches tensors to any size. Only for the positions is that the same network.
    for name in converted.keys() & stored.keys():
        if "pos_embed" not in name and converted[name].numel() != stored[name].numel():
            converted[name] = stored[name]
    return converted


def _import_timm() -> Any:
    """Import timm late, because it takes seconds and feature files do not need it."""
    preload_triton()
    import timm.data

    return timm
