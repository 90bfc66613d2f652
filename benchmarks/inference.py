"""Time and memory of the full-size model beside the authors' package, on the CPU in float32."""

import argparse
import math
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import compare, install_peer, machine, verdict


def write_checkpoint(path: Path) -> None:
    import torch

    from napari_moozy.models.case_transformer import CaseTransformerConfig
    from napari_moozy.models.checkpoint import checkpoint_contents
    from napari_moozy.models.seeded import seeded_networks
    from napari_moozy.models.slide_encoder import SlideEncoderConfig

    networks = seeded_networks(SlideEncoderConfig(), CaseTransformerConfig(), seed=0)
    torch.save(checkpoint_contents(networks), path)


def write_features(path: Path, patches: int) -> Path:
    """Random features on one round piece of tissue, the layout with the fewest far patches."""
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


def ours(checkpoint: Path, features: Path, heatmaps: bool) -> Callable[[], Any]:
    from napari_moozy import analyze_case, load_model

    model = load_model(checkpoint)
    return lambda: analyze_case([features], model, heatmaps=heatmaps, device="cpu").embedding


def authors(checkpoint: Path, features: Path) -> Callable[[], Any]:
    import torch
    from moozy.data.stage2 import load_stage2_slide_sample
    from moozy.encoding import run_case_encoding
    from moozy.models.factory import load_stage2_inference_model

    cpu = torch.device("cpu")
    model = load_stage2_inference_model(str(checkpoint), cpu)

    def work() -> Any:
        slide = load_stage2_slide_sample("slide", str(features), max_valid_tokens_per_slide=0)
        with torch.no_grad():
            return np.asarray(run_case_encoding(model, [slide], cpu, False)["cls"][0])

    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--large", action="store_true", help="also 50,000 patches, once")
    arguments = parser.parse_args()
    install_peer("moozy==0.1.1")
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = Path(scratch, "seeded.pt")
        write_checkpoint(checkpoint)
        features = write_features(Path(scratch, "mean.h5"), 8192)
        contenders = {
            "moozy 0.1.1": partial(authors, checkpoint, features),
            "embedding": partial(ours, checkpoint, features, heatmaps=False),
            "all heatmaps": partial(ours, checkpoint, features, heatmaps=True),
        }
        peer, embedding, maps = compare(contenders, arguments.repeats).values()
        speed = peer.seconds / embedding.seconds
        print(f"8,192 patches, moozy 0.1.1: {peer.seconds:.1f} s, {peer.peak_gb:.2f} GB")
        print(
            f"8,192 patches, embedding: {embedding.seconds:.1f} s, {speed:.2f}x (2x "
            f"{verdict(speed >= 2)}), {embedding.peak_gb:.2f} GB (2 GB "
            f"{verdict(embedding.peak_gb < 2)}), differs by at most "
            f"{np.abs(peer.value - embedding.value).max():.1e}"
        )
        print(
            f"8,192 patches, all heatmaps: {maps.seconds:.1f} s, {maps.peak_gb:.2f} GB "
            f"(3.5 GB {verdict(maps.peak_gb < 3.5)})"
        )
        if arguments.large:
            features = write_features(Path(scratch, "large.h5"), 50_000)
            (large,) = compare({"large": partial(ours, checkpoint, features, False)}, 1).values()
            print(
                f"50,000 patches, embedding: {large.seconds:.0f} s, {large.peak_gb:.2f} GB "
                f"(4 GB {verdict(large.peak_gb < 4)})"
            )


if __name__ == "__main__":
    main()
