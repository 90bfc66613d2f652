import pytest
from disk_mocks import SHARED_DISKS, on_disk
from support import SMALL, random_features, write_trident


@pytest.fixture(params=SHARED_DISKS)
def shared_disk(request, monkeypatch):
    on_disk(request.param, monkeypatch.setattr)


@pytest.fixture
def nfs(monkeypatch):
    on_disk("NFS", monkeypatch.setattr)


@pytest.fixture
def saved(result, tmp_path):
    result.save(tmp_path / "case")
    return tmp_path / "case"


@pytest.fixture
def cohort_command(tmp_path):
    """The arguments that make a cohort of p0 and p1, all but the folder that comes last."""
    for number in range(2):
        write_trident(tmp_path / f"features/s{number}.h5", random_features(5, seed=number))
    (table := tmp_path / "table.csv").write_text("patient,slide\np0,s0\np1,s1\n")
    return "cohort", table, "--slides", tmp_path / "features", "--model", SMALL, "-o"
