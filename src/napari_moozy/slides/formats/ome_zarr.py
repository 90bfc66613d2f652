"""Read OME-Zarr folders of versions 0.1 to 0.5, also as bioformats2raw lays them out."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.storage import LocalStore

from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_decodable, require_dimensions
from napari_moozy.records import Pixels
from napari_moozy.slides.formats import colour, contents, messages
from napari_moozy.slides.formats.contents import Box, Contents, Level
from napari_moozy.slides.formats.ome import microns, series_notes
from napari_moozy.slides.pixel_size import PixelSize, stated_pixel_size

_UNNAMED = re.compile(r"(ch(annel)?|c)?[\s:_\d]*", re.IGNORECASE)
_PROBE_SIDE = 2048


class _Image(NamedTuple):
    name: str
    multiscale: dict[str, Any]
    channel_names: list[str]
    axes: list[str]
    arrays: list[Any]

    def extent(self, axis: str, level: int = 0) -> int:
        return self.arrays[level].shape[self.axes.index(axis)] if axis in self.axes else 1

    def size(self, level: int = 0) -> tuple[int, int]:
        return self.extent("x", level), self.extent("y", level)

    def samples(self, array: Any, box: Box) -> np.ndarray:
        """Read [height, width, up to three channels] of the middle plane at the first time."""
        wanted = {"y": slice(box.top, box.bottom), "x": slice(box.left, box.right), "c": slice(3)}
        key = tuple(
            wanted.get(axis, length // 2 if axis == "z" else 0)
            for axis, length in zip(self.axes, array.shape, strict=True)
        )
        kept = [axis for axis in self.axes if axis in wanted]
        values = array[key].transpose([kept.index(axis) for axis in "yxc" if axis in kept])
        order = colour.rgb_order(self.channel_names)
        return np.atleast_3d(values)[..., order if order and self.extent("c") == 3 else slice(None)]


def open_ome_zarr(path: Path) -> Contents:
    """Open the largest image in the folder that is no label."""
    root = zarr.open_group(LocalStore(path.absolute(), read_only=True), mode="r")
    groups = [root] if "multiscales" in _facts(root) else list(root.group_values())
    images = [_image(group) for group in groups if "multiscales" in _facts(group)]
    if not images:
        raise MoozyError(f"{path} is a Zarr folder with no OME-Zarr image. Give the image's own.")
    images = [image for image in images if not contents.is_named_aside(image.name)] or images
    image = max(images, key=lambda image: math.prod(image.size()))
    require_dimensions(path, *image.size())
    for array in image.arrays:
        require_decodable(path, math.prod(array.chunks) * array.dtype.itemsize)

    dtype = image.arrays[0].dtype
    channels = image.extent("c")
    white = 255 if dtype == np.uint8 else colour.white_level(_middle(image))
    # The format has no mark for RGB, so three channels are that unless they are named otherwise.
    is_unnamed = channels == 3 and all(map(_UNNAMED.fullmatch, image.channel_names))
    is_rgb = is_unnamed or (channels == 3 and colour.rgb_order(image.channel_names) is not None)
    notes = (*messages.other_images_note(len(images) - 1), *colour.depth_note(white, dtype))
    if is_unnamed:
        notes += ("Its three channels have no names, and are taken as red, green and blue.",)
    notes += series_notes(image.extent("z"), image.extent("t"))
    levels = [_level(image, number, white, is_rgb, path) for number in range(len(image.arrays))]
    not_colour = None if is_rgb else colour.channels_text(channels)
    return Contents(levels, _pixel_size(image), "zarr", notes, not_colour)


def _facts(group: Any) -> dict[str, Any]:
    attributes = dict(group.attrs)
    return attributes.get("ome", attributes)


def _image(group: Any) -> _Image:
    facts = _facts(group)
    multiscale = facts["multiscales"][0]
    arrays = [group[dataset["path"]] for dataset in multiscale["datasets"]]
    axes = multiscale.get("axes") or "tczyx"[-arrays[0].ndim :]
    names = [(axis if isinstance(axis, str) else axis["name"]).lower() for axis in axes]
    channels = facts.get("omero", {}).get("channels", [])
    labels = [str(channel.get("label") or "") for channel in channels]
    return _Image(str(multiscale.get("name") or ""), multiscale, labels, names, arrays)


def _middle(image: _Image) -> np.ndarray:
    width, height = image.size(-1)
    left, top = (max(0, (side - _PROBE_SIDE) // 2) for side in (width, height))
    middle = Box(left, top, left + _PROBE_SIDE, top + _PROBE_SIDE)
    return image.samples(image.arrays[-1], middle)


def _level(image: _Image, number: int, white: float, is_rgb: bool, path: Path) -> Level:
    array = image.arrays[number]
    if is_rgb:  # Chunks that were never written are glass, whatever the file would fill in.
        metadata = array.metadata.to_dict() | {"fill_value": array.dtype.type(white).item()}
        array = zarr.Array.from_dict(array.store_path, metadata)
    folder = path.absolute()

    def read(box: Box) -> Pixels | None:
        if not folder.is_dir():
            raise messages.gone(path)
        try:
            return colour.Coding(white=white).rgb(image.samples(array, box))
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise messages.gone(path) from error
            messages.raise_unless_damage(path, error)
            return None

    width, height = (array.chunks[image.axes.index(axis)] for axis in "xy")
    around = partial(contents.read_around_damage, read, tile_width=width, tile_height=height)
    size = image.size(number)
    return Level(*size, contents.downsample_of(image.size(), size), around)


def _pixel_size(image: _Image) -> PixelSize:
    holders = image.multiscale["datasets"][0], image.multiscale
    steps = [step for holder in holders for step in holder.get("coordinateTransformations", [])]
    scales = [step["scale"] for step in steps if "scale" in step]
    axes = image.multiscale.get("axes", [])
    units = [axis.get("unit") if isinstance(axis, dict) else None for axis in axes]
    if not (scales and units):
        return stated_pixel_size(None, None, None)
    x, y = (
        microns(math.prod(scale[axis] for scale in scales), units[axis])
        for axis in map(image.axes.index, "xy")
    )
    return stated_pixel_size(x, y, None)
