"""A sample for alignment is one of a patient's slides, with that patient's expression."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from moozy_trainer.care.config import AlignmentRecipe
from moozy_trainer.care.profiles import Profile, profiles_of
from moozy_trainer.data.corpus import FeatureFile
from moozy_trainer.data.inputs import Inputs
from moozy_trainer.data.tokens import SlideTokens
from moozy_trainer.engine.randomness import Purpose, generator
from moozy_trainer.engine.stage import TrainingData
from napari_moozy.errors import MoozyError
from napari_moozy.models.care.subregions import choose_cells
from napari_moozy.store.features import read_features
from napari_moozy.tables.expression import read_expression, read_gene_list
from napari_moozy.tables.splits import Side
from napari_moozy.tables.wording import listed


@dataclass(frozen=True, eq=False)
class Pair:
    """A pair is a loaded slide and its profile. ``patient`` is their row in the table."""

    slide: SlideTokens
    profile: Profile
    patient: int


class PairedData(TrainingData[int]):
    """Each patient with a profile and a slide is a sample, known by their row in the table."""

    def __init__(self, recipe: AlignmentRecipe, inputs: Inputs) -> None:
        self._seed = recipe.seed
        self.corpus = inputs.corpus
        data, options, say = recipe.data, recipe.data.table_options, inputs.say
        slides_of = _slide_finder(inputs, data.patient_pattern)
        wanted = read_gene_list(Path(data.genes), options.encoding, say) if data.genes else []
        path = Path(data.expression)
        table = read_expression(path, lambda name: bool(slides_of(name)), wanted, options, say)
        self.patients, self.genes = table.patients, table.genes
        self._slides = [slides_of(name) for name in table.patients]
        samples = list(zip(self.patients, self._slides, strict=True))
        owners: dict[FeatureFile, str] = {}
        for name, files in samples:
            for file in files:
                if owners.setdefault(file, name) != name:
                    raise MoozyError(
                        f"{table.path}: both {owners[file]} and {name} match {file.path.name}. "
                        "Keep one profile for each patient, or add --tasks that list their slides."
                    )
        if unpaired := [file.path.name for file in self.corpus.files if file not in owners]:
            say(f"Left out for lack of a profile: {listed(unpaired)}.")

        self.training, self.validation = inputs.split_unlabelled(recipe, samples)
        if len(self.validation) == 1:
            say("One patient alone always finds their profile, so none is held out for validation.")
            if not any(sample.side == Side.VAL for sample in inputs.labelled):
                self.training = sorted(self.training + self.validation)
            self.validation = []
        if len(self.training) < 2 or recipe.train.batch < 2:
            raise MoozyError(
                f"{table.path} gives {len(self.training)} patient(s) to train on, at a batch of "
                f"{recipe.train.batch}. Alignment tells patients apart, so both must be 2 or more."
            )
        self._profiles = profiles_of(table, np.array(self.training), recipe.molecular, say)
        self._checksum = zlib.crc32(table.values.tobytes())

    def name(self, entry: int) -> str:
        """Give the patient's ID."""
        return self.patients[entry]

    def labelled_slides(self) -> Iterator[str]:
        """Give the checksums of the paired slides: a profile gives away many a label."""
        for patient in (*self.training, *self.validation):
            for file in self._slides[patient]:
                yield from file.checksums

    def description(self) -> object:
        """Give the split, the files, the genes and the expression values' checksum."""
        files = [[file.description for file in slides] for slides in self._slides]
        return self.split(), files, self.genes, self._checksum

    def load(self, index: int, step: int, position: int) -> Pair:
        """Pair a patient's profile with one of their slides, drawn at random."""
        random = generator(self._seed, Purpose.SAMPLE, step, position)
        patient = self.training[index]
        slide = int(random.integers(len(self._slides[patient])))
        return self._pair(patient, slide, int(random.integers(2**31)))

    def load_validation(self, index: int) -> Pair:
        """Pair a held-out patient's profile with their first slide."""
        return self._pair(self.validation[index], 0, 0)

    def _pair(self, patient: int, slide: int, noise_key: int) -> Pair:
        features = read_features(self._slides[patient][slide].path, self.corpus.encoder)
        tokens = choose_cells(features, None)
        chosen = SlideTokens(features.values[tokens.rows], tokens.positions, noise_key)
        return Pair(chosen, self._profiles[patient], patient)


def _slide_finder(inputs: Inputs, pattern: str) -> Callable[[str], list[FeatureFile]]:
    """Make a finder of a patient's files: by the tasks, or else by how a file's name begins."""
    by_task: dict[str, dict[FeatureFile, None]] = defaultdict(dict)
    for sample in inputs.labelled:
        if sample.patient:
            by_task[sample.patient.casefold()] |= dict.fromkeys(chain.from_iterable(sample.slides))
    by_name: dict[str, list[FeatureFile]] = defaultdict(list)
    for file in inputs.corpus.files:
        ends = {found.start() for found in re.finditer(r"[-_. ]|$", file.path.stem)}
        if match := re.match(pattern, file.path.stem):
            ends.add(match.end())
        for end in ends - {0}:
            by_name[file.path.stem[:end].casefold()].append(file)

    def slides_of(name: str) -> list[FeatureFile]:
        match = re.match(pattern, name)
        patient = (match[0] if match else name).casefold()
        of_tasks = by_task.get(name.casefold()) or by_task.get(patient)
        return list(of_tasks) if of_tasks else by_name.get(patient, [])

    return slides_of
