"""A case's predictions, each with a way to see its evidence."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from napari_moozy.heatmaps.legend import prediction_lines, prediction_title
from napari_moozy.map_kinds import evidence_target
from napari_moozy.records import Prediction
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, allow, button, column, heading
from napari_moozy.viewer.session.analysis import Analysis

_TARGET = Qt.ItemDataRole.UserRole


class PredictionList(QWidget):
    """This lists each task's likeliest class, with the others beneath it."""

    def __init__(self, analysis: Analysis) -> None:
        super().__init__()
        self._analysis = analysis
        self._listed: tuple[Prediction, ...] = ()
        self.tree = QTreeWidget(columnCount=2, headerHidden=True, indentation=14)
        self.tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.tree.setFixedHeight(132)
        self.tree.header().setStretchLastSection(False)
        self.tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.tree.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.tree.currentItemChanged.connect(self.refresh)
        self.explain = button("Show the evidence", self._explain, "Map the chosen line's evidence")

        self.note = Note()

        column(self, heading("Predictions"), self.note, self.tree, self.explain)

    def refresh(self) -> None:
        """Show the session as it is now."""
        case = self._analysis.case
        predictions = case.result.predictions if case.result and case.is_current else ()
        if case.blinds.predictions:
            predictions = ()
        self.setVisible(bool(predictions))
        if case.result and predictions:
            model = case.result.provenance.model
            lines = ["By the model." if case.blinds.model else f"By {model.label}."]
            if any(prediction.risk is not None for prediction in predictions):
                lines[0] += " A higher risk means an earlier event."
            lines += dict.fromkeys(f"{it.task}: {it.basis}" for it in predictions if it.basis)
            self.note.say("\n".join(lines), WARNING_COLOUR if model.caveat else None)
        if predictions != self._listed:
            self._listed = predictions
            self.tree.clear()
            self.tree.addTopLevelItems([_item(prediction) for prediction in predictions])
            self.tree.setCurrentItem(self.tree.topLevelItem(0))
        unchosen = None if self.tree.currentItem() else "Choose a line first."
        allow(self.explain, unless=self._analysis.busy or case.no_maps or unchosen)

    def _explain(self) -> None:
        self._analysis.show_evidence(self.tree.currentItem().data(0, _TARGET))


def _item(prediction: Prediction) -> QTreeWidgetItem:
    lines = prediction_lines(prediction)
    item = QTreeWidgetItem([prediction_title(prediction), " ".join(filter(None, lines[0]))])
    item.setData(0, _TARGET, evidence_target(prediction.task, lines[0][0]))
    for name, value in lines if prediction.probabilities else ():
        child = QTreeWidgetItem(item, [name, value])
        child.setData(0, _TARGET, evidence_target(prediction.task, name))
    return item
