"""The table of export formats, from which the command makes its flags and the panel its buttons.

To add a format, write the function that gives its bytes, and add a row here. Rows name those
functions as text, so that ``--help`` imports no drawing library.
"""

from collections.abc import Mapping
from dataclasses import dataclass

# These fit every release's files, but not one that only mentions us, or that was saved again by
# another program, as when a reader adds comments to a PDF or a column to the table.
_OUR_HTML = (
    rb'\s*<!DOCTYPE html>\s*<html lang="en">\s*<head>\s*(<meta [^>]*>\s*)*'
    rb'<meta name="generator" content="napari-moozy">'
)
_OUR_PDF = (
    rb"(?s:%PDF-1\.\d\n%.{4} ReportLab Generated PDF(?!.*\nstartxref\s.*\sstartxref\s)"
    rb".*\n/Author \(\) /CreationDate \([^)]*\) /Creator \(napari-moozy\) )"
)
_OUR_TABLE = rb"(\xef\xbb\xbf)?slide,x,y,side,mpp,.*hotspot,verdict,note,notice\r?\n"


@dataclass(frozen=True)
class ExportFormat:
    """A format is either one file for the case, or a folder with files for each slide.

    A writer takes an ``ExportContext``, the slide's index if the format is ``per_slide``, and a
    progress callback. A file for one slide must hold ``context.stamp(index)``. A file for the
    case is replaced only if it begins as the regular expression ``marker`` says.
    """

    title: str
    about: str
    writers: Mapping[str, str]  # "module:function" by the file's ending
    per_slide: bool = False  # Then every writer runs; or else the file's ending chooses one.
    marker: bytes | None = None
    needs_heatmap: bool = False
    shows_tissue: bool = False
    shows_projection: bool = False


EXPORT_FORMATS = {
    "report": ExportFormat(
        "Report",
        "Conclusions, overviews, drawings, hotspots with their verdicts, the UMAP and provenance.",
        {
            ".html": "napari_moozy.export.report.html:case_html",
            ".pdf": "napari_moozy.export.report.pdf:case_pdf",
        },
        marker=_OUR_HTML + b"|" + _OUR_PDF,
        shows_tissue=True,
        shows_projection=True,
    ),
    "geojson": ExportFormat(
        "Annotations for QuPath",
        "A GeoJSON file for each slide: tissue, its classes, hotspots, drawings and regions.",
        {".geojson": "napari_moozy.export.geojson:geojson_bytes"},
        per_slide=True,
    ),
    "overlay": ExportFormat(
        "Overlays",
        "A PNG and a pyramidal OME-TIFF of each slide under its heatmap.",
        {
            ".overlay.png": "napari_moozy.export.pictures:overlay_png_bytes",
            ".overlay.ome.tif": "napari_moozy.export.overlay_tiff:overlay_tiff_bytes",
        },
        per_slide=True,
        needs_heatmap=True,
        shows_tissue=True,
    ),
    "csv": ExportFormat(
        "Table of patches",
        "A CSV file with each patch's position and values; of a cohort, each case's.",
        {".csv": "napari_moozy.export.csv:patch_table_bytes"},
        marker=_OUR_TABLE,
    ),
}
