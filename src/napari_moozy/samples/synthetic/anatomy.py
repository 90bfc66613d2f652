"""Draw one window at low power: its lobules, ducts, vessels, tumour nests and fat cells.

Fields named `_um` are depths inside a structure's border, negative outside it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .grid import Grid
from .lattice import Sites, ellipse_depth_um, pack
from .layout import Layout
from .noise import Floats, Mask, Noise, ramp

_FAT_CELL_UM = 66.0
_FAT_CELL_REACH_UM = 44.0
_FAR_UM = -40.0
_INVASIVE_FRONT_UM = 130.0


@dataclass(frozen=True)
class Anatomy:
    """These fields lie on one grid. Both the background and the nuclei are drawn from them."""

    grid: Grid
    tissue_um: Floats
    lesion_um: Floats
    fat_um: Floats
    fat_room_um: Floats  # Positive wherever a fat cell could reach.
    lobule_um: Floats
    gland_um: Floats
    lumen_um: Floats
    vessel_um: Floats
    vessel_wall_um: Floats
    nest_um: Floats
    nest_lumen_um: Floats
    inflammation: Floats
    fibre_x: Floats  # The fibres' direction with its angle doubled, as they have no head or tail.
    fibre_y: Floats

    def cropped(self, part: Grid) -> "Anatomy":
        """Give the same fields on a part of their grid."""
        where = self.grid.locate(part)
        fields = {name: field[where] for name, field in vars(self).items() if name != "grid"}
        return Anatomy(grid=part, **fields)


def survey(layout: Layout, grid: Grid) -> Anatomy:
    """Work out every structure on a grid with nodes about 2 µm apart."""
    noise = layout.noise
    coarse = grid.coarser(4, margin_um=16)
    at = coarse.points_um()
    tissue_um, lesion_um, fat_um = layout.tissue_um(*at), layout.lesion_um(*at), layout.fat_um(*at)
    bent = noise.warp("bend", *noise.warp("sweep", *at, 330, 24), 85, 5.5)

    lobules = Sites(noise, "lobule", *bent, 540)
    radius_um = lobules.draw("radius", 85, 205) * _is_stroma(layout, lobules, 0.8, 30)
    lobule_um = ellipse_depth_um(lobules, *bent, radius_um, 1.7)
    lobule_um += 16 * noise.smooth("lobe", *at, 130)
    ducts = Sites(noise, "duct", *bent, 470)
    radius_um = (24 + 60 * ducts.draw("radius") ** 3) * _is_stroma(layout, ducts, 0.55, 70)
    duct_um = ellipse_depth_um(ducts, *bent, radius_um, 3.2)
    duct_um = np.minimum(duct_um, np.minimum(tissue_um - 20, -lesion_um - 15))
    arteries = Sites(noise, "artery", *bent, 520)
    radius_um = (18 + 34 * arteries.draw("radius") ** 2) * (arteries.draw("present") < 0.45)
    artery_um = ellipse_depth_um(arteries, *bent, radius_um, 2.4)
    artery_um = np.minimum(artery_um, np.minimum(-duct_um - 14, tissue_um - 12))
    cuff_um = np.maximum(np.maximum(duct_um, artery_um), lobule_um)
    reach_nodes = round(_FAT_CELL_REACH_UM / coarse.step_um)
    fat_room_um = ndimage.maximum_filter(fat_um, 2 * reach_nodes + 1) + 50
    septum_um = 15 + 7 * noise.fractal("septum width", *at, 160)
    septum_um -= 380 * np.abs(noise.smooth("septa", *bent, 1100))
    fat_room_um = np.minimum(fat_room_um, -np.maximum(cuff_um, septum_um))
    fat_um = np.minimum(fat_um, -2 * cuff_um - 70)

    follicles = Sites(noise, "follicle", *bent, 800)
    radius_um = follicles.draw("radius", 35, 105) * _is_stroma(layout, follicles, 0.35, 40)
    patchiness = noise.fractal("infiltrate", *at, 150)
    follicle_um = ellipse_depth_um(follicles, *bent, radius_um, 1.8) + 16 * patchiness
    host_response = ramp(np.abs(lesion_um), 190, 20) * ramp(patchiness, -1.2, 2)
    inflammation = np.maximum(ramp(follicle_um, -80, 20), 0.8 * host_response) ** 2

    def fine(field: Floats) -> Floats:
        return coarse.enlarge(field, grid)

    here = grid.points_um()
    wobbly = noise.warp("wobble", fine(bent[0]), fine(bent[1]), 30, 1.3)
    duct_fine_um = fine(duct_um) + 1.8 * noise.smooth("duct folds", *here, 34)
    obstacle_um = np.maximum(duct_fine_um, fine(artery_um))
    room_um = np.minimum(np.minimum(fine(tissue_um), -fine(lesion_um)), -obstacle_um) - 6
    acinus_um = np.minimum(_acini_um(noise, grid, fine(lobule_um), *here), room_um)
    gland_um = np.maximum(acinus_um, duct_fine_um)
    lining_um = 1.1 * noise.smooth("apical snouts", *here, 9)
    lumen_um = np.maximum(acinus_um - 12.2, duct_fine_um - 16) + lining_um

    nest_um, nest_lumen_um = _nests_um(layout, grid, fine(lesion_um), fine(artery_um), *wobbly)

    venules = Sites(noise, "venule", *wobbly, 170)
    radius_um = (5 + 8 * venules.draw("radius") ** 2) * (venules.draw("present") < 0.4)
    venule_um = ellipse_depth_um(venules, *wobbly, radius_um, 3.5)
    occupied_um = np.maximum(np.maximum(gland_um, nest_um), fine(fat_um) + 45)
    venule_um = np.minimum(venule_um, -occupied_um - 3)
    vessel_wall_um = np.maximum(fine(artery_um), venule_um)
    vessel_um = np.maximum(fine(artery_um) - 13 + 0.6 * lining_um, venule_um - 2.5)

    # Collagen drifts with the slide's own flow, and wraps round whatever it meets.
    flow = 1.3 * noise.smooth("flow", *at, 700) + 0.8 * noise.fractal("eddies", *at, 150)
    flow += noise.number("flow", 0, 2 * np.pi)
    guides = [(duct_um, 75.0), (artery_um, 45.0), (lobule_um, 85.0), (tissue_um, 70.0)]
    guides.append((septum_um, 60.0))
    fibre_x, fibre_y = map(fine, _deflect(coarse, np.cos(flow), np.sin(flow), guides))
    fibre_x, fibre_y = _deflect(grid, fibre_x, fibre_y, [(nest_um, 24.0)])
    return Anatomy(
        grid=grid,
        tissue_um=fine(tissue_um),
        lesion_um=fine(lesion_um),
        fat_um=fine(fat_um),
        fat_room_um=fine(fat_room_um),
        lobule_um=np.minimum(fine(lobule_um), -fine(lesion_um)),
        gland_um=gland_um,
        lumen_um=lumen_um,
        vessel_um=vessel_um,
        vessel_wall_um=vessel_wall_um,
        nest_um=nest_um,
        nest_lumen_um=nest_lumen_um,
        inflammation=fine(inflammation),
        fibre_x=fibre_x,
        fibre_y=fibre_y,
    )


def fat_cell_um(layout: Layout, x_um: Floats, y_um: Floats) -> Floats:
    """Give the depth inside the nearest fat cell, for points already bent by `bend_fat`."""
    sites = Sites(layout.noise, "fat cell", x_um, y_um, _FAT_CELL_UM)
    cells = pack(sites, x_um, y_um, rounding_um=2.2)
    depth_um = layout.fat_um(sites.x_um, sites.y_um) + sites.draw("stray", -30, 30)
    # Cells at the edge of the fat are not squeezed by neighbours, so they are small and round.
    radius_um = np.where(depth_um > 0, np.minimum(23 + 0.42 * depth_um, 70), _FAR_UM)
    return np.minimum(cells.to_wall_um, radius_um.take(cells.site) - cells.to_site_um)


def bend_fat(noise: Noise, x_um: Floats, y_um: Floats) -> tuple[Floats, Floats]:
    """Bow and crinkle the fat cells' walls, and hide their lattice."""
    return noise.warp("fat crinkle", *noise.warp("fat bow", x_um, y_um, 170, 9), 36, 1.1)


def _is_stroma(layout: Layout, sites: Sites, chance: float, clearance_um: float) -> Mask:
    """Pick some of the sites that lie clear of glass, lesion and deep fat."""
    at = sites.x_um, sites.y_um
    return (
        (sites.draw("present") < chance)
        & (layout.tissue_um(*at) > clearance_um)
        & (layout.lesion_um(*at) < -clearance_um)
        & (layout.fat_um(*at) < 60)
    )


def _acini_um(noise: Noise, grid: Grid, lobule_um: Floats, x_um: Floats, y_um: Floats) -> Floats:
    """Pack small round glands into the lobules."""
    depth_um = np.full(grid.shape, _FAR_UM, np.float32)
    near = lobule_um > -30
    if not near.any():
        return depth_um
    x_um, y_um = (np.broadcast_to(axis, grid.shape)[near] for axis in (x_um, y_um))
    x_um, y_um = noise.warp("acinus", x_um, y_um, 90, 5.5)
    sites = Sites(noise, "acinus", x_um, y_um, 55)
    cells = pack(sites, x_um, y_um, rounding_um=3.5)
    round_um = sites.draw("radius", 21, 33).take(cells.site) - cells.to_site_um
    within_um = np.minimum(round_um, cells.to_wall_um - 0.8)
    within_um -= 1.5 * ramp(np.abs(round_um - cells.to_wall_um), 7, 0) ** 2
    # Acini shrink away at the lobule's rim instead of being sliced by it.
    depth_um[near] = within_um - 34 * ramp(lobule_um[near], 10, -30) ** 2
    return depth_um


def _nests_um(
    layout: Layout, grid: Grid, lesion_um: Floats, artery_um: Floats, x_um: Floats, y_um: Floats
) -> tuple[Floats, Floats]:
    """Draw tumour nests, from solid sheets to thin cords, and the small lumina punched in them."""
    if lesion_um.max() < _FAR_UM:
        absent = np.full(grid.shape, _FAR_UM, np.float32)
        return absent, absent
    noise = layout.noise
    front_um = min(_INVASIVE_FRONT_UM, 0.25 * layout.lesion_radius_um)
    solidity = noise.smooth("solidity", x_um, y_um, 620)
    islands = np.abs(noise.smooth("nests", x_um, y_um, 125))
    nest_um = 21 * islands + 4.5 * noise.smooth("buds", x_um, y_um, 46) + 3.2 * solidity - 8
    # A tiny lesion is more solid, or it could fall between two nests and show nothing.
    nest_um += max(0.0, 16 - 0.08 * layout.lesion_radius_um)
    # The tumour breaks up into separate tongues as it invades.
    nest_um -= 9 * ramp(lesion_um, front_um, 0) * (front_um / _INVASIVE_FRONT_UM)
    nest_um = np.minimum(nest_um, np.minimum(0.6 * lesion_um + 4, -artery_um - 10))
    sieve = noise.smooth("sieve", x_um, y_um, 44) + 0.4 * noise.smooth("grade", x_um, y_um, 520)
    lumen_um = np.minimum(8 * (sieve - 1.45), nest_um - 13)
    present = lesion_um >= _FAR_UM
    return np.where(present, nest_um, _FAR_UM), np.where(present, lumen_um, _FAR_UM)


def _deflect(
    grid: Grid, fibre_x: Floats, fibre_y: Floats, guides: list[tuple[Floats, float]]
) -> tuple[Floats, Floats]:
    """Turn fibres along the border of each depth field, out to the reach given with it."""
    for depth_um, reach_um in guides:
        slope_x, slope_y = grid.slope(depth_um)
        nearness = ramp(np.abs(depth_um), reach_um, 0)
        pull = 5 * nearness**2 / (slope_x**2 + slope_y**2 + 0.05)
        fibre_x = fibre_x + pull * (slope_y**2 - slope_x**2)
        fibre_y = fibre_y - pull * 2 * slope_x * slope_y
    return fibre_x, fibre_y
