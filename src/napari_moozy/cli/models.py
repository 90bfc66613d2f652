"""``napari-moozy models``."""

from pathlib import Path
from typing import Annotated

import typer

from napari_moozy.cli.terminal import showing_progress


def models(
    download: Annotated[
        bool, typer.Option("--download", help="Download the published weights now.")
    ] = False,
    to: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also copy them here, for a machine with no network."),
    ] = None,
    locate: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Take them from a folder made by --to.")
    ] = None,
) -> None:
    """List the models, and download or locate the published weights."""
    from napari_moozy.pipeline import downloads
    from napari_moozy.records import DEMO_CAVEAT

    if locate is not None:
        downloads.locate(locate)
    with showing_progress() as progress:
        if to is not None:
            downloads.copy_to(to, progress)
        elif download:
            downloads.checkpoint(progress)
            downloads.encoder(progress)
    absent = "not downloaded yet"
    print("moozy  The published model: H&E only, CC BY-NC-SA 4.0, not for diagnosis.")
    print(f"         checkpoint:     {downloads.local_checkpoint() or absent}")
    print(f"         patch encoder:  {downloads.local_encoder() or absent}")
    print(f"demo   Built in and {DEMO_CAVEAT}.")
