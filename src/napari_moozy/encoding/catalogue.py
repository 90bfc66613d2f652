"""Find a model by its name or path."""

import hashlib
import os
from pathlib import Path

from napari_moozy.encoding import published
from napari_moozy.encoding.model import Model
from napari_moozy.encoding.moozy import MoozyModel
from napari_moozy.encoding.patch_encoder import PatchEncoder
from napari_moozy.errors import MoozyError
from napari_moozy.models.case_transformer import CaseTransformerConfig
from napari_moozy.models.checkpoint import read_checkpoint
from napari_moozy.models.descriptor import DESCRIPTOR_NAME, DESCRIPTOR_WIDTH
from napari_moozy.models.seeded import seeded_networks
from napari_moozy.models.slide_encoder import SlideEncoderConfig
from napari_moozy.records import DEMO_CAVEAT, ModelIdentity, Progress, no_progress
from napari_moozy.store.encoder_names import LUNIT, canonical_encoder_name
from napari_moozy.store.fingerprint import fingerprint


def load_model(name_or_path: str | os.PathLike[str], *, progress: Progress = no_progress) -> Model:
    """``"moozy"`` (downloaded on first use), ``"demo"``, a checkpoint file, or a weights folder."""
    if name_or_path == "demo":
        return _demo_model()
    if name_or_path == "moozy":
        return _from_file(published.checkpoint(progress), "moozy", None)
    path = Path(name_or_path)
    if not path.exists():
        raise MoozyError(
            f"The model {path} does not exist. Give moozy, demo, or the path of a checkpoint."
        )
    if not path.is_dir():
        return _from_file(path, path.name, None)
    encoder = path / published.ENCODER_FOLDER
    name = f"{path.resolve().name}/{published.CHECKPOINT_FILE}"
    return _from_file(path / published.CHECKPOINT_FILE, name, encoder if encoder.is_dir() else None)


def patch_encoder_for(model: str, override: str | None) -> PatchEncoder:
    """A model's patch encoder, without downloading the published slide encoder for it."""
    if override is not None:
        return PatchEncoder.named(override)
    return PatchEncoder(LUNIT) if model == "moozy" else load_model(model).patch_encoder


def _from_file(path: Path, name: str, encoder_folder: Path | None) -> MoozyModel:
    networks = read_checkpoint(path)
    encoder = PatchEncoder(canonical_encoder_name(networks.patch_encoder or LUNIT), encoder_folder)
    return MoozyModel(ModelIdentity(name, fingerprint(path)), encoder, networks)


def _demo_model() -> MoozyModel:
    networks = seeded_networks(
        SlideEncoderConfig(
            DESCRIPTOR_WIDTH, d_model=96, n_layers=3, n_heads=4, dim_feedforward=192
        ),
        CaseTransformerConfig(96, num_layers=1, num_heads=4, dim_feedforward=192),
        seed=0,
    )
    tensors = (*networks.slide_encoder.parameters(), *networks.case_pooling.parameters())
    checksum = hashlib.sha256(b"".join(each.numpy().tobytes() for each in tensors)).hexdigest()
    return MoozyModel(
        ModelIdentity("demo", checksum, DEMO_CAVEAT), PatchEncoder(DESCRIPTOR_NAME), networks
    )
