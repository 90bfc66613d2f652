"""Write the models and files that the benchmarks work on. Each imports only what it needs."""

import json
import math
from pathlib import Path

import numpy as np

TILE, PATTERN_TILES = 256, 8


def write_checkpoint(path: Path) -> None:
    """Write a model of the published size, with seeded weights."""
    import torch

    from napari_moozy.models.moozy.case_transformer import CaseTransformerConfig
    from napari_moozy.models.moozy.checkpoint import checkpoint_contents
    from napari_moozy.models.moozy.seeded import seeded_networks
    from napari_moozy.models.moozy.slide_encoder import SlideEncoderConfig

    networks = seeded_networks(SlideEncoderConfig(), CaseTransformerConfig(), seed=0)
    torch.save(checkpoint_contents(networks), path)


def write_features(path: Path, patches: int) -> Path:
    """Write random features on a round piece of tissue, which has the fewest far patches."""
    from napari_moozy.records import EncoderIdentity, PatchFeatures, PatchGrid
    from napari_moozy.store.features import feature_file_bytes

    side = 2 * math.isqrt(patches)
    cells = np.indices((side, side)).reshape(2, -1).T
    nearest = np.sort(np.argsort(np.hypot(*(cells - side / 2).T), kind="stable")[:patches])
    grid = PatchGrid(cells[nearest] * 224, 224, 224, 20, 20)
    values = np.random.default_rng(0).standard_normal((patches, 384), np.float32)
    path.write_bytes(
        feature_file_bytes(PatchFeatures(grid, values, EncoderIdentity("lunit-vits8")))
    )
    return path


def write_patch_encoder(folder: Path) -> Path:
    """Write the published patch encoder's architecture, with seeded weights."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    folder.mkdir()
    name = "vit_small_patch8_224"
    save_file(timm.create_model(name, num_classes=0).state_dict(), folder / "model.safetensors")
    steps = {"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.9}
    config = {"architecture": name, "pretrained_cfg": steps | {"num_classes": 0}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_slide(path: Path, width: int, height: int, mpp: float = 0.25) -> None:
    """Write a JPEG pyramid with an ellipse of tissue, which repeats a pattern of 8 x 8 tiles."""
    import tifffile
    from PIL import Image

    from napari_moozy.samples.synthetic import SyntheticSlide

    side = TILE * PATTERN_TILES
    pattern = Image.fromarray(SyntheticSlide(6000, 6000, seed=1).render(2000, 2000, side, side))
    glass = _jpeg(np.full((TILE, TILE, 3), 243, np.uint8))
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in (4**level for level in range(5) if width // 4**level > 1000):
            pixels = np.tile(np.asarray(pattern.reduce(factor)), (factor, factor, 1))
            tissue = [
                [_jpeg(pixels[y : y + TILE, x : x + TILE]) for x in range(0, side, TILE)]
                for y in range(0, side, TILE)
            ]
            rows, columns = (-(-length // factor // TILE) for length in (height, width))
            tiles = (
                tissue[y % PATTERN_TILES][x % PATTERN_TILES]
                if np.hypot(y / rows - 0.5, x / columns - 0.5) < 0.35
                else glass
                for y, x in np.ndindex(rows, columns)
            )
            tiff.write(
                tiles,
                shape=(-(-height // factor), -(-width // factor), 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                subfiletype=int(factor > 1),
                resolution=(1e4 / mpp / factor,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )


def _jpeg(tile: np.ndarray) -> bytes:
    import imagecodecs

    return imagecodecs.jpeg8_encode(np.ascontiguousarray(tile), level=80, subsampling="420")
