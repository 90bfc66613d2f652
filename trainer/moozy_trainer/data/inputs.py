"""A stage makes its samples from these inputs, and keeps each patient on one side of its split."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from moozy_trainer.config import Recipe
from moozy_trainer.data.corpus import Corpus, FeatureFile
from moozy_trainer.data.split import Member, split_by_patient
from moozy_trainer.data.tasks.folders import TaskTable
from moozy_trainer.data.tasks.samples import Labelled
from napari_moozy.records import Progress
from napari_moozy.tables.wording import Say


@dataclass(frozen=True)
class Inputs:
    """These are a run's checked feature files and tasks, with the ways to report on them."""

    corpus: Corpus
    tasks: Sequence[TaskTable]
    labelled: Sequence[Labelled]
    say: Say
    progress: Progress
    common_names: frozenset[str] = frozenset()  # that say nothing of whose a slide is

    def links_of(
        self, names: Iterable[str], slides: Iterable[Iterable[FeatureFile]], pattern: str
    ) -> list[Hashable]:
        """List what ties a sample to others. Names count across datasets: a needless tie is safe.

        ``names`` are those of its patient. ``pattern`` matches the start of a file's name that
        names its patient.
        """
        links: list[Hashable] = [("patient", name) for name in names if name]
        for file in chain.from_iterable(slides):
            name = file.path.stem
            links.append(("slide", file.path if name in self.common_names else name))
            if file.slide_fingerprint:
                links.append(("content", file.slide_fingerprint))
            if (match := re.match(pattern, name)) and match[0]:
                links.append(("patient", match[0]))
        return links

    def split_unlabelled(
        self, recipe: Recipe, samples: Sequence[tuple[str, Sequence[FeatureFile]]]
    ) -> tuple[list[int], list[int]]:
        """Give the indices to train on and to hold out, among (patient or "", files) pairs.

        The tasks only say which files are one patient's, and which patients are held out. Test
        patients are on neither side.
        """
        pattern = recipe.data.patient_pattern
        members = [
            Member(self.links_of([name], [files], pattern), None, True) for name, files in samples
        ]
        for sample in self.labelled:
            links = self.links_of(sample.patient_names, sample.slides, pattern)
            members.append(Member(links, sample.side, is_sample=False))
        return split_by_patient(members, recipe, self.say)

    def split_files(self, recipe: Recipe) -> tuple[list[FeatureFile], list[FeatureFile]]:
        """Give the feature files to train on, and those to hold out."""
        files = self.corpus.files
        training, held = self.split_unlabelled(recipe, [("", [file]) for file in files])
        return [files[index] for index in training], [files[index] for index in held]
