"""Each thing that napari does not promise. A failure here means that napari has changed it."""

import ast
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from qtpy.QtWidgets import QDockWidget, QMainWindow

import napari_moozy.viewer
from napari_moozy import MoozyError
from napari_moozy.slides.dask_levels import lazy_rgb
from napari_moozy.viewer import napari_compat

MEND = "napari has changed this: mend viewer/napari_compat.py"


@pytest.mark.slow
def test_the_window_the_canvas_and_the_docks_are_found(window):
    viewer = window.viewer
    main, canvas = napari_compat.main_window(viewer), napari_compat.canvas_widget(viewer)
    assert isinstance(main, QMainWindow), MEND
    assert main.isAncestorOf(canvas), MEND
    assert (canvas.height(), canvas.width()) == tuple(viewer.canvas.size), MEND
    for name in ("layer controls", "layer list"):
        assert isinstance(napari_compat.built_in_dock(viewer, name), QDockWidget), MEND
    assert isinstance(napari_compat.panel_dock(viewer, "Case"), QDockWidget), MEND


@pytest.mark.slow
def test_the_proxy_that_plugins_get_is_unwrapped(window):
    from napari.utils._proxies import PublicOnlyProxy

    assert napari_compat.unwrapped(PublicOnlyProxy(window.viewer)) is window.viewer, MEND


@pytest.mark.slow
def test_a_layer_reads_a_new_view_inside_its_refresh(window):
    inside, reads = [], []

    def read(box):
        reads.append(bool(inside))
        return np.zeros((*box.shape, 3), np.uint8)

    @contextmanager
    def around():
        inside.append(True)
        yield
        inside.pop()

    levels = [lazy_rgb(read, side, side, 256) for side in (16384, 4096, 1024, 256)]
    layer = window.viewer.add_image(levels, rgb=True, contrast_limits=(0, 255), cache=False)
    napari_compat.wrap_refresh(layer, around)
    window.settle()
    reads.clear()
    window.viewer.scene.camera.zoom = 4
    window.viewer.screenshot(flash=False)
    assert set(reads) == {True}, MEND


def test_what_is_gone_is_named_with_the_fix():
    with pytest.raises(MoozyError, match=r"napari \S+ has no window\._qt_window.*Upgrade"):
        napari_compat.main_window(object())


def test_no_other_file_reaches_into_anything_private():
    found = []
    for path in Path(napari_moozy.viewer.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                names = [node.attr]
            elif isinstance(node, ast.ImportFrom):
                names = [*node.module.split("."), *(alias.name for alias in node.names)]
            else:
                continue
            found += [
                f"{path.name}: {name}" for name in names if re.match("_[a-z]|__wrapped__", name)
            ]
    assert found == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "from napari_moozy.models.patch.timm_encoder import _import_timm; _import_timm()",
        "from napari_moozy.models.attention import fused; import torch; "
        "fused._trial(torch.device('cpu'), torch.float32, 16, False); import torch._dynamo",
    ],
    ids=["patch encoder", "attention"],
)
def test_triton_does_not_crash_naparis_console(use):
    code = f"import napari; viewer = napari.Viewer(); viewer.screenshot(); {use}"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
