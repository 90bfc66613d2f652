"""Apply one tissue classifier to every case of a cohort, from their stored features."""

import hashlib
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.case import CaseResult, analysis_key, load_case
from napari_moozy.store.classifier import Classifier, keep_classifier_in
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.cohort_tissue import (
    MM2,
    SHARE,
    TISSUE_TABLE,
    MeasuredCase,
    read_tissue_table,
    write_tissue_table,
)
from napari_moozy.store.files.locks import locked
from napari_moozy.store.files.transaction import LOCK
from napari_moozy.store.manifest import read_manifest
from napari_moozy.tables.wording import Say, listed
from napari_moozy.tissue_classes.areas import about_areas, case_areas
from napari_moozy.tissue_classes.class_map import TAUGHT, class_map_of
from napari_moozy.tissue_classes.kinds import require_fitting


def measure_cohort(
    folder: Path, classifier: Classifier, what: str, say: Say, progress: Progress
) -> None:
    """Write each case's areas into the cohort, and say which cases have none.

    ``what`` names the classifier. A case's own marks are not used, so that all are measured alike.
    Each case gets the classifier too, for the viewer and the exports. If no case can be measured,
    the cohort stays as it was.
    """
    measured, errors, kept_own = {}, {}, []
    with locked(folder / LOCK, wait_s=1) as hold:
        cohort, earlier = load_cohort(folder), read_tissue_table(folder)
        # A classifier that this cohort gave a case may be replaced, but not one of its own.
        of_cohort = {classifier.key, *(case.stamp.split("-")[-1] for case in earlier.values())}
        for case, name in enumerate(cohort.case_ids):
            progress("Measuring the tissue classes", case, len(cohort.case_ids))
            place = cohort.case_folder(case)
            try:
                key = analysis_key(cohort.embeddings[case])
                stamp = f"{key}-{_slides_key(place)}-{classifier.key}"
                if name in earlier and earlier[name].stamp == stamp:
                    measured[name] = earlier[name]
                    continue
                result = load_case(place)
                measured[name] = _measured(result, classifier, what, stamp)
                if result.classifier is None or result.classifier.key in of_cohort:
                    keep_classifier_in(place, classifier)
                else:
                    kept_own.append(name)
            except MoozyError as error:
                errors[name] = error
        if not measured:
            raise next(iter(errors.values()))
        hold.renew()
        keep_classifier_in(folder, classifier)
        write_tissue_table(folder, measured)
    for name, problem in errors.items():
        say(f"{name} has no tissue areas. {problem}")
    if kept_own:
        say(f"These were measured alike, but go on showing their own classes: {listed(kept_own)}.")
    if doubted := [name for name, case in measured.items() if not case.notice.startswith(TAUGHT)]:
        say(f"{TISSUE_TABLE} has warnings for {len(doubted):,} case(s): {listed(doubted)}.")


def _slides_key(folder: Path) -> str:
    """Give a checksum of what changes a case's areas even if its embedding stays."""
    slides = [
        (slide.fingerprint, slide.mpp, slide.patches) for slide in read_manifest(folder).slides
    ]
    return hashlib.sha256(ascii(sorted(map(str, slides))).encode()).hexdigest()[:8]


def _measured(result: CaseResult, classifier: Classifier, what: str, stamp: str) -> MeasuredCase:
    require_fitting(classifier, result.slides, result.provenance, what)
    mapped = class_map_of(classifier, result)
    areas = case_areas(mapped)
    numbers: dict[str, float | None] = {}
    for name, share in areas.shares.items():
        numbers[name + SHARE] = round(share, 6)
        numbers[name + MM2] = round(areas.mm2[name], 6) if areas.mm2 else None
    notice = " ".join([*mapped.warnings, TAUGHT, about_areas(mapped)])
    return MeasuredCase(stamp, numbers, notice)
