"""These are the notes and errors that several readers give."""

from pathlib import Path

from napari_moozy.errors import MoozyError


def other_images_note(count: int) -> tuple[str, ...]:
    """Give a note if the file holds ``count`` images besides the one that is used."""
    return (f"The file holds {count + 1} images. Only the largest is used.",) if count else ()


def one_plane_note(planes: int, chosen: int) -> tuple[str, ...]:
    """Give a note if there are several focal planes. ``chosen`` counts from zero."""
    text = f"The file holds {planes} focal planes. Only plane {chosen + 1} is used."
    return (text,) if planes > 1 else ()


def incomplete(path: Path) -> MoozyError:
    """Make the error for a file that was not copied to its end."""
    return MoozyError(f"{path} is incomplete: it ends early. Copy it again from its source.")


def gone(path: Path) -> MoozyError:
    """Make the error for an open slide whose file can no longer be read."""
    problem = "was moved, changed or disconnected while it was open"
    return MoozyError(f"{path} {problem}. Open it again.")


def raise_unless_damage(path: Path, error: Exception) -> None:
    """Raise for an error that is no sign of damage, such as a lack of memory or of a library.

    Parsers and codecs raise anything for a damaged file, so a reader catches all, and calls this.
    """
    if isinstance(error, MoozyError):
        raise error
    if isinstance(error, MemoryError):
        raise MoozyError(f"There is not enough memory to read {path}. Close other programs.")
    if isinstance(error, ImportError):
        raise MoozyError(f"{path} needs a library that does not load ({error}). Reinstall it.")
