"""Turn a table and a folder of slides into a cohort folder, doing only what is not yet done."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from napari_moozy.cohort.case_job import CaseJob, forget_model, run_case
from napari_moozy.cohort.patch_files import candidate_patches, chosen_patches
from napari_moozy.cohort.seen_labels import keep_in_cohort
from napari_moozy.cohort.tissue_areas import measure_cohort
from napari_moozy.cohort.workers import Workers
from napari_moozy.errors import MoozyError
from napari_moozy.models.device import choose_compute
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.loading import Model, encoder_and_cutting, load_model
from napari_moozy.pipeline.registry import with_absolute_paths
from napari_moozy.records import Progress
from napari_moozy.slide_files import files_of, is_feature_file
from napari_moozy.slide_names import stem_of
from napari_moozy.slides.pixel_size import GIVEN
from napari_moozy.store import cohort as stored
from napari_moozy.store.classifier import CLASSIFIER_FILE, classifier_in, load_classifier
from napari_moozy.store.cohort import CaseSummary, CohortManifest, Method
from napari_moozy.store.destination import is_worklist_folder, require_empty
from napari_moozy.store.encoder_names import LOCAL, stored_encoder_name
from napari_moozy.store.files.atomic import write_file, writing_to
from napari_moozy.store.files.hdf5 import skipping_bad_file
from napari_moozy.store.files.lease import Hold
from napari_moozy.store.files.litter import remove_drafts
from napari_moozy.store.files.locks import locked
from napari_moozy.store.files.transaction import LOCK
from napari_moozy.store.files.writable import require_writable
from napari_moozy.store.manifest import HDF5_PATTERNS, MANIFEST, read_manifest
from napari_moozy.store.patch_methods import mixed_patch_methods
from napari_moozy.tables.cases import Listing
from napari_moozy.tables.columns import column_key
from napari_moozy.tables.mpp import ANY_UNKNOWN, MppChoices, PixelSizes
from napari_moozy.tables.table import first_conflict
from napari_moozy.tables.wording import Say, listed
from napari_moozy.tables.write import csv_bytes
from napari_moozy.tissue_classes.kinds import require_fitting_ahead

_LEAST_SAVING_GAP_S = 2.0
_WORK_PER_SAVING = 20  # Saving takes longer as the cohort grows, so it comes more rarely.
Outcomes = dict[str, CaseSummary | MoozyError]
Finishing = Iterator[tuple[CaseJob, CaseSummary | MoozyError]]


def run_cohort(
    listing: Listing,
    folder: Path,
    options: AnalysisOptions,
    mpp: PixelSizes,
    workers: Workers,
    say: Say,
    progress: Progress,
    patches: Path | None = None,
    run: Callable[[list[CaseJob]], Finishing] | None = None,
    classifier: Path | None = None,
) -> Outcomes:
    """Analyse the cases that are not yet done, and give each one's summary, or why it failed.

    ``patches`` is a folder of another tool's files, which are paired with the slides by name.
    ``run`` does the jobs in place of the workers, in an order of its own.
    A ``classifier`` of tissue takes the place of any that the cohort has.
    """
    folder = folder.absolute()
    require_writable(folder)
    if not (stored.is_cohort_folder(folder) or is_worklist_folder(folder)):
        require_empty(folder)
    require_writable(folder / "cases")
    sizes = MppChoices(mpp, listing.files)
    candidates = candidate_patches(patches, listing.files) if patches else {}
    inputs = [file for path in listing.files for file in candidates.get(path) or [path]]
    model = _checked_model(options, inputs, workers, progress)
    method, scale = model.method(options), model.slide_model.scale
    taught = load_classifier(classifier) if classifier else classifier_in(folder)
    what = str(classifier or folder / CLASSIFIER_FILE)
    if taught:
        cuts_slides = not (patches or all(map(is_feature_file, listing.files)))
        power = method.magnification if cuts_slides else None
        require_fitting_ahead(taught, method.patch_encoder, power, what)
    paired = chosen_patches(candidates, method.patch_encoder, say)
    options = with_absolute_paths(options)  # Workers start in other folders.
    options = replace(options, magnification=method.magnification)
    given_mpp = sizes.of(listing.files)
    manifest = CohortManifest(
        method,
        options,
        listing.table.path.name,
        listing.has_patients,
        given_mpp,
        patches=None if patches is None else str(patches.absolute()),
        cuts_slides=not all(map(is_feature_file, listing.files)),
        table_options=listing.table.options,
    )
    with locked(folder / LOCK, wait_s=1) as hold:
        earlier = _earlier_summaries(folder, manifest, listing, say)
        hold.renew()
        remove_drafts(folder, is_sole_writer=True)
        stored.write_cohort_manifest(folder, manifest)
        keep_in_cohort(folder, options.model, method.model.sha256)
        write_file(folder / stored.LABELS, csv_bytes(_label_rows(listing, say)))
        outcomes: Outcomes = {}
        jobs = []
        inputs_before = {}  # so that one which is replaced during the run is not taken for done
        for case in listing.cases:
            place = stored.case_folder_in(folder, case.case_id)
            own = {str(file): paired[file] for file in case.files if file in paired}
            job = CaseJob(
                case.case_id, case.files, sizes.of(case.files), place, options, method, own, scale
            )
            state = _state_of([*job.files, *job.patches.values()])
            if case.problem:
                outcomes[case.case_id] = MoozyError(case.problem)
                say(f"{case.case_id} failed. {case.problem}")
            elif case.case_id in earlier and earlier[case.case_id].stamp == _stamp(job, state):
                outcomes[case.case_id] = earlier[case.case_id]
            else:
                kept = earlier.get(case.case_id)
                jobs.append(
                    replace(job, listed_embedding=kept.embedding.tobytes() if kept else None)
                )
                inputs_before[case.case_id] = state

        def report(*_: object) -> None:
            progress("Analysing the cases", len(outcomes), len(listing.cases))

        next_saving = _save(folder, manifest, listing, outcomes, hold)
        try:
            finishing = run(jobs) if run else workers.run(run_case, jobs, report)
            for _ in _record(finishing, inputs_before, outcomes, say):
                hold.renew()
                report()
                if time.monotonic() > next_saving:
                    next_saving = _save(folder, manifest, listing, outcomes, hold)
        finally:
            forget_model()
            _save(folder, manifest, listing, outcomes, hold)
    _say_copies(_done(outcomes), say)
    if mixture := mixed_patch_methods(
        {each.case_id: each.patch_method for each in _done(outcomes)}
    ):
        say(f"{mixture} Move their folders out of {folder / 'cases'}, and run this again.")
    if sampling := stored.sampling_warning(
        {each.case_id: each.is_sampled for each in _done(outcomes)}
    ):
        say(f"{sampling} To complete the cohort, run its command on the slides with no budget.")
    if doubted := [summary.case_id for summary in _done(outcomes) if summary.warnings]:
        say(f"{stored.STATUS} has warnings for {len(doubted):,} case(s): {listed(doubted)}.")
    if taught and _done(outcomes):
        measure_cohort(folder, taught, what, say, progress)
    return outcomes


def choices_to_carry_on(folder: Path, listing: Listing) -> tuple[AnalysisOptions, dict[str, float]]:
    """Give the options and pixel sizes that a cohort was begun with, or refuse to guess them."""
    manifest = stored.read_cohort_manifest(folder)
    options, encoder = manifest.options, manifest.method.patch_encoder
    unknown = None
    sized = {Path(path).resolve() for path in manifest.mpp.keys() - {ANY_UNKNOWN}}
    if moved := sized - {file.resolve() for file in listing.files}:
        unknown = f"a pixel size for {min(moved)}, which is not among these slides"
    if not manifest.has_all_options:  # Its finished cases tell what they can.
        if stored_encoder_name(encoder) != encoder_and_cutting(options)[0].name:
            options = replace(options, patch_encoder=encoder)
            unknown = "a patch encoder from a folder" if encoder.startswith(LOCAL) else None
        for case in (read_manifest(file.parent) for file in folder.glob(f"cases/*/{MANIFEST}")):
            if case.provenance.settings.precision != choose_compute().precision:
                options = replace(options, precision=case.provenance.settings.precision)
            if any(slide.mpp_source == GIVEN for slide in case.slides):
                unknown = "pixel sizes that it did not keep"
    if unknown:
        raise MoozyError(
            f"{folder} was begun with {unknown}. Carry it on in the way that it was begun."
        )
    return options, manifest.mpp


def _checked_model(
    options: AnalysisOptions, inputs: list[Path], workers: Workers, progress: Progress
) -> Model:
    """Fail here on what would fail every case, and download the weights once."""
    if workers.scheduler is None:
        choose_compute(options.device, options.precision)
    progress("Loading the model", 0, 0)
    model = load_model(options.model, progress=progress).fed_by(options.patch_encoder, inputs)
    # A slide that lacks the others' features fails only its own case.
    is_of_files = model.takes_any_features and options.patch_encoder is None
    needs_encoder = not all(map(is_feature_file, inputs))
    if needs_encoder and (not is_of_files or model.patch_encoder.can_be_run):
        model.patch_encoder.identity(progress)
    return model


def _earlier_summaries(
    folder: Path, manifest: CohortManifest, listing: Listing, say: Say
) -> dict[str, CaseSummary]:
    if not stored.is_cohort_folder(folder):
        return {}
    begun, method = stored.read_cohort_manifest(folder).method, manifest.method
    summaries = {}
    with skipping_bad_file():  # The case folders hold all that it does.
        summaries = {summary.case_id: summary for summary in stored.read_summaries(folder)}
    done = sorted(file.parent for file in folder.glob(f"cases/*/{MANIFEST}"))
    if method.is_completed_by(begun):  # A completion that finished no case can be taken back.
        done = [case for case in done if not _is_within(case, method)]
    difference = begun.difference(method)
    if difference and done and not begun.is_completed_by(method):
        larger = " A larger budget, or none, completes it." * bool(begun.budget and method.budget)
        raise MoozyError(
            f"The cases in {folder} ({listed([case.name for case in done])}) were analysed with "
            f"{difference}. Embeddings of different models or settings cannot be mixed: use the "
            f"same, or a new folder.{larger}"
        )
    if begun.budget != method.budget:
        # First, so that however this run ends, no sample is listed as a fuller result.
        with writing_to(folder):
            (folder / stored.EMBEDDINGS).unlink(missing_ok=True)
        if begun.is_completed_by(method):
            say("The sampled cases are completed. Each is left out of the cohort until it is.")
        return {}
    if gone := summaries.keys() - set(listing.case_of_row):
        say(
            f"The table no longer lists {listed(sorted(gone))}. Such cases leave the cohort, keep "
            "their folders, and come back when they are listed again."
        )
    return summaries


def _is_within(case_folder: Path, method: Method) -> bool:
    """Tell whether a saved case was made by a method, with no larger a budget."""
    made_by = Method.of(read_manifest(case_folder).provenance)
    return made_by.difference(method) is None or made_by.is_completed_by(method)


def _done(outcomes: Outcomes) -> list[CaseSummary]:
    return [outcome for outcome in outcomes.values() if isinstance(outcome, CaseSummary)]


def _save(
    folder: Path, manifest: CohortManifest, listing: Listing, outcomes: Outcomes, hold: Hold
) -> float:
    """Write the outcomes so far in the table's order, and give the time of the next saving."""
    started = time.monotonic()
    ids = (case.case_id for case in listing.cases if case.case_id in outcomes)
    hold.renew()
    stored.write_outcomes(folder, manifest, {case_id: outcomes[case_id] for case_id in ids})
    spent = time.monotonic() - started
    return time.monotonic() + max(_LEAST_SAVING_GAP_S, _WORK_PER_SAVING * spent)


def _record(
    finishing: Finishing,
    inputs_before: dict[str, str],
    outcomes: Outcomes,
    say: Say,
) -> Iterator[None]:
    """Add each job's outcome, and yield. All must share the first one's encoder and width."""
    weights = next(filter(None, (summary.encoder_sha256 for summary in _done(outcomes))), "")
    width = next((len(summary.patch_mean) for summary in _done(outcomes)), 0)
    for job, outcome in finishing:
        if isinstance(outcome, CaseSummary):
            if outcome.why_redone:
                say(f"{job.case_id} is analysed again: {outcome.why_redone}")
            weights = weights or outcome.encoder_sha256
            if outcome.encoder_sha256 not in ("", weights):
                outcome = MoozyError(
                    "Its features come from other weights of the patch encoder than the other "
                    "cases'. Extract them again."
                )
        if isinstance(outcome, CaseSummary):
            width = width or len(outcome.patch_mean)
            if len(outcome.patch_mean) != width:
                outcome = MoozyError(
                    f"Its features are {len(outcome.patch_mean)} wide, and the other cases' "
                    f"{width}. Give features from one patch encoder."
                )
        if isinstance(outcome, MoozyError):
            outcomes[job.case_id] = outcome
            say(f"{job.case_id} failed. {outcome}")
        else:
            outcomes[job.case_id] = replace(outcome, stamp=_stamp(job, inputs_before[job.case_id]))
        yield


def _stamp(job: CaseJob, of_inputs: str) -> str:
    """Give a hash that changes with any input, setting or file of the saved result.

    Where it has changed, a worker compares the contents.
    """
    saved = sorted(file for name in (MANIFEST, *HDF5_PATTERNS) for file in job.folder.glob(name))
    options = replace(job.options, model="", patch_encoder=None, device="")  # Method holds those.
    facts = of_inputs, _state_of(saved), sorted(job.mpp.items()), options
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _state_of(paths: Iterable[Path]) -> str:
    try:
        files = [file for path in paths for file in files_of(path)]
        stats = zip(files, map(Path.stat, files), strict=True)
        state = [(str(file), stat.st_size, stat.st_mtime_ns) for file, stat in stats]
    except (MoozyError, OSError):
        return f"unreadable at {time.time()}"
    return hashlib.sha256(ascii(state).encode()).hexdigest()


def _label_rows(listing: Listing, say: Say) -> Iterator[list[object]]:
    table = listing.table
    naming = {table.case_column, table.slide_column, ""}
    columns = [at for at, name in enumerate(table.header) if name not in naming]
    taken = set(map(column_key, stored.OWN_COLUMNS))
    names = [table.header[at] for at in columns]
    header = (f"{name} (table)" if column_key(name) in taken else name for name in names)
    yield [*stored.OWN_COLUMNS, *header]
    for row, file in enumerate(listing.file_of_row):
        cells = (table.rows[row][at] for at in columns)
        yield [listing.case_of_row[row], stem_of(file) if file else "", table.lines[row], *cells]
    for name in (name for name in names if table.header.count(name) == 1):
        values = [text and text.casefold() for text in table.texts(name)]
        if rows := first_conflict(listing.case_of_row, values):
            say(
                f"{table.path}, {table.rows_listed(rows)} give one case two values of {name}, so "
                "that column can describe slides but not cases."
            )


def _say_copies(summaries: list[CaseSummary], say: Say) -> None:
    first_with: dict[str, str] = {}
    pairs = set()
    for summary in summaries:
        for content in summary.slide_fingerprints:
            if (first := first_with.setdefault(content, summary.case_id)) != summary.case_id:
                pairs.add(f"{first} and {summary.case_id}")
    if pairs:
        say(
            f"These cases share a file's content, so count as one patient: {listed(sorted(pairs))}."
        )
