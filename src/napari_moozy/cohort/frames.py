"""Give a cohort as a pandas table and as AnnData."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from napari_moozy.errors import MoozyError
from napari_moozy.records import Prediction
from napari_moozy.store import cohort as stored
from napari_moozy.store.manifest import read_manifest
from napari_moozy.tables.classes import commonest_spellings
from napari_moozy.tables.columns import is_site_column

if TYPE_CHECKING:
    from anndata import AnnData

_CODE = re.compile(r"0\d|\d{16}")  # As a number, this would lose its first or its last digits.


class CohortData(stored.Cohort):
    """This is a cohort's finished cases. ``embeddings`` [cases, width] follow ``case_ids``."""

    def __repr__(self) -> str:
        return f"<Cohort of {len(self.case_ids):,} cases in {self.folder}>"

    def to_pandas(self) -> pd.DataFrame:
        """Give each case's labels, tissue areas, saved predictions and warnings, by ``case_id``.

        A column of numbers is read as numbers. Where a case's slides differ, a column is text, and
        has their values with semicolons between.
        """
        index = pd.Index(self.case_ids, name=stored.CASE_COLUMN)
        labels = pd.DataFrame({name: self._of_cases(name) for name in self.columns}, index)
        cases = range(len(index))
        saved = [read_manifest(self.case_folder(case)).predictions for case in cases]
        ours = pd.DataFrame([dict(_predicted(predictions)) for predictions in saved], index)
        ours["n_slides"] = pd.Series(self.slide_case).value_counts().sort_index().to_numpy()
        ours["is_sampled"], ours["warnings"] = self.is_sampled, self.case_warnings()
        return labels.join(ours, rsuffix=" (moozy)")

    def to_anndata(self) -> "AnnData":
        """Give the embeddings as ``X``, ``to_pandas()`` as ``obs``, and the method in ``uns``."""
        return self.annotated(self.to_pandas())

    def annotated(self, table: pd.DataFrame) -> "AnnData":
        """Join the embeddings and a table with a row for each case."""
        from anndata import AnnData

        # HDF5 would take a slash for a folder, and has no text that is missing.
        obs = table.rename(columns=lambda name: name.replace("/", "|"))
        obs = obs.astype(dict.fromkeys(obs.select_dtypes(exclude=["number", "bool"]), "category"))
        method = self.manifest.method
        about = {name: value for name, value in asdict(method).items() if value is not None}
        about |= {"model": method.model.label, "model_sha256": method.model.sha256}
        return AnnData(self.embeddings.copy(), obs, uns={"napari_moozy": about})

    def _of_cases(self, column: str) -> list[object]:
        texts = self.labels.texts(column)
        spellings = commonest_spellings(texts)
        cells: list[object] = [text and spellings[text] for text in texts]
        if not (is_site_column(column) or any(_CODE.match(text) for text in texts if text)):
            with suppress(MoozyError):  # The column is not of numbers.
                numbers = self.labels.numbers(column)
                is_one_each = all(
                    len({numbers[row] for row in rows} - {None}) < 2 for rows in self.rows
                )
                if is_one_each and len(set(numbers)) == len(set(cells)):  # 1.1 is not 1.10.
                    cells = [int(it) if it is not None and it % 1 == 0 else it for it in numbers]
        values: list[object] = []
        for rows in self.rows:
            given = list(dict.fromkeys(cells[row] for row in rows if cells[row] is not None))
            values.append("; ".join(map(str, given)) if len(given) > 1 else next(iter(given), None))
        return values


def load_cohort(folder: str | os.PathLike[str]) -> CohortData:
    """Read a cohort's finished cases, given its folder or its ``cohort.json``."""
    cohort = stored.load_cohort(Path(folder))
    return CohortData(*(getattr(cohort, field.name) for field in fields(cohort)))


def _predicted(predictions: list[Prediction]) -> Iterator[tuple[str, float]]:
    """Yield the column and the number of each prediction for the whole case."""
    for prediction in (it for it in predictions if it.slide is None):
        numbers = {f"p:{name}": chance for name, chance in prediction.probabilities.items()}
        for name, number in {**numbers, "risk": prediction.risk, "value": prediction.value}.items():
            if number is not None:
                yield f"{prediction.task} {name}", number
