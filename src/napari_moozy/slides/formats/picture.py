"""Read plain PNG and JPEG pictures. They have no tiles, so they are decoded once, on opening."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import JpegImagePlugin, PngImagePlugin
from PIL.ImageFile import ImageFile

from napari_moozy.limits import require_decodable, require_dimensions
from napari_moozy.records import Pixels
from napari_moozy.slides.formats.colour import GREY, Coding, white_level
from napari_moozy.slides.formats.contents import Box, Contents, Level, Window, is_section_sized
from napari_moozy.slides.pixel_size import stated_pixel_size

_UM_PER_INCH = 25_400


def is_slide(path: Path) -> bool:
    """Tell from its header whether a picture is in colour, and large enough to be a section."""
    with _undecoded(path) as image:
        return image.mode in ("RGB", "RGBA", "CMYK") and is_section_sized(*image.size)


def open_picture(path: Path) -> Contents:
    """Decode a PNG or JPEG into a slide of one level."""
    with _undecoded(path) as image:
        require_dimensions(path, *image.size)
        require_decodable(path, 3 * image.width * image.height)
        pixels = _rgb(image, path)
    whole = Box(0, 0, *image.size)
    level = Level(*image.size, 1.0, lambda box: Window(pixels[box.within(whole)].copy()))
    mpp_x, mpp_y = (_UM_PER_INCH / dpi if dpi else None for dpi in image.info.get("dpi", (0, 0)))
    pixel_size = stated_pixel_size(mpp_x, mpp_y, None)
    not_colour = GREY if image.mode in ("1", "L", "LA", "I", "I;16") else None
    return Contents([level], pixel_size, "pillow", (), not_colour, image.info.get("icc_profile"))


def _undecoded(path: Path) -> ImageFile:
    """Read the header. ``Image.open`` has a lower limit on size than ours, for the process."""
    try:
        return PngImagePlugin.PngImageFile(path)
    except SyntaxError:
        return JpegImagePlugin.JpegImageFile(path)


def _rgb(image: ImageFile, path: Path) -> Pixels:
    if image.mode.startswith("I"):
        grey = np.asarray(image)[..., None]
        return Coding(white=white_level(grey)).rgb(grey)
    if image.has_transparency_data:
        return Coding(alpha="straight").rgb(np.asarray(image.convert("RGBA")))
    if image.tile[0].args == "RGB;16B":  # Pillow keeps the high bytes, so 12 bits would be dark.
        deep = imagecodecs.png_decode(path.read_bytes())
        return Coding(white=white_level(deep)).rgb(deep)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
