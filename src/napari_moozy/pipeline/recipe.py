"""How every slide or case of a batch is treated."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_moozy.pipeline.plan import Patching
from napari_moozy.records import NAMED_MODELS


@dataclass(frozen=True)
class Recipe:
    model: str = "moozy"
    patch_encoder: str | None = None
    patching: Patching = field(default_factory=Patching)
    device: str = "auto"
    precision: str = "auto"
    max_patches: int | None = None
    heatmaps: bool = True

    def from_anywhere(self) -> "Recipe":
        """Workers start in other folders, so paths are made absolute."""
        encoder = self.patch_encoder and _absolute(self.patch_encoder)
        return replace(self, model=_absolute(self.model), patch_encoder=encoder)


def _absolute(name_or_path: str) -> str:
    is_path = name_or_path not in NAMED_MODELS and Path(name_or_path).exists()
    return str(Path(name_or_path).absolute()) if is_path else name_or_path
