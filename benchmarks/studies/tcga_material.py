"""Lay the HIPT authors' features of TCGA out as a feature file for each slide, with a table."""

import math
import os
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

ORGANS = ("lung", "kidney")
_SIDE = 224


def data_folder() -> Path:
    """Give the folder of ``lung.h5``, ``kidney.h5`` and their tables."""
    return Path(os.environ["MOOZY_TEST_DATA"]) / "real" / "tcga"


def authors_table(organ: str) -> pd.DataFrame:
    """Read the table, with the authors' ten folds. Those put some patients on both sides."""
    return pd.read_csv(data_folder() / f"{organ}.csv", dtype=str)


def bags(organ: str) -> dict[str, np.ndarray]:
    """Give each slide's features [regions, 192]."""
    with h5py.File(data_folder() / f"{organ}.h5") as file:
        rows = np.split(file["features"][()].astype(np.float32), file["offsets"][1:-1])
        return dict(zip(file["slide_id"].asstr()[()], rows, strict=True))


def slide_means(organ: str) -> pd.DataFrame:
    """Give the mean of each slide's features, in the order of the authors' table."""
    features = bags(organ)
    return pd.DataFrame([features[name].mean(axis=0) for name in authors_table(organ).slide_id])


def write_material(organ: str, folder: Path) -> tuple[Path, Path]:
    """Give a table with no folds, and a folder of features. The rows lie on a square lattice."""
    table, features = folder / f"{organ}.csv", folder / f"{organ}-features"
    if not table.exists():
        features.mkdir(parents=True, exist_ok=True)
        for name, values in bags(organ).items():
            cells = np.divmod(np.arange(len(values)), math.isqrt(len(values) - 1) + 1)
            with h5py.File(features / f"{name}.h5", "w") as file:
                file.create_dataset("features", data=values).attrs["encoder"] = "hipt"
                coords = file.create_dataset("coords", data=_SIDE * np.stack(cells, axis=1))
                coords.attrs.update(patch_size=_SIDE, patch_size_level0=_SIDE)
        authors_table(organ).filter(regex="^(?!fold_)").to_csv(table, index=False)
    return table, features
