"""Lay a report out as one HTML file, which runs no script and fetches nothing."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_moozy.export.context import ExportContext
from napari_moozy.export.report.contents import report_of
from napari_moozy.export.report.parts import Report
from napari_moozy.records import Progress


def case_html(context: ExportContext, progress: Progress) -> bytes:
    """Give a case's report as HTML."""
    return html_bytes(report_of(context, progress))


def html_bytes(report: Report) -> bytes:
    """Give any report as HTML, with its text escaped and its pictures inside."""
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return templates.get_template("report.html").render(report=report).encode(errors="replace")
