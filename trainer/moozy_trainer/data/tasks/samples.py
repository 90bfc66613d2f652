"""Join tasks and feature files into labelled samples: whole cases, and single slides."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from moozy_trainer.data.corpus import Corpus
from moozy_trainer.data.tasks.folders import TaskLabel, TaskRow, TaskTable
from moozy_trainer.data.tasks.matching import Alternatives, SlideFinder
from napari_moozy.errors import MoozyError
from napari_moozy.tables.cases import say_patients_slides
from napari_moozy.tables.splits import Side
from napari_moozy.tables.wording import Say

Match = tuple[int, TaskRow, Alternatives]


@dataclass
class Labelled:
    """This is a set of slides with its labels, by task number. With none, it only links them."""

    patient: str
    slides: tuple[Alternatives, ...]
    labels: dict[int, TaskLabel] = field(default_factory=dict)
    side: Side | None = None
    aliases: tuple[str, ...] = ()  # of the patient
    dataset: Path | None = None

    @property
    def patient_names(self) -> tuple[str, ...]:
        """These are all the names that the patient may go by."""
        return self.patient, *self.aliases

    @property
    def name(self) -> str:
        """The name lists the patient and the slides."""
        return f"{self.patient}: {', '.join(slide[0].path.stem for slide in self.slides)}"


def labelled_samples(
    tasks: Sequence[TaskTable],
    corpus: Corpus,
    skip_missing: bool,
    say: Say,
    needs_test: bool = False,
) -> list[Labelled]:
    """Make the samples of all tasks. A case has the slides that any task of its dataset lists.

    Test patients may lack their files with no word, unless the caller ``needs_test``.
    """
    matched = list(_matched(tasks, corpus, skip_missing, say, needs_test))
    slides_of: dict[Hashable, set[Alternatives]] = defaultdict(set)
    first_listed: dict[Hashable, TaskRow] = {}
    for number, row, slide in matched:
        if row.patient:
            slides_of[tasks[number].dataset, row.patient].add(slide)
            first = first_listed.setdefault((tasks[number].dataset, slide), row)
            if first.patient != row.patient:
                raise MoozyError(
                    f"{row.where} gives {row.slide or slide[0].path.stem} to {row.patient}, but "
                    f"{first.where} gives it to {first.patient}. Correct one."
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
        if row.label is None:
            continue
        first = first_labelled.setdefault((key, number), row)
        if sample.labels.setdefault(number, row.label) != row.label:
            raise MoozyError(
                f"{row.where} labels {sample.name} as {row.label}, but {first.where} as "
                f"{first.label}. Correct one, or set sample_col: slide_id if each slide has its "
                "own label."
            )
    return [*sorted(samples.values(), key=lambda sample: sample.name), *_markers(tasks, matched)]


def _markers(tasks: Sequence[TaskTable], matched: Iterable[Match]) -> list[Labelled]:
    """Make an unlabelled sample of each row, which carries its side and ties its patient's names.

    So a patient is held out even where the slide that says so has no features.
    """
    slides_of = defaultdict(list)
    for _, row, slide in matched:
        slides_of[row.where].append(slide)
    return [
        Labelled(row.patient, tuple(slides_of[row.where]), {}, row.side, row.aliases, task.dataset)
        for task in tasks
        for row in task.rows
    ]


def common_slide_names(samples: Iterable[Labelled]) -> frozenset[str]:
    """Give the names, such as HE, that the slides of several patients of one dataset have."""
    patients = defaultdict(set)
    for sample in samples:
        for slide in sample.slides if sample.patient and sample.dataset else ():
            patients[sample.dataset, slide[0].path.stem].add(sample.patient)
    return frozenset(name for (_, name), its in patients.items() if len(its) > 1)


def _matched(
    tasks: Sequence[TaskTable], corpus: Corpus, skip_missing: bool, say: Say, needs_test: bool
) -> Iterator[Match]:
    """Yield each row that has feature files, between its task's number and those files."""
    finder = SlideFinder(corpus.files)
    for number, task in enumerate(tasks):
        missing, dataset = [], task.dataset.name
        of_patients = {}
        if not task.names_slides:
            patients = [row.patient for row in task.rows if row.patient]
            of_patients = finder.of_patients(patients, dataset, corpus.folders, task.path)
            found = [slide[0].path for slides in of_patients.values() for slide in slides]
            say_patients_slides(task.path, found, len(of_patients), say)
        for row in task.rows:
            if row.slide:
                slides = list(filter(None, [finder.find(row.slide, dataset, row.where)]))
            else:
                slides = of_patients.get(row.patient, [])
            yield from ((number, row, slide) for slide in slides)
            is_named = row.slide if task.names_slides else row.patient
            is_needed = row.label is not None and (needs_test or row.side != Side.TEST)
            if is_named and is_needed and not slides:
                missing.append(row)
        if not missing:
            continue
        others = f" and {len(missing) - 1:,} more of its slides" if len(missing) > 1 else ""
        first = missing[0].slide or missing[0].patient
        problem = f"{missing[0].where}: there is no feature file for {first}{others}."
        if not skip_missing:
            raise MoozyError(f"{problem} Extract them, or add --set data.skip_missing=true.")
        say(f"{problem} They are left out.")
