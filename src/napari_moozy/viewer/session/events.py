"""What all parts of a session share: their events, their jobs' keys, and what the user is told."""

import math
import re
import time
from dataclasses import dataclass
from pathlib import PurePath
from typing import ClassVar, NamedTuple

from psygnal import SignalGroupDescriptor

from napari_moozy.progress import TimeLeft
from napari_moozy.records import Progress

RUN, OPENING, SAVING, EXPORT = "run", "open", "save", "export"  # A run has a bar, and Cancel.
BUSY = "Wait for the run, or cancel it."
_MESSAGE_EVERY_S = 1.0  # Each one redraws the window, which a job has to wait for.


def without_model(text: str, *models: str) -> str:
    """Take these models' names and paths out of a message, for a reader who must not know them."""
    names = {name for model in models for name in (model, PurePath(model).name) if name}
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?i)(?<![\w.-])({any_name})(?![\w-])", "(hidden)", text) if names else text


class Evented:
    """In a dataclass of this kind, a field that changes emits ``events.<field>(new, old)``."""

    events: ClassVar[SignalGroupDescriptor] = SignalGroupDescriptor()


class Message(NamedTuple):
    """This is a line or two for the user."""

    text: str = ""
    is_error: bool = False


@dataclass(eq=False)
class Status(Evented):
    """This holds the latest message, and how far the run has come."""

    message: Message = Message()  # noqa: RUF009
    progress: tuple[str, int, int] = ("", 0, 0)  # in words, then done and total

    def say(self, text: str) -> None:
        """Show a message in place of the last. An empty one clears it."""
        self.message = Message(text)

    def fail(self, text: str) -> None:
        """Show a message as an error."""
        self.message = Message(text, is_error=True)

    def drop_error(self) -> None:
        """Clear the message if it is an error, because the user is trying again."""
        if self.message.is_error:
            self.say("")

    def progress_messages(self) -> Progress:
        """Give a callback that shows the progress of a short job as the message."""
        watch, shown_at = TimeLeft(), -math.inf

        def report(what: str, done: int, total: int) -> None:
            nonlocal shown_at
            if time.monotonic() - shown_at >= _MESSAGE_EVERY_S:
                shown_at = time.monotonic()
                self.say(watch.text(what, done, total))

        return report

    def begin_run(self, clock: TimeLeft | None = None) -> Progress:
        """Clear the message, and give the callback that shows a run's progress and time left."""
        self.message, self.progress = Message(), ("", 0, 0)
        watch = clock or TimeLeft()

        def report(what: str, done: int, total: int) -> None:
            self.progress = watch.text(what, done, total), done, total

        return report
