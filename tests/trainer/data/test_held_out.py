"""Patients whom a table holds out are never trained on."""

import json
import shutil

import pytest
from cohorts import write_slide_features, write_task
from support import DATA

from moozy_trainer.data.tasks.folders import read_tasks
from moozy_trainer.plan import make_plan
from moozy_trainer.recipe_files import read_recipe, stored_recipe
from napari_moozy import MoozyError
from napari_moozy.records import no_progress
from napari_moozy.store.training_run.folder import RunFolder

FAULTS = DATA / "faults/tables"
PATIENTS = [f"P{number:03}" for number in range(40)]


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    for number in range(40):
        write_slide_features(folder / f"S{number:03}.h5", seed=number)
    return folder


@pytest.fixture
def split(trainer, features, tmp_path):
    def sides(table, *options, stage="stage2", **settings):
        """Make the tasks, and give the patients or slides of each side of a run on them."""
        if isinstance(table, list):
            (tmp_path / "t.csv").write_text("\n".join(table))
            table = tmp_path / "t.csv"
        if table:
            done = trainer("tasks", table, "-o", tmp_path / "t", "--min-class-count", 2, *options)
            assert done.status == 0, done.err
            print(done.out)
        data = {"features": str(features), "tasks": str(tmp_path / "t")} | settings
        overrides = {f"data.{key}": value for key, value in data.items()} | {"train.batch": 1}
        recipe = read_recipe(f"{stage}-tiny", overrides)
        plan = make_plan(recipe, (), 1, print, no_progress, RunFolder(tmp_path / "run"))
        return plan.data.split().values()

    return sides


def patients(*sides):
    return sorted(name.split(":")[0] for side in sides for name in side)


def table_with(column, cells):
    rows = (f"P{at:03},S{at:03},{at % 2},{cell}" for at, cell in enumerate(cells))
    return [f"case_id,slide,y,{column}", *rows]


def test_folds_numbered_from_one(split, capsys):
    sides = split(FAULTS / "folds_from_one.csv", "--label", "y", fold=1)
    assert patients(*sides) == [name for at, name in enumerate(PATIENTS) if at % 5]
    assert "Kept fold_1 as data.fold=1: train (32), test (8)" in capsys.readouterr().out
    with pytest.raises(MoozyError, match=r"no fold 0. Choose one of its own: 1, 2, 3, 4, 5"):
        split(None)


def test_a_split_that_says_testing(split):
    assert patients(*split(FAULTS / "split_other_word.csv")) == PATIENTS[10:]


@pytest.mark.parametrize("column", ["split", "Fold 0", "Set"])
@pytest.mark.parametrize(
    "words", [("train", "val", "test"), ("Training", "Validation", "hold-out")]
)
def test_val_patients_are_only_validated_on(split, column, words):
    training, validation = split(table_with(column, [words[at // 14] for at in range(40)]))
    assert (patients(training), patients(validation)) == (PATIENTS[:14], PATIENTS[14:28])


def test_stage_1_keeps_to_the_same_split_for_unlabelled_patients_too(split):
    table = table_with("split", ["train"] * 37 + ["val", "test"])
    training, validation = split([*table, "P039,S039,,test"], stage="stage1")
    assert (len(training), len(validation)) == (37, 1)
    assert "S037" in validation[0]


def test_a_column_of_fold_numbers(split):
    sides = split(table_with("fold", [1 + at // 10 for at in range(40)]), fold=4)
    assert patients(*sides) == PATIENTS[:30]


def test_a_row_marked_test_among_fold_numbers_is_in_no_training(split):
    sides = split(table_with("fold", [(0, 1, 2, "test")[at // 10] for at in range(40)]))
    assert patients(*sides) == PATIENTS[10:30]


@pytest.mark.parametrize("column", ["split", "cohort"])
@pytest.mark.parametrize("word", ["tset", "#REF!", "1", "external"])
def test_an_unknown_side_is_refused(trainer, tmp_path, column, word):
    (tmp_path / "t.csv").write_text("\n".join(table_with(column, ["train", "test", word])))
    done = trainer("tasks", tmp_path / "t.csv", "-o", tmp_path / "t")
    assert done.status == 2
    assert f"row 4: {column} is {word}" in done.err


def test_a_fold_that_no_task_has_is_refused(split):
    with pytest.raises(MoozyError, match="Fold 2 would hold nobody out"):
        split(table_with("note", [""] * 40), fold=2)


def test_a_patients_other_cases_are_held_out_too(split, capsys):
    cells = [f"{at // 2},{'test' if at == 1 else 'train'}" for at in range(40)]
    assert patients(*split(table_with("patient,split", cells))) == PATIENTS[2:]
    assert "split puts 0 on two sides" in capsys.readouterr().out


@pytest.mark.parametrize(
    "marking",
    [
        ["case_id,patient,slide,y,split", "again,P000,S039,,test", "P003,P003,S003,,train"],
        ["case_id,slide,y,split", "p000,S039,,test"],
        ["case_id,slide,y,split", "P000,,,test"],
        ["case_id,slide,y,split,fold_0", "P000,S039,,val,"],
    ],
)
def test_a_hold_in_one_table_counts_in_another(split, tmp_path, marking):
    header = marking[0].replace(",y,", ",z,")
    others = ({"case_id": f"P{at}", "slide": f"S0{at}", "z": str(at % 2)} for at in range(30, 36))
    rows = (",".join(row.get(name, "") for name in header.split(",")) for row in others)
    split([header, *marking[1:], *rows], "--label", "z")
    training, _ = split(table_with("note", [""] * 30), "--label", "y", validation_share=0)
    assert patients(training)[:29] == PATIENTS[1:30]


def test_one_name_in_two_datasets_is_one_slide(split, tmp_path):
    for seed, name in enumerate(["y/S", "z/S", "z/a", "z/b"]):
        write_slide_features(tmp_path / f"f/{name}.h5", seed=seed)
    write_task(tmp_path / "t/y/t", "case_id,filename,label,split", [("A1", "S", "", "test")])
    write_task(tmp_path / "t/z/t", "case_id,filename,label", ["7S0", "8a0", "9b1"])
    training, _ = split(None, stage="stage1", features=str(tmp_path / "f"), validation_share=0)
    assert len(training) == 2


@pytest.mark.parametrize(
    ("column", "words"), [("set", ["discovery", "other"]), ("holdout", ["yes", "no"])]
)
def test_a_column_that_is_only_like_a_split_is_said_to_hold_nobody_out(
    split, capsys, column, words
):
    split(table_with(column, words * 20), "--label", "y")
    assert f"{column} was not read as a split" in capsys.readouterr().out


def test_a_first_release_run_is_not_stopped_by_a_column_that_it_never_read(tmp_path):
    rows = [(fold, f"s{fold}", "a", fold) for fold in (-1, 0, 1, 2)]
    write_task(tmp_path / "t", "case_id,filename,label,fold", rows)
    (task,) = read_tasks([tmp_path], 0, print, splits_as_first_release=True)
    assert [row.side for row in task.rows] == [None] * 4


def test_a_runs_settings_are_version_1_unless_they_need_more():
    plain, named = (read_recipe("stage2-tiny", it) for it in ({}, {"data.encoding": "gbk"}))
    assert "format_version = 1" in stored_recipe(plain)
    assert "encoding" not in stored_recipe(plain)
    assert "format_version = 2" in stored_recipe(named)


def test_a_row_for_each_patient_finds_slides_by_name_and_by_folder(split, tmp_path):
    names = [*(f"P{at}/HE" for at in range(5)), "P0/IHC", "P5_a", "P5_b", "P5-2_a"]
    for seed, name in enumerate(names):
        write_slide_features(tmp_path / f"f/20x/{name}.h5", seed=seed)
    write_slide_features(tmp_path / "f/40x/P5_a.h5", side=112)
    rows = [f"P{at},{at % 2},{'test' if at == 4 else 'train'}" for at in range(6)]
    table = ["Patient.ID,y,split", *rows, "P5-2,,train"]
    training, _ = split(table, features=str(tmp_path / "f"), validation_share=0)
    assert training == ["P0: HE, IHC", "P1: HE", "P2: HE", "P3: HE", "P5: P5_a, P5_b"]
    assert "napari_moozy_format_version: 2" in (tmp_path / "t/y/config.yaml").read_text()


def test_another_tools_task_is_read_with_the_table_flags(trainer, features, tmp_path):
    task = write_task(tmp_path / "t/a", "", [])
    rows = (f"山田{at},S{at:03},{at % 2}" for at in range(8))
    task.write_text("\n".join(["Akte,Bild,label", *rows]), "shift_jis")
    command = ("submit", "stage2-tiny", "-o", tmp_path / "run", "--dry-run", "--set=train.batch=1")
    command += ("--features", features, "--tasks", tmp_path / "t")
    assert "--encoding" in trainer(*command).err
    flags = ("--encoding", "shift_jis", "--case-column", "Akte", "--slide-column", "Bild")
    assert "Training on 7 samples" in trainer(*command, *flags).err


@pytest.mark.slow
def test_a_run_of_the_first_release_resumes_on_its_own_split(trainer, tmp_path):
    study = shutil.copytree(DATA / "format-1/study", tmp_path / "study")
    for task in study.glob("tasks/*/task.csv"):  # That release made nothing of such a column.
        header, *rows = task.read_text().splitlines()
        sides = (f"{row},{'test' if row.startswith('p0,') else 'train'}" for row in rows)
        task.write_text("\n".join([f"{header},fold_1", *sides]))
    run = study / "runs/stage2"
    begun = json.loads((run / "split.json").read_text())
    data = ("--features", study / "features", "--tasks", study / "tasks")
    for _ in range(2):
        done = trainer("run", run / "config.toml", "-o", run, *data, "--set=runtime.device=cpu")
        assert done.status == 0, done.err
        assert "trained on patients whom" in done.err
    assert json.loads((run / "split.json").read_text())["training"] == begun["training"]
