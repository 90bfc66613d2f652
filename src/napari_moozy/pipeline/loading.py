"""Load a model by its name or path, and pair it with its patch encoder."""

import copy
import hashlib
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from napari_moozy.errors import MoozyError, require_file
from napari_moozy.models.checkpoints import LayoutError, read_model
from napari_moozy.models.patch_mean import PatchMean
from napari_moozy.models.protocol import SlideModel
from napari_moozy.options import MAGNIFICATIONS, AnalysisOptions
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.kept_networks import kept_or_loaded
from napari_moozy.pipeline.other_tools.file_encoders import (
    common_encoder,
    common_scale,
    encoders_of,
)
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.pipeline.registry import ARCHITECTURES, MODELS, PATCH_MEAN, is_published
from napari_moozy.records import Cutting, ModelIdentity, Progress, TrainedScale, no_progress
from napari_moozy.store.cohort import Method
from napari_moozy.store.encoder_names import LUNIT, stored_encoder_name
from napari_moozy.store.encoder_presets import FREE_ENCODER
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.training_run.folder import (
    BEST_MODEL_FILE,
    CHECKPOINTS,
    MODEL_FILE,
    RunFolder,
)

_PUBLISHED_SCALE = TrainedScale(magnifications=(20, 40))  # Its checkpoint does not say.


@dataclass(frozen=True)
class Model:
    """A loaded model is a slide model together with the patch encoder that feeds it."""

    identity: ModelIdentity
    slide_model: SlideModel
    patch_encoder: PatchEncoder
    is_settled: bool = False  # It takes any features, but has been held to one kind.

    @property
    def own_encoder_name(self) -> str:
        """This names the patch encoder that the slide model was made for."""
        return stored_encoder_name(self.slide_model.patch_encoder or LUNIT)

    @property
    def takes_any_features(self) -> bool:
        """A model with no slide network takes any encoder's, with or without coordinates."""
        return self.slide_model.feature_width is None

    def cutting(self, options: AnalysisOptions) -> Cutting:
        """Say how slides are cut for it: as it was trained, unless the options say otherwise."""
        scale = self.slide_model.scale
        if self.patch_encoder.name != self.own_encoder_name and not self.takes_any_features:
            scale = replace(scale, patch_size=None)
        return _cutting(options, self.patch_encoder, scale)

    def method(self, options: AnalysisOptions) -> Method:
        """Say how embeddings would be made with these options, to compare that with others'."""
        magnification = self.cutting(options).magnification
        limits = options.max_patches, options.budget
        return Method(self.identity, self.patch_encoder.name, magnification, *limits)

    def keywords(self, options: AnalysisOptions) -> dict[str, Any]:
        """Give the keywords of ``analyze_case`` that apply these options with this very model."""
        return asdict(options) | {"model": self, "patch_encoder": None}

    def fed_by(self, patch_encoder: str | None, files: Iterable[Path] = ()) -> "Model":
        """Give the same model with another patch encoder. With None, it keeps the one it has.

        One that takes any features also follows the ``files``, once: it takes their scale and,
        unless one is named, their encoder.
        """
        named = None if patch_encoder is None else PatchEncoder.named(patch_encoder)
        if not self.takes_any_features:
            return replace(self, patch_encoder=named) if named else self
        if self.is_settled and named is None:
            return self
        in_files = encoders_of(files)
        if named is None and (name := common_encoder(in_files)):
            named = PatchEncoder(name)
        encoder = named or self.patch_encoder
        return self.settled(encoder, common_scale(in_files, encoder.name))

    def settled(self, encoder: PatchEncoder, scale: TrainedScale) -> "Model":
        """Hold a model that takes any features to one encoder and scale."""
        return Model(self.identity, PatchMean(scale), encoder, is_settled=True)


def load_model(name_or_path: str | os.PathLike[str], *, progress: Progress = no_progress) -> Model:
    """Load a model, to use for several cases.

    Give a name that ``napari-moozy models`` lists, a checkpoint file, a finished training run or
    a folder of weights. The published weights are downloaded on first use.
    """
    if name_or_path == PATCH_MEAN:  # It has no weights, so its name stands for them.
        identity = ModelIdentity(PATCH_MEAN, hashlib.sha256(PATCH_MEAN.encode()).hexdigest())
        return Model(identity, PatchMean(TrainedScale()), PatchEncoder(FREE_ENCODER))
    if isinstance(name_or_path, str) and (named := MODELS.get(name_or_path)):
        model = _from_file(named.bundled_file or downloads.checkpoint(progress))
        identity = replace(model.identity, name=name_or_path, caveat=named.caveat)
        if is_published(name_or_path):
            model.slide_model.scale = _PUBLISHED_SCALE
        return replace(model, identity=identity)
    path = Path(name_or_path)
    if not path.exists():
        raise MoozyError(
            f"The model {path} does not exist. Give {', '.join(MODELS)} or a checkpoint."
        )
    if not path.is_dir():
        return _from_file(path)
    if RunFolder(path).config.exists() and not (path / MODEL_FILE).exists():
        raise MoozyError(
            f"The run {path} has not finished, so it has no {MODEL_FILE}. Resume it, "
            f"or give one of the files in its {CHECKPOINTS}."
        )
    if not (path / downloads.CHECKPOINT_FILE).exists():
        return _from_file(path / MODEL_FILE)
    encoder = path / downloads.ENCODER_FOLDER
    return _from_file(path / downloads.CHECKPOINT_FILE, encoder if encoder.is_dir() else None)


def encoder_and_cutting(options: AnalysisOptions) -> tuple[PatchEncoder, Cutting]:
    """Say how a slide's features are made, without downloading the published slide encoder."""
    if is_published(options.model):
        encoder = PatchEncoder.named(options.patch_encoder or LUNIT)
        return encoder, _cutting(options, encoder, _PUBLISHED_SCALE)
    model = load_model(options.model).fed_by(options.patch_encoder)
    return model.patch_encoder, model.cutting(options)


def own_cutting(options: AnalysisOptions) -> Cutting:
    """Say how slides are cut for the model and the patch encoder that the options name."""
    return encoder_and_cutting(options)[1]


def _cutting(options: AnalysisOptions, encoder: PatchEncoder, trained: TrainedScale) -> Cutting:
    own = next(iter(trained.magnifications), encoder.magnification)
    nearest = min(MAGNIFICATIONS, key=lambda power: abs(math.log(power / own)))
    return Cutting.of(options, trained.patch_size or encoder.patch_size, nearest)


def _from_file(path: Path, encoder_folder: Path | None = None) -> Model:
    require_file(path)
    identity = ModelIdentity(_name(path), fingerprint(path))
    read = partial(read_model, path, _slide_model)
    # A shallow copy shares the networks, but not the scale, which a caller may set.
    slide_model = copy.copy(kept_or_loaded("slide model", identity.sha256, read))
    encoder_name = stored_encoder_name(slide_model.patch_encoder or LUNIT)
    return Model(identity, slide_model, PatchEncoder(encoder_name, encoder_folder))


def _slide_model(contents: Mapping[str, Any]) -> SlideModel:
    for key, architecture in ARCHITECTURES.items():
        if key in contents:
            return resolve_name(architecture).from_checkpoint(contents)
    raise LayoutError(f"it holds no {' or '.join(ARCHITECTURES)}")


def _name(file: Path) -> str:
    """Name a model by its file, and by its folder too if the file's name is every model's."""
    folder = file.absolute().parent
    if folder.name == CHECKPOINTS:
        return f"{folder.parent.name}/{file.name}"
    is_common = file.name in (MODEL_FILE, BEST_MODEL_FILE, downloads.CHECKPOINT_FILE)
    return f"{folder.name}/{file.name}" if is_common else file.name
