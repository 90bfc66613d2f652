"""Alignment's samples: one of a patient's slides, with that patient's expression."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from moozy_trainer.care.config import AlignmentRecipe
from moozy_trainer.care.profiles import Profile, profiles_of
from moozy_trainer.data.corpus import Corpus, FeatureFile, Say
from moozy_trainer.data.tasks.samples import Labelled, groups_outside_tests, links_of
from moozy_trainer.engine.randomness import Purpose, generator
from moozy_trainer.objectives.supervised.data import SlideTokens
from napari_moozy.cohort.patient_groups import hold_out
from napari_moozy.errors import MoozyError
from napari_moozy.models.care.subregions import choose_cells
from napari_moozy.store.features import read_features
from napari_moozy.tables.cells import listed
from napari_moozy.tables.expression import read_expression, read_gene_list


@dataclass(frozen=True, eq=False)
class Pair:
    slide: SlideTokens
    profile: Profile
    patient: int


class PairedData:
    def __init__(
        self, recipe: AlignmentRecipe, corpus: Corpus, labelled: Sequence[Labelled], say: Say
    ) -> None:
        """``labelled`` only says which files are one patient's, and which are kept for testing."""
        self._seed, self._encoder, data = recipe.seed, corpus.encoder, recipe.data
        pattern = re.compile(data.patient_pattern)
        slides_of = _slide_finder(corpus.files, labelled, pattern)
        wanted = read_gene_list(Path(data.genes)) if data.genes else []
        table = read_expression(Path(data.expression), lambda it: bool(slides_of(it)), wanted, say)
        self.patients, self.genes = table.patients, table.genes
        self._slides = [slides_of(name) for name in table.patients]
        first_with: dict[FeatureFile, str] = {}
        for name, files in zip(self.patients, self._slides, strict=True):
            for file in (it for it in files if first_with.setdefault(it, name) != name):
                raise MoozyError(
                    f"{table.path}: both {first_with[file]} and {name} match {file.path.name}. "
                    "Keep one profile for each patient, or add --tasks that list their slides."
                )
        if unpaired := [it.path.name for it in corpus.files if it not in first_with]:
            say(f"Left out for lack of a profile: {listed(unpaired)}.")

        links = [
            links_of(name, [files], pattern)
            for name, files in zip(self.patients, self._slides, strict=True)
        ]
        groups = groups_outside_tests(links, labelled, pattern)
        self.validation = hold_out(groups, [()] * len(links), data.validation_share, recipe.seed)
        if len(self.validation) == 1:
            say("One patient alone always finds their profile, so none is held out for validation.")
            self.validation = []
        self.training = sorted({it for group in groups for it in group} - {*self.validation})
        if len(self.training) < 2 or recipe.train.batch < 2:
            raise MoozyError(
                f"{table.path} gives {len(self.training)} patient(s) to train on, at a batch of "
                f"{recipe.train.batch}. Alignment tells patients apart, so both must be 2 or more."
            )
        self._profiles = profiles_of(table, np.array(self.training), recipe.molecular, say)
        self._checksum = zlib.crc32(table.values.tobytes())

    def __len__(self) -> int:
        return len(self.training)

    def split(self) -> dict[str, list[str]]:
        sides = {"training": self.training, "validation": self.validation}
        return {side: [self.patients[it] for it in own] for side, own in sides.items()}

    def description(self) -> object:
        files = [[file.description for file in own] for own in self._slides]
        return self.split(), files, self.genes, self._checksum

    def load(self, index: int, step: int, position: int) -> Pair:
        random, patient = (
            generator(self._seed, Purpose.SAMPLE, step, position),
            self.training[index],
        )
        slide = int(random.integers(len(self._slides[patient])))
        return self._pair(patient, slide, int(random.integers(2**31)))

    def load_validation(self, index: int) -> Pair:
        return self._pair(self.validation[index], 0, 0)

    def _pair(self, patient: int, slide: int, noise_key: int) -> Pair:
        features = read_features(self._slides[patient][slide].path, self._encoder)
        tokens = choose_cells(features, None)
        own = SlideTokens(features.values[tokens.rows], tokens.positions, noise_key)
        return Pair(own, self._profiles[patient], patient)


def _slide_finder(
    files: Sequence[FeatureFile], labelled: Sequence[Labelled], pattern: re.Pattern[str]
) -> Callable[[str], list[FeatureFile]]:
    """By the tasks' patients, or else by how a file's name begins, up to a separator."""
    by_task: dict[str, dict[FeatureFile, None]] = defaultdict(dict)
    for sample in (it for it in labelled if it.patient):
        by_task[sample.patient.casefold()] |= dict.fromkeys(
            it for own in sample.slides for it in own
        )
    by_name: dict[str, list[FeatureFile]] = defaultdict(list)
    for file in files:
        ends = {found.start() for found in re.finditer(r"[-_. ]|$", file.path.stem)}
        ends |= {match.end()} if (match := pattern.match(file.path.stem)) else set()
        for end in ends - {0}:
            by_name[file.path.stem[:end].casefold()].append(file)

    def slides_of(name: str) -> list[FeatureFile]:
        patient = (match[0] if (match := pattern.match(name)) else name).casefold()
        of_tasks = by_task.get(name.casefold()) or by_task.get(patient)
        return list(of_tasks) if of_tasks else by_name.get(patient, [])

    return slides_of
