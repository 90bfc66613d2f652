"""Find each patient's slides, for a table that has a row for each patient and names no slide.

A slide is a patient's if its name, or that of a folder it lies in, begins with the patient's ID.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.slide_names import SlideName, folded

_END_OF_ID = re.compile(
    r"""(?<=[^\W_]) (?=[\W_])                      # before a mark, as in P1_HE, but P1 is not P10
      | (?<=\d) (?=[a-wyz] \d* (?:[\W_]|$))        # before a block, as in P1A2, but not in 20x
      | $""",
    re.VERBOSE,
)
_DECIMAL = re.compile(r"\d+[.,]\d")  # The 1 of 1.5mm is nobody's ID.
Versions = list[Path]
"""These are the files that one slide may be in, such as a scan and its features."""


def slides_of_patients(
    patients: Iterable[str], names: Mapping[Path, SlideName], roots: Collection[Path], table: Path
) -> dict[str, list[Versions]]:
    """Share some files out among the patients. Only the folders below ``roots`` count.

    A name that begins with two IDs, as P1-2_HE may, goes to the longer.
    """
    by_key = {folded(patient): patient for patient in patients}

    def owner(name: str) -> str | None:
        least = decimal.end() if (decimal := _DECIMAL.match(name)) else 0
        starts = [name[: end.start()] for end in _END_OF_ID.finditer(name, least)]
        return next((by_key[start] for start in reversed(starts) if start in by_key), None)

    found: dict[str, dict[tuple[str, ...], Versions]] = defaultdict(dict)
    for path, name in sorted(names.items()):
        parts = [*map(folded, _folders_below(path, roots)), name.stem]
        owners = [owner(part) for part in parts[:-1]] + [owner(folded(name.base + name.ending))]
        claims = list(dict.fromkeys(filter(None, owners)))
        if len(claims) > 1:
            raise MoozyError(
                f"{table} names no slides, and {path} could belong to {claims[0]} or to "
                f"{claims[1]}. Move or rename it, or give the table a row for each slide."
            )
        if claims:
            # What lies above the last mention of the ID is a kind of file, such as 20x or features.
            last = max(at for at, claim in enumerate(owners) if claim)
            found[claims[0]].setdefault(tuple(parts[last:]), []).append(path)
    return {patient: list(slides.values()) for patient, slides in found.items()}


def _folders_below(path: Path, roots: Collection[Path]) -> tuple[str, ...]:
    below = (path.parent.relative_to(root).parts for root in roots if root in path.parents)
    return max(below, key=len, default=())
