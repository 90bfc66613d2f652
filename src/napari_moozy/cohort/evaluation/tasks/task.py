"""Gather the labelled samples of one or two cohorts into a task, with their patients and groups."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_moozy.cohort.evaluation.settings import EvaluationSettings
from napari_moozy.cohort.evaluation.tasks.labels import Labels, read_labels, require_variety
from napari_moozy.cohort.evaluation.tasks.outside import with_same_classes
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.cohort.patient_groups import group_numbers
from napari_moozy.cohort.similar_cases import patient_numbers
from napari_moozy.errors import MoozyError
from napari_moozy.records import Ints, Mask
from napari_moozy.store.cohort import Cohort
from napari_moozy.tables.classes import class_labels, commonest_spellings
from napari_moozy.tables.wording import Say, listed


class Cohorts(NamedTuple):
    """These are the cohorts of one study."""

    own: Cohort
    compared: Sequence[Cohort] = ()  # the same cases under other models
    outside: Cohort | None = None  # other patients under the same model

    @property
    def every(self) -> list[Cohort]:
        """These are all of them."""
        return [self.own, *self.compared, *([self.outside] if self.outside else [])]


@dataclass(frozen=True, eq=False)
class LabelledTask:
    """A task holds the labelled samples of a cohort, followed by those of any outside cohort."""

    name: str
    parts: tuple[Samples, ...]
    targets: Targets
    patients: Ints
    is_seen: Mask  # The model was trained on the labels of this sample's patient.
    unlabelled: int
    event: str  # which values were taken as the event, in words
    group_column: str | None
    groups: list[str]  # each sample's value in that column, or none

    @property
    def own(self) -> Samples:
        """These are the samples of the cohort that probes are fitted to."""
        return self.parts[0]

    @property
    def is_outside(self) -> bool:
        """This tells whether another cohort is the test side."""
        return len(self.parts) > 1

    @cached_property
    def units(self) -> Ints:
        """These number what a fold keeps on one side: patients, or the groups that they link."""
        if not self.groups:
            return self.patients
        return group_numbers(list(zip(self.patients.tolist(), self.groups, strict=True)))

    def joined(self, values_of: Callable[[Samples], ArrayLike]) -> NDArray[Any]:
        """Gather a value, or a row of them, for every sample."""
        return np.concatenate([values_of(part) for part in self.parts])

    def rows_listed(self, members: Ints) -> str:
        """Word the table and the rows of some samples, in the last cohort that has any."""
        outside = members[members >= len(self.own)] - len(self.own)
        part, within = (self.parts[-1], outside) if len(outside) else (self.own, members)
        return f"{part.table.path}, {part.rows_listed(within)}"


def labelled_task(
    cohorts: Cohorts, column: str, settings: EvaluationSettings, seen: Collection[str], say: Say
) -> LabelledTask:
    """Gather the samples that have a label, and that every compared cohort has too.

    ``seen`` names the cases whose labels trained a model.
    """
    inside = Samples.of(cohorts.own, settings.per_slide)
    outside = None if cohorts.outside is None else Samples.of(cohorts.outside, settings.per_slide)
    own = read_labels(inside, column, settings, say, outside)
    for compared in cohorts.compared:
        own = _shared(own, compared, say)
    require_variety(own, settings)
    labels = [own]
    patients = patient_numbers(cohorts.own)[own.samples.cases]
    if outside:
        tested = read_labels(outside, column, settings, say, inside)
        labels.append(with_same_classes(own, tested) if settings.label else tested)
        require_variety(tested, settings)
        others = patient_numbers(outside.cohort)[tested.samples.cases]
        patients = np.r_[patients, patients.max() + 1 + others]
    parts = tuple(each.samples for each in labels)
    is_seen = [case in seen for part in parts for case in part.identifiers["case_id"]]
    groups = [name for part in parts for name in _groups(part, settings.group, say)]
    spellings = commonest_spellings(groups)  # The two cohorts may spell one site differently.
    return LabelledTask(
        own.column,
        parts,
        Targets.of([label for each in labels for label in each.values], settings.positive),
        patients,
        np.isin(patients, patients[is_seen]),
        sum(each.unlabelled for each in labels),
        "; outside, ".join(dict.fromkeys(each.event for each in labels)),
        settings.group and own.samples.column(settings.group),
        [spellings[name] for name in groups],
    )


def _groups(samples: Samples, name: str | None, say: Say) -> list[str]:
    if name is None:
        return []
    column = samples.column(name)
    groups = samples.gathered(class_labels(samples.table, column, say), column)
    if None in groups:
        rows = samples.rows_listed(np.array([group is None for group in groups]))
        raise MoozyError(
            f"{samples.table.path}, {rows}: {column} is blank, so these cannot be kept to one "
            "side. Fill it in, and make the cohort again in the same folder.",
            settings=["group"],
        )
    return list(map(str, groups))


def _shared(labels: Labels, compared: Cohort, say: Say) -> Labels:
    """Keep the samples that another model's cohort has too."""
    samples, cohort = labels.samples, labels.samples.cohort
    theirs = set(Samples.of(compared, samples.of_slides).names)
    if absent := [name for name in samples.names if name not in theirs]:
        if len(absent) == len(samples):
            raise MoozyError(
                f"{compared.folder} has none of the labelled cases of {cohort.folder}. Make both "
                "from the same table."
            )
        say(f"Left out of every score, since {compared.folder} lacks them: {listed(absent)}.")
    labels = labels.only([name in theirs for name in samples.names])
    own_counts, their_counts = (
        dict(zip(each.case_ids, np.bincount(each.slide_case).tolist(), strict=True))
        for each in (cohort, compared)
    )
    cases = dict.fromkeys(labels.samples.identifiers["case_id"])
    if unlike := [case for case in cases if own_counts[case] != their_counts[case]]:
        raise MoozyError(
            f"{cohort.folder} and {compared.folder} differ in the number of slides of "
            f"{listed(unlike)}. Make both from the same table."
        )
    return labels
