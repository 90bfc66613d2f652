"""Tasks for each cohort of a table, and those from values, mutations and rules."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

EXAMPLE = Path(__file__).parents[3] / "examples/report_rules.toml"
MAF_HEADER = "#version 2.4\nhugo_symbol\tNote\tVariant Classification\tTumor_Sample_Barcode\n"


@pytest.fixture
def make(trainer, tmp_path):
    """Give each task's labels by its first column, or else the refusal."""

    def run(columns, *options):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
        done = trainer(
            "tasks", tmp_path / "t.csv", "-o", tmp_path / "tasks", "--min-class-count=1", *options
        )
        if done.status:
            return done.err
        files = sorted(tmp_path.glob("tasks/*/task.csv"))
        tables = {it.parent.name: pd.read_csv(it, index_col=0, dtype=str) for it in files}
        return {name: table.label.dropna().to_dict() for name, table in tables.items()}

    return run


@pytest.mark.parametrize(
    ("cells", "flag", "kind"),
    [
        ([60 + at % 12 for at in range(240)], "--label", "regression"),
        ([60 + at % 12 for at in range(240)], None, "regression"),
        ([60 + at % 12 for at in range(240)], "--class-label", "classification"),
        ([at % 12 for at in range(240)], "--label", "classification"),
        ([6 + at % 4 for at in range(240)], "--label", "classification"),
        ([6 + at % 4 for at in range(240)], "--value", "regression"),
    ],
)
def test_measurements_become_values_and_numbered_classes_do_not(make, tmp_path, cells, flag, kind):
    tasks = make({"case_id": range(240), "age": cells}, *([flag, "age"] if flag else []))
    assert [*map(float, tasks["age"].values())] == cells
    assert f"task_type: {kind}" in (tmp_path / "tasks/age/config.yaml").read_text()


def test_text_among_values_is_refused(make):
    assert "row 14: age is >89" in make(
        {"case_id": range(13), "age": [*range(60, 72), ">89"]}, "--label=age"
    )


def test_each_cohort_gets_its_own_tasks(make):
    table = {"case_id": [*"abcdef"], "project": ["LUAD", "luad", "KIRC", "KIRC", "UVM", ""]}
    tasks = make(table | {"grade": [1, 2, 3, 4, 1, 1]}, "--by=project")
    assert tasks == {"KIRC_grade": {"c": "3", "d": "4"}, "LUAD_grade": {"a": "1", "b": "2"}}


@pytest.mark.parametrize("name", ["m.maf", "m.maf.gz"])
def test_only_sequenced_patients_get_a_mutation_label(make, tmp_path, name):
    variants = [
        ("TP53", "Missense_Mutation", "P1-01A"),
        ("TP53", "Silent", "P10-01A"),
        ("KRAS", "Frame_Shift_Del", "p10-01B"),
        ("TTN", "Nonsense_Mutation", "P2"),
        ("TP53", "Splice_Site", "P99-01A"),
    ]
    text = MAF_HEADER + "".join(
        f"{gene}\ta # b\t{effect}\t{who}\n" for gene, effect, who in variants
    )
    (tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(text.encode()))
    table = {"case_id": ["P1", "P10", "P2", "P3"]}
    assert "no variant in TP35" in make(table, "--maf", tmp_path / name, "--gene=TP35")
    assert "begins with a case_id" in make({"case_id": ["Q1", "Q2"]}, "--maf", tmp_path / name)
    assert make(table, "--maf", tmp_path / name) == {
        "KRAS_mutation": {"P1": "wildtype", "P10": "mutant", "P2": "wildtype"},
        "TP53_mutation": {"P1": "mutant", "P10": "wildtype", "P2": "wildtype"},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,sample\nTP53,P1\n", "is not a MAF"),
        (f"{MAF_HEADER}TP53\t\tstop_gained\tP1\n", "stop_gained (1)"),
    ],
)
def test_another_kind_of_file_is_no_maf(make, tmp_path, text, message):
    (tmp_path / "m.maf").write_text(text)
    assert message in make({"case_id": ["P1", "P2"]}, "--maf", tmp_path / "m.maf")


def test_the_example_labels_only_what_a_report_says_plainly(make):
    reports = {
        "Breast, core-needle biopsy; Invasive carcinoma of no special type, with DCIS": "malignant",
        "Nipple, punch biopsy; Ductal carcinoma in situ": "premalignant",
        "Urinary bladder, resection; Non-invasive papillary carcinoma": "premalignant",
        "Rectum, colonoscopic biopsy; Tubular adenoma, low grade": "premalignant",
        "Breast, core biopsy; Fibroadenoma": "benign",
        "Prostate, biopsy; No evidence of carcinoma.": "benign",
        "Prostate, biopsy; Acinar adenocarcinoma, Gleason score 7 (3+4)": "malignant",
        "Stomach, endoscopic biopsy; Chronic gastritis, negative for dysplasia": None,
        "Lung, biopsy; Suspicious for carcinoma": None,
        "Gallbladder, cholecystectomy: carcinoma": None,
    }
    names = [f"s{number}" for number in range(len(reports))]
    tasks = make({"case_id": names, "slide": names, "report": [*reports]}, "--rules", EXAMPLE)
    assert [tasks["malignancy"].get(name) for name in names] == [*reports.values()]
    organs = [tasks["organ"].get(name) for name in ("s1", "s2", "s3", "s9")]
    assert organs == ["breast", "bladder", "colorectal", None]
    assert [tasks["needs_treatment"][name] for name in ("s0", "s1", "s4")] == ["yes", "yes", "no"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("patterns = [['a', '(']]", "risk.patterns.0.1"),
        ("merge = {a = [1], b = ['1']}", "names a class twice"),
        ("merges = {a = [1]}", "risk.merges"),
        ("merge = {a = [1]", "not valid TOML"),
    ],
)
def test_a_bad_rule_is_named(make, tmp_path, rule, message):
    (tmp_path / "r.toml").write_text(f"[risk]\ncolumn = 'grade'\n{rule}\n")
    assert message in make({"case_id": [*"ab"], "grade": [1, 2]}, "--rules", tmp_path / "r.toml")


def test_a_code_for_unknown_among_values_is_pointed_out(trainer, tmp_path):
    pd.DataFrame({"case_id": range(21), "age": [*range(50, 70), 999]}).to_csv(tmp_path / "t.csv")
    said = trainer("tasks", tmp_path / "t.csv", "-o", tmp_path / "tasks", "--label=age").out
    assert "row 22: age is 999, far from the rest" in said


def test_a_mistake_in_a_named_column_is_refused_in_any_cohort(make):
    table = {"case_id": range(4), "project": [*"aabb"], "size": [1, 2, 3, "big"]}
    assert "size is big" in make(table, "--by=project", "--value=size")
