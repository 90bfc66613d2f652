"""Join the session, which knows no Qt, to Qt's event loop and to the lifetime of its objects."""

from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, Qt, QTimer, Signal

from napari_moozy.viewer.background.threads import Action, Jobs, Post


class _Relay(QObject):
    posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.posted.connect(self._act, Qt.ConnectionType.QueuedConnection)

    def _act(self, action: Action) -> None:
        action()


def main_thread_post() -> Post:
    """Give the function by which any thread has the main one act. Call this on the main thread.

    Other threads must neither make nor delete Qt's objects, as superqt's helpers would have them
    do: Qt's locks and Python's then deadlock now and then.
    """
    # The application's: a thread that emits while its relay is being deleted crashes the program.
    application = QCoreApplication.instance()
    relay = application.findChild(_Relay) or _Relay(application)
    return lambda action: relay.posted.emit(action)


def jobs_of(owner: QObject) -> Jobs:
    """Make jobs that report through Qt's event loop, and that stop when their owner is deleted."""
    jobs = Jobs(main_thread_post())
    owner.destroyed.connect(lambda: jobs.abandon())
    return jobs


def follow(owner: QObject, event: Any, action: Action) -> None:
    """Carry out an action at each of a session's events, until the owner is deleted."""
    slot = event.connect(lambda: action())
    owner.destroyed.connect(lambda: event.disconnect(slot))


def keep_refreshed(owner: QObject, refresh: Action, *events: Any) -> None:
    """Refresh a view now, and after these events. Several in a row cause only one refresh."""
    timer = QTimer(owner, singleShot=True, interval=0, timeout=refresh)
    for event in events:
        follow(owner, event, timer.start)
    refresh()
