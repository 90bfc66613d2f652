"""A writer that was taken for dead during a pause writes nothing more."""

import shutil
from dataclasses import replace

import pytest
from cohorts import write_cohort
from disk_mocks import environment_on
from support import folder_bytes

from moozy_trainer.engine.checkpoints import Checkpoints
from napari_moozy import MoozyError, load_case
from napari_moozy.cohort import run as cohort_run
from napari_moozy.store.files import transaction
from napari_moozy.store.reviews import file as review_file
from napari_moozy.store.reviews.file import read_review, save_review
from napari_moozy.store.reviews.review import Review

pytestmark = pytest.mark.usefixtures("nfs")
LOST = "lost its lock"
LOSE_BEFORE_A_CHECKPOINT = """
import shutil
from moozy_trainer.engine.checkpoints import Checkpoints
save = Checkpoints.save
def losing(self, *arguments):
    shutil.rmtree(self.run.path / ".lock.lease")
    save(self, *arguments)
Checkpoints.save = losing
"""


@pytest.fixture
def lose_before(monkeypatch):
    """At a function's first call, a folder's lease is cleared and ``successor`` does its work."""

    def arrange(owner, name, folder, successor=lambda: None):
        function = getattr(owner, name)

        def after_a_pause(*arguments):
            monkeypatch.setattr(owner, name, function)
            (lease,) = folder.glob(".*.lease")
            shutil.rmtree(lease)
            successor()
            return function(*arguments)

        monkeypatch.setattr(owner, name, after_a_pause)

    return arrange


def test_a_case_is_not_committed_and_the_successors_staging_is_left_alone(
    result, saved, lose_before
):
    def successor():
        replace(result, case_id="successor").save(saved)
        (saved / ".moozy-staging/its next save").mkdir(parents=True)

    lose_before(transaction, "write_atomically", saved, successor)
    with pytest.raises(MoozyError, match=LOST):
        replace(result, case_id="paused").save(saved)
    assert load_case(saved).case_id == "successor"
    assert [path.name for path in saved.glob(".moozy-staging/*")] == ["its next save"]


def test_a_review_is_not_written(saved, lose_before):
    save_review(saved, Review(), Review(unticked=("a",)))
    lose_before(review_file, "merged", saved)
    with pytest.raises(MoozyError, match=LOST):
        save_review(saved, Review(), Review(unticked=("b",)))
    assert read_review(saved).unticked == ("a",)


def test_a_cohort_stops_and_is_not_saved(cli, cohort_command, tmp_path, lose_before):
    folder, before = tmp_path / "cohort", {}
    lose_before(cohort_run, "_stamp", folder, lambda: before.update(folder_bytes(folder)))
    run = cli(*cohort_command, folder)
    assert (run.status, LOST in run.err) == (2, True)
    assert folder_bytes(folder) == before


@pytest.fixture
def training(tmp_path):
    features = write_cohort(tmp_path, 4) / "features"
    return (
        "run",
        "stage1-tiny",
        "-o",
        tmp_path / "run",
        "--features",
        features,
        "--set=train.steps=2",
    )


def test_a_run_writes_no_checkpoint_and_no_status(trainer, training, tmp_path, lose_before):
    folder, before = tmp_path / "run", {}
    lose_before(Checkpoints, "save", folder, lambda: before.update(folder_bytes(folder)))
    run = trainer(*training)
    assert (run.status, LOST in run.err) == (2, True)
    assert folder_bytes(folder) == before


@pytest.mark.slow
def test_ranks_write_no_checkpoint_when_their_parent_has_lost_the_lock(
    trainer, training, tmp_path, monkeypatch
):
    environment = environment_on("NFS", tmp_path / "site", LOSE_BEFORE_A_CHECKPOINT)
    monkeypatch.setenv("PYTHONPATH", environment["PYTHONPATH"])
    run = trainer(*training, "--processes", 2)
    assert (run.status, run.err.count(LOST)) == (2, 1)
    assert not list(tmp_path.glob("run/**/*.pt"))
    assert "failed" not in (tmp_path / "run/status.json").read_text()
