"""What ``cohort`` and ``evaluate`` make of the tables that clinics really have."""

import json

import pytest

from napari_moozy.options import AnalysisOptions
from napari_moozy.records import no_progress
from napari_moozy.store.cohort import load_cohort
from napari_moozy.viewer.background.worker.use_cases import make_cohort

WORDS = ["training"] * 12 + ["val"] * 4 + ["holdout"] * 8


@pytest.fixture
def evaluate(run_cohort, cli, tmp_path):
    rows = (f"{at:03},{at % 2},{side},{99 + at},{at % 3}" for at, side in enumerate(WORDS))
    done = run_cohort("\n".join(["Patient.ID,y,split,AVAL,CNSR", *rows]), "--no-heatmaps")
    assert "48 for 24 patients" in done.err
    return lambda *options: cli(
        "evaluate", tmp_path / "cohort", "--json", "--resamples=100", *options
    )


def test_evaluate_keeps_to_the_split_and_says_what_the_event_is(evaluate):
    protocol = json.loads(evaluate("--label", "y").out)["protocol"]
    assert "split has train (12), val (4), test (8)" in protocol
    assert "split) was not used" in evaluate("--label", "y", "--splits", "stratified").err

    done = evaluate("--time", "AVAL", "--event", "CNSR")
    assert "in CNSR, 0 is the event and 1, 2 is censored: events (8), censored (16)" in done.err
    assert json.loads(done.out)["events"] == 8
    assert json.loads(evaluate("--time", "AVAL", "--event", "CNSR=0,2").out)["events"] == 16


def test_a_cohort_remembers_how_to_read_its_table(run_cohort, study, tmp_path):
    table, folder = tmp_path / "t.csv", tmp_path / "cohort"
    table.write_text("Akte,Bild,slide\n山田,000.a,1\n山田,000.b,2\n鈴木,001.a,1\n", "shift_jis")
    flags = ("--encoding", "shift_jis", "--case-column", "Akte", "--slide-column", "Bild")
    assert run_cohort(table, *flags).status == 0
    remarks = make_cohort(table, study / "features", folder, AnalysisOptions(), no_progress)
    assert 'read as shift_jis: row 2 has "山田"' in remarks[1]
    assert "as before, with encoding shift_jis, case column Akte" in run_cohort(table).err
    table.write_text(table.read_text("shift_jis"), "utf-8-sig")
    assert "as before, with case column Akte, slide column Bild." in run_cohort(table).err
    cohort = load_cohort(folder)
    assert (cohort.case_ids, cohort.columns) == (["山田", "鈴木"], ["slide (table)"])
    assert json.loads((folder / "cohort.json").read_text())["format_version"] == 2


def test_an_option_that_is_given_twice_names_the_value_used(cli, trainer, cohort_folder):
    done = cli(
        "evaluate",
        cohort_folder,
        "--label=lesion",
        "--probe",
        "mlp",
        "--probe=knn",
        "--json",
        "--json",
    )
    assert done.err.count("more than once") == 1
    assert "--probe is given more than once. Only knn is used." in done.err
    assert json.loads(done.out)["probe"] == "knn"
    done = trainer("run", "stage1-tiny", "-o", "a", "--output", "b", "--set=seed=1", "--set=seed=2")
    assert "--output is given more than once. Only b is used." in done.err
    assert "--set seed is given more than once. Only 2 is used." in done.err
