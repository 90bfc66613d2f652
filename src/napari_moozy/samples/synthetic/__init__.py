"""Draw seeded, synthetic H&E slides of any size, with a planted lesion whose mask is known."""

from .slide import SyntheticSlide
from .tiff import write_slide

__all__ = ["SyntheticSlide", "write_slide"]
