"""Estimate a run's time and memory, from its arithmetic and this machine's speed at that."""

import time
from typing import NamedTuple

import torch

from moozy_trainer.config import SupervisedRecipe
from moozy_trainer.recipe_files import flattened
from napari_moozy.models.device import Compute
from napari_moozy.models.products import linear
from napari_moozy.progress import roughly
from napari_moozy.store.encoder_presets import PRESETS

_SHARE_OF_PEAK = 0.5  # that a network reaches of the speed of one large product
_SECONDS_TO_READ_PATCH, _SECONDS_A_CASE, _SECONDS_AROUND = 0.004, 0.001, 25
_GFLOP_BY_WIDTH = {384: 12, 768: 35, 1024: 120}  # for one patch in a vision transformer
_GFLOP_OF_LARGER, _GFLOP_OF_LUNIT = 400, 45
_BASE_GB, _ENCODER_GB = 1.0, 1.0


class Estimate(NamedTuple):
    """This is rough: it is often out by a factor of two."""

    device: str
    extraction_seconds: float
    training_seconds: float
    memory_gb: float
    disk_gb: float

    @property
    def words(self) -> str:
        """This gives it in a sentence."""
        room = f"{max(0.1, self.disk_gb):.1f} GB of disk"
        features = f"features take {roughly(self.extraction_seconds)} and {room}, and "
        return (
            f"As a rough estimate for this machine's {self.device}, "
            f"{features * bool(self.extraction_seconds)}training takes "
            f"{roughly(self.training_seconds)}, in {self.memory_gb:.1f} GB of memory."
        )


class Workload(NamedTuple):
    """This is how much there is to do. ``patches`` are a usual slide's, and the largest's."""

    slides_to_encode: int
    training_cases: int
    training_slides: int
    patches: tuple[float, int]
    encoder: str
    width: int | None
    pretrains: bool


def estimate(recipe: SupervisedRecipe, work: Workload, compute: Compute) -> Estimate:
    """Count the floating-point operations of extraction and training, and time a few."""
    speed = _SHARE_OF_PEAK * _flop_per_second(compute)
    preset, settings = PRESETS.get(work.encoder), flattened(recipe)
    width = work.width or (preset.width if preset else 384)
    gflop = _GFLOP_BY_WIDTH.get(width, _GFLOP_OF_LARGER) if preset else 0
    gflop = _GFLOP_OF_LUNIT if preset and preset.name == "lunit" else gflop  # It has 8 px tokens.
    to_encode = work.slides_to_encode * work.patches[0]
    extraction = to_encode * (gflop * 1e9 / speed + _SECONDS_TO_READ_PATCH)

    model = int(str(settings["encoder.d_model"]))
    layers = int(str(settings.get("encoder.n_layers", 6)))
    block = 4 * model**2 + 2 * model * int(str(settings.get("encoder.dim_feedforward", 4 * model)))
    usual, most = (min(count, recipe.tokens.cap or count) for count in work.patches)
    # The last block computes only keys and values. A gradient costs two passes more.
    products = width * model + 2 * model**2 + (layers - 1) * (block + 2 * usual * model)
    epoch = work.training_slides * usual * 6 * products / speed
    epoch += work.training_cases * _SECONDS_A_CASE
    epochs = recipe.train.steps * recipe.train.batch / max(1, work.training_cases)
    training = _SECONDS_AROUND + epoch * (epochs or recipe.train.epochs) * (1 + work.pretrains)
    held = 1 if recipe.runtime.activation_checkpointing else layers
    memory = _BASE_GB + (2 * 16 * layers * block + 4 * 16 * held * model * most) / 1e9
    memory = max(
        memory, _BASE_GB + _ENCODER_GB * bool(gflop and to_encode) * (width / 384) ** 2 / 2
    )
    return Estimate(
        compute.device.upper(), extraction, training, memory, to_encode * width * 4 / 1e9
    )


def _flop_per_second(compute: Compute) -> float:
    side = 1024 if compute.device == "cpu" else 8192
    square, seconds = torch.ones(side, side, device=compute.device), []
    for _ in range(4):
        started = time.perf_counter()
        with compute.autocast():
            linear(square, square)[0, 0].item()  # Reading a value waits for a GPU.
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)
