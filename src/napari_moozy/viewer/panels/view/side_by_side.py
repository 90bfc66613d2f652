"""A second canvas beside the first: the same place, another slide, or a similar case."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtWidgets import QComboBox, QFrame

from napari_moozy.viewer.background.main_thread import follow, jobs_of, keep_refreshed
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.canvas.drawings import DrawingLayers
from napari_moozy.viewer.canvas.guard import MirrorGuard
from napari_moozy.viewer.canvas.tags import Tags
from napari_moozy.viewer.napari_compat import add_canvas, canvas_widget, qt_viewer_of
from napari_moozy.viewer.panels.view.corner_map import CornerMap
from napari_moozy.viewer.panels.widgets import MessageLine, button, column, narrow, row
from napari_moozy.viewer.session.beside import Beside, OwnView
from napari_moozy.viewer.workspace import Workspace

ANOTHER_PATIENT = "ANOTHER PATIENT, shown only to compare"


class SideBySide(QObject):
    """This opens and closes the right half, which is made when it is first wanted."""

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace, session = workspace, workspace.session
        self.state = Beside(session.slides, session.heatmap, lambda: jobs_of(self))
        self.half: RightHalf | None = None
        follow(self, self.state.events.choice, self._show_choice)

    @property
    def camera(self) -> Camera:
        """This is the camera that keys move: that of the half under the pointer."""
        is_second = self.half and self.state.choice and self.half.parentWidget().underMouse()
        return self.half.camera if self.half and is_second else self._workspace.camera

    def open_or_close(self) -> None:
        """Close the right half, or open it: without the heatmap if one is shown, or else free."""
        heatmap = self.state.open_heatmap
        first = OwnView.PLAIN if heatmap.overlay and heatmap.style.visible else OwnView.FREE
        self.state.show(None if self.state.choice else first)

    def hide_overlays(self, hide: bool) -> None:
        """Hide all that lies over the slides of both halves, or show it again."""
        self._workspace.canvas.hide_overlays(hide)
        if self.half:
            self.half.canvas.hide_overlays(hide)

    def _show_choice(self) -> None:
        if self.half is None:
            self.half = RightHalf(self._workspace, self.state)
        self.half.show_choice()


class RightHalf(QFrame):
    """This is the second canvas's chooser. It holds that canvas's parts, and links the views."""

    def __init__(self, workspace: Workspace, state: Beside) -> None:
        self.viewer: Any = add_canvas(workspace.viewer)
        super().__init__(canvas_widget(self.viewer), objectName="navigator")
        self._state, self._first, self._cohort = state, workspace.camera, workspace.session.cohort
        self._first_canvas = workspace.canvas
        self.canvas = CaseCanvas(self.viewer, state.slides, state.heatmap)
        self.camera = Camera(self.viewer, self.canvas)
        tags = Tags(self.viewer, self.camera)
        self._drawings = DrawingLayers(self.canvas, tags, workspace.session.drawings)
        MirrorGuard(self.viewer, self.canvas, self)
        self._is_linked = False
        self._offered: list[tuple[str, OwnView | Path]] = []
        self.choices, self.message = narrow(QComboBox()), MessageLine(state.status)
        self.choices.activated.connect(lambda index: state.show(self._offered[index][1]))
        self.dismiss = button("\N{MULTIPLICATION SIGN}", state.close, "Close this half (B)")
        self.dismiss.setFixedWidth(18)
        for control in (self.choices, self.dismiss):
            control.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        layout = column(self, row(self.choices, self.dismiss, stretch=self.choices), self.message)
        layout.setContentsMargins(4, 3, 4, 3)
        self.corner = CornerMap(self.viewer, self.canvas, self.camera, state.heatmap, above=self)
        self._link(workspace.viewer, self._first, self.camera)
        self._link(self.viewer, self.camera, self._first)
        # Later, once the half has its slides and its size.
        self._aim_soon = QTimer(self, singleShot=True, interval=0, timeout=self._aim)
        events = state.events, state.status.events, self._cohort.events, self._cohort.case.events
        keep_refreshed(self, self._offer, *events)

    def show_choice(self) -> None:
        """Show or hide the half, and say whose it is before any of its slides are drawn."""
        self._is_linked = False
        self.canvas.caution = ANOTHER_PATIENT if isinstance(self._state.choice, Path) else ""
        qt_viewer_of(self.viewer).setVisible(self._state.choice is not None)
        self._aim_soon.start()

    def _link(self, viewer: Any, leader: Camera, follower: Camera) -> None:
        def lead() -> None:
            if self._is_linked:
                self._is_linked = False  # The follower must not lead in turn.
                follower.match(leader)
                self._is_linked = True

        viewer.scene.camera.events.center.connect(lead)
        viewer.scene.camera.events.zoom.connect(lead)
        follow(self, leader.rotation.turned, lead)

    def _aim(self) -> None:
        """Start at the first half's place, or for a free view show two slides whole."""
        if not isinstance(self._state.choice, OwnView):
            return
        self.camera.match(self._first)
        self._is_linked = self._state.choice is OwnView.PLAIN
        if not self._is_linked and len(self._first_canvas.placements) > 1:
            if self._first.shows_whole_slides:
                self._first.show_slide()
            self.camera.match(self._first)
            self.camera.show_slide(1)

    def _offer(self) -> None:
        offered: list[tuple[str, OwnView | Path]] = [(view.value, view) for view in OwnView]
        index, neighbours = self._cohort.index, self._cohort.place.neighbours
        if index and neighbours and not self._state.hides_cohort(index.cohort.folder):
            for neighbour in neighbours.found:
                folder = index.cohort.case_folder(neighbour.case)
                offered.append((f"Similar: {neighbour.case_id}", folder))
        choice = self._state.choice
        if isinstance(choice, Path) and choice not in dict(offered).values():
            offered.append((f"Similar: {self._state.case.name}", choice))
        if offered != self._offered:
            self._offered = offered
            self.choices.clear()
            self.choices.addItems([text for text, _ in offered])
        if choice is not None:
            self.choices.setCurrentIndex([each for _, each in offered].index(choice))
        self.corner.keep_to_corner()
