"""The rows of a worklist: how far each case has come, and which are shown in what order."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

from psygnal import Signal

from napari_moozy.cohort.worklist.checks import Header, SlideCheck, checked
from napari_moozy.cohort.worklist.grouping import natural_key
from napari_moozy.cohort.worklist.opening import Contents
from napari_moozy.cohort.worklist.plan import Plan
from napari_moozy.cohort.worklist.states import Stored
from napari_moozy.records import Cutting
from napari_moozy.slide_names import folded
from napari_moozy.store.cohort import case_folder_in
from napari_moozy.store.reviews.review import Conclusion, Review
from napari_moozy.store.reviews.study import Blinds
from napari_moozy.tables.cases import ListedCase
from napari_moozy.tables.mpp import ANY_UNKNOWN
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import without_model

CaseStatus = Literal["waiting", "analysing", "analysed", "reviewed", "failed"]
STATUSES: tuple[CaseStatus, ...] = get_args(CaseStatus)
Order = Literal["name", "status"]
_GAINED = "It has gained a slide since it was reviewed."


@dataclass(eq=False)
class Row:
    """A row is one case of the list, and the ``folder`` that it is or will be saved in."""

    listed: ListedCase
    folder: Path
    stored: Stored = field(default_factory=Stored)
    failure: str = ""  # of its last analysis
    mixture: str = ""  # a warning that its slides seem to be of several accessions

    @property
    def name(self) -> str:
        """The name is the table's or the folder's."""
        return self.listed.case_id

    @property
    def is_analysed(self) -> bool:
        """Its folder holds a result."""
        return self.stored.analysis is not None

    @property
    def can_be_opened(self) -> bool:
        """It has slides to read, or a result."""
        return bool(self.listed.files) or self.is_analysed


@lru_cache(maxsize=2**15)  # Each count of a long list asks it of every row.
def _finishes(conclusions: tuple[Conclusion, ...], reader: str, alone: bool) -> bool:
    return Review(conclusions=conclusions).is_finished_by(reader, alone)


def rows_of(contents: Contents) -> list[Row]:
    """Make a row for each case that was found."""
    return [Row(case, case_folder_in(contents.results, case.case_id)) for case in contents.cases]


@dataclass(eq=False)
class Rows:
    """This holds every row, and those that are ``shown``.

    Only a new search or sorting changes those, so that finishing a case does not move the next.
    """

    case: OpenCase
    plan: Plan | None = None
    every: list[Row] = field(default_factory=list)
    shown: list[Row] = field(default_factory=list)
    study: Blinds | None = None
    analysing: str | None = None  # the name of the case that this window's worker has in hand
    headers: dict[Path, Header] = field(default_factory=dict)  # of the slides checked so far
    cutting: Cutting = field(default_factory=Cutting)
    search: str = ""
    order: tuple[Order, bool] | None = None  # and whether it is reversed; None is the list's own
    _by_folder: dict[Path, Row] = field(default_factory=dict)

    arranged = Signal()  # Other rows are shown, or in another order.
    changed = Signal()  # Some rows say something else.

    @property
    def current(self) -> Row | None:
        """This is the open case's row, however that case was opened."""
        return self._by_folder.get(self.case.folder) if self.case.folder else None

    def take(self, rows: list[Row]) -> None:
        """Put other rows in place of all."""
        self.every, self._by_folder = rows, {row.folder: row for row in rows}
        self.arrange(self.search, self.order)

    def in_folder(self, folder: Path) -> Row | None:
        """Find the row of the case that is saved in a folder."""
        return self._by_folder.get(folder)

    def arrange(self, search: str, order: tuple[Order, bool] | None) -> None:
        """Show the rows whose name, slides or status hold every word of a search."""
        self.search, self.order = search, order
        shown, words = list(self.every), folded(search).split()
        if words:
            shown = [row for row in shown if all(map(self._text_of(row).__contains__, words))]
        if order and order[0] == "name":
            shown.sort(key=lambda row: natural_key(row.name), reverse=order[1])
        elif order:
            shown.sort(key=lambda row: STATUSES.index(self.status_of(row)), reverse=order[1])
        self.shown = shown
        self.arranged.emit()

    def onward(self, places: int) -> Iterator[Row]:
        """Yield the shown rows that can be opened: after the open one or, if negative, before."""
        rows = self.shown[:: -1 if places < 0 else 1]
        if (current := self.current) in rows:
            assert current is not None
            rows = rows[rows.index(current) + 1 :]
        elif places < 0:
            rows = self.shown[:1]
        return (row for row in rows if row.can_be_opened)

    def status_of(self, row: Row) -> CaseStatus:
        """Tell how far a case has come, for the reader who is at the window."""
        has_failed = row.failure or row.listed.problem or row.stored.problem
        if row.name == self.analysing and not row.is_analysed:
            return "reviewed" if self._is_finished(row) else "analysing"
        # A case that has a bad slide can be finished from the others, with no analysis.
        is_unexplained = row.failure and not any(check.problem for check in self._checks(row))
        if has_failed and (row.is_analysed or is_unexplained or not self._is_finished(row)):
            return "failed"
        if self._is_finished(row):
            return "reviewed"
        return "analysed" if row.is_analysed else "waiting"

    def counts(self) -> Counter[CaseStatus]:
        """Count the cases of each status."""
        return Counter(map(self.status_of, self.every))

    def check_of(self, slide: Path) -> SlideCheck | None:
        """Judge a slide under the list's choices, once its header has been read."""
        if self.plan is None or (header := self.headers.get(slide)) is None:
            return None
        sizes = self.plan.mpp
        own = sizes.get(self.plan.key_of(slide))
        return checked(slide, header, own, sizes.get(ANY_UNKNOWN), self.cutting)

    def problem_of(self, row: Row) -> str:
        """Say what keeps a case from being analysed or read, if anything does."""
        found = "" if row.is_analysed else " ".join(check.problem for check in self._checks(row))
        text = row.listed.problem or row.stored.problem or found.strip() or row.failure
        for slide in row.listed.files if text else ():
            text = text.replace(str(slide), slide.name)
        return self.discreetly(" ".join(text.split()))

    def doubt_of(self, row: Row) -> str:
        """Say what a reader should look into, though it stops nothing."""
        doubts = [row.mixture or row.listed.doubt, *(check.doubt for check in self._checks(row))]
        if self.plan and (gained := self.plan.gained.get(row.name)) and self._is_finished(row):
            with suppress(ValueError):
                (concluded,) = self._record(row).conclusions
                if datetime.fromisoformat(concluded.time).timestamp() < gained:
                    doubts.insert(0, _GAINED)
        return " ".join(filter(None, doubts))

    def discreetly(self, text: str) -> str:
        """Take the table's folder out of a message, and the model's name if a study hides that."""
        if self.plan is None:
            return text
        if table := self.plan.table:
            text = text.replace(str(table), table.name)
        is_hidden = self.study is not None and self.study.model
        return without_model(text, self.plan.options.model) if is_hidden else text

    def _checks(self, row: Row) -> Iterator[SlideCheck]:
        return filter(None, map(self.check_of, row.listed.files))

    def _review(self, row: Row) -> Review:
        return self.case.review if row is self.current else row.stored.review

    def _record(self, row: Row) -> Review:
        return self._review(row).seen_by(self.case.reader, alone=self.study is not None)

    def _is_finished(self, row: Row) -> bool:
        conclusions = self._review(row).conclusions
        return bool(conclusions) and _finishes(
            conclusions, self.case.reader, self.study is not None
        )

    def _text_of(self, row: Row) -> str:
        slides = (slide.name for slide in row.listed.files)
        return folded(" ".join((row.name, self.status_of(row), *slides)))
