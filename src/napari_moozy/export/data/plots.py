"""Draw plots from tables of their data: on a sheet together, or each as a vector file."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.text import Text

from napari_moozy.export.data.tables import check_table_file, table_bytes
from napari_moozy.export.lettering import fit_fonts
from napari_moozy.export.writing import require_own_file, write_export

_MAKER = "napari-moozy"
_MARKERS = {
    ".pdf": rb"(?s)%PDF-(?!.*\nstartxref\s.*\sstartxref\s).*/Creator \(napari-moozy\)",
    # An editor that saves the file again writes another beginning.
    ".svg": rb"(?s)<\?xml[^>]*>\s*<!DOCTYPE svg[^>]*>\s*<svg xmlns:xlink=.*>napari-moozy</dc:",
}
_EDITABLE_TEXT: dict[Any, Any] = {"pdf.fonttype": 42, "svg.fonttype": "none"}
_LETTERS_AN_INCH = 14


class Plot(NamedTuple):
    """A plot has a name for its files, its data, and a function that draws that."""

    name: str
    data: pd.DataFrame
    draw: Callable[[FigureBase, pd.DataFrame], None]


def sheet_of(plots: Sequence[Plot], columns: int, caution: str, side: float = 4.2) -> Figure:
    """Draw plots on a grid of squares, ``side`` inches each, under any words of caution."""
    rows = math.ceil(len(plots) / columns)
    lines = textwrap.wrap(caution, round(_LETTERS_AN_INCH * side * columns))
    figure = Figure((side * columns, side * rows + 0.16 * len(lines)), layout="constrained")
    for plot, part in zip(plots, figure.subfigures(rows, columns, False).flat, strict=False):
        plot.draw(part, plot.data)
    for axes in figure.axes:
        axes.title.set_fontsize("medium")
    if lines:
        figure.suptitle("\n".join(lines), color="#b00020", fontsize="small")
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # Users' names may hold dollar signs.
    return figure


def add_key(axes: Axes, marks: Sequence[Artist], names: Sequence[str], place: Any) -> None:
    """Add a legend that shows every name, even one that starts with an underscore."""
    key = axes.legend(marks, ["."] * len(names), loc=place, fontsize="small", frameon=False)
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(name)


def check_plot_files(stem: Path) -> None:
    """Refuse to replace a file that is not an earlier plot, or its data."""
    for ending, marker in _MARKERS.items():
        require_own_file(stem.with_name(stem.name + ending), marker)
    check_table_file(stem.with_name(f"{stem.name}.csv"))


def write_plot(plot: Plot, stem: Path, caution: str, warnings_of_data: Sequence[str]) -> None:
    """Write a plot as ``stem`` with .pdf and .svg, and its data with .csv."""
    check_plot_files(stem)
    figure = sheet_of([plot], 1, caution)
    if faults := fit_fonts(figure):
        figure.supxlabel("\n".join(faults), fontsize="x-small")
    for ending in _MARKERS:
        buffer = io.BytesIO()
        with matplotlib.rc_context(_EDITABLE_TEXT), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The figure itself says so.
            figure.savefig(buffer, format=ending[1:], metadata={"Creator": _MAKER})
        write_export(stem.with_name(stem.name + ending), buffer.getvalue())
    write_export(stem.with_name(f"{stem.name}.csv"), table_bytes(plot.data, warnings_of_data))
