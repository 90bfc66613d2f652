import csv
from collections import Counter

import numpy as np
import pytest
from cohorts import write_slide_features, write_task
from hypothesis import given
from hypothesis import strategies as st

from moozy_trainer.data.tasks.folders import read_tasks
from moozy_trainer.data.tokens import stratified_cap
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.plan import make_plan
from moozy_trainer.recipe_files import read_recipe
from napari_moozy import MoozyError
from napari_moozy.models.device import Compute
from napari_moozy.records import no_progress
from napari_moozy.store.training_run.folder import RunFolder

HEADER = "case_id,filename,label"
SURVIVAL = "task_type: survival\ntime_col: t\nevent_col: e"


@pytest.fixture
def plan(tmp_path):
    for number in range(8):
        write_slide_features(tmp_path / f"f/s{number}.h5", seed=number)

    def make(**settings):
        data = {
            "features": str(tmp_path / "f"),
            "tasks": str(tmp_path / "t"),
            "validation_share": 0,
        }
        overrides = {f"data.{key}": value for key, value in (data | settings).items()}
        recipe = read_recipe("stage2-tiny", overrides | {"train.batch": 1})
        return make_plan(recipe, (), 1, print, no_progress, RunFolder(tmp_path / "run"))

    return make


def test_labels_are_tidied_and_blanks_are_missing(plan, tmp_path, capsys):
    labels = ["1", " 1", "1.0", "", "NA", "10", "2", "2"]
    write_task(
        tmp_path / "t/a", HEADER, [(n, f"dir/s{n}.svs", text) for n, text in enumerate(labels)]
    )
    (fitted,) = plan().data.tasks
    assert (fitted.task.classes, fitted.weights) == (("1", "10", "2"), (2 / 3, 2, 1))
    assert "task.csv: blank label or slide in rows 5, 6" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("header", "rows", "config", "message"),
    [
        (HEADER, [(1, "s1", "a"), (1, "s2", "b")], None, "row 3 labels 1.*row 2"),
        (HEADER, [(1, "s1", "a"), (2, "s1", "b")], None, "row 3 gives s1 to 2"),
        (HEADER, [(1, "s1", "a"), (2, "s2", "a")], None, "only the class a"),
        (
            HEADER,
            [(1, "s1", "a"), (2, "gone", "b")],
            None,
            "row 3: there is no feature file for gone",
        ),
        ("case_id,filename,grade", [(1, "s1", "a")], None, "no column label"),
        (HEADER, [(1, "s1", "a")], "task_type: ranking", "classification, survival or regression"),
        ("case_id,filename,t,e", [(1, "s1", -4, 1)], SURVIVAL, "row 2: t is negative"),
        ("case_id,filename,t,e", [(1, "s1", 4, 2)], SURVIVAL, "row 2: e is 2"),
        ("case_id,filename,t,e", [(1, "s1", "soon", 1)], SURVIVAL, "row 2: t is soon"),
    ],
)
def test_bad_tasks_name_the_file_and_row(plan, tmp_path, header, rows, config, message):
    write_task(tmp_path / "t/a", header, rows, config or "task_type: classification")
    with pytest.raises(MoozyError, match=message) as error:
        plan()
    assert str(tmp_path / "t/a") in str(error.value)


def test_magnifications_are_alternatives_and_twins_are_not(plan, tmp_path):
    write_slide_features(tmp_path / "f/40x/s1.h5", patches=90, side=112)
    write_task(tmp_path / "t/a", HEADER, [(1, "s1", "a"), (2, "s2", "b"), (3, "gone", "b")])
    data = plan(skip_missing=True).data
    assert {len(data.load(0, step, 0).slides[0].features) for step in range(20)} == {27, 81}
    write_slide_features(tmp_path / "f/lung/s2.h5")
    with pytest.raises(MoozyError, match="row 3: s2 could be"):
        plan(skip_missing=True)


def test_ids_count_within_a_dataset(plan, tmp_path):
    for dataset in ("lung", "breast"):
        for number in (1, 2):
            write_slide_features(tmp_path / f"f/{dataset}/{number}.h5")
        write_task(tmp_path / f"t/{dataset}/a", HEADER, [(1, "1.svs", "x"), (2, "2.h5", "y")])
    samples = plan().data.training
    assert [len(sample.slides) for sample in samples] == [1] * 4
    (tmp_path / "f/breast/1.h5").unlink()
    with pytest.raises(MoozyError, match=r"breast/a/task\.csv, row 2: there is no feature file"):
        plan()
    assert Counter(case.slides[0][0].path.parent.name for case in samples) == {
        "lung": 2,
        "breast": 2,
    }


def test_a_slide_under_two_names_stays_on_one_side(plan, tmp_path):
    write_task(tmp_path / "t/a", HEADER, [(f"p{n // 2}", f"s{n}", n // 4) for n in range(8)])
    write_task(tmp_path / "t/b", HEADER, [("", f"s{n}", n % 2) for n in range(8)])
    data = plan(validation_share=0.3).data
    training, held = (
        {s for case in side for s in case.slides} for side in (data.training, data.validation)
    )
    assert (len(training), len(held)) == (6, 2)


def test_patho_bench_test_patients_stay_out_of_every_task(plan, tmp_path):
    rows = [(f"p{n}", f"s{n}", n % 2, "test" if n < 2 else "train", "train") for n in range(8)]
    config = "task_col: KRAS\nsample_col: case_id\nlabel_dict:\n  0: no\n  1: yes"
    write_task(
        tmp_path / "t/kras", "case_id,slide_id,KRAS,fold_0,fold_1", rows, config, "k=all.tsv"
    )
    rows = [(f"p{n}", f"s{n}", 1.0, 10 * n) for n in range(8)]
    write_task(
        tmp_path / "t/os", "case_id,slide_id,OS_event,OS_days", rows, "task_col: OS", "k=all.tsv"
    )
    data = plan().data
    assert [fitted.task.classes for fitted in data.tasks] == [("no", "yes"), ()]
    assert [case.patient for case in data.training] == [f"p{n}" for n in range(2, 8)]
    assert len(plan(fold=1).data) == 8

    rows = [
        ("p7", "not-extracted", 1, "test"),
        *((f"p{n}", f"s{n}", n % 2, "train") for n in (2, 3)),
    ]
    write_task(tmp_path / "t/other", f"{HEADER},fold_0", rows)
    assert "p7" not in [case.patient for case in plan().data.training]


def test_two_tables_keep_their_patients_and_test_rows_apart(trainer, plan, tmp_path):
    for name, first in (("lung", 0), ("breast", 4)):
        rows = (f"{n},s{first + n},{n % 2},{'test' if n == 3 else 'train'}" for n in range(4))
        (tmp_path / f"{name}.csv").write_text("\n".join([f"patient,slide,in_{name},split", *rows]))
        trainer("tasks", tmp_path / f"{name}.csv", "-o", tmp_path / "t", "--min-class-count", 1)
    assert [len(case.slides) for case in plan().data.training] == [1] * 6


def test_only_labelled_heads_run(plan, tmp_path):
    write_task(tmp_path / "t/a", HEADER, [(0, "s0", "x"), (1, "s1", "y")])
    write_task(tmp_path / "t/b", HEADER, [(2, "s2", "x"), (3, "s3", "y")])
    made = plan()
    stage, sample = made.new_stage(), made.data.load(0, 0, 0)
    stage(stage.begin_update(0, [0], [sample], Ranks(0, 1, Compute("cpu", "fp32")))).backward()
    assert [head.layers[0].weight.grad is not None for head in stage.heads.heads] == [True, False]


@given(st.integers(1, 200), st.integers(1, 50), st.integers(0, 99))
def test_the_cap_keeps_one_rank_from_each_bin(count, cap, seed):
    kept = stratified_cap(count, cap, np.random.default_rng(seed))
    bins = min(cap, count)
    assert len(kept) == bins
    assert all(b * count // bins <= rank < (b + 1) * count // bins for b, rank in enumerate(kept))


def test_tasks_from_a_clinical_table(trainer, tmp_path):
    rows = [
        (f"00{n}", f"s{n}.svs", "G3" if n == 0 else f"G{1 + n % 2}", n % 2, f"{n},5", n)
        for n in range(8)
    ]
    rows += [("001", "s1b.svs", "[Not Available]", 1, "1,5", 9)]
    lines = [
        "Export",
        "Patient;Slide ID;Grade;OS censorship;OS days;Note",
        *(";".join(map(str, r)) for r in rows),
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-16")
    command = ("tasks", tmp_path / "t.csv", "-o", tmp_path / "out", "--min-class-count", 3)
    report = trainer(*command).out
    assert "Made Grade: 7 cases, G1 (3), G2 (4). Dropped rare classes G3 (1)." in report
    assert "Dropped Note." in report
    grade, survival = read_tasks([tmp_path / "out"], 0, print)
    assert (grade.rows[-1].patient, grade.rows[-1].slide, grade.rows[-1].label) == (
        "001",
        "s1b.svs",
        "G2",
    )
    assert [row.label for row in survival.rows[:2]] == [(0.5, True), (1.5, False)]
    assert "row 11 and row 4 give 001" in trainer(*command, "--label", "note").err
    assert "already exists" in trainer(*command[:-1], 1).err


def test_real_tables(trainer, public_data, tmp_path):
    table = public_data / "tables/panther-TCGA_BRCA_survival_test.csv"
    assert trainer("tasks", table, "-o", tmp_path).status == 0
    assert (
        trainer(
            "tasks",
            public_data / "tables/slideflow-breast_labels.csv",
            "-o",
            tmp_path,
            "--label",
            "er status by ihc",
        ).status
        == 0
    )
    tasks = {task.name: task for task in read_tasks([tmp_path], 0, print)}
    with table.open() as file:
        deaths = sum(row["os_censorship"] == "0.0" for row in csv.DictReader(file))
    assert sum(row.label.event for row in tasks["os_survival"].rows) == deaths
    assert {row.label for row in tasks["ER_Status_By_IHC"].rows} == {"negative", "positive"}
    assert "histological_grade" not in tasks
