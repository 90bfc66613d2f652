"""Find the patches under a user's marks, and gather them as a classifier's examples."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.annotations import wkt_of
from napari_moozy.records import Ints, SlideResult
from napari_moozy.store.classifier import Examples
from napari_moozy.store.reviews.review import Example
from napari_moozy.tables.wording import listed
from napari_moozy.tissue_classes.names import class_name, require_few_enough
from napari_moozy.tissue_classes.neighbours import TOUCHING, linked

_MOST_PATCHES_A_MARK = 48  # More of one outline teach little, and slow every later mark.


class Placed(NamedTuple):
    """This is a mark, with its shape and the rows of its slide's patches that it stands for."""

    mark: Example
    shape: shapely.Geometry
    slide: SlideResult
    rows: Ints


def new_example(slide: str, tissue_class: str, shape: shapely.Geometry) -> Example:
    """Make a mark whose ID follows from its content, so that a second import adds nothing."""
    name, wkt = class_name(tissue_class), wkt_of(shape)
    return Example(str(uuid.uuid5(uuid.NAMESPACE_OID, slide + name + wkt)), slide, name, wkt)


def place_of(shape: shapely.Geometry) -> str:
    """Say where a shape lies, in level-0 pixels."""
    return "(x {:,.0f}, y {:,.0f})".format(*shape.representative_point().coords[0])


def is_on_tissue(mark: Example, slide: SlideResult) -> bool:
    """Tell whether a mark lies on any patch that has features."""
    return bool(len(rows_under(shapely.from_wkt(mark.level0_wkt), slide)))


def placed_marks(
    marks: Sequence[Example], slides: Sequence[SlideResult], known_classes: Sequence[str] = ()
) -> tuple[list[Placed], list[str]]:
    """Find each mark's patches, with notes on those that are left out.

    A patch that is marked as two classes counts for neither. A mark that another class's marks
    wholly cover is refused. Marks on slides that the case no longer has are passed over.
    """
    by_content = {slide.source.fingerprint: slide for slide in reversed(slides)}
    classes, placed = dict.fromkeys(known_classes), []
    for mark in {mark.id: mark for mark in marks if mark.slide in by_content}.values():
        name, slide = class_name(mark.tissue_class, classes), by_content[mark.slide]
        classes[name], shape = None, shapely.from_wkt(mark.level0_wkt)
        rows = rows_under(shape, slide)
        placed.append(Placed(replace(mark, tissue_class=name), shape, slide, rows))
    require_few_enough(list(classes))
    notes = []
    if off := [_described(each) for each in placed if not len(each.rows)]:
        notes.append(f"Not used, since no analysed patch lies there: {listed(off)}.")
    for slide in by_content.values():
        notes += _settle_contradictions(placed, slide)
    return [each for each in placed if len(each.rows)], notes


def examples_of(placed: Sequence[Placed], earlier: Examples | None) -> Examples | None:
    """Add the marked patches to earlier examples. A new mark overrules those under it."""
    parts = []
    taken: dict[str, set[int]] = {}  # A patch that is marked twice is one example.
    for each, group in zip(placed, _groups(placed), strict=True):
        seen = taken.setdefault(each.mark.slide, set())
        if new := sorted(set(each.rows.tolist()) - seen):
            parts.append(_examples_under(each._replace(rows=np.array(new)), group))
        seen.update(new)
    if earlier is not None:
        is_kept = np.ones(len(earlier.mark), bool)
        for each in placed:
            rows = np.flatnonzero(earlier.slide == each.mark.slide)
            if len(rows):
                marked = KDTree(_positions(each.slide, each.rows))
                is_kept[rows] &= marked.query(earlier.position[rows], p=np.inf)[0] >= 0.5
        parts.insert(0, earlier.only(is_kept))
    return Examples.joined(parts) if parts else None


def rows_under(shape: shapely.Geometry, slide: SlideResult) -> Ints:
    """Give the patches whose centres are in a shape. A smaller shape has the patch it lies on."""
    grid, values = slide.features.grid, slide.features.values
    if shape.is_empty:
        return np.empty(0, np.int64)
    (x, y), side = grid.level0_xy.T, grid.level0_side
    left, top, right, bottom = shape.bounds
    near = np.flatnonzero((x <= right) & (x >= left - side) & (y <= bottom) & (y >= top - side))
    near = near[values[near].any(axis=1)]  # Bare glass has features of zero.
    centres = grid.level0_xy[near] + side / 2
    shapely.prepare(shape)
    if (is_inside := shapely.intersects_xy(shape, *centres.T)).any() or not len(near):
        return near[is_inside]
    distances = np.abs(centres - shape.representative_point().coords[0]).max(axis=1)
    return near[[distances.argmin()] if distances.min() <= side / 2 else []]


def _settle_contradictions(placed: list[Placed], slide: SlideResult) -> list[str]:
    """Take from one slide's marks the patches that have two classes, and say which those were."""
    own = [index for index, each in enumerate(placed) if each.slide is slide]
    rows_of: dict[str, set[int]] = {}
    for index in own:
        rows_of.setdefault(placed[index].mark.tissue_class, set()).update(placed[index].rows)
    notes, contested = [], set()
    for first, second in combinations(rows_of, 2):
        if both := rows_of[first] & rows_of[second]:
            contested |= both
            where = place_of(shapely.Point(slide.features.grid.level0_centres[min(both)]))
            notes.append(
                f"{len(both):,} patch(es) of {slide.name} are marked as both {first} and "
                f"{second}, as at {where}, and are used for neither."
            )
    for index in own if contested else ():
        each = placed[index]
        kept = np.setdiff1d(each.rows, list(contested))
        if len(each.rows) and not len(kept):
            _refuse_if_covered(each, [placed[other] for other in own])
        placed[index] = each._replace(rows=kept)
    return notes


def _refuse_if_covered(each: Placed, others: Sequence[Placed]) -> None:
    """Two small marks may share a patch without touching, but these say two things of one place."""
    for other in others:
        inside = other.shape.buffer(-1) or other.shape  # A hole that was cut shares its edge.
        if other.mark.tissue_class != each.mark.tissue_class and inside.intersects(each.shape):
            raise MoozyError(
                f"A patch cannot have two classes, but {_described(each)} is also marked as "
                f"{other.mark.tissue_class}. Remove one mark, or cut it out of the other."
            )


def _described(placed: Placed) -> str:
    where = f"{place_of(placed.shape)} on {placed.slide.name}" if placed.shape else "no place"
    return f"the {placed.mark.tissue_class} at {where}"


def _positions(slide: SlideResult, rows: Ints) -> np.ndarray:
    grid = slide.features.grid
    return (grid.level0_xy[rows] / grid.level0_side).astype(np.float32)


def _groups(placed: Sequence[Placed]) -> list[str]:
    """Give each mark the ID of the first mark of its class that it touches, by any path."""
    if not placed:
        return []
    shapes = [
        shape
        if len(rows) > 1
        else shapely.box(*slide.features.grid.square(rows[0]).bounds).centroid
        for _, shape, slide, rows in placed
    ]
    reach = [TOUCHING * each.slide.features.grid.level0_side for each in placed]
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", reach).T
    kinds = np.array([each.mark.slide + each.mark.tissue_class for each in placed])
    numbers = linked(pairs[kinds[pairs[:, 0]] == kinds[pairs[:, 1]]], len(placed))
    firsts = np.unique(numbers, return_index=True)[1]
    return [placed[first].mark.id for first in firsts[numbers]]


def _examples_under(placed: Placed, group: str) -> Examples:
    mark, _, slide, rows = placed
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_PATCHES_A_MARK])
    texts = mark.tissue_class, mark.id, group, mark.slide
    tissue_class, identifier, touched, content = (np.full(len(rows), text) for text in texts)
    features = slide.features.values[rows]
    return Examples(features, tissue_class, identifier, touched, content, _positions(slide, rows))
