"""The plugin's own layers. Adding or removing one is slow, so each case reuses them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel

from napari_moozy.viewer.canvas.layer_data import OURS, STREAMED, LayerData, Lines, lines_layer
from napari_moozy.viewer.canvas.streaming import draw_smoothly

Key = tuple[str, Path | None]  # a role, and the slide that it is for
_UPDATED = ("name", "scale", "translate", "opacity", "visible")
_LINE_PIXELS = 2.5
_SPARE_NAME, _SPARED_ROLES = "Unused", ("slide", "heatmap", "captions", "marks")


class OwnedLayers:
    """This keeps layers by their role and slide. One that the user deletes comes back.

    A layer of a kind that every case has does not go when it is no longer wanted. It becomes a
    spare, which shows nothing, until it is wanted again or ``drop_spares`` is called.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._layers: dict[Key, Any] = {}
        self._sources: dict[Key, object] = {}
        self._spares: list[tuple[str, Any]] = []  # each with its role
        self._is_changing = False
        viewer.scene.camera.events.zoom.connect(self._keep_lines_thin)
        viewer.layers.events.inserted.connect(smooth_new_layer)

    def __contains__(self, layer: Any) -> bool:
        spares = (spare for _, spare in self._spares)
        return any(layer is ours for ours in (*self._layers.values(), *spares))

    def get(self, key: Key) -> Any:
        """Give a layer, or None."""
        return self._layers.get(key)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Make several changes as one, in which a layer that goes may serve one that comes."""
        if self._is_changing:
            yield
            return
        selection = self._viewer.layers.selection
        chosen, self._is_changing = set(selection), True
        try:
            yield
        finally:
            self._discard([layer for role, layer in self._spares if role not in _SPARED_ROLES])
            self._is_changing = False
            # napari selects each new layer, and then its status bar and its keys serve that one.
            if set(selection) != chosen:
                selection.clear()
                selection.update(layer for layer in chosen if layer in self._viewer.layers)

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
        with self.together():
            self._retire(key)
            if (layer := self._refilled_spare(key[0], wanted)) is None:
                self._viewer.layers.selection.clear()  # Or napari builds controls for two at once.
                add = getattr(self._viewer, f"add_{wanted.layer_type}")
                layer = add(wanted.data, **wanted.settings)
            layer.metadata[OURS], layer.editable = True, False
            layer.help = ""  # It would name keys of napari's that are ours.
            self._layers[key], self._sources[key] = layer, source
            self._keep_lines_thin()
            self._stack()

    def put_lines(self, role: str, lines: Sequence[Lines], name: str, **settings: object) -> None:
        """Add or update the one layer of a role's lines, or remove it if there are none."""
        if lines:
            layer = lines_layer(lines, name)
            layer.settings.update(settings)
            self.put((role, None), layer)
        else:
            self.keep_only(role)

    def keep_only(self, role: str, slides: Collection[Path] = ()) -> None:
        """Remove the layers of a role, except those for these slides."""
        with self.together():
            for key in [key for key in self._layers if key[0] == role and key[1] not in slides]:
                self._retire(key)

    def drop_spares(self) -> None:
        """Remove the layers that were kept for a case or a heatmap to come."""
        with self.together():
            self._discard([layer for _, layer in self._spares])

    def _retire(self, key: Key) -> None:
        layer = self._layers.pop(key, None)
        self._sources.pop(key, None)
        if layer is not None and layer in self._viewer.layers:
            layer.name = _SPARE_NAME
            if key[0] == "heatmap":
                layer.data = np.full((1, 1), np.nan, np.float32)
            elif key[0] in _SPARED_ROLES:  # Hidden, a slide reads no pixels until it is placed.
                layer.visible = False
            self._spares.append((key[0], layer))

    def _refilled_spare(self, role: str, wanted: LayerData) -> Any:
        """Give a spare of this role that now shows what is wanted, if one can."""
        is_image = wanted.layer_type == "image"
        spares = (layer for own, layer in self._spares if own == role and role in _SPARED_ROLES)
        for layer in spares:
            if layer in self._viewer.layers and (not is_image or _is_alike(layer, wanted)):
                self._spares.remove((role, layer))
                if is_image:
                    _refill_image(layer, wanted)
                fresh = {"opacity": 1, "visible": True} | wanted.settings
                _update(layer, LayerData(wanted.data, fresh, wanted.layer_type), not is_image)
                return layer
        return None

    def _discard(self, layers: list[Any]) -> None:
        """Remove layers in a batch, since napari collects garbage after each one, or each batch."""
        self._spares = [spare for spare in self._spares if spare[1] not in layers]
        if present := [layer for layer in layers if layer in self._viewer.layers]:
            with self._viewer.layers.batched_update():
                for layer in present:
                    self._viewer.layers.remove(layer)

    def _keep_lines_thin(self) -> None:
        """napari gives lines a width on the slide, not on the screen. Each change remakes them."""
        width = _LINE_PIXELS / self._viewer.scene.camera.zoom
        for layer in self._layers.values():
            if hasattr(layer, "vector_style") and not 0.7 < layer.edge_width / width < 1.4:
                layer.edge_width = width

    def _stack(self) -> None:
        """Put slides lowest, then heatmaps, then lines, and the hotspots' numbers over those."""
        layers, start = self._viewer.layers, 0
        for role in ("slide", "heatmap"):
            of_role = [*self.of_role(role)]
            of_role += [layer for own, layer in self._spares if own == role and layer in layers]
            for layer in of_role:
                if layers.index(layer) >= start + len(of_role):
                    layers.move(layers.index(layer), start)
            start += len(of_role)
        for captions in self.of_role("captions"):
            for lines in self.of_role("contours", "adaptive", "marks"):
                if layers.index(lines) > layers.index(captions):
                    layers.move(layers.index(lines), layers.index(captions))


def smooth_new_layer(event: Any) -> None:
    """Let a slide's layer draw drafts, once napari has added it to a viewer."""
    if event.value.metadata.pop(STREAMED, False):
        draw_smoothly(event.value)


def _is_alike(layer: Any, wanted: LayerData) -> bool:
    """Tell whether an image layer can take these pixels. These two settings cannot be changed."""
    names = "rgb", "multiscale"
    return all(getattr(layer, name) == wanted.settings.get(name, False) for name in names)


def _refill_image(layer: Any, wanted: LayerData) -> None:
    layer.metadata = {**wanted.settings["metadata"]}
    layer.data = wanted.data
    # Until napari next draws, it would read the last slide's view from this one.
    layer.corner_pixels = np.array([(0, 0), layer.level_shapes[-1][:2] - 1])
    layer.gamma, layer.contrast_limits = 1, wanted.settings["contrast_limits"]


def _update(layer: Any, wanted: LayerData, with_data: bool) -> None:
    """Assign only what differs: napari redraws after each assignment."""
    settings = wanted.settings
    if with_data and not _same(layer.data, wanted.data):
        if wanted.layer_type != "image" and not layer.visible:
            # A hidden layer keeps its old count of items to draw, and napari fails if they shrink.
            settings, layer.visible = {"visible": False} | settings, True
        layer.data = wanted.data
    if "features" in settings and layer.features.to_dict("list") != settings["features"]:
        layer.features = settings["features"]
        layer.refresh_text()
    for name in ("edge_color", "face_color", "border_color"):
        is_given = isinstance(settings.get(name), np.ndarray) and len(layer.data)
        if is_given and not np.allclose(getattr(layer, name), settings[name]):
            setattr(layer, name, settings[name])
    colours = settings.get("colormap")
    if isinstance(colours, dict) and layer.colormap.name != colours["name"]:
        layer.colormap = colours
    for name in _UPDATED:
        if name in settings and not np.array_equal(getattr(layer, name), settings[name]):
            setattr(layer, name, settings[name])


def _same(shown: Any, wanted: Any) -> bool:
    return shown is wanted or np.array_equal(shown, wanted, equal_nan=True)
