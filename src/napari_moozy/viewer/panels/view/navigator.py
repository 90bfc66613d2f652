"""The corner map of the window's own canvas, and all else that the window has around that."""

from typing import Any

from qtpy.QtCore import Qt

from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.canvas.guard import MirrorGuard
from napari_moozy.viewer.panels.view.corner_map import CornerMap
from napari_moozy.viewer.panels.view.empty_hint import EmptyHint
from napari_moozy.viewer.panels.view.side_by_side import SideBySide
from napari_moozy.viewer.panels.widgets import button
from napari_moozy.viewer.workspace import Workspace

_IN_NAPARIS_READINGS = "»"


class Navigator(CornerMap):
    """This belongs to the window, not to a panel, so closing a panel leaves it there."""

    @classmethod
    def of(cls, workspace: Workspace) -> "Navigator":
        """Give the window's navigator, making it if there is none yet."""
        return workspace.parent().findChild(cls) or cls(workspace)

    def __init__(self, workspace: Workspace) -> None:
        viewer, session = workspace.viewer, workspace.session
        super().__init__(viewer, workspace.canvas, workspace.camera, session.heatmap)
        self._viewer, self._review = viewer, session.review
        self.side_by_side = SideBySide(workspace, self)
        self.hint = EmptyHint(viewer, session.case)
        MirrorGuard(viewer, workspace.canvas, self)
        self.beside = button("◫", self.side_by_side.open_or_close, "Side by side (B)")
        self.beside.setFixedWidth(24)
        self.beside.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.turning.addWidget(self.beside)
        viewer.events.status.connect(self._correct_status)
        self.pointed.connect(self._show_status)
        keep_refreshed(self, self._show_cursor, session.changed)

    def _show_cursor(self) -> None:
        canvas, is_aiming = self.parentWidget(), self._review.tool is not None
        if is_aiming != (canvas.cursor().shape() == Qt.CursorShape.CrossCursor):
            canvas.setCursor(
                Qt.CursorShape.CrossCursor if is_aiming else Qt.CursorShape.ArrowCursor
            )

    def _correct_status(self, event: Any) -> None:
        """napari reads out the selected layer, which may be another slide's. Messages stay."""
        if not isinstance(event.value, str) or _IN_NAPARIS_READINGS in event.value:
            self._show_status()

    def _show_status(self) -> None:
        active = self._viewer.layers.selection.active
        is_ours = active is None or active in self._canvas.layers
        is_on_case = self._canvas.placements or not self._viewer.layers
        if is_ours and is_on_case:
            slide = self.pointed_slide
            self._viewer.status = slide.name.replace(_IN_NAPARIS_READINGS, ">") if slide else ""
