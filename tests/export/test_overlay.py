from dataclasses import replace

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from napari_moozy.export.context import ExportContext
from napari_moozy.export.overlay import overlay_figure
from napari_moozy.records import ModelIdentity, PatchFeatures, PatchGrid


def test_the_overlay_lies_on_its_patches_and_names_stay_text(result):
    grid = PatchGrid(np.array([(224, 448), (672, 448)]), 224, mpp=0.5)
    features = PatchFeatures(grid, np.ones((2, 1)), None)
    maps = {"evidence:$_$": np.float32([1, -1])}
    slide = replace(result.slides[0], name=r"$\nope$", features=features, maps=maps)
    provenance = replace(result.provenance, model=ModelIdentity("$_$", ""))
    context = ExportContext(replace(result, slides=(slide,), provenance=provenance))
    glass = np.full((10, 12, 3), 255, np.uint8)
    figure = overlay_figure(context, 0, (glass, (0, 1200, 1000, 0)))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = np.asarray(canvas.buffer_rgba())[::-1, :, :3].astype(int)

    def green_minus_blue(x, y):
        column, row = figure.axes[0].transData.transform((x, y)).astype(int)
        return picture[row, column, 1] - picture[row, column, 2]

    assert green_minus_blue(230, 454) > 50
    assert green_minus_blue(890, 666) < -30
    assert (
        green_minus_blue(218, 454) == green_minus_blue(230, 442) == green_minus_blue(560, 560) == 0
    )
