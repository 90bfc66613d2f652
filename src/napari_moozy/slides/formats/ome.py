"""What OME-TIFF and OME-Zarr share."""

_UM_PER_UNIT = {
    **dict.fromkeys(("µm", "μm", "um", "micrometer", "micrometre", "micron"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    **dict.fromkeys(("in", "inch"), 25_400.0),
    **dict.fromkeys(("Å", "Å", "angstrom"), 1e-4),
}


def microns(length: float | None, unit: str | None) -> float | None:
    """None for a unit that is absent or no length, such as "pixel"."""
    scale = _UM_PER_UNIT.get(unit or "")
    return None if length is None or scale is None else length * scale


def other_images_note(count: int) -> tuple[str, ...]:
    text = f"The file holds {count + 1} images. Only the largest is used."
    return (text,) if count else ()
