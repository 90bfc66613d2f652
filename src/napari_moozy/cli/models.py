"""``napari-moozy models`` lists the models, and fetches the published weights."""

from pathlib import Path
from typing import Annotated

from typer import Option

from napari_moozy.cli.terminal import showing_progress
from napari_moozy.pipeline.registry import MODELS, WEIGHTS_VARIABLE, is_published


def models(
    download: Annotated[
        bool, Option("--download", help="Download the published weights now.")
    ] = False,
    to: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Also copy them here, for a machine with no network."),
    ] = None,
    locate: Annotated[
        Path | None, Option(metavar="FOLDER", help="Take them from a folder made by --to.")
    ] = None,
) -> None:
    """List the models, and download or locate the published weights.

    Set NAPARI_MOOZY_WEIGHTS to a folder made by --to, and they are used from there, in place.
    """
    from napari_moozy.pipeline import downloads

    if locate is not None:
        downloads.locate(locate)
    with showing_progress() as progress:
        if to is not None:
            downloads.copy_to(to, progress)
        elif download:
            downloads.checkpoint(progress)
            downloads.encoder(progress)
    chosen = downloads.chosen_folder()
    absent = "not downloaded yet"
    for name, model in MODELS.items():
        print(f"{name:11}{model.about}")
        if is_published(name):
            if chosen:
                print(f"{'':11}weights folder: {chosen}, from {WEIGHTS_VARIABLE}")
            print(f"{'':11}checkpoint:     {downloads.local_checkpoint() or absent}")
            print(f"{'':11}patch encoder:  {downloads.local_encoder() or absent}")
