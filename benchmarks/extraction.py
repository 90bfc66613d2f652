"""Measure the way from a slide file to features, to a first heatmap, and to a cached result."""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Rates, machine, verdict
from PIL import Image
from workloads import write_checkpoint, write_patch_encoder, write_slide

# Eleven whole blocks, the last one's projections, and the patch embedding.
PATCH_OPERATIONS = 2 * 785 * 384 * (11 * (12 * 384 + 2 * 785) + 3 * 384 + 192)
PEER_BATCH, FIRST_HEATMAP_SHARE = 32, 20


def planned(path: Path, mpp: float | None = None) -> Any:
    """Plan a slide's patches with the default options."""
    from napari_moozy.pipeline.plan import plan_slide
    from napari_moozy.records import Cutting, no_progress
    from napari_moozy.slides.slide import open_slide
    from napari_moozy.store.files.watch import Watch

    return plan_slide(open_slide(path, mpp), Watch(path), Cutting(), no_progress)


def ours(path: Path, folder: Path, device: str, precision: str) -> Callable[[], Any]:
    """Load the patch encoder, and give the work of extracting a slide's features."""
    from napari_moozy.models.device import choose_compute
    from napari_moozy.pipeline.features.extraction import Extraction
    from napari_moozy.pipeline.patch_encoder import PatchEncoder
    from napari_moozy.records import no_progress

    plan = planned(path)
    encoder = PatchEncoder.named(str(folder))
    encoder.network(no_progress)
    extraction = Extraction([plan], encoder, choose_compute(device, precision), no_progress)
    extraction.width()
    print(f"  {precision} runs in {extraction.slides[0].precision}", file=sys.stderr)
    return lambda: extraction.finish()[0].values


def on_white(region: Image.Image) -> Image.Image:
    """Fill what overhangs the slide's edge, which OpenSlide leaves transparent."""
    return Image.alpha_composite(Image.new("RGBA", region.size, "white"), region).convert("RGB")


def patch_by_patch(path: Path, folder: Path, device: str) -> Callable[[], Any]:
    """Give the same work done the plain way, with OpenSlide and timm."""
    import openslide
    import timm.data
    import torch

    corners = planned(path).grid.level0_xy.tolist()
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    network.eval().to(device)(torch.zeros(1, 3, 224, 224, device=device))

    def work() -> Any:
        features = []
        with openslide.OpenSlide(path) as slide, torch.inference_mode():
            for start in range(0, len(corners), PEER_BATCH):
                places = corners[start : start + PEER_BATCH]
                patches = (on_white(slide.read_region(xy, 0, (224, 224))) for xy in places)
                batch = torch.stack([transform(patch) for patch in patches])
                features.append(network(batch.to(device)).cpu().numpy())
        return np.concatenate(features)

    return work


def first_heatmap(analysis: dict[str, Any], whole: bool) -> Callable[[], Any]:
    """Give work that times the first preview, and counts the patches done and in all.

    It starts as the viewer's process does, with nothing imported. Unless ``whole``, it stops once
    the target is proved.
    """

    def work() -> tuple[float, int, int]:
        started = time.perf_counter()
        first = [math.inf]
        counts = [0, 0]
        from napari_moozy import analyze_case
        from napari_moozy.progress import EncodingStep

        def progress(what: str, *done_and_total: int) -> None:
            if isinstance(what, EncodingStep):
                counts[:] = done_and_total
            if not whole and time.perf_counter() - started > FIRST_HEATMAP_SHARE * min(first):
                raise InterruptedError

        def note(_: object) -> None:
            first.append(time.perf_counter() - started)

        with suppress(InterruptedError):
            analyze_case(**analysis, progress=progress, on_preview=note)
        return min(first), counts[0], counts[1]

    return work


def twice(analysis: dict[str, Any]) -> Callable[[], Any]:
    """Analyse a case, and give the work of doing so again, which counts the calls of networks."""
    from torch.nn.modules.module import register_module_forward_pre_hook

    from napari_moozy import analyze_case

    started = time.perf_counter()
    calls = []
    analyze_case(**analysis)
    first_s = time.perf_counter() - started
    register_module_forward_pre_hook(lambda *_: calls.append(1))
    return lambda: (analyze_case(**analysis).key, first_s, len(calls))


def least_cosine(a: np.ndarray, b: np.ndarray) -> float:
    """Give the lowest cosine between matching rows of two arrays."""
    return float(((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min())


class Table:
    """Each of this table's rows is a method, which measures it and prints it."""

    def __init__(self, folder: Path, device: str, repeats: int) -> None:
        self.folder = folder
        self.device = device
        self.repeats = repeats
        self.rates = Rates(device)
        self.encoder = write_patch_encoder(folder / "encoder")
        write_checkpoint(folder / "seeded.pt")

    def features(self, path: Path) -> None:
        """Compare our extraction in each precision with the plain way."""
        given = path, self.encoder, self.device
        targets = {"fp32": 1.7, "bf16": 2.5}
        if self.device == "cpu":
            import torch

            from napari_moozy.pipeline.features.fast_precision import has_bf16

            fast = 4 if has_bf16() or torch.cpu._is_vnni_supported() else 3
            targets = {"fp32": 1.7, "int8": fast, "fast": fast}
        contenders = {name: partial(ours, *given, name) for name in targets}
        peer, *runs = self.rates.compare(
            {"timm": partial(patch_by_patch, *given)} | contenders, self.repeats
        )
        count = len(peer.value)
        print(f"Features of {count:,} patches, patch by patch: {count / peer.seconds:.3g} a second")
        for (name, target), run in zip(targets.items(), runs, strict=True):
            speed = peer.seconds / run.seconds
            share = self.rates.share(count * PATCH_OPERATIONS, run.seconds)
            print(
                f"  in {name}: {count / run.seconds:.3g} a second, {speed:.2f}x, {target}x "
                f"{verdict(speed >= target)}; {share}; "
                f"least cosine {least_cosine(peer.value, run.value):.5f}"
            )

    def again(self, path: Path) -> None:
        """Show that an unchanged case calls no network."""
        (second,) = self.rates.compare({"again": partial(twice, self._analysis(path))}, 1)
        _, first_s, calls = second.value
        print(
            f"An unchanged case: {first_s:.3g} s, then {second.seconds:.2g} s with {calls} calls "
            f"of a network; none {verdict(not calls)}"
        )

    def first_heatmap(self, patches: int, whole: bool) -> None:
        """Show how early the first heatmap comes, on a slide of about so many patches."""
        work = partial(first_heatmap, self._analysis(self.slide(patches)), whole)
        (run,) = self.rates.compare({"cold": work}, 1)
        first_s, done, total = run.value
        share = self.rates.share(done * PATCH_OPERATIONS, run.seconds)
        print(
            f"First heatmap after {first_s:.3g} s. After {run.seconds:.4g} s, {done:,} of "
            f"{total:,} patches were done, at {share}; "
            f"a twentieth {verdict(run.seconds >= FIRST_HEATMAP_SHARE * first_s)}"
        )

    def slide(self, patches: int) -> Path:
        """Write a slide at 20x of roughly so many patches, and give its path."""
        side = round(224 * math.sqrt(patches / math.pi) / 0.35)
        path = self.folder / f"{patches}.tif"
        write_slide(path, side, side, mpp=0.5)
        return path

    def _analysis(self, path: Path) -> dict[str, Any]:
        networks = {"model": self.folder / "seeded.pt", "patch_encoder": self.encoder}
        return {"paths": path, "device": self.device, **networks}


def main() -> None:
    """Read the arguments, and print the rows that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--slide", type=Path, help="a small real one, scanned at 20x")
    parser.add_argument("--whole", action="store_true", help="run the cold slide to its end")
    parser.add_argument("--only", choices=["features", "again", "first"], action="append")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        table = Table(Path(scratch), "cpu", arguments.repeats)
        rows = {
            "features": lambda: table.features(arguments.slide or table.slide(96)),
            "again": lambda: table.again(arguments.slide or table.slide(48)),
            "first": lambda: table.first_heatmap(8000, arguments.whole),
        }
        for name in arguments.only or rows:
            rows[name]()


if __name__ == "__main__":
    main()
