"""Find out whether a window can be opened. This module itself imports no Qt."""

import os
import subprocess
import sys
from importlib.util import find_spec

from napari_moozy.errors import MoozyError

_TRIAL = "from qtpy.QtWidgets import QApplication; QApplication([])"


def window_problem() -> str | None:
    """Say why the viewer cannot start here, if it cannot."""
    if not (find_spec("napari") and find_spec("qtpy")):
        return "The viewer is not installed: install napari-moozy with its [app] extra."
    if not sys.platform.startswith("linux"):
        return None
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return "There is no display."
    # In a process of its own, because Qt aborts when a display or a library is missing.
    if subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True).returncode:
        return (
            "Qt cannot open a window: check DISPLAY, and install the system libraries that "
            "scripts/demo names."
        )
    return None


def require_window() -> None:
    """Refuse to go on where the viewer cannot start."""
    if problem := window_problem():
        raise MoozyError(f"{problem} 'napari-moozy analyze' works without a window.")
