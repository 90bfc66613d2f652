"""These keys move the view, and change what lies over the slides."""

from functools import partial

from napari_moozy.viewer.canvas.camera import OBJECTIVES
from napari_moozy.viewer.panels.keys import Key
from napari_moozy.viewer.workspace import Workspace


def view_keys(workspace: Workspace) -> list[Key]:
    """Give the keys that act on the canvas."""
    camera, hide = workspace.camera, workspace.canvas.hide_overlays
    return [
        *(
            Key((str(number),), f"{objective}x", partial(camera.magnify, objective))
            for number, objective in enumerate(OBJECTIVES, start=1)
        ),
        Key(("0",), "The whole case", camera.show_case),
        Key(("S", "PgDown"), "The next slide", partial(camera.show_slide, 1)),
        Key(("PgUp",), "The slide before", partial(camera.show_slide, -1)),
        Key(("H",), "Hold to hide every overlay", partial(hide, True), partial(hide, False)),
    ]
