"""Open an OME-Zarr folder as a slide, also as bioformats2raw lays it out."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore

from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_dimensions
from napari_moozy.records import Pixels
from napari_moozy.slide_files import is_zarr
from napari_moozy.slides.formats import colour, contents, messages
from napari_moozy.slides.formats.alignment import Stored, aligned_levels, unaligned_note
from napari_moozy.slides.formats.channels import Channel, colours_of
from napari_moozy.slides.formats.contents import Box, Contents
from napari_moozy.slides.formats.ome import series_notes
from napari_moozy.slides.formats.ome_zarr import arrays, metadata
from napari_moozy.slides.formats.ome_zarr.metadata import Dataset, Metadata
from napari_moozy.slides.pixel_size import PixelSize, stated_pixel_size

_PROBES_ACROSS, _PROBE_SIDE = 5, 1024


class _Array(NamedTuple):
    """This is one level's array, with the names of its axes and its stated place."""

    values: Any
    axes: list[str]
    dataset: Dataset

    def extent(self, axis: str) -> int:
        return self.values.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def size(self) -> tuple[int, int]:
        return self.extent("x"), self.extent("y")

    @property
    def chunk_size(self) -> tuple[int, int]:
        return self.values.chunks[self.axes.index("x")], self.values.chunks[self.axes.index("y")]

    def samples(self, box: Box, channels: Sequence[int]) -> NDArray[Any]:
        """Read [height, width, channels] of the middle plane at the first time."""
        first = min(channels)
        wanted = {
            "y": slice(box.top, box.bottom),
            "x": slice(box.left, box.right),
            "c": slice(first, max(channels) + 1),
        }
        key = tuple(
            wanted.get(axis, self.extent("z") // 2 if axis == "z" else 0) for axis in self.axes
        )
        kept = [axis for axis in self.axes if axis in wanted]
        values = self.values[key].transpose([kept.index(axis) for axis in "yxc" if axis in kept])
        return np.atleast_3d(values)[..., [channel - first for channel in channels]]


class _Image(NamedTuple):
    facts: Metadata
    levels: list[_Array]  # the finest first


def open_ome_zarr(path: Path) -> Contents:
    """Open the largest image in the folder that is no label."""
    groups = _groups(path)
    # A label is opened only on request, so it does no harm if it cannot be.
    slides = [group for group in groups if not contents.is_named_aside(metadata.name_of(group))]
    return _largest(slides or groups, path)


def named_images(path: Path) -> list[tuple[str, Callable[[], Contents]]]:
    """Give the name of each image in a store, with a function that opens it."""
    return [(metadata.name_of(group), partial(_largest, [group], path)) for group in _groups(path)]


def _largest(groups: Sequence[Any], path: Path) -> Contents:
    images = [_image(group, path) for group in groups]
    facts, levels = max(images, key=lambda image: math.prod(image.levels[0].size))
    base = levels[0]
    require_dimensions(path, *base.size)
    if not arrays.has_chunks(base.values, path):
        raise MoozyError(
            f"{path} holds no pixels: no chunk of its finest level is stored. Copy the whole "
            "folder again, or convert the slide again."
        )
    filled = [level for level in levels if arrays.has_chunks(level.values, path)]

    count, dtype = base.extent("c"), base.values.dtype
    colours = colours_of(facts.channels if len(facts.channels) == count else [Channel()] * count)
    channels = colours.order if colours else list(range(min(count, 3)))
    white: float = 255
    if dtype != np.uint8 or (colours and colours.is_guess):
        probe = _probe(filled[-1], channels, path)
        white = white if dtype == np.uint8 else colour.white_level(probe[..., :3])
        if colours and not colours.fit(probe, white):
            colours, channels = None, [0, 1, 2]
    stored = [_stored(level, base, channels, white, bool(colours), path) for level in filled]
    aligned, _ = aligned_levels(stored[0], stored[1:])

    notes = (*messages.other_images_note(len(images) - 1), *colour.depth_note(white, dtype))
    notes += colours.notes if colours else ()
    notes += series_notes(base.extent("z"), base.extent("t"))
    notes += tuple(
        f"The file holds {base.extent(axis)} images along its axis {axis}. Only the first is used."
        for axis in facts.axes
        if axis not in list("tczyx") and base.extent(axis) > 1
    )
    notes += unaligned_note(len(levels) - len(aligned))
    not_colour = None if colours else colour.channels_text(count)
    return Contents(aligned, _pixel_size(facts, base.dataset), "zarr", notes, not_colour)


def _groups(path: Path) -> list[Any]:
    """List the groups of a store that hold an image."""
    root = zarr.open(LocalStore(path.absolute(), read_only=True), mode="r")
    groups: list[Any] = []
    if isinstance(root, zarr.Group):
        children = (child.name for child in sorted(path.iterdir()) if is_zarr(child))
        groups = [root] if metadata.has_image(root) else [root.get(name) for name in children]
    groups = [group for group in groups if group is not None and metadata.has_image(group)]
    if not groups:
        raise MoozyError(f"{path} is a Zarr folder with no OME-Zarr image. Give the image's own.")
    return groups


def _image(group: Any, path: Path) -> _Image:
    opened = [arrays.open_array(group, name, path) for name in metadata.dataset_paths(group)]
    facts = metadata.read_metadata(group, opened[0], path)
    pairs = zip(opened, facts.datasets, strict=True)
    levels = [_Array(values, facts.axes, dataset) for values, dataset in pairs]
    # Padding can make a coarser level the larger, so sizes count only if the scales do not rise.
    sides = [dataset.scale[0] for dataset in facts.datasets if dataset.scale]
    if len(sides) < len(levels) or sides != sorted(set(sides)):
        levels.sort(key=lambda level: -math.prod(level.size))
    return _Image(facts, levels)


def _probe(level: _Array, channels: Sequence[int], path: Path) -> NDArray[Any]:
    """Give [pixels, channels] from chunks all over a level."""
    width, height = level.chunk_size
    xs, ys = (np.linspace(0, side - 1, _PROBES_ACROSS, dtype=int).tolist() for side in level.size)
    first = Box(0, 0, min(width, _PROBE_SIDE), min(height, _PROBE_SIDE))
    boxes = {first.moved(x - x % first.right, y - y % first.bottom) for y in ys for x in xs}
    parts = [np.empty((0, len(channels)), level.values.dtype)]
    for box in sorted(boxes):
        try:
            parts.append(level.samples(box, channels)[::3, ::3].reshape(-1, len(channels)))
        except Exception as error:  # A damaged chunk is reported when the slide is read.
            messages.raise_unless_damage(path, error)
    return np.concatenate(parts)


def _stored(
    level: _Array, base: _Array, channels: Sequence[int], white: float, is_rgb: bool, path: Path
) -> Stored:
    on_white = level
    if is_rgb:  # Chunks that were never written are glass, whatever the file would fill in.
        fill = level.values.dtype.type(white).item()
        on_white = level._replace(values=arrays.with_metadata(level.values, fill_value=fill))
    coding = colour.Coding(white=white, alpha="straight" if len(channels) == 4 else None)
    folder = path.absolute()

    def read(box: Box) -> Pixels | None:
        if not folder.is_dir():
            raise messages.gone(path)
        try:
            samples = on_white.samples(box, channels[:3])
            if coding.alpha:
                samples = np.dstack([samples, level.samples(box, channels[3:])])
            return coding.rgb(samples)
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise messages.gone(path) from error
            messages.raise_unless_damage(path, error)
            return None

    width, height = level.chunk_size
    around = partial(contents.read_around_damage, read, tile_width=width, tile_height=height)
    if not (level.dataset.scale and base.dataset.scale):
        return Stored(level.size, around)
    x, y = np.subtract(level.dataset.corner, base.dataset.corner) / base.dataset.scale
    return Stored(level.size, around, level.dataset.scale[0] / base.dataset.scale[0], (x, y))


def _pixel_size(facts: Metadata, base: Dataset) -> PixelSize:
    pairs = zip(base.scale or (None, None), facts.microns_per_unit, strict=True)
    x, y = (scale and unit and scale * unit for scale, unit in pairs)
    return stated_pixel_size(x, y, None)
