"""Undo and redo the reader's changes to the open case's review."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from napari_moozy.store.reviews.review import Review
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.events import Evented, Status

Edit = Callable[[Review], Review]


@dataclass(frozen=True)
class Step:
    """A step holds edits and not copies of the review, so that it leaves later changes alone."""

    words: str
    forward: Edit
    back: Edit
    typed_in: Hashable = None  # Steps in a row that are typed in one field count as one.


@dataclass(eq=False)
class History(Evented):
    """This part remembers the steps of one reader on one case."""

    case: OpenCase
    status: Status
    edit: Callable[[Edit, bool], None]  # It changes the review, by typing or not, and stores it.
    done: tuple[Step, ...] = ()
    undone: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        self.case.started.connect(self._clear)
        self.case.events.reader.connect(self._clear)

    def take(self, step: Step) -> None:
        """Make a change that can be undone."""
        earlier, is_typed = self.done, step.typed_in is not None
        if is_typed and earlier and earlier[-1].typed_in == step.typed_in:
            earlier, step = earlier[:-1], replace(step, back=earlier[-1].back)
        self.done, self.undone = (*earlier, step), ()
        self.edit(step.forward, is_typed)

    def undo(self) -> None:
        """Take the latest step back, and say which it was: it may be out of sight."""
        self.status.say(f"Undone: {self.done[-1].words}." if self.done else "Nothing to undo.")
        if self.done:
            self.done, self.undone = self.done[:-1], (*self.undone, self.done[-1])
            self.edit(self.undone[-1].back, False)

    def redo(self) -> None:
        """Take again the step that was undone last."""
        self.status.say(f"Redone: {self.undone[-1].words}." if self.undone else "Nothing to redo.")
        if self.undone:
            self.undone, self.done = self.undone[:-1], (*self.done, self.undone[-1])
            self.edit(self.done[-1].forward, False)

    def _clear(self) -> None:
        self.done = self.undone = ()
