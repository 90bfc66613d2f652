"""A synthetic case ships with the package."""

from importlib.resources import files
from pathlib import Path

SAMPLE_CASE_ID = "Synthetic case"


def sample_slides() -> list[Path]:
    """List the files of the bundled case's slides."""
    folder = Path(str(files("napari_moozy_assets") / "sample_data"))
    return sorted(folder.glob("synthetic-*.tif"))
