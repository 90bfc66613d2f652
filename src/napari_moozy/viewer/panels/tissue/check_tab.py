"""The section that checks a heatmap: against the tissue classes, and by a deletion test."""

from magicgui.widgets import ComboBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

from napari_moozy.map_kinds import map_kind
from napari_moozy.records import Progress
from napari_moozy.store.reviews.deletion import DeletionTest
from napari_moozy.tissue_classes.relevance import ABOUT_SHARES
from napari_moozy.viewer.background.main_thread import jobs_of
from napari_moozy.viewer.panels import widgets
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.widgets import Note, allow, button, column, heading
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.case import STUDY_IS_FIXED
from napari_moozy.viewer.session.tissue.classes import TissueClasses

_UNTAUGHT = "Teach tissue classes to see which of them the map favours."
_ABOUT_DELETION = (
    "This removes the map's top patches, its bottom ones and random ones, and sees how far the "
    "result moves. It runs the slide model about 30 times."
)
_PLOT_INCHES, _PLOT_WIDTH = (3.2, 2.6), 260


class CheckTab(QWidget):
    """This sets the chosen map beside the classes' areas, and shows its deletion test."""

    def __init__(self, classes: TissueClasses, analysis: Analysis) -> None:
        super().__init__()
        self._classes, self._analysis, self._heatmap = classes, analysis, classes.heatmap
        self._plotted: DeletionTest | None = None
        self.plotting = jobs_of(self)
        self.form = Form(self._heatmap.show_map, kind=ComboBox(label="Map"))
        self.absence, self.about, self.verdict = Note(), Note(), Note()
        self.shares, self.plot = (
            widgets.TextTable(),
            QLabel(alignment=Qt.AlignmentFlag.AlignHCenter),
        )
        self.run = button("Run the deletion test", analysis.test_deletion)
        self.controls = QWidget()
        deletion = heading("Do its top patches matter?"), self.run, self.verdict, self.plot
        column(self.controls, self.form.widget, self.shares, self.about, *deletion)
        column(self, self.absence, self.controls).addStretch(1)

    def refresh(self) -> None:
        """Show the session as it is now."""
        case, kind, findings = self._classes.case, self._heatmap.style.kind, self._classes.findings
        absence = STUDY_IS_FIXED if case.study else case.no_result or case.no_maps
        self.absence.say(absence or "")
        self.controls.setVisible(not absence)
        if absence or case.result is None:
            return
        kinds = self._heatmap.own_kinds
        self.form.offer("kind", [(map_kind(name).title, name) for name in kinds])
        if kind in kinds:
            self.form.show_values(kind=kind)
        self.shares.show_rows(findings.shares if findings and findings.map == kind else [])
        self.about.say(ABOUT_SHARES if findings else _UNTAUGHT)
        allow(self.run, unless=self._analysis.busy)
        tests = (test for test in case.review.deletion_tests if test.map == kind)
        key, slides = case.result.key, case.result.slides
        self._show_test(next((test for test in tests if test.is_of(key, slides)), None))

    def _show_test(self, test: DeletionTest | None) -> None:
        colour = widgets.WARNING_COLOUR if test and not test.beats_chance else None
        self.verdict.say(test.verdict if test else _ABOUT_DELETION, colour)
        if test == self._plotted:
            return
        self._plotted = test
        self.plotting.stop_all()
        self.plot.clear()

        def draw(_: Progress) -> bytes:
            from napari_moozy.export.pictures import png_bytes  # These are slow to import.
            from napari_moozy.export.tissue_figures import deletion_figure

            assert test is not None
            return png_bytes(deletion_figure(test, _PLOT_INCHES))

        if test is not None:
            self.plotting.start(None, draw, self._show_plot)

    def _show_plot(self, png: bytes) -> None:
        self.plot.setPixmap(widgets.png_picture(png, _PLOT_WIDTH))
