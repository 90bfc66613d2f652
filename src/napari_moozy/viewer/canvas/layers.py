"""The plugin's own layers. Adding or removing one is slow, so they are reused."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel

from napari_moozy.viewer.canvas.layer_data import STREAMED, LayerData
from napari_moozy.viewer.canvas.streaming import draw_smoothly

Key = tuple[str, Path | None]  # a role, and the slide that it is for
_UPDATED = ("name", "scale", "translate", "opacity", "visible")
_LINE_PIXELS = 2.5


class OwnedLayers:
    """This keeps layers by their role and slide. One that the user deletes comes back."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._layers: dict[Key, Any] = {}
        self._sources: dict[Key, object] = {}
        viewer.scene.camera.events.zoom.connect(self._keep_lines_thin)

    def __contains__(self, layer: Any) -> bool:
        return any(layer is ours for ours in self._layers.values())

    def of_role(self, *roles: str) -> Iterator[Any]:
        """Give those with any of these roles that are still in the viewer."""
        layers = (layer for (role, _), layer in self._layers.items() if role in roles)
        return (layer for layer in layers if layer in self._viewer.layers)

    def holds(self, key: Key, source: object) -> bool:
        """Tell whether a layer is in the viewer, and was made from this source."""
        is_there = key in self._layers and self._layers[key] in self._viewer.layers
        return is_there and self._sources[key] == source

    def put(self, key: Key, wanted: LayerData, source: object = None) -> None:
        """Add a layer, or update it. With a ``source``, it is made anew when that changes."""
        if self.holds(key, source):
            _update(self._layers[key], wanted, with_data=source is None)
            return
        self._remove(key)
        layer = getattr(self._viewer, f"add_{wanted.layer_type}")(wanted.data, **wanted.settings)
        layer.editable = False
        self._layers[key], self._sources[key] = layer, source
        self._keep_lines_thin()
        self._stack()

    def keep_only(self, role: str, slides: Collection[Path] = ()) -> None:
        """Remove the layers of a role, except those for these slides."""
        for key in [key for key in self._layers if key[0] == role and key[1] not in slides]:
            self._remove(key)

    def _remove(self, key: Key) -> None:
        layer = self._layers.pop(key, None)
        self._sources.pop(key, None)
        if layer is not None and layer in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _keep_lines_thin(self) -> None:
        """napari gives lines a width on the slide, not on the screen. Each change remakes them."""
        width = _LINE_PIXELS / self._viewer.scene.camera.zoom
        for layer in self._layers.values():
            if hasattr(layer, "vector_style") and not 0.7 < layer.edge_width / width < 1.4:
                layer.edge_width = width

    def _stack(self) -> None:
        """Put slides lowest, then heatmaps, and above them lines and the user's own drawings."""
        layers, start = self._viewer.layers, 0
        for role in ("slide", "heatmap"):
            of_role = list(self.of_role(role))
            for layer in of_role:
                if layers.index(layer) >= start + len(of_role):
                    layers.move(layers.index(layer), start)
            start += len(of_role)


def smooth_new_layer(event: Any) -> None:
    """Let a slide's layer draw drafts, once napari has added it to a viewer."""
    if event.value.metadata.pop(STREAMED, False):
        draw_smoothly(event.value)


def _update(layer: Any, wanted: LayerData, with_data: bool) -> None:
    """Assign only what differs: napari redraws after each assignment."""
    settings = wanted.settings
    if with_data and not _same(layer.data, wanted.data):
        layer.data = wanted.data
        if isinstance(settings.get("edge_color"), np.ndarray) and len(wanted.data):
            layer.edge_color = settings["edge_color"]
    colours = settings.get("colormap")
    if isinstance(colours, dict) and layer.colormap.name != colours["name"]:
        layer.colormap = colours
    for name in _UPDATED:
        if name in settings and not np.array_equal(getattr(layer, name), settings[name]):
            setattr(layer, name, settings[name])


def _same(shown: Any, wanted: Any) -> bool:
    return shown is wanted or np.array_equal(shown, wanted, equal_nan=True)
