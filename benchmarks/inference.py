"""Measure the way from a feature file to an embedding and heatmaps, beside the authors' package.

The CPU works in float32 and a GPU in bfloat16. Loading the model is not timed.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Measured, Rates, install_peer, machine, unpack_release, verdict
from workloads import write_checkpoint, write_features

PEER = "moozy==0.1.1"


def operations(patches: int, backward_passes: int = 0) -> float:
    """Count the operations of five whole blocks and the last one's keys and values."""
    linear = 2 * patches * 768 * (384 + (5 * 12 + 2) * 768)
    attention = 5 * 4 * patches**2 * 768
    return linear * (1 + backward_passes) + attention * (1 + 2.5 * backward_passes)


def ours(checkpoint: Path, file: Path, device: str, heatmaps: bool) -> Callable[[], Any]:
    """Load our model, and give the work of reading and encoding a feature file."""
    from napari_moozy.models.device import choose_compute
    from napari_moozy.options import AnalysisOptions
    from napari_moozy.pipeline.loading import load_model
    from napari_moozy.records import no_progress
    from napari_moozy.store.features import read_features

    model = load_model(checkpoint)
    compute = choose_compute(device)
    settings = AnalysisOptions(heatmaps=heatmaps)

    def work() -> Any:
        slides = {"slide": read_features(file, model.patch_encoder.name)}
        return model.slide_model.encode(slides, settings, compute, no_progress).embedding

    return _warmed(work, device)


def analysis(checkpoint: Path, file: Path, source: Path | None) -> Callable[[], Any]:
    """Give the work of all heatmaps on a CPU, through the public function of any release."""
    if source is not None:
        sys.path.insert(0, str(source))
    from napari_moozy import analyze_case, load_model

    model = load_model(checkpoint)
    return lambda: np.array([*analyze_case(file, model, device="cpu").slides[0].maps.values()])


def our_relevance(checkpoint: Path, file: Path, device: str) -> Callable[[], Any]:
    """Give the work of the paper's map alone, as the peer is asked for."""
    import torch

    from napari_moozy.models.device import choose_compute
    from napari_moozy.models.moozy.checkpoint import read_checkpoint
    from napari_moozy.models.tokens import choose_tokens
    from napari_moozy.store.features import read_features

    encoder = read_checkpoint(checkpoint).slide_encoder.to(device)
    compute = choose_compute(device)

    def work() -> Any:
        slide = read_features(file, "lunit-vits8")
        tokens = choose_tokens(slide, None).in_compact_order()
        features = torch.from_numpy(slide.values[tokens.rows]).to(device)[None]
        positions = torch.from_numpy(tokens.positions).to(device)[None]
        with compute.running():
            with compute.autocast():
                embedding = encoder(features.requires_grad_(), positions).embedding
            relevance = _relevance(embedding, features)
        return relevance[np.lexsort(tokens.positions.T)]  # The peer's are in raster order.

    return _warmed(work, device)


def authors(checkpoint: Path, file: Path, device: str, relevance: bool) -> Callable[[], Any]:
    """Give the same work done by the authors' package, with or without the relevance map."""
    import torch
    from moozy.data.stage2 import load_stage2_slide_sample
    from moozy.encoding import run_case_encoding
    from moozy.models.factory import load_stage2_inference_model

    model = load_stage2_inference_model(str(checkpoint), torch.device(device)).requires_grad_(False)

    def embed() -> Any:
        slide = load_stage2_slide_sample("slide", str(file), max_valid_tokens_per_slide=0)
        encoded = run_case_encoding(model, [slide], torch.device(device), device == "cuda")
        return encoded["cls"][0].float().cpu().numpy()

    if not relevance:
        return _warmed(embed, device)

    def stop(_: Any, *inputs: Any) -> None:
        raise InterruptedError(*inputs)

    # Their function allows no gradient, so it only supplies the slide encoder's arguments.
    with model.slide_encoder.register_forward_pre_hook(stop, with_kwargs=True):
        try:
            embed()
        except InterruptedError as stopped:
            (grid,), others = stopped.args
    others = {name: arg.clone() if torch.is_tensor(arg) else arg for name, arg in others.items()}

    def explain() -> Any:
        features = grid.clone().requires_grad_()
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            embedding = model.slide_encoder(features, **others)[0]
        return _relevance(embedding, features)[~others["invalid_mask"].flatten().cpu().numpy()]

    return _warmed(explain, device)


def _relevance(embedding: Any, features: Any) -> Any:
    """Compute the map of Equations 25 and 26 of the MOOZY paper."""
    (embedding.float().square().sum() / 2).backward()
    return (features * features.grad).detach().abs().sum(-1).flatten().float().cpu().numpy()


def _warmed(work: Callable[[], Any], device: str) -> Callable[[], Any]:
    """Do the work once beforehand on a GPU, which compiles and loads its kernels on first use."""
    if device != "cpu":
        work()
    return work


class Table:
    """Each of this table's rows is a method, which measures it and prints it."""

    def __init__(self, folder: Path, device: str, repeats: int) -> None:
        self.folder = folder
        self.device = device
        self.repeats = repeats
        self.checkpoint = folder / "seeded.pt"
        self.rates = Rates(device)
        write_checkpoint(self.checkpoint)

    def embedding(self, patches: int, target: float) -> None:
        """Compare the embedding alone, against a target speed-up."""
        from torch import OutOfMemoryError

        given = self._given(patches)
        both = {"moozy": partial(authors, *given, False), "ours": partial(ours, *given, False)}
        try:
            peer, run = self.rates.compare(both, self.repeats)
        except OutOfMemoryError:
            (run,) = self.rates.compare({"ours": both["ours"]}, self.repeats)
            cost = self._cost(run, operations(patches))
            print(f"Embedding, {patches:,} patches: moozy runs out of memory; ours {cost}")
            return
        speed = peer.seconds / run.seconds
        print(
            f"Embedding, {patches:,} patches: moozy {self._cost(peer)}; ours "
            f"{self._cost(run, operations(patches))}; {speed:.2f}x, {target}x "
            f"{verdict(speed >= target)}; differs by {np.abs(peer.value - run.value).max():.1e}"
        )

    def relevance(self, patches: int) -> None:
        """Compare the embedding with the paper's relevance map."""
        given = self._given(patches)
        both = {"moozy": partial(authors, *given, True), "ours": partial(our_relevance, *given)}
        peer, run = self.rates.compare(both, self.repeats)
        speed = peer.seconds / run.seconds
        memory = self._gb(run) / self._gb(peer)
        print(
            f"Embedding and relevance, {patches:,} patches: moozy {self._cost(peer)}; ours "
            f"{self._cost(run, operations(patches, 1))}; {speed:.2f}x, 1.7x "
            f"{verdict(speed >= 1.7)}; "
            f"{memory:.2f} of the memory, a third {verdict(memory <= 1 / 3)}; differs by "
            f"{np.abs(peer.value - run.value).max() / peer.value.max():.1e} of the largest value"
        )

    def heatmaps(self, patches: int) -> None:
        """Measure all our heatmaps, which the peer does not make."""
        (run,) = self.rates.compare({"ours": partial(ours, *self._given(patches), True)}, 1)
        print(
            f"All heatmaps, {patches:,} patches: {self._cost(run, operations(patches, 2))}; "
            f"8 GB {verdict(self._gb(run) < 8)}"
        )

    def heatmaps_beside_release(self, patches: int) -> None:
        """Compare all our heatmaps on a CPU with the first release's, which is taken from git."""
        unpack_release(self.folder)
        given = self._given(patches)[:2]
        sources = {"release": self.folder / "src", "ours": None}
        both = {name: partial(analysis, *given, source) for name, source in sources.items()}
        peer, run = self.rates.compare(both, self.repeats)
        share = run.seconds / peer.seconds
        error = (np.abs(peer.value - run.value).max(1) / peer.value.max(1)).max()
        print(
            f"All heatmaps, {patches:,} patches: the first release {self._cost(peer)}; ours "
            f"{self._cost(run)}; {share:.2f} of its time, half {verdict(share <= 0.5)}; 8 GB "
            f"{verdict(run.peak_gb < 8)}; differs by {error:.1e} of the largest value"
        )

    def _given(self, patches: int) -> tuple[Path, Path, str]:
        return self.checkpoint, write_features(self.folder / f"{patches}.h5", patches), self.device

    def _gb(self, measured: Measured) -> float:
        return measured.peak_gb if self.device == "cpu" else measured.gpu_gb

    def _cost(self, measured: Measured, work: float = 0) -> str:
        share = f", {self.rates.share(work, measured.seconds)}" if work else ""
        return f"{measured.seconds:.4g} s, {self._gb(measured):.2f} GB{share}"


def main() -> None:
    """Read the arguments, and print the CPU's rows."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--large", action="store_true", help="only all heatmaps at 50,000 patches")
    parser.add_argument("--beside-release", type=int, metavar="PATCHES", help="only all heatmaps")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        table = Table(Path(scratch), "cpu", arguments.repeats)
        if arguments.large:
            table.heatmaps(50_000)
            return
        if arguments.beside_release:
            table.heatmaps_beside_release(arguments.beside_release)
            return
        install_peer(PEER)
        table.embedding(8192, target=3)
        table.relevance(4096)


if __name__ == "__main__":
    main()
