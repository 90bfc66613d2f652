"""A file of a later release is refused and left as it is."""

import json
import shutil

import h5py
import pytest
import torch
from cohorts import write_cohort
from support import DATA, SMALL, folder_bytes

from moozy_trainer.data.tasks.folders import read_tasks
from moozy_trainer.engine.checkpoints import Checkpoints
from moozy_trainer.recipe_files import read_recipe
from napari_moozy import MoozyError, load_case
from napari_moozy.format_versions import VERSION_KEY, require_known_version
from napari_moozy.pipeline.loading import load_model
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.features import read_features
from napari_moozy.store.probe import load_probe, save_probe
from napari_moozy.store.reviews.file import save_review
from napari_moozy.store.reviews.review import Review
from napari_moozy.store.training_run.folder import RunFolder

RELEASED = DATA / "format-1"
CHECKPOINT = "run/checkpoints/step-00000002.pt"
USES = [
    ("case/case.moozy", lambda root: load_case(root / "case")),
    ("case/embedding.h5", lambda root: load_case(root / "case")),
    ("case/slides/s0.h5", lambda root: load_case(root / "case")),
    ("case/projection.h5", lambda root: load_case(root / "case")),
    ("case/case.moozy", lambda root: load_case(root / "twin").save(root / "case")),
    ("cohort/cases/p0/review.json", lambda root: load_case(root / "cohort/cases/p0")),
    (
        "cohort/cases/p0/review.json",
        lambda root: save_review(root / "cohort/cases/p0", Review(), Review(unticked=("a",))),
    ),
    ("cohort/cohort.json", lambda root: load_cohort(root / "cohort")),
    ("cohort/embeddings.h5", lambda root: load_cohort(root / "cohort")),
    ("features/s0.h5", lambda root: read_features(root / "features/s0.h5", "lunit-vits8")),
    ("grade.probe", lambda root: load_probe(root / "grade.probe")),
    ("model.pt", lambda root: load_model(str(root / "model.pt"))),
    ("run/status.json", lambda root: RunFolder(root / "run").status()),
    (CHECKPOINT, lambda root: Checkpoints(RunFolder(root / "run")).latest(print)),
    ("run/config.toml", lambda root: read_recipe(str(root / "run/config.toml"), {})),
    ("tasks/grade/config.yaml", lambda root: read_tasks([str(root / "tasks")], 0, print)),
]


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(RELEASED / "case", tmp_path / "s/twin")
    return shutil.copytree(
        RELEASED, tmp_path / "s", ignore=lambda *_: ["study"], dirs_exist_ok=True
    )


def set_version(path, version):
    if path.suffix in (".h5", ".probe"):
        with h5py.File(path, "r+") as file:
            file.attrs[VERSION_KEY] = version
    elif path.suffix == ".pt":
        key = VERSION_KEY if path.name == "model.pt" else "format_version"
        torch.save(torch.load(path, weights_only=True) | {key: version}, path)
    elif path.suffix == ".toml":
        path.write_text(path.read_text().replace("version = 1", f"version = {version!r}"))
    elif path.suffix == ".yaml":
        path.write_text(f"{path.read_text()}\n{VERSION_KEY}: {version}\n")
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": version}))


def contents(folder):
    """Leave out the locks, which any reader may make."""
    return {path: data for path, data in folder_bytes(folder).items() if "lock" not in path.name}


@pytest.mark.parametrize(("version", "words"), [(3, "from a newer"), ("soon", "is damaged")])
@pytest.mark.parametrize(("name", "use"), USES)
def test_an_unknown_version_is_refused_untouched(stored, name, use, version, words):
    set_version(stored / name, version)
    before = contents(stored)
    with pytest.raises(MoozyError, match=words) as caught:
        use(stored)
    assert str(stored / name) in str(caught.value)
    assert contents(stored) == before


@pytest.mark.parametrize("name", ["cohort.json", "embeddings.h5"])
def test_a_newer_cohort_is_not_run_over(cli, stored, name):
    (stored / "table.csv").write_text("patient,slide\np0,s0\n")
    set_version(stored / "cohort" / name, 3)
    before = contents(stored)
    places = ("--slides", stored / "features", "-o", stored / "cohort")
    run = cli("cohort", stored / "table.csv", *places, "--model", SMALL)
    assert (run.status, "from a newer" in run.err, contents(stored)) == (2, True, before)


@pytest.mark.parametrize("name", ["embedding.h5", "slides/s0.h5", "projection.h5"])
def test_a_newer_file_in_an_older_case_is_not_saved_over(cli, stored, name):
    set_version(stored / "case" / name, 3)
    before = contents(stored)
    with pytest.raises(MoozyError, match="from a newer"):
        load_case(stored / "twin").save(stored / "case")
    absent = stored / "a model that would be missed next.pt"
    run = cli("analyze", stored / "features/s0.h5", "--model", absent, "-o", stored / "case")
    assert (run.status, "from a newer" in run.err, contents(stored)) == (2, True, before)


def test_a_newer_file_in_a_cohorts_case_fails_that_case_untouched(cli, stored):
    (stored / "table.csv").write_text("patient,slide\np0,s0\np1,s1\n")
    places = ("--slides", stored / "features", "-o", stored / "new")
    command = ("cohort", stored / "table.csv", *places, "--model", stored / "model.pt")
    assert cli(*command).status == 0
    case = stored / "new/cases/p0"
    set_version(case / "slides/s0.h5", 3)
    (case / "embedding.h5").unlink()
    before, run = contents(case), cli(*command)
    assert (run.status, "from a newer" in run.err, contents(case)) == (1, True, before)


@pytest.mark.parametrize("name", ["split.json", "status.json", "config.toml", "model.pt"])
def test_a_newer_file_in_an_older_run_is_not_trained_over(trainer, stored, tmp_path, name):
    shutil.rmtree(stored / "run/checkpoints")
    (stored / "run/model.pt").unlink(missing_ok=True)
    if name == "model.pt":
        shutil.copy(stored / name, stored / "run")
    set_version(stored / "run" / name, 3)
    before, features = contents(stored), write_cohort(tmp_path, 4) / "features"
    run = trainer("run", "stage1-tiny", "-o", stored / "run", "--features", features)
    assert (run.status, "from a newer" in run.err, contents(stored)) == (2, True, before)


def test_newer_features_are_not_extracted_over(cli, tmp_path, slide_path):
    command = ("extract", slide_path, "-o", tmp_path / "f", "--model", "demo")
    assert cli(*command).status == 0
    set_version(tmp_path / "f/slide.h5", 99)
    before = contents(tmp_path)
    assert "from a newer" in cli(*command).err
    assert contents(tmp_path) == before


def test_a_newer_probe_is_not_saved_over(stored):
    probe = load_probe(path := stored / "grade.probe")
    set_version(path, 99)
    before = path.read_bytes()
    with pytest.raises(MoozyError, match="from a newer"):
        save_probe(probe, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", [None, "", "one", True, 0, -1, 1.5, float("nan"), [1]])
def test_a_version_that_no_release_writes_is_damage(tmp_path, version):
    with pytest.raises(MoozyError, match="is damaged"):
        require_known_version(tmp_path, "case", version)


@pytest.mark.parametrize("version", [1, 1.0, "1", 2])
def test_a_known_version_may_be_text_or_a_float(tmp_path, version):
    require_known_version(tmp_path, "case", version)
