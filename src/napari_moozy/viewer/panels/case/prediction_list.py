"""A case's predictions, each with a way to see its evidence."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from napari_moozy.heatmaps.legend import prediction_lines, prediction_title
from napari_moozy.map_kinds import evidence_target
from napari_moozy.records import Prediction
from napari_moozy.viewer.background.threads import ANALYSIS
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, allow, button, heading

_TARGET = Qt.ItemDataRole.UserRole


class PredictionList(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller = controller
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

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (heading("Predictions"), self.note, self.tree, self.explain):
            layout.addWidget(widget)

    def refresh(self) -> None:
        state = self._controller.state
        predictions = state.result.predictions if state.result and state.is_current else ()
        self.setVisible(bool(predictions))
        if state.result and predictions:
            model = state.result.provenance.model
            has_risk = any(each.risk is not None for each in predictions)
            scale = " A higher risk means an earlier event." if has_risk else ""
            bases = (f"{it.task}: {it.basis}" for it in predictions if it.basis)
            self.note.say(
                "\n".join([f"By {model.label}.{scale}", *bases]),
                WARNING_COLOUR if model.caveat else None,
            )
        if predictions != self._listed:
            self._listed = predictions
            self.tree.clear()
            self.tree.addTopLevelItems([_item(prediction) for prediction in predictions])
            self.tree.setCurrentItem(self.tree.topLevelItem(0))
        is_busy = self._controller.tasks.is_running(ANALYSIS)
        unchosen = None if self.tree.currentItem() else "Choose a line first."
        allow(
            self.explain,
            "Wait for the run, or cancel it." if is_busy else state.no_maps or unchosen,
        )

    def _explain(self) -> None:
        self._controller.show_evidence(self.tree.currentItem().data(0, _TARGET))


def _item(prediction: Prediction) -> QTreeWidgetItem:
    """The likeliest class, with every class beneath it."""
    lines = prediction_lines(prediction)
    item = QTreeWidgetItem([prediction_title(prediction), " ".join(filter(None, lines[0]))])
    item.setData(0, _TARGET, evidence_target(prediction.task, lines[0][0]))
    for name, value in lines if prediction.probabilities else ():
        QTreeWidgetItem(item, [name, value]).setData(
            0, _TARGET, evidence_target(prediction.task, name)
        )
    return item
