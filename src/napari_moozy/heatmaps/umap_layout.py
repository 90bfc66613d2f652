"""Run UMAP, and see that nobody waits the minutes for which it compiles after installing."""

import hashlib
import os
import subprocess
import sys
import warnings
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import platformdirs
import psutil
from filelock import FileLock, Timeout

from napari_moozy.records import Floats

NEIGHBOURS = 15
_SEED = 0
_LOWEST_PRIORITY = getattr(psutil, "IDLE_PRIORITY_CLASS", 19)  # Only Windows has classes.


def umap_layout(points: Floats, neighbours: int = NEIGHBOURS, epochs: int = 500) -> Floats:
    """Lay a few thousand points out as [points, 2], the same way each time."""
    from sklearn.neighbors import NearestNeighbors
    from umap import UMAP

    # Exact neighbours of so few points take less time than compiling UMAP's own search.
    distances, nearest = NearestNeighbors(n_neighbors=neighbours).fit(points).kneighbors(points)
    umap = UMAP(
        n_neighbors=neighbours,
        min_dist=0.3,
        n_epochs=epochs,
        init="pca",
        random_state=_SEED,
        n_jobs=1,
        compatibility_layout=True,
        precomputed_knn=(nearest, distances.astype(np.float32)),
        force_approximation_algorithm=True,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "precomputed_knn")
        xy = umap.fit_transform(points)
    with suppress(OSError):  # Without the note, a PCA stands in more often than it need.
        _note().parent.mkdir(parents=True, exist_ok=True)
        _note().touch()
    return xy


def is_compiled() -> bool:
    """Tell whether this installation has made a UMAP before, so that the next takes seconds."""
    return os.path.exists(_note())  # noqa: PTH110 (Path's raises for a closed folder.)


def warm_up() -> None:
    """Make a tiny UMAP, which compiles it or loads what was compiled."""
    umap_layout(np.random.default_rng(_SEED).standard_normal((4 * NEIGHBOURS, 8), np.float32))


def compile_in_background() -> None:
    """Start a process that only compiles UMAP, and that may outlast this one."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import _compile; _compile()"]
    nowhere = subprocess.DEVNULL  # A script that reads our output must not wait for it.
    with suppress(OSError, psutil.Error):
        folder = sys.prefix  # Windows would not let the user move a folder that it works in.
        child = psutil.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, cwd=folder)
        child.nice(_LOWEST_PRIORITY)


def _compile() -> None:
    """Compile, unless another process is at it."""
    with suppress(Timeout), FileLock(_note().with_suffix(".lock"), timeout=0):
        if not is_compiled():
            warm_up()


def _note() -> Path:
    """Give the file that says UMAP is compiled. It lies with numba's cache, and so goes with it."""
    from llvmlite.binding import get_host_cpu_name

    spec = find_spec("umap")
    assert spec is not None
    source = Path(str(spec.origin))
    folder = source.parent / "__pycache__"
    if not os.access(source.parent, os.W_OK):
        folder = platformdirs.user_cache_path("numba")
    # numba compiles again for other sources, and for another Python or processor.
    facts = str(source), source.stat().st_mtime_ns, sys.version, get_host_cpu_name()
    versions = [version(name) for name in ("numba", "pynndescent")]
    key = hashlib.sha256(ascii((facts, versions)).encode()).hexdigest()[:16]
    return Path(os.environ.get("NUMBA_CACHE_DIR") or folder) / f"napari-moozy-umap-{key}.compiled"
