"""Errors that a user can fix."""

from pathlib import Path


class MoozyError(Exception):
    """Something the user can fix. The message names the file and the fix."""


def require_file(path: Path) -> None:
    """Refuse a path that is not a readable file with something in it."""
    try:
        if path.is_dir():
            raise MoozyError(f"{path} is a folder. Give the files inside it.")
        with path.open("rb") as file:
            if not file.read(1):
                raise MoozyError(f"{path} is empty. Copy it again from its source.")
    except FileNotFoundError:
        raise MoozyError(f"{path} does not exist. Check the name and the folder.") from None
    except OSError as error:
        raise MoozyError(
            f"{path} cannot be read ({error.strerror}). Check the path and its permissions."
        ) from error
