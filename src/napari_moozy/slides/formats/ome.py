"""OME-TIFF and OME-Zarr share these units and notes."""

from napari_moozy.slides.formats.messages import one_plane_note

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
    """Convert a length to microns, or give None if its unit is absent or no length ("pixel")."""
    scale = _UM_PER_UNIT.get(unit or "")
    return None if length is None or scale is None else length * scale


def series_notes(planes: int, times: int) -> tuple[str, ...]:
    """Give the notes that only the middle plane, at the first time, is read."""
    notes = one_plane_note(planes, planes // 2)
    if times > 1:
        notes += (f"The file holds {times} time points. Only the first is used.",)
    return notes
