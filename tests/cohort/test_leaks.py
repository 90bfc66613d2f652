"""A model is not scored on the patients whose labels trained it."""

import json
import shutil

import pytest
import torch
from cohorts import write_slide_features
from support import DATA, SMALL, random_features, write_trident

import moozy_trainer.cli
from napari_moozy.cohort import seen_labels
from napari_moozy.cohort.seen_labels import SeenLabels, key_of_name, seen_by

PATIENTS, FOLDS = 100, 5
pytestmark = pytest.mark.slow


def train(*arguments):
    with pytest.raises(SystemExit) as ended:
        moozy_trainer.cli.main([str(argument) for argument in arguments])
    assert ended.value.code == 0


def write_table(path, slide="s", folds=True):
    """The label means nothing, and is balanced within each fold."""
    rows = ["case_id,slide,coin" + ",fold" * folds]
    for number in range(PATIENTS):
        fold = f",{number % FOLDS}" * folds
        rows.append(f"{slide}p{number},{slide}{number},{number // FOLDS % 2}{fold}")
    path.write_text("\n".join(rows))
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run that has been trained on the labels of the patients outside fold 0."""
    root = tmp_path_factory.mktemp("leak")
    for number in range(PATIENTS):
        own = random_features(1, 12, seed=number) + 0.05 * random_features(8, 12, seed=500 + number)
        write_trident(root / f"features/s{number}.h5", own, encoder="toy")
    train("tasks", write_table(root / "table.csv"), "-o", root / "tasks", "--label", "coin")
    data = "--features", root / "features", "--tasks", root / "tasks"
    train("run", "stage2-tiny", "-o", root / "run", *data, "--set=train.steps=150")
    return root


@pytest.fixture
def evaluate(cli, trained, tmp_path):
    def run(model, *options, table=trained / "table.csv", slides=trained / "features"):
        cohort = tmp_path / "cohort"
        if model:
            made = cli(
                "cohort", table, "--slides", slides, "-o", cohort, "--model", model, "--no-heatmaps"
            )
            assert made.status == 0, made.err
        done = cli("evaluate", cohort, "--label=coin", "--json", "--resamples=100", *options)
        return json.loads(done.out) if done.status == 0 else done.err

    return run


def test_only_the_fold_that_stayed_out_of_training_is_scored(evaluate, trained, tmp_path):
    shutil.copy(trained / "run/model.pt", tmp_path / "alone.pt")
    honest = evaluate(tmp_path / "alone.pt")
    assert (honest["cases"], honest["tested"]) == (100, 20)
    assert "80 case(s) are not scored" in " ".join(honest["warnings"])
    (tmp_path / "alone.pt").unlink()
    assert evaluate(None, "--splits=stratified")["tested"] == 20
    report, probe = tmp_path / "report.html", tmp_path / "probe"
    leaked = evaluate(None, "--allow-seen", "--report", report, "--save-probe", probe)
    assert leaked["tested"] == 100
    # Among ten and ten patients, chance gives an AUC of 0.5 with a standard deviation of 0.13.
    assert honest["metrics"]["auc"]["mean"] == pytest.approx(0.5, abs=0.26)
    assert leaked["metrics"]["auc"]["mean"] > 0.6
    for output in (leaked["protocol"], leaked["warnings"][0], report.read_text()):
        assert "NOT HELD OUT" in output
    assert b"NOT HELD OUT" in probe.read_bytes()


def test_new_names_and_a_further_run_hide_nothing(evaluate, trained, tmp_path):
    for number in range(8):
        write_slide_features(tmp_path / f"others/o{number}.h5", seed=number)
    more = "--features", tmp_path / "others", "--init", trained / "run", "--set=train.steps=2"
    train("run", "stage1-tiny", "-o", tmp_path / "further", *more, "--set=train.batch=2")
    (tmp_path / "renamed").mkdir()
    for file in (trained / "features").iterdir():
        shutil.copy(file, tmp_path / "renamed" / f"x{file.name[1:]}")
    table = write_table(tmp_path / "renamed.csv", "x", folds=False)
    assert evaluate(tmp_path / "further", table=table, slides=tmp_path / "renamed")["tested"] == 20
    rows = table.read_text().splitlines()
    table.write_text("\n".join(row for at, row in enumerate(rows) if at % FOLDS != 1))
    refusal = evaluate(tmp_path / "further", table=table, slides=tmp_path / "renamed")
    assert "80 of the 80" in refusal
    assert "--allow-seen" in refusal


def test_a_run_and_a_cohort_of_the_first_release_are_guarded_too(evaluate, trained, tmp_path):
    run = shutil.copytree(trained / "run", tmp_path / "run")
    model = torch.load(run / "model.pt", weights_only=True)
    split = json.loads((run / "split.json").read_text())
    del model["labels_seen"], split["labels_seen"]
    torch.save(model, run / "model.pt")
    (run / "split.json").write_text(json.dumps(split))
    assert evaluate(run)["tested"] == 20
    (tmp_path / "cohort/labels-seen.json").unlink()
    assert evaluate(None)["tested"] == 20
    (run / "split.json").unlink()
    assert "has no full record" in evaluate(None)["warnings"][0]
    released = seen_labels.seen_in_run(seen_labels.RunFolder(DATA / "format-1/study/runs/stage2"))
    assert {key_of_name("slide", "p0-a"), key_of_name("slide", "p4-a")} <= released.keys
    assert not released.is_complete  # Its feature files are gone.


def test_a_few_unseen_strays_are_no_fold(evaluate, trained, tmp_path):
    slides = shutil.copytree(trained / "features", tmp_path / "slides")
    for number in (1, 6):  # Both are tested in fold 1, and have different labels.
        write_slide_features(slides / f"s{number}.h5", seed=number)
    scores = evaluate(trained / "run", slides=slides)
    assert scores["tested"] == 20
    assert "1 of the table's 5 fold column(s), testing 20 cases" in scores["protocol"]


def test_the_published_models_training_sets_get_a_warning(evaluate, tmp_path, monkeypatch):
    assert seen_by("moozy") == SeenLabels(is_from_published=True)
    assert not seen_by(str(SMALL)).is_complete
    monkeypatch.setattr(seen_labels, "seen_by", lambda _: SeenLabels(is_from_published=True))
    rows = ["case_id,slide,coin"]
    for number in range(10):
        write_trident(tmp_path / f"all/s{number}.h5", random_features(4, seed=number))
        rows.append(f"TCGA-AB-{number:04},s{number},{number % 2}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    scores = evaluate(SMALL, table=tmp_path / "t.csv", slides=tmp_path / "all")
    assert "TCGA and CPTAC" in scores["warnings"][0]
