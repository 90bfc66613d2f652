"""Check and measure the CUDA path, from the source tree, with no network and no viewer.

    python benchmarks/gpu.py --fetch wheels    # with a network, and the same Python version
    python benchmarks/gpu.py wheels            # on the GPU machine

That machine needs torch, timm, NumPy and h5py. The wheels go into a temporary folder. The exit
status is 1 if a check fails or is left undone; a missed target is only reported.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import harness
import inference
import numpy as np
from workloads import write_features, write_patch_encoder

ROOT = Path(__file__).absolute().parents[1]
PIP = (sys.executable, "-m", "pip", "--quiet")
SMALL = (
    "filelock",
    "huggingface_hub>=1.1",
    "platformdirs",
    "pydantic",
    "pyyaml",
    "rich",
    "scikit-learn",
    "shapely",
    "tomli-w",
    "typer",
)
FOR_SLIDES = (
    "cachetools",
    "dask",
    "imagecodecs",
    "openslide-bin",
    "openslide-python",
    "scikit-image",
)
LAST_START_S = 480  # A step is not begun later, so that all ends within ten minutes.


def fetch(folder: Path, slides: bool) -> None:
    """Download the wheels that the GPU machine lacks."""
    download = [*PIP, "download", "--only-binary=:all:", "--dest", folder]
    subprocess.run([*download, *SMALL, *(FOR_SLIDES if slides else ())], check=True)
    subprocess.run([*download, "--no-deps", inference.PEER], check=True)
    for present in ("numpy", "pillow"):
        for wheel in folder.glob(f"{present}-*.whl"):
            wheel.unlink()


def install(wheels: Path | None, folder: Path) -> None:
    """Make the wheels and the source tree importable, here and in the processes started here."""
    if wheels:
        files = sorted(wheels.glob("*.whl"))
        subprocess.run(
            [*PIP, "install", "--no-index", "--no-deps", "--target", folder, *files], check=True
        )
    # Results record the package's version, which a source tree does not offer.
    (about := folder / "napari_moozy-0.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: napari-moozy\nVersion: 0\n")
    sys.path[:0] = paths = [str(ROOT / "src"), str(ROOT / "trainer"), str(folder)]
    sys.path.append(str(harness.PEERS))
    os.environ |= {
        "PYTHONPATH": os.pathsep.join(paths),
        "NAPARI_MOOZY_CACHE": str(folder / "cache"),
    }


def largest_error(values: np.ndarray, exact: np.ndarray) -> float:
    """Give the largest difference, as a share of the largest exact value. NaN is infinite."""
    return float(np.nan_to_num(np.abs(values - exact).max() / np.abs(exact).max(), nan=np.inf))


def parity(model_file: Path, features_file: Path, device: str) -> None:
    """Check that a device's embedding and maps are the CPU's, and give the error of bf16."""
    import torch
    from scipy.stats import spearmanr

    from napari_moozy.models.attention.fused import can_fuse
    from napari_moozy.models.device import Compute
    from napari_moozy.options import AnalysisOptions
    from napari_moozy.pipeline.loading import load_model
    from napari_moozy.records import no_progress
    from napari_moozy.store.features import read_features

    model = load_model(model_file).slide_model
    slides = {"slide": read_features(features_file, "lunit-vits8")}

    def arrays(*compute: str) -> dict[str, np.ndarray]:
        encoding = model.encode(slides, AnalysisOptions(), Compute(*compute), no_progress)
        return {"embedding": encoding.embedding, **encoding.maps[0]}

    expected, found = arrays("cpu", "fp32"), {}
    for precision, dtype, most in (("fp32", torch.float32, 1e-3), ("bf16", torch.bfloat16, 0.1)):
        found[precision] = arrays(device, precision)
        error = max(largest_error(found[precision][name], expected[name]) for name in expected)
        is_fused = can_fuse(torch.zeros(64, dtype=dtype, device=device))
        print(f"{precision}, {'fused' if is_fused else 'portable'}: within {error:.1e} of the CPU")
        assert error < most
        assert is_fused or device == "cpu"
    for name, exact in found["fp32"].items():
        rough = found["bf16"][name]
        if name == "embedding":
            likeness = f"cosine {rough @ exact / np.linalg.norm(rough) / np.linalg.norm(exact):.6f}"
        else:
            likeness = f"rank correlation {spearmanr(rough, exact).statistic:.4f}"
        print(f"bf16 against fp32, {name}: within {largest_error(rough, exact):.1e}; {likeness}")
    torch.cuda.empty_cache()


def patch_parity(folder: Path, device: str) -> None:
    """Check that a device's patch features are the CPU's."""
    import torch

    from napari_moozy.models.device import choose_compute
    from napari_moozy.models.patch.timm_encoder import TimmEncoder

    encoder = TimmEncoder(write_patch_encoder(folder / "patch-encoder"))
    coarse = np.random.default_rng(0).integers(256, size=(4, 28, 28, 3), dtype=np.uint8)
    patches = coarse.repeat(8, axis=1).repeat(8, axis=2)
    expected = encoder(encoder.prepare(patches, "cpu"))
    with choose_compute(device).autocast():
        ours = encoder.to(device)(encoder.prepare(patches, device)).float().cpu()
    cosine = torch.cosine_similarity(ours, expected).min()
    print(f"Patch features: a least cosine of {cosine:.5f} to the CPU's")
    assert cosine > 0.99


def training(folder: Path, device: str) -> None:
    """Check that every tiny recipe has the same losses on a device as on the CPU."""
    from moozy_trainer.cli import app
    from napari_moozy.models.device import choose_compute
    from napari_moozy.options import AnalysisOptions
    from napari_moozy.pipeline.loading import load_model
    from napari_moozy.records import no_progress
    from napari_moozy.store.features import read_features
    from napari_moozy.store.training_run.folder import RunFolder

    (features := folder / "features").mkdir()
    (task := folder / "tasks/task").mkdir(parents=True)
    for number in range(8):
        write_features(features / f"s{number}.h5", 300 + 40 * number)
    (task / "task.csv").write_text(
        "case_id,filename,label\n" + "".join(f"p{n},s{n},{n % 2}\n" for n in range(8))
    )
    (task / "config.yaml").write_text("task_type: classification\n")
    (table := folder / "rna.csv").write_text(
        "patient,A,B\n" + "".join(f"s{n},{n},{n % 3}\n" for n in range(8))
    )
    for recipe in ("stage1", "stage2", "care", "care-rna", "care-finetune"):
        losses = []
        data = ["--features", features, "--tasks", task.parent]
        data += ["--expression", table] if recipe == "care-rna" else []
        for number, place in enumerate(("cpu", device)):
            run = folder / f"{recipe}-{number}"
            settings = ["--set=train.steps=4", f"--set=runtime.device={place}"]
            arguments = ["run", f"{recipe}-tiny", "-o", run, *data, *settings]
            app([*map(str, arguments)], standalone_mode=False)
            losses.append([row["loss"] for row in RunFolder(run).metrics()])
        print(f"{recipe}: losses {np.round(losses[1], 3)}; on the CPU {np.round(losses[0], 3)}")
        np.testing.assert_allclose(*losses, rtol=0.1)
    # analyze_case would need the slide readers, which this machine may lack.
    encode = load_model(run).slide_model.encode
    slides = {"slide": read_features(features / "s0.h5", "lunit-vits8")}
    ours, expected = (
        encode(slides, AnalysisOptions(), choose_compute(place), no_progress).embedding
        for place in (device, "cpu")
    )
    np.testing.assert_allclose(ours, expected, atol=0.1)


def slide_steps(folder: Path, device: str, patches: int) -> dict[str, Callable[[], None]]:
    """Give the measurements that read slides, by name, if their libraries are here."""
    if not all(map(find_spec, ("imagecodecs", "openslide", "skimage", "shapely", "dask"))):
        print("Not run: the rows that read slides. Fetch the wheels with --slides.")
        return {}
    import extraction

    (folder / "slides").mkdir()
    table = extraction.Table(folder / "slides", device, 1)
    return {
        "Slide file to features": lambda: table.features(table.slide(patches // 4)),
        "An unchanged case": lambda: table.again(table.slide(patches // 4)),
        "First heatmap": partial(table.first_heatmap, patches, whole=True),
    }


def main() -> int:
    """Run every step that there is time for, and give the exit status."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("wheels", type=Path, nargs="?", help="not needed where all is installed")
    parser.add_argument("--fetch", action="store_true", help="download the wheels, and stop")
    parser.add_argument(
        "--slides", action="store_true", help="fetch the larger ones that read slides too"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="on the CPU, at a hundredth of the sizes"
    )
    arguments = parser.parse_args()
    started = time.monotonic()
    if arguments.fetch:
        fetch(arguments.wheels or Path("wheels"), arguments.slides)
        return 0
    import torch

    if not (arguments.rehearse or torch.cuda.is_available()):
        parser.error("this machine has no CUDA device; --rehearse tries the script without one")
    device, part = ("cpu", 100) if arguments.rehearse else ("cuda", 1)
    print(
        "A rehearsal: its figures mean nothing."
        if arguments.rehearse
        else torch.cuda.get_device_name()
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        install(arguments.wheels, folder / "packages")
        table = inference.Table(folder, device, 1)
        undone = []
        steps = {
            "Parity": partial(
                parity, table.checkpoint, write_features(folder / "p.h5", 2500 // part), device
            ),
            "Parity of patches": partial(patch_parity, folder, device),
            "Training": partial(training, folder, device),
            "Embedding at 27,000": partial(table.embedding, 27_000 // part, 5),
            "Heatmaps at 50,000": partial(table.heatmaps, 50_000 // part),
            "Embedding at 8,192": partial(table.embedding, 8192 // part, 3),
            "Relevance at 4,096": partial(table.relevance, 4096 // part),
            "Heatmaps at 27,000": partial(table.heatmaps, 27_000 // part),
            "Heatmaps at 8,192": partial(table.heatmaps, 8192 // part),
            **slide_steps(folder, device, 8000 // part),
        }
        for name, step in steps.items():
            print(f"== {name}, at {time.monotonic() - started:.0f} s", flush=True)
            try:
                if time.monotonic() - started > LAST_START_S:
                    raise TimeoutError("no time is left")
                step()
            except Exception:  # The other steps still tell something.
                traceback.print_exc()
                undone.append(name)
    print(f"FAILED: {', '.join(undone)}" if undone else "Every check passed.")
    return bool(undone)


if __name__ == "__main__":
    sys.exit(main())
