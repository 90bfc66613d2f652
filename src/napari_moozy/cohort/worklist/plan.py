"""Keep what a worklist was begun with in ``worklist.json``, beside its results."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from stat import S_ISDIR
from typing import Any, Literal

from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.options import USUAL_TABLE, AnalysisOptions, TableOptions
from napari_moozy.store.destination import PLAN_FILE, is_worklist_folder, require_empty
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.locks import LEASE_SUFFIX, locked
from napari_moozy.store.files.writable import require_writable
from napari_moozy.tables.cases import ListedCase
from napari_moozy.tables.mpp import ANY_UNKNOWN

Grouping = Literal["subfolder", "folder", "accession", "slide"]
_PLAN_LOCK = ".moozy-worklist-lock"  # of its own, since a run holds the cohort's for hours
_MOST_LANDMARKS = 20


@dataclass(frozen=True)
class Plan:
    """A plan says where a worklist's cases come from, and how they are analysed.

    Slides go by their paths below ``slides``, so that the whole can be moved.
    """

    slides: Path
    table: Path | None = None
    grouping: Grouping | None = None  # of a folder with no table; None until it was looked at
    table_options: TableOptions = USUAL_TABLE
    options: AnalysisOptions = field(default_factory=AnalysisOptions)
    mpp: dict[str, float] = field(default_factory=dict)  # the given sizes, by slide or "*"
    landmarks: tuple[str, ...] = ()  # some slides, to know their folder by after a move
    # By case: its ``inputs`` when a reader analysed it in a way of their own, and the result's key.
    amended: dict[str, tuple[str, str]] = field(default_factory=dict)
    gained: dict[str, float] = field(default_factory=dict)  # when a case last gained a slide
    finished: str = ""  # the ``signature`` that the last whole run began with

    @property
    def source(self) -> Path:
        """This is the table, or else the folder, that the list is made from."""
        return self.table or self.slides

    def key_of(self, slide: Path) -> str:
        """Give a slide's path below the slides' folder."""
        return str(slide).removeprefix(str(self.slides)).replace(os.sep, "/").lstrip("/")

    def sizes_of(self, slides: Iterable[Path]) -> dict[str, float]:
        """Give the pixel sizes that concern some slides, as ``analyze_case`` takes them."""
        keys = {str(slide): self.key_of(slide) for slide in slides} | {ANY_UNKNOWN: ANY_UNKNOWN}
        return {path: self.mpp[key] for path, key in keys.items() if key in self.mpp}

    def with_landmarks(self, cases: list[ListedCase]) -> "Plan":
        """Note a few slides from all over the list."""
        spread = cases[:: 1 + len(cases) // _MOST_LANDMARKS]
        slides = (self.key_of(file) for case in spread for file in case.files[:1])
        return replace(self, landmarks=tuple(slides))

    def in_place_of(self, stored: "Plan") -> "Plan":
        """Give these choices, with what the workers and other windows have noted meanwhile."""
        return replace(self, amended=stored.amended, gained=stored.gained, finished=stored.finished)

    def inputs(self, slides: Iterable[Path]) -> str:
        """Give a hash of a case's slides that outlasts copying: their names, bytes and sizes."""
        keys = {self.key_of(slide): _stat(slide)[0] for slide in slides}
        return _hash([(key, size, self.mpp.get(key)) for key, size in keys.items()])

    def signature(self, cases: Iterable[ListedCase]) -> str:
        """Give a hash that changes with anything that a run would have to act on."""
        files = [
            (case.case_id, self.key_of(file), _stat(file)) for case in cases for file in case.files
        ]
        choices = self.options, sorted(self.mpp.items()), sorted(self.amended.items())
        return _hash([files, self.table and _stat(self.table), choices])


def read_plan(results: Path) -> Plan:
    """Read a worklist's plan, pointing at where its slides and its table are now."""

    def parse(stored: dict[str, Any]) -> Plan:
        plan = TypeAdapter(Plan).validate_python(stored)
        near = {
            name: Path(os.path.normpath(results / path))
            for name, path in dict(stored["relative"]).items()
        }
        # Results that were moved alone lie in a folder that has nothing to do with them.
        slides = near.get("slides", plan.slides)
        if any(os.path.exists(slides / slide) for slide in plan.landmarks):  # noqa: PTH110
            plan = replace(plan, slides=slides)
        is_near = plan.table and "table" in near and os.path.isfile(near["table"])  # noqa: PTH113
        return replace(plan, table=near["table"]) if is_near else plan

    return read_json(results / PLAN_FILE, "worklist", parse, "Restore it from a backup.")


def begin_plan(results: Path, plan: Plan) -> Plan:
    """Make a worklist's folder, and give its plan. That is another's, if they were first."""
    require_writable(results)
    if not is_worklist_folder(results):
        require_empty(results, but=(_PLAN_LOCK, _PLAN_LOCK + LEASE_SUFFIX, PLAN_FILE))
    with locked(results / _PLAN_LOCK):
        if not is_worklist_folder(results):
            _write(results, plan)
    begun = read_plan(results)
    if begun.source != plan.source:
        raise MoozyError(f"{results} holds the results of {begun.source}. Choose another folder.")
    return begun


def change_plan(results: Path, change: Callable[[Plan], Plan]) -> Plan:
    """Apply a change to the stored plan, which other windows may be changing too."""
    require_in_place(results)  # The lock would make a folder that is gone again.
    with locked(results / _PLAN_LOCK):
        stored = read_plan(results)
        if (changed := change(stored)) != stored:
            _write(results, changed)
    return changed


def require_in_place(results: Path) -> None:
    """Refuse a worklist whose folder was moved while it was open."""
    if not is_worklist_folder(results):
        raise MoozyError(moved(results))


def moved(path: Path) -> str:
    """Say that a list is no longer where it was."""
    return f"{path} was moved, or its disk is gone. Open it where it is now."


def _write(results: Path, plan: Plan) -> None:
    relative = {}
    for name, path in (("slides", plan.slides), ("table", plan.table)):
        with suppress(ValueError):  # On Windows, no relative path leads to another drive.
            if path is not None:
                relative[name] = Path(os.path.relpath(path, results)).as_posix()
    stored = {"format_version": 1, "relative": relative, **TypeAdapter(Plan).dump_python(plan)}
    write_file(results / PLAN_FILE, json.dumps(stored, indent=1, default=str).encode())


def _stat(path: Path) -> tuple[int, int]:
    """Give a file's bytes and its time. A slide that is a folder has only the time."""
    with suppress(OSError):
        found = path.stat()
        return (0 if S_ISDIR(found.st_mode) else found.st_size), found.st_mtime_ns
    return 0, 0


def _hash(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
