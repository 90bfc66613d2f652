"""This is what the patch encoders of timm and of transformers have in common."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from napari_moozy.errors import MoozyError
from napari_moozy.models.memory import is_out_of_memory
from napari_moozy.models.patch.files import CONFIG_FILE, PRESET_HINT
from napari_moozy.models.patch.resizing import DevicePreprocessing
from napari_moozy.records import Pixels


class PretrainedEncoder(nn.Module):
    """This holds a frozen network, and the transform that turns an image into its input."""

    cpu_batch = 1  # Fastest when a batch's activations fit in the CPU's cache.

    def __init__(self, network: Any, transform: Any) -> None:
        super().__init__()
        self.network = network
        self._transform = transform
        self._on_device: dict[tuple[int, str], DevicePreprocessing | None] = {}
        self.eval().requires_grad_(False)

    def prepare(self, patches: Pixels, device: str) -> Tensor:
        """Turn uint8 [n, side, side, 3] into the network's input. A GPU is sent the raw pixels."""
        side = patches.shape[1]
        if device != "cpu" and (side, device) not in self._on_device:
            self._on_device[side, device] = DevicePreprocessing.of(self._transform, side, device)
        preprocess = self._on_device.get((side, device))
        if preprocess is None:
            images = [self._transform(Image.fromarray(patch)) for patch in patches]
            return torch.stack(images).to(device)
        pixels = torch.from_numpy(patches)
        if device == "cuda":
            return preprocess(pixels.pin_memory().to(device, non_blocking=True))
        return preprocess(pixels.to(device))


def class_token_and_patch_mean(tokens: Tensor, first_patch: int) -> Tensor:
    """Turn tokens [n, count, width] into [n, 2 x width]. Registers are left out."""
    return torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], dim=1)


@contextmanager
def building(folder: Path, library: str) -> Iterator[None]:
    """Turn a library's failure to build a network into a message that gives its reason."""
    try:
        yield
    except MoozyError:
        raise
    except Exception as error:  # A setting that it cannot take raises any type.
        if isinstance(error, MemoryError) or is_out_of_memory(error):
            raise MoozyError(
                f"The patch encoder in {folder} does not fit in the memory. Close other programs, "
                "or choose a smaller one."
            ) from error
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise MoozyError(
            f"{library} cannot build the patch encoder in {folder} ({reason}). Check its "
            "configuration, or update the library.",
            hint=f"Run: pip install --upgrade {library}",
        ) from error


def require_match(
    file: Path, missing: Collection[str], misshapen: Collection[str], surplus: Collection[str]
) -> None:
    """Refuse weights that are not exactly the network's, since the rest would stay random."""
    kinds = {"missing": missing, "of another shape": misshapen, "with no place": surplus}
    problems = [
        f"{len(names)} {kind}, such as {min(names)}" for kind, names in kinds.items() if names
    ]
    if problems:
        raise MoozyError(
            f"The tensors in {file} do not fit the network that its {CONFIG_FILE} describes: "
            f"{'; '.join(problems)}. Give the weights and the configuration of one model. "
            f"{PRESET_HINT}"
        )
