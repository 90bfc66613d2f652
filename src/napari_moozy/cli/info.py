"""``napari-moozy info`` describes and checks one slide."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from napari_moozy.cli.terminal import explained, showing_progress, warn
from napari_moozy.flags import MppOption
from napari_moozy.options import AnalysisOptions, TableOptions

if TYPE_CHECKING:
    from napari_moozy.slides.checks import SlideChecks
    from napari_moozy.slides.slide import Slide


def info(
    path: Annotated[Path, Argument(metavar="SLIDE", readable=False)],
    options: AnalysisOptions,
    table_options: TableOptions,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    mpp: MppOption = None,
) -> None:
    """Show a slide's size, levels and pixel size, and check its tissue, pen, focus and stain."""
    from napari_moozy.pipeline.plan import open_with_mpp
    from napari_moozy.records import Cutting
    from napari_moozy.slides.checks import check_slide
    from napari_moozy.tables.mpp import MppChoices, parse_mpp

    slide = open_with_mpp(path, MppChoices(parse_mpp(mpp, [path], table_options, warn), [path]))
    cutting = Cutting.of(options)
    with showing_progress() as progress:
        checked = check_slide(slide, cutting, progress)
    if as_json:
        print(json.dumps(_facts(slide, checked)))
        return
    for label, text in _lines(slide, checked, cutting.magnification):
        print(f"{label:13}{text}")


def _facts(slide: "Slide", checked: "SlideChecks") -> dict[str, Any]:
    survey = checked.survey
    problem = checked.problem and explained(checked.problem)
    return {
        "width": slide.width,
        "height": slide.height,
        "downsamples": slide.downsamples,
        "mpp": slide.mpp,
        "mpp_source": slide.pixel_size.source,
        "backend": slide.backend,
        "scan_origin": slide.scan_origin_xy,
        "tissue_mm2": survey and survey.tissue_mm2,
        "pen_mm2": survey and survey.pen_mm2,
        "patches": checked.grid and len(checked.grid),
        "blurred_share": checked.blurred_share,
        "looks_like_he": checked.looks_like_he,
        "can_analyse": problem is None,
        "warnings": [*checked.warnings, *filter(None, [problem])],
    }


def _lines(slide: "Slide", checked: "SlideChecks", magnification: int) -> list[tuple[str, str]]:
    size = slide.pixel_size
    lines = [
        ("Size", f"{slide.width:,} x {slide.height:,} pixels"),
        ("Downsamples", ", ".join(f"{factor:.4g}" for factor in slide.downsamples)),
        ("Pixel size", f"{size.mpp:.4g} {size.unit_and_source}" if size.mpp else "unknown"),
        ("Read with", slide.backend),
    ]
    if any(slide.scan_origin_xy):
        lines.append(("Scan starts", "at x={:,}, y={:,}".format(*slide.scan_origin_xy)))
    if survey := checked.survey:
        patches = f", {len(checked.grid):,} patches at {magnification}x" if checked.grid else ""
        lines.append(("Tissue", f"{survey.tissue_mm2:,.2f} mm²{patches}"))
        lines.append(("Pen", f"{survey.pen_mm2:,.2f} mm²" if survey.pen_mm2 >= 0.005 else "none"))
    if checked.blurred_share is not None:
        lines.append(("Out of focus", f"{checked.blurred_share:.0%} of the patches sampled"))
        lines.append(("Stain", "like H&E" if checked.looks_like_he else "not like H&E"))
    problem = explained(checked.problem) if checked.problem else ""
    lines += [("Warning", text) for text in checked.warnings if text not in problem]
    return [*lines, ("Cannot run", problem)] if problem else lines
