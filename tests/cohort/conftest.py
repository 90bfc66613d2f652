import numpy as np
import pytest
from cohorts import patient_features
from support import SMALL, write_trident

from napari_moozy.cli.main import app

PATIENTS = 40


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Odd patients have a lesion, which shortens survival. Each has two near-identical slides."""
    root, random = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    lines = ["case_id,slide,lesion,shuffled,days,event,alive_censored,grade"]
    for number, shuffled in enumerate(random.permutation(PATIENTS) % 2):
        values = patient_features(number, number % 2)
        days, event = round(random.uniform(50, 300) + 900 * (1 - number % 2)), int(number % 5 > 0)
        for side in "ab":
            name = f"{number:03}.{side}"
            write_trident(
                root / f"features/{name}.h5", values + random.normal(0, 0.01, values.shape)
            )
            lesion, grade = ("no", "yes")[number % 2], "rare" if number < 2 else "xy"[number % 2]
            lines.append(
                f"{number:03},{name},{lesion},{shuffled},{days},{event},{1 - event},{grade}"
            )
    (root / "table.csv").write_text("\n".join(lines) + "\n")
    return root


@pytest.fixture(scope="session")
def cohort_folder(study):
    arguments = ("cohort", study / "table.csv", "--slides", study / "features", "--model", SMALL)
    app([*map(str, arguments), "-o", str(study / "cohort")], standalone_mode=False)
    return study / "cohort"


@pytest.fixture
def run_cohort(cli, study, tmp_path):
    def run(table, *options, output="cohort", slides=study / "features"):
        if isinstance(table, str):
            text, table = table, tmp_path / "table.csv"
            table.write_text(text, encoding="utf-8")
        return cli(
            "cohort", table, "--slides", slides, "-o", tmp_path / output, "--model", SMALL, *options
        )

    return run
