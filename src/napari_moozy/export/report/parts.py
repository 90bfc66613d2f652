"""These are the parts of a report, which HTML and PDF both lay out."""

import io
from dataclasses import dataclass, field

from matplotlib.figure import Figure
from PIL import Image

from napari_moozy.export.pictures import png_bytes


@dataclass(frozen=True)
class Picture:
    """A picture is a JPEG, with the text that stands in for it."""

    jpeg: bytes
    alternative: str


@dataclass(frozen=True)
class Card:
    """A card shows one place of a slide, with what its readers said of it."""

    picture: Picture | None
    title: str
    lines: list[str]
    note: str


@dataclass(frozen=True)
class Section:
    """A section holds plain text and pictures, which appear in the order of these fields."""

    heading: str
    paragraphs: tuple[str, ...] = ()
    statements: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)  # who, and what
    table: tuple[tuple[str, ...], ...] = ()  # The first row is the header.
    pictures: tuple[Picture, ...] = ()
    cards: tuple[Card, ...] = ()


@dataclass(frozen=True)
class Report:
    """A report is a list of sections under a title and a banner, in no particular format."""

    title: str
    banner: str
    footer: str
    sections: list[Section]


def drawn(figure: Figure, alternative: str) -> Picture:
    """Turn a figure into a report's picture."""
    return picture_of(Image.open(io.BytesIO(png_bytes(figure))).convert("RGB"), alternative)


def picture_of(image: Image.Image, alternative: str) -> Picture:
    """Turn an image into a report's picture."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88, subsampling=0)
    return Picture(buffer.getvalue(), alternative)
