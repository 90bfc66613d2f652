"""What a single case and a list both offer: the kinds of slide file, the models and the scales."""

from pathlib import Path

from napari_moozy.options import MAGNIFICATIONS
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.slide_files import BAG_SUFFIXES, FEATURE_SUFFIXES, SLIDE_SUFFIXES

_PATTERNS = " ".join(f"*{suffix}" for suffix in (*SLIDE_SUFFIXES, *FEATURE_SUFFIXES, *BAG_SUFFIXES))
SLIDE_FILTER = f"Slides and feature files ({_PATTERNS} zarr.json .zattrs);;All files (*)"
OWN_SCALE = 0  # stands for no magnification in a combo box
SCALES = [("as the model expects", OWN_SCALE), *((f"at {x}x", x) for x in MAGNIFICATIONS)]
CHECKPOINT_FILE = "A checkpoint file…"


def model_choices(chosen: str) -> list[tuple[str, str]]:
    """List the named models, the chosen one if it is none of them, and the way to pick a file."""
    named = [(model.title, name) for name, model in MODELS.items()]
    own = [] if chosen in MODELS else [(Path(chosen).name, chosen)]
    return [*named, *own, (CHECKPOINT_FILE, CHECKPOINT_FILE)]
