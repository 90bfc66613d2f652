"""``napari-moozy info``."""

import json
from pathlib import Path
from typing import Annotated

import typer


def info(
    path: Annotated[Path, typer.Argument(metavar="SLIDE", readable=False)],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show a slide's size, levels and pixel size."""
    from napari_moozy.slides.slide import open_slide

    slide = open_slide(path)
    size = slide.pixel_size
    if as_json:
        facts = {
            "width": slide.width,
            "height": slide.height,
            "downsamples": slide.downsamples,
            "mpp": size.mpp,
            "mpp_source": size.source,
            "backend": slide.backend,
            "warnings": size.warnings,
        }
        print(json.dumps(facts))
        return
    known = f"{size.mpp:.4g} {size.unit_and_source}" if size.mpp else "unknown; give it with --mpp"
    print(f"Size         {slide.width:,} x {slide.height:,} pixels")
    print(f"Downsamples  {', '.join(f'{each:.4g}' for each in slide.downsamples)}")
    print(f"Pixel size   {known}")
    print(f"Read with    {slide.backend}")
    for text in size.warnings:
        print(f"Warning      {text}")
