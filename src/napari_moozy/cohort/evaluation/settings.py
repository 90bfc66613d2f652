"""These are the choices of an evaluation. This imports nothing heavy, so ``--help`` can use it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from napari_moozy.errors import MoozyError
from napari_moozy.options import Device

ProbeKind = Literal["linear", "mlp", "knn"]
Splits = Literal["auto", "stratified", "table", "monte-carlo"]
MIL_NAMES = {
    "mean": "MeanMIL",
    "abmil": "Gated ABMIL",
    "clam": "CLAM",
    "dsmil": "DSMIL",
    "transmil": "TransMIL",
}
_LEAST = {"folds": 2, "repeats": 1, "epochs": 1, "resamples": 100, "seed": 0}


@dataclass(frozen=True)
class EvaluationSettings:
    """These choose what is predicted, and how. Each is a keyword of ``evaluate``."""

    label: tuple[str, ...] = ()  # columns of classes
    value: tuple[str, ...] = ()  # columns of numbers
    time: str | None = None
    event: str | None = None  # a column, or COLUMN=VALUE,VALUE with the event's values
    per_slide: bool = False  # Each slide has its own label, and its own prediction.
    merge: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # new classes from old
    classes: tuple[str, ...] = ()  # to keep, after merging; all by default
    positive: str | None = None  # Of two classes, the sensitivity is for this one.
    probe: str = "linear"
    splits: str = "auto"
    folds: int = 5
    repeats: int = 50
    group: str | None = None  # No value of this column lies on both sides of a fold.
    tune_on_test: bool = False
    allow_seen: bool = False  # Patients whose labels trained the model are scored too.
    covariates: tuple[str, ...] = ()
    baselines: bool = False  # The probe is also tried on plain means, and ABMIL is trained.
    baseline: tuple[str, ...] = ()  # keys of MIL_NAMES
    epochs: int = 100  # of the MIL baselines
    device: str = "auto"
    workers: int | None = None
    scheduler: str | None = None
    resamples: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        asked = sum(map(bool, (self.label, self.value, self.time or self.event)))
        if asked != 1 or bool(self.time) != bool(self.event):
            raise MoozyError(
                "Give a column of labels, or one of values, or both a time and an event column.",
                settings=["label", "value", "time", "event"],
            )
        names_classes = self.classes or self.merge or self.positive
        if not self.label and (self.probe != "linear" or names_classes):
            raise MoozyError(
                f"{'Survival' if self.time else 'A value'} has one probe and no classes. Leave "
                "both out.",
                settings=["probe", "classes", "merge", "positive"],
            )
        if len(self.label) > 1 and names_classes:
            raise MoozyError(
                "Classes can be named for only one label at a time. Evaluate that one alone.",
                settings=["classes", "merge", "positive"],
            )
        for name, least in _LEAST.items():
            if getattr(self, name) < least:
                problem = f"{getattr(self, name)} is too low for {name}. Give {least} or more."
                raise MoozyError(problem, settings=[name])
        _require_among("probe", self.probe, get_args(ProbeKind))
        _require_among("splits", self.splits, get_args(Splits))
        _require_among("device", self.device, get_args(Device))
        for name in self.baseline:
            _require_among("baseline", name, tuple(MIL_NAMES))

    @property
    def columns(self) -> tuple[str, ...]:
        """Each of these columns is a task of its own."""
        return self.label or self.value or (str(self.time),)

    @property
    def mil_baselines(self) -> list[str]:
        """These are the MIL architectures to train."""
        wanted = {*self.baseline, *["abmil"] * self.baselines}
        return [name for name in MIL_NAMES if name in wanted]


def parse_merges(written: list[str]) -> dict[str, tuple[str, ...]]:
    """Read merges that are written as NEW=OLD,OLD."""
    merges: dict[str, tuple[str, ...]] = {}
    for text in written:
        new, _, old = map(str.strip, text.partition("="))
        if not (new and old):
            problem = f"{text} does not say what to merge. Write it as high=G3,G4."
            raise MoozyError(problem, settings=["merge"])
        # The commas are read later, when it is known whether a class has one in its name.
        merges[new] = (*merges.get(new, ()), old)
    return merges


def _require_among(name: str, given: str, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise MoozyError(f"{given} is no {name}. Use {', '.join(choices)}.", settings=[name])
