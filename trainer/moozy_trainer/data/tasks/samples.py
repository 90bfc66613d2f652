"""Join tasks and feature files into labelled samples: whole cases, and single slides."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from moozy_trainer.data.corpus import Corpus, FeatureFile, Say
from moozy_trainer.data.tasks.folders import TaskRow, TaskTable
from moozy_trainer.data.tasks.matching import Alternatives, SlideFinder
from napari_moozy.errors import MoozyError
from napari_moozy.tables.cells import Label


@dataclass
class Labelled:
    """This is a set of slides with its labels, by task number. With none, it only links them."""

    patient: str
    slides: tuple[Alternatives, ...]
    labels: dict[int, Label] = field(default_factory=dict)
    is_test: bool = False

    @property
    def name(self) -> str:
        """The name lists the patient and the slides."""
        return f"{self.patient}: {', '.join(slide[0].path.stem for slide in self.slides)}"


def labelled_samples(
    tasks: Sequence[TaskTable], corpus: Corpus, skip_missing: bool, say: Say
) -> list[Labelled]:
    """Make the samples of all tasks. A case has the slides that any task of its dataset lists."""
    matched = list(_matched(tasks, corpus, skip_missing, say))
    slides_of: dict[Hashable, set[Alternatives]] = defaultdict(set)
    first_listed: dict[Hashable, TaskRow] = {}
    for number, row, slide in matched:
        if row.patient:
            slides_of[tasks[number].dataset, row.patient].add(slide)
            first = first_listed.setdefault((tasks[number].dataset, slide), row)
            if first.patient != row.patient:
                raise MoozyError(
                    f"{row.where} gives {row.slide} to {row.patient}, but {first.where} gives it "
                    f"to {first.patient}. Correct one."
                )

    samples: dict[Hashable, Labelled] = {}
    first_labelled: dict[Hashable, TaskRow] = {}
    for number, row, slide in matched:
        task = tasks[number]
        is_of_case = task.level == "case" and row.patient
        members = slides_of[task.dataset, row.patient] if is_of_case else {slide}
        slides = tuple(sorted(members, key=lambda files: files[0].path))
        key = (row.patient, slides)
        sample = samples.setdefault(key, Labelled(row.patient, slides))
        sample.is_test |= row.is_test
        if row.label is None:
            continue
        first = first_labelled.setdefault((key, number), row)
        if sample.labels.setdefault(number, row.label) != row.label:
            raise MoozyError(
                f"{row.where} labels {sample.name} as {row.label}, but {first.where} as "
                f"{first.label}. Correct one, or set sample_col: slide_id if each slide has its "
                "own label."
            )
    # A test patient is one even where the slide that says so has no features.
    tested = {row.patient for task in tasks for row in task.rows if row.is_test and row.patient}
    markers = [Labelled(patient, (), is_test=True) for patient in tested]
    return sorted([*samples.values(), *markers], key=lambda sample: sample.name)


def links_of(patient: str, slides: Iterable[Iterable[FeatureFile]], pattern: str) -> list[Hashable]:
    """List what ties a sample to others. Names count across datasets: a needless tie is safe.

    ``pattern`` matches the start of a file's name that names its patient.
    """
    links: list[Hashable] = [("patient", patient)] if patient else []
    for file in chain.from_iterable(slides):
        links.append(("slide", file.path.stem))
        if file.slide_fingerprint:
            links.append(("content", file.slide_fingerprint))
        if (match := re.match(pattern, file.path.stem)) and match[0]:
            links.append(("patient", match[0]))
    return links


def _matched(
    tasks: Sequence[TaskTable], corpus: Corpus, skip_missing: bool, say: Say
) -> Iterator[tuple[int, TaskRow, Alternatives]]:
    """Yield each row that has feature files, between its task's number and those files."""
    finder = SlideFinder(corpus.files)
    for number, task in enumerate(tasks):
        missing = []
        for row in task.rows:
            if slide := finder.find(row.slide, task.dataset.name, row.where):
                yield number, row, slide
            elif row.label is not None and not row.is_test:
                missing.append(row)
        if not missing:
            continue
        others = f" and {len(missing) - 1:,} more of its slides" if len(missing) > 1 else ""
        problem = f"{missing[0].where}: there is no feature file for {missing[0].slide}{others}."
        if not skip_missing:
            raise MoozyError(f"{problem} Extract them, or add --set data.skip_missing=true.")
        say(f"{problem} They are left out.")
