"""Read outlines from the XML files of Aperio's ImageScope and of ASAP."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, iterparse

import defusedxml
import defusedxml.ElementTree
import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.outlines.shapes import (
    ASAP,
    IMAGESCOPE,
    READING,
    REPORT_EVERY,
    Outline,
    Outlines,
    Ring,
    ring_of,
)

_POLYGON, _RECTANGLE, _ELLIPSE = "Polygon", "Rectangle", "Ellipse"
# ImageScope's higher numbers are arrows, rulers, counters and plots.
_IMAGESCOPE_AREAS = {"0": _POLYGON, "1": _RECTANGLE, "2": _ELLIPSE}
_ASAP_AREAS = {"Polygon": _POLYGON, "Spline": _POLYGON, "Rectangle": _RECTANGLE}
_ELLIPSE_POINTS = 128
_SAVE_AGAIN = "Save the annotations again from ImageScope or ASAP, or export them as GeoJSON."
_GROUPS_COUNT_ALIKE = (
    "The imported outlines are in {} groups, which all count alike. If one marks holes in "
    "another, save it as a file of its own, to exclude."
)


def xml_outlines(contents: bytes, path: Path, progress: Progress) -> Outlines:
    """Read either program's file, which its first element tells apart."""
    try:
        # Entities can be declared only before the first element. Once the safe parser has found
        # none there, the standard one, which is several times faster, has nothing to expand.
        _, root = next(defusedxml.ElementTree.iterparse(io.BytesIO(contents), ("start",)))
        if root.tag == "Annotations":
            return _of_imagescope(_elements(contents, ("Region", "Annotation"), progress))
        if root.tag == "ASAP_Annotations":
            return _of_asap(_elements(contents, ("Annotation",), progress))
    except defusedxml.DefusedXmlException as error:
        raise MoozyError(
            f"{path} declares XML entities, which are not safe to read. {_SAVE_AGAIN}"
        ) from error
    except (LookupError, ParseError, ValueError) as error:
        raise MoozyError(f"{path} cannot be read as XML ({error}). {_SAVE_AGAIN}") from error
    raise MoozyError(
        f"{path} is XML that begins with <{root.tag}>, so it is neither ImageScope's nor ASAP's. "
        "Export the annotations as GeoJSON."
    )


def _elements(contents: bytes, tags: tuple[str, ...], progress: Progress) -> Iterator[Element]:
    """Yield each element with one of these tags as it ends, and then free it."""
    file = io.BytesIO(contents)
    wanted = (element for _, element in iterparse(file) if element.tag in tags)
    for number, element in enumerate(wanted):
        if number % REPORT_EVERY == 0:
            progress(READING, 100 * file.tell() // len(contents), 100)
        yield element
        element.clear()


def _of_imagescope(elements: Iterable[Element]) -> Outlines:
    outlines: list[Outline] = []
    of_layer: list[Outline] = []
    layer = 0
    for element in elements:
        if element.tag == "Annotation":  # A layer ends after its regions.
            name = element.get("Name", "")
            for outline in of_layer:
                own = outline.name
                outlines.append(outline._replace(name=own or name, tissue_class=name or own))
            of_layer, layer = [], layer + 1
            continue
        kind = element.get("Type", "0")
        if not kind.isdigit():  # HALO's files look alike, but for this.
            raise ValueError(f"ImageScope has no shape of the type {kind}")
        polygons = _polygons(_IMAGESCOPE_AREAS.get(kind), element.iter("Vertex"))
        is_negative = element.get("NegativeROA", "0").lower() in ("1", "true")
        of_layer.append(Outline(element.get("Text", ""), polygons, layer, is_negative))
    return Outlines(outlines, IMAGESCOPE)


def _of_asap(elements: Iterable[Element]) -> Outlines:
    outlines, groups = [], set()
    for element in elements:
        points = sorted(element.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
        polygons = _polygons(_ASAP_AREAS.get(element.get("Type", "Polygon")), points)
        group = element.get("PartOfGroup", "None")
        tissue_class = "" if group == "None" else group
        name = tissue_class or element.get("Name", "")
        outlines.append(Outline(name, polygons, tissue_class=tissue_class))
        if polygons:
            groups.add(group)
    notes = (_GROUPS_COUNT_ALIKE.format(len(groups)),) if len(groups) > 1 else ()
    return Outlines(outlines, ASAP, notes)


def _polygons(kind: str | None, points: Iterable[Element]) -> list[list[Ring]]:
    """Give a shape's one polygon, or none for a point, a line or a stray click of the pen."""
    # Both programs write decimal commas where the computer's language has them.
    texts = [[point.get(axis, "").replace(",", ".") for axis in "XY"] for point in points]
    if kind is None or len(texts) < (3 if kind == _POLYGON else 2):
        return []
    xy = ring_of(texts, least=2)
    if kind == _ELLIPSE:  # It is given by the box around it.
        low, high = xy.min(axis=0), xy.max(axis=0)
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
        xy = (low + high) / 2 + (high - low) / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    elif len(xy) == 2:  # These are a rectangle's opposite corners.
        (left, top), (right, bottom) = xy
        xy = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return [[xy]]
