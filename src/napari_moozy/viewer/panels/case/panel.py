"""The Case panel takes a pathologist from a list of cases to the conclusion of each."""

from pathlib import Path
from typing import Any

import napari
from qtpy.QtWidgets import QTabWidget, QWidget

from napari_moozy.viewer.app import PANEL_WIDTH, show_panel
from napari_moozy.viewer.background.main_thread import follow, keep_refreshed
from napari_moozy.viewer.panels.case.explore_tab import ExploreTab
from napari_moozy.viewer.panels.case.full_screen_line import FullScreenLine
from napari_moozy.viewer.panels.case.header import Header
from napari_moozy.viewer.panels.case.heatmap_tab import HeatmapTab
from napari_moozy.viewer.panels.case.key_list import KeyList
from napari_moozy.viewer.panels.case.regions_tab import RegionsTab
from napari_moozy.viewer.panels.case.similar_tab import SimilarTab
from napari_moozy.viewer.panels.case.slides_tab import SlidesTab
from napari_moozy.viewer.panels.keys import Key, Keys
from napari_moozy.viewer.panels.review.tab import ReviewTab
from napari_moozy.viewer.panels.tissue.check_tab import CheckTab
from napari_moozy.viewer.panels.tissue.classes_tab import ClassesTab
from napari_moozy.viewer.panels.view.keys import view_keys
from napari_moozy.viewer.panels.view.navigator import Navigator
from napari_moozy.viewer.panels.widgets import (
    WARNING_COLOUR,
    MessageLine,
    Note,
    Panel,
    RunBar,
    button,
    column,
    scrolling,
)
from napari_moozy.viewer.panels.worklist.tab import WorklistTab
from napari_moozy.viewer.workspace import Workspace

_TAB_LOOK = "QTabBar::tab { padding: 4px 12px; min-width: 0; margin: 0 1px 0 0 }"
_FINISH_TIP = (
    "Keep an even sample, of one size for every slide, as the result. It can be completed."
)


class CasePanel(Panel):
    """This has a tab for each step: the list, the case's slides, its review, and exploring it."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(acceptDrops=True, minimumWidth=PANEL_WIDTH)
        self._workspace = workspace = Workspace.of(napari_viewer)
        self._session = session = workspace.session
        self._case = session.case
        self.header = Header(workspace, self._show_keys)
        self.message, self.preview = MessageLine(session.status), Note()
        self.finish_now = button("Finish now", session.analysis.finish_now, _FINISH_TIP)
        self.run = RunBar(session.status, session.analysis.cancel, self.finish_now)

        self.worklist = WorklistTab(session)
        self.slides = SlidesTab(session.slides, session.analysis, session.readiness, session.open)
        self.review = ReviewTab(workspace, self._finish)
        self.heatmap = HeatmapTab(session.heatmap, session.analysis)
        self.similar = SimilarTab(session.search, session.review, workspace.camera)
        self.regions = RegionsTab(session.review, session.analysis, session.cohort)
        self.classes = ClassesTab(session.classes, session.review, workspace.camera)
        self.check = CheckTab(session.classes, session.analysis)
        self.explore = ExploreTab(
            {
                "Heatmap and predictions": self.heatmap,
                "Tissue classes": self.classes,
                "Check the heatmap": self.check,
                "Similar patches": self.similar,
                "Regions and what-if": self.regions,
            }
        )
        self._pages: dict[str, QWidget] = {
            "List": self.worklist,
            "Slides": self.slides,
            "Review": self.review,
            "Explore": self.explore,
        }
        self.tabs = QTabWidget(usesScrollButtons=False, styleSheet=_TAB_LOOK)
        for title, page in self._pages.items():
            self.tabs.addTab(scrolling(page), title)
        # These go under the tabs, so that no scrolling hides them.
        footer = self.message, self.slides.outlook, self.slides.analyse, self.preview, self.run
        column(self, self.header, self.tabs, *footer, stretch=self.tabs)

        self.navigator = Navigator.of(workspace)
        self.full_screen_line = FullScreenLine(workspace, self.review.hotspots)
        keys = [*self.worklist.keys, *self.review.keys, *view_keys(workspace), *self._own_keys()]
        self.key_list = KeyList(self, keys)
        Keys(workspace, self, keys)
        # Qt would hand the focus to the new tab's first field, where keys are text.
        self.tabs.tabBarClicked.connect(lambda _: self.setFocus())
        self.tabs.currentChanged.connect(self._turned)
        self.explore.turned.connect(self._turned)
        self.review.used.connect(self._show_review)
        follow(self, session.worklist.opened, lambda: self.show_tab(self.worklist))
        follow(self, session.case.shown, self._show_first_step)
        follow(self, session.case.started, self._refresh)  # at once: it is another patient
        follow(self, session.review.outlines_dropped, lambda: self.show_tab(self.regions))
        keep_refreshed(
            self,
            self._refresh,
            session.changed,
            session.worklist.events.folder,
            session.cohort.events.place,
        )

    def show_tab(self, page: QWidget) -> None:
        """Bring a tab, or a section of the Explore tab, to the front."""
        if page in self.explore.sections.values():
            self.explore.unfold(page)
            page = self.explore
        if (index := list(self._pages.values()).index(page)) != self.tabs.currentIndex():
            self.setFocus()
            self.tabs.setCurrentIndex(index)

    def dragEnterEvent(self, event: Any) -> None:
        """Accept files that are dragged onto the panel."""
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dragMoveEvent(self, event: Any) -> None:
        """Keep accepting them, which napari's window would not."""
        event.accept()

    def dropEvent(self, event: Any) -> None:
        """Open the files that were dropped."""
        urls = event.mimeData().urls()
        self._session.open(Path(url.toLocalFile()) for url in urls if url.isLocalFile())

    def _own_keys(self) -> list[Key]:
        frame, save = self._workspace.frame, self._workspace.saving.save
        return [
            Key(
                ("F",),
                "Give the tissue the whole screen",
                lambda: frame.set_full(not frame.is_full),
            ),
            Key(("L",), "The label and macro images", self.header.show_labels),
            Key(("Ctrl+S",), "Save the case", save, is_always_ours=True),
            Key(("?", "F1"), "This list", self._show_keys, needs_slides=False),
        ]

    def _refresh(self) -> None:
        case, preview = self._case, self._session.heatmap.preview
        had_slides = bool(self.slides.cards)
        for part in (self.header, self.slides, self.review, self.explore):
            part.refresh()
        if case.entries and not (had_slides or case.result or case.folder):
            self.show_tab(self.slides)
        # Once there is a full result, only the tabs that prepare a run offer another.
        prepares = self.slides.isVisibleTo(self) or self.regions.isVisibleTo(self)
        is_awaited = self._session.analysis.held  # The list is about to analyse it.
        is_offered = case.entries and (
            prepares or self._session.analysis.can_complete or not case.is_current
        )
        is_offered = is_offered and not (case.study or is_awaited)
        if is_awaited:
            self.slides.outlook.hide()
        is_running = bool(self._session.analysis.busy)
        self.slides.analyse.setVisible(bool(is_offered) and not is_running)
        self.run.setVisible(is_running)
        self.finish_now.setVisible(self._session.analysis.can_finish_now)
        self.preview.say(preview.notice if preview else "", WARNING_COLOUR)

    def _turned(self) -> None:
        self._session.review.tool = None
        self._refresh()

    def _show_review(self) -> None:
        self.show_tab(self.review)
        if not self._workspace.frame.is_full:
            show_panel(self._workspace.viewer, "Case")

    def _show_first_step(self) -> None:
        case = self._case
        needs_care = any(entry.problem for entry in case.entries) or not (
            case.result or case.folder
        )
        if case.entries:
            self.show_tab(self.slides if needs_care else self.review)

    def _show_keys(self) -> None:
        self.key_list.show()

    def _finish(self) -> None:
        session = self._session
        self.setFocus()  # The next case's keys must not be typed into its conclusion.
        if not session.concluding.finish():
            return
        if session.worklist.current is None:
            self._workspace.saving.save()
        elif session.review.is_stored:  # Or else the message that says why must stay in sight.
            session.worklist.step(1)
