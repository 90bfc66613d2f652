"""A sample for self-distillation is several views of one slide."""

from dataclasses import dataclass

from napari_moozy.records import Floats, Mask


@dataclass(frozen=True, eq=False)
class Crop:
    """A crop is some of a slide's patches, of which a few may be hidden from the student."""

    features: Floats  # [patches, width]
    positions: Floats  # [patches, 2], (x, y) in patch sides
    masked: Mask  # [patches]
    noise_key: int  # with the update's seed, it decides the crop's dropout


@dataclass(frozen=True, eq=False)
class Views:
    """The student sees all of these crops, and the teacher only the global ones."""

    global_crops: list[Crop]
    local_crops: list[Crop]
