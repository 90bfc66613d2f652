"""Write a case's exports, each whole or not at all, and never over a file of the user's."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.export.context import ExportContext
from napari_moozy.export.csv import patch_table_bytes
from napari_moozy.export.geojson import geojson_bytes
from napari_moozy.export.overlay_tiff import overlay_tiff_bytes
from napari_moozy.export.pictures import overlay_of, png_bytes
from napari_moozy.export.report.contents import Report, report_of
from napari_moozy.export.report.html import html_bytes
from napari_moozy.export.report.pdf import pdf_bytes
from napari_moozy.records import Progress
from napari_moozy.store.files.atomic import require_writable, write_atomically, writing_to

_REPORTS = {".html": html_bytes, ".htm": html_bytes, ".pdf": pdf_bytes}
_PER_SLIDE = {"geojson": (".geojson",), "overlay": (".overlay.png", ".overlay.ome.tif")}
_OURS = {"report": b"napari-moozy", "csv": b"slide,x,y,side,mpp"}
_NAMED = {"report": tuple(_REPORTS), "csv": (".csv",)}


def check_export(context: ExportContext, what: str, path: Path) -> None:
    """``what`` is report or csv, with a file; or geojson or overlay, with a folder."""
    if what in _NAMED:
        check_file(what, path)
        return
    if what == "overlay" and context.kind is None:
        raise MoozyError(
            "The case has no heatmaps. Analyse it again with them.", settings=["heatmaps"]
        )
    if path.is_file():
        raise MoozyError(f"{path} is a file. Give a folder: each slide gets a file in it.")
    require_writable(path)
    for index, file in _slide_files(context, what, path):
        with writing_to(file):
            if file.exists() and context.stamp(index).encode() not in file.read_bytes():
                raise MoozyError(
                    f"{file} already exists, and is not an export of this slide. Move it, or "
                    "choose another folder."
                )


def check_file(what: str, path: Path) -> None:
    if path.suffix.lower() not in _NAMED[what] or path.is_dir():
        endings = " or ".join(it for it in _NAMED[what] if it != ".htm")
        raise MoozyError(f"{path} cannot hold that export. Give a file that ends in {endings}.")
    require_writable(path.parent)
    with writing_to(path):
        if path.exists() and (held := path.read_bytes()) and _OURS[what] not in held:
            raise MoozyError(f"{path} exists, and is not an earlier export. Choose another name.")


def write_report(report: Report, path: Path) -> Path:
    check_file("report", path)
    return _write(path, _REPORTS[path.suffix.lower()](report))


def export(context: ExportContext, what: str, path: Path, progress: Progress) -> list[Path]:
    """The files that were written."""
    check_export(context, what, path)
    if what == "report":
        return [write_report(report_of(context, progress), path)]
    if what == "csv":
        return [_write(path, patch_table_bytes(context))]
    makers: Mapping[str, Callable[[int], bytes]] = {
        ".geojson": lambda index: geojson_bytes(context, index),
        ".png": lambda index: png_bytes(overlay_of(context, index), context.stamp(index)),
        ".tif": lambda index: overlay_tiff_bytes(context, index, progress),
    }
    files = list(_slide_files(context, what, path))
    for index, file in files:
        progress(f"Writing {file.name}", 0, 0)
        _write(file, makers[file.suffix](index))
    return [file for _, file in files]


def _slide_files(context: ExportContext, what: str, folder: Path) -> Iterator[tuple[int, Path]]:
    for index, name in enumerate(context.names):
        yield from ((index, folder / f"{name}{ending}") for ending in _PER_SLIDE[what])


def _write(path: Path, contents: bytes) -> Path:
    with writing_to(path):
        write_atomically(path, contents)
    return path
