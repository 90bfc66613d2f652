"""Find the GPU and the weights in one worker process. The window never imports this module."""

from napari_moozy.models.gpus import find_gpu
from napari_moozy.models.nvidia import DeviceProblem
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.weights_state import WeightsState


def check_machine(
    needs_weights: bool, patch_encoder: str | None
) -> tuple[str | None, DeviceProblem | None, WeightsState | None]:
    """Give the usable GPU, what keeps one from being used, and the state of the weights."""
    gpu = find_gpu()
    return gpu.device, gpu.problem, downloads.state(patch_encoder) if needs_weights else None
