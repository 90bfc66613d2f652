"""The report as one HTML file, which runs no script and fetches nothing."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_moozy.export.report.contents import Report


def html_bytes(report: Report) -> bytes:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return templates.get_template("report.html").render(report=report).encode(errors="replace")
