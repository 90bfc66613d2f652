"""Give each input a name that is its own, on any file system."""

from collections.abc import Iterable
from pathlib import Path


def stem_of(path: Path) -> str:
    """A folder's dots, as in a DICOM series number, start no extension."""
    is_folder = path.suffix.lower() != ".zarr" and path.is_dir()
    return path.resolve().name if is_folder else path.stem


def distinct_names(paths: Iterable[Path]) -> list[str]:
    """Each file's stem, numbered where an earlier file has it."""
    # A name that is not valid Unicode could not be written to JSON.
    stems = [stem_of(path).encode(errors="replace").decode().replace("\\", "_") for path in paths]
    reserved = {stem.casefold() for stem in stems}
    names: dict[str, str] = {}
    for stem in stems:
        name, number = stem, 1
        while name.casefold() in names or (number > 1 and name.casefold() in reserved):
            number += 1
            name = f"{stem}-{number}"
        names[name.casefold()] = name
    return list(names.values())
