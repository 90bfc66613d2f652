"""Find the feature files that a table's slide names mean."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from moozy_trainer.corpus import FeatureFile
from napari_moozy.errors import MoozyError

Alternatives = tuple[FeatureFile, ...]
"""One slide at each magnification that there are features for, the lowest first."""


class SlideFinder:
    def __init__(self, files: Sequence[FeatureFile]) -> None:
        self._by_stem: dict[str, list[FeatureFile]] = defaultdict(list)
        for file in files:
            self._by_stem[file.path.stem].append(file)

    def find(self, slide: str, dataset: str, where: str) -> Alternatives:
        """By the exact stem, then without an extension. Empty if there is no such file."""
        written = PurePosixPath(slide.replace("\\", "/"))
        files = self._by_stem.get(written.name) or self._by_stem.get(written.stem, [])
        for folder in (written.parent.name, dataset):
            files = [file for file in files if folder in file.path.parts[:-1]] or files
        magnifications = {file.level0_side for file in files}
        contents = {file.slide_fingerprint for file in files} - {None}
        if len(magnifications) < len(files) or len(contents) > 1:
            raise MoozyError(
                f"{where}: {slide} could be {' or '.join(str(file.path) for file in files)}, which "
                "are not one slide at two magnifications. Put its folder before its name."
            )
        return tuple(sorted(files, key=lambda file: -file.level0_side))
