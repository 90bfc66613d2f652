"""Load a model by its name or path, and pair it with its patch encoder."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from napari_moozy.errors import MoozyError
from napari_moozy.models.checkpoints import LayoutError, read_model
from napari_moozy.models.protocol import SlideModel
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.pipeline.registry import ARCHITECTURES, MODELS, is_published
from napari_moozy.records import ModelIdentity, Progress, no_progress
from napari_moozy.store.cohort import Method
from napari_moozy.store.encoder_names import LUNIT, canonical_encoder_name
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.training_run import MODEL_FILE, RunFolder


@dataclass(frozen=True)
class Model:
    """A loaded model is a slide model together with the patch encoder that feeds it."""

    identity: ModelIdentity
    slide_model: SlideModel
    patch_encoder: PatchEncoder

    @property
    def own_encoder_name(self) -> str:
        """This names the patch encoder that the slide model was made for."""
        return canonical_encoder_name(self.slide_model.patch_encoder or LUNIT)

    def method(self, options: AnalysisOptions) -> Method:
        """Say how embeddings would be made with these options, to compare that with others'."""
        encoder = self.patch_encoder.name
        return Method(self.identity, encoder, options.magnification, options.max_patches)

    def keywords(self, options: AnalysisOptions) -> dict[str, Any]:
        """Give the keywords of ``analyze_case`` that apply these options with this very model."""
        return asdict(options) | {"model": self, "patch_encoder": None}

    def fed_by(self, patch_encoder: str | None) -> "Model":
        """Give the same model with another patch encoder. With None, it keeps the one it has."""
        if patch_encoder is None:
            return self
        return replace(self, patch_encoder=PatchEncoder.named(patch_encoder))


def load_model(name_or_path: str | os.PathLike[str], *, progress: Progress = no_progress) -> Model:
    """Load a model, to use for several cases.

    Give a name that ``napari-moozy models`` lists, a checkpoint file, a finished training run or
    a folder of weights. The published weights are downloaded on first use.
    """
    if isinstance(name_or_path, str) and (named := MODELS.get(name_or_path)):
        model = _from_file(named.bundled_file or downloads.checkpoint(progress))
        identity = replace(model.identity, name=name_or_path, caveat=named.caveat)
        return replace(model, identity=identity)
    path = Path(name_or_path)
    if not path.exists():
        raise MoozyError(
            f"The model {path} does not exist. Give {', '.join(MODELS)} or a checkpoint."
        )
    if not path.is_dir():
        return _from_file(path)
    if RunFolder(path).config.exists() and not (path / MODEL_FILE).exists():
        raise MoozyError(f"The run {path} has not finished, so it has no {MODEL_FILE}. Resume it.")
    if not (path / downloads.CHECKPOINT_FILE).exists():
        return _from_file(path / MODEL_FILE)
    encoder = path / downloads.ENCODER_FOLDER
    return _from_file(path / downloads.CHECKPOINT_FILE, encoder if encoder.is_dir() else None)


def patch_encoder_for(options: AnalysisOptions) -> PatchEncoder:
    """Give only the patch encoder, without downloading the published slide encoder for it."""
    if options.patch_encoder is not None:
        return PatchEncoder.named(options.patch_encoder)
    if is_published(options.model):
        return PatchEncoder(LUNIT)
    return load_model(options.model).patch_encoder


def _from_file(path: Path, encoder_folder: Path | None = None) -> Model:
    slide_model = read_model(path, _slide_model)
    encoder_name = canonical_encoder_name(slide_model.patch_encoder or LUNIT)
    identity = ModelIdentity(_name(path), fingerprint(path))
    return Model(identity, slide_model, PatchEncoder(encoder_name, encoder_folder))


def _slide_model(contents: Mapping[str, Any]) -> SlideModel:
    for key, architecture in ARCHITECTURES.items():
        if key in contents:
            return resolve_name(architecture).from_checkpoint(contents)
    raise LayoutError(f"it holds no {' or '.join(ARCHITECTURES)}")


def _name(file: Path) -> str:
    """Name a model by its file, and by its folder too if the file's name is every model's."""
    is_common = file.name in (MODEL_FILE, downloads.CHECKPOINT_FILE)
    return f"{file.absolute().parent.name}/{file.name}" if is_common else file.name
