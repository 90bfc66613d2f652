"""These keys move the view, and change what lies over the slides."""

from functools import partial

from napari_moozy.viewer.canvas.camera import OBJECTIVES
from napari_moozy.viewer.panels.keys import Key
from napari_moozy.viewer.panels.view.navigator import Navigator
from napari_moozy.viewer.workspace import Workspace

_TURN_DEGREES = 15


def view_keys(workspace: Workspace) -> list[Key]:
    """Give the keys that act on the canvas. Side by side, they move the half under the pointer."""
    navigator, heatmap = Navigator.of(workspace), workspace.session.heatmap
    halves = navigator.side_by_side
    hide = halves.hide_overlays

    def magnify(objective: int) -> None:
        halves.camera.magnify(objective)

    def grey() -> None:
        heatmap.restyle(greys_tissue=not heatmap.style.greys_tissue)

    return [
        *(
            Key((str(number),), f"{objective}x", partial(magnify, objective))
            for number, objective in enumerate(OBJECTIVES, start=1)
        ),
        Key(("0",), "The whole case", lambda: halves.camera.show_case()),
        Key(("S", "PgDown"), "The next slide", lambda: halves.camera.show_slide(1)),
        Key(("PgUp",), "The slide before", lambda: halves.camera.show_slide(-1)),
        Key(("R",), "Turn clockwise", lambda: halves.camera.turn_by(_TURN_DEGREES)),
        Key(("Shift+R",), "Turn anticlockwise", lambda: halves.camera.turn_by(-_TURN_DEGREES)),
        Key(("U",), "Upright, as scanned", lambda: halves.camera.rotation.turn_to(0)),
        Key(("B",), "Side by side, or one view again", halves.open_or_close),
        Key(("H",), "Hold to hide every overlay", partial(hide, True), partial(hide, False)),
        Key(("G",), "Grey or coloured tissue under the heatmap", grey),
        Key(("V",), "Fold or unfold the corner map", navigator.fold_or_unfold),
    ]
