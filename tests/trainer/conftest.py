from types import SimpleNamespace

import pytest
from cohorts import write_cohort
from moozy_trainer.cli import main


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture
def trainer(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err)

    return run


@pytest.fixture
def command(cohort):
    """The arguments of a short run of a tiny recipe."""

    def arguments(stage, output, *settings, root=cohort, steps=6):
        data = ["--features", root / "features", "--tasks", root / "tasks"]
        changes = (f"--set={each}" for each in (f"train.steps={steps}", *settings))
        return [str(each) for each in ("run", f"{stage}-tiny", "-o", output, *data, *changes)]

    return arguments
