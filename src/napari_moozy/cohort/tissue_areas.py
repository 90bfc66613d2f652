"""Apply one tissue classifier to every case of a cohort, from their stored features."""

import hashlib
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.case import load_case
from napari_moozy.store.classifier import CLASSIFIER_FILE, Classifier, keep_classifier_in
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.cohort_tissue import (
    MM2,
    SHARE,
    TISSUE_TABLE,
    MeasuredCase,
    write_tissue_table,
)
from napari_moozy.store.files.locks import locked
from napari_moozy.store.files.transaction import LOCK
from napari_moozy.tables.wording import Say, listed
from napari_moozy.tissue_classes.areas import about_areas, case_areas
from napari_moozy.tissue_classes.class_map import TAUGHT, class_map_of
from napari_moozy.tissue_classes.kinds import require_fitting


def measure_cohort(
    folder: Path, classifier: Classifier, what: str, say: Say, progress: Progress
) -> None:
    """Write each case's areas into the cohort, and say which cases have none.

    ``what`` names the classifier. A case's own marks are not used, so that all are measured alike.
    If no case can be measured, the cohort stays as it was.
    """
    fit = classifier.fit
    facts = ascii((classifier.classes, fit.reach)).encode() + fit.weights.tobytes()
    checksum = hashlib.sha256(facts).hexdigest()[:16]
    measured, errors = {}, {}
    with locked(folder / LOCK, wait_s=1) as hold:
        cohort = load_cohort(folder)
        for case, name in enumerate(cohort.case_ids):
            progress("Measuring the tissue classes", case, len(cohort.case_ids))
            place, earlier = cohort.case_folder(case), cohort.tissue.get(name)
            is_applied = (place / CLASSIFIER_FILE).exists()
            try:
                if earlier and earlier.stamp.endswith(checksum) and is_applied:
                    measured[name] = earlier
                else:
                    measured[name] = _measured(place, classifier, what, checksum)
            except MoozyError as error:
                errors[name] = error
        if not measured:
            raise next(iter(errors.values()))
        hold.renew()
        keep_classifier_in(folder, classifier)
        write_tissue_table(folder, measured)
    for name, problem in errors.items():
        say(f"{name} has no tissue areas. {problem}")
    if doubted := [name for name, case in measured.items() if not case.notice.startswith(TAUGHT)]:
        say(f"{TISSUE_TABLE} has warnings for {len(doubted):,} case(s): {listed(doubted)}.")


def _measured(folder: Path, classifier: Classifier, what: str, checksum: str) -> MeasuredCase:
    """Measure one case, and leave the classifier in it for the viewer and the exports."""
    result = load_case(folder)
    require_fitting(classifier, result.slides, result.provenance, what)
    mapped = class_map_of(classifier, result)
    areas = case_areas(mapped)
    numbers: dict[str, float | None] = {}
    for name, share in areas.shares.items():
        numbers[name + SHARE] = round(share, 6)
        numbers[name + MM2] = round(areas.mm2[name], 6) if areas.mm2 else None
    keep_classifier_in(folder, classifier)
    notice = " ".join([*mapped.warnings, TAUGHT, about_areas(mapped)])
    return MeasuredCase(f"{result.key}-{checksum}", numbers, notice)
