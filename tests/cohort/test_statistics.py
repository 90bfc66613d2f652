"""Every number of an evaluation can be had again from its predictions, and means what it says."""

import json

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from planted_cohorts import plant_cohort, shifted
from pypdf import PdfReader
from scipy import stats
from sklearn import metrics
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

import napari_moozy as moozy
from napari_moozy.cohort.evaluation.predictors import torch_probes
from napari_moozy.cohort.evaluation.scoring.scores import HeldOut, Scorer
from napari_moozy.cohort.evaluation.tasks.targets import Targets

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(1)
GRADE = RANDOM.choice(3, 120, p=[0.45, 0.3, 0.25])
X = shifted(GRADE)
AGE = RANDOM.normal(60, 10, 120).round(1)
COLUMNS = {
    "grade": [f"G{grade + 1}" for grade in GRADE],
    "risk": np.where(GRADE > 0, "high", "low"),
    "size": (20 + 3 * X[:, 0] + RANDOM.normal(size=120)).round(2),
    "months": (0.1 + RANDOM.exponential(40 * np.exp(-0.7 * X[:, 0]))).round(1),
    "dead": (RANDOM.random(120) < 0.7).astype(int),
    "age": AGE,
    "old": np.where(AGE + 6 * X[:, 1] > 60, "yes", "no"),
    "sex": RANDOM.choice(["F", "M"], 120),
}


@pytest.fixture
def cohort(tmp_path):
    return plant_cohort(tmp_path / "cohort", X, **COLUMNS)


@pytest.fixture
def run(cli, cohort, tmp_path, monkeypatch):
    """Give the summary and the predictions. The figures are in the folder "figures"."""
    monkeypatch.setattr(torch_probes, "_EPOCHS", 60)

    def evaluate(*options):
        files = "--predictions", tmp_path / "p.csv", "--figures", tmp_path / "figures"
        done = cli("evaluate", cohort, *options, *files, "--resamples=100", "--json")
        assert done.status == 0, done.err
        return json.loads(done.out), pd.read_csv(tmp_path / "p.csv", float_precision="round_trip")

    return evaluate


def assert_recomputed(summary, table, scores_of):
    by_fold = pd.DataFrame({number: scores_of(fold) for number, fold in table.groupby("fold")}).T
    assert set(summary["metrics"]) == set(by_fold)
    for name, metric in summary["metrics"].items():
        assert metric["mean"] == pytest.approx(by_fold[name].mean())
        assert metric["std"] == pytest.approx(by_fold[name].std())
        assert [fold[name] for fold in summary["folds"]] == pytest.approx([*by_fold[name]])
        assert metric["ci"][0] <= metric["mean"] <= metric["ci"][1]
    assert summary["tested"] == table.case_id.nunique()


def of_likeliest_class(fold):
    called = fold.filter(regex="^p:").idxmax(axis=1).str[2:]
    return {
        "accuracy": metrics.accuracy_score(fold.label, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(fold.label, called),
        "weighted_f1": metrics.f1_score(fold.label, called, average="weighted"),
        "macro_f1": metrics.f1_score(fold.label, called, average="macro"),
        "kappa": metrics.cohen_kappa_score(fold.label, called),
    }


@pytest.mark.parametrize("splits", ["stratified", "monte-carlo"])
def test_two_classes(run, tmp_path, splits):
    summary, table = run("--label=risk", f"--splits={splits}", "--repeats=4")

    def scores_of(fold):
        truth, chance = fold.label == "high", fold["p:high"]
        return of_likeliest_class(fold) | {
            "auc": metrics.roc_auc_score(truth, chance),
            "auprc": metrics.average_precision_score(truth, chance),
            "brier": metrics.brier_score_loss(truth, chance),
            "sensitivity": metrics.recall_score(truth, chance >= fold.threshold),
            "specificity": metrics.recall_score(~truth, chance < fold.threshold),
        }

    assert summary["positive"] == "high"
    assert_recomputed(summary, table, scores_of)
    auc, auprc = (summary["metrics"][name]["mean"] for name in ("auc", "auprc"))
    for name, score in (("roc", auc), ("precision-recall", auprc)):
        curve = pd.read_csv(tmp_path / f"figures/{name}.csv")
        assert metrics.auc(curve.iloc[:, 1], curve.iloc[:, 2]) == pytest.approx(score, abs=1e-6)
        assert f"{score:.3f}" in (tmp_path / f"figures/{name}.svg").read_text()
        (page,) = PdfReader(tmp_path / f"figures/{name}.pdf").pages
        assert (f"{score:.3f}" in page.extract_text(), len(page.images)) == (True, 0)
    assert run("--label=risk", "--positive=LOW")[0]["positive"] == "low"  # It replaces its files.


def test_three_classes(run):
    def scores_of(fold):
        chances, truth = fold.filter(regex="^p:"), pd.get_dummies(fold.label)
        by_class = metrics.roc_auc_score(truth, chances, average=None)
        return of_likeliest_class(fold) | {
            "auc": metrics.roc_auc_score(
                fold.label, chances, multi_class="ovr", average="weighted"
            ),
            "auprc": metrics.average_precision_score(truth, chances, average="weighted"),
            "brier": metrics.brier_score_loss(fold.label, chances),
            **{f"auc:{name}": auc for name, auc in zip(truth, by_class, strict=True)},
        }

    assert_recomputed(*run("--label=grade"), scores_of)


def test_values(run):
    summary, table = run("--value=size")
    assert_recomputed(
        summary,
        table,
        lambda fold: {
            "r2": metrics.r2_score(fold.label, fold.value),
            "mae": metrics.mean_absolute_error(fold.label, fold.value),
            "spearman": stats.spearmanr(fold.label, fold.value).statistic,
        },
    )
    assert summary["metrics"]["mae"]["mean"] == pytest.approx(0.8, abs=0.2)  # That of the noise.


def test_survival(run, tmp_path):
    summary, table = run("--time=months", "--event=dead")

    def scores_of(fold):
        return {"c_index": concordance_index_censored(fold.event > 0, fold.time, fold.risk)[0]}

    assert_recomputed(summary, table, scores_of)
    table["higher"] = table.risk > table.threshold
    assert (table.higher == (table.risk_group == "higher")).all()
    low, high = (group for _, group in table.groupby("higher"))
    cox = CoxPHFitter().fit(table[["time", "event", "higher"]], "time", "event").summary.iloc[0]
    tests = summary["risk_groups"]
    assert tests["hazard_ratio"]["value"] == pytest.approx(cox["exp(coef)"])
    assert tests["hazard_ratio"]["ci"][0] == pytest.approx(cox["exp(coef) lower 95%"])
    assert tests["hazard_ratio"]["ci"][0] > 1
    expected = logrank_test(low.time, high.time, low.event, high.event).p_value
    assert tests["log_rank_p"] == pytest.approx(expected)
    curve = pd.read_csv(tmp_path / "figures/kaplan-meier.csv").query("risk_group == 'higher'")[1:]
    _, survival, band = kaplan_meier_estimator(high.event > 0, high.time, conf_type="log-log")
    np.testing.assert_allclose(curve.survival, survival)
    np.testing.assert_allclose(curve.low[:-1], band[0][:-1], atol=1e-6)
    assert [*curve.at_risk] == [(high.time >= time).sum() for time in curve.time]


def test_test_labels_have_no_say_in_a_prediction_or_a_threshold(tmp_path):
    sides = {"split": ["train"] * 80 + ["test"] * 40, "age": AGE}
    flipped = np.r_[COLUMNS["risk"][:80], COLUMNS["risk"][:79:-1]]
    tables = []
    for name, risk in (("a", COLUMNS["risk"]), ("b", flipped)):
        cohort = plant_cohort(tmp_path / name, X, risk=risk, **sides)
        study = moozy.evaluate(cohort, "risk", covariates="age", resamples=100)
        assert (study.summary["cases"], study.summary["tested"]) == (120, 40)
        tables.append(study.predictions.drop(columns="label"))
    pd.testing.assert_frame_equal(*tables)


def test_intervals_cover_the_truth():
    """The true AUC of two unit normals that lie 1 apart is known. Patients have two like slides."""
    truth, covered = stats.norm.cdf(1 / np.sqrt(2)), []
    patients = np.repeat(np.arange(100), 2)
    targets = Targets("survival", np.ones(200, int), numbers=1.0 - patients % 2)
    for seed in range(100):
        random = np.random.default_rng(seed)
        risks = (random.normal(size=100) + np.arange(100) % 2)[patients]
        folds = [HeldOut(0, np.arange(200), risks, None)]
        scores = Scorer(targets, patients, 200, seed).score(folds, lambda *_: None)
        low, high = scores.metrics["c_index"][
            "ci"
        ]  # With two times and no censoring, C is the AUC.
        covered.append(low <= truth <= high)
    assert 0.9 <= np.mean(covered) <= 0.98


def test_compared_models_get_a_paired_test(run, tmp_path):
    noise = plant_cohort(tmp_path / "noise", shifted(GRADE, 0, seed=5), model="b")
    same = plant_cohort(tmp_path / "same", X[:-3], model="c")
    summary, table = run("--label=risk", "--compare", noise, "--compare", same)
    worse, equal = (it["difference"]["auc"] for it in summary["comparisons"])
    assert (summary["tested"], summary["compared"]) == (117, summary["comparisons"][0])
    assert (worse["ci"][1] < -0.2, worse["p"] < 0.03) == (True, True)
    assert (equal["ci"], equal["p"]) == ([0, 0], 1)
    aucs = [
        metrics.roc_auc_score(it.label == "high", it["B/p:high"]) for _, it in table.groupby("fold")
    ]
    assert summary["compared"]["metrics"]["auc"]["mean"] == pytest.approx(np.mean(aucs))


def test_a_covariate_is_not_lost_among_many_dimensions(tmp_path):
    wide = np.c_[X, np.random.default_rng(3).normal(size=(120, 100))]
    cohort = plant_cohort(tmp_path / "wide", wide, **COLUMNS | {"age": ["", *AGE[1:]]})
    summary = moozy.evaluate(cohort, "old", covariates=["Age", "sex"], resamples=100).summary
    alone, both = (it["auc"]["mean"] for it in summary["baselines"].values())
    assert alone == pytest.approx(metrics.roc_auc_score(COLUMNS["old"], AGE), abs=0.03)
    assert both > alone - 0.02 > summary["metrics"]["auc"]["mean"] + 0.1
    lead = summary["baseline_differences"]["covariates_and_embedding"]["auc"]["mean"]
    assert lead == pytest.approx(both - alone)
    assert "age is blank for 1 case(s)" in summary["warnings"][0]


@pytest.mark.parametrize(
    "asked", [["--label=risk"], ["--value=size"], ["--time=months", "--event=dead"]]
)
def test_the_embedding_adds_to_an_empty_covariate(run, asked):
    summary, _ = run(*asked, "--covariate=age")
    lead = next(iter(summary["baseline_differences"]["covariates_and_embedding"].values()))
    assert lead["mean"] > 0.04


def test_several_labels_get_a_macro_average(run, tmp_path):
    summary, table = run("--label=risk", "--label=grade", "--report", tmp_path / "r.html")
    aucs = [task["metrics"]["auc"]["mean"] for task in summary["tasks"].values()]
    assert summary["macro_average"]["embedding"]["auc"]["mean"] == pytest.approx(np.mean(aucs))
    assert dict(table.task.value_counts()) == {"risk": 120, "grade": 120}
    assert "Macro average of the 2 tasks" in (tmp_path / "r.html").read_text()
    assert summary["tasks"]["risk"] == run("--label=risk")[0]


def test_too_few_patients_are_said_in_every_output(cli, tmp_path):
    cohort = plant_cohort(tmp_path / "few", X[:24], kind=["a", "$b_$", "$b_$"] * 8)
    names = "r.html", "p.csv", "f", "k.probe"
    flags = "--report", "--predictions", "--figures", "--save-probe"
    files = [f"{flag}={tmp_path / name}" for flag, name in zip(flags, names, strict=True)]
    done = cli("evaluate", cohort, "--label=kind", "--resamples=100", "--json", *files)
    assert "TOO FEW tested patients have a (8)" in json.loads(done.out)["warnings"][0]
    assert "TOO FEW" in done.err
    for name in ("r.html", "p.csv", "f/roc.svg", "f/roc.csv", "k.probe"):
        assert b"TOO FEW" in (tmp_path / name).read_bytes()
    assert "$b_$" in (tmp_path / "f/confusion.svg").read_text()
