import pytest
from cohorts import write_cohort


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture
def command(cohort):
    """The arguments of a short run of a tiny recipe."""

    def arguments(stage, output, *settings, root=cohort, steps=6):
        data = ["--features", root / "features", "--tasks", root / "tasks"]
        changes = (f"--set={change}" for change in (f"train.steps={steps}", *settings))
        return [str(word) for word in ("run", f"{stage}-tiny", "-o", output, *data, *changes)]

    return arguments
