"""Find the feature files that a table's slide names mean."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from moozy_trainer.data.corpus import FeatureFile
from napari_moozy.errors import MoozyError
from napari_moozy.slide_names import SlideIndex, SlideName, folded
from napari_moozy.tables.patient_slides import slides_of_patients

Alternatives = tuple[FeatureFile, ...]
"""These are one slide at each magnification that there are features for, the lowest first."""


class SlideFinder:
    """This finds a slide's feature files, which may be one for each magnification."""

    def __init__(self, files: Sequence[FeatureFile]) -> None:
        self._files = {file.path: file for file in files}
        self._magnifications = set(map(_magnification, files))
        below = defaultdict(list)
        for path in self._files:
            for folder in {"", *path.parts[:-1]}:
                below[folder].append(path)
        self._spellings = defaultdict(set)
        for folder in filter(None, below):
            self._spellings[folded(folder)].add(folder)
        self._index_below = cache(
            lambda *folders: SlideIndex(path for folder in folders for path in below[folder])
        )

    def find(self, slide: str, dataset: str, where: str) -> Alternatives:
        """Give a slide's files, or none. ``where`` is the table's row, for a refusal.

        If the features have a folder that the slide or its dataset is named for, only files at
        any depth below it count.
        """
        name = SlideName.of(slide)
        index = self._index_below(*self._folders_meant(*name.folders[:1], dataset))
        found = index.candidates(name.base + name.ending, id_first=True)
        # Outer folders only settle a doubt, as they could part a slide's magnifications.
        if not self._are_one_slide(found.files):
            closer = index.candidates(slide, least_depth=2, id_first=True)
            found = closer if closer.files else found
        if not self._are_one_slide(paths := index.best(found)):
            raise MoozyError(
                f"{where}: {slide} could be {' or '.join(map(str, paths))}, which are not one "
                "slide at two magnifications. Put its folder before its name."
            )
        return self._lowest_first(paths)

    def of_patients(
        self, patients: Iterable[str], dataset: str, roots: Collection[Path], table: Path
    ) -> dict[str, list[Alternatives]]:
        """Give each patient's slides, going by how their names or their folders' names begin."""
        index = self._index_below(*self._folders_meant(dataset))
        found = slides_of_patients(patients, index.names, roots, table)
        for paths in chain.from_iterable(found.values()):
            if not self._are_one_slide(paths):
                raise MoozyError(
                    f"{table} names no slides, and {' and '.join(map(str, paths))} are not one "
                    "slide at two magnifications. Rename one, or give each slide a row."
                )
        return {patient: list(map(self._lowest_first, its)) for patient, its in found.items()}

    def _lowest_first(self, paths: Sequence[Path]) -> Alternatives:
        files = (self._files[path] for path in paths)
        return tuple(sorted(files, key=lambda file: -file.level0_side))

    def _are_one_slide(self, paths: Sequence[Path]) -> bool:
        if len(paths) > len(self._magnifications):
            return False
        files = [self._files[path] for path in paths]
        contents = {file.slide_fingerprint for file in files} - {None}
        return len(set(map(_magnification, files))) == len(files) and len(contents) <= 1

    def _folders_meant(self, *names: str) -> list[str]:
        """Give the first name that is a folder, as spelt or else in any letter case, or ""."""
        spellings = [self._spellings[folded(name)] for name in names]
        exact = [{name} & known for name, known in zip(names, spellings, strict=True)]
        return sorted(next(filter(None, exact + spellings), {""}))


def _magnification(file: FeatureFile) -> float:
    """Tell magnifications apart, by the patches' side where a file states none."""
    return file.magnification or -file.level0_side
