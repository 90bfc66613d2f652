"""Hand a cohort on: as a table, as AnnData, and as a figure of its map."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from matplotlib.figure import FigureBase

from napari_moozy.cohort.evaluation.cautions import cohort_warnings
from napari_moozy.cohort.evaluation.saved_probes.applying import probe_for
from napari_moozy.cohort.evaluation.saved_probes.cohorts import predict_cohort
from napari_moozy.cohort.evaluation.tasks.samples import Samples
from napari_moozy.cohort.frames import CohortData
from napari_moozy.cohort.map import Colouring, colouring, lay_out
from napari_moozy.errors import MoozyError
from napari_moozy.export.data.plots import Plot, add_key, check_plot_files, write_plot
from napari_moozy.export.data.tables import NOTICE, write_table
from napari_moozy.export.writing import write_export
from napari_moozy.heatmaps.legend import group_colours, shortened
from napari_moozy.heatmaps.projection import project_cohort
from napari_moozy.store.files.hdf5 import reading_hdf5, require_replaceable

_OURS = "napari_moozy"  # in the file's unstructured annotation


def case_table(cohort: CohortData, probes: Sequence[Path]) -> tuple[pd.DataFrame, list[str]]:
    """Give a row for each case, with the predictions of any probes, and the warnings for it."""
    table, warnings = cohort.to_pandas(), cohort_warnings(cohort)
    if len({path.stem for path in probes}) < len(set(probes)):
        raise MoozyError("Two probes have one name, which their columns bear. Rename one.")
    for path in probes:
        probe = probe_for(path, cohort.manifest.method)
        if probe.of_slides:
            problem = f"{path} predicts single slides, and this table has a row for each case."
            raise MoozyError(problem, hint="Use 'napari-moozy predict'.")
        predicted, said = predict_cohort(cohort, probe)
        predicted = predicted.set_index("case_id").add_prefix(f"{path.stem} probe ")
        table = table.drop(columns=predicted.columns, errors="ignore").join(predicted)
        warnings += said
    return table, list(dict.fromkeys(warnings))


def write_csv(cohort: CohortData, table: pd.DataFrame, warnings: list[str], path: Path) -> None:
    """Write the table with a column for each dimension of the embedding."""
    vectors = pd.DataFrame(cohort.embeddings, table.index).add_prefix("embedding_")
    write_table(table.join(vectors, lsuffix=" (table)").reset_index(), path, warnings)


def check_h5ad_file(path: Path) -> None:
    """Refuse a path that is no .h5ad, or that holds anything but an unchanged earlier export."""

    def read_own(file: Path) -> None:
        with reading_hdf5(file, "") as opened:
            worked_on = any(len(opened.get(name, ())) for name in ("obsm", "obsp", "layers"))
            if worked_on or list(opened.get("uns", ())) != [_OURS]:
                raise MoozyError(f"{file} is another's.")
            written, held = opened[f"uns/{_OURS}"].get("obs_count"), len(opened.get("obs", ()))
            if written is None or written[()] != held:
                raise MoozyError(f"{file} has gained or lost columns.")

    if path.suffix.lower() != ".h5ad":
        raise MoozyError(f"{path} cannot hold AnnData. Give a file that ends in .h5ad.")
    require_replaceable(path, read_own, "cohort as it was exported")


def write_h5ad(cohort: CohortData, table: pd.DataFrame, warnings: list[str], path: Path) -> None:
    """Write the embeddings and the table as AnnData."""
    from anndata.io import write_elem

    check_h5ad_file(path)
    data, buffer = cohort.annotated(table), io.BytesIO()
    data.uns[_OURS]["notice"] = " ".join([NOTICE, *warnings])
    data.uns[_OURS]["obs_count"] = 1 + len(data.obs.columns)  # with the index
    with h5py.File(buffer, "w") as file:
        write_elem(file, "/", data)
    write_export(path, buffer.getvalue())


def write_map(
    cohort: CohortData, folder: Path, method: str, label: str | None, of_slides: bool = False
) -> None:
    """Write the cohort's map as map.pdf and map.svg, and its points as map.csv."""
    samples = Samples.of(cohort, of_slides)
    column = label and samples.column(label)
    check_plot_files(folder / "map")
    xy = lay_out(cohort, of_slides, method, partial(project_cohort, method=method)).xy
    colours = colouring(cohort, of_slides, column)
    data = pd.DataFrame({**samples.identifiers, "x": xy[:, 0], "y": xy[:, 1]})
    title = f"{method} of {len(xy):,} {samples.noun}s"
    if column:
        data["label"], title = colours.texts, f"{title}, by {shortened(column, 24)}"
    plot = Plot("map", data, partial(_draw_map, colours=colours, title=title))
    caution = "Cases are SAMPLED." * any(cohort.is_sampled)
    write_plot(plot, folder / "map", caution, cohort_warnings(cohort))


def _draw_map(figure: FigureBase, data: pd.DataFrame, colours: Colouring, title: str) -> None:
    axes = figure.add_subplot(title=title, xticks=[], yticks=[], box_aspect=1)
    dots = partial(axes.scatter, s=float(np.clip(6000 / len(data), 2, 30)), linewidths=0)
    if colours.names is None:
        points = dots(data.x, data.y, c=colours.values, plotnonfinite=True)
        points.set_cmap(points.get_cmap().with_extremes(bad="0.75"))
        figure.colorbar(points, ax=axes, shrink=0.7)
        return
    palette = group_colours(len(colours.names))
    dots(data.x, data.y, c=palette[colours.values])
    if "label" in data:
        marks = [axes.plot([], [], "o", color=colour)[0] for colour in palette]
        add_key(axes, marks, [shortened(name, 24) for name in colours.names], "best")
