"""The MIL baselines find a few telling patches, and other models' embeddings can be tested."""

import h5py
import numpy as np
import pytest
from cohorts import write_slide_features

import napari_moozy as moozy
from napari_moozy.cohort.evaluation.settings import MIL_NAMES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root = tmp_path_factory.mktemp("mil")
    rows = ["case_id,slide,kind,size,days,event,split"]
    for number in range(60):
        kind = number % 3
        write_slide_features(root / f"features/s{number}.h5", kind - 1, number, 9 + number % 7)
        side = "test" if number < 24 else "train"
        numbers = f"{100 + 5 * kind},{900 - 300 * kind + number}"
        rows.append(f"p{number},s{number},{'abc'[kind]},{numbers},1,{side}")
    (root / "table.csv").write_text("\n".join(rows))
    return moozy.analyze_cohort(
        root / "table.csv", root / "features", root / "cohort", "patch-mean"
    )


@pytest.mark.parametrize(
    ("asked", "metric"),
    [
        ({"label": "kind"}, "auc"),
        ({"value": "size"}, "r2"),
        ({"time": "days", "event": "event"}, "c_index"),
    ],
)
def test_each_architecture_learns(cohort, asked, metric):
    steps = []
    study = moozy.evaluate(
        cohort,
        **asked,
        baseline=MIL_NAMES,
        epochs=3,
        resamples=100,
        progress=lambda *it: steps.append(it),
    )
    scores = {name: it[metric]["mean"] for name, it in study.summary["baselines"].items()}
    assert scores.pop("mil_average") == pytest.approx(np.mean([*scores.values()]))
    assert list(scores) == list(MIL_NAMES)
    assert min(scores.values()) > 0.72
    assert ("Training TransMIL, in epochs", 0, 3) in steps


def test_workers_give_the_same_predictions(cohort):
    options = {"baseline": ["mean", "clam"], "epochs": 2, "resamples": 100, "per_slide": True}
    here, there = (moozy.evaluate(cohort, "kind", workers=it, **options) for it in (None, 1))
    assert here.predictions.equals(there.predictions)


def test_another_models_slide_embeddings_are_compared_through_patch_mean(cohort, tmp_path):
    (tmp_path / "titan").mkdir()
    vectors = np.random.default_rng(0).normal(size=(60, 20)).astype(np.float32)
    for number, vector in enumerate(vectors):
        with h5py.File(tmp_path / f"titan/s{number}.h5", "w") as file:
            file["features"] = vector
    table = cohort.folder.parent / "table.csv"
    other = moozy.analyze_cohort(table, tmp_path / "titan", tmp_path / "other", "patch-mean")
    np.testing.assert_array_equal(other.embeddings, vectors)
    summary = moozy.evaluate(cohort, "kind", compare=other, resamples=100).summary
    assert summary["compared"]["difference"]["auc"]["ci"][1] < 0
