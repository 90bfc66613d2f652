"""``napari-moozy evaluate`` cross-validates a probe on a cohort's embeddings."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.export.formats import EXPORT_FORMATS

ProbeKind = Literal["linear", "mlp", "knn"]
Splits = Literal["auto", "stratified", "table", "monte-carlo"]


def evaluate(
    folder: Annotated[Path, Argument(metavar="COHORT", readable=False)],
    label: Annotated[str | None, Option(metavar="COLUMN", help="Classes to predict.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="Survival times.")] = None,
    event: Annotated[
        str | None,
        Option(
            metavar="COLUMN[=VALUE]", help="Their events. VALUE names the one that is the event."
        ),
    ] = None,
    probe: Annotated[ProbeKind, Option(help="For classes.")] = "linear",
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Keep only these. Repeats.")
    ] = None,
    splits: Annotated[
        Splits, Option(help="auto is the table's split or folds, if it has any.")
    ] = "auto",
    folds: Annotated[int, Option(help="Of stratified splits.")] = 5,
    repeats: Annotated[int, Option(help="Of Monte Carlo splits.")] = 50,
    tune_on_test: Annotated[
        bool, Option("--tune-on-test", help="As the MOOZY paper does. It flatters the score.")
    ] = False,
    baselines: Annotated[
        bool, Option("--baselines", help="Also mean slides, mean patches and ABMIL.")
    ] = False,
    compare: Annotated[
        Path | None,
        Option(metavar="COHORT", help="The same cases under another model, on the same folds."),
    ] = None,
    allow_seen: Annotated[
        bool,
        Option("--allow-seen", help="Also score patients whose labels trained the model."),
    ] = False,
    seed: int = 0,
    report: Annotated[Path | None, Option(metavar="F.html|F.pdf")] = None,
    save_probe: Annotated[
        Path | None, Option(metavar="FILE", help="Fit it to every case, for 'analyze --probe'.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Test how well a cohort's embeddings predict a label or survival."""
    from napari_moozy.cohort.evaluation import evaluate as evaluating
    from napari_moozy.cohort.evaluation.task import EvaluationSettings
    from napari_moozy.store import probe as probe_files
    from napari_moozy.store.cohort import load_cohort

    kept = tuple(classes or ())
    settings = EvaluationSettings(
        label,
        time,
        event,
        kept,
        probe,
        splits,
        folds,
        repeats,
        tune_on_test,
        baselines,
        seed,
        allow_seen,
    )
    cohort = load_cohort(folder)
    compared = load_cohort(compare) if compare else None
    if report:
        from napari_moozy.cohort.evaluation.report import write_evaluation_report
        from napari_moozy.export.writing import check_file

        check_file(EXPORT_FORMATS["report"], report)
    if save_probe:
        probe_files.require_probe_destination(save_probe)
    with showing_progress() as progress:
        evaluation, fit_to_all = evaluating.evaluate(cohort, settings, warn, progress, compared)
        if save_probe:
            probe_files.save_probe(fit_to_all(), save_probe)
    if report:
        write_evaluation_report(evaluation, report)
    if as_json:
        print(json.dumps(evaluation.as_json()))
        return
    print(f"{evaluation.task}: {evaluation.counts}\nTested on {evaluation.protocol}.\n")
    width = 3 + max(len(row[0]) for row in evaluation.table())
    for name, *scores in evaluation.table():
        print(f"{name:{width}}" + "".join(f"{score:19}" for score in scores).rstrip())
    print("", *evaluation.geometry(), f"Model: {evaluation.model.label}.", sep="\n")
    if evaluation.compared:
        print(f"Compared with: {evaluation.compared.model.label}.")
