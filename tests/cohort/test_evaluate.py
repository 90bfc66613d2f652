"""``napari-moozy evaluate``, its probes, and similar cases."""

import json
import shutil

import numpy as np
import pytest
from cohorts import patient_features
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.metrics import concordance_index_censored
from support import DATA, SMALL, random_features, write_trident

from napari_moozy import MoozyError, analyze_case, load_case
from napari_moozy.cohort.evaluation import geometry
from napari_moozy.cohort.evaluation.predictors import torch_probes
from napari_moozy.cohort.evaluation.predictors.fitting import Fitter
from napari_moozy.cohort.evaluation.scoring.metrics import survival_scores
from napari_moozy.cohort.evaluation.tasks import splits
from napari_moozy.cohort.evaluation.tasks.splits import Fold
from napari_moozy.cohort.evaluation.tasks.targets import Targets
from napari_moozy.cohort.similar_cases import CaseIndex
from napari_moozy.heatmaps.projection import place_among, project_cohort
from napari_moozy.store.cohort import load_cohort

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.choice(3, 90, p=[0.5, 0.3, 0.2])
X = (RANDOM.normal(size=(90, 6)) * [1, 2, 3, 4, 5, 6] + LABELS[:, None] + 9).astype(np.float32)
PLAIN = Fold(np.arange(60), np.arange(0), np.arange(60, 90))


@pytest.fixture
def scores(cli, cohort_folder, monkeypatch):
    monkeypatch.setattr(torch_probes, "_EPOCHS", 30)
    usual = "--epochs=3", "--resamples=100", "--json"
    return lambda *it, folder=cohort_folder: json.loads(cli("evaluate", folder, *it, *usual).out)


def fitter(kind, labels):
    return Fitter(kind, Targets("classes", labels, tuple("abc"[: labels.max() + 1])), 0, lambda: 0)


@pytest.mark.parametrize("classes", [2, 3])
def test_probes_agree_with_scikit_learn(classes):
    y = np.minimum(LABELS, classes - 1)
    peers = (
        LogisticRegression(C=0.5, class_weight="balanced", max_iter=500),
        KNeighborsClassifier(8),
    )
    for peer, kind in zip(peers, ("linear", "knn"), strict=True):
        expected = make_pipeline(StandardScaler(), peer).fit(X[:60], y[:60]).predict_proba(X[60:])
        np.testing.assert_allclose(fitter(kind, y).test(X, PLAIN)[0].predicted, expected, atol=1e-3)


@given(st.integers(0, 999))
def test_survival_agrees_with_scikit_survival(seed):
    random = np.random.default_rng(seed)
    times, events, risks = (
        random.integers(1, 15, 40),
        random.random(40) < 0.6,
        random.integers(9, size=40),
    )
    expected = concordance_index_censored(events, times, risks)[0]
    assert survival_scores(times, events, risks)["c_index"] == pytest.approx(expected)


@given(st.integers(0, 999))
def test_no_fold_or_inner_split_divides_a_patient(seed):
    patients = np.random.default_rng(seed).integers(35, size=90)
    made = splits.stratified_folds(LABELS, patients, 5, seed)
    assert sorted(np.concatenate([fold.test for fold in made])) == list(range(90))
    for fold in (made[0], *splits.monte_carlo_folds(LABELS, patients, 1, seed)):
        fold = splits.with_inner_split(fold, LABELS, patients, seed)
        sides = [set(patients[it]) for it in (fold.train, fold.validation, fold.test)]
        assert sum(map(len, sides)) == len(set(patients))


def test_random_splits_test_every_patient_whatever_their_size():
    patients = np.repeat(np.arange(30), [9, *[1 + it % 3 for it in range(29)]])
    made = splits.monte_carlo_folds(patients % 2, patients, 50, 0)
    times = np.bincount(np.concatenate([np.unique(patients[fold.test]) for fold in made]))
    assert 2 < times.min() <= times.max() < 22


def test_a_minus_among_pluses_is_a_class_and_blanks_are_counted(scores, relabelled):
    _, folder = relabelled("her2", lambda row: "" if row < 4 else "-+"[row // 2 % 2])
    found = scores("--label", "her2", "--probe", "knn", folder=folder)
    assert (found["classes"], found["cases"], found["unlabelled"]) == (["+", "-"], 38, 2)


def test_test_cases_have_no_say_in_a_fit():
    fold, other = splits.with_inner_split(PLAIN, LABELS, np.arange(90), 0), X.copy()
    other[60:] *= 100
    for kind in ("linear", "knn"):
        changed = fitter(kind, np.r_[LABELS[:60], [0] * 30]).test(other, fold)[1]
        np.testing.assert_equal(fitter(kind, LABELS).test(X, fold)[1], changed)


def test_compactness_counts_planted_components():
    explained = PCA().fit(X).explained_variance_ratio_.cumsum()
    expected = {share: np.argmax(explained >= share / 100) + 1 for share in (80, 90, 95)}
    assert geometry.compactness(X) == expected
    axes = np.diag(np.sqrt([70, 15, 6, 5, 4]))  # each axis's percentage of the variance
    assert geometry.compactness(np.vstack([axes, -axes]) + 7) == {80: 2, 90: 3, 95: 4}


def test_stability_is_the_share_of_cosine_neighbours_that_a_subsample_holds():
    """Any embedding scores about 0.8, so only the exact value for known subsamples tests it."""

    def share_held(metric):
        nearest = cdist(X, X, metric).argsort(axis=1)[:, 1:11]
        random = np.random.default_rng(0)
        subsamples = [random.choice(90, 72, replace=False) for _ in range(20)]
        # A neighbour that is drawn is still a neighbour, so no second search is needed.
        return np.mean([np.isin(nearest[rows], rows) for rows in subsamples])

    assert geometry.stability(X) == pytest.approx(share_held("cosine"), abs=1e-9)
    assert abs(share_held("cosine") - share_held("euclidean")) > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("probe", ["linear", "mlp", "knn"])
def test_a_planted_signal_is_found(scores, probe):
    found = scores("--label", "LESION", "--probe", probe)
    assert found["cases"] == 40
    assert list(found["metrics"])[:4] == ["auc", "balanced_accuracy", "weighted_f1", "macro_f1"]
    assert found["metrics"]["auc"]["mean"] > 0.9


@pytest.mark.slow
def test_survival_baselines_and_reports(scores, tmp_path):
    found = scores(
        "--time", "days", "--event", "event", "--baselines", "--report", tmp_path / "s.pdf"
    )
    assert [
        it["c_index"]["mean"] > 0.65 for it in (found["metrics"], *found["baselines"].values())
    ] == [True] * 4
    assert scores("--time", "days", "--event", "alive_censored")["metrics"] == found["metrics"]
    kept = scores(
        "--label", "grade", "--class", "X", "--class", "y", "--report", tmp_path / "c.html"
    )
    assert (kept["cases"], kept["unlabelled"]) == (38, 0)
    assert "38 cases (x: 19, y: 19)" in (tmp_path / "c.html").read_text()


@pytest.mark.slow
def test_shuffled_labels_score_at_chance_with_near_identical_slides(
    scores, run_cohort, study, tmp_path
):
    header, *rows = (study / "table.csv").read_text().splitlines()
    table = [
        header.replace("case_id", "case_id,patient"),
        *(f"{it.split(',')[1]},{it}" for it in rows),
    ]
    assert run_cohort("\n".join(table), "--no-heatmaps").status == 0
    found = scores("--label", "shuffled", folder=tmp_path / "cohort")
    assert (found["cases"], found["patients"]) == (80, 40)
    assert 0.25 < found["metrics"]["auc"]["mean"] < 0.72
    case = load_case(tmp_path / "cohort/cases/007.a")
    assert not any(
        it.case_id.startswith("007")
        for it in CaseIndex(load_cohort(tmp_path / "cohort")).nearest(case).found
    )


@pytest.fixture
def relabelled(run_cohort, cohort_folder, study, tmp_path):
    def with_column(name, value_of):
        header, *rows = (study / "table.csv").read_text().splitlines()
        shutil.copytree(cohort_folder, tmp_path / "cohort", dirs_exist_ok=True)
        lines = (f"{row},{value_of(number)}" for number, row in enumerate(rows))
        return run_cohort("\n".join([f"{header},{name}", *lines])), tmp_path / "cohort"

    return with_column


@pytest.mark.slow
def test_the_tables_own_folds_and_the_papers_tuning(scores, relabelled):
    _, folder = relabelled("Fold 0", lambda row: "test" if row < 20 else "train")
    found = scores("--label", "lesion", "--tune-on-test", folder=folder)
    assert "the table's 1 fold column;" in found["protocol"]
    assert "flatters" in found["protocol"]
    found = scores("--label", "lesion", "--splits", "monte-carlo", "--repeats", 3, "--probe", "knn")
    assert "3 random split" in found["protocol"]


def test_a_fold_column_may_not_divide_a_patient(cli, run_cohort, tmp_path):
    sides = ["train", "train", "", "test", "test", "train"]
    rows = [
        f"c{number},{patient},{number:03}.a,{number % 2},{side}"
        for number, (patient, side) in enumerate(zip("ABBCDd", sides, strict=True))
    ]
    run_cohort("\n".join(["case_id,patient,slide,kind,fold_0", *rows]), "--no-heatmaps")
    run = cli("evaluate", tmp_path / "cohort", "--label", "kind")
    assert "rows 6, 7: fold_0 puts one patient on two sides" in run.err


def test_bad_labels_are_refused_with_their_rows(cli, relabelled):
    run, folder = relabelled("site", lambda row: "A" if row == 5 else "B" if row < 40 else "C")
    assert "rows 6, 7 give one case two values of site" in run.err
    for arguments, message in (
        (("--label", "site"), "conflicting values of site for 002 (rows 6, 7)"),
        (("--label", "grade"), "too few with rare (rows 2, 4)"),
        (("--label", "stage"), "no column of labels called stage"),
        (("--time", "days", "--event", "grade"), "row 2: grade is rare"),
        (("--time", "days"), "See --label, --value, --time, --event."),
    ):
        run = cli("evaluate", folder, *arguments)
        assert (run.status, message in run.err) == (2, True), run.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "asked",
    [
        ("--label", "lesion"),
        ("--label", "lesion", "--probe", "mlp"),
        ("--time", "days", "--event", "event"),
        ("--value", "days"),
    ],
)
def test_a_saved_probe_predicts_with_its_evidence(cli, scores, tmp_path, asked):
    found = scores(*asked, "--save-probe", probe := tmp_path / "p.probe")
    values = patient_features(99, lesion=True)
    arguments = (
        "analyze",
        write_trident(tmp_path / "new.h5", values),
        "-o",
        tmp_path / "case",
        "--probe",
        probe,
    )
    assert "to 40 cases" in cli(*arguments, "--model", SMALL).out
    case = load_case(tmp_path / "case")
    (prediction,) = case.predictions
    assert f"{next(iter(found['metrics'].values()))['mean']:.3f}" in prediction.basis
    assert (
        prediction.risk
        or 0 < (prediction.value or 0) < 600
        or prediction.probabilities["yes"] > 0.5
    )
    evidence = case.slides[0].maps[
        "evidence:lesion probe=yes" if prediction.probabilities else "evidence:days probe"
    ]
    assert np.isfinite(evidence).all()
    if prediction.probabilities:
        against = case.slides[0].maps["evidence:lesion probe=no"]
        np.testing.assert_allclose(against, -evidence, atol=1e-4)
    assert (
        "was fitted to embeddings of the model"
        in cli(*arguments, "--model", DATA / "options.pt").err
    )


def test_similar_cases_go_by_distance_and_into_the_report(cli, cohort_folder, study, tmp_path):
    cohort = load_cohort(cohort_folder)
    renamed = analyze_case(
        study / "features/007.a.h5", SMALL, case_id="another name", heatmaps=False
    )
    found = CaseIndex(cohort).nearest(renamed, "lesion").found
    distances = cdist(renamed.embedding[None], cohort.embeddings, "cosine")[0]
    assert [it.case for it in found] == [case for case in np.argsort(distances) if case != 7][:10]
    assert found[0][2:] == (pytest.approx(distances[found[0].case], abs=1e-5), "yes")
    renamed.save(tmp_path / "case")
    for name, *flags in (("named.html",), ("neutral.html", "--neutral-names")):
        cli(
            "export",
            tmp_path / "case",
            "--report",
            tmp_path / name,
            "--cohort",
            cohort_folder,
            *flags,
        )
        assert (f"<td>{found[0].case_id}</td>" in (tmp_path / name).read_text()) == (not flags)
    with pytest.raises(MoozyError, match="cannot be compared"):
        CaseIndex(cohort).nearest(analyze_case(study / "features/007.a.h5", DATA / "options.pt"))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["PCA", "UMAP", "t-SNE"])
def test_maps_part_groups_and_place_a_new_case_in_its_own(method):
    groups = np.arange(61) % 2
    vectors = random_features(61, 20) + 4 * random_features(2, 20, seed=1)[groups]
    xy = project_cohort(vectors[:60], method)
    assert metrics.silhouette_score(xy, groups[:60]) > 0.6
    assert groups[cdist(place_among(vectors[:60], xy, vectors[60])[None], xy).argmin()] == 0
    np.testing.assert_array_equal(place_among(vectors[:60], xy, vectors[3]), xy[3])
