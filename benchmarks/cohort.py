"""Measure how a cohort's time and memory grow, and how fast a large one opens and is searched."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import compare, machine, verdict

from napari_moozy import records
from napari_moozy.options import AnalysisOptions
from napari_moozy.store import cohort as stored
from napari_moozy.store.case import CaseResult
from napari_moozy.store.features import write_features
from napari_moozy.tables.write import csv_bytes

SIZES, PATCHES = (200, 2000), 64
LARGE, WIDTH = 50_000, 768


def write_study(folder: Path, cases: int) -> None:
    """Write small slides for the demo model, so that the cohort's own costs are what shows."""
    from napari_moozy import load_model

    model = load_model("demo")
    random = np.random.default_rng(0)
    grid = records.PatchGrid(224 * np.argwhere(np.ones((8, PATCHES // 8))), 224)
    encoder = records.EncoderIdentity(model.patch_encoder.name)
    for case in range(cases):
        values = random.random((PATCHES, model.slide_model.feature_width), np.float32)
        write_features(
            folder / f"features/{case}.h5", records.PatchFeatures(grid, values, encoder), ""
        )
    for size in SIZES:
        rows = (f"p{case},{case},{case % 2}\n" for case in range(size))
        (folder / f"{size}.csv").write_text("patient,slide,label\n" + "".join(rows))


def running(folder: Path, size: int) -> Callable[[], Any]:
    """Give the work of the ``cohort`` command on the table of this size."""
    from napari_moozy.cli.cohort import cohort
    from napari_moozy.cohort import run  # noqa: F401 (imports are not timed)

    paths = folder / f"{size}.csv", folder / "features", folder / str(size)
    return partial(cohort, *paths, AnalysisOptions("demo"))


def write_large(folder: Path) -> CaseResult:
    """Write a large cohort's embeddings and labels, and give a case to search for."""
    vectors = np.random.default_rng(0).standard_normal((LARGE + 1, WIDTH), np.float32)
    settings = AnalysisOptions(device="cpu", precision="fp32")
    made = records.Provenance(
        records.ModelIdentity("moozy", ""), records.EncoderIdentity(""), settings, ""
    )
    about = stored.CohortManifest(stored.Method.of(made), settings, "table.csv")
    ids = [f"p{number}" for number in range(LARGE)]
    stored.write_cohort_manifest(folder, about)
    header = (stored.CASE_COLUMN, stored.SLIDE_COLUMN, stored.ROW_COLUMN, "grade", "age", "site")
    rows = ((name, name, n, n % 3, n % 90, f"site {n % 7}") for n, name in enumerate(ids, 2))
    (folder / stored.LABELS).write_bytes(csv_bytes([header, *rows]))
    summaries = (
        stored.CaseSummary(name, row, row[:384], [name], [f"{hash(name):064x}"], row[None], "")
        for name, row in zip(ids, vectors, strict=False)
    )
    stored.write_outcomes(folder, about, {case.case_id: case for case in summaries})
    return CaseResult("new", vectors[-1], np.ones(1, "f"), (), made)


def opening(folder: Path) -> Callable[[], Any]:
    """Give all the work that the panel does before it draws, with scikit-learn's import."""
    from napari_moozy.cohort.map import colouring, lay_out
    from napari_moozy.cohort.similar_cases import CaseIndex

    def work() -> None:
        cohort = CaseIndex(stored.load_cohort(folder)).cohort
        lay_out(cohort, False, "PCA", project=np.asarray)  # A PCA does not call it.
        colouring(cohort, False, "grade")

    return work


def main() -> None:
    """Print each measurement beside its target."""
    from napari_moozy.cohort.similar_cases import CaseIndex

    print(machine())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large = folder / "large"
        case = write_large(large)
        seconds = compare({"opening": partial(opening, large)}, 3)["opening"].seconds
        print(f"{LARGE:,} cases open, to a PCA, in {seconds:.1f} s; 5 s: {verdict(seconds < 5)}")
        index = CaseIndex(stored.load_cohort(large))
        times = []
        for _ in range(20):
            start = time.perf_counter()
            index.nearest(case, "grade")
            times.append(1000 * (time.perf_counter() - start))
        print(f"Similar cases: at most {max(times):.0f} ms; 100 ms: {verdict(max(times) < 100)}")

        write_study(folder, max(SIZES))
        contenders = {str(size): partial(running, folder, size) for size in SIZES}
        small, big = compare(contenders, 1).values()
        growth = SIZES[1] / SIZES[0]
        for what, a, b in (
            ("Seconds", small.seconds, big.seconds),
            ("GB", small.peak_gb, big.peak_gb),
        ):
            print(
                f"{what}: {a:.3g} to {b:.3g}, {b / a:.1f}x; {growth:g}x: {verdict(b / a <= growth)}"
            )


if __name__ == "__main__":
    main()
