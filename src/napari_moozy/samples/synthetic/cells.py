"""Decide where each cell lies, and the size, shape and darkness of its nucleus."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .anatomy import Anatomy
from .lattice import Sites
from .noise import Floats, Mask, Noise, ramp

INFLUENCE_UM = 56.0
"""A cell this far away can still decide whether another is kept, or be painted over it."""


class Cells(NamedTuple):
    """These are elliptical bodies of one kind. Each array has one entry for each body."""

    x_um: Floats
    y_um: Floats
    radius_um: Floats
    stretch: Floats
    angle: Floats
    density: Floats
    clearing: Floats  # How much paler the middle is than the rim, from 0 to 1.
    lumpiness: Floats


class _Candidates(Sites):
    """These are possible cells on a jittered lattice, from which each kind picks its own."""

    def __init__(self, noise: Noise, anatomy: Anatomy, name: str, spacing_um: float) -> None:
        super().__init__(noise, name, *anatomy.grid.points_um(), spacing_um)
        self._anatomy = anatomy

    def read(self, field: Floats) -> Floats:
        return self._anatomy.grid.sample(field, self.x_um, self.y_um)

    def keep(self, chosen: Mask) -> None:
        self.x_um, self.y_um = self.x_um[chosen], self.y_um[chosen]
        self.identity = self.identity[chosen]

    def keep_in_stroma(self) -> None:
        anatomy = self._anatomy
        self.keep(self.read(np.maximum(anatomy.gland_um, anatomy.nest_um)) < -2.5)
        self.keep(self.read(anatomy.vessel_um) < -0.5)

    def snap(self, depth_um: Floats, target_um: float, catchment_um: float) -> Floats:
        """Move nearby candidates on to a contour, drop the rest, and give the slope's angle."""
        self.keep(np.abs(self.read(depth_um) - target_um) < catchment_um)
        slope_x, slope_y = self._anatomy.grid.slope(depth_um)
        angle = np.arctan2(self.read(slope_y), self.read(slope_x))
        shift_um = target_um - self.read(depth_um) + self.draw("slip", -0.8, 0.8)
        self.x_um = self.x_um + shift_um * np.cos(angle)
        self.y_um = self.y_um + shift_um * np.sin(angle)
        return angle

    def space_out(self, room_um: Floats) -> Mask:
        """Drop candidates that crowd a luckier one. Only two rounds, to keep the effect local."""
        points = np.column_stack([self.x_um, self.y_um])
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        pairs = tree.query_pairs(2.01 * float(room_um.max(initial=0)), output_type="ndarray").T
        gap_um = np.linalg.norm(points[pairs[0]] - points[pairs[1]], axis=1)
        pairs = pairs[:, gap_um < room_um[pairs[0]] + room_um[pairs[1]]]
        luck = self.draw("luck")
        winner, loser = np.where(luck[pairs[0]] > luck[pairs[1]], pairs, pairs[::-1])
        kept, undecided = np.zeros(luck.size, bool), np.ones(luck.size, bool)
        for _ in range(2):
            unbeaten = undecided.copy()
            unbeaten[loser[undecided[winner]]] = False
            kept |= unbeaten
            undecided &= ~unbeaten
            undecided[loser[unbeaten[winner]]] = False
        self.keep(kept)
        return kept

    def cells(
        self,
        radius_um: Floats,
        angle: Floats,
        *,
        stretch: tuple[float, float],
        density: tuple[float, float],
        clearing: float = 0.0,
        lumpiness: float = 0.05,
    ) -> Cells:
        shape = radius_um, self.draw("stretch", *stretch), angle
        stain = self.draw("density", *density), clearing * (1.2 - self.draw("density"))
        lumps = self.draw("lumpiness", -lumpiness, lumpiness)
        return Cells(self.x_um, self.y_um, *shape, *stain, lumps)


def nuclei(noise: Noise, anatomy: Anatomy) -> list[Cells]:
    """Place every nucleus in the window, by kind of cell."""
    kinds = [_fibroblasts, _lymphocytes, _mural_cells]
    if anatomy.gland_um.max() > -3:
        kinds += [_luminal_cells, _myoepithelium]
    if anatomy.nest_um.max() > 0:
        kinds.append(_tumour_cells)
    return [kind(noise, anatomy) for kind in kinds]


def red_cells(noise: Noise, anatomy: Anatomy) -> Cells:
    """Place erythrocytes, which fill some vessels and have washed out of others."""
    blood = _Candidates(noise, anatomy, "red cell", 4.6)
    blood.keep(blood.read(anatomy.vessel_um) > 1.2)
    chance = 0.65 + 0.4 * noise.smooth("clot", blood.x_um, blood.y_um, 90)
    blood.keep(blood.draw("present") < chance)
    radius_um, angle = blood.draw("radius", 2, 2.8), blood.draw("angle", 0, np.pi)
    return blood.cells(radius_um, angle, stretch=(1, 1.8), density=(0.7, 1.1), clearing=0.3)


def _luminal_cells(noise: Noise, anatomy: Anatomy) -> Cells:
    lining = _Candidates(noise, anatomy, "luminal", 3.6)
    angle = lining.snap(anatomy.gland_um, target_um=7.2, catchment_um=4)
    angle = angle[lining.space_out(lining.draw("room", 2.3, 2.8))]
    angle += lining.draw("lean", -0.3, 0.3)
    radius_um = lining.draw("radius", 2.4, 3.1)
    return lining.cells(radius_um, angle, stretch=(1.1, 1.6), density=(0.65, 1.15), clearing=0.22)


def _myoepithelium(noise: Noise, anatomy: Anatomy) -> Cells:
    basal = _Candidates(noise, anatomy, "myoepithelial", 6)
    angle = basal.snap(anatomy.gland_um, target_um=1.6, catchment_um=3)
    angle = angle[basal.space_out(basal.draw("room", 3.4, 5))] + np.pi / 2
    radius_um = basal.draw("radius", 1.6, 2.2)
    return basal.cells(radius_um, angle, stretch=(1.3, 2.4), density=(0.8, 1.3))


def _mural_cells(noise: Noise, anatomy: Anatomy) -> Cells:
    """Lay endothelium and smooth muscle along the vessel's wall."""
    wall = _Candidates(noise, anatomy, "mural", 8.5)
    wall.keep((wall.read(anatomy.vessel_wall_um) > -0.5) & (wall.read(anatomy.vessel_um) < 0.5))
    slope_x, slope_y = anatomy.grid.slope(anatomy.vessel_wall_um)
    angle = np.arctan2(wall.read(slope_y), wall.read(slope_x)) + np.pi / 2
    return wall.cells(wall.draw("radius", 1.6, 2.4), angle, stretch=(2, 4), density=(0.6, 1.1))


def _fibroblasts(noise: Noise, anatomy: Anatomy) -> Cells:
    spindles = _Candidates(noise, anatomy, "fibroblast", 12)
    chance = 0.17 + 0.08 * noise.smooth("cellularity", spindles.x_um, spindles.y_um, 260)
    chance += 0.4 * ramp(spindles.read(np.maximum(anatomy.lobule_um, anatomy.lesion_um)), -40, 10)
    spindles.keep(spindles.draw("present") < chance)
    spindles.keep_in_stroma()
    angle = np.arctan2(spindles.read(anatomy.fibre_y), spindles.read(anatomy.fibre_x)) / 2
    angle += spindles.draw("lean", -0.2, 0.2)
    radius_um = spindles.draw("radius", 1.5, 2.9)
    return spindles.cells(
        radius_um, angle, stretch=(1.8, 5.5), density=(0.55, 1.15), clearing=0.2, lumpiness=0.16
    )


def _lymphocytes(noise: Noise, anatomy: Anatomy) -> Cells:
    small = _Candidates(noise, anatomy, "lymphocyte", 4.5)
    resident = 0.045 * ramp(np.maximum(anatomy.lobule_um, anatomy.lesion_um), -20, 10) + 0.002
    small.keep(small.draw("present") < small.read(anatomy.inflammation + resident))
    small.keep_in_stroma()
    small.space_out(small.draw("room", 1.7, 2.2))
    radius_um, angle = small.draw("radius", 1.7, 2.7), small.draw("angle", 0, np.pi)
    return small.cells(radius_um, angle, stretch=(1, 1.4), density=(0.85, 1.55), lumpiness=0.1)


def _tumour_cells(noise: Noise, anatomy: Anatomy) -> Cells:
    tumour = _Candidates(noise, anatomy, "tumour", 5.0)
    tumour.keep(tumour.read(np.minimum(anatomy.nest_um, -anatomy.nest_lumen_um - 1.5)) > 2)
    radius_um = 3.0 + 1.9 * tumour.draw("radius") + 2.8 * tumour.draw("giant") ** 9
    radius_um = radius_um[tumour.space_out(radius_um * 0.93)]
    angle = 0.8 * noise.smooth("streaming", tumour.x_um, tumour.y_um, 70)
    angle += tumour.draw("angle", -1, 1)
    return tumour.cells(
        radius_um, angle, stretch=(1.05, 1.75), density=(0.65, 1.35), clearing=0.36, lumpiness=0.13
    )
