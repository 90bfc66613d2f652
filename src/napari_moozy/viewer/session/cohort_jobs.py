"""The slow things that a cohort asks for. Each imports its heavy parts where it runs."""

import hashlib
import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_moozy.cohort.similar_cases import CaseIndex
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import Floats, Ints, Progress
from napari_moozy.store.cache import cache_folder
from napari_moozy.store.cohort import SLIDE_COLUMN, Cohort, is_cohort_folder, load_cohort
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.probe import Probe
from napari_moozy.tables.read import commonest_spellings
from napari_moozy.viewer.background.process import in_process

if TYPE_CHECKING:
    from napari_moozy.cohort.evaluation.scores import Evaluation

_MOST_GROUPS = 9
_FEWEST_NUMBERS = 8  # With fewer distinct values, numbers are taken as names of groups.


@dataclass(frozen=True, eq=False)
class CohortMap:
    of_slides: bool
    method: str
    embeddings: Floats
    xy: Floats
    case_of_point: Ints


@dataclass(frozen=True, eq=False)
class Colouring:
    """Numbers, or else groups by number with their names."""

    values: np.ndarray
    names: list[str] | None
    texts: list[str]


def open_cohort(folder: Path, progress: Progress) -> CaseIndex:
    return CaseIndex(load_cohort(folder.resolve()))


def lay_out(cohort: Cohort, of_slides: bool, method: str, progress: Progress) -> CohortMap:
    from napari_moozy.heatmaps.projection import project_cohort

    vectors = cohort.array("slides/features") if of_slides else cohort.embeddings
    cases = cohort.slide_case if of_slides else np.arange(len(vectors))
    if method == "PCA":
        return CohortMap(of_slides, method, vectors, project_cohort(vectors, method), cases)
    kept = (
        cache_folder() / "maps-1" / f"{hashlib.sha256(vectors.data).hexdigest()[:32]}-{method}.npy"
    )
    with suppress(OSError, ValueError, EOFError):
        return CohortMap(of_slides, method, vectors, np.load(kept).reshape(len(vectors), 2), cases)
    xy = in_process(partial(_project, vectors, method), progress)
    with suppress(OSError):
        np.save(buffer := io.BytesIO(), xy)
        write_atomically(kept, buffer.getvalue())
    return CohortMap(of_slides, method, vectors, xy, cases)


def colouring(cohort: Cohort, of_slides: bool, column: str | None) -> Colouring:
    table, rows = cohort.labels, cohort.rows
    if of_slides:
        names = table.texts(SLIDE_COLUMN)
        pairs = zip(cohort.slide_case.tolist(), cohort.slide_names, strict=True)
        rows = [
            [it for it in rows[case] if names[it] == name] or rows[case] for case, name in pairs
        ]
    cells = table.texts(column) if column else [None] * len(table.rows)
    spelt = commonest_spellings(cells)
    values = [{spelt[text] for row in own if (text := cells[row])} for own in rows]
    texts = ["(several)" if len(own) > 1 else next(iter(own), "(none)") for own in values]
    with suppress(MoozyError):  # The column is not of numbers.
        if column and len(set(texts)) >= _FEWEST_NUMBERS:
            numbers = table.numbers(column)
            known = ([it for row in own if (it := numbers[row]) is not None] for own in rows)
            return Colouring(
                np.array([sum(it) / len(it) if it else np.nan for it in known]), None, texts
            )
    counts = Counter(texts)
    shown = sorted(name for name, _ in counts.most_common(_MOST_GROUPS))
    numbering = {name: number for number, name in enumerate(shown)}
    groups = np.array([numbering.get(text, len(shown)) for text in texts])
    return Colouring(groups, shown + ["(other)"] * (len(counts) > len(shown)), texts)


def make_cohort(
    table: Path | None,
    slides: Path,
    folder: Path,
    model: str,
    patching: AnalysisOptions,
    progress: Progress,
) -> list[str]:
    """What to tell the user. With no table, the sample is drawn into ``slides`` first."""
    from napari_moozy.cohort.listing import find_cases
    from napari_moozy.cohort.run import options_to_carry_on, run_cohort
    from napari_moozy.cohort.workers import Workers
    from napari_moozy.samples.cohort import write_sample_cohort

    said: list[str] = []
    if table is None:
        table, slides = write_sample_cohort(slides, progress)
    listing = find_cases(table, slides, said.append)
    recipe = (
        options_to_carry_on(folder) if is_cohort_folder(folder) else replace(patching, model=model)
    )
    outcomes = run_cohort(listing, folder, recipe, None, Workers(), said.append, progress)
    failures = sum(isinstance(outcome, MoozyError) for outcome in outcomes.values())
    return [f"{failures:,} case(s) failed; status.csv in the cohort says why."] * bool(
        failures
    ) + said


def evaluate(
    folder: Path, choices: dict[str, Any], progress: Progress
) -> tuple["Evaluation", Probe, list[str]]:
    from napari_moozy.cohort.evaluation import evaluate as evaluating
    from napari_moozy.cohort.evaluation.task import EvaluationSettings

    said: list[str] = []
    compared = (
        load_cohort(Path(other).expanduser()) if (other := choices.pop("rival", "")) else None
    )
    cohort, settings = load_cohort(folder), EvaluationSettings(**choices)
    evaluation, fit = evaluating.evaluate(cohort, settings, said.append, progress, compared)
    return evaluation, fit(), said


def _project(vectors: Floats, method: str, progress: Progress) -> Floats:
    from napari_moozy.heatmaps.projection import project_cohort

    return project_cohort(vectors, method)
