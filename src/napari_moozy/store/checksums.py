"""Tie the files of a case folder to its ``case.moozy``, so that another's is never read as its."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.atomic import once_released
from napari_moozy.store.files.hdf5 import UnreadableError, reading_hdf5, text_of
from napari_moozy.store.files.transaction import current
from napari_moozy.store.manifest import MANIFEST, Manifest, SlideEntry, slide_file

RESTORE = "Restore it from a backup, or analyse the case again."


def with_manifest(
    manifest: Manifest, files: Iterable[tuple[str, bytes]]
) -> Iterator[tuple[str, bytes]]:
    """Yield files by name, and then the manifest with their checksums added."""
    checksums = dict(manifest.checksums)
    for name, contents in files:
        checksums[name] = hashlib.sha256(contents).hexdigest()
        yield name, contents
    yield MANIFEST, manifest.model_copy(update={"checksums": checksums}).to_bytes()


def require_own_files(folder: Path, manifest: Manifest) -> None:
    """Refuse a file that was not saved with this manifest.

    With no checksums, as from the first release, a slide's file may still say whose it is.
    """
    entries = {slide_file(entry.name): entry for entry in manifest.slides}
    for name in manifest.hdf5_files():
        path, entry = current(folder, name), entries.get(name)
        with reading_hdf5(path, RESTORE) as file:  # An absent or a newer file is called that.
            stated = text_of(file.attrs.get("slide_fingerprint"))
        if entry and stated not in (None, entry.fingerprint):
            raise of_another_slide(path, entry)
        if name in manifest.checksums and _sha256(path) != manifest.checksums[name]:
            raise MoozyError(
                f"{path} is not the file that was saved with this case: it is from another "
                f"analysis, or has been edited or damaged. {RESTORE}"
            )


def of_another_slide(path: Path, entry: SlideEntry) -> MoozyError:
    """Make the error for a slide's file that is not of the slide that the manifest lists."""
    return MoozyError(f"{path} is of another slide than the case's {entry.name}. {RESTORE}")


def _sha256(path: Path) -> str:
    try:
        with once_released(lambda: path.open("rb")) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        message = f"{path} cannot be read ({error.strerror}). Check its disk."
        raise UnreadableError(message) from error
