"""Refuse inputs that are too large, before anything of that size is made."""

import os
from pathlib import Path

from napari_moozy.errors import MoozyError

MAX_SIDE = 1_000_000  # a 75 mm slide at 80x has 600,000
MAX_UNREDUCED_PIXELS = 20_000_000_000  # of the coarsest level, which an overview reads whole
MAX_DECODED_BYTES = 2**30  # of one tile, strip, chunk or plain picture
MAX_PATCHES = 1_000_000
MAX_FEATURE_WIDTH = 16_384
MAX_SLIDES = 500


def require_dimensions(path: Path, width: int, height: int) -> None:
    """Refuse a slide whose sides, in level-0 pixels, are more than a scanner makes."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise MoozyError(
            f"{path} claims {width:,} × {height:,} pixels, and a side must be from 1 to "
            f"{MAX_SIDE:,}. If it is not damaged, export a part of it."
        )


def require_decodable(path: Path, piece_bytes: int) -> None:
    """Refuse a slide whose tiles or strips are too large to decode one at a time."""
    if piece_bytes > MAX_DECODED_BYTES:
        raise MoozyError(
            f"{path} is stored in pieces of {piece_bytes / 2**30:,.1f} GiB, over the limit of "
            f"{MAX_DECODED_BYTES / 2**30:g} GiB. Save it as a tiled, pyramidal TIFF."
        )


def require_patch_count(path: Path, patches: int) -> None:
    """Refuse a slide or a feature file with too many patches."""
    if patches > MAX_PATCHES:
        raise MoozyError(
            f"{path} has {patches:,} patches, over the limit of {MAX_PATCHES:,}. Check its pixel "
            "size, or use a lower magnification."
        )


def require_slide_count(slides: int) -> None:
    """Refuse a case with more slides than one patient has."""
    if slides > MAX_SLIDES:
        raise MoozyError(
            f"A case of {slides:,} slides is over the limit of {MAX_SLIDES}. Give only one "
            "patient's slides."
        )


def usable_cores() -> int:
    """Count the cores that this process may use, which under Slurm are fewer than its node has."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    given = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"))
    return min([allowed or 1, *(int(count) for count in given if count.isdigit() and int(count))])
