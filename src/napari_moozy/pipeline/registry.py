"""Find a model by its name or path."""

import os
from dataclasses import replace
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.models.care.checkpoint import CareNetworks, care_networks
from napari_moozy.models.care.model import CareModel
from napari_moozy.models.checkpoints import CARE_KEY, read_model
from napari_moozy.models.moozy.checkpoint import moozy_networks
from napari_moozy.models.moozy.model import MoozyModel
from napari_moozy.models.protocol import Model
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.patch_encoder import PatchEncoder
from napari_moozy.records import (
    DEMO_CAVEAT,
    DEMO_MODELS,
    NAMED_MODELS,
    ModelIdentity,
    Progress,
    no_progress,
)
from napari_moozy.store.encoder_names import LUNIT, canonical_encoder_name
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.training_run import MODEL_FILE, RunFolder


def load_model(name_or_path: str | os.PathLike[str], *, progress: Progress = no_progress) -> Model:
    """``"moozy"`` (downloaded on first use), ``"demo"``, ``"demo-care"``, a file or a folder."""
    if name_or_path in DEMO_MODELS:
        model = _from_file(Path(__file__).with_name(f"{name_or_path}.pt"), str(name_or_path), None)
        return replace(model, identity=replace(model.identity, caveat=DEMO_CAVEAT))
    if name_or_path == "moozy":
        return _from_file(downloads.checkpoint(progress), "moozy", None)
    path = Path(name_or_path)
    if not path.exists():
        raise MoozyError(
            f"The model {path} does not exist. Give {', '.join(NAMED_MODELS)} or a checkpoint."
        )
    if not path.is_dir():
        return _from_file(path, _name(path), None)
    if RunFolder(path).config.exists() and not (path / MODEL_FILE).exists():
        raise MoozyError(f"The run {path} has not finished, so it has no {MODEL_FILE}. Resume it.")
    if not (path / downloads.CHECKPOINT_FILE).exists():
        return _from_file(path / MODEL_FILE, _name(path / MODEL_FILE), None)
    file, encoder = path / downloads.CHECKPOINT_FILE, path / downloads.ENCODER_FOLDER
    return _from_file(file, _name(file), encoder if encoder.is_dir() else None)


def patch_encoder_for(model: str, override: str | None) -> PatchEncoder:
    """A model's patch encoder, without downloading the published slide encoder for it."""
    if override is not None:
        return PatchEncoder.named(override)
    return PatchEncoder(LUNIT) if model == "moozy" else load_model(model).patch_encoder


def _from_file(path: Path, name: str, encoder_folder: Path | None) -> MoozyModel | CareModel:
    networks = read_model(
        path, lambda it: (care_networks if CARE_KEY in it else moozy_networks)(it)
    )
    encoder = PatchEncoder(canonical_encoder_name(networks.patch_encoder or LUNIT), encoder_folder)
    identity = ModelIdentity(name, fingerprint(path))
    if isinstance(networks, CareNetworks):
        return CareModel(identity, encoder, networks)
    return MoozyModel(identity, encoder, networks)


def _name(file: Path) -> str:
    """With its folder where the file's own name is every model's."""
    is_common = file.name in (MODEL_FILE, downloads.CHECKPOINT_FILE)
    return f"{file.absolute().parent.name}/{file.name}" if is_common else file.name
