"""Train as one rank of a run whose folder is already written."""

from pathlib import Path

from moozy_trainer import launch, terminal
from moozy_trainer.engine.ranks import rank_and_count
from moozy_trainer.plan import make_plan
from moozy_trainer.recipe_files import read_recipe
from napari_moozy.store.files.lease import Hold
from napari_moozy.store.training_run import RunFolder, Status


def train_rank(
    folder: Path, job: str | None = None, meeting_file: Path | None = None, hold: Hold | None = None
) -> Status:
    """Train as one rank of the run in a folder. ``launch.train`` explains the arguments.

    ``hold`` is that of a parent process which has the folder's lock.
    """
    run = RunFolder(folder)
    run.hold = hold
    try:
        recipe = read_recipe(str(run.config), {})
        plan = make_plan(recipe, (), rank_and_count()[1], lambda _: None, terminal.progress(), run)
        return launch.train(plan, run, job, meeting_file)
    except Exception as error:
        launch.record_failure(run, error)
        raise
