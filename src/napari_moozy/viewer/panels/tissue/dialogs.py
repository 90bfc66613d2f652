"""Ask for a file of outlines, or for a saved classifier."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_moozy.store.classifier import CLASSIFIER_SUFFIX
from napari_moozy.store.outlines.reading import OUTLINE_SUFFIXES


def ask_outlines(parent: QWidget, title: str) -> Path | None:
    """Ask for GeoJSON or XML."""
    return _ask(parent, title, f"Outlines (*{' *'.join(OUTLINE_SUFFIXES)})")


def ask_classifier(parent: QWidget, title: str) -> Path | None:
    """Ask for a tissue classifier."""
    return _ask(parent, title, f"Tissue classifiers (*{CLASSIFIER_SUFFIX})")


def _ask(parent: QWidget, title: str, kind: str) -> Path | None:
    file, _ = QFileDialog.getOpenFileName(parent, title, filter=f"{kind};;All files (*)")
    return Path(file) if file else None
