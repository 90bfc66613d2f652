"""Read features in the layouts of TRIDENT, AtlasPatch, CLAM and STAMP, and write TRIDENT's."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import VERSION_KEY
from napari_moozy.limits import MAX_FEATURE_WIDTH
from napari_moozy.records import (
    PATCH_METHOD,
    RAW_COLOUR,
    EncoderIdentity,
    Floats,
    Ints,
    PatchFeatures,
)
from napari_moozy.store.coordinates import EXTRACT_AGAIN, grid_in, is_stamp, refusal
from napari_moozy.store.encoder_names import UNNAMED, stored_encoder_name
from napari_moozy.store.files.atomic import write_file
from napari_moozy.store.files.hdf5 import (
    hdf5_bytes,
    numeric,
    positive_fact,
    read_array,
    reading_hdf5,
    skipping_bad_file,
    text_of,
)

FEATURE_NAMES = ("features", "feats")
_PASSED_OVER = "passed_over_coords"
_ROWS_IN_CHECKSUM = 16


def read_features(path: Path, encoder: str, mpp: float | None = None) -> PatchFeatures:
    """Read a file's features, refusing those of any encoder but the one named.

    ``mpp`` is the slide's, and is needed only for coordinates that are in microns.
    """
    with open_features(path, encoder, mpp) as file:
        values, passed_over = file.read(), file.passed_over_xy
    warnings = (*file.warnings, *taken_to_be(file.encoder, encoder))
    made_with = file.colour, file.patch_method
    return PatchFeatures(file.grid, values, file.encoder, warnings, *made_with, passed_over)


def taken_to_be(stated: EncoderIdentity | None, encoder: str) -> tuple[str, ...]:
    """Warn if a file that names no patch encoder is taken to be of a particular one."""
    if stated or encoder.startswith(UNNAMED):
        return ()
    return (f"The file names no patch encoder; it is taken to be {encoder}.",)


class FeatureRows:
    """This is an open feature file, of which only the rows that are asked for are read."""

    def __init__(self, file: h5py.File, path: Path, encoder: str, mpp: float | None) -> None:
        self._dataset, self.encoder = feature_dataset(file, path, encoder)
        self._path = path
        self.grid, of_grid = grid_in(file, path, mpp)
        self.slide_fingerprint = text_of(file.attrs.get("slide_fingerprint"))
        self.warnings = (*(text_of(file.attrs.get("warnings")) or "").splitlines(), *of_grid)
        self.passed_over_xy = passed_over_in(file)
        self.colour = text_of(self._dataset.attrs.get("colour"))
        self.patch_method = patch_method_of(self._dataset)
        if self._dataset.ndim != 2 or len(self._dataset) != len(self.grid):
            shape = self._dataset.shape
            raise refusal(path, f"has {len(self.grid)} coordinates, but features of shape {shape}")
        self.width: int = self._dataset.shape[1]
        require_width(path, self.width)

    def read(self, rows: Ints | None = None) -> Floats:
        """Read the features [rows, width] of ascending rows.

        With no rows given, read the whole file, which must hold some tissue.
        """
        if rows is not None and (np.diff(rows) <= 0).any():  # h5py's refusal would read as damage.
            raise ValueError("The rows must ascend.")
        return as_features(self._dataset[() if rows is None else rows], self._path, rows)

    def checksums(self) -> tuple[str, ...]:
        """Give what knows this slide again under any name: its own checksum, and its features'.

        The second is of a few rows, so that it is quick and outlasts a change of the file's layout.
        """
        rows = np.unique(np.linspace(0, len(self.grid) - 1, _ROWS_IN_CHECKSUM).astype(np.int64))
        own = self.read(rows).tobytes() + self.grid.level0_xy[rows].astype(np.int64).tobytes()
        return tuple(filter(None, (self.slide_fingerprint, hashlib.sha256(own).hexdigest())))


@contextmanager
def open_features(path: Path, encoder: str, mpp: float | None = None) -> Iterator[FeatureRows]:
    """Open a file to read some of its rows, refusing any encoder but the one named."""
    with reading_hdf5(path, EXTRACT_AGAIN) as file:
        yield FeatureRows(file, path, encoder, mpp)


def as_features(stored: np.ndarray, path: Path, rows: Ints | None = None) -> Floats:
    """Check what was read from some rows of a file, or from all of it, and give it as float32."""
    with np.errstate(over="ignore"):
        values = np.array(stored, np.float32, copy=None if stored.flags.writeable else True)
    bad = np.flatnonzero(~np.isfinite(values).all(axis=1))
    if len(bad):
        row = bad[0] if rows is None else rows[bad[0]]
        raise refusal(path, f"has NaN or infinite features, first in row {row}")
    if rows is None and not values.any():
        raise refusal(path, "holds no tissue: all its features are zero")
    return values


def require_width(path: Path, width: int) -> None:
    """Refuse features that are wider than any encoder's."""
    if width > MAX_FEATURE_WIDTH:
        limit = f"over the limit of {MAX_FEATURE_WIDTH:,}"
        raise refusal(path, f"has features of width {width:,}, {limit}")


def widths_in(path: Path) -> dict[str | None, int]:
    """Give the width of each encoder's features in a file. None stands for an unnamed encoder."""
    with reading_hdf5(path, EXTRACT_AGAIN) as file:
        return {name: (numeric(node).shape or (0,))[-1] for name, node in _datasets(file).items()}


def encoders_in(path: Path) -> list[str]:
    """List the patch encoders whose features a file holds; none if it names none."""
    return [name for name in widths_in(path) if name]


def passed_over_in(file: h5py.File) -> Ints | None:
    """Read the corners of the patches that a sample lacks, or give None if it is no sample."""
    return read_array(file[_PASSED_OVER], None, 2, kinds="iu") if _PASSED_OVER in file else None


def patch_method_of(features: h5py.Dataset) -> int | None:
    """Give the way in which we cut a dataset's patches, or None for another tool's."""
    is_ours = text_of(features.attrs.get("colour")) == RAW_COLOUR  # The first release says no more.
    return int(positive_fact(features.attrs, "patch_method") or 1) if is_ours else None


def feature_file_bytes(
    features: PatchFeatures,
    slide_fingerprint: str | None = None,
    settings: str | None = None,
    **extra: Floats,
) -> bytes:
    """Build a file in TRIDENT's layout, with ``extra`` datasets beside the features."""
    grid, encoder = features.grid, features.encoder
    of_file: dict[str, object] = {"slide_fingerprint": slide_fingerprint, "settings": settings}
    if (features.patch_method or 1) > 1:  # The first release would mix them in, or replace them.
        of_file[VERSION_KEY] = 2
    of_file["warnings"] = "\n".join(features.warnings) or None
    of_features = {"colour": features.colour, "patch_method": features.patch_method}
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
    datasets: dict[str, Any] = {"features": features.values, **extra}
    attributes: dict[str, Any] = {"/": of_file, "features": of_features}
    if features.passed_over_xy is not None:
        datasets[_PASSED_OVER], of_file[VERSION_KEY] = features.passed_over_xy, 2
    if grid.has_coordinates:
        datasets["coords"], attributes["coords"] = grid.level0_xy, of_coords
    return hdf5_bytes(datasets, attributes)


def extraction_of(path: Path) -> tuple[str | None, str | None, float | None]:
    """Give the slide's fingerprint, the encoder and the magnification, if we wrote the file."""
    with skipping_bad_file(), reading_hdf5(path, "") as file:
        return (
            text_of(file.attrs["slide_fingerprint"]),
            stored_encoder_name(text_of(file["features"].attrs["encoder"]) or ""),
            positive_fact(file["coords"].attrs, "target_magnification"),
        )
    return None, None, None


def is_cut_the_old_way(path: Path) -> bool:
    """Tell whether an earlier release wrote a file, having cut its patches in another way."""
    with skipping_bad_file(), reading_hdf5(path, "") as file:
        return (patch_method_of(file["features"]) or PATCH_METHOD) < PATCH_METHOD
    return False


def features_made_with(path: Path, settings: str, encoder: str) -> PatchFeatures | None:
    """Read a file that we wrote with these settings, or give None for any other or a bad one."""
    with skipping_bad_file():
        with reading_hdf5(path, "") as file:
            is_same = text_of(file.attrs.get("settings")) == settings
        return read_features(path, encoder) if is_same else None
    return None


def write_features(
    path: Path, features: PatchFeatures, slide_fingerprint: str, settings: str | None = None
) -> None:
    """Write a feature file that notes its slide, and the ``settings`` that it was made with."""
    write_file(path, feature_file_bytes(features, slide_fingerprint, settings))


def features_node(file: h5py.File) -> h5py.Group | h5py.Dataset | None:
    """Give a file's features, which in AtlasPatch's layout are a group with each encoder's."""
    return next((file[name] for name in FEATURE_NAMES if name in file), None)


def feature_dataset(
    file: h5py.File, path: Path, encoder: str
) -> tuple[h5py.Dataset, EncoderIdentity | None]:
    """Find an encoder's features in an open file, or those that name no encoder."""
    by_name = _datasets(file)
    if not by_name:
        raise _no_features(file, path)
    if None in by_name:
        return numeric(by_name[None]), None
    if stored_encoder_name(encoder) not in by_name:
        held = ", ".join(map(str, _datasets_as_named(file)))
        raise MoozyError(
            f"{path} holds features from {held}, but the model needs those "
            f"of {encoder}. Give the slide itself, or features from that encoder."
        )
    dataset = numeric(by_name[stored_encoder_name(encoder)])
    return dataset, EncoderIdentity(encoder, text_of(dataset.attrs.get("encoder_sha256")))


def require_features(path: Path) -> None:
    """Refuse a file that holds no features, such as one of coordinates alone."""
    with reading_hdf5(path, EXTRACT_AGAIN) as file:
        if not _datasets(file):
            raise _no_features(file, path)


def _no_features(file: h5py.File, path: Path) -> MoozyError:
    if "coords" not in file:
        return refusal(path, f"holds no dataset called {' or '.join(FEATURE_NAMES)}")
    return MoozyError(
        f"{path} holds patch coordinates but no features. Give it with its slide, to encode them.",
        settings=["patches"],
    )


def _datasets(file: h5py.File) -> dict[str | None, h5py.Dataset]:
    named = _datasets_as_named(file).items()
    return {name and stored_encoder_name(name): dataset for name, dataset in named}


def _datasets_as_named(file: h5py.File) -> dict[str | None, h5py.Dataset]:
    stored = features_node(file)
    if stored is None:
        return {}
    if isinstance(stored, h5py.Group):
        return {str(name): node for name, node in stored.items()}
    # STAMP names the maker of a slide's embedding its encoder, and that of patches' its extractor.
    of_stamp = file.attrs.get("encoder", file.attrs.get("extractor")) if is_stamp(file) else None
    name = text_of(stored.attrs.get("encoder", of_stamp))
    return {name or None: stored}
