"""Sites, outside cohorts, single slides and merged classes, and what each of them refuses."""

import json

import numpy as np
import pandas as pd
import pytest
from planted_cohorts import plant_cohort, shifted
from sklearn.metrics import roc_auc_score

import napari_moozy as moozy
from napari_moozy import MoozyError
from napari_moozy.cohort.evaluation.cautions import warn_of_interval
from napari_moozy.cohort.evaluation.scoring.scores import Scores
from napari_moozy.cohort.evaluation.tasks.splits import Fold, with_inner_split
from napari_moozy.store.probe import load_probe

KIND = np.arange(80) % 2
X, NAMES = shifted(KIND, 2), np.array(["no", "yes"])[KIND]


def evaluate(cohort, *label, **options):
    return moozy.evaluate(cohort, *label, resamples=100, **options)


def site_cohort(folder, count, seed=0):
    """The embedding shows the site and nothing else, and half of the sites have each label."""
    random, sites = np.random.default_rng(seed), np.repeat(np.arange(count), 8)
    x = random.normal(size=(count, 40))[sites] + random.normal(size=(len(sites), 40))
    return plant_cohort(folder, x, kind=sites % 2, Hospital=[f"H{site}" for site in sites])


@pytest.mark.slow
def test_a_label_that_depends_only_on_the_site(tmp_path):
    cohort = site_cohort(tmp_path / "sites", 30)
    mixed = evaluate(cohort, "kind").summary
    assert mixed["metrics"]["auc"]["mean"] > 0.8
    assert "may come from recognising the Hospital" in mixed["warnings"][0]
    study = evaluate(cohort, "kind", group="hospital")
    low, high = study.summary["metrics"]["auc"]["ci"]
    assert (low < 0.5 < high, study.warnings) == (True, [])
    table, sites = study.predictions, study.summary["groups"]
    assert table.groupby("group").fold.nunique().max() == 1
    right = (table.label == table.predicted).groupby(table.group).mean()
    assert {name: it["accuracy"] for name, it in sites["scores"].items()} == pytest.approx(
        {**right}
    )
    assert sites["predicted_by"]["embedding"]["auc"] > 0.95
    # The label rules out 15 of the 29 other sites, and ties with 14.
    assert sites["predicted_by"]["label"]["auc"] == pytest.approx(22 / 29, abs=0.06)


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (3, r"need 5 values of Hospital, and there are only H0 \(row 2\), H1 \(row 10\)"),
        (6, r"need 5 values of Hospital for each kind, and there are too few with 0 \(rows 2, 3"),
    ],
)
def test_too_few_sites_are_refused(tmp_path, count, message):
    with pytest.raises(MoozyError, match=message):
        evaluate(site_cohort(tmp_path / "sites", count), "kind", group="Hospital")


@pytest.mark.slow
def test_a_group_overrules_a_split_that_divides_it(tmp_path):
    sites = np.arange(80) // 10
    for split, protocol in ((sites > 5, "the table's"), (np.arange(80) % 4 > 1, "by site")):
        sides = np.where(split, "test", "train")
        cohort = plant_cohort(tmp_path / "c", X, kind=NAMES, site=sites, split=sides)
        assert protocol in evaluate(cohort, "kind", group="site").summary["protocol"]
    with pytest.raises(MoozyError, match="rows 2, 4: split puts one site on two sides"):
        evaluate(cohort, "kind", group="site", splits="table")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"site": ["", *"ab" * 39, ""]}, {"group": "site"}, "rows 2, 81: site is blank"),
        ({"age": [*range(79), ">89"]}, {"covariates": "age"}, "row 81: age is >89, which is not"),
        ({"age": [*range(79), "old"]}, {"value": "age", "label": ()}, "row 81: age is old"),
        ({}, {"covariates": "Kind"}, "kind is what is predicted"),
        ({}, {"merge": {"a": "maybe"}}, "kind has no class maybe"),
        ({}, {"merge": {"a": "yes", "b": "YES"}}, "yes is merged into both a and b"),
        ({}, {"group": ["site"]}, r"group is \['site'\]"),
        ({"age": np.arange(80) / 2}, {"label": "age"}, "age holds numbers, not classes"),
        ({}, {"baseline": "dtfd"}, "dtfd is no baseline"),
        (
            {"split": ["test", "train"] * 5 + ["train"] * 70},
            {},
            "split has no test case with yes. They are in c.csv, rows 3, 5",
        ),
    ],
)
def test_bad_input_is_refused_with_its_rows(tmp_path, columns, options, message):
    cohort = plant_cohort(tmp_path / "c", X, kind=NAMES, **columns)
    with pytest.raises(MoozyError, match=message):
        evaluate(cohort, **{"label": "kind"} | options)


@pytest.mark.slow
def test_an_outside_cohort_scores_the_probe_that_is_saved(cli, tmp_path):
    own, x = plant_cohort(tmp_path / "own", X, kind=NAMES), shifted(KIND[:40], 2, seed=1)
    other = plant_cohort(tmp_path / "other", x, "q", Kind=np.char.upper(NAMES[:40]))
    files = "--save-probe", tmp_path / "k.probe", "--predictions", tmp_path / "scored.csv"
    done = cli(
        "evaluate", own, "--label=kind", "--test-on", other, *files, "--resamples=100", "--json"
    )
    summary, scored = json.loads(done.out), pd.read_csv(tmp_path / "scored.csv")
    assert [*scored.case_id] == [f"q{row}" for row in range(summary["tested"])]
    assert summary["metrics"]["auc"]["mean"] == pytest.approx(
        roc_auc_score(KIND[:40], scored["p:yes"])
    )
    assert summary["metrics"]["auc"]["mean"] == pytest.approx(
        roc_auc_score(KIND[:40], x[:, 0]), abs=0.05
    )

    def predict(cohort):
        return cli("predict", cohort, "--probe", tmp_path / "k.probe", "-o", tmp_path / "new.csv")

    assert "to 80 cases" in predict(plant_cohort(tmp_path / "unlabelled", x, "q")).out
    new = pd.read_csv(tmp_path / "new.csv")
    np.testing.assert_allclose(new["p:yes"], scored["p:yes"])
    assert ((new.at_threshold == "yes") == (scored["p:yes"] >= scored.threshold)).all()
    assert "NOT HELD OUT: the probe was fitted to 80" in predict(own).err
    assert "embeddings of the model" in predict(plant_cohort(tmp_path / "b", x, model="b")).err
    assert "6 wide, and these are 4" in predict(plant_cohort(tmp_path / "narrow", x[:, :4])).err
    (tmp_path / "new.csv").write_text("case_id,fold,label,notice\n1,0,yes,mine\n")
    assert "is not an earlier export" in predict(own).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prefix": "P"}, r"both have the patients of P0, P1.* rows 2, 3"),
        ({"patient": ["r", "p7", *"s" * 38]}, r"both have the patients of q1 \(other.csv, row 3\)"),
        ({"x": np.r_[X[:39] + 1, X[:1]]}, r"both have the slides of q39 \(other.csv, row 41\)"),
        ({"model": "b"}, "so a probe does not carry over"),
        ({"kind": ["no"] * 40}, r"own.csv, rows 3, 5.*kind is yes, which no case of .*other has"),
        ({"kind": [*NAMES[:39], "maybe"]}, "other.csv, row 41: kind is maybe"),
        ({"site": "a"}, "site is a, as in own.csv, so it lies on both sides"),
    ],
)
def test_a_cohort_that_is_not_outside_is_refused(tmp_path, change, message):
    own = plant_cohort(tmp_path / "own", X, kind=NAMES, site="a")
    usual = {"x": X[:40] + 1, "prefix": "q", "kind": NAMES[:40], "site": "b"}
    other = plant_cohort(tmp_path / "other", **usual | change)
    with pytest.raises(MoozyError, match=message):
        evaluate(own, "kind", test_on=other, group="site")


@pytest.mark.slow
@pytest.mark.parametrize("asked", [{"label": "kind"}, {"value": "size"}])
def test_a_given_split_saves_the_probe_that_it_scored(cli, tmp_path, asked):
    sides = ["train"] * 50 + ["test"] * 30
    cohort = plant_cohort(tmp_path / "c", X, kind=NAMES, size=X[:, 0].round(2), split=sides)
    study = evaluate(cohort, **asked)
    assert "to 50 cases" in study.save_probe(tmp_path / "k.probe")
    cli("predict", cohort, "--probe", tmp_path / "k.probe", "-o", tmp_path / "new.csv")
    new = pd.read_csv(tmp_path / "new.csv").query("not fitted_to_it").filter(regex="^p:|value")
    np.testing.assert_allclose(new, study.predictions[new.columns])
    study.save_probe(tmp_path / "k.probe", fit_to_all=True)
    assert load_probe(tmp_path / "k.probe").cases == 80


@pytest.mark.slow
def test_single_slides_have_labels_of_their_own_and_stay_with_their_patient(cli, tmp_path):
    cases = [f"p{row // 2}" for row in range(80)]
    cohort = plant_cohort(tmp_path / "c", X, case_id=cases, kind=NAMES)
    assert "See --per-slide" in cli("evaluate", cohort, "--label=kind").err
    study = evaluate(cohort, "kind", per_slide=True)
    table = study.predictions.set_index("slide").loc[[f"ps{row}" for row in range(80)]]
    assert ([*table.label], table.groupby("case_id").fold.nunique().max()) == ([*NAMES], 1)
    assert (study.summary["tested"], study.summary["patients"]) == (80, 40)
    assert study.summary["metrics"]["auc"]["mean"] > 0.85


@pytest.mark.slow
def test_classes_are_merged_before_they_are_kept(cli, tmp_path):
    grades = ["G1", "G3", "G2, mild", "g4", "GX"] * 16
    cohort = plant_cohort(tmp_path / "c", X, grade=grades)
    merges = "--merge=high=G3, G4", "--merge=low=G1", "--merge=low=G2, mild"
    kept = "--class=high", "--class=low", "--predictions", tmp_path / "p.csv"
    cli("evaluate", cohort, "--label=grade", *merges, *kept, "--resamples=100")
    labels = pd.read_csv(tmp_path / "p.csv", index_col="case_id").label
    assert (len(labels), [*labels[["p0", "p1", "p2", "p3"]]]) == (64, ["low", "high"] * 2)


@pytest.mark.slow
def test_few_sites_and_another_grouping_are_flagged_in_the_figures(tmp_path):
    cohort = site_cohort(tmp_path / "sites", 10)
    assert "TOO FEW values of Hospital" in evaluate(cohort, "kind", group="Hospital").warnings[0]
    sites = np.arange(80) // 8
    cohort = plant_cohort(tmp_path / "c", X, kind=sites % 2, site=sites, year=np.arange(80) % 5)
    evaluate(cohort, "kind", group="year").write_figures(tmp_path)
    assert "recognising the site" in (tmp_path / "roc.svg").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))  # By chance, the intervals of 0 and 1 leave out 1.
def test_survival_that_depends_only_on_the_site_has_no_sure_ratio_within_one(tmp_path, seed):
    random, sites = np.random.default_rng(seed), np.arange(200) // 20
    x = shifted(sites, 0.7)
    days = 1 + random.exponential(1000 * np.exp(-0.4 * sites)).round()
    cohort = plant_cohort(tmp_path / "c", x, days=days, dead=random.random(200) < 0.8, site=sites)
    summary = evaluate(cohort, time="days", event="dead", group="site").summary
    low, high = summary["risk_groups"]["within_groups"]["ci"]
    is_flagged = any("within a site only just" in text for text in summary["warnings"])
    assert (low < 1 < high) != is_flagged
    assert summary["risk_groups"]["hazard_ratio"]["ci"][0] > 1.5


@pytest.mark.slow
def test_a_class_of_only_the_outside_cohort_can_be_merged(tmp_path):
    own = plant_cohort(tmp_path / "own", X, grade=1 + KIND)
    other = plant_cohort(tmp_path / "other", X[:40] + 0.1, "q", grade=[1, 2, 1, 3] * 10)
    study = evaluate(own, "grade", test_on=other, merge={2: 3}, positive=1)
    assert ([*study.predictions.label], study.summary["positive"]) == (["1", "2"] * 20, "1")


def test_few_sites_do_not_lose_half_of_the_training_side_to_validation():
    sites = np.arange(120) // 30
    strata = (np.arange(120) + sites) % 3
    fold = with_inner_split(Fold(np.arange(120), sites[:0], sites[:0]), strata, sites, 0)
    assert len(fold.validation) == 30


@pytest.mark.parametrize(("low", "is_flagged"), [(0.49, False), (0.51, True), (0.55, False)])
def test_a_cross_validated_score_that_only_just_clears_chance_is_flagged(low, is_flagged):
    said = []
    scores = Scores(pd.DataFrame({"auc": [0.6] * 5}), pd.DataFrame({"auc": [low, 0.7] * 50}))
    warn_of_interval(scores, "auc", said.append)
    assert len(said) == is_flagged


@pytest.mark.slow
def test_only_a_cross_validated_report_says_that_its_folds_overlap(tmp_path):
    own = plant_cohort(tmp_path / "own", X, kind=NAMES)
    other = plant_cohort(tmp_path / "other", X[:40] + 0.1, "q", kind=NAMES[:40])
    evaluate(own, "kind").write_report(tmp_path / "folds.html")
    evaluate(own, "kind", test_on=other).write_report(tmp_path / "outside.html")
    caveat = "fitted to patients that other folds test"
    assert caveat in (tmp_path / "folds.html").read_text("utf-8")
    assert caveat not in (tmp_path / "outside.html").read_text("utf-8")


def test_a_covariate_that_the_outside_cohort_spells_otherwise_is_refused(tmp_path):
    own = plant_cohort(tmp_path / "own", X, kind=NAMES, stage=["I", "I", "II", "II"] * 20)
    other = plant_cohort(tmp_path / "other", X[:40] + 1, "q", kind=NAMES[:40], stage="Stage I")
    with pytest.raises(MoozyError, match=r"other.csv, rows 2, 3.*stage is Stage I, which own"):
        evaluate(own, "kind", test_on=other, covariates="stage")


@pytest.mark.slow
def test_the_interval_of_a_value_with_no_signal_holds_its_score(tmp_path):
    cohort = plant_cohort(tmp_path / "c", X[:50, 1:], size=X[30:, 0].round(2))
    r2 = evaluate(cohort, value="size").summary["metrics"]["r2"]
    assert r2["ci"][0] < r2["mean"] < r2["ci"][1]
