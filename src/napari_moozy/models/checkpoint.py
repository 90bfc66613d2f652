"""The authors' checkpoint layout, read unchanged and without running any code from the file."""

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
from napari_moozy.models.case_transformer import CaseTransformer, CaseTransformerConfig, MeanPooling
from napari_moozy.models.slide_encoder import SlideEncoder, SlideEncoderConfig
from napari_moozy.models.task_heads import HeadKind, Task, TaskHeads

Config = TypeVar("Config")
Network = TypeVar("Network", bound=nn.Module)
_MAX_LAYERS = 256
_VERSION_KEY, _FORMAT_VERSION = "napari_moozy_format_version", 1  # of the keys that we add


@dataclass(frozen=True)
class Networks:
    """The contents of a checkpoint."""

    slide_encoder: SlideEncoder
    case_pooling: CaseTransformer | MeanPooling
    patch_encoder: str | None = None  # None stands for the published one
    heads: TaskHeads | None = None

    @property
    def parts(self) -> list[nn.Module]:
        return [self.slide_encoder, self.case_pooling, *([self.heads] if self.heads else [])]


@dataclass(frozen=True)
class _HeadsConfig:
    kind: HeadKind
    tasks: tuple[Task, ...]


class _LayoutError(Exception):
    pass


def read_checkpoint(path: Path) -> Networks:
    """Load a Stage 2 or Stage 1 file, frozen, on the CPU."""
    contents = read_tensors(path)
    if isinstance(contents, Mapping) and contents.get(_VERSION_KEY, 1) != _FORMAT_VERSION:
        raise MoozyError(f"{path} was made by a newer napari-moozy. Upgrade to use it.")
    try:
        return _networks(contents)
    except _LayoutError as error:
        raise MoozyError(
            f"{path} is not a usable MOOZY checkpoint: {error}. Give the authors' moozy.pt, or a "
            "file in its layout."
        ) from None


def checkpoint_contents(networks: Networks) -> dict[str, Any]:
    """What ``torch.save`` needs to write the authors' layout."""
    encoder, pooling = networks.slide_encoder, networks.case_pooling
    contents: dict[str, Any] = {"teacher_slide_encoder": encoder.state_dict()}
    if isinstance(pooling, CaseTransformer):
        contents["slide_encoder_config"] = asdict(encoder.config)
        contents["case_transformer"] = pooling.state_dict()
        contents["case_transformer_config"] = asdict(pooling.config)
    else:
        contents["meta"] = asdict(encoder.config)
    if networks.patch_encoder is not None:
        contents["patch_encoder"] = networks.patch_encoder
    if (heads := networks.heads) is not None:
        contents["task_heads"] = heads.state_dict()
        contents["task_heads_config"] = asdict(_HeadsConfig(heads.kind, heads.tasks))
    if {"patch_encoder", "task_heads"} & set(contents):
        contents[_VERSION_KEY] = _FORMAT_VERSION
    return contents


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


def _networks(contents: object) -> Networks:
    if not isinstance(contents, Mapping) or "teacher_slide_encoder" not in contents:
        raise _LayoutError("it holds no teacher_slide_encoder")
    patch_encoder = contents.get("patch_encoder")
    if not isinstance(patch_encoder, str | None):
        raise _LayoutError("its patch_encoder is not a name")

    is_stage1 = "meta" in contents and not any(str(key).startswith("case_") for key in contents)
    slide = _config(SlideEncoderConfig, contents, "meta" if is_stage1 else "slide_encoder_config")
    _check_sizes(slide.d_model, slide.n_heads, slide.n_layers)
    encoder = _filled(lambda: SlideEncoder(slide), contents, "teacher_slide_encoder")
    heads = None
    if "task_heads_config" in contents:
        config = _config(_HeadsConfig, contents, "task_heads_config")
        heads = _filled(
            lambda: TaskHeads(config.tasks, config.kind, slide.d_model), contents, "task_heads"
        )
    if is_stage1:
        return Networks(encoder, MeanPooling(), patch_encoder, heads)

    case = _config(CaseTransformerConfig, contents, "case_transformer_config")
    _check_sizes(case.d_model, case.num_heads, case.num_layers)
    if case.d_model != slide.d_model:
        raise _LayoutError("its two networks differ in width")
    transformer = _filled(lambda: CaseTransformer(case), contents, "case_transformer")
    return Networks(encoder, transformer, patch_encoder, heads)


def _config(kind: type[Config], contents: Mapping[str, Any], key: str) -> Config:
    if key not in contents:
        raise _LayoutError(f"it holds no {key}")
    try:
        config = TypeAdapter(kind).validate_python(contents[key])
    except ValidationError as error:
        raise _LayoutError(f"its {key} is malformed") from error
    # Every other setting shows in the tensors, but a default here could be silently wrong.
    if any(
        hasattr(config, name) and name not in contents[key] for name in ("n_heads", "num_heads")
    ):
        raise _LayoutError(f"its {key} gives no number of heads")
    return config


def _check_sizes(width: int, heads: int, layers: int) -> None:
    if not (0 < heads <= min(width, 1024) and width % heads == 0 and 0 < layers <= _MAX_LAYERS):
        raise _LayoutError(f"no network has width {width}, {heads} heads and {layers} layers")


def _filled(build: Callable[[], Network], contents: Mapping[str, Any], key: str) -> Network:
    stored = contents.get(key)
    if not isinstance(stored, Mapping):
        raise _LayoutError(f"it holds no {key}")
    try:
        with torch.device("meta"):  # Allocates nothing until the shapes are known to match.
            network = build()
    except RuntimeError as error:
        raise _LayoutError(f"the sizes of its {key} are impossible") from error
    expected = network.state_dict()
    for name, blank in expected.items():
        tensor = stored.get(name)
        if not isinstance(tensor, Tensor):
            raise _LayoutError(f"{key} lacks {name}")
        if tensor.shape != blank.shape:
            raise _LayoutError(f"{key}.{name} is {list(tensor.shape)}, not {list(blank.shape)}")
        if not tensor.isfinite().all():
            raise _LayoutError(f"{key}.{name} holds NaN or infinite values")
    if extra := [name for name in stored if name not in expected]:
        raise _LayoutError(f"{key} holds {extra[0]}, which its configuration does not describe")
    network.load_state_dict({name: stored[name].float() for name in expected}, assign=True)
    return network.eval().requires_grad_(False)
