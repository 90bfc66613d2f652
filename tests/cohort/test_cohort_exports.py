"""A cohort as a table, as AnnData and as a figure, and the example of a whole study."""

import json
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from support import SMALL

import napari_moozy as moozy


def test_a_cohort_is_a_table_in_the_order_of_its_embeddings(study, tmp_path):
    rows = [
        "case_id,slide,age,site,block,a/b",
        '007,007.a,"61,5",05,A,x',
        '007,007.b,"61,5",05,B,X',
    ]
    (tmp_path / "t.csv").write_text("\n".join([*rows, "002,002.a,NA,12,A,"]))
    cohort = moozy.analyze_cohort(
        str(tmp_path / "t.csv"), study / "features", tmp_path / "c", SMALL, heatmaps=False
    )
    table = cohort.to_pandas()
    assert (table.index.name, [*table.index]) == ("case_id", ["007", "002"])
    assert [*table.loc["007"]][:5] == [61.5, "05", "A; B", "X", 2]
    assert table.loc["002", ["age", "a/b"]].isna().all()
    for name, embedding in zip(table.index, cohort.embeddings, strict=True):
        np.testing.assert_array_equal(
            moozy.load_case(tmp_path / "c/cases" / name).embedding, embedding
        )
    cohort.to_anndata().write_h5ad(tmp_path / "c.h5ad")
    assert anndata.read_h5ad(tmp_path / "c.h5ad").obs["a|b"]["007"] == "X"


@pytest.mark.slow
def test_export_writes_the_table_the_anndata_and_the_map(cli, cohort_folder, tmp_path):
    cohort = moozy.load_cohort(str(cohort_folder))
    moozy.evaluate(cohort, "lesion", resamples=100).save_probe(tmp_path / "lesion.probe")
    files = "--csv", tmp_path / "c.csv", "--h5ad", tmp_path / "c.h5ad", "--figures", tmp_path
    for label in ("days", "lesion"):  # The second time replaces the files.
        done = cli(
            "export", cohort_folder, *files, "--probe", tmp_path / "lesion.probe", "--label", label
        )
        assert done.status == 0, done.err
    table, data = (
        pd.read_csv(tmp_path / "c.csv", dtype={"case_id": str}),
        anndata.read_h5ad(files[3]),
    )
    assert [*table.case_id] == [*data.obs_names] == cohort.case_ids
    np.testing.assert_array_equal(table.filter(like="embedding_").astype("f4"), cohort.embeddings)
    np.testing.assert_array_equal(data.X, cohort.embeddings)
    assert [*table["lesion probe predicted"]] == [*data.obs.lesion] == ["no", "yes"] * 20
    assert "NOT HELD OUT" in table.notice[0]
    assert [*pd.read_csv(tmp_path / "map.csv").label] == [*table.lesion]
    assert "<image" not in (tmp_path / "map.svg").read_text()
    data.obsm["X_mine"] = data.X
    data.write_h5ad(files[3])
    assert "exists, and is not" in cli("export", cohort_folder, *files[2:4]).err
    assert "is a cohort" in cli("export", cohort_folder, "--report", tmp_path / "r.pdf").err


@pytest.mark.slow
def test_the_example_runs_a_whole_study(tmp_path):
    script = Path(__file__).parents[2] / "examples/cohort_study.py"
    subprocess.run([sys.executable, script, tmp_path, "--quick"], check=True)
    summary = json.loads((tmp_path / "lesion.json").read_text())
    assert (summary["tested"], summary["metrics"]["auc"]["mean"] > 0.8) == (30, True)
    assert (tmp_path / "survival/kaplan-meier.pdf").exists()
    assert anndata.read_h5ad(tmp_path / "cohort.h5ad").n_obs == 30
