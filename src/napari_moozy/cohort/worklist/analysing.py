"""Analyse a worklist as a cohort, in the order that its readers need. This imports torch."""

import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from napari_moozy.cohort.case_job import CaseJob, run_case
from napari_moozy.cohort.run import Finishing, run_cohort
from napari_moozy.cohort.workers import Workers
from napari_moozy.cohort.worklist.grouping import listing_of
from napari_moozy.cohort.worklist.plan import change_plan, read_plan, require_in_place
from napari_moozy.cohort.worklist.turns import asked_for
from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.case import load_case
from napari_moozy.store.cohort import CaseSummary
from napari_moozy.store.destination import is_case_folder
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.manifest import read_manifest

_LOOK_EVERY_S = 1.0


class _GiveWay(BaseException):
    """This is not an Exception, so that it is not taken for the case's failure."""


def analyse_worklist(
    results: Path,
    slides: Path,
    device: str,
    on_start: Callable[[str], object],
    on_end: Callable[[tuple[str, str]], object],
    progress: Progress,
) -> None:
    """Analyse what is not yet done. ``on_end`` is given a case's name, and why it failed if so."""
    plan = replace(read_plan(results), slides=slides)
    listing = listing_of(plan, _unsaid)
    signature = plan.signature(listing.cases)
    options = replace(plan.options, device=device).on_cpu_if_int8()
    turns = _Turns(results, slides, on_start, on_end, progress)
    sizes = plan.sizes_of(listing.files)
    run_cohort(listing, results, options, sizes, Workers(), _unsaid, progress, run=turns.run)
    change_plan(results, lambda stored: replace(stored, finished=signature))


def _unsaid(remark: str) -> None:
    """Drop a remark. The window has shown those on the table, and status.csv has the cases'."""


@dataclass(frozen=True)
class _Turns:
    results: Path
    slides: Path
    on_start: Callable[[str], object]
    on_end: Callable[[tuple[str, str]], object]
    progress: Progress

    def run(self, jobs: Sequence[CaseJob]) -> Finishing:
        """Do the cases that were asked for, then the new ones, and last check the saved ones."""
        left = {
            job.case_id: job for job in sorted(jobs, key=lambda job: is_case_folder(job.folder))
        }
        while left:
            require_in_place(self.results)
            asked = asked_for(self.results)
            job = left[next(name for name in chain(asked, left) if name in left)]
            self.on_start(job.case_id)
            try:
                (finished,) = Workers().run(self._do, [job], self._watch(job, asked, left))
            except _GiveWay:  # Its patches so far are in the cache.
                continue
            del left[job.case_id]
            failure = finished[1] if isinstance(finished[1], MoozyError) else ""
            self.on_end((job.case_id, str(failure)))
            yield finished

    def _watch(self, job: CaseJob, asked: list[str], left: Container[str]) -> Progress:
        """Give a progress callback that stops a job once a reader waits for another case."""
        looked_at = time.monotonic()

        def progress(what: str, done: int, total: int) -> None:
            nonlocal looked_at
            self.progress(what, done, total)
            if time.monotonic() - looked_at > _LOOK_EVERY_S:
                looked_at = time.monotonic()
                for first in asked_for(self.results)[:1]:
                    if first in left and first not in (job.case_id, *asked[:1]):
                        raise _GiveWay

        return progress

    def _do(self, job: CaseJob, progress: Progress) -> CaseSummary:
        if not is_case_folder(job.folder):
            return run_case(job, progress)
        plan = replace(read_plan(self.results), slides=self.slides)
        if plan.amended.get(job.case_id, ("",))[0] == plan.inputs(job.files):
            return replace(CaseSummary.of(load_case(job.folder)), case_id=job.case_id)
        saved = {slide.fingerprint for slide in read_manifest(job.folder).slides}
        listed = {fingerprint(path, progress) for path in job.files}
        if listed - saved:
            now = {job.case_id: time.time()}
            change_plan(self.results, lambda stored: replace(stored, gained=stored.gained | now))
        return run_case(job, progress)
