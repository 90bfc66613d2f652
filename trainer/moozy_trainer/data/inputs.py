"""A stage makes its samples from these inputs, and keeps each patient on one side of its split."""

from collections.abc import Sequence
from dataclasses import dataclass

from moozy_trainer.config import Recipe
from moozy_trainer.data.corpus import Corpus, FeatureFile, Say
from moozy_trainer.data.tasks.folders import TaskTable
from moozy_trainer.data.tasks.samples import Labelled, links_of
from napari_moozy.cohort.patient_groups import connected_groups, hold_out
from napari_moozy.records import Progress


@dataclass(frozen=True)
class Inputs:
    """These are a run's checked feature files and tasks, with the ways to report on them."""

    corpus: Corpus
    tasks: Sequence[TaskTable]
    labelled: Sequence[Labelled]
    say: Say
    progress: Progress

    def split_unlabelled(
        self, recipe: Recipe, samples: Sequence[tuple[str, Sequence[FeatureFile]]]
    ) -> tuple[list[int], list[int]]:
        """Give the indices to train on and to hold out, among (patient or "", files) pairs.

        The tasks only say which files are one patient's, and which patients are kept for testing.
        Those are on neither side.
        """
        pattern = recipe.data.patient_pattern
        links = [links_of(patient, [files], pattern) for patient, files in samples]
        links += [links_of(sample.patient, sample.slides, pattern) for sample in self.labelled]
        is_test = [False] * len(samples) + [sample.is_test for sample in self.labelled]
        groups = []
        for group in connected_groups(links):
            members = [index for index in group if index < len(samples)]
            if members and not any(is_test[index] for index in group):
                groups.append(members)
        held = hold_out(groups, [()] * len(samples), recipe.data.validation_share, recipe.seed)
        return sorted({index for group in groups for index in group} - set(held)), held

    def split_files(self, recipe: Recipe) -> tuple[list[FeatureFile], list[FeatureFile]]:
        """Give the feature files to train on, and those to hold out."""
        files = self.corpus.files
        training, held = self.split_unlabelled(recipe, [("", [file]) for file in files])
        return [files[index] for index in training], [files[index] for index in sorted(held)]
