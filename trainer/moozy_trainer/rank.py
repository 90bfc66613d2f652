"""Train as one rank of a run whose folder is already written."""

from pathlib import Path

from moozy_trainer import launch, terminal
from moozy_trainer.engine.ranks import joined_ranks
from moozy_trainer.plan import make_plan
from moozy_trainer.recipe_files import read_recipe
from napari_moozy.store.files.lease import Hold
from napari_moozy.store.training_run.folder import RunFolder, Status


def train_rank(
    folder: Path, job: str | None = None, meeting_file: Path | None = None, hold: Hold | None = None
) -> Status:
    """Train as one rank of the run in a folder. ``job`` is Slurm's ID.

    ``meeting_file`` and ``hold`` come from a parent process that has the folder's lock.
    """
    run = RunFolder(folder)
    run.hold = hold
    try:
        recipe = read_recipe(str(run.config), {})
        # First, so that a missing GPU or a closed network shows before the features are read.
        with joined_ranks(recipe.runtime.device, recipe.train.precision, meeting_file) as ranks:
            plan = make_plan(recipe, (), ranks.count, lambda _: None, terminal.progress(), run)
            return launch.train(plan, run, ranks, job, has_parent=meeting_file is not None)
    except Exception as error:
        launch.record_failure(run, error)
        raise
