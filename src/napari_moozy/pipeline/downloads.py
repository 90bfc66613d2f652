"""Find weights, and download them if they are not on this machine.

The published model's are looked for in the folder that ``NAPARI_MOOZY_WEIGHTS`` names, and then
nowhere else. Otherwise a copy that ``locate`` kept comes first, then the hub's cache, then the hub.

``state``, ``download``, ``copy_to`` and ``locate`` are for commands and panels. Each deals with
the published model or, given a preset's name as ``patch_encoder``, with that encoder alone.
"""

import filecmp
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.models.moozy.checkpoint import read_checkpoint
from napari_moozy.models.patch.files import (
    CONFIG_FILE,
    PROCESSOR_FILE,
    WEIGHT_FILES,
    config_names,
    encoder_files,
    is_for_transformers,
)
from napari_moozy.models.patch.loading import load_encoder
from napari_moozy.models.patch.recipes import recipe_of
from napari_moozy.models.patch.timm_encoder import hub_repository
from napari_moozy.models.patch.transformers_encoder import require_runnable
from napari_moozy.pipeline import hub
from napari_moozy.pipeline.download_checks import is_damaged
from napari_moozy.pipeline.hub_errors import OfflineFix
from napari_moozy.pipeline.preset_copies import require_copy_of
from napari_moozy.pipeline.registry import WEIGHTS_VARIABLE
from napari_moozy.pipeline.weights_state import WeightsState
from napari_moozy.records import Progress, no_progress
from napari_moozy.store.encoder_names import canonical_encoder_name
from napari_moozy.store.encoder_presets import LUNIT, PRESETS
from napari_moozy.store.files.atomic import CHOOSE_ANOTHER_FOLDER, write_atomically, writing_to
from napari_moozy.store.files.user_folders import MOVE_THE_CACHE, data_folder, find_data
from napari_moozy.store.files.writable import require_writable

REPOSITORY = "AtlasAnalyticsLab/MOOZY"
CHECKPOINT_FILE = "moozy.pt"
ENCODER_FOLDER = "patch-encoder"
_LOCATED = Path("weights")  # within the data folder
_PARAMETERS = (42_829_056 + 12, 21_270_528, 21_670_272)  # the twelve are the fixed slopes
_OFFLINE_FIX = "locate a copy of the weights that was made on another machine"
_LOCATE_HINT = "Use 'napari-moozy models --locate FOLDER{}'."


def state(patch_encoder: str | None = None) -> WeightsState:
    """Tell whether the weights are on this machine and whole. This uses no network."""
    key = _preset_key(patch_encoder)
    try:
        chosen = chosen_folder() if key == LUNIT else None
    except MoozyError as error:
        return WeightsState("unfit", str(error))
    if chosen:
        return WeightsState("ready", f"The weights are in {chosen}, from {WEIGHTS_VARIABLE}.")
    if local_encoder(key) and (patch_encoder is not None or local_checkpoint()):
        return WeightsState("ready", "The weights are on this machine.")
    copies = _encoder_copies(key)
    if patch_encoder is None:
        copies += [[file] for file in _checkpoint_copies()]
    if damaged := [file for files in copies for file in files if is_damaged(file)]:
        return WeightsState("damaged", f"{damaged[0]} is damaged. Download the weights again.")
    return WeightsState("absent", "The weights are not downloaded yet.")


def download(patch_encoder: str | None = None, progress: Progress = no_progress) -> None:
    """Download whatever is absent or damaged. Raise from ``progress`` to cancel."""
    key = _preset_key(patch_encoder)
    if patch_encoder is None:
        checkpoint(progress)
    encoder(progress, key)


def copy_to(
    folder: Path, patch_encoder: str | None = None, progress: Progress = no_progress
) -> None:
    """Put the weights in a folder, to be carried to a machine with no network."""
    key = _preset_key(patch_encoder)
    require_writable(folder)
    files = {folder / CHECKPOINT_FILE: checkpoint(progress)} if patch_encoder is None else {}
    files |= _laid_out(folder, key, encoder(progress, key))
    for target, source in files.items():
        if target.exists() and not filecmp.cmp(target, source, shallow=False):
            raise MoozyError(f"{target} already exists. Move it, or choose another folder.")
    _copy(files, CHOOSE_ANOTHER_FOLDER, progress)


def locate(
    folder: Path, patch_encoder: str | None = None, progress: Progress = no_progress
) -> None:
    """Check the weights in a folder and keep a copy, which their name means from now on.

    The folder is one that ``copy_to`` made or, for a preset, also a copy of its repository.
    """
    key, kept = _preset_key(patch_encoder), data_folder() / _LOCATED
    source = _encoder_place(folder, key)
    progress(f"Checking the weights in {folder}", 0, 0)
    if patch_encoder is None:
        _require_published(folder)
        files = {kept / CHECKPOINT_FILE: folder / CHECKPOINT_FILE}
    else:
        source = source if source.is_dir() else folder
        require_copy_of(source, key)
        files = {}
    files |= _laid_out(kept, key, source)
    # Until the last file is in place, old and new ones must not pass for one encoder.
    with writing_to(kept, MOVE_THE_CACHE):
        for name in (CONFIG_FILE, PROCESSOR_FILE, *WEIGHT_FILES):
            earlier = _encoder_place(kept, key) / name
            if earlier.exists() and not earlier.parent.samefile(source):
                earlier.unlink()
    _copy(files, MOVE_THE_CACHE, progress)


def chosen_folder() -> Path | None:
    """Give the weights folder that the environment names, if any, and refuse an unfit one."""
    name = os.environ.get(WEIGHTS_VARIABLE)
    if not name:
        return None
    folder = Path(name).expanduser().absolute()
    try:
        _require_published_once(folder)
    except MoozyError as error:
        choice = f"Or change or clear the weights folder ({WEIGHTS_VARIABLE})."
        raise MoozyError(f"{error} {choice}", settings=error.settings, hint=error.hint) from error
    return folder


def local_checkpoint(progress: Progress = no_progress) -> Path | None:
    """Give the published checkpoint if it is on this machine and whole. This uses no network."""
    if chosen := chosen_folder():
        return chosen / CHECKPOINT_FILE
    return next((file for file in _checkpoint_copies() if not is_damaged(file, progress)), None)


def local_encoder(key: str = LUNIT, progress: Progress = no_progress) -> Path | None:
    """Give a preset's folder if it is on this machine and whole. This uses no network."""
    if key == LUNIT and (chosen := chosen_folder()):
        return chosen / ENCODER_FOLDER
    for files in _encoder_copies(key):
        folder = files[0].parent
        is_whole = not any(is_damaged(file, progress) for file in files)
        if is_whole and all(
            folder / name in files for name in config_names(folder, recipe_of(key))
        ):
            return folder
    return None


def checkpoint(progress: Progress) -> Path:
    """Give the published checkpoint, and download it first if need be."""
    fix = OfflineFix(_OFFLINE_FIX, _LOCATE_HINT.format(""))
    return local_checkpoint(progress) or hub.fetch(REPOSITORY, [CHECKPOINT_FILE], progress, fix)


def encoder(progress: Progress, name: str = LUNIT) -> Path:
    """Give the folder of a preset, a hub ID or a timm name, and download it first if need be."""
    if preset := PRESETS.get(name):
        if folder := local_encoder(name, progress):
            return folder
        repository = preset.repository
        flag = "" if name == LUNIT else f" --patch-encoder {preset.name}"
        fix = OfflineFix(_OFFLINE_FIX, _LOCATE_HINT.format(flag))
    else:
        repository = hub_repository(name)
        fix = OfflineFix("give the patch encoder as a folder that holds it")
    folder = hub.fetch(repository, [CONFIG_FILE], progress, fix).parent
    if is_for_transformers(folder):
        require_runnable(folder)  # before gigabytes are downloaded in vain
    weights = hub.fetch(repository, WEIGHT_FILES, progress, fix)
    # If the repository has changed since an earlier try, the weights lie in a new folder.
    for config in config_names(folder, recipe_of(name)):
        hub.fetch(repository, [config], progress, fix)
    return weights.parent


def _preset_key(patch_encoder: str | None) -> str:
    """Give the key of the preset that is meant. With no name, that is the published model's."""
    key = LUNIT if patch_encoder is None else canonical_encoder_name(patch_encoder)
    if key not in PRESETS:
        names = ", ".join(preset.name for preset in PRESETS.values())
        raise MoozyError(
            f"{patch_encoder!r} is not a preset. Give one of {names}.", settings=["patch_encoder"]
        )
    return key


def _checkpoint_copies() -> list[Path]:
    """List the copies of the published checkpoint on this machine, the preferred one first."""
    copies = find_data(_LOCATED / CHECKPOINT_FILE), hub.cached(REPOSITORY, [CHECKPOINT_FILE])
    return [file for file in copies if file and file.is_file()]


def _encoder_copies(key: str) -> list[list[Path]]:
    """List the files of each copy of a preset on this machine, the preferred copy first."""
    folders = [find_data(_encoder_place(_LOCATED, key))]
    if cached := hub.cached(PRESETS[key].repository, [CONFIG_FILE]):
        folders.append(cached.parent)
    return [
        _existing(folder, [CONFIG_FILE, PROCESSOR_FILE]) + weights[:1]
        for folder in folders
        if (weights := _existing(folder, WEIGHT_FILES)) and (folder / CONFIG_FILE).is_file()
    ]


def _existing(folder: Path, names: Sequence[str]) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()]


def _require_published(folder: Path) -> None:
    """Refuse a folder whose three networks are absent, or not of the published sizes."""
    if not (folder / CHECKPOINT_FILE).is_file() or not (folder / ENCODER_FOLDER).is_dir():
        raise MoozyError(
            f"{folder} does not hold {CHECKPOINT_FILE} and the folder {ENCODER_FOLDER}. Copy both "
            "from a machine with a network.",
            hint="There, use 'napari-moozy models --download --to FOLDER'.",
        )
    networks = read_checkpoint(folder / CHECKPOINT_FILE)
    lunit = load_encoder(folder / ENCODER_FOLDER, recipe_of(LUNIT))
    parts = (networks.slide_encoder, networks.case_pooling, lunit)
    sizes = tuple(sum(weights.numel() for weights in part.parameters()) for part in parts)
    if networks.patch_encoder or sizes != _PARAMETERS:
        raise MoozyError(
            f"The weights in {folder} are not those of the published model. Choose that folder as "
            "the model.",
            settings=["model"],
        )


_require_published_once = cache(_require_published)  # A refusal is not remembered.


def _encoder_place(folder: Path, key: str) -> Path:
    """Give the place of a preset in a weights folder."""
    return folder / (ENCODER_FOLDER if key == LUNIT else PRESETS[key].name)


def _laid_out(folder: Path, key: str, source: Path) -> dict[Path, Path]:
    """Give each file of a preset by its place in a weights folder.

    The configuration, which marks the copy as whole, comes last.
    """
    files = reversed(encoder_files(source, recipe_of(key)))
    return {_encoder_place(folder, key) / file.name: file for file in files}


def _copy(files: dict[Path, Path], way_out: str, progress: Progress) -> None:
    for done, (target, source) in enumerate(files.items()):
        progress("Copying the weights (files)", done, len(files))
        with writing_to(target, way_out):
            write_atomically(target, source.read_bytes())
