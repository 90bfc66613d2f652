"""``napari-moozy doctor`` checks the installation. It uses no network."""

import platform
import shutil
from collections.abc import Callable
from importlib.metadata import version

import typer

from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.registry import SAMPLE_MODEL, WEIGHTS_VARIABLE


def doctor() -> None:
    """Check that this machine can analyse and view slides."""
    print(f"napari-moozy {version('napari-moozy')}, Python {platform.python_version()}")
    essential = [_check("Compute", _compute)]
    _check("GPU", _gpu, failure="note")
    essential += [_check("Slides", _slides), _check("Cache", _cache)]
    _check("Weights", _weights, failure="note")
    _check("Viewer", _viewer, failure="note")
    if not all(essential):
        raise typer.Exit(2)


def _check(name: str, run: Callable[[], str], failure: str = "FAILED") -> bool:
    try:
        print(f"{'ok':7}{name:9}{run()}")
    except MoozyError as error:
        print(f"{failure:7}{name:9}{error.with_hint}")
    except Exception as error:  # A broken installation is what this command is for.
        print(f"{failure:7}{name:9}{type(error).__name__}: {error}. Install napari-moozy again.")
    else:
        return True
    return False


def _compute() -> str:
    import numpy as np

    from napari_moozy.models.device import available_devices, choose_compute
    from napari_moozy.pipeline.loading import load_model
    from napari_moozy.records import PatchFeatures, PatchGrid, no_progress

    compute = choose_compute(available_devices()[0])  # With no warning: the next line gives it.
    model = load_model(SAMPLE_MODEL).slide_model
    values = np.eye(2, model.feature_width, dtype=np.float32)
    features = PatchFeatures(PatchGrid(np.eye(2, dtype=np.int64), 1), values, None)
    model.encode({"a trial": features}, AnalysisOptions(), compute, no_progress)
    runs = f"a small network runs on {compute.device} in {compute.precision}"
    return f"{runs}; torch {version('torch')}"


def _gpu() -> str:
    from napari_moozy.models.gpus import find_gpu

    gpu = find_gpu()
    if gpu.problem:
        raise MoozyError(str(gpu.problem))
    return f"{gpu.device} passes a trial" if gpu.device else "none was found, so the CPU is used"


def _slides() -> str:
    import openslide

    from napari_moozy.samples.bundled import sample_slides
    from napari_moozy.slides.slide import open_slide

    open_slide(sample_slides()[0]).thumbnail(64)
    readers = f"tifffile {version('tifffile')}, OpenSlide {openslide.__library_version__}"
    return f"the synthetic sample opens; {readers}"


def _cache() -> str:
    from napari_moozy.store.files.cache_limit import limit_gb
    from napari_moozy.store.files.user_folders import MOVE_THE_CACHE, cache_folder
    from napari_moozy.store.files.writable import require_writable

    folder = cache_folder().absolute()
    require_writable(folder, MOVE_THE_CACHE)
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free_gb = shutil.disk_usage(existing).free / 1e9
    return f"{folder}, kept to {limit_gb():,g} GB, with {free_gb:,.0f} GB free"


def _weights() -> str:
    from napari_moozy.pipeline import downloads

    if chosen := downloads.chosen_folder():
        return f"the published model is in {chosen}, from {WEIGHTS_VARIABLE}"
    if (state := downloads.state()).status != "ready":
        raise MoozyError(f"{state.message} Run 'napari-moozy models --download'.")
    return "the published model is on this machine"


def _viewer() -> str:
    from napari_moozy.viewer.window_check import require_window

    require_window()
    return f"a window can be opened; napari {version('napari')}"
