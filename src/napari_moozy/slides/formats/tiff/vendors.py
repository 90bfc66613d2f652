"""Find what each maker writes about pixel size. Nothing else of their text is kept."""

import re
from typing import Any
from xml.etree import ElementTree

from napari_moozy.slides.formats.tiff.pages import NDPI_LENS, description
from napari_moozy.slides.pixel_size import Statement, positive

_UM_PER_RESOLUTION_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1000.0, 5: 1.0}
_SPACING = 'Attribute[@Name="DICOM_PIXEL_SPACING"]'


def statements(tiff: Any, page: Any) -> list[Statement]:
    """List the maker's own statement of the pixel size, and then that of the plain TIFF tags."""
    return [*_makers(tiff, page), _from_tags(page)]


def philips_factors(tiff: Any) -> list[int]:
    """Give each level's downsample, from the pixel spacings in a Philips file's XML."""
    path = f'.//DataObject[@ObjectType="PixelDataRepresentation"]/{_SPACING}'
    spacings = [_philips_spacing(level)[0] for level in _philips_xml(tiff).iterfind(path)]
    return [round(spacing / spacings[0]) for spacing in spacings]


def _makers(tiff: Any, page: Any) -> list[Statement]:
    text = description(page)
    if tiff.is_philips:
        spacing = _philips_xml(tiff).find(f'.//DataObject[@ObjectType="DPScannedImage"]/{_SPACING}')
        return [] if spacing is None else [Statement(*_philips_spacing(spacing)[::-1])]
    if tiff.is_bif:
        xmp = "".join(str(early.aspage().tags.valueof(700, "")) for early in tiff.pages[:4])
        return [_found(xmp, r'ScanRes="([^"]*)', r'Magnification="([^"]*)')]
    if tiff.is_qpi:
        return [_found(text, "<PixelSizeMicrons>([^<]*)", "<Magnification>([^<]*)")]
    if tiff.is_imagej and re.search(r"^unit=(micron|um|µm|\\u00B5m)", text, re.MULTILINE):
        return [_from_tags(page, um_per_unit=1.0)]
    return [_found(text, r"\|\s*MPP\s*=([^|;\n]*)", r"\|\s*AppMag\s*=([^|;\n]*)")]


def _found(text: str, mpp_pattern: str, objective_pattern: str) -> Statement:
    """Take the last match of each pattern, as OpenSlide does."""
    mpp, objective = (
        positive([None, *re.findall(pattern, text, re.IGNORECASE)][-1])
        for pattern in (mpp_pattern, objective_pattern)
    )
    return Statement(mpp, mpp, objective)


def _from_tags(page: Any, um_per_unit: float | None = None) -> Statement:
    um_per_unit = um_per_unit or _UM_PER_RESOLUTION_UNIT.get(page.tags.valueof(296, 2))

    def mpp(code: int) -> float | None:
        value = page.tags.valueof(code)
        pixels, units = value[:2] if isinstance(value, tuple) else (value, 1)
        return um_per_unit * units / pixels if um_per_unit and pixels else None

    return Statement(mpp(282), mpp(283), positive(page.tags.valueof(NDPI_LENS)))


def _philips_xml(tiff: Any) -> ElementTree.Element:
    return ElementTree.fromstring(description(tiff.pages.first))


def _philips_spacing(attribute: ElementTree.Element) -> list[float]:
    """Give the microns between rows, and between columns."""
    words = (attribute.text or "").replace('"', " ").replace(",", ".").split()
    return [1000 * float(word) for word in words[:2]]
