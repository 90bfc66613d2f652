"""Read and write a cohort folder: its embeddings, its labels, and a folder for each case."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from pydantic import TypeAdapter

from napari_moozy.errors import MoozyError
from napari_moozy.options import USUAL_TABLE, AnalysisOptions, TableOptions
from napari_moozy.records import Floats, Ints, ModelIdentity, Provenance
from napari_moozy.store.case import CaseResult, analysis_key, slide_warnings
from napari_moozy.store.cohort_tissue import MeasuredCase, read_tissue_table, with_tissue_columns
from napari_moozy.store.encoder_names import stored_encoder_name
from napari_moozy.store.files.atomic import write_atomically, write_file, writing_to
from napari_moozy.store.files.hdf5 import (
    MalformedError,
    hdf5_bytes,
    read_array,
    read_texts,
    reading_hdf5,
)
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.patch_methods import mixed_patch_methods
from napari_moozy.tables.read import read_own_table
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import listed
from napari_moozy.tables.write import csv_bytes, from_cell

MANIFEST, EMBEDDINGS, LABELS, STATUS = "cohort.json", "embeddings.h5", "labels.csv", "status.csv"
CASE_COLUMN, SLIDE_COLUMN, ROW_COLUMN = OWN_COLUMNS = ("case_id", "slide", "table_row")
_RUN_AGAIN = "Make the cohort again in the same folder; no finished case is redone."
_CASE_TEXTS = ("encoder_sha256", "warnings", "stamp")
_VERSION_1_OPTIONS = {"model", "magnification", "tissue_sensitivity", "max_patches", "heatmaps"}
_RESERVED_ON_WINDOWS = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


@dataclass(frozen=True)
class Method:
    """A method is what must be the same for two embeddings to be compared."""

    model: ModelIdentity
    patch_encoder: str
    magnification: int
    max_patches: int | None
    budget: int | None = None

    @classmethod
    def of(cls, made: Provenance) -> "Method":
        """Give the method that a result was made by."""
        options = made.settings
        assert options.magnification is not None  # A result's is always settled.
        limits = options.max_patches, options.budget
        return cls(made.model, made.patch_encoder.name, options.magnification, *limits)

    def difference(self, other: "Method") -> str | None:
        """Word the first difference, as in "magnification 20, not 40", or give None."""
        if self.model.sha256 != other.model.sha256:
            names = (f"{model.name} ({model.sha256[:8]})" for model in (self.model, other.model))
            return "the model {}, not {}".format(*names)
        if stored_encoder_name(self.patch_encoder) != stored_encoder_name(other.patch_encoder):
            return f"patch encoder {self.patch_encoder}, not {other.patch_encoder}"
        for name in ("magnification", "max_patches"):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours != theirs:
                return f"{name.replace('_', ' ')} {ours or 'unset'}, not {theirs or 'unset'}"
        if self.budget != other.budget:
            return f"{_patches_within(self.budget)}, not {_patches_within(other.budget)}"
        return None

    def is_completed_by(self, other: "Method") -> bool:
        """Tell whether another method is this one with more of each slide's patches."""
        is_more = self.budget is not None and (other.budget is None or other.budget > self.budget)
        return is_more and replace(self, budget=other.budget).difference(other) is None


def _patches_within(budget: int | None) -> str:
    return "all patches" if budget is None else f"a budget of {budget:,} patches a slide"


@dataclass(frozen=True)
class CohortManifest:
    """This is ``cohort.json``: how all the cohort's cases were analysed."""

    method: Method
    options: AnalysisOptions  # to carry the cohort on with
    table: str  # the name of the table that the labels came from
    has_patients: bool = True  # or else each slide was taken for one
    mpp: dict[str, float] = field(default_factory=dict)  # the given sizes, by path or "*"
    has_all_options: bool = True  # The first release kept no patch encoder, precision or mpp.
    patches: str | None = None  # the folder of another tool's files of patches
    cuts_slides: bool = False  # in this release's way, which the first one would not keep to
    table_options: TableOptions = USUAL_TABLE


@dataclass(frozen=True, eq=False)
class CaseSummary:
    """This is what the cohort keeps of one case.

    ``embedding`` is [width], ``patch_mean`` [feature width] and ``slide_embeddings`` [slides,
    width].
    """

    case_id: str
    embedding: Floats
    patch_mean: Floats
    slide_names: Sequence[str]
    slide_fingerprints: Sequence[str]
    slide_embeddings: Floats
    encoder_sha256: str
    warnings: str = ""
    stamp: str = ""  # of the files that it was made from, to tell quickly that none has changed
    patch_method: int = 0  # the oldest way that a slide of it was cut in; 0 for another tool's
    is_sampled: bool = False
    why_redone: str = ""  # what was wrong with the saved result that this run replaced

    @classmethod
    def of(cls, result: CaseResult) -> "CaseSummary":
        """Summarise a result. Patches whose features are all zero are not in the mean."""
        sums = [slide.features.values.sum(axis=0, dtype=float) for slide in result.slides]
        patches = sum(int(slide.features.values.any(axis=1).sum()) for slide in result.slides)
        methods = (slide.features.patch_method for slide in result.slides)
        return cls(
            result.case_id,
            result.embedding,
            (np.sum(sums, axis=0) / patches).astype(np.float32),
            [slide.name for slide in result.slides],
            [slide.source.fingerprint for slide in result.slides],
            np.stack([slide.embedding for slide in result.slides]),
            result.provenance.patch_encoder.sha256 or "",
            " ".join(slide_warnings(result.slides)),
            patch_method=min(filter(None, methods), default=0),
            is_sampled=result.sampling is not None,
        )


@dataclass(frozen=True, eq=False)
class Cohort:
    """A cohort holds the cases that are done, with their ``embeddings`` [cases, width].

    Slides lie in the order of their cases, and ``slide_case`` [slides] gives each one's case.
    """

    folder: Path
    manifest: CohortManifest
    case_ids: list[str]
    embeddings: Floats
    slide_case: Ints
    slide_names: list[str]
    slide_fingerprints: list[str]
    patch_methods: list[int]  # of each case, as in its summary
    is_sampled: list[bool]

    @property
    def mixture(self) -> str | None:
        """This warns if some of the cases were cut in an older way than the others."""
        return mixed_patch_methods(dict(zip(self.case_ids, self.patch_methods, strict=True)))

    @property
    def sampling(self) -> str | None:
        """This warns if any case rests on a sample of its patches."""
        return sampling_warning(dict(zip(self.case_ids, self.is_sampled, strict=True)))

    @cached_property
    def labels(self) -> Table:
        """This is the table of labels, whose rows go by their numbers in the user's own table."""
        table = read_own_table(self.folder / LABELS)
        rows = [[from_cell(cell) for cell in row] for row in table.rows]
        numbers = table.texts(table.require(ROW_COLUMN))
        lines = [int(text) if text and text.isdigit() else 0 for text in numbers]
        header = [*map(from_cell, table.header)]
        labels = Table(Path(self.manifest.table), header, rows, lines, CASE_COLUMN, SLIDE_COLUMN)
        return with_tissue_columns(labels, self.tissue)

    @cached_property
    def tissue(self) -> dict[str, MeasuredCase]:
        """These are the areas of taught tissue classes, for the cases that have them."""
        try:
            cases = read_tissue_table(self.folder)
        except MoozyError as error:  # The cohort is whole without them.
            logging.getLogger(__name__).warning(error)
            return {}
        embeddings = zip(self.case_ids, self.embeddings, strict=True)
        keys = {name: analysis_key(embedding) for name, embedding in embeddings if name in cases}
        return {
            name: case for name, case in cases.items() if case.stamp.split("-")[0] == keys.get(name)
        }

    @property
    def columns(self) -> list[str]:
        """These are the columns of labels, without those that name cases, slides and rows."""
        return [name for name in self.labels.header if name not in OWN_COLUMNS]

    @cached_property
    def rows(self) -> list[list[int]]:
        """These are each case's rows of the labels."""
        by_case: dict[str | None, list[int]] = {}
        for row, case_id in enumerate(self.labels.texts(CASE_COLUMN)):
            by_case.setdefault(case_id, []).append(row)
        return [by_case.get(case_id, []) for case_id in self.case_ids]

    @cached_property
    def slide_rows(self) -> list[list[int]]:
        """These are the rows of the labels that name each slide, or else all of its case's."""
        names = self.labels.texts(SLIDE_COLUMN)
        return [
            [row for row in self.rows[case] if names[row] == name] or self.rows[case]
            for case, name in zip(self.slide_case.tolist(), self.slide_names, strict=True)
        ]

    def case_warnings(self) -> list[str]:
        """Read each case's warnings, which are those in ``status.csv``."""
        with reading_hdf5(self.folder / EMBEDDINGS, _RUN_AGAIN) as file:
            return read_texts(file["warnings"], len(self.case_ids))

    def array(self, name: str) -> Floats:
        """Read ``patch_mean`` or ``slides/features``, which few callers need."""
        with reading_hdf5(self.folder / EMBEDDINGS, _RUN_AGAIN) as file:
            if read_texts(file["slides/fingerprint"]) != self.slide_fingerprints:
                raise MoozyError(f"{self.folder} has changed since it was opened. Open it again.")
            rows = self.slide_names if name.startswith("slides/") else self.case_ids
            return read_array(file[name], len(rows), None)

    def case_folder(self, case: int) -> Path:
        """Give the folder of the case with this number."""
        return case_folder_in(self.folder, self.case_ids[case])

    def require_comparable(self, made: Provenance, case_id: str) -> None:
        """Refuse a case that was analysed in another way than the cohort's were."""
        if difference := Method.of(made).difference(self.manifest.method):
            raise MoozyError(
                f"{case_id} was analysed with {difference} as the cases in {self.folder} were, "
                "so their embeddings cannot be compared. Analyse it again that way."
            )


def sampling_warning(is_sampled: Mapping[str, bool]) -> str | None:
    """Say how many of a cohort's cases are sampled, and name them if the others are not."""
    sampled = [case_id for case_id in is_sampled if is_sampled[case_id]]
    if not sampled:
        return None
    if len(sampled) == len(is_sampled):
        return "Every case is SAMPLED: it rests on only some of its patches."
    return (
        f"{len(sampled):,} of {len(is_sampled):,} cases are SAMPLED, and rest on only some of "
        f"their patches: {listed(sampled)}. The others are whole."
    )


def case_folder_in(cohort: Path, case_id: str) -> Path:
    """Give a case's folder. An ID that a file system would refuse, or confuse, gets a checksum."""
    plain = re.sub(r"[^\w.-]", "_", case_id).strip(".")[:80]
    if plain != case_id or _RESERVED_ON_WINDOWS.fullmatch(plain):
        plain = f"_{plain}-{hashlib.sha256(case_id.encode(errors='replace')).hexdigest()[:8]}"
    return cohort / "cases" / plain


def is_cohort_folder(folder: Path) -> bool:
    """Tell whether a folder holds a ``cohort.json``."""
    return os.path.isfile(folder / MANIFEST)  # noqa: PTH113 (Path's raises for a closed folder.)


def read_cohort_manifest(folder: Path) -> CohortManifest:
    """Read a cohort's ``cohort.json``, and refuse a folder that has none."""
    if not is_cohort_folder(folder):
        raise MoozyError(f"{folder} is not a cohort. Give a folder that holds a {MANIFEST}.")
    return read_json(folder / MANIFEST, "cohort", _parsed_manifest, "Restore it from a backup.")


def _parsed_manifest(stored: dict[str, Any]) -> CohortManifest:
    options = {name: stored["method"][name] for name in ("magnification", "max_patches")} | stored
    derived = {"options": options, "has_all_options": "precision" in stored}
    return TypeAdapter(CohortManifest).validate_python(stored | derived)


def load_cohort(folder: Path) -> Cohort:
    """Read a cohort's finished cases, given its folder or its ``cohort.json``."""
    folder = folder.parent if folder.name == MANIFEST else folder
    manifest = read_cohort_manifest(folder)
    if not (folder / EMBEDDINGS).exists():
        raise MoozyError(f"{folder} has no finished case. See its {STATUS}. {_RUN_AGAIN}")
    with reading_hdf5(folder / EMBEDDINGS, _RUN_AGAIN) as file:
        if str(file.attrs["model_sha256"]) != manifest.method.model.sha256:
            raise MoozyError(f"{folder / EMBEDDINGS} is of another model. Delete it. {_RUN_AGAIN}")
        ids = read_texts(file["case_id"])
        embeddings = read_array(file["features"], len(ids), None)
        names = read_texts(file["slides/name"])
        fingerprints = read_texts(file["slides/fingerprint"], len(names))
        slide_case = read_array(file["slides/case_index"], len(names), kinds="iu")
        if set(slide_case.tolist()) != set(range(len(ids))):
            raise MalformedError
        methods = [0] * len(ids)
        if "patch_method" in file:
            methods = read_array(file["patch_method"], len(ids), kinds="iu").tolist()
        is_sampled = [False] * len(ids)
        if "is_sampled" in file:
            is_sampled = (read_array(file["is_sampled"], len(ids), kinds="iu") > 0).tolist()
    slides = slide_case, names, fingerprints
    return Cohort(folder, manifest, ids, embeddings, *slides, methods, is_sampled)


def read_summaries(folder: Path) -> Iterator[CaseSummary]:
    """Yield what a cohort keeps of each case that is done."""
    cohort = load_cohort(folder)
    with reading_hdf5(folder / EMBEDDINGS, _RUN_AGAIN) as file:
        texts = [read_texts(file[name], len(cohort.case_ids)) for name in _CASE_TEXTS]
    checksums, warnings, stamps = texts
    starts = np.searchsorted(cohort.slide_case, range(len(cohort.case_ids) + 1))
    means, slide_embeddings = cohort.array("patch_mean"), cohort.array("slides/features")
    for case, case_id in enumerate(cohort.case_ids):
        slides = slice(starts[case], starts[case + 1])
        yield CaseSummary(
            case_id,
            cohort.embeddings[case],
            means[case],
            cohort.slide_names[slides],
            cohort.slide_fingerprints[slides],
            slide_embeddings[slides],
            checksums[case],
            warnings[case],
            stamps[case],
            cohort.patch_methods[case],
            cohort.is_sampled[case],
        )


def write_cohort_manifest(folder: Path, manifest: CohortManifest) -> None:
    """Write ``cohort.json``, as version 1 unless the first release would lose a choice."""
    options = asdict(manifest.options)
    del options["device"]  # That is for whichever machine carries the cohort on.
    chosen = {name for name, value in options.items() if value != getattr(AnalysisOptions, name)}
    is_new = manifest.cuts_slides or manifest.method.magnification < 20
    is_new |= manifest.table_options != USUAL_TABLE
    stored = options | {
        "format_version": 2 if is_new or manifest.mpp or chosen - _VERSION_1_OPTIONS else 1,
        "method": asdict(manifest.method),
        "table": manifest.table,
        "table_options": asdict(manifest.table_options),
        "has_patients": manifest.has_patients,
        "mpp": manifest.mpp,
        "patches": manifest.patches,
        "cuts_slides": manifest.cuts_slides,
    }
    write_file(folder / MANIFEST, json.dumps(stored, indent=2).encode())


def write_outcomes(
    folder: Path, manifest: CohortManifest, outcomes: Mapping[str, CaseSummary | MoozyError]
) -> None:
    """Write the embeddings and each case's status. A case that failed has its error."""
    done = [outcome for outcome in outcomes.values() if isinstance(outcome, CaseSummary)]
    status = [("case_id", "status", "message")]
    for case_id, outcome in outcomes.items():
        if isinstance(outcome, MoozyError):
            status.append((case_id, "failed", str(outcome)))
        else:
            status.append((case_id, "done", outcome.warnings))
    with writing_to(folder):
        if done:
            write_atomically(folder / EMBEDDINGS, _embeddings_file(done, manifest.method.model))
        else:
            (folder / EMBEDDINGS).unlink(missing_ok=True)
        write_atomically(folder / STATUS, csv_bytes(status))


def _embeddings_file(cases: Sequence[CaseSummary], model: ModelIdentity) -> bytes:
    texts = {name: [getattr(case, name) for case in cases] for name in ("case_id", *_CASE_TEXTS)}
    texts["slides/name"] = [name for case in cases for name in case.slide_names]
    texts["slides/fingerprint"] = [sha for case in cases for sha in case.slide_fingerprints]
    datasets: dict[str, object] = {
        "features": np.stack([case.embedding for case in cases]),
        "patch_mean": np.stack([case.patch_mean for case in cases]),
        "patch_method": [case.patch_method for case in cases],
        "is_sampled": [int(case.is_sampled) for case in cases],
        "slides/features": np.concatenate([case.slide_embeddings for case in cases]),
        "slides/case_index": [at for at, case in enumerate(cases) for _ in case.slide_names],
    }
    datasets |= {name: np.array(values, h5py.string_dtype()) for name, values in texts.items()}
    return hdf5_bytes(datasets, {"/": {"model_sha256": model.sha256}})
