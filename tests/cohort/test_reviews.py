import csv
import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA

from napari_moozy.cohort.reviews import review_table
from napari_moozy.cohort.reviews.agreement import agreement_of
from napari_moozy.records import Square
from napari_moozy.store.manifest import read_manifest
from napari_moozy.store.reviews.file import save_review
from napari_moozy.store.reviews.review import Conclusion, Mark, Review, Score

SQUARE, NO_REVIEWS = Square(0, 0, 448), shutil.ignore_patterns("review.json")
# The worked example of Krippendorff's "Computing Krippendorff's Alpha-Reliability": four observers.
OBSERVERS = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]


def test_alpha_is_that_of_the_published_example():
    units = [[int(it) for it in unit if it != "."] for unit in zip(*OBSERVERS, strict=True)]
    nominal, ordinal = (agreement_of(units, is_ordinal) for is_ordinal in (False, True))
    assert (nominal.n, round(nominal.alpha, 3), round(ordinal.alpha, 3)) == (11, 0.743, 0.815)
    assert nominal.same == 43 / 55


@given(st.lists(st.lists(st.integers(1, 5), max_size=4), max_size=8), st.booleans())
def test_agreement_ignores_order_and_the_direction_of_the_scale(units, is_ordinal):
    mirrored = [[6 - rating for rating in reversed(unit)] for unit in reversed(units)]
    first, second = agreement_of(units, is_ordinal), agreement_of(mirrored, is_ordinal)
    assert (first.n, first.same, first.alpha) == pytest.approx(
        (second.n, second.same, second.alpha)
    )
    assert first.alpha is None or (first.alpha == 1) == (first.same == 1)


@pytest.mark.parametrize(
    ("units", "words"),
    [
        ([[1], [2]], "no case has two readers"),
        ([[1, 2]], "0% the same on 1 case; no alpha, since one case is too few"),
        ([[2, 2], [2, 2]], "100% the same on 2 cases; no alpha, since every answer is the same"),
    ],
)
def test_what_cannot_be_measured_is_said_in_words(units, words):
    assert words in agreement_of(units, True).worded("case")


@pytest.fixture
def cohort(tmp_path):
    return shutil.copytree(DATA / "format-1/cohort", tmp_path / "cohort", ignore=NO_REVIEWS)


def cases_of(cohort):
    return sorted(cohort.glob("cases/*"))


def record(folder, reader, shift, gap=1, verdict="agree", question="Relevant?", **of_score):
    manifest = read_manifest(folder)
    model = manifest.provenance.model
    score = replace(Score(reader, model.name, model.sha256, "relevance", shift, gap), **of_score)
    mark = Mark(manifest.slides[0].fingerprint, SQUARE, verdict, "", reader, question)
    said = Conclusion(reader, "=SUM(1)\nBenign", "2026-03-04T10:00:00+01:00", True, "?", ("model",))
    save_review(folder, Review(), Review((mark,), conclusions=(said,), scores=(score,)))


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_row_for_each_reader_and_case_with_means_and_agreement(cohort, cli, tmp_path):
    first, second, third, *_ = cases_of(cohort)
    for folder, ann, bo in ((first, 1, 1), (second, 4, 5)):
        record(folder, "Ann", ann)
        record(folder, "Bö", bo, verdict="disagree" if bo == 5 else "agree")
    record(third, "Ann", 2, None)
    run = cli("reviews", cohort, cohort, "-o", tmp_path / "r.csv")
    rows = rows_in(tmp_path / "r.csv")
    assert (run.status, len(rows)) == (0, 5)
    expected = {"case_id": second.name, "reader": "Bö", "map": "relevance", "shift": "5"}
    expected |= {"agree": "0", "disagree": "1", "conclusion": "'=SUM(1)\nBenign"}
    expected |= {"first_conclusion": "?", "finished": "yes", "blinded_to": "model"}
    assert expected.items() <= rows[3].items()
    assert "Mean shift 2.60, from 5 scores of 3 cases. Agreement: 50% the same on 2" in run.out
    assert "Mean gap 1.00, from 4 scores of 2 cases" in run.out
    (model,) = json.loads(cli("reviews", cohort, "-o", tmp_path / "r.csv", "--json").out)["models"]
    assert model["verdicts"] == {"n": 2, "same": 0.5, "alpha": 0}


def test_scores_stay_with_their_own_model_and_map(cohort):
    first, second, *_ = cases_of(cohort)
    record(first, "Ann", 5, model_sha256="0" * 64)  # An earlier file of the same name.
    record(first, "Ann", 1)
    record(first, "Ann", 3, map="attention")
    record(second, "Ann", 4, model_sha256="0" * 64)
    table = review_table([cohort])
    means = {
        (model.model.endswith("[00000000]"), scored.map): scored.shift.mean
        for model in table.models
        for scored in model.maps
    }
    assert means == {(False, "relevance"): 1, (False, "attention"): 3, (True, "relevance"): 4.5}
    assert [row["agree"] for row in table.as_json()["rows"]] == [1, None, None, 1]


def test_readers_of_two_copies_are_compared_but_only_on_the_same_question(cohort, tmp_path):
    copy = shutil.copytree(cohort, tmp_path / "copy")
    record(cases_of(cohort)[0], "Ann", 2)
    record(cases_of(copy)[0], "Bo", 2, question="Irrelevant?")
    (model,) = review_table([cohort, copy]).models
    assert (model.maps[0].shift.agreement.n, model.verdicts.n) == (1, 0)


def test_damaged_waiting_and_released_cases(cohort, cli, tmp_path):
    damaged, whole, *_ = cases_of(cohort)
    record(whole, "Ann", 2)
    (damaged / "review.json").write_text("{")
    (released,) = DATA.glob("format-1/cohort/cases/*/review.json")
    shutil.copytree(released.parent, cohort / "cases/released")
    (waiting := cohort / "cases/waiting").mkdir()
    save_review(waiting, None, Review(conclusions=(Conclusion("Bo", "Benign"),)))
    run = cli("reviews", cohort, "-o", tmp_path / "r.csv")
    assert run.status == 1
    assert f"{damaged.name}: {damaged / 'review.json'} is damaged" in run.err
    rows = {row["reader"]: row for row in rows_in(tmp_path / "r.csv")}
    assert set(rows) == {"Ann", "Bo", "Unnamed reader"}
    assert (rows["Bo"]["case_id"], rows["Bo"]["model"]) == ("waiting", "")
    assert rows["Unnamed reader"]["finished"] == "no"


def test_a_file_of_the_users_and_a_folder_with_no_cases_are_refused(cohort, cli, tmp_path):
    before = (cohort / "labels.csv").read_bytes()
    run = cli("reviews", cohort, "-o", cohort / "labels.csv")
    assert (run.status, (cohort / "labels.csv").read_bytes()) == (2, before)
    assert "has no cases" in cli("reviews", tmp_path).err
    assert "No reviews yet" in cli("reviews", cohort).out
