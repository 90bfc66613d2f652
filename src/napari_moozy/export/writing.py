"""Write a case's exports, each whole or not at all, and never over a file of the user's."""

import re
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name

from napari_moozy.errors import MoozyError
from napari_moozy.export.context import ExportContext
from napari_moozy.export.formats import ExportFormat
from napari_moozy.records import Progress
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.writable import require_writable


def export(
    context: ExportContext, kind: ExportFormat, path: Path, progress: Progress
) -> list[Path]:
    """Write one export to a file or into a folder, and give the files that were written."""
    check_export(context, kind, path)
    if not kind.per_slide:
        writer = resolve_name(kind.writers[ending_of(path)])
        return [write_export(path, writer(context, progress))]
    written = []
    for index, file, writer in _slide_files(context, kind, path):
        progress(f"Writing {file.name}", 0, 0)
        written.append(write_export(file, resolve_name(writer)(context, index, progress)))
    return written


def check_export(context: ExportContext, kind: ExportFormat, path: Path) -> None:
    """Refuse at once what would fail, or would replace a file that is no earlier export."""
    if kind.needs_heatmap and context.kind is None:
        raise MoozyError(f"{kind.title} need a heatmap. {context.result.why_no_maps}")
    if not kind.per_slide:
        check_file(kind, path)
        return
    for slide, name in zip(context.result.slides, context.names, strict=True):
        if not slide.features.grid.has_coordinates:
            raise MoozyError(f"{name} has no coordinates, so it has no outlines. Export a table.")
    if path.is_file():
        raise MoozyError(f"{path} is a file. Give a folder: each slide gets a file in it.")
    require_writable(path)
    for index, file, _ in _slide_files(context, kind, path):
        with writing_to(file):
            if file.exists() and context.stamp(index).encode() not in file.read_bytes():
                raise MoozyError(
                    f"{file} already exists, and is not an export of this slide. Move it, or "
                    "choose another folder."
                )


def check_file(kind: ExportFormat, path: Path) -> None:
    """Refuse a path that cannot take a format's one file."""
    if ending_of(path) not in kind.writers or path.is_dir():
        endings = " or ".join(kind.writers)
        raise MoozyError(f"{path} cannot hold that export. Give a file that ends in {endings}.")
    require_own_file(path, kind.marker)


def require_own_file(path: Path, marker: bytes | None) -> None:
    """Refuse a path that cannot be written, or whose file does not begin as ``marker`` says."""
    require_writable(path.parent)
    with writing_to(path):
        held = path.read_bytes() if path.exists() else b""
    if held and not (marker and re.match(marker, held)):
        raise MoozyError(f"{path} exists, and is not an earlier export. Choose another name.")


def ending_of(path: Path) -> str:
    """Give a file's ending as the table of formats spells it."""
    return ".html" if path.suffix.lower() == ".htm" else path.suffix.lower()


def write_export(path: Path, contents: bytes) -> Path:
    """Write a file that has been checked."""
    with writing_to(path):
        write_atomically(path, contents)
    return path


def _slide_files(
    context: ExportContext, kind: ExportFormat, folder: Path
) -> Iterator[tuple[int, Path, str]]:
    for index, name in enumerate(context.names):
        for ending, writer in kind.writers.items():
            yield index, folder / f"{name}{ending}", writer
