"""Find the feature files that a table's slide names mean."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from moozy_trainer.data.corpus import FeatureFile
from napari_moozy.errors import MoozyError

Alternatives = tuple[FeatureFile, ...]
"""One slide at each magnification that there are features for, the lowest first."""


class SlideFinder:
    def __init__(self, files: Sequence[FeatureFile]) -> None:
        self._by_stem: dict[str, list[FeatureFile]] = defaultdict(list)
        self._folders = {part for file in files for part in file.path.parts[:-1]}
        for file in files:
            self._by_stem[file.path.stem].append(file)

    def find(self, slide: str, dataset: str, where: str) -> Alternatives:
        """By the exact stem, then without an extension. Empty if there is no such file.

        If the features have a folder that the slide or its dataset is named for, only that counts.
        """
        written = PurePosixPath(slide.replace("\\", "/"))
        files = self._by_stem.get(written.name) or self._by_stem.get(written.stem, [])
        if folders := [each for each in (written.parent.name, dataset) if each in self._folders]:
            files = [file for file in files if folders[0] in file.path.parts[:-1]]
        magnifications = {file.magnification or -file.level0_side for file in files}
        contents = {file.slide_fingerprint for file in files} - {None}
        if len(magnifications) < len(files) or len(contents) > 1:
            raise MoozyError(
                f"{where}: {slide} could be {' or '.join(str(file.path) for file in files)}, which "
                "are not one slide at two magnifications. Put its folder before its name."
            )
        return tuple(sorted(files, key=lambda file: -file.level0_side))
