"""These commands make tasks, and start, watch and stop the run of one recipe."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moozy_trainer.commands import fit
from moozy_trainer.commands.options import Init, Json, Output, RunArgument, Settings, TableArgument
from moozy_trainer.data.tasks.choices import TaskChoices
from moozy_trainer.resources import Resources
from napari_moozy.errors import MoozyError
from napari_moozy.flags import warn_of_repeat
from napari_moozy.options import TableOptions

if TYPE_CHECKING:
    from moozy_trainer.config import Recipe
    from moozy_trainer.fit.request import FitRequest
    from moozy_trainer.plan import Plan
    from napari_moozy.store.training_run.folder import RunFolder

RecipeArgument = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A TOML file, a bundled name, or a run's fit.json.")
]
Features = Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Feature files. Repeats.")]
Tasks = Annotated[list[Path] | None, typer.Option(metavar="DIR", help="Task folders. Repeats.")]
Expression = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="For care-rna and care-protein.")
]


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
    overrides = _overrides(features, tasks, expression, init, settings, table_options)
    if request := _fit_request(recipe, overrides):
        fit.run_request(request, output, processes)
        return

    from moozy_trainer.recipe_files import read_recipe

    checked = read_recipe(recipe, overrides)

    from moozy_trainer import launch, terminal
    from moozy_trainer.engine.ranks import joined_ranks
    from moozy_trainer.processes import train_in_processes
    from napari_moozy.store.training_run.folder import STOPPED_EXIT_STATUS, RunFolder

    folder = RunFolder(output)
    if processes > 1:
        outcome = train_in_processes(
            _plan(checked, overrides, folder, processes), folder, processes
        )
    else:
        # First, so that a missing GPU or a closed network shows before the features are read.
        with joined_ranks(checked.runtime.device, checked.train.precision) as ranks:
            outcome = launch.train(_plan(checked, overrides, folder, ranks.count), folder, ranks)
    if terminal.leads():
        print(terminal.describe(folder, outcome))
    if outcome.state != "finished":
        raise typer.Exit(STOPPED_EXIT_STATUS)


def submit(
    recipe: RecipeArgument,
    output: Output,
    resources: Resources,
    table_options: TableOptions,
    features: Features = None,
    tasks: Tasks = None,
    expression: Expression = None,
    init: Init = None,
    settings: Settings = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and print the job.")] = False,
) -> None:
    """Queue a run on Slurm. It saves and requeues when preempted."""
    overrides = _overrides(features, tasks, expression, init, settings, table_options)
    if request := _fit_request(recipe, overrides):
        fit.submit_request(request, output, resources, dry_run)
        return

    from moozy_trainer import slurm, terminal
    from moozy_trainer.rank import train_rank
    from moozy_trainer.recipe_files import read_recipe
    from moozy_trainer.run_folder import claimed
    from napari_moozy.store.training_run.folder import RunFolder

    folder, ranks = RunFolder(output), resources.nodes * resources.tasks_per_node
    plan = _plan(read_recipe(recipe, overrides), overrides, folder, ranks)
    if dry_run:
        print(slurm.job_script(folder, resources))
    else:
        queued = slurm.submit(train_rank, claimed(folder, plan), folder, resources)
        print(terminal.describe(folder, queued))


def status(folder: RunArgument, as_json: Json = False) -> None:
    """Show how far a run has come."""
    from moozy_trainer import terminal
    from napari_moozy.store.training_run.folder import RunFolder
    from napari_moozy.store.training_run.scores import best_of

    run = RunFolder(folder)
    state = run.require_status()
    if not as_json:
        print(terminal.describe(run, state))
        return
    best = best_of(run, run.metrics())
    advice = {
        "best_model": str(run.model_to_use) if run.model_to_use.exists() else None,
        "best_step": best and best.step,
        "overfitted": bool(best and best.is_overfitted),
    }
    print(json.dumps(state.model_dump() | advice))


def stop(folder: RunArgument) -> None:
    """Ask a run to save and stop."""
    from napari_moozy.store.training_run.folder import RunFolder

    state = RunFolder(folder).require_status()
    if state.is_active:
        RunFolder(folder).request_stop()
    print(f"{folder} was asked to stop." if state.is_active else f"{folder}: {state.summary}")


def tasks(
    table: TableArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR")],
    choices: TaskChoices,
    table_options: TableOptions,
) -> None:
    """Make tasks from a clinical table: from the columns named, or else from all that will do."""
    from moozy_trainer.data.tasks.building import make_tasks, write_tasks
    from moozy_trainer.data.tasks.wanted import wanted_tasks
    from napari_moozy.errors import at_a_terminal
    from napari_moozy.tables.read import read_case_table
    from napari_moozy.tables.splits import read_splits

    def say(text: str) -> None:
        print(at_a_terminal(text))

    rows, wanted = wanted_tasks(read_case_table(table, table_options, say), choices, say)
    splits = read_splits(rows, say)
    write_tasks(output, make_tasks(rows, wanted, splits, choices.min_class_count, say))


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


def _overrides(
    features: list[Path] | None,
    tasks: list[Path] | None,
    expression: Path | None,
    init: str | None,
    settings: list[str] | None,
    table_options: TableOptions,
) -> dict[str, object]:
    """Give what the command line changes in a recipe, by dotted key."""
    from moozy_trainer.recipe_files import parse_assignments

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
    return overrides | by_flags


def _fit_request(recipe: str, overrides: dict[str, object]) -> "FitRequest | None":
    """Read the request that a run of ``fit`` keeps, if that is what was given as the recipe."""
    if not recipe.endswith(".json"):
        return None
    from moozy_trainer.fit.request import read_request

    if others := [key for key in overrides if not key.startswith("runtime.")]:
        raise MoozyError(f"{recipe} resumes a run as it was begun. Leave {others[0]} out.")
    request = read_request(Path(recipe))
    return replace(request, settings=request.settings | overrides)


def _plan(
    recipe: "Recipe", overrides: dict[str, object], folder: "RunFolder", processes: int
) -> "Plan":
    """Check a recipe's inputs and its folder."""
    from moozy_trainer import terminal
    from moozy_trainer.plan import make_plan
    from moozy_trainer.run_folder import check_folder
    from napari_moozy.store.files.writable import require_writable

    if terminal.leads():  # before the features are read, which may take hours
        require_writable(folder.path)
        folder.require_idle()
    plan = make_plan(recipe, overrides, processes, terminal.say, terminal.progress(), folder)
    if terminal.leads():
        check_folder(folder, plan)
    return plan
