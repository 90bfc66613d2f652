"""``napari-moozy export COHORT`` writes a cohort's table, its AnnData file and its map."""

from pathlib import Path

from napari_moozy.cli.terminal import showing_progress, warn
from napari_moozy.cohort import exports
from napari_moozy.cohort.frames import load_cohort
from napari_moozy.export.data.tables import check_table_file


def export_cohort(
    folder: Path,
    csv: Path | None,
    h5ad: Path | None,
    probes: list[Path],
    figures: Path | None,
    layout: str,
    label: str | None,
) -> None:
    """Write the files that are named, and print each one's path."""
    cohort = load_cohort(folder)
    if csv:
        check_table_file(csv)
    if h5ad:
        exports.check_h5ad_file(h5ad)
    table, warnings = exports.case_table(cohort, probes)
    for text in warnings:
        warn(text)
    if figures:
        with showing_progress() as progress:
            progress(f"Computing the {layout}", 0, 0)
            exports.write_map(cohort, figures, layout, label)
        print(*sorted(figures.glob("map.*")), sep="\n")
    for path, write in ((csv, exports.write_csv), (h5ad, exports.write_h5ad)):
        if path:
            write(cohort, table, warnings, path)
            print(path)
