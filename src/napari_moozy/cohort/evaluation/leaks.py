"""Find the patients of a cohort whose labels its model was trained on."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_moozy.cohort.evaluation.flagged import flagged
from napari_moozy.cohort.seen_labels import (
    UNKNOWN,
    SeenLabels,
    kept_in_cohort,
    key_of,
    key_of_name,
    seen_by,
)
from napari_moozy.cohort.similar_cases import named_patients, patient_numbers
from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.records import Mask, Progress
from napari_moozy.store.cohort import Cohort
from napari_moozy.store.features import open_features
from napari_moozy.store.files.hdf5 import skipping_bad_file
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.manifest import read_manifest, slide_file
from napari_moozy.tables.wording import Say

_TCGA_OR_CPTAC = re.compile(
    r"(?i)TCGA[-_.]\w\w[-_.]\w{4}|C3[LN][-_.]\d{5}|(?<!\d)\d\d(BR|CO|OV)\d{3}"
)


def seen_cases(cohort: Cohort, say: Say, progress: Progress) -> set[str]:
    """Name the cases whose patient's labels trained the model, and warn where that is not known."""
    seen, model = _seen_by_model_of(cohort), cohort.manifest.method.model.name
    if not seen.is_complete:
        caution = (
            f"The model {model} has no full record of the patients whose labels trained it. If "
            "any are in this cohort, its scores are too high."
            + " Some are known only by name, which may fit another patient."
            * bool(seen.keys)
        )
        say(flagged("It is not known whose labels trained the model.", caution))
    names = [*cohort.case_ids, *cohort.slide_names]
    warn_of_published(seen, names, say)
    if not seen.keys:
        return set()
    is_seen: Mask = np.zeros(len(cohort.case_ids), bool)
    for case in range(len(is_seen)):
        progress("Looking for patients that the model has seen", case, len(is_seen))
        is_seen[case] = not seen.keys.isdisjoint(_keys_of(cohort, case))
    for case, patient in named_patients(cohort):
        is_seen[case] |= key_of_name("patient", patient) in seen.keys
    patients = patient_numbers(cohort)
    return {cohort.case_ids[case] for case in np.flatnonzero(np.isin(patients, patients[is_seen]))}


def warn_of_published(seen: SeenLabels, names: Iterable[str], say: Say) -> None:
    """Warn if a model that comes from the published one is tested on its training sets."""
    if seen.is_from_published and any(map(_TCGA_OR_CPTAC.search, names)):
        caution = (
            "The published MOOZY model was trained on labels of TCGA and CPTAC, and this cohort "
            "has IDs of those. Scores on them may be too high."
        )
        say(flagged("The model was trained on labels of TCGA and CPTAC.", caution))


def _seen_by_model_of(cohort: Cohort) -> SeenLabels:
    identity, model = cohort.manifest.method.model, cohort.manifest.options.model
    if (kept := kept_in_cohort(cohort.folder, identity.sha256)) is not None:
        return kept
    if identity.name in MODELS:
        return seen_by(identity.name)
    with suppress(MoozyError, OSError):  # It may lie in a colleague's closed folder.
        for file in [Path(model)] if Path(model).is_file() else Path(model).glob("*.pt"):
            if fingerprint(file) == identity.sha256:
                return seen_by(str(file))
    return UNKNOWN


def _keys_of(cohort: Cohort, case: int) -> Iterator[str]:
    """Yield every key that a model may know one of a case's slides by."""
    folder, encoder = cohort.case_folder(case), cohort.manifest.method.patch_encoder
    yield key_of_name("patient", cohort.case_ids[case])
    try:
        slides = read_manifest(folder).slides
    except MoozyError as error:
        why = "It tells whether the model has seen that patient, so make the cohort again."
        raise MoozyError(f"{error} {why}") from error
    for slide in slides:
        yield from (key_of(slide.fingerprint), key_of_name("slide", slide.name))
        # The case's own copy may be only a region or a sample of the file that was given.
        source = slide.source(folder)
        given = source.path if slide.kind == "features" else source.patches_file
        for file in filter(None, (folder / slide_file(slide.name), given)):
            with skipping_bad_file(), open_features(file, encoder) as features:
                yield from map(key_of, features.checksums())
