"""What the pipeline asks of a model."""

from collections.abc import Mapping
from typing import Protocol

from napari_moozy.models.device import Compute
from napari_moozy.models.heads import Head
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.records import (
    CaseEncoding,
    Floats,
    ModelIdentity,
    PatchFeatures,
    Progress,
    Settings,
)


class Model(Protocol):
    """Names its patch encoder, and turns a case's features into embeddings and maps."""

    @property
    def identity(self) -> ModelIdentity: ...

    @property
    def patch_encoder(self) -> PatchEncoder: ...

    @property
    def patch_size(self) -> int: ...

    @property
    def feature_width(self) -> int: ...

    @property
    def evidence_targets(self) -> list[str]: ...

    def encode(
        self,
        slides: Mapping[str, PatchFeatures],
        settings: Settings,
        compute: Compute,
        progress: Progress,
    ) -> CaseEncoding: ...

    def with_head(self, task: str, classes: tuple[str, ...], head: Head) -> "Model":
        """The same model with only this task, on the case embedding. With no classes, a risk."""

    def patch_tokens(
        self, slide: PatchFeatures, settings: Settings, compute: Compute, progress: Progress
    ) -> Floats:
        """Each patch as the model has it in its slide's context; zero for those not used."""
