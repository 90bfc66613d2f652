"""Read any model's file without running code from it, and check it against its networks."""

import pickle
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter, ValidationError
from safetensors.torch import load_file
from torch import Tensor, nn

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.format_versions import VERSION_KEY, require_known_version
from napari_moozy.models.heads import HeadKind, Task, TaskHeads
from napari_moozy.models.memory import is_out_of_memory
from napari_moozy.records import PATCH_SIZE, USUAL_MAGNIFICATION, TrainedScale

Parsed = TypeVar("Parsed")
Config = TypeVar("Config")
Network = TypeVar("Network", bound=nn.Module)
MODEL_IN_CHECKPOINT = "model"  # Under this key, a run's checkpoint holds what a model's file does.
_MAX_LAYERS = 256
_MAX_PATCH_SIZE = 8192
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class _HeadsConfig:
    kind: HeadKind
    tasks: tuple[Task, ...]


class LayoutError(Exception):
    """A checkpoint holds something else than a model expects. ``read_model`` adds its path."""

    def __init__(self, problem: str, fix: str = "") -> None:
        usual = "Give a published checkpoint, a file in its layout, or one from moozy-train"
        super().__init__(f"{problem}. {fix or usual}.")


def read_model(path: Path, parse: Callable[[Mapping[str, Any]], Parsed]) -> Parsed:
    """Load a file's tensors, check its version, and build what ``parse`` makes of them."""
    contents = read_tensors(path)
    contents = contents if isinstance(contents, Mapping) else {}
    if "optimiser" in contents and "stage" in contents:  # It is one of a run's checkpoints.
        if MODEL_IN_CHECKPOINT not in contents:
            raise MoozyError(
                f"{path} is a checkpoint of the first release, which can only be resumed. Resume "
                "its run: the checkpoints that follow can be used as models."
            )
        contents = contents[MODEL_IN_CHECKPOINT]
    require_known_version(path, "model", contents.get(VERSION_KEY, 1))
    try:
        return parse(contents)
    except LayoutError as error:
        raise MoozyError(f"{path} is not a usable checkpoint: {error}") from None


def additions(
    patch_encoder: str | None, scale: TrainedScale, heads: TaskHeads | None
) -> dict[str, Any]:
    """Give the keys that any model of ours may add to its own, with the format's version."""
    contents: dict[str, Any] = {} if patch_encoder is None else {"patch_encoder": patch_encoder}
    contents |= {name: value for name, value in asdict(scale).items() if value}
    if heads is not None:
        contents["task_heads"] = heads.state_dict()
        contents["task_heads_config"] = asdict(_HeadsConfig(heads.kind, heads.tasks))
    if contents:
        # The first release would cut slides at its own scale, whatever the file said.
        power = next(iter(scale.magnifications), USUAL_MAGNIFICATION)
        is_usual = scale.patch_size in (None, PATCH_SIZE) and power == USUAL_MAGNIFICATION
        has_values = heads is not None and any(task.kind == "regression" for task in heads.tasks)
        contents[VERSION_KEY] = 1 if is_usual and not has_values else 2
    return contents


def scale_of(contents: Mapping[str, Any]) -> TrainedScale:
    """Give what the checkpoint says of the patches that it was trained on."""
    stated = {name: contents[name] for name in asdict(TrainedScale()) if name in contents}
    scale = config_of(TrainedScale, {"patch scale": stated}, "patch scale")
    if not (0 < (scale.patch_size or 1) <= _MAX_PATCH_SIZE and min((1, *scale.magnifications)) > 0):
        raise LayoutError("its patch size or magnification is impossible")
    return scale


def heads_of(contents: Mapping[str, Any], width: int) -> TaskHeads | None:
    """Build the task heads for embeddings of this width, if the checkpoint has any."""
    if "task_heads_config" not in contents:
        return None
    config = config_of(_HeadsConfig, contents, "task_heads_config")
    return filled(lambda: TaskHeads(config.tasks, config.kind, width), contents, "task_heads")


def read_tensors(path: Path) -> Any:
    """Load safetensors, or what ``torch.save`` wrote if that is only tensors and plain values."""
    require_file(path)
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected pickle protocol")
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Damaged archives raise many types.
        raise MoozyError(f"{path} {_why_unreadable(path, error)}.") from error


def _why_unreadable(path: Path, error: Exception) -> str:
    """Say why a file of tensors did not load, and what to do about it."""
    if isinstance(error, MemoryError) or is_out_of_memory(error):
        return "does not fit in the memory. Close other programs"
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if start == _LFS_POINTER:
        return "is only a pointer of Git LFS, not the weights. Fetch them with 'git lfs pull'"
    if isinstance(error, pickle.UnpicklingError) and (types := _pickled_types(path, error)):
        return (
            f"is not a checkpoint of plain tensors: it also holds {', '.join(types)}. Loading "
            "those could run pickled code, so it was not loaded. Ask its makers for a file of "
            "plain values, and tell them these names"
        )
    return "is damaged, or is not a checkpoint. Download or copy it again"


def _pickled_types(path: Path, error: Exception) -> list[str]:
    """Name the classes and functions that a pickle refers to, without loading any of them."""
    try:
        return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    except (RuntimeError, ValueError, pickle.UnpicklingError):
        # torch lists only a zip archive's. For an older file, its error names the first.
        return re.findall(r"GLOBAL (\S+)", str(error))[:1]


def config_of(kind: type[Config], contents: Mapping[str, Any], key: str) -> Config:
    """Validate the settings under ``key`` as a dataclass of this ``kind``."""
    if key not in contents:
        raise LayoutError(f"it holds no {key}")
    try:
        config = TypeAdapter(kind).validate_python(contents[key])
    except ValidationError as error:
        raise LayoutError(f"its {key} is malformed") from error
    # Every other setting shows in the tensors, but a default here could be silently wrong.
    names = "n_heads", "num_heads"
    if any(hasattr(config, name) and name not in contents[key] for name in names):
        raise LayoutError(f"its {key} gives no number of heads")
    return config


def check_sizes(width: int, heads: int, layers: int) -> None:
    """Refuse sizes that no transformer has, before anything of that size is built."""
    if not (0 < heads <= min(width, 1024) and width % heads == 0 and 0 < layers <= _MAX_LAYERS):
        raise LayoutError(f"no network has width {width}, {heads} heads and {layers} layers")


def filled(build: Callable[[], Network], contents: Mapping[str, Any], key: str) -> Network:
    """Build a network with the weights under ``key``, frozen, in float32 on the CPU.

    Every tensor must be there, be finite and have its shape, and there may be no others.
    """
    stored = contents.get(key)
    if not isinstance(stored, Mapping):
        raise LayoutError(f"it holds no {key}")
    try:
        with torch.device("meta"):  # Allocates nothing until the shapes are known to match.
            network = build()
    except RuntimeError as error:
        raise LayoutError(f"the sizes of its {key} are impossible") from error
    expected = network.state_dict()
    for name, blank in expected.items():
        tensor = stored.get(name)
        if not isinstance(tensor, Tensor):
            raise LayoutError(f"{key} lacks {name}")
        if tensor.shape != blank.shape:
            raise LayoutError(f"{key}.{name} is {list(tensor.shape)}, not {list(blank.shape)}")
        if not tensor.isfinite().all():
            raise LayoutError(f"{key}.{name} holds NaN or infinite values")
    if extra := [name for name in stored if name not in expected]:
        raise LayoutError(f"{key} holds {extra[0]}, which its configuration does not describe")
    network.load_state_dict({name: stored[name].float() for name in expected}, assign=True)
    return network.eval().requires_grad_(False)
