"""Feature files in which tissue classes are planted, and files of examples for them."""

import json

import numpy as np
import shapely
from support import random_features, write_trident

SIDE, COLUMNS, ROWS = 224, 12, 10
PATCH_MM2 = (SIDE * 0.5 / 1000) ** 2
SCALE = {"patch_size": SIDE, "patch_size_level0": SIDE, "mpp": 0.5, "target_magnification": 20}
TUMOR, STROMA = [(0, 0), (2, 3), (0, 6), (2, 9)], [(6, 0), (9, 3), (6, 6), (11, 8)]


def planted(tumour_columns=4, seed=0):
    """The left columns are tumour and the others stroma. Give features, and which are tumour."""
    is_tumour = np.arange(ROWS * COLUMNS) % COLUMNS < tumour_columns
    kinds = random_features(2, seed=99)
    return kinds[is_tumour.astype(int)] + 0.2 * random_features(
        len(is_tumour), seed=seed
    ), is_tumour


def write_planted(path, values=None, encoder="lunit-vits8", stride=SIDE, **scale):
    values = planted()[0] if values is None else values
    xy = stride * np.stack(np.divmod(np.arange(len(values)), COLUMNS)[::-1], axis=1)
    return write_trident(path, values, xy, encoder, **(SCALE | scale))


def centre(column, row):
    return shapely.Point((column + 0.5) * SIDE, (row + 0.5) * SIDE)


def feature(tissue_class, shape, **properties):
    named = {"classification": {"name": tissue_class}} if tissue_class else {}
    return {
        "type": "Feature",
        "geometry": shape.__geo_interface__,
        "properties": {"objectType": "annotation", **named, **properties},
    }


def usual_features():
    places = (("Tumor", TUMOR), ("Stroma", STROMA))
    return [feature(name, centre(*at).buffer(60)) for name, cells in places for at in cells]


def write_examples(path, features=None):
    features = usual_features() if features is None else features
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
