"""Claim a folder for a run: a new one, or the same run's."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from moozy_trainer.plan import OLD_SPLIT_KEY, Plan
from moozy_trainer.recipe_files import changed_settings, read_recipe, stored_recipe
from napari_moozy.cohort.seen_labels import SEEN_KEY
from napari_moozy.errors import MoozyError
from napari_moozy.models.checkpoints import read_model
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.hdf5 import skipping_bad_file
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.lease import Hold
from napari_moozy.store.files.litter import remove_drafts
from napari_moozy.store.files.locks import locked
from napari_moozy.store.files.writable import require_writable
from napari_moozy.store.training_run.folder import RunFolder

_LOCK_WAIT_S = 10  # The processes of a run that was just killed take a moment to go.


def check_folder(run: RunFolder, plan: Plan) -> None:
    """Refuse a folder of anything else, or of this run under other settings or data."""
    require_writable(run.path)
    run.require_own_or_empty()
    _require_nothing_newer(run)
    if not run.has_weights():  # Nothing would be lost, so a first try may be corrected.
        return
    if changes := changed_settings(read_recipe(str(run.config), {}), plan.recipe):
        raise MoozyError(
            f"{run.path} was started with other settings: {'; '.join(changes)}. Use those to "
            "resume it, or choose a new folder."
        )
    if _recorded_checksum(run) != _data_checksum(plan):
        raise MoozyError(
            f"The feature files or labels have changed since {run.path} was started. Restore "
            f"them ({run.split.name} lists its samples), or choose a new folder."
        )


def holding(run: RunFolder, lock: Path) -> AbstractContextManager[Hold]:
    """Take one of a run's locks, or refuse because it is being trained."""
    if_held = f"{run.path} is being trained now. Stop it with 'moozy-train stop {run.path}'."
    return locked(lock, _LOCK_WAIT_S, if_held)


@contextmanager
def claimed(run: RunFolder, plan: Plan) -> Iterator[None]:
    """Hold the run's lock, and record what it trains."""
    check_folder(run, plan)
    with holding(run, run.lock) as hold:
        check_folder(run, plan)
        hold.renew()
        remove_drafts(run.path, is_sole_writer=True)
        header = {"format_version": 1, "checksum": _data_checksum(plan)}
        header[OLD_SPLIT_KEY] = plan.splits_as_first_release
        split = json.dumps({**header, **plan.data.split(), SEEN_KEY: plan.seen.as_json()}, indent=1)
        config = stored_recipe(plan.recipe)
        with writing_to(run.path):
            write_atomically(run.split, split.encode())
            write_atomically(run.config, config.encode())
        run.hold = hold
        try:
            yield
        finally:
            run.hold = None


def _require_nothing_newer(run: RunFolder) -> None:
    """Leave the folder untouched if a later release wrote any file that training would replace."""
    readers: dict[str, Callable[[Path], object]] = {
        run.config.name: lambda path: read_recipe(str(path), {}),
        run.split.name: lambda path: read_json(path, "run", dict, ""),
        "model*.pt": lambda path: read_model(path, dict),
    }
    for pattern, read in readers.items():
        for path in run.path.glob(pattern):
            with skipping_bad_file():
                read(path)


def _data_checksum(plan: Plan) -> str:
    return hashlib.sha256(json.dumps(plan.data.description()).encode()).hexdigest()


def _recorded_checksum(run: RunFolder) -> str:
    path = run.split
    try:
        return json.loads(path.read_bytes())["checksum"]
    except (OSError, ValueError, KeyError) as error:
        raise MoozyError(f"{path} is missing or damaged. Restore it to resume the run.") from error
