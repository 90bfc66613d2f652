"""Check that a cohort can stand as the outside validation of another."""

from collections.abc import Hashable, Iterator

import numpy as np

from napari_moozy.cohort.evaluation.tasks.labels import Labels
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.cohort.similar_cases import named_patients
from napari_moozy.errors import MoozyError
from napari_moozy.store.cohort import Cohort
from napari_moozy.tables.wording import listed


def require_outside(fitted: Cohort, tested: Cohort) -> None:
    """Refuse cohorts of different methods, and those that share a patient or a slide."""
    if difference := tested.manifest.method.difference(fitted.manifest.method):
        raise MoozyError(
            f"{tested.folder} was analysed with {difference} as {fitted.folder} was, so a probe "
            "does not carry over. Make both in the same way."
        )
    if (width := tested.embeddings.shape[1]) != fitted.embeddings.shape[1]:
        raise MoozyError(
            f"The embeddings of {tested.folder} are {width} wide, and those of {fitted.folder} "
            f"{fitted.embeddings.shape[1]}. Make both from the features of one encoder."
        )
    for what, keys_of, fix in (
        ("slides", _slide_keys, "Take them out of one table"),
        ("patients", _patient_keys, "Take them out of one table, or rename them if they differ"),
    ):
        known = {key for _, key in keys_of(fitted)}
        if shared := sorted({case for case, key in keys_of(tested) if key in known}):
            raise MoozyError(
                f"{tested.folder} is not outside {fitted.folder}: both have the {what} of "
                f"{listed(tested.case_ids[case] for case in shared)} ({tested.labels.path}, "
                f"{Samples.of(tested, False).rows_listed(np.array(shared))}). {fix}, and make "
                "that cohort again."
            )


def with_same_classes(fitted: Labels, tested: Labels) -> Labels:
    """Spell the outside cohort's classes as the first does, and refuse one that either lacks."""
    for having, lacking in ((tested, fitted), (fitted, tested)):
        known = {str(label).casefold() for label in lacking.values}
        is_odd = [str(label).casefold() not in known for label in having.values]
        if any(is_odd):
            names = listed(sorted(set(map(str, having.only(is_odd).values))))
            raise MoozyError(
                f"{having.samples.table.path}, {having.samples.rows_listed(np.array(is_odd))}: "
                f"{having.column} is {names}, which no case of {lacking.samples.cohort.folder} "
                "has. Spell the classes alike, merge them, or keep only those that both have.",
                settings=["merge", "classes"],
            )
    spelling = {str(label).casefold(): label for label in fitted.values}
    return tested._replace(values=[spelling[str(label).casefold()] for label in tested.values])


def _slide_keys(cohort: Cohort) -> Iterator[tuple[int, Hashable]]:
    """Yield each case with its slides' checksums and embeddings.

    A slide and the feature file that was made from it have the same embedding.
    """
    slides = cohort.slide_case.tolist(), cohort.slide_fingerprints, cohort.array("slides/features")
    for case, fingerprint, embedding in zip(*slides, strict=True):
        yield from ((case, fingerprint), (case, embedding.tobytes()))


def _patient_keys(cohort: Cohort) -> Iterator[tuple[int, Hashable]]:
    yield from enumerate(map(str.casefold, cohort.case_ids))
    yield from named_patients(cohort)
