"""The window and a worker send each other these messages."""

import pickle
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

PROGRESS = "progress"  # the name of the callback that every function may take


class Request(NamedTuple):
    """A request asks for one call of ``"module:function"``, in the window's environment."""

    function: str
    arguments: tuple[object, ...]
    keywords: dict[str, object]
    callbacks: list[str]  # further keywords, whose calls go back to the window
    environment: dict[str, str]  # Preferences are passed on in it.
    folder: Path | None  # the working folder, unless that has been deleted


class Message(NamedTuple):
    """This is a worker's call of a callback, which awaits a reply, or else its outcome."""

    kind: Literal["callback", "result", "error", "stopped"]
    content: Any = None
    holds_gpu: bool = False
    is_spoilt: bool = False  # An error may have left the worker, or its pipe, in a bad state.


class Reply(NamedTuple):
    """A reply gives a callback's value, or tells the worker to stop."""

    value: object = None
    should_stop: bool = False


def send(pipe: IO[bytes], message: Request | Message | Reply) -> None:
    """Write a message. If the other end has gone, whoever reads will find that."""
    whole = pickle.dumps(message)  # What cannot be pickled must leave nothing in the pipe.
    with suppress(OSError):
        pipe.write(whole)
        pipe.flush()
