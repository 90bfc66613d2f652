"""Name a patch encoder, and fetch and load it only when a slide needs it."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.models.patch.descriptor import DESCRIPTOR_NAME, StainDescriptor
from napari_moozy.models.patch.files import CONFIG_FILE, encoder_files
from napari_moozy.models.patch.loading import load_encoder
from napari_moozy.models.patch.pretrained import PretrainedEncoder
from napari_moozy.models.patch.recipes import EncoderRecipe, recipe_of
from napari_moozy.models.patch.timm_encoder import hub_repository
from napari_moozy.pipeline import downloads
from napari_moozy.pipeline.kept_networks import kept_or_loaded
from napari_moozy.pipeline.preset_copies import preset_copied_in
from napari_moozy.records import (
    PATCH_SIZE,
    USUAL_MAGNIFICATION,
    EncoderIdentity,
    Progress,
    no_progress,
)
from napari_moozy.store.encoder_names import LOCAL, LUNIT, canonical_encoder_name
from napari_moozy.store.encoder_presets import PRESETS
from napari_moozy.store.fingerprint import fingerprint

PatchNetwork = PretrainedEncoder | StainDescriptor


@dataclass
class PatchEncoder:
    """A patch encoder turns patches into features. ``name`` is what feature files call it."""

    name: str
    _folder: Path | None = None
    _copy_of: str | None = None  # the key of the preset that a user's folder is a copy of
    _network: PatchNetwork | None = None

    @classmethod
    def named(cls, name_or_folder: str) -> "PatchEncoder":
        """Give the encoder of a name, a hub ID or a folder, without loading it."""
        name, folder = canonical_encoder_name(name_or_folder), Path(name_or_folder)
        if name in ("demo", DESCRIPTOR_NAME):
            return cls(DESCRIPTOR_NAME)
        if name in PRESETS:
            # A folder of results may well be named after its encoder.
            is_folder = name != LUNIT and (folder / CONFIG_FILE).is_file()
        else:
            is_folder = folder.is_dir() or folder.is_absolute()
        if not is_folder:
            return cls(name)
        copy_of = preset_copied_in(folder)
        # By content: nothing proves that these are the published weights, and a folder can move.
        checksum = _checksum(folder, recipe_of(copy_of), no_progress)
        return cls(f"{LOCAL}{checksum[:12]}", folder, copy_of)

    @property
    def patch_size(self) -> int:
        """This is the side, in pixels, that its patches are cut to. It needs no download."""
        preset = PRESETS.get(self._key)
        return preset.patch_size if preset else PATCH_SIZE

    @property
    def magnification(self) -> int:
        """This is the magnification that its patches are cut at, unless the user chooses one."""
        preset = PRESETS.get(self._key)
        return preset.magnification if preset else USUAL_MAGNIFICATION

    @property
    def can_be_run(self) -> bool:
        """An encoder that is known only from feature files, such as CONCH, cannot be run here."""
        if self._folder or self.name in (DESCRIPTOR_NAME, *PRESETS):
            return True
        with suppress(MoozyError):
            return bool(hub_repository(self.name))
        return False

    def identity(self, progress: Progress) -> EncoderIdentity:
        """Give its name and checksum. This may download its files, but does not load them."""
        if self.name == DESCRIPTOR_NAME:  # It has no weights, and its name fixes its numbers.
            return EncoderIdentity(self.name, hashlib.sha256(self.name.encode()).hexdigest())
        checksum = _checksum(self._fetched(progress), recipe_of(self._key), progress)
        return EncoderIdentity(self.name, checksum)

    def network(self, progress: Progress) -> PatchNetwork:
        """Give its network, which is downloaded and loaded on first use."""
        if self._network is None:
            is_demo = self.name == DESCRIPTOR_NAME
            self._network = StainDescriptor() if is_demo else self._loaded(progress)
        return self._network

    @property
    def _key(self) -> str:
        """This finds its preset and recipe, if it has any.

        No other name is looked up: a model that the first release trained names a hub ID, and
        needs the features that the ID gave then.
        """
        return self._copy_of or self.name

    def _loaded(self, progress: Progress) -> PretrainedEncoder:
        folder, recipe = self._fetched(progress), recipe_of(self._key)
        if self._copy_of and recipe.signature():
            title = PRESETS[self._copy_of].title
            logging.getLogger("napari_moozy").warning(
                f"{folder} is taken for a copy of {title}, and is run as its makers run that."
            )
        checksum = _checksum(folder, recipe, progress)
        return kept_or_loaded("patch encoder", checksum, partial(load_encoder, folder, recipe))

    def _fetched(self, progress: Progress) -> Path:
        if self._folder is None:
            self._folder = downloads.encoder(progress, self.name)
        return self._folder


def _checksum(folder: Path, recipe: EncoderRecipe, progress: Progress) -> str:
    """Hash all that decides the features: the configurations, the weights and the recipe."""
    of_files = "".join(fingerprint(path, progress) for path in encoder_files(folder, recipe))
    return hashlib.sha256((of_files + recipe.signature()).encode()).hexdigest()
