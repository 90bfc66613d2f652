"""A cohort folder: its embeddings, its labels, and a case folder for each case."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import Floats, Ints, ModelIdentity, Provenance
from napari_moozy.store.case import CaseResult
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.hdf5 import hdf5_bytes, reading_hdf5
from napari_moozy.store.files.json_files import read_json
from napari_moozy.tables.read import Table, csv_bytes, from_cell, read_table

MANIFEST, EMBEDDINGS, LABELS, STATUS = "cohort.json", "embeddings.h5", "labels.csv", "status.csv"
CASE_COLUMN, SLIDE_COLUMN, ROW_COLUMN = "case_id", "slide", "table_row"
_RUN_AGAIN = "Run 'napari-moozy cohort' again; it redoes no finished case."
_CASE_TEXTS = ("encoder_sha256", "warnings", "stamp")
_STORED_OPTIONS = ("model", "patch_encoder", "tissue_sensitivity", "heatmaps", "precision")
_TEXT = h5py.string_dtype()
_RESERVED_ON_WINDOWS = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


@dataclass(frozen=True)
class Method:
    """What must be the same for two embeddings to be compared."""

    model: ModelIdentity
    patch_encoder: str
    magnification: int
    max_patches: int | None

    @classmethod
    def of(cls, made: Provenance) -> "Method":
        settings = made.settings
        return cls(
            made.model, made.patch_encoder.name, settings.magnification, settings.max_patches
        )

    def difference(self, other: "Method") -> str | None:
        if self.model.sha256 != other.model.sha256:
            names = (f"{it.model.name} ({it.model.sha256[:8]})" for it in (self, other))
            return "the model {}, not {}".format(*names)
        fields = ("patch_encoder", "magnification", "max_patches")
        pairs = ((name, getattr(self, name), getattr(other, name)) for name in fields)
        unlike = (
            f"{name.replace('_', ' ')} {a or 'unset'}, not {b or 'unset'}"
            for name, a, b in pairs
            if a != b
        )
        return next(unlike, None)


@dataclass(frozen=True)
class CohortManifest:
    """This is ``cohort.json``: how all the cohort's cases were analysed."""

    method: Method
    options: AnalysisOptions  # to carry the cohort on with
    table: str  # the name of the table that the labels came from
    has_patients: bool = True  # or else each slide was taken for one
    has_all_options: bool = True  # The first release kept no patch encoder or precision here.


@dataclass(frozen=True, eq=False)
class CaseSummary:
    """What the cohort keeps of one case."""

    case_id: str
    embedding: Floats
    patch_mean: Floats
    slide_names: Sequence[str]
    slide_fingerprints: Sequence[str]
    slide_embeddings: Floats
    encoder_sha256: str
    warnings: str = ""
    stamp: str = ""  # of the files that it was made from, to tell quickly that none has changed

    @classmethod
    def of(cls, result: CaseResult) -> "CaseSummary":
        sums = [it.features.values.sum(axis=0, dtype=float) for it in result.slides]
        patches = sum(int(it.features.values.any(axis=1).sum()) for it in result.slides)
        return cls(
            result.case_id,
            result.embedding,
            (np.sum(sums, axis=0) / patches).astype(np.float32),
            [slide.name for slide in result.slides],
            [slide.source.fingerprint for slide in result.slides],
            np.stack([slide.embedding for slide in result.slides]),
            result.provenance.patch_encoder.sha256 or "",
            " ".join(f"{it.name}: {text}" for it in result.slides for text in it.features.warnings),
        )


@dataclass(frozen=True, eq=False)
class Cohort:
    """The cases that are done. Slides lie in the order of their cases."""

    folder: Path
    manifest: CohortManifest
    case_ids: list[str]
    embeddings: Floats
    slide_case: Ints
    slide_names: list[str]
    slide_fingerprints: list[str]

    @cached_property
    def labels(self) -> Table:
        """Its rows go by their numbers in the user's own table."""
        table = read_table(self.folder / LABELS)
        rows = [[from_cell(cell) for cell in row] for row in table.rows]
        lines = [
            int(it) if it and it.isdigit() else 0 for it in table.texts(table.require(ROW_COLUMN))
        ]
        return Table(Path(self.manifest.table), [*map(from_cell, table.header)], rows, lines)

    @property
    def columns(self) -> list[str]:
        return [
            it for it in self.labels.header if it not in (CASE_COLUMN, SLIDE_COLUMN, ROW_COLUMN)
        ]

    @cached_property
    def rows(self) -> list[list[int]]:
        """For each case, those of the labels."""
        by_case: dict[str | None, list[int]] = {}
        for row, case_id in enumerate(self.labels.texts(CASE_COLUMN)):
            by_case.setdefault(case_id, []).append(row)
        return [by_case.get(case_id, []) for case_id in self.case_ids]

    def array(self, name: str) -> Floats:
        """``patch_mean`` or ``slides/features``, which few callers need."""
        with reading_hdf5(self.folder / EMBEDDINGS, _RUN_AGAIN) as file:
            if _texts(file["slides/fingerprint"]) != self.slide_fingerprints:
                raise MoozyError(f"{self.folder} has changed since it was opened. Open it again.")
            return file[name][()]

    def case_folder(self, case: int) -> Path:
        return case_folder_in(self.folder, self.case_ids[case])

    def require_comparable(self, made: Provenance, subject: str) -> None:
        if difference := Method.of(made).difference(self.manifest.method):
            raise MoozyError(
                f"{subject} was analysed with {difference} as the cases in {self.folder} were, "
                "so their embeddings cannot be compared. Analyse it again that way."
            )


def case_folder_in(cohort: Path, case_id: str) -> Path:
    """An ID that no file system would take, or keep apart from another, gets a checksum."""
    plain = re.sub(r"[^\w.-]", "_", case_id).strip(".")[:80]
    if plain != case_id or _RESERVED_ON_WINDOWS.fullmatch(plain):
        plain = f"_{plain}-{hashlib.sha256(case_id.encode(errors='replace')).hexdigest()[:8]}"
    return cohort / "cases" / plain


def is_cohort_folder(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_cohort_manifest(folder: Path) -> CohortManifest:
    path = folder / MANIFEST
    if not is_cohort_folder(folder):
        raise MoozyError(
            f"{folder} is not a cohort. Give a folder that 'napari-moozy cohort' made."
        )
    return read_json(path, "cohort", _parsed_manifest, "Restore it from a backup.")


def _parsed_manifest(stored: dict[str, Any]) -> CohortManifest:
    options = {name: stored["method"][name] for name in ("magnification", "max_patches")} | stored
    derived = {"options": options, "has_all_options": "precision" in stored}
    return TypeAdapter(CohortManifest).validate_python(stored | derived)


def load_cohort(folder: Path) -> Cohort:
    folder = folder.parent if folder.name == MANIFEST else folder
    manifest = read_cohort_manifest(folder)
    if not (folder / EMBEDDINGS).exists():
        raise MoozyError(f"{folder} has no finished case. See its {STATUS}. {_RUN_AGAIN}")
    with reading_hdf5(folder / EMBEDDINGS, _RUN_AGAIN) as file:
        if file.attrs["model_sha256"] != manifest.method.model.sha256:
            raise MoozyError(f"{folder / EMBEDDINGS} is of another model. Delete it. {_RUN_AGAIN}")
        names, fingerprints = (_texts(file[f"slides/{it}"]) for it in ("name", "fingerprint"))
        ids, slide_case = _texts(file["case_id"]), file["slides/case_index"][()]
        return Cohort(folder, manifest, ids, file["features"][()], slide_case, names, fingerprints)


def read_summaries(folder: Path) -> dict[str, CaseSummary]:
    cohort = load_cohort(folder)
    with reading_hdf5(folder / EMBEDDINGS, _RUN_AGAIN) as file:
        texts = list(zip(*(_texts(file[name]) for name in _CASE_TEXTS), strict=True))
    starts = np.searchsorted(cohort.slide_case, range(len(cohort.case_ids) + 1))
    means, slides = cohort.array("patch_mean"), cohort.array("slides/features")
    return {
        case_id: CaseSummary(
            case_id,
            cohort.embeddings[case],
            means[case],
            cohort.slide_names[own := slice(starts[case], starts[case + 1])],
            cohort.slide_fingerprints[own],
            slides[own],
            *texts[case],
        )
        for case, case_id in enumerate(cohort.case_ids)
    }


def write_cohort_manifest(folder: Path, manifest: CohortManifest) -> None:
    """Write ``cohort.json``. Only a patch encoder or a precision needs version 2."""
    options = manifest.options
    stored = {
        "format_version": 2 if options.patch_encoder or options.precision != "auto" else 1,
        "method": asdict(manifest.method),
        "table": manifest.table,
        "has_patients": manifest.has_patients,
    }
    stored |= {name: getattr(options, name) for name in _STORED_OPTIONS}
    with writing_to(folder):
        write_atomically(folder / MANIFEST, json.dumps(stored, indent=2).encode())


def write_labels(folder: Path, rows: Iterable[Sequence[object]]) -> None:
    with writing_to(folder):
        write_atomically(folder / LABELS, csv_bytes(rows))


def write_outcomes(
    folder: Path, manifest: CohortManifest, outcomes: Mapping[str, CaseSummary | MoozyError]
) -> None:
    """A case that failed has its error in place of a summary."""
    done = [each for each in outcomes.values() if isinstance(each, CaseSummary)]

    def fill(file: h5py.File) -> None:
        file.attrs["model_sha256"] = manifest.method.model.sha256
        file["features"] = np.stack([it.embedding for it in done])
        file["patch_mean"] = np.stack([it.patch_mean for it in done])
        file["slides/features"] = np.concatenate([it.slide_embeddings for it in done])
        file["slides/case_index"] = np.repeat(
            range(len(done)), [len(it.slide_names) for it in done]
        )
        texts = {name: [getattr(it, name) for it in done] for name in ("case_id", *_CASE_TEXTS)}
        texts["slides/name"] = [name for it in done for name in it.slide_names]
        texts["slides/fingerprint"] = [each for it in done for each in it.slide_fingerprints]
        for name, values in texts.items():
            file.create_dataset(name, data=values, dtype=_TEXT)

    status = [
        (case_id, *(("failed", str(it)) if isinstance(it, MoozyError) else ("done", it.warnings)))
        for case_id, it in outcomes.items()
    ]
    with writing_to(folder):
        if done:
            write_atomically(folder / EMBEDDINGS, hdf5_bytes(fill))
        else:
            (folder / EMBEDDINGS).unlink(missing_ok=True)
        write_atomically(folder / STATUS, csv_bytes([("case_id", "status", "message"), *status]))


def _texts(dataset: h5py.Dataset) -> list[str]:
    return dataset.asstr()[()].tolist()
