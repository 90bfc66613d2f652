"""A request holds all that ``fit`` was asked. Its run keeps it, to resume or queue from."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from moozy_trainer.data.tasks.choices import TaskChoices
from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import newest_version
from napari_moozy.options import USUAL_TABLE, TableOptions
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.training_run.folder import RunFolder


@dataclass(frozen=True)
class FitRequest:
    """These are the options of ``fit``, with absolute paths."""

    table: str
    slides: str
    tasks: TaskChoices
    table_options: TableOptions = USUAL_TABLE
    recipe: str = "stage2-small"
    settings: dict[str, Any] = field(default_factory=dict)  # of the recipe, by dotted key
    pretrain: bool = False
    patch_encoder: str | None = None
    magnification: int | None = None
    upsample: bool = False
    mpp: tuple[str, ...] = ()
    test_share: float = 0.2

    def checksums(self) -> list[str]:
        """Give those of the files that the labels come from."""
        paths = filter(None, (self.table, self.tasks.maf, self.tasks.rules))
        return [fingerprint(Path(path)) for path in paths]

    def by_name(self) -> dict[str, object]:
        """Give each option and setting that can change the result."""
        options = asdict(self)
        for group in ("tasks", "table_options", "settings"):
            options |= options.pop(group)
        return {name: value for name, value in options.items() if not name.startswith("runtime.")}


def has_begun_training(run: RunFolder) -> bool:
    """Tell whether a run has weights, after which its features and tasks must stay as they are."""
    return run.has_weights() or run.pretraining.has_weights()


def read_request(path: Path) -> FitRequest:
    """Read a run's ``fit.json``."""
    parse = TypeAdapter(FitRequest).validate_python
    return read_json(path, "run", parse, "Restore it, or start a new run.")


def require_same_request(run: RunFolder, request: FitRequest) -> None:
    """Refuse a folder of anything else, or of a run that has trained on another request."""
    run.require_own_or_empty()
    if not run.fit_request.exists():
        if run.config.exists():
            raise MoozyError(f"{run.path} holds a run that fit did not start. Choose a new folder.")
        return
    old, new = read_request(run.fit_request).by_name(), request.by_name()
    if not has_begun_training(run):  # Nothing would be lost, so a first try may be corrected.
        return
    changed = (name for name in old | new if old.get(name) != new.get(name))
    if changes := [
        f"{name} was {_worded(old.get(name))}, now {_worded(new.get(name))}" for name in changed
    ]:
        raise MoozyError(
            f"{run.path} was started with other options: {'; '.join(changes)}. Use those to "
            "resume it, or choose a new folder."
        )
    if read_json(run.fit_request, "run", dict, "").get("checksums") != request.checksums():
        raise MoozyError(
            f"{request.table}, or its rules or mutations, have changed since {run.path} began to "
            "train. Restore them to resume it, or choose a new folder."
        )


def _worded(value: object) -> str:
    text = " and ".join(map(str, value)) if isinstance(value, tuple) else value
    return "unset" if text in (None, "") else str(text)


def write_request(run: RunFolder, request: FitRequest) -> None:
    """Keep a request in its run's folder."""
    header = {"format_version": newest_version("run"), "checksums": request.checksums()}
    write_file(run.fit_request, json.dumps(header | asdict(request), indent=2).encode())
