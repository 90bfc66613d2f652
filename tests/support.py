"""Files that tests write for themselves."""

from pathlib import Path

import h5py
import numpy as np
import tifffile
import torch

from napari_moozy.models.moozy.case_transformer import CaseTransformerConfig
from napari_moozy.models.moozy.checkpoint import checkpoint_contents
from napari_moozy.models.moozy.seeded import seeded_networks
from napari_moozy.models.moozy.slide_encoder import SlideEncoderConfig

DATA = Path(__file__).parent / "data"
SMALL = DATA / "small.pt"
CONFORMANCE_CASE = [DATA / f"{name}.h5" for name in ("a_trident", "b_atlaspatch", "c_one_patch")]
PINK = (225, 140, 190)


def stained(width, height, box=None, seed=0):
    """White glass with a noisy pink rectangle (left, top, right, bottom)."""
    left, top, right, bottom = box or (0, 0, width, height)
    pixels = np.full((height, width, 3), 245, np.uint8)
    noise = np.random.default_rng(seed).integers(-25, 25, (bottom - top, right - left, 3))
    pixels[top:bottom, left:right] = PINK + noise
    return pixels


def write_tiff(path, pixels, mpp=0.5, downsamples=(1, 4), **options):
    """A lossless pyramid. Each level is the mean of squares of level 0."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as tiff:
        for factor in downsamples:
            rows, columns = (side // factor for side in pixels.shape[:2])
            squares = pixels[: rows * factor, : columns * factor].reshape(
                rows, factor, -1, factor, 3
            )
            resolution = {}
            if mpp is not None:
                resolution = {
                    "resolution": (1e4 / mpp / factor,) * 2,
                    "resolutionunit": "CENTIMETER",
                }
            level = squares.mean((1, 3)).round().astype(np.uint8) if factor > 1 else pixels
            tiff.write(
                level,
                tile=(256, 256),
                photometric="rgb",
                subfiletype=int(factor > 1),
                metadata=None,
                **resolution,
                **options,
            )
    return path


def write_trident(path, values, xy=None, encoder="lunit-vits8", **attributes):
    if xy is None:
        xy = 224 * np.stack(np.divmod(np.arange(len(values)), 40)[::-1], axis=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = values, xy
        if encoder is not None:
            file["features"].attrs["encoder"] = encoder
        file["coords"].attrs.update(attributes or {"patch_size": 224, "patch_size_level0": 224})
    return path


def random_features(patches, width=384, seed=0):
    return np.random.default_rng(seed).standard_normal((patches, width)).astype(np.float32)


def write_checkpoint(path, feat_dim=384, patch_encoder=None):
    networks = seeded_networks(
        SlideEncoderConfig(feat_dim, d_model=32, n_layers=2, n_heads=4, dim_feedforward=64),
        CaseTransformerConfig(32, num_layers=1, num_heads=4, dim_feedforward=64),
        seed=1,
        patch_encoder=patch_encoder,
    )
    torch.save(checkpoint_contents(networks), path)
    return path


def edited_checkpoint(path, edit):
    contents = torch.load(SMALL, weights_only=True)
    edit(contents)
    torch.save(contents, path)
    return path


def folder_bytes(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
