"""Give a viewer the levels that it needs: none far apart, a small last one, and ICC colour."""

import io
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

from napari_moozy.records import Pixels, Progress, no_progress
from napari_moozy.slides.formats.contents import Box
from napari_moozy.slides.pyramid import Pyramid

_ROUNDING = 1.1
_LAST_SIDE = 1024


class Step(NamedTuple):
    """A step is a stored level, averaged over squares of ``factor`` pixels."""

    level: int
    factor: int


class DisplayPyramid:
    """This adds steps to a pyramid, so that none is over ``largest_step`` times the next.

    napari reads its last level whole, and of any other up to one step more than the canvas.
    """

    def __init__(self, pyramid: Pyramid, largest_step: int, icc: bool = False) -> None:
        self.pyramid = pyramid
        self._to_srgb = icc_transform(pyramid) if icc else None
        downsamples = [level.downsample for level in pyramid.contents.levels]
        gaps = [coarser / finer for finer, coarser in pairwise(downsamples)]
        self.steps: list[Step] = []
        for level, gap in enumerate([*gaps, pyramid.overview_factor]):
            self.steps.append(Step(level, 1))
            while gap / self.steps[-1].factor > largest_step * _ROUNDING:
                self.steps.append(Step(level, self.steps[-1].factor * largest_step))
        if pyramid.overview_factor > 1:
            self.steps.append(Step(len(gaps), pyramid.overview_factor))
        while max(self.box(self.steps[-1]).shape) > _LAST_SIDE * largest_step // 2:
            self.steps.append(Step(len(gaps), largest_step * self.steps[-1].factor))

    def box(self, step: Step) -> Box:
        """Give a step's whole extent, in its own pixels."""
        return self.pyramid.reduced_box(*step)

    def downsample(self, step: Step) -> float:
        """Give the side of a step's pixel, in level-0 pixels."""
        return self.pyramid.contents.levels[step.level].downsample * step.factor

    def read(self, step: Step, box: Box, progress: Progress = no_progress) -> Pixels:
        """Read a box of a step's own pixels as [height, width, 3], in sRGB if asked for."""
        if step.factor == 1 and not self.pyramid.is_held(*step):
            pixels = self.pyramid.read(step.level, box).pixels
        else:
            pixels = self.pyramid.reduced(*step, box, progress)
        if self._to_srgb is None:
            return pixels
        return np.asarray(self._to_srgb.apply(Image.fromarray(pixels)))

    @cached_property
    def overview(self) -> Image.Image:
        """This is the whole of the coarsest step, as a picture."""
        return Image.fromarray(self.read(self.steps[-1], self.box(self.steps[-1])))


def icc_transform(pyramid: Pyramid) -> ImageCms.ImageCmsTransform | None:
    """Give the transform from the scanner's colours to sRGB, or None without a usable profile."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(pyramid.contents.icc_profile or b""))
        return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except (OSError, TypeError, ImageCms.PyCMSError):
        return None
