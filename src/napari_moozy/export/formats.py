"""The table of export formats, from which the command makes its flags and the panel its buttons.

To add a format, write the function that gives its bytes, and add a row here. Rows name those
functions as text, so that ``--help`` imports no drawing library.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class ExportFormat:
    """A format is either one file for the case, or a folder with files for each slide.

    A writer takes an ``ExportContext``, the slide's index if the format is ``per_slide``, and a
    progress callback. A file for one slide must hold ``context.stamp(index)``.
    """

    title: str
    about: str
    writers: Mapping[str, str]  # "module:function" by the file's ending
    per_slide: bool = False  # Then every writer runs; or else the file's ending chooses one.
    marker: bytes = b"napari-moozy"  # A file for the case that lacks this is never replaced.
    needs_heatmap: bool = False
    shows_tissue: bool = False
    shows_projection: bool = False


EXPORT_FORMATS = {
    "report": ExportFormat(
        "Report",
        "Overviews, hotspots with their verdicts and notes, the UMAP, warnings and provenance.",
        {
            ".html": "napari_moozy.export.report.html:case_html",
            ".pdf": "napari_moozy.export.report.pdf:case_pdf",
        },
        shows_tissue=True,
        shows_projection=True,
    ),
    "geojson": ExportFormat(
        "Annotations for QuPath",
        "A GeoJSON file for each slide: analysed tissue, hotspots and regions.",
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
        "A CSV file with each patch's position and values.",
        {".csv": "napari_moozy.export.csv:patch_table_bytes"},
        marker=b"slide,x,y,side,mpp",
    ),
}
