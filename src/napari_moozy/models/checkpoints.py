"""Read any model's file without running code from it, and check it against its networks."""

import pickle
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.format_versions import VERSION_KEY, newest_version, require_known_version
from napari_moozy.models.heads import HeadKind, Task, TaskHeads

Parsed = TypeVar("Parsed")
Config = TypeVar("Config")
Network = TypeVar("Network", bound=nn.Module)
_MAX_LAYERS = 256


@dataclass(frozen=True)
class _HeadsConfig:
    kind: HeadKind
    tasks: tuple[Task, ...]


class LayoutError(Exception):
    def __init__(self, problem: str, fix: str = "") -> None:
        usual = "Give the authors' moozy.pt, a file in its layout, or one from moozy-train"
        super().__init__(f"{problem}. {fix or usual}.")


def read_model(path: Path, parse: Callable[[Mapping[str, Any]], Parsed]) -> Parsed:
    contents = read_tensors(path)
    contents = contents if isinstance(contents, Mapping) else {}
    require_known_version(path, "model", contents.get(VERSION_KEY, 1))
    try:
        return parse(contents)
    except LayoutError as error:
        raise MoozyError(f"{path} is not a usable checkpoint: {error}") from None


def additions(patch_encoder: str | None, heads: TaskHeads | None) -> dict[str, Any]:
    """The keys that every model of ours may have."""
    contents: dict[str, Any] = {} if patch_encoder is None else {"patch_encoder": patch_encoder}
    if heads is not None:
        contents["task_heads"] = heads.state_dict()
        contents["task_heads_config"] = asdict(_HeadsConfig(heads.kind, heads.tasks))
    return contents and contents | {VERSION_KEY: newest_version("model")}


def heads_of(contents: Mapping[str, Any], width: int) -> TaskHeads | None:
    if "task_heads_config" not in contents:
        return None
    config = config_of(_HeadsConfig, contents, "task_heads_config")
    return filled(lambda: TaskHeads(config.tasks, config.kind, width), contents, "task_heads")


def read_tensors(path: Path) -> Any:
    """What ``torch.save`` wrote, if that is only tensors and plain values."""
    require_file(path)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected pickle protocol")
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise MoozyError(
            f"{path} is not a checkpoint of plain tensors. It may hold pickled code, so it was "
            "not loaded. Get the file again from a source that you trust."
        ) from error
    except Exception as error:  # Damaged archives raise many types.
        raise MoozyError(
            f"{path} is damaged, or is not a checkpoint. Download or copy it again."
        ) from error


def config_of(kind: type[Config], contents: Mapping[str, Any], key: str) -> Config:
    if key not in contents:
        raise LayoutError(f"it holds no {key}")
    try:
        config = TypeAdapter(kind).validate_python(contents[key])
    except ValidationError as error:
        raise LayoutError(f"its {key} is malformed") from error
    # Every other setting shows in the tensors, but a default here could be silently wrong.
    if any(
        hasattr(config, name) and name not in contents[key] for name in ("n_heads", "num_heads")
    ):
        raise LayoutError(f"its {key} gives no number of heads")
    return config


def check_sizes(width: int, heads: int, layers: int) -> None:
    if not (0 < heads <= min(width, 1024) and width % heads == 0 and 0 < layers <= _MAX_LAYERS):
        raise LayoutError(f"no network has width {width}, {heads} heads and {layers} layers")


def filled(build: Callable[[], Network], contents: Mapping[str, Any], key: str) -> Network:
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
