"""Tell which cases of a cohort are one patient's, and which are most like a given case."""

from collections.abc import Iterator

import numpy as np

from napari_moozy.cohort.patient_groups import group_numbers
from napari_moozy.records import Ints, Neighbour, Neighbours
from napari_moozy.store.case import CaseResult
from napari_moozy.store.cohort import Cohort
from napari_moozy.store.patch_methods import cut_unlike

_SHOWN = 10


def patient_numbers(cohort: Cohort) -> Ints:
    """Number each case's patient [cases], going by a patient column and by shared slides."""
    links: list[list[tuple[str, str]]] = [[] for _ in cohort.case_ids]
    for case, content in zip(cohort.slide_case.tolist(), cohort.slide_fingerprints, strict=True):
        links[case].append(("file", content))
    for case, patient in named_patients(cohort):
        links[case].append(("patient", patient))
    return group_numbers(links)


def named_patients(cohort: Cohort) -> Iterator[tuple[int, str]]:
    """Yield each case with each caseless name that a patient column gives it."""
    if column := cohort.labels.patient_column:
        names = cohort.labels.texts(column)
        for case, rows in enumerate(cohort.rows):
            yield from ((case, name.casefold()) for row in rows if (name := names[row]))


class CaseIndex:
    """This searches a cohort by the cosine distance of embeddings, never by a plot."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self._patients = patient_numbers(cohort)
        self._rows = cohort.rows  # Found while the cohort opens, not by the first search.
        self._lengths = np.sqrt(np.einsum("cd,cd->c", cohort.embeddings, cohort.embeddings))
        self._by_key = dict(zip(cohort.slide_fingerprints, cohort.slide_case.tolist(), strict=True))
        self._by_key |= {patient: case for case, patient in named_patients(cohort)}
        self._by_key |= {name.casefold(): case for case, name in enumerate(cohort.case_ids)}

    def nearest(self, result: CaseResult, column: str | None = None) -> Neighbours:
        """Find the most similar cases, each with its label in ``column``.

        Those of the result's own patient, who is known by a name or a shared slide, are left out.
        """
        cohort, embedding = self.cohort, result.embedding
        cohort.require_comparable(result.provenance, result.case_id)
        keys = (result.case_id.casefold(), *(slide.source.fingerprint for slide in result.slides))
        is_own = np.zeros(len(self._patients), bool)  # by patient
        is_own[self._patients[[self._by_key[key] for key in keys if key in self._by_key]]] = True
        others = np.flatnonzero(~is_own[self._patients])
        cosines = np.einsum("cd,d->c", cohort.embeddings, embedding) / self._lengths
        cosines /= np.linalg.norm(embedding)
        found = []
        for case in others[np.argsort(-cosines[others], kind="stable")[:_SHOWN]].tolist():
            distance = max(0.0, 1 - float(cosines[case]))
            label = self._label(case, column)
            found.append(Neighbour(case, cohort.case_ids[case], distance, label))
        caveat = cut_unlike(result.slides, max(cohort.patch_methods))
        if any(cohort.is_sampled):
            caveat = f"{caveat} Cases of the cohort are SAMPLED.".strip()
        return Neighbours(cohort.folder.name, len(others), column, tuple(found), caveat)

    def _label(self, case: int, column: str | None) -> str:
        if column is None:
            return ""
        at = self.cohort.labels.header.index(column)
        cells = (self.cohort.labels.rows[row][at] for row in self._rows[case])
        return ", ".join(dict.fromkeys(filter(None, cells)))
