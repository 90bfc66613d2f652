"""This is the moozy-train command. Its commands import late, so that --help answers at once."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_moozy.errors import MoozyError
from napari_moozy.flags import (
    WarnsOfRepeats,
    escape_unprintable_letters,
    warn_of_repeat,
    with_table_options,
)
from napari_moozy.options import TableOptions

if TYPE_CHECKING:
    from moozy_trainer.plan import Plan

app = typer.Typer(
    help="Train MOOZY's two stages, or CARE. For research use only.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_command = app.command(cls=WarnsOfRepeats)

RecipeArgument = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A TOML file or a bundled name.")
]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="The run's folder.")]
Features = Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Feature files. Repeats.")]
Tasks = Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Task folders. Repeats.")]
Expression = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="For care-rna and care-protein.")
]
Init = Annotated[str | None, typer.Option(metavar="RUN|FILE|moozy", help="Weights to start from.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeats.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@_command
@with_table_options
def run(
    recipe: RecipeArgument,
    output: Output,
    table_options: TableOptions,
    features: Features = None,
    tasks: Tasks = None,
    expression: Expression = None,
    init: Init = None,
    processes: Annotated[int, typer.Option(min=1, metavar="N", help="One for each GPU.")] = 1,
    settings: Settings = None,
) -> None:
    """Train on this machine. The same command again resumes."""
    plan = _plan(
        recipe, output, features, tasks, expression, init, settings, table_options, processes
    )

    from moozy_trainer import launch, terminal
    from moozy_trainer.processes import train_in_processes
    from napari_moozy.store.training_run import STOPPED_EXIT_STATUS, RunFolder

    folder = RunFolder(output)
    if processes > 1:
        outcome = train_in_processes(plan, folder, processes)
    else:
        outcome = launch.train(plan, folder)
    if terminal.leads():
        print(terminal.describe(folder, outcome))
    if outcome.state != "finished":
        raise typer.Exit(STOPPED_EXIT_STATUS)


@_command
@with_table_options
def submit(
    recipe: RecipeArgument,
    output: Output,
    table_options: TableOptions,
    features: Features = None,
    tasks: Tasks = None,
    expression: Expression = None,
    init: Init = None,
    settings: Settings = None,
    nodes: Annotated[int, typer.Option(min=1, metavar="N")] = 1,
    gpus_per_node: Annotated[int, typer.Option(min=0, metavar="N", help="0 is the CPU.")] = 1,
    processes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="On each node; by default, one a GPU.")
    ] = None,
    cpus_per_task: Annotated[int, typer.Option(min=1, metavar="N")] = 8,
    minutes: Annotated[
        int, typer.Option(min=5, metavar="N", help="It requeues at this limit.")
    ] = 1440,
    sbatch: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="An sbatch option, such as partition=gpu. Repeats."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and print the job.")] = False,
) -> None:
    """Queue a run on Slurm. It saves and requeues when preempted."""
    from moozy_trainer import slurm, terminal
    from napari_moozy.store.training_run import RunFolder

    pairs = (option.removeprefix("--").partition("=") for option in sbatch or [])
    options: dict[str, object] = {key: value if equals else True for key, equals, value in pairs}
    resources = slurm.Resources(nodes, gpus_per_node, processes, cpus_per_task, minutes, options)
    folder = RunFolder(output)
    ranks = nodes * resources.tasks_per_node
    plan = _plan(recipe, output, features, tasks, expression, init, settings, table_options, ranks)
    if dry_run:
        print(slurm.job_script(folder, resources))
    else:
        print(terminal.describe(folder, slurm.submit(plan, folder, resources)))


@_command
def status(folder: RunArgument, as_json: Json = False) -> None:
    """Show how far a run has come."""
    from moozy_trainer import terminal
    from napari_moozy.store.training_run import RunFolder

    state = RunFolder(folder).require_status()
    print(state.model_dump_json() if as_json else terminal.describe(RunFolder(folder), state))


@_command
def stop(folder: RunArgument) -> None:
    """Ask a run to save and stop."""
    from napari_moozy.store.training_run import RunFolder

    state = RunFolder(folder).require_status()
    if state.is_active:
        RunFolder(folder).request_stop()
    print(f"{folder} was asked to stop." if state.is_active else f"{folder}: {state.summary}")


@_command
@with_table_options
def tasks(
    table: Annotated[
        Path,
        typer.Argument(metavar="TABLE", help="CSV, TSV or xlsx; a row for each slide or patient."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR")],
    table_options: TableOptions,
    label: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A case's class.")
    ] = None,
    slide_label: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A slide's class.")
    ] = None,
    survival: Annotated[
        list[str] | None,
        typer.Option(metavar="TIME,EVENT[=VALUE]", help="Two columns. VALUE is the event's."),
    ] = None,
    min_class_count: Annotated[
        int, typer.Option(min=1, metavar="N", help="Drop rarer classes.")
    ] = 10,
) -> None:
    """Make tasks from a clinical table: from the columns named, or else from all that will do."""
    from moozy_trainer.data.tasks.building import build_tasks
    from napari_moozy.tables.read import read_case_table

    rows = read_case_table(table, table_options, print)
    build_tasks(
        rows, output, label or [], slide_label or [], survival or [], min_class_count, print
    )


@_command
def recipes(name: Annotated[str | None, typer.Argument()] = None, as_json: Json = False) -> None:
    """List the bundled recipes, or print one with every setting."""
    import tomli_w

    from moozy_trainer.recipe_files import bundled_recipes, read_recipe, summary

    if name is not None:
        tree = read_recipe(name, {}).model_dump(mode="json")
        print(json.dumps(tree) if as_json else tomli_w.dumps(tree))
        return
    summaries = {name: summary(path) for name, path in bundled_recipes().items()}
    lines = (f"{name:20}{text}" for name, text in summaries.items())
    print(json.dumps(summaries) if as_json else "\n".join(lines))


def _plan(
    recipe: str,
    output: Path,
    features: list[Path] | None,
    tasks: list[Path] | None,
    expression: Path | None,
    init: str | None,
    settings: list[str] | None,
    table_options: TableOptions,
    processes: int,
) -> "Plan":
    """Apply the command line to a recipe, and check its inputs and its folder."""
    from moozy_trainer.recipe_files import parse_assignments, read_recipe

    given = {
        "features": list(map(str, features or [])),
        "tasks": list(map(str, tasks or [])),
        "expression": expression and str(expression),
        "init": init,
        **asdict(table_options),
    }
    overrides = parse_assignments(settings or [])
    by_flags = {f"data.{key}": value for key, value in given.items() if value}
    for key in sorted(by_flags.keys() & overrides.keys()):
        warn_of_repeat(key, str(by_flags[key]))
    overrides |= by_flags
    checked = read_recipe(recipe, overrides)

    from moozy_trainer import terminal
    from moozy_trainer.engine.ranks import rank_and_count
    from moozy_trainer.plan import make_plan
    from moozy_trainer.run_folder import check_folder
    from napari_moozy.store.files.writable import require_writable
    from napari_moozy.store.training_run import RunFolder

    folder = RunFolder(output)
    processes = max(processes, rank_and_count()[1])
    if terminal.leads():  # before the features are read, which may take hours
        require_writable(output)
        folder.require_idle()
    plan = make_plan(checked, overrides, processes, terminal.say, terminal.progress(), folder)
    if terminal.leads():
        check_folder(folder, plan)
    return plan


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A problem that the user can fix is printed, with exit status 2."""
    escape_unprintable_letters()
    try:
        app(arguments, prog_name="moozy-train")
    except MoozyError as error:
        from moozy_trainer.terminal import explained

        print(f"Error: {explained(error)}", file=sys.stderr)
        sys.exit(2)
