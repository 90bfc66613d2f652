"""Read feature files in TRIDENT's, AtlasPatch's and CLAM's layouts, and write TRIDENT's."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.spatial import KDTree

from napari_moozy.errors import MoozyError
from napari_moozy.limits import MAX_FEATURE_WIDTH, require_patch_count
from napari_moozy.records import EncoderIdentity, Floats, Ints, PatchFeatures, PatchGrid
from napari_moozy.store.encoder_names import canonical_encoder_name
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.files.hdf5 import (
    hdf5_bytes,
    numeric,
    parsing,
    reading_hdf5,
    skipping_bad_file,
)

_EXTRACT_AGAIN = "Extract the features again, or give the slide itself."


def read_features(path: Path, encoder: str) -> PatchFeatures:
    """Read a file's features, refusing those of any encoder but the one named."""
    with open_features(path, encoder) as file:
        values = file.read()
    warnings = file.warnings
    if file.encoder is None:
        warnings += (f"The file names no patch encoder; it is taken to be {encoder}.",)
    return PatchFeatures(file.grid, values, file.encoder, warnings, file.colour)


class FeatureRows:
    """This is an open feature file, of which only the rows that are asked for are read."""

    def __init__(self, file: h5py.File, path: Path, encoder: str) -> None:
        self._dataset, self.encoder = _feature_dataset(file, path, encoder)
        self._path = path
        self.grid, of_grid = _grid(file, path)
        self.slide_fingerprint = _text(file.attrs.get("slide_fingerprint"))
        self.warnings = (*(_text(file.attrs.get("warnings")) or "").splitlines(), *of_grid)
        self.colour = _text(self._dataset.attrs.get("colour"))
        if self._dataset.ndim != 2 or len(self._dataset) != len(self.grid):
            shape = self._dataset.shape
            raise _refusal(path, f"has {len(self.grid)} coordinates, but features of shape {shape}")
        self.width: int = self._dataset.shape[1]
        if self.width > MAX_FEATURE_WIDTH:
            limit = f"over the limit of {MAX_FEATURE_WIDTH:,}"
            raise _refusal(path, f"has features of width {self.width:,}, {limit}")

    def read(self, rows: Ints | None = None) -> Floats:
        """Read the features [rows, width] of ascending rows.

        With no rows given, read the whole file, which must hold some tissue.
        """
        if rows is not None and (np.diff(rows) <= 0).any():  # h5py's refusal would read as damage.
            raise ValueError("The rows must ascend.")
        with np.errstate(over="ignore"):
            values = np.asarray(self._dataset[() if rows is None else rows], np.float32)
        bad = np.flatnonzero(~np.isfinite(values).all(axis=1))
        if len(bad):
            row = bad[0] if rows is None else rows[bad[0]]
            raise _refusal(self._path, f"has NaN or infinite features, first in row {row}")
        if rows is None and not values.any():
            raise _refusal(self._path, "holds no tissue: all its features are zero")
        return values


@contextmanager
def open_features(path: Path, encoder: str) -> Iterator[FeatureRows]:
    """Open a file to read some of its rows, refusing any encoder but the one named."""
    with reading_hdf5(path, _EXTRACT_AGAIN) as file:
        yield FeatureRows(file, path, encoder)


def encoders_in(path: Path) -> list[str]:
    """List the patch encoders whose features a file holds; none if it names none."""
    with reading_hdf5(path, _EXTRACT_AGAIN) as file:
        _require_features(file, path)
        return list(_named_datasets(file["features"]))


def read_grid(path: Path) -> tuple[PatchGrid, tuple[str, ...]]:
    """Read only where the patches lie, with any warnings about that."""
    with reading_hdf5(path, _EXTRACT_AGAIN) as file:
        _require_features(file, path)
        return _grid(file, path)


def feature_file_bytes(
    features: PatchFeatures,
    slide_fingerprint: str | None = None,
    settings: str | None = None,
    **extra: Floats,
) -> bytes:
    """Build a file in TRIDENT's layout, with ``extra`` datasets beside the features."""
    grid, encoder = features.grid, features.encoder
    of_file = {"slide_fingerprint": slide_fingerprint, "settings": settings}
    of_file["warnings"] = "\n".join(features.warnings) or None
    of_features = {"colour": features.colour}
    if encoder is not None:
        of_features |= {"encoder": encoder.name, "encoder_sha256": encoder.sha256}
    of_coords = {
        "patch_size": grid.patch_size,
        "patch_size_level0": grid.level0_side,
        "level0_magnification": grid.level0_magnification,
        "target_magnification": grid.target_magnification,
        "mpp": grid.mpp,
        "scan_origin_xy": grid.scan_origin_xy if any(grid.scan_origin_xy) else None,
    }
    datasets = {"features": features.values, "coords": grid.level0_xy, **extra}
    return hdf5_bytes(datasets, {"/": of_file, "features": of_features, "coords": of_coords})


def extraction_of(path: Path) -> tuple[str | None, str | None, float | None]:
    """Give the slide's fingerprint, the encoder and the magnification, if we wrote the file."""
    with skipping_bad_file(), reading_hdf5(path, "") as file:
        return (
            _text(file.attrs["slide_fingerprint"]),
            _text(file["features"].attrs["encoder"]),
            _positive(file["coords"].attrs, "target_magnification"),
        )
    return None, None, None


def features_made_with(path: Path, settings: str, encoder: str) -> PatchFeatures | None:
    """Read a file that we wrote with these settings, or give None for any other or a bad one."""
    with skipping_bad_file():
        with reading_hdf5(path, "") as file:
            is_same = _text(file.attrs.get("settings")) == settings
        return read_features(path, encoder) if is_same else None
    return None


def write_features(
    path: Path, features: PatchFeatures, slide_fingerprint: str, settings: str | None = None
) -> None:
    """Write a feature file that notes its slide, and the ``settings`` that it was made with."""
    write_file(path, feature_file_bytes(features, slide_fingerprint, settings))


def _refusal(path: Path, problem: str) -> MoozyError:
    return MoozyError(f"{path} {problem}. {_EXTRACT_AGAIN}")


def _require_features(file: h5py.File, path: Path) -> None:
    if "features" not in file or not isinstance(file.get("coords"), h5py.Dataset):
        holds = "patch coordinates but no features" if "coords" in file else "no patch coordinates"
        raise MoozyError(
            f"{path} holds {holds}. Give a TRIDENT, AtlasPatch or CLAM file with both features "
            "and coords, or the slide itself."
        )


def _feature_dataset(
    file: h5py.File, path: Path, encoder: str
) -> tuple[h5py.Dataset, EncoderIdentity | None]:
    _require_features(file, path)
    by_name = _named_datasets(file["features"])
    if not by_name and isinstance(file["features"], h5py.Dataset):
        return numeric(file["features"]), None
    if encoder not in by_name:
        raise MoozyError(
            f"{path} holds features from {', '.join(by_name) or 'no encoder'}, but the model needs "
            f"those of {encoder}. Give the slide itself, or features from that encoder."
        )
    dataset = numeric(by_name[encoder])
    return dataset, EncoderIdentity(encoder, _text(dataset.attrs.get("encoder_sha256")))


def _named_datasets(stored: h5py.Group | h5py.Dataset) -> dict[str, h5py.Dataset]:
    if isinstance(stored, h5py.Group):
        return {canonical_encoder_name(str(name)): node for name, node in stored.items()}
    name = _text(stored.attrs.get("encoder"))
    return {canonical_encoder_name(name): stored} if name else {}


def _grid(file: h5py.File, path: Path) -> tuple[PatchGrid, tuple[str, ...]]:
    coords = numeric(file["coords"])
    if coords.ndim != 2 or coords.shape[1] < 2 or not len(coords):
        raise _refusal(path, f"holds no patches: its coords are {coords.shape}")
    require_patch_count(path, len(coords))
    stated_xy = np.asarray(coords[:, :2], np.float64)
    if not (np.abs(stated_xy) < 2**31).all():
        raise _refusal(path, "has coordinates that lie on no slide")
    xy = np.rint(stated_xy).astype(np.int64)
    facts = ChainMap(dict(coords.attrs), dict(file.attrs))
    patch_size = _positive(facts, "patch_size")
    with parsing():
        side = _stated_side(facts)
        origin_x, origin_y = map(int, facts.get("scan_origin_xy", (0, 0)))
    grid = PatchGrid(
        xy,
        side,
        None if patch_size is None else round(patch_size),
        _positive(facts, "level0_magnification"),
        _positive(facts, "target_magnification"),
        _positive(facts, "mpp"),
        (origin_x, origin_y),
    )
    if side:
        return grid, ()
    side = _spacing(xy, path)
    guess = f"The file states no patch side; {side} pixels was inferred from the patches' spacing."
    return replace(grid, level0_side=side), (guess,)


def _stated_side(facts: Mapping[str, Any]) -> int:
    """Give a patch's side in level-0 pixels, or 0 where the file does not settle it."""
    if side := _positive(facts, "patch_size_level0"):
        return round(side)
    size = _positive(facts, "patch_size") or 0
    base = _positive(facts, "level0_magnification")
    target = _positive(facts, "target_magnification")
    if base and target:
        return round(size * base / target)
    at_level0 = "patch_level" in facts and not np.any(facts["patch_level"])
    return round(size * (_positive(facts, "downsample") or (1 if at_level0 else 0)))


def _spacing(xy: Ints, path: Path) -> int:
    """Give the commonest step from a patch to its nearest neighbour, in level-0 pixels."""
    distinct = np.unique(xy, axis=0)
    if len(distinct) < 2:
        raise MoozyError(
            f"{path} states no patch size, and one patch does not show it. Add the attribute "
            "patch_size_level0 to its coords, or give the slide itself."
        )
    steps = KDTree(distinct).query(distinct, k=2, p=np.inf)[0][:, 1]
    values, counts = np.unique(steps, return_counts=True)
    return int(values[counts.argmax()])


def _positive(facts: Mapping[str, Any], name: str) -> float | None:
    """Read an attribute as a positive number, or give None if it is anything else."""
    try:
        number = float(np.ravel(facts[name])[0])
    except (KeyError, IndexError, TypeError, ValueError):
        return None
    if not 0 < number < 2**31:
        return None
    return int(number) if number.is_integer() else number


def _text(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is None else str(value)
