"""Open a DICOM series as a slide: its largest scan, first optical path and middle focal plane."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari_moozy.errors import MoozyError
from napari_moozy.slide_files import DicomHeader, dicom_header, files_of, unreadable_dicom_in
from napari_moozy.slides.formats.alignment import Stored, aligned_levels, unaligned_note
from napari_moozy.slides.formats.colour import channels_text
from napari_moozy.slides.formats.contents import Contents, Level, whole_downsample
from napari_moozy.slides.formats.dicom.frame_file import FrameFile, UnreadableCodingError
from napari_moozy.slides.formats.dicom.images import Image, images_of
from napari_moozy.slides.formats.dicom.level import PlaneReader
from napari_moozy.slides.formats.messages import one_plane_note, other_images_note
from napari_moozy.slides.pixel_size import stated_pixel_size

_SAME_HEIGHT_UM = 0.05


def open_dicom(path: Path) -> Contents:
    """Open the DICOM series that a file belongs to, or the only one in a folder."""
    headers = {file: _slide_header(file) for file in files_of(path)}
    notes = _require_finest_level(headers)
    # Labels and photographs of the slide are not opened here, so odd ones do no harm.
    images = images_of(FrameFile(file) for file, header in headers.items() if header.is_scan)
    if not images:
        raise MoozyError(
            f"{path} holds only a label or a preview. Copy the scan's other files beside it."
        )
    base = _base_of(images)
    optical_path = base.paths[0]
    plane = PlaneReader(base, optical_path)
    levels, level_notes = _levels(base, plane, [image for image in images if image is not base])

    notes += (*plane.notes, *one_plane_note(plane.focal_planes, plane.focal_planes // 2))
    if base.is_colour and len(base.paths) > 1:
        notes += (f"The file holds {len(base.paths)} optical paths. Only the first is used.",)
    optics = _optics(plane.tags, optical_path)
    mpp_x, mpp_y = base.mpp_xy or (None, None)
    pixel_size = stated_pixel_size(mpp_x, mpp_y, optics.get("ObjectiveLensPower"))
    not_colour = None if base.is_colour else channels_text(len(base.paths))
    notes = tuple(dict.fromkeys(notes + level_notes))
    return Contents(levels, pixel_size, "wsidicom", notes, not_colour, optics.get("ICCProfile"))


def _slide_header(file: Path) -> DicomHeader:
    header = dicom_header(file)
    if header is None:
        raise MoozyError(f"{file} is damaged or incomplete. Copy it again from its source.")
    if header.series is None:
        raise MoozyError(
            f"{file} is DICOM, but no whole-slide image: it is {header.kind}. Give a slide's file."
        )
    return header


def _require_finest_level(headers: dict[Path, DicomHeader]) -> tuple[str, ...]:
    """Refuse a series whose finest level may be a damaged file, or give a note of that file.

    Without that file, a coarser level would pass for the finest.
    """
    first = next(iter(headers))
    unreadable = next(unreadable_dicom_in(first.parent), None)
    if unreadable and not any(header.is_original for header in headers.values()):
        raise MoozyError(
            f"{unreadable} is damaged or incomplete, and may be the finest level of {first.name}. "
            "Copy it again from its source, or move it away."
        )
    return ("A DICOM file beside it is damaged, and was passed over.",) if unreadable else ()


def _base_of(images: Sequence[Image]) -> Image:
    """Choose the largest image, in colour if any is, that is no reduction of another.

    Padding can make a reduction as large as the finest level, or larger.
    """

    def mpp(image: Image) -> float:
        return image.mpp_xy[0] if image.mpp_xy else math.inf

    images = [image for image in images if image.is_colour] or images
    finest = min(map(mpp, images))
    scans = [image for image in images if not image.is_resampled or mpp(image) == finest]
    return max(scans, key=lambda image: (math.prod(image.size), -mpp(image)))


def _levels(
    base: Image, plane: PlaneReader, others: Sequence[Image]
) -> tuple[list[Level], tuple[str, ...]]:
    """Find the reductions of the base image among the others, and give notes on the rest."""
    has_rival = not all(image.is_resampled for image in others)
    candidates: dict[Image, Stored] = {}
    notes: tuple[str, ...] = ()
    unused = []
    for image in others:
        if not _may_reduce(image, base, others):
            unused.append(image)
            continue
        try:
            reader = PlaneReader(image, base.paths[0] if len(base.paths) > 1 else image.paths[0])
        except UnreadableCodingError:
            notes += (f"A coarser level ({image.files[0].syntax.name}) cannot be decoded.",)
            continue
        has_other_planes = plane.focal_planes not in (1, reader.focal_planes)
        if has_other_planes and abs(reader.z - plane.z) > _SAME_HEIGHT_UM:
            notes += ("Its coarser levels may show another focal plane than the finest.",)
        downsample = image.mpp_xy[0] / base.mpp_xy[0] if image.mpp_xy and base.mpp_xy else None
        is_doubtful = has_rival and not image.pyramid_ids & base.pyramid_ids
        corner = image.corner_in(base)
        candidates[image] = Stored(image.size, reader.read, downsample, corner, is_doubtful)
    levels, left_out = aligned_levels(Stored(base.size, plane.read), list(candidates.values()))
    unused += [list(candidates)[index] for index in left_out]
    scans = [image for image in unused if not _reduces_any(image, unused)]
    strays = sum(image.is_resampled and image in candidates for image in scans)
    # A coarser level of another optical path is no image of its own.
    rivals = sum(not image.is_resampled or _is_other_pyramid(image, base) for image in scans)
    return levels, (*notes, *other_images_note(rivals), *unaligned_note(strays))


def _may_reduce(image: Image, base: Image, others: Sequence[Image]) -> bool:
    """Tell whether an image could be a level of the base, by what their headers say."""
    if image.is_colour != base.is_colour or _is_other_pyramid(image, base):
        return False
    if len(base.paths) > 1 and base.paths[0] not in image.paths:
        return False
    # Some scanners call every level original, so only one as fine as the base is surely a rival.
    rivals = [other for other in others if not other.is_resampled and other.mpp_xy == base.mpp_xy]
    is_anothers = _reduces_any(image, rivals) and not _reduces_any(image, [base])
    return not is_anothers or bool(image.pyramid_ids & base.pyramid_ids)


def _is_other_pyramid(image: Image, base: Image) -> bool:
    return bool(image.pyramid_ids and base.pyramid_ids and not image.pyramid_ids & base.pyramid_ids)


def _reduces_any(image: Image, others: Sequence[Image]) -> bool:
    """Tell whether an image's size is a whole fraction of another's."""
    return any((whole_downsample(other.size, image.size) or 1) > 1 for other in others)


def _optics(tags: Any, optical_path: str) -> Any:
    """Give the tags that describe an optical path, or none."""
    items = tags.get("OpticalPathSequence") or [{}]
    named = (item for item in items if item.get("OpticalPathIdentifier") == optical_path)
    return next(named, items[0])
