"""torchrun and Slurm start this for each rank of a run whose folder is already written."""

import sys
from pathlib import Path

from moozy_trainer import launch, terminal
from moozy_trainer.engine.ranks import rank_and_count
from moozy_trainer.engine.stopping import end_with_parent
from moozy_trainer.plan import make_plan
from moozy_trainer.recipe_files import read_recipe
from napari_moozy.errors import MoozyError
from napari_moozy.store.training_run import RunFolder, Status


def train_rank(folder: Path, job: str | None = None) -> Status:
    """Train as one rank of the run in a folder. ``job`` is Slurm's ID, if Slurm started it."""
    run = RunFolder(folder)
    try:
        recipe = read_recipe(str(run.config), {})
        plan = make_plan(recipe, (), rank_and_count()[1], lambda _: None, terminal.progress(), run)
        return launch.train(plan, run, job, is_launched=job is None)
    except Exception as error:
        launch.record_failure(run, error)
        raise


if __name__ == "__main__":
    end_with_parent(int(sys.argv[2]))
    try:
        train_rank(Path(sys.argv[1]))
    except MoozyError:
        sys.exit(2)  # The launcher reads the reason in the run's status, and prints it once.
    except RuntimeError as error:
        status = RunFolder(Path(sys.argv[1])).recorded_status()
        if status is None or status.message == launch.failure_text(error):
            raise  # This is the run's own reason, so its traceback is wanted.
        sys.exit(2)  # Only the echo of another rank's failure.
