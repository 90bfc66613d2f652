"""``napari-moozy evaluate`` tests a probe on a cohort's embeddings."""

import json
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from napari_moozy.cli.options import SchedulerOption, WorkersOption
from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.cohort.evaluation.settings import (
    MIL_NAMES,
    EvaluationSettings,
    ProbeKind,
    Splits,
    parse_merges,
)
from napari_moozy.errors import MoozyError
from napari_moozy.export.formats import EXPORT_FORMATS
from napari_moozy.flags import Command, print_section, with_flags
from napari_moozy.options import Device

_Texts = list[str] | None
# The fields of EvaluationSettings, which also gives their defaults.
_FLAGS = {
    "label": Annotated[_Texts, Option(metavar="COLUMN", help="Classes to predict. Repeats.")],
    "value": Annotated[_Texts, Option(metavar="COLUMN", help="Numbers to predict. Repeats.")],
    "time": Annotated[str | None, Option(metavar="COLUMN", help="Survival times.")],
    "event": Annotated[
        str | None,
        Option(
            metavar="COLUMN[=VALUE]", help="Their events. VALUE names the one that is the event."
        ),
    ],
    "per_slide": Annotated[
        bool, Option("--per-slide", help="The labels are of single slides, not of cases.")
    ],
    "merge": Annotated[_Texts, Option(metavar="NEW=OLD,OLD", help="Join classes. Repeats.")],
    "classes": Annotated[
        _Texts, Option("--class", metavar="NAME", help="Keep only these. Repeats.")
    ],
    "positive": Annotated[
        str | None, Option(metavar="NAME", help="Of two classes, the one that sensitivity is for.")
    ],
    "probe": Annotated[ProbeKind, Option(help="For classes.")],
    "splits": Annotated[Splits, Option(help="auto is the table's split or folds, if it has any.")],
    "folds": Annotated[int, Option(help="Of stratified splits.")],
    "repeats": Annotated[int, Option(help="Of Monte Carlo splits.")],
    "group": Annotated[
        str | None, Option(metavar="COLUMN", help="Keep each value, such as a site, to one side.")
    ],
    "tune_on_test": Annotated[
        bool, Option("--tune-on-test", help="As the MOOZY paper does. It flatters the score.")
    ],
    "allow_seen": Annotated[
        bool, Option("--allow-seen", help="Also score patients whose labels trained the model.")
    ],
    "covariates": Annotated[
        _Texts,
        Option("--covariate", metavar="COLUMN", help="Alone, and with the embedding. Repeats."),
    ],
    "baselines": Annotated[
        bool, Option("--baselines", help="Also mean slides, mean patches, tissue shares and ABMIL.")
    ],
    "baseline": Annotated[
        _Texts, Option(metavar="|".join(MIL_NAMES), help="Also train this MIL network. Repeats.")
    ],
    "epochs": Annotated[int, Option(help="Of the MIL networks.")],
    "device": Annotated[Device, Option(help="For the MIL networks.")],
    "workers": WorkersOption,
    "scheduler": SchedulerOption,
    "resamples": Annotated[int, Option(help="Of the bootstrap.")],
    "seed": Annotated[int, Option(help="Of the splits, the networks and the bootstrap.")],
}


def evaluate(
    folder: Annotated[Path, Argument(metavar="COHORT", readable=False)],
    settings: EvaluationSettings,
    compare: Annotated[
        list[Path] | None,
        Option(metavar="COHORT", help="The same cases under another model. Repeats."),
    ] = None,
    test_on: Annotated[
        Path | None,
        Option(metavar="COHORT", help="Fit to the first cohort, and score on this one."),
    ] = None,
    report: Annotated[Path | None, Option(metavar="F.html|F.pdf")] = None,
    predictions: Annotated[
        Path | None, Option(metavar="F.csv", help="Each tested case's fold, label and prediction.")
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Each plot as PDF and SVG, with its data.")
    ] = None,
    save_probe: Annotated[
        Path | None,
        Option(metavar="FILE", help="The one that a given split scored, or one fitted to all."),
    ] = None,
    fit_to_all: Annotated[
        bool, Option("--fit-to-all", help="Save one fitted to all, even after a given split.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Test how well a cohort's embeddings predict labels, values or survival."""
    from napari_moozy.cohort.evaluation.study import ONE_PROBE, run_study
    from napari_moozy.cohort.evaluation.tasks.task import Cohorts
    from napari_moozy.export.data.tables import check_table_file
    from napari_moozy.export.writing import check_file
    from napari_moozy.store.cohort import load_cohort
    from napari_moozy.store.files.writable import require_writable
    from napari_moozy.store.probe import require_probe_destination

    outside = load_cohort(test_on) if test_on else None
    cohorts = Cohorts(load_cohort(folder), list(map(load_cohort, compare or [])), outside)
    if report:
        check_file(EXPORT_FORMATS["report"], report)
    if predictions:
        check_table_file(predictions)
    if figures:
        require_writable(figures)
    if save_probe:
        if len(settings.columns) > 1:
            raise MoozyError(ONE_PROBE, settings=["save_probe"])
        require_probe_destination(save_probe)
    with showing_progress() as progress:
        study = run_study(cohorts, settings, warn, progress)
    if as_json:
        print(json.dumps(study.summary))
    else:
        for section in study.sections():
            print_section(section)
    if predictions:
        study.write_predictions(predictions)
    if report:
        study.write_report(report)
    if save_probe:
        with showing_progress() as progress:
            saved = study.save_probe(save_probe, fit_to_all, progress)
        print(saved, file=sys.stderr if as_json else sys.stdout)
    if figures:
        study.write_figures(figures)


def with_settings() -> Command:
    """Give the command a flag for each of an evaluation's settings."""

    def gather(given: dict[str, Any]) -> EvaluationSettings:
        merges = parse_merges(given.pop("merge") or [])
        for name, flag in _FLAGS.items():
            if name in given and get_args(flag)[0] == _Texts:
                given[name] = tuple(given[name] or ())
        return EvaluationSettings(**given, merge=merges)

    plain = (it for it in fields(EvaluationSettings) if isinstance(it.default, int | str))
    return with_flags(evaluate, "settings", _FLAGS, {it.name: it.default for it in plain}, gather)
