"""Which cases of a cohort are one patient's, and which are most like a given case."""

import numpy as np

from napari_moozy.cohort.patient_groups import connected_groups, group_numbers
from napari_moozy.records import Ints, Neighbour, Neighbours
from napari_moozy.store.case import CaseResult
from napari_moozy.store.cohort import Cohort

_SHOWN = 10


def patient_numbers(cohort: Cohort) -> Ints:
    """Cases are one patient's if a patient column says so, or if they share a file's content."""
    links: list[list[tuple[str, str]]] = [[] for _ in cohort.case_ids]
    for case, content in zip(cohort.slide_case.tolist(), cohort.slide_fingerprints, strict=True):
        links[case].append(("file", content))
    if column := cohort.labels.find("patient", "patient_id"):
        names = cohort.labels.texts(column)
        for own, rows in zip(links, cohort.rows, strict=True):
            own += [("patient", name.casefold()) for row in rows if (name := names[row])]
    return group_numbers(connected_groups(links))


class CaseIndex:
    """Searches by the cosine distance of embeddings, never by a plot."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort, self._patients = cohort, patient_numbers(cohort)
        self._rows = cohort.rows  # Found while the cohort opens, not by the first search.
        self._lengths = np.sqrt(np.einsum("cd,cd->c", cohort.embeddings, cohort.embeddings))
        self._by_key = dict(zip(cohort.slide_fingerprints, cohort.slide_case.tolist(), strict=True))
        if column := cohort.labels.find("patient", "patient_id"):
            names = cohort.labels.texts(column)
            pairs = ((names[row], case) for case, rows in enumerate(self._rows) for row in rows)
            self._by_key |= {name.casefold(): case for name, case in pairs if name}
        self._by_key |= {name.casefold(): case for case, name in enumerate(cohort.case_ids)}

    def nearest(self, result: CaseResult, column: str | None = None) -> Neighbours:
        """Without the cases of its own patient, who is known by a name or by a shared slide."""
        cohort, embedding = self.cohort, result.embedding
        cohort.require_comparable(result.provenance, result.case_id)
        keys = (result.case_id.casefold(), *(slide.source.fingerprint for slide in result.slides))
        is_own = np.zeros(len(self._patients), bool)  # by patient
        is_own[self._patients[[self._by_key[key] for key in keys if key in self._by_key]]] = True
        others = np.flatnonzero(~is_own[self._patients])
        cosines = (np.einsum("cd,d->c", cohort.embeddings, embedding) / self._lengths)[
            others
        ] / np.linalg.norm(embedding)
        found = tuple(
            Neighbour(
                int(others[at]),
                cohort.case_ids[others[at]],
                max(0.0, 1 - float(cosines[at])),
                self._label(others[at], column),
            )
            for at in np.argsort(-cosines, kind="stable")[:_SHOWN]
        )
        return Neighbours(cohort.folder.name, len(others), column, found)

    def _label(self, case: int, column: str | None) -> str:
        if column is None:
            return ""
        table, at = self.cohort.labels, self.cohort.labels.header.index(column)
        cells = (table.rows[row][at] for row in self._rows[case])
        return ", ".join(dict.fromkeys(filter(None, cells)))
