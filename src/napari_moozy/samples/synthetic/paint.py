"""Draw the high-power picture: how much of each stain lies on every pixel of a window."""

import numpy as np

from napari_moozy.records import Pixels

from .anatomy import Anatomy, bend_fat, fat_cell_um, survey
from .cells import INFLUENCE_UM, Cells, nuclei, red_cells
from .grid import Grid
from .layout import Layout
from .noise import Floats, Noise, ramp
from .stain import Stain
from .stamp import stamp

_ANATOMY_STEP_UM = 2.0
_PART_PX = 342
"""A part is small enough for the processor's cache, and for most parts to skip most structures."""
_FIBRE_DIRECTIONS = 12
_FRAYING_UM = 12.0


def touches_tissue(layout: Layout, pixels: Grid) -> bool:
    """Give False only for a window of bare glass. It reads the very nodes that painting would."""
    nodes = pixels.padded().coarser(_anatomy_factor(pixels)).coarser(4)
    return bool(layout.tissue_um(*nodes.points_um()).max() > -_FRAYING_UM - 1)


def paint(layout: Layout, stain: Stain, pixels: Grid, image: Pixels) -> None:
    """Draw a window's tissue on an image that is already the colour of glass."""
    noise = layout.noise
    factor = _anatomy_factor(pixels)
    anatomy = survey(layout, pixels.padded().coarser(factor, INFLUENCE_UM))
    all_nuclei, blood = nuclei(noise, anatomy), red_cells(noise, anatomy)
    for part, where in pixels.split(_PART_PX):
        padded = part.padded()
        local = anatomy.cropped(padded.coarser(factor))
        if local.tissue_um.max() < -_FRAYING_UM - 1:
            continue
        section = _Section(noise, local, padded)
        section.add_vessels()
        section.add_glands()
        section.add_tumour()
        section.add_fat(layout)
        section.add_nuclei(all_nuclei)
        image[where] = stain.transmit(*section.finish(blood))


def _anatomy_factor(pixels: Grid) -> int:
    return max(1, round(_ANATOMY_STEP_UM / pixels.mpp))


class _Section:
    """A section starts as fibrous stroma from edge to edge. Each structure is laid over it."""

    def __init__(self, noise: Noise, anatomy: Anatomy, pixels: Grid) -> None:
        self._noise, self._anatomy, self._pixels = noise, anatomy, pixels
        self._nodes = anatomy.grid.points_um()
        self._grain = noise.grain("cytoplasm", *pixels.points_um())
        self._clumps = noise.grain("clumps", *pixels.points_um(), coarseness=2)
        self._fibres = self._weave()
        self._lipid: Floats | None = None
        frayed_um = self._full(anatomy.tissue_um) + np.clip(4 * self._fibres, -11, 11)
        self._solid = ramp(frayed_um, -0.8, 0.8)

        # Stroma is loose and pale within lobules, and bluish where it reacts to the tumour.
        loose = ramp(anatomy.lobule_um, -22, 2)
        reactive = np.maximum(ramp(anatomy.lesion_um, -70, 30), anatomy.inflammation)
        compactness = noise.fractal("compactness", *self._nodes, 170)
        cleft_level = -1.3 - 0.3 * compactness + 0.3 * loose
        cleft_level += 0.28 * noise.smooth("bundles", *self._nodes, 30)
        cleft_level += 0.6 * ramp(anatomy.fat_um, -90, 0) * ramp(anatomy.vessel_wall_um, -5, -15)
        # Long cracks, where bundles have parted during processing.
        crack = ramp(np.abs(noise.fractal("cracks", *self._nodes, 330)), 0.07, 0)
        cleft_level += 2.2 * crack * ramp(noise.smooth("brittle", *self._nodes, 240), 0.4, 1.4)
        ragged = self._fibres + 0.2 * self._clumps + 0.12 * self._grain
        collagen = ramp(ragged - self._full(cleft_level), -0.6, 0.6)
        tone = 0.64 + 0.06 * compactness + 0.05 * noise.fractal("hyaline", *self._nodes, 32)
        tone *= 1 - 0.33 * np.maximum(loose, reactive)
        self._eosin = self._full(tone) * (1 + 0.19 * ragged + 0.045 * self._grain)
        self._eosin *= 0.14 + 0.86 * collagen
        self._haematoxylin = self._full(0.045 + 0.03 * loose + 0.055 * reactive)
        self._haematoxylin *= 0.45 + 0.55 * collagen + 0.2 * self._clumps

    def _full(self, field: Floats) -> Floats:
        return self._anatomy.grid.enlarge(field, self._pixels)

    def _cover(self, share: Floats, haematoxylin: Floats | float, eosin: Floats | float) -> None:
        self._haematoxylin += share * (haematoxylin - self._haematoxylin)
        self._eosin += share * (eosin - self._eosin)

    def _weave(self) -> Floats:
        """Draw wavy fibres that follow the direction field.

        Turning one texture smoothly would smear it far from the origin, so each pixel blends the
        two nearest of a few fixed directions.
        """
        anatomy, noise = self._anatomy, self._noise
        crimped = noise.warp("crimp", *self._nodes, 12, 0.85)
        x_um, y_um = map(self._full, noise.warp("wave", *crimped, 55, 3.2))
        turn = np.arctan2(self._full(anatomy.fibre_y), self._full(anatomy.fibre_x))
        turn = turn * (_FIBRE_DIRECTIONS / (2 * np.pi)) + _FIBRE_DIRECTIONS
        below = np.floor(turn)
        weight, direction = turn - below, below.astype(np.intp)
        angles = np.arange(2 * _FIBRE_DIRECTIONS) % _FIBRE_DIRECTIONS * np.pi / _FIBRE_DIRECTIONS
        cosines, sines = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        woven = np.zeros_like(weight)
        for offset, share in enumerate((1 - weight, weight)):
            cos, sin = cosines[offset:].take(direction), sines[offset:].take(direction)
            woven += np.sqrt(share) * noise.fibres(x_um * cos + y_um * sin, y_um * cos - x_um * sin)
        return woven

    def add_vessels(self) -> None:
        if self._anatomy.vessel_wall_um.max() < -2:
            return
        wall = ramp(self._full(self._anatomy.vessel_wall_um), -2, 2)
        self._cover(wall, 0.1, 0.8 + 0.12 * self._fibres)
        self._cover(ramp(self._full(self._anatomy.vessel_um), -0.5, 0.5), 0.0, 0.04)

    def add_glands(self) -> None:
        anatomy = self._anatomy
        if anatomy.gland_um.max() < -4:
            return
        gland_um, lumen_um = self._full(anatomy.gland_um), self._full(anatomy.lumen_um)
        lumen_um += 0.35 * self._clumps
        self._cover(0.6 * ramp(gland_um, -3, -1), 0.06, 0.85)  # Basement membrane.
        mottle = self._full(self._noise.smooth("gland cytoplasm", *self._nodes, 8))
        texture = 1 + 0.1 * self._grain + 0.12 * self._clumps + 0.17 * mottle
        eosin = (0.4 + 0.25 * ramp(lumen_um, -7, 0)) * texture
        self._cover(ramp(gland_um, -0.5, 0.7), 0.25 * texture, eosin)
        clear_myoepithelium = ramp(np.abs(gland_um - 2.2), 2.2, 1) * ramp(mottle, -0.2, -1.2)
        self._cover(clear_myoepithelium, 0.07, 0.15)
        # Secretion shrinks from the lining during processing.
        filled = self._noise.fractal("secretion", *self._nodes, 140)
        secretion = ramp(self._full(np.minimum(anatomy.lumen_um - 3, 25 * filled - 3)), -1, 1.5)
        secretion *= 1 + 0.08 * self._grain + 0.07 * mottle
        self._cover(ramp(lumen_um, -0.6, 0.6), 0.03 * secretion, 0.015 + 0.33 * secretion)

    def add_tumour(self) -> None:
        anatomy, noise = self._anatomy, self._noise
        if anatomy.nest_um.max() < -4:
            return
        nest_um = self._full(anatomy.nest_um)
        retraction = self._full(ramp(noise.smooth("retraction", *self._nodes, 75), 0.3, 1.2))
        self._cover(retraction * ramp(nest_um, -3, -1.8), 0.0, 0.03)
        mottle = self._full(noise.smooth("tumour cytoplasm", *self._nodes, 11))
        texture = 1 + 0.1 * self._grain + 0.11 * self._clumps + 0.18 * mottle
        texture *= 1 - 0.6 * ramp(mottle, -1.3, -2.2)  # Vacuoles.
        basophilia = self._full(0.21 + 0.035 * noise.smooth("clones", *self._nodes, 300))
        self._cover(ramp(nest_um, -0.5, 0.5), basophilia * texture, 0.5 * texture)
        lumen_um = self._full(anatomy.nest_lumen_um)
        debris = ramp(lumen_um + 1.5 * mottle, 3, 6) * texture
        self._cover(ramp(lumen_um, -0.5, 0.5), 0.01 + 0.06 * debris, 0.03 + 0.4 * debris)

    def add_fat(self, layout: Layout) -> None:
        anatomy = self._anatomy
        if anatomy.fat_room_um.max() < -1:
            return
        occupied_um = np.maximum(anatomy.gland_um, anatomy.vessel_wall_um)
        free_um = -np.maximum(occupied_um, anatomy.nest_um) - 2
        free_um = self._full(np.minimum(free_um, anatomy.fat_room_um))
        near = free_um > 0
        if not near.any():
            return
        # The walls are thinner than the anatomy's grid, so they are found pixel by pixel.
        x_um, y_um = (self._full(axis)[near] for axis in bend_fat(self._noise, *self._nodes))
        cell_um = np.zeros_like(free_um)
        cell_um[near] = np.minimum(fat_cell_um(layout, x_um, y_um), free_um[near])
        wall_um = self._full(0.62 + 0.22 * self._noise.smooth("fat wall", *self._nodes, 28))
        self._cover(0.75 * near * ramp(np.abs(cell_um - 0.3), 1.6, 0.6), 0.12, 0.62)
        self._lipid = ramp(cell_um - np.maximum(wall_um, 0.3), -0.3, 0.5)

    def add_nuclei(self, kinds: list[Cells]) -> None:
        coverage, density = stamp(kinds, self._pixels)
        chromatin = self._noise.grain("chromatin", *self._pixels.points_um(), coarseness=1.35)
        self._haematoxylin *= 1 - coverage
        self._haematoxylin += density * (1 + 0.17 * chromatin + 0.09 * self._grain)
        self._eosin += coverage * (0.3 - self._eosin)

    def finish(self, red: Cells) -> tuple[Floats, Floats, Floats]:
        """Give the amounts of haematoxylin, eosin and red cells."""
        _, blood = stamp([red], self._pixels)
        if self._lipid is not None:  # Last, so that no nucleus floats inside a fat cell.
            self._cover(self._lipid, 0.002, 0.018)
        thickness = 1 + 0.045 * self._noise.smooth("thickness", *self._nodes, 1400)
        present = self._solid * self._full(thickness)
        return self._haematoxylin * present, self._eosin * present, blood * present
