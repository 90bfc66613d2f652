"""Run a whole study on the sample cohort: python examples/cohort_study.py FOLDER

The patients are synthetic, and the demo model knows no real tissue. For a study of your own, give
your table and slides, and leave the model out.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import napari_moozy as moozy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="A new folder for everything.")
parser.add_argument("--quick", action="store_true", help="Fewer epochs and resamples.")
arguments = parser.parse_args()
folder = arguments.folder
effort = {"epochs": 3, "resamples": 100} if arguments.quick else {}

# This draws 30 patients' slides, and writes their table.
demo = ["demo", "--cohort", "--headless", "-o", folder / "sample"]
subprocess.run([sys.executable, "-m", "napari_moozy", *demo], check=True)
table, slides = folder / "sample/synthetic-patients.csv", folder / "sample/slides"

# Analyse the cases. Those that are done are not done again.
cohort = moozy.analyze_cohort(table, slides, folder / "sample/cohort", model="demo")
print(cohort.to_pandas().head())
cohort.to_anndata().write_h5ad(folder / "cohort.h5ad")

# Is a lesion found, and is the model better than plain means of the same patch features?
means = moozy.analyze_cohort(table, slides, folder / "means", "patch-mean", patch_encoder="demo")
lesion = moozy.evaluate(cohort, label="lesion", compare=means, baseline="abmil", **effort)
print(lesion)
print(lesion.predictions.head())
(folder / "lesion.json").write_text(json.dumps(lesion.summary, indent=2))
lesion.write_predictions(folder / "lesion.csv")
lesion.write_report(folder / "lesion.pdf")
lesion.write_figures(folder / "lesion")
lesion.save_probe(folder / "lesion.probe")

# Does the embedding say more of survival than the clinical data do?
survival = moozy.evaluate(
    cohort, time="survival_days", event="survival_event", covariates=["spread"], **effort
)
print(survival.summary["baseline_differences"]["covariates_and_embedding"])
survival.write_figures(folder / "survival")
