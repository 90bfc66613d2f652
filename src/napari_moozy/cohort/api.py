"""These are the public functions that make and evaluate a cohort from Python."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from napari_moozy.cohort.evaluation.settings import EvaluationSettings, parse_merges
from napari_moozy.cohort.evaluation.study import Study, run_study
from napari_moozy.cohort.evaluation.tasks.task import Cohorts
from napari_moozy.cohort.frames import CohortData, load_cohort
from napari_moozy.cohort.listing import find_cases, patches_to_use, table_options_to_use
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions, TableOptions
from napari_moozy.records import Progress, no_progress
from napari_moozy.store.cohort import Cohort
from napari_moozy.tables.mpp import PixelSizes, sizes_in_table

_StrPath = str | os.PathLike[str]
_warn = logging.getLogger(__name__).warning


def analyze_cohort(
    table: _StrPath,
    slides: _StrPath,
    output: _StrPath,
    model: _StrPath = AnalysisOptions.model,
    *,
    patch_encoder: _StrPath | None = None,
    mpp: PixelSizes | _StrPath = None,
    patches: _StrPath | None = None,
    classifier: _StrPath | None = None,
    encoding: str | None = None,
    case_column: str | None = None,
    slide_column: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> CohortData:
    """Analyse every case of a table that is not yet done, and give the cohort.

    The keywords are the ``cohort`` command's options, with ``mpp`` and the other ``options`` as
    ``analyze_case`` takes them. A case that fails is logged, and is left out.
    """
    from napari_moozy.cohort.run import run_cohort  # It imports torch.

    encoder = None if patch_encoder is None else os.fspath(patch_encoder)
    chosen = AnalysisOptions(os.fspath(model), encoder, **options)
    pool, folder = Workers(workers, scheduler, chosen.on_cpu_if_int8().device), Path(output)
    paired = patches_to_use(folder, None if patches is None else Path(patches), _warn)
    reading = TableOptions(encoding, case_column, slide_column)
    reading = table_options_to_use(folder, Path(table), reading, _warn)
    listing = find_cases(Path(table), Path(slides), _warn, paired, reading)
    if isinstance(mpp, str | os.PathLike):
        mpp = sizes_in_table(Path(mpp), listing.files, reading, _warn)
    taught = None if classifier is None else Path(classifier)
    run_cohort(listing, folder, chosen, mpp, pool, _warn, progress, paired, classifier=taught)
    return load_cohort(folder)


def evaluate(
    cohort: Cohort | _StrPath,
    label: str | Iterable[str] = (),
    *,
    compare: Cohort | _StrPath | Iterable[Cohort | _StrPath] = (),
    test_on: Cohort | _StrPath | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Study:
    """Test how well a cohort's embeddings predict labels, values or survival.

    ``settings`` are the ``evaluate`` command's options, such as ``time``, ``event``, ``value``,
    ``group``, ``covariates`` and ``baseline``. One that repeats there takes a text or several.
    """
    if unknown := settings.keys() - {field.name for field in fields(EvaluationSettings)}:
        problem = f"evaluate has no keyword {min(unknown)}."
        raise MoozyError(f"{problem} To write files, use the methods of its result.")
    settings["label"] = label
    if settings.get("positive") is not None:
        settings["positive"] = str(settings["positive"])
    for field in fields(EvaluationSettings):
        if field.default == ():
            settings[field.name] = _several(settings.get(field.name))
    merges = settings.get("merge") or {}
    merges = merges if isinstance(merges, Mapping) else parse_merges([*_several(merges)])
    settings["merge"] = {str(new): _several(old) for new, old in merges.items()}
    try:
        checked = TypeAdapter(EvaluationSettings).validate_python(settings)
    except ValidationError as error:
        first = error.errors()[0]
        raise MoozyError(f"{first['loc'][0]} is {first['input']!r}. {first['msg']}.") from None
    others = [compare] if isinstance(compare, Cohort | str | os.PathLike) else compare
    outside = None if test_on is None else _opened(test_on)
    cohorts = Cohorts(_opened(cohort), list(map(_opened, others)), outside)
    return run_study(cohorts, checked, _warn, progress)


def _several(given: object) -> tuple[str, ...]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(str, given))
    return () if given is None else (str(given),)


def _opened(cohort: Cohort | _StrPath) -> Cohort:
    return cohort if isinstance(cohort, Cohort) else load_cohort(cohort)
