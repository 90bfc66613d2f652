"""A real slide is downloaded when the user asks for it."""

from pathlib import Path

import pooch

from napari_moozy.errors import MoozyError
from napari_moozy.store.files.atomic import DISK_FULL, writing_to
from napari_moozy.store.files.user_folders import MOVE_THE_CACHE, cache_folder
from napari_moozy.store.files.writable import require_writable

SKIN_URL = "https://openslide.cs.cmu.edu/download/openslide-testdata/Aperio/CMU-1-Small-Region.svs"
SKIN_SHA256 = "ed92d5a9f2e86df67640d6f92ce3e231419ce127131697fbbce42ad5e002c8a7"
SKIN_FILE = "CMU-1-Small-Region.svs"


def skin_slide() -> Path:
    """Give the path of OpenSlide's CC0 skin slide, which is downloaded only the first time."""
    folder = cache_folder() / "samples"
    require_writable(folder, MOVE_THE_CACHE)
    try:
        return Path(pooch.retrieve(SKIN_URL, f"sha256:{SKIN_SHA256}", SKIN_FILE, folder))
    except OSError as error:
        if error.errno in DISK_FULL:
            with writing_to(folder, MOVE_THE_CACHE):
                raise
        raise MoozyError(
            f"{SKIN_URL} could not be downloaded. Check the network, or open the synthetic "
            "sample, which needs none."
        ) from error
    except ValueError as error:
        raise MoozyError(
            f"What came from {SKIN_URL} is not the expected slide, so it was discarded. Try "
            "again later, or from another network."
        ) from error
