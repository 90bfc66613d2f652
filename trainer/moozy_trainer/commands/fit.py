"""``moozy-train fit`` goes from slides and a spreadsheet to a trained and tested model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from moozy_trainer.commands.options import Init, Json, Output, Settings, TableArgument
from moozy_trainer.data.tasks.choices import TaskChoices
from moozy_trainer.resources import Resources
from napari_moozy.errors import MoozyError
from napari_moozy.flags import MppOption, print_section
from napari_moozy.options import TableOptions

if TYPE_CHECKING:
    from moozy_trainer.fit.request import FitRequest


def fit(
    table: TableArgument,
    slides: Annotated[Path, Option(metavar="DIR", help="Slides or feature files, at any depth.")],
    output: Output,
    choices: TaskChoices,
    table_options: TableOptions,
    resources: Resources,
    recipe: Annotated[
        str | None, Option(metavar="NAME|FILE", help="stage2-small, or from moozy, finetune.")
    ] = None,
    init: Init = None,
    pretrain: Annotated[bool, Option("--pretrain", help="First train stage1-small.")] = False,
    patch_encoder: Annotated[
        str | None,
        Option(metavar="PRESET|hf-hub:ID|FOLDER", help="By default that of --init, or Lunit's."),
    ] = None,
    magnification: Annotated[int | None, Option(metavar="5|10|20|40")] = None,
    upsample: Annotated[bool, Option("--upsample", help="Allow a coarser scan.")] = False,
    mpp: MppOption = None,
    test_share: Annotated[float, Option(help="Of the patients, if the table marks none.")] = 0.2,
    settings: Settings = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="That extract features.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Queue it all as one job.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check, count the classes, and estimate time and memory.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make features and tasks, train, and test. The same command again resumes."""
    from moozy_trainer.fit.request import FitRequest
    from moozy_trainer.recipe_files import bundled_recipes, parse_assignments
    from napari_moozy.options import AnalysisOptions
    from napari_moozy.pipeline.registry import is_published, with_absolute_paths

    if not slurm and replace(resources, processes=None) != Resources():
        raise MoozyError("Those are options of a Slurm job. Add --slurm, or leave them out.")
    if slurm and workers:
        raise MoozyError("On Slurm the job's ranks extract the features. Leave --workers out.")
    changes = parse_assignments(settings or [])
    if init := init or str(changes.get("data.init", "")):
        changes["data.init"] = init if is_published(init) else str(Path(init).absolute())
    recipe = recipe or ("finetune" if is_published(init) else FitRequest.recipe)
    request = FitRequest(
        table=str(table.absolute()),
        slides=str(slides.absolute()),
        tasks=choices,
        table_options=table_options,
        recipe=recipe if recipe in bundled_recipes() else str(Path(recipe).absolute()),
        settings=changes,
        pretrain=pretrain,
        patch_encoder=with_absolute_paths(
            AnalysisOptions(patch_encoder=patch_encoder)
        ).patch_encoder,
        magnification=magnification,
        upsample=upsample,
        mpp=tuple(str(Path(it).absolute()) if Path(it).is_file() else it for it in mpp or ()),
        test_share=test_share,
    )
    if dry_run:
        lines, estimate = _sketch(request, output, resources, slurm)
        print(json.dumps({"notes": lines, **estimate}) if as_json else "\n".join(lines))
    if slurm:
        submit_request(request, output, resources, dry_run, as_json)
    elif not dry_run:
        run_request(request, output, resources.processes or 1, workers, as_json)


def run_request(
    request: "FitRequest",
    output: Path,
    processes: int,
    workers: int | None = None,
    as_json: bool = False,
) -> None:
    """Carry a request out here, and end with the exit status of its outcome."""
    from moozy_trainer import terminal
    from moozy_trainer.data.prepared import LEFT_OUT_FILE
    from moozy_trainer.fit import running
    from napari_moozy.store.training_run.folder import STOPPED_EXIT_STATUS, RunFolder

    run = RunFolder(output)
    run.require_idle()
    outcome = running.fit(request, run, processes, workers)
    if as_json and terminal.leads():
        print(json.dumps(outcome.test.as_json() if outcome.test else outcome.status.model_dump()))
    elif terminal.leads():
        for section in outcome.test.sections() if outcome.test else ():
            print_section(section)
        print(terminal.describe(run, outcome.status))
    if outcome.status.state != "finished":
        raise Exit(STOPPED_EXIT_STATUS)
    if outcome.left_out:
        listing = run.path / LEFT_OUT_FILE
        terminal.say(
            f"{outcome.left_out:,} case(s) were left out; {listing} says why. To train on them "
            "too, mend them and start a new run."
        )
        raise Exit(1)


def submit_request(
    request: "FitRequest", output: Path, resources: Resources, dry_run: bool, as_json: bool = False
) -> None:
    """Queue a request on Slurm after a quick check, or only print its job."""
    from moozy_trainer import slurm, terminal
    from moozy_trainer.fit import running
    from moozy_trainer.fit.request import has_begun_training
    from napari_moozy.store.training_run.folder import RunFolder

    run = RunFolder(output)
    run.require_idle()
    if dry_run:
        print("" if as_json else slurm.job_script(run, resources), end="")
        return
    if not has_begun_training(run):
        terminal.say("\n".join(_sketch(request, output, resources, True)[0]))
    status = slurm.submit(running.fit_rank, running.claimed_for(run, request), run, resources)
    print(status.model_dump_json() if as_json else terminal.describe(run, status))


def _sketch(
    request: "FitRequest", output: Path, resources: Resources, is_on_slurm: bool
) -> tuple[list[str], dict[str, object]]:
    """Give what a run would say of its table, and its estimate in words and in numbers."""
    from moozy_trainer import terminal
    from moozy_trainer.engine.ranks import Ranks
    from moozy_trainer.fit.preparing import Preparation, recipe_of
    from moozy_trainer.fit.request import require_same_request
    from napari_moozy.models.device import choose_compute
    from napari_moozy.store.training_run.folder import RunFolder

    if RunFolder(output).fit_request.exists():
        require_same_request(RunFolder(output), request)
    lines: list[str] = []
    count = resources.nodes * resources.tasks_per_node
    device = "auto" if is_on_slurm else recipe_of(request).runtime.device
    try:
        preparation = Preparation(request, RunFolder(output), count, lines.append)
        estimate = preparation.sketch(Ranks(0, 1, choose_compute(device)), terminal.progress())
    except MoozyError:
        terminal.say("\n".join(dict.fromkeys(lines)))  # They may say why a task was dropped.
        raise
    return [*dict.fromkeys(lines), estimate.words], estimate._asdict()
