"""Turn a table and a folder of slides into a cohort folder, doing only what is not yet done."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_moozy.cohort.case_job import CaseJob, run_case
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.models.device import choose_compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.loading import load_model, patch_encoder_for
from napari_moozy.pipeline.registry import with_absolute_paths
from napari_moozy.records import Progress
from napari_moozy.slide_files import files_of, is_feature_file
from napari_moozy.slide_names import stem_of
from napari_moozy.store import cohort as stored
from napari_moozy.store.cohort import CaseSummary, CohortManifest
from napari_moozy.store.destination import require_empty
from napari_moozy.store.files.atomic import require_writable, writing_to
from napari_moozy.store.files.transaction import locked
from napari_moozy.store.manifest import MANIFEST, read_manifest
from napari_moozy.tables.cases import Listing
from napari_moozy.tables.cells import Say, listed, rows_listed
from napari_moozy.tables.mpp import MppChoices, PixelSizes
from napari_moozy.tables.read import PATIENT_COLUMNS, SLIDE_COLUMNS, column_key

_LEAST_SAVING_GAP_S = 2.0
_WORK_PER_SAVING = 20  # Saving takes longer as the cohort grows, so it comes more rarely.
Outcomes = dict[str, CaseSummary | MoozyError]


def run_cohort(
    listing: Listing,
    folder: Path,
    options: AnalysisOptions,
    mpp: PixelSizes,
    workers: Workers,
    say: Say,
    progress: Progress,
) -> Outcomes:
    """Each case's summary, or why it failed."""
    folder = folder.absolute()
    if not stored.is_cohort_folder(folder):
        require_empty(folder)
    require_writable(folder)
    manifest = _prepared(options, listing, workers, progress)
    options = manifest.options
    sizes = MppChoices(mpp, [file for case in listing.cases for file in case.files])
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, wait_s=1):
        earlier = _earlier_summaries(folder, manifest, listing, say)
        stored.write_cohort_manifest(folder, manifest)
        stored.write_labels(folder, _label_rows(listing, say))
        outcomes: Outcomes = {}
        jobs = []
        for case in listing.cases:
            place = stored.case_folder_in(folder, case.case_id)
            job = CaseJob(
                case.case_id, case.files, sizes.of(case.files), place, options, manifest.method
            )
            if case.problem:
                outcomes[case.case_id] = MoozyError(case.problem)
                say(f"{case.case_id} failed. {case.problem}")
            elif case.case_id in earlier and earlier[case.case_id].stamp == _stamp(job):
                outcomes[case.case_id] = earlier[case.case_id]
            else:
                jobs.append(job)
        _run(jobs, outcomes, listing, folder, manifest, workers, say, progress)
    _say_copies(outcomes, say)
    if doubted := [
        name for name, it in outcomes.items() if isinstance(it, CaseSummary) and it.warnings
    ]:
        say(f"{stored.STATUS} has warnings for {len(doubted):,} case(s): {listed(doubted)}.")
    return outcomes


def options_to_carry_on(folder: Path) -> AnalysisOptions:
    """Give the options that a cohort was begun with, so that its other cases get the same."""
    manifest = stored.read_cohort_manifest(folder)
    options, encoder = manifest.options, manifest.method.patch_encoder
    if manifest.has_all_options:
        return options
    if encoder != patch_encoder_for(options).name:
        options = replace(options, patch_encoder=encoder)
    if done := next(folder.glob(f"cases/*/{MANIFEST}"), None):
        precision = read_manifest(done.parent).provenance.settings.precision
        options = replace(options, precision=precision)
    return options


def _prepared(
    options: AnalysisOptions, listing: Listing, workers: Workers, progress: Progress
) -> CohortManifest:
    """What would fail every case fails here, and downloads happen once."""
    if workers.scheduler is None:
        choose_compute(options.device, options.precision)
    progress("Loading the model", 0, 0)
    model = load_model(options.model, progress=progress).fed_by(options.patch_encoder)
    if not all(is_feature_file(file) for case in listing.cases for file in case.files):
        model.patch_encoder.identity(progress)
    method = model.method(options)
    options = with_absolute_paths(options)  # Workers start in other folders.
    return CohortManifest(method, options, listing.table.path.name, listing.has_patients)


def _earlier_summaries(
    folder: Path, manifest: CohortManifest, listing: Listing, say: Say
) -> dict[str, CaseSummary]:
    if not stored.is_cohort_folder(folder):
        return {}
    difference, summaries = (
        stored.read_cohort_manifest(folder).method.difference(manifest.method),
        {},
    )
    with suppress(MoozyError):  # The case folders hold all that it does.
        summaries = stored.read_summaries(folder)
    if difference and (done := [it.parent.name for it in folder.glob(f"cases/*/{MANIFEST}")]):
        raise MoozyError(
            f"The cases in {folder} ({listed(sorted(done))}) were analysed with {difference}. "
            "Embeddings of different models or settings cannot be mixed: use the same, or a new "
            "folder."
        )
    if gone := summaries.keys() - set(listing.case_of_row):
        say(
            f"The table no longer lists {listed(sorted(gone))}. Such cases leave the cohort, keep "
            "their folders, and come back when they are listed again."
        )
    return summaries


def _run(
    jobs: list[CaseJob],
    outcomes: Outcomes,
    listing: Listing,
    folder: Path,
    manifest: CohortManifest,
    workers: Workers,
    say: Say,
    progress: Progress,
) -> None:
    def save() -> float:
        started = time.monotonic()
        ids = (case.case_id for case in listing.cases if case.case_id in outcomes)
        stored.write_outcomes(folder, manifest, {case_id: outcomes[case_id] for case_id in ids})
        spent = time.monotonic() - started
        return time.monotonic() + max(_LEAST_SAVING_GAP_S, _WORK_PER_SAVING * spent)

    def report(*_: object) -> None:
        progress("Analysing the cases", len(outcomes), len(listing.cases))

    done = (each for each in outcomes.values() if isinstance(each, CaseSummary))
    weights = next((each.encoder_sha256 for each in done if each.encoder_sha256), "")
    next_saving = save()
    try:
        for job, outcome in workers.run(run_case, jobs, report):
            if isinstance(outcome, CaseSummary):
                weights = weights or outcome.encoder_sha256
                if outcome.encoder_sha256 not in ("", weights):
                    outcome = MoozyError(
                        "Its features come from other weights of the patch encoder than the other "
                        "cases'. Extract them again."
                    )
            if isinstance(outcome, MoozyError):
                outcomes[job.case_id] = outcome
                say(f"{job.case_id} failed. {outcome}")
            else:
                outcomes[job.case_id] = replace(outcome, stamp=_stamp(job))
            report()
            if time.monotonic() > next_saving:
                next_saving = save()
    finally:
        save()


def _stamp(job: CaseJob) -> str:
    """It changes with any input, setting or saved result. Then a worker compares contents."""
    try:
        files = [*(file for path in job.files for file in files_of(path)), job.folder / MANIFEST]
        state = [(str(file), (it := file.stat()).st_size, it.st_mtime_ns) for file in files]
    except (MoozyError, OSError):
        return f"unreadable at {time.time()}"
    options = replace(job.options, model="", patch_encoder=None, device="")  # Method holds those.
    choices = sorted(job.mpp.items()), options
    return hashlib.sha256(ascii((state, choices)).encode()).hexdigest()[:32]


def _label_rows(listing: Listing, say: Say) -> Iterator[list[object]]:
    table = listing.table
    own = {table.find(*PATIENT_COLUMNS), table.find(*SLIDE_COLUMNS), ""}
    ours = (stored.CASE_COLUMN, stored.SLIDE_COLUMN, stored.ROW_COLUMN)
    columns = [at for at, name in enumerate(table.header) if name not in own]
    taken = set(map(column_key, ours))
    names = [table.header[at] for at in columns]
    yield [*ours, *(f"{name} (table)" if column_key(name) in taken else name for name in names)]
    for row, file in enumerate(listing.file_of_row):
        cells = (table.rows[row][at] for at in columns)
        yield [listing.case_of_row[row], stem_of(file) if file else "", table.lines[row], *cells]
    for name in (name for name in names if table.header.count(name) == 1):
        if rows := _first_conflict(listing.case_of_row, table.texts(name)):
            say(
                f"{table.path}, {rows_listed(table, rows)} give one case two values of {name}, so "
                "that column can describe slides but not cases."
            )


def _first_conflict(ids: list[str], texts: list[str | None]) -> list[int]:
    first_row: dict[str, int] = {}
    for row, text in enumerate(texts):
        first = first_row.setdefault(ids[row], row) if text else row
        if (texts[first] or "").casefold() != (text or "").casefold():
            return [first, row]
    return []


def _say_copies(outcomes: Outcomes, say: Say) -> None:
    first_with: dict[str, str] = {}
    pairs = {
        f"{first} and {case_id}"
        for case_id, summary in outcomes.items()
        if isinstance(summary, CaseSummary)
        for content in summary.slide_fingerprints
        if (first := first_with.setdefault(content, case_id)) != case_id
    }
    if pairs:
        say(
            f"These cases share a file's content, so count as one patient: {listed(sorted(pairs))}."
        )
