"""These are the errors that reach a user as a message, with no traceback."""

import logging
import traceback
from collections.abc import Sequence
from pathlib import Path


class MoozyError(Exception):
    """This is a problem that the user can fix. Its message names the file and the fix.

    ``settings`` names the settings that the fix speaks of, such as ``"mpp"``. The command line
    turns them into its flags, and the viewer can point at its own controls. ``hint`` says what
    to type, so the command line and a traceback show it, and a panel does not.
    """

    def __init__(self, *message: object, settings: Sequence[str] = (), hint: str = "") -> None:
        super().__init__(*message)
        self.settings, self.hint = tuple(settings), hint
        if hint:
            self.add_note(hint)

    @property
    def with_hint(self) -> str:
        """This is the message for someone at a terminal."""
        return f"{self} {self.hint}" if self.hint else str(self)


class Remark(str):
    """This is a warning with a ``hint`` of what to type, which only a terminal shows."""

    hint = ""

    @classmethod
    def of(cls, text: str, hint: str) -> "Remark":
        """Join a warning and its hint."""
        remark = cls(text)
        remark.hint = hint
        return remark


def at_a_terminal(warning: str) -> str:
    """Give a warning with any hint that it has."""
    return f"{warning} {warning.hint}".strip() if isinstance(warning, Remark) else warning


class UnexpectedError(MoozyError):
    """This stands for any other exception, with its traceback as text that can cross processes."""

    details = ""

    @classmethod
    def of(cls, error: BaseException) -> "UnexpectedError":
        """Describe an exception that was just caught."""
        unexpected = cls(f"Unexpected {type(error).__name__}: {error}")
        unexpected.details = "".join(traceback.format_exception(error))
        return unexpected

    def log(self) -> None:
        """Log the traceback, which a bug report needs."""
        logging.getLogger("napari_moozy").error(self.details)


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
