"""Import and export 100,000 of QuPath's detections, beside plain json and Shapely."""

import argparse
import json
import math
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from harness import compare, machine, verdict
from shapely.geometry import mapping, shape

from napari_moozy.records import PatchGrid, no_progress

SPACING, POINTS, MEASUREMENTS = 30, 24, 20
TARGET_S = 10


def write_cells(path: Path, count: int) -> None:
    """Write cells that overlap their neighbours, with measurements, as QuPath exports them."""
    random = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, POINTS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    with path.open("w") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number in range(count):
            centre = SPACING * (1 + np.array(divmod(number, math.isqrt(count))))
            ring = (centre + circle * random.uniform(13, 17, (POINTS, 1))).round(2).tolist()
            values = random.random(MEASUREMENTS).round(4).tolist()
            measured = {f"Cell: Measurement {at}": value for at, value in enumerate(values)}
            feature = {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
                "properties": {"objectType": "detection", "measurements": measured},
            }
            file.write("," * bool(number) + json.dumps(feature))
        file.write("]}")


def lattice(count: int) -> PatchGrid:
    cells = np.column_stack(np.divmod(np.arange(count), math.isqrt(count)))
    return PatchGrid(224 * cells, 224, mpp=0.5)


def grid_under(cells: int) -> PatchGrid:
    return lattice((math.isqrt(cells) * SPACING // 224 + 2) ** 2)


def our_import(path: Path, count: int):
    from napari_moozy.heatmaps.annotations import kept_patches
    from napari_moozy.pipeline.annotations import import_annotations

    def work():
        regions, _ = import_annotations(path, "include", "", None, grid_under(count))
        return np.flatnonzero(kept_patches(grid_under(count), regions)).tolist()

    return work


def plain_import(path: Path, count: int):
    def work():
        areas = [shape(cell["geometry"]) for cell in json.loads(path.read_bytes())["features"]]
        centres = shapely.points(grid_under(count).level0_centres)
        return np.unique(shapely.STRtree(areas).query(centres, "intersects")[0]).tolist()

    return work


def write_case(folder: Path) -> Path:
    from workloads import write_features

    from napari_moozy import analyze_case

    analyze_case(write_features(folder / "f.h5", 16), "patch-mean").save(folder / "case")
    return folder / "case"


def our_export(case: Path, count: int):
    """Export a region of interest that has this many patches, each of which is a detection."""
    from napari_moozy import load_case
    from napari_moozy.export.context import ExportContext
    from napari_moozy.export.geojson import geojson_bytes

    small = load_case(case)
    values = np.random.default_rng(0).random(count, np.float32)
    features = replace(small.slides[0].features, grid=lattice(count), values=values[:, None])
    maps = {"roi_attention": values, "region_weight": np.ones(count, np.float32)}
    slide = replace(small.slides[0], features=features, maps=maps, region=np.zeros(count, int))
    context = ExportContext(replace(small, slides=(slide,)))
    return lambda: len(geojson_bytes(context, 0, no_progress))


def plain_export(count: int):
    def feature(left: int, top: int) -> dict:
        geometry = mapping(shapely.box(left, top, left + 224, top + 224))
        return {"type": "Feature", "geometry": geometry, "properties": {"objectType": "detection"}}

    return lambda: len(json.dumps([feature(*xy) for xy in lattice(count).level0_xy.tolist()]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detections", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    count = given.detections
    with tempfile.TemporaryDirectory() as folder:
        write_cells(path := Path(folder, "cells.geojson"), count)
        print(f"{machine()}; {count:,} detections in {path.stat().st_size / 1e6:.0f} MB")
        contenders = {
            "plain import": partial(plain_import, path, count),
            "our import": partial(our_import, path, count),
            "plain export": partial(plain_export, count),
            "our export": partial(our_export, write_case(Path(folder)), count),
        }
        runs = compare(contenders, given.repeats)
    assert runs["our import"].value == runs["plain import"].value, "They chose other patches."
    for work in ("import", "export"):
        ours, plain = runs[f"our {work}"], runs[f"plain {work}"]
        print(
            f"{work}: {ours.seconds:.1f} s and {ours.peak_gb:.2f} GB, beside {plain.seconds:.1f} s "
            f"and {plain.peak_gb:.2f} GB: {ours.seconds / plain.seconds:.2f} of the time; "
            f"{TARGET_S} s {verdict(ours.seconds < TARGET_S)}"
        )


if __name__ == "__main__":
    main()
