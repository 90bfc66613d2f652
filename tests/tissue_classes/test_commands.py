import csv
import json
import pickle

import h5py
import pytest
import shapely
from planted_classes import (
    PATCH_MM2,
    SIDE,
    STROMA,
    TUMOR,
    centre,
    feature,
    planted,
    usual_features,
    write_examples,
    write_planted,
)
from support import SMALL, folder_bytes

from napari_moozy import classify_tissue, load_case
from napari_moozy.cohort.map import colouring
from napari_moozy.store.classifier import load_classifier
from napari_moozy.store.cohort import load_cohort


@pytest.fixture
def teach(cli, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(features=None, *others):
        write_examples(tmp_path / "marks.geojson", features)
        return cli("teach", "case", "--examples", "marks.geojson", "-o", "t.classifier", *others)

    return run


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.slow
def test_a_classifier_goes_to_another_case_and_its_exports(teach, cli, tmp_path):
    taught = teach()
    assert taught.status == 0
    assert "0.50 mm², 33.3%" in taught.out
    assert "not a count of cells" in taught.out
    values, is_tumour = planted(7, seed=1)
    other = write_planted(tmp_path / "b.h5", values), "--model", SMALL, "--no-heatmaps"
    assert "58.3%" in cli("analyze", *other, "-o", "b", "--classifier", "t.classifier").out
    assert cli("export", "b", "--csv=b.csv", "--geojson=shapes", "--report=b.pdf").status == 0
    rows = rows_of(tmp_path / "b.csv")
    assert [row["tissue_class"] == "Tumor" for row in rows] == is_tumour.tolist()
    assert [float(row["tissue_score:Stroma"]) < 0.5 for row in rows] == is_tumour.tolist()
    shapes = json.loads((tmp_path / "shapes/b.geojson").read_text())["features"]
    (tumour,) = (it for it in shapes if it["properties"]["classification"]["name"] == "Tumor")
    assert shapely.geometry.shape(tumour["geometry"]).equals(shapely.box(0, 0, 7 * SIDE, 10 * SIDE))
    assert "taught by the user" in tumour["properties"]["metadata"]["Notice"]
    # What we computed is no example, or a classifier would be tested on its own output.
    refused = cli("teach", "b", "--examples", "shapes/b.geojson", "-o", "again")
    assert "outlines that napari-moozy made" in refused.err


@pytest.mark.slow
def test_the_report_has_the_classes_and_the_checks_under_neutral_names(teach, cli, tmp_path):
    teach([*usual_features()[:4], *(feature("<b>Smith", centre(*at)) for at in STROMA)])
    checked = cli("check", "case", "--deletion", "--model", SMALL)
    assert "Removing the top patches" in checked.out
    assert "Heatmap" in checked.out
    cli("export", "case", "--report=own.html")
    cli("export", "case", "--report=neutral.html", "--csv=neutral.csv", "--neutral-names")
    own, neutral = ((tmp_path / f"{name}.html").read_text() for name in ("own", "neutral"))
    for heading in ("taught by the user", "The heatmap, by tissue class", "Deletion test"):
        assert heading in own
    assert "&lt;b&gt;Smith" in own
    assert "Smith" not in neutral + (tmp_path / "neutral.csv").read_text(encoding="utf-8")
    assert "Tumor" in neutral


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (usual_features()[:4], "Only one class is marked, Tumor"),
        ([*usual_features(), feature(None, centre(5, 5).buffer(9), name="Tumor")], "with no class"),
        ([*usual_features(), feature("Stroma", centre(0, 0).buffer(60))], "two classes"),
        ([*usual_features(), feature("Fat", centre(90, 90))], "mark of Fat lies off the analysed"),
        ([*usual_features(), feature("unclassified", centre(5, 5))], "Choose another name"),
        ([feature(f"c{row}", centre(row, 0)) for row in range(11)], "the limit is 10"),
        ([feature("Tumor", shapely.MultiPoint([(1, 1)] * 2001))], "the limit is 2,000"),
        ([], "is empty"),
    ],
)
def test_bad_examples_are_refused_with_their_cause(teach, tmp_path, features, cause):
    before = folder_bytes(tmp_path / "case")
    run = teach(features)
    assert run.status == 2
    assert cause in run.err
    assert "marks.geojson" in run.err
    assert not (tmp_path / "t.classifier").exists()
    assert folder_bytes(tmp_path / "case") == before


def test_qupaths_points_and_derived_classes_are_marks_and_its_cells_are_not(teach, tmp_path):
    points = shapely.MultiPoint([centre(*at) for at in TUMOR])
    run = teach(
        [
            feature(None, points, classification={"names": ["Tumor", "Positive"]}),
            *usual_features()[4:],
            feature("Stroma", centre(90, 90)),
            feature("Stroma", centre(0, 0).buffer(5), objectType="cell"),
            feature("Region*", shapely.box(0, 0, 9999, 9999)),
            feature(None, shapely.LineString([(0, 0), (9, 9)])),
        ]
    )
    assert "Marks: Stroma 4, Tumor: Positive 4" in run.out
    for note in ("are detections", "ends in *", "are lines", "lie off the analysed tissue"):
        assert note in run.err


def test_merged_and_subtracted_outlines_are_read_as_drawn(teach):
    focus = shapely.Point(9.1 * SIDE, 5.1 * SIDE).buffer(9)
    merged = shapely.union_all([centre(*at).buffer(60) for at in TUMOR])
    around = shapely.box(8 * SIDE, 4 * SIDE, 11 * SIDE, 7 * SIDE) - focus
    run = teach([feature("Tumor", merged), feature("Tumor", focus), feature("Stroma", around)])
    assert "Marks: Tumor 4, Stroma 1" in run.out
    assert "used for neither" in run.err


def test_other_cases_examples_are_not_written_over(teach, cli, tmp_path):
    teach()
    cli("analyze", write_planted(tmp_path / "b.h5", planted(4, 1)[0]), "-ob", "--model=patch-mean")
    again = "teach", "b", "--examples", "marks.geojson", "-o", "t.classifier"
    assert "has other cases' examples" in cli(*again).err
    assert "Tumor 8, Stroma 8" in cli(*again, "--classifier", "t.classifier").out


def test_examples_are_added_only_on_request(teach, tmp_path):
    teach()
    others = [feature("stroma", centre(0, 0)), feature("Tumor", centre(1, 5))]
    assert "has 7 other mark(s) on this case" in teach(others, "--classifier", "t.classifier").err
    examples = load_classifier(tmp_path / "t.classifier").examples
    assert (examples.marks_of("Tumor"), examples.marks_of("Stroma")) == (4, 5)  # One is overruled.
    teach(others)
    assert len(load_case(tmp_path / "case").classifier.examples.mark) == 2


def test_marks_that_were_saved_teach_and_stay(cli, case, marked, tmp_path):
    assert "has no marks" in cli("teach", tmp_path / "case", "-o", tmp_path / "t").err
    marked(case).save(tmp_path / "marked")
    assert cli("teach", tmp_path / "marked", "-o", tmp_path / "t").status == 0
    assert json.loads((tmp_path / "marked/review.json").read_text())["format_version"] == 2
    case.save(tmp_path / "marked")
    mapped = classify_tissue(load_case(tmp_path / "marked"))
    assert (mapped.classifier.fit.weights == load_classifier(tmp_path / "t").fit.weights).all()


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        ({"encoder": "uni_v1"}, "taught with the patch encoder lunit-vits8"),
        ({"target_magnification": 10, "mpp": 1.0}, "taught at a magnification of 20x"),
    ],
)
def test_other_features_are_refused(teach, cli, tmp_path, made, cause):
    teach()
    other = write_planted(tmp_path / "b.h5", **made), "--model", "patch-mean"
    run = cli("analyze", *other, "-o", "b", "--classifier", "t.classifier")
    assert (run.status, cause in run.err, "t.classifier" in run.err) == (2, True, True)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_a_foreign_or_damaged_classifier_is_refused_and_runs_nothing(teach, cli, tmp_path):
    teach()
    (tmp_path / "pickled").write_bytes(pickle.dumps(Trap()))
    with h5py.File(tmp_path / "t.classifier", "r+") as file:
        file["weights"][0, 0] = float("nan")
    for name, cause in (("pickled", "damaged"), ("t.classifier", "damaged"), ("a.h5", "not a tis")):
        run = cli("analyze", "a.h5", "--model", SMALL, "-o", "b", "--classifier", name)
        assert (run.status, cause in run.err) == (2, True)
    assert not (tmp_path / "sprung").exists()
    assert "is not a classifier" in cli("teach", "case", "-o", "a.h5").err


@pytest.mark.slow
def test_a_cohorts_areas_are_columns_that_follow_its_cases(teach, cli, tmp_path):
    teach()

    def run(cases, *options):
        rows = [f"p{n},s{n},{'yes' if n > 5 else 'no'}" for n in range(1, cases + 1)]
        (tmp_path / "table.csv").write_text("\n".join(["case_id,slide,large", *rows]))
        return cli("cohort", "table.csv", "--slides=all", "-oc", "--model", SMALL, *options)

    for number in range(1, 11):
        write_planted(tmp_path / f"all/s{number}.h5", planted(number, number)[0])
    run(9)
    write_examples(tmp_path / "own", [feature("A", centre(0, 0)), feature("B", centre(9, 9))])
    cli("teach", "c/cases/p2", "--examples", "own", "-o", "own.classifier")
    assert run(9, "--classifier", "t.classifier").status == 0
    write_planted(tmp_path / "all/s1.h5", planted(0, 1)[0])
    write_planted(tmp_path / "all/s3.h5", planted(3, 3)[0], mpp=0.46)  # The embedding stays.
    assert run(10).status == 0  # It keeps its classifier.
    assert load_case(tmp_path / "c/cases/p2").classifier.classes == ("A", "B")
    columns = [0, *range(2, 11)]
    areas = [float(row["Tumor mm2"]) for row in rows_of(tmp_path / "c/tissue.csv")]
    expected = [10 * count * PATCH_MM2 * (0.92**2 if count == 3 else 1) for count in columns]
    assert areas == pytest.approx(expected, abs=1e-6)
    shares = colouring(load_cohort(tmp_path / "c"), False, "Tumor share").values
    assert shares == pytest.approx([count / 12 for count in columns], abs=1e-5)
    assert load_case(tmp_path / "c/cases/p3").classifier.classes == ("Tumor", "Stroma")
    assert cli("evaluate", "c", "--label", "Tumor high or low").status == 0
    quickly = "--epochs=2", "--resamples=100", "--json"
    scores = json.loads(cli("evaluate", "c", "--label=large", "--baselines", *quickly).out)
    assert scores["baselines"]["tissue"]["auc"]["mean"] == 1
    (tmp_path / "c/tissue.csv").write_text("case_id,mine\np1,1\n")
    assert load_cohort(tmp_path / "c").columns == ["large"]
    assert "Move it away" in run(10).err
