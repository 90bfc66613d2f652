"""The Evaluate tab's form asks what to predict and how, with the rarer choices folded away."""

from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, SpinBox
from qtpy.QtWidgets import QWidget

from napari_moozy.cohort.evaluation.settings import MIL_NAMES, EvaluationSettings
from napari_moozy.viewer.panels.forms import Form, path_field, text_field, ticked_list, typed_path
from napari_moozy.viewer.panels.widgets import column, folded

_PROBES = [("Linear", "linear"), ("MLP", "mlp"), ("Nearest neighbours", "knn")]
_SPLITS = [
    ("The table's folds, or stratified", "auto"),
    ("Stratified folds", "stratified"),
    ("50 random splits", "monte-carlo"),
]
_AS_THEY_ARE = (
    *("per_slide", "splits", "folds", "seed", "covariates", "baseline", "epochs", "baselines"),
    *("tune_on_test", "allow_seen"),
)
_TIPS = {
    "event": "For survival: predict the times, and choose their events here",
    "group": "Such as the hospital. A score then cannot come from recognising it.",
    "test_on": "Fit to the open cohort, and score on other patients who have the same columns",
    "covariates": "Such as age and stage: alone, and together with the slides",
    "baseline": "Networks that learn from the patches. Each takes minutes to hours.",
    "baselines": "Means of slides and of patches, any tissue shares, and ABMIL",
    "tune_on_test": "As the MOOZY paper does. It flatters the score.",
    "allow_seen": "The model has seen their labels, so that flatters the score.",
}


class EvaluateForm(QWidget):
    """This holds the ``main`` fields, and ``more`` under a heading that unfolds."""

    def __init__(self) -> None:
        super().__init__()
        self.main = Form(
            lambda **_: self._allow(),
            column=ComboBox(label="Predict"),
            is_value=CheckBox(text="It holds numbers, not classes"),
            per_slide=CheckBox(text="It describes single slides"),
            event=ComboBox(label="Events", tooltip=_TIPS["event"]),
            event_is=text_field("Event is", "as usual, or values with , between"),
            group=ComboBox(label="Keep apart", tooltip=_TIPS["group"]),
            test_on=path_field("Test on", "an outside cohort; optional", tooltip=_TIPS["test_on"]),
        )
        self.more = Form(
            others=ticked_list("Also predict"),
            merge=text_field("Merge", "high=G3,G4; low=G1,G2"),
            classes=text_field("Classes", "all, or some with ; between"),
            positive=text_field("Positive", "the class to find, of two"),
            probe=ComboBox(label="Probe", choices=_PROBES),
            splits=ComboBox(label="Splits", choices=_SPLITS),
            folds=SpinBox(label="Folds", min=2, value=EvaluationSettings.folds),
            seed=SpinBox(label="Seed", value=EvaluationSettings.seed),
            compared=path_field("Compare", "other models' cohorts, with ; between"),
            covariates=ticked_list("Clinical data", _TIPS["covariates"]),
            baseline=ticked_list("Baselines", _TIPS["baseline"]),
            epochs=SpinBox(label="Their epochs", min=1, value=EvaluationSettings.epochs),
            baselines=CheckBox(text="Also the plain baselines (slow)", tooltip=_TIPS["baselines"]),
            tune_on_test=CheckBox(text="Tune on the test fold", tooltip=_TIPS["tune_on_test"]),
            allow_seen=CheckBox(
                text="Also score patients it trained on", tooltip=_TIPS["allow_seen"]
            ),
        )
        self.more.offer("baseline", [(words, name) for name, words in MIL_NAMES.items()])
        column(self, self.main.widget, folded("More choices", self.more.widget))

    def offer(self, columns: list[str]) -> None:
        """List a cohort's columns."""
        choices = [(name, name) for name in columns]
        self.main.offer("column", choices)
        self.main.offer("event", [("None: it is no survival time", ""), *choices])
        self.main.offer("group", [("Patients", ""), *choices])
        self.more.offer("others", choices)
        self.more.offer("covariates", choices)
        self._allow()

    def keywords(self) -> dict[str, Any]:
        """Give the choices as keywords of ``evaluate``."""
        chosen = self.main.values() | self.more.values()
        keywords = {name: chosen[name] for name in _AS_THEY_ARE}
        outside = typed_path(self.main["test_on"])
        keywords |= {
            "group": chosen["group"] or None,
            "test_on": Path(outside).expanduser() if outside else None,
            "compare": [Path(it).expanduser() for it in _parts(typed_path(self.more["compared"]))],
        }
        columns = list(dict.fromkeys([chosen["column"], *chosen["others"]]))
        if chosen["event"]:
            event = "=".join(filter(None, (chosen["event"], chosen["event_is"].strip())))
            return keywords | {"time": chosen["column"], "event": event}
        if chosen["is_value"]:
            return keywords | {"value": columns}
        keywords |= {name: _parts(chosen[name]) for name in ("classes", "merge")}
        positive = chosen["positive"].strip() or None
        return keywords | {"label": columns, "probe": chosen["probe"], "positive": positive}

    def _allow(self) -> None:
        survival = (
            "Survival is predicted alone, by one probe." if self.main["event"].value else None
        )
        value = "Numbers have one probe, and no classes." if self.main["is_value"].value else None
        self.main.allow("is_value", unless=survival)
        self.main.allow("event_is", unless=None if survival else "Choose a column of events first.")
        self.more.allow("others", unless=survival)
        self.more.allow("probe", "classes", "merge", "positive", unless=survival or value)


def _parts(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(";"))))
