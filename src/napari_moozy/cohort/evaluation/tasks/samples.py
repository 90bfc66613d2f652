"""A sample is what gets one label and one prediction: a cohort's case, or else one slide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Ints, Mask
from napari_moozy.store.case import load_case
from napari_moozy.store.cohort import Cohort
from napari_moozy.tables.table import Table
from napari_moozy.tables.wording import listed

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Samples:
    """These are some of a cohort's cases, or of its slides, by their ``numbers`` in it."""

    cohort: Cohort
    of_slides: bool
    numbers: Ints

    @classmethod
    def of(cls, cohort: Cohort, of_slides: bool) -> "Samples":
        """Take every case, or every slide."""
        count = len(cohort.slide_names if of_slides else cohort.case_ids)
        return cls(cohort, of_slides, np.arange(count))

    def __len__(self) -> int:
        return len(self.numbers)

    def only(self, kept: Ints | Mask | Sequence[bool]) -> "Samples":
        """Keep some of the samples."""
        return replace(self, numbers=self.numbers[kept])

    @property
    def table(self) -> Table:
        """This is the cohort's table of labels."""
        return self.cohort.labels

    @property
    def noun(self) -> str:
        """This is what to call one sample."""
        return "slide" if self.of_slides else "case"

    @property
    def cases(self) -> Ints:
        """These are the numbers of the samples' cases."""
        return self.cohort.slide_case[self.numbers] if self.of_slides else self.numbers

    @cached_property
    def identifiers(self) -> dict[str, list[str]]:
        """These are the columns that name the samples in a table of results."""
        columns = {"case_id": [self.cohort.case_ids[case] for case in self.cases]}
        if self.of_slides:
            columns["slide"] = [self.cohort.slide_names[slide] for slide in self.numbers]
        return columns

    @property
    def names(self) -> list[str]:
        """These tell the samples apart in a message, and match them between cohorts."""
        return list(map(", ".join, zip(*self.identifiers.values(), strict=True)))

    @cached_property
    def rows(self) -> list[list[int]]:
        """These are each sample's rows of the table."""
        rows = self.cohort.slide_rows if self.of_slides else self.cohort.rows
        return [rows[number] for number in self.numbers]

    def rows_listed(self, members: Ints | Mask) -> str:
        """Word the first row of each of some samples."""
        return self.table.rows_listed([rows[0] for rows in self.only(members).rows if rows])

    def column(self, name: str) -> str:
        """Find a column of labels, or refuse the name."""
        if (column := self.table.find(name)) not in self.cohort.columns:
            raise MoozyError(
                f"{self.table.path} has no column of labels called {name}. Beside those that name "
                f"cases and slides, it has {listed(self.cohort.columns) or 'none'}."
            )
        return str(column)

    def gathered(self, of_rows: Sequence[Value | None], column: str) -> list[Value | None]:
        """Give each sample the one value that its rows have in a column, or refuse a conflict."""
        values, conflicts = [], []
        for name, rows in zip(self.names, self.rows, strict=True):
            given = [row for row in rows if of_rows[row] is not None]
            if len({of_rows[row] for row in given}) > 1:
                conflicts.append(f"{name} ({self.table.rows_listed(given)})")
            values.append(of_rows[given[0]] if given else None)
        if conflicts:
            raise MoozyError(
                f"{self.table.path} has conflicting values of {column} for {listed(conflicts)}. "
                "Correct the table, and make the cohort again in the same folder."
                + " If it describes single slides, evaluate per slide."
                * (not self.of_slides),
                settings=[] if self.of_slides else ["per_slide"],
            )
        return values

    def embeddings(self) -> Floats:
        """Give the samples' embeddings [samples, width]."""
        cohort = self.cohort
        every = cohort.array("slides/features") if self.of_slides else cohort.embeddings
        return every[self.numbers]

    def slide_means(self) -> Floats:
        """Give the mean [samples, width] of the slide embeddings of each sample's case."""
        cohort = self.cohort
        sums = np.zeros_like(cohort.embeddings)
        np.add.at(sums, cohort.slide_case, cohort.array("slides/features"))
        return (sums / np.bincount(cohort.slide_case)[:, None]).astype(np.float32)[self.cases]

    def patch_means(self) -> Floats:
        """Give the mean [samples, feature width] of each sample's patch features."""
        if not self.of_slides:
            return self.cohort.array("patch_mean")[self.numbers]
        return np.stack([source.load()[0].mean(axis=0) for source in self.bag_sources()])

    def bag_sources(self) -> list["BagSource"]:
        """Say where each sample's patch features lie."""
        folders = (str(self.cohort.case_folder(case).absolute()) for case in self.cases)
        slides = self.identifiers.get("slide", [None] * len(self))
        return list(map(BagSource, folders, slides))


@dataclass(frozen=True)
class BagSource:
    """This names a saved case, and one of its slides or else all."""

    folder: str
    slide: str | None

    def load(self) -> list[Floats]:
        """Read each slide's features [patches, width], without the patches that are all zero."""
        slides = load_case(self.folder).slides
        features = (slide.features.values for slide in slides if self.slide in (None, slide.name))
        return [values[values.any(axis=1)] for values in features]
