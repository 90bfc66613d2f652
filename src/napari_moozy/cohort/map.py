"""Lay a cohort's cases or slides out in two dimensions, and colour them by a column of labels."""

import hashlib
import io
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Ints
from napari_moozy.store.case import CaseResult
from napari_moozy.store.cohort import Cohort
from napari_moozy.store.files.atomic import write_atomically
from napari_moozy.store.files.user_folders import cache_folder
from napari_moozy.tables.classes import commonest_spellings
from napari_moozy.tables.columns import is_site_column

METHODS = ("PCA", "UMAP", "t-SNE")
_MOST_GROUPS = 9
_FEWEST_NUMBERS = 8  # With fewer distinct values, numbers are taken as names of groups.


@dataclass(frozen=True, eq=False)
class CohortMap:
    """A map has a point for each of a cohort's cases, or for each of its slides."""

    of_slides: bool
    method: str
    embeddings: Floats  # [points, width]
    xy: Floats  # [points, 2]
    case_of_point: Ints

    def points_of(self, result: CaseResult) -> tuple[Floats, ...]:
        """Place another case on the map, or each of its slides."""
        from napari_moozy.heatmaps.projection import place_among  # scikit-learn is slow to import.

        parts = result.slides if self.of_slides else [result]
        return tuple(place_among(self.embeddings, self.xy, part.embedding) for part in parts)


@dataclass(frozen=True, eq=False)
class Colouring:
    """This gives each point a number, or else the index of one of the ``names`` of groups."""

    values: np.ndarray
    names: list[str] | None
    texts: list[str]  # each point's label


def lay_out(
    cohort: Cohort, of_slides: bool, method: str, project: Callable[[Floats], Floats]
) -> CohortMap:
    """Make a map. A PCA is computed here; the slow methods go to ``project``, and are cached."""
    from napari_moozy.heatmaps.projection import project_cohort

    vectors = cohort.array("slides/features") if of_slides else cohort.embeddings
    cases = cohort.slide_case if of_slides else np.arange(len(vectors))
    if method == "PCA":
        return CohortMap(of_slides, method, vectors, project_cohort(vectors, method), cases)
    key = hashlib.sha256(vectors.data).hexdigest()[:32]
    cached = cache_folder() / "maps-1" / f"{key}-{method}.npy"
    try:
        xy = np.load(cached).reshape(len(vectors), 2)
    except (OSError, ValueError, EOFError):
        xy, buffer = project(vectors), io.BytesIO()
        np.save(buffer, xy)
        with suppress(OSError):
            write_atomically(cached, buffer.getvalue())
    return CohortMap(of_slides, method, vectors, xy, cases)


def colouring(cohort: Cohort, of_slides: bool, column: str | None) -> Colouring:
    """Colour points by a column: by its numbers if it has many, or else by its commonest labels."""
    table = cohort.labels
    rows_of_points = cohort.slide_rows if of_slides else cohort.rows
    cells = table.texts(column) if column else [None] * len(table.rows)
    spellings, texts = commonest_spellings(cells), []
    for rows in rows_of_points:
        labels = {spellings[cell] for cell in filter(None, (cells[row] for row in rows))}
        texts.append("(several)" if len(labels) > 1 else next(iter(labels), "(none)"))
    counts = Counter(texts)
    if column and len(counts) >= _FEWEST_NUMBERS and not is_site_column(column):
        with suppress(MoozyError):  # The column is not of numbers.
            numbers = np.array(table.numbers(column), float)
            known = (numbers[rows][~np.isnan(numbers[rows])] for rows in rows_of_points)
            means = [values.mean() if len(values) else np.nan for values in known]
            return Colouring(np.array(means), None, texts)
    shown = sorted(name for name, _ in counts.most_common(_MOST_GROUPS))
    numbering = {name: number for number, name in enumerate(shown)}
    groups = np.array([numbering.get(text, len(shown)) for text in texts])
    return Colouring(groups, [*shown, "(other)"] if len(counts) > len(shown) else shown, texts)
