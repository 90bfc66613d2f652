"""Keep what a user added over one patient's slides off the next patient's."""

from pathlib import Path
from typing import Any
from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.notifications import show_info

from napari_moozy.viewer.canvas.layer_data import OURS


class UserLayers:
    """This takes a user's layers off with the slides under them, and gives them back with those."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._layers = viewer.layers
        self._slides: frozenset[Path] = frozenset()
        self._unrelated: WeakSet[Any] = WeakSet()  # pictures that were open before the slides
        self._put_away: list[tuple[frozenset[Path], list[Any]]] = []

    def put_away(self) -> None:
        """Take the user's layers off, since the slides that they lie on are going."""
        theirs = [layer for layer in self._layers if self._is_theirs(layer)]
        if self._slides and theirs:
            self._put_away.append((self._slides, theirs))
            for layer in theirs:
                self._layers.remove(layer)
            names = ", ".join(layer.name for layer in theirs)
            show_info(
                f"Your layers ({names}) belong to the last case. They come back with it while this "
                "window is open, but are not saved with it."
            )
        self._slides = frozenset()

    def follow(self, slides: frozenset[Path]) -> None:
        """Note which slides are shown now, and give back the layers that were made on them."""
        if not self._slides:
            self._unrelated = WeakSet(layer for layer in self._layers if isinstance(layer, Image))
        self._slides = slides
        returning = [layers for under, layers in self._put_away if under <= slides]
        self._put_away = [kept for kept in self._put_away if not kept[0] <= slides]
        for layers in returning:
            self._layers.extend(layers)
            self._layers.selection.clear()  # A selected one would take the keys.

    def _is_theirs(self, layer: Any) -> bool:
        is_ours = OURS in layer.metadata and layer.source.parent is None  # A duplicate is theirs.
        return not is_ours and layer not in self._unrelated
