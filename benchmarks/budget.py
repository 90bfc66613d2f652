"""Measure what a budget costs on real tissue: how far a sampled result is from the full one.

Patches are encoded by dinov2-small, which is downloaded. Unless ``--model`` names another, the
slide network is MOOZY's at the published size, with seeded weights.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import spearmanr
from workloads import write_checkpoint

from napari_moozy import analyze_case, load_model
from napari_moozy.store.case import CaseResult

PARTS = (2, 4, 10)
COLUMNS = "cosine", "moved", "map, sampled patches", "map, as shown", "moved in its last doubling"


def distance(sampled: CaseResult, full: CaseResult) -> list[float]:
    """Give the figures of ``COLUMNS``. As it is shown, a patch has its nearest sample's value."""
    (rough,), (fine,) = sampled.slides, full.slides
    some, every = rough.features.grid.level0_xy, fine.features.grid.level0_xy
    rough_map, fine_map = rough.maps[full.kinds[0]], fine.maps[full.kinds[0]]
    lengths = np.linalg.norm([sampled.embedding, full.embedding], axis=1)
    return [
        sampled.embedding @ full.embedding / lengths.prod(),
        np.linalg.norm(sampled.embedding - full.embedding) / lengths[1],
        spearmanr(rough_map, fine_map[KDTree(every).query(some)[1]]).statistic,
        spearmanr(rough_map[KDTree(some).query(every)[1]], fine_map).statistic,
        sampled.last_doubling.moved,
    ]


def main() -> None:
    """Print each slide's figures, and then their means and ranges."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", type=Path, nargs="+")
    parser.add_argument("--model", help="a checkpoint that takes dinov2-small's features")
    parser.add_argument("--mpp", type=float, help="for all of them")
    parser.add_argument("--magnification", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_checkpoint(seeded := Path(scratch, "seeded.pt"))
        model = load_model(arguments.model or seeded).fed_by("dinov2-small")
    how = {"model": model, "mpp": arguments.mpp, "magnification": arguments.magnification}
    rows, embeddings = [], []
    for path in arguments.slides:
        full = analyze_case(path, **how)
        patches = len(full.slides[0].features.grid)
        samples = (analyze_case(path, budget=patches // part, **how) for part in PARTS)
        rows.append([distance(sampled, full) for sampled in samples])
        embeddings.append(full.embedding / np.linalg.norm(full.embedding))
        print(f"{path.name}, {patches:,} patches: {np.round(rows[-1], 4).tolist()}", flush=True)
    for part, of_slides in zip(PARTS, np.swapaxes(rows, 0, 1), strict=True):
        print(f"1/{part} of the patches:")
        for name, values in zip(COLUMNS, of_slides.T, strict=True):
            print(f"  {name}: {values.mean():.4f} ({values.min():.4f} to {values.max():.4f})")
    if len(rows) > 1:
        between = np.inner(embeddings, embeddings)[np.triu_indices(len(rows), 1)]
        print(f"For scale, two slides have a cosine of {between.min():.4f} to {between.max():.4f}")


if __name__ == "__main__":
    main()
