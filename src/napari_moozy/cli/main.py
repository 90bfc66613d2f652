"""This module holds the command's entry point and its table of subcommands."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from napari_moozy.cli.analyze import analyze
from napari_moozy.cli.cache import cache
from napari_moozy.cli.check import check
from napari_moozy.cli.cohort import cohort
from napari_moozy.cli.cohorts.evaluate import with_settings
from napari_moozy.cli.cohorts.predict import predict
from napari_moozy.cli.cohorts.reviews import reviews
from napari_moozy.cli.doctor import doctor
from napari_moozy.cli.export import with_format_flags
from napari_moozy.cli.extract import extract
from napari_moozy.cli.info import info
from napari_moozy.cli.models import models
from napari_moozy.cli.options import with_analysis_options
from napari_moozy.cli.teach import teach
from napari_moozy.cli.terminal import explained
from napari_moozy.cli.view import demo, view
from napari_moozy.errors import MoozyError
from napari_moozy.flags import WarnsOfRepeats, escape_unprintable_letters, with_table_options

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_PATCHES = ("magnification", "upsample", "tissue_sensitivity")
_FEATURES = ("model", "patch_encoder", *_PATCHES, "device", "precision")
_COHORT = ("max_patches", "budget", "no_heatmaps")
for command in (
    view,
    demo,
    with_table_options(with_analysis_options(analyze)),
    with_table_options(with_analysis_options(extract, *_FEATURES)),
    teach,
    check,
    with_format_flags(),
    with_table_options(with_analysis_options(cohort, *_FEATURES, *_COHORT)),
    with_settings(),
    predict,
    reviews,
    with_table_options(with_analysis_options(info, *_PATCHES)),
    models,
    cache,
    doctor,
):
    app.command(cls=WarnsOfRepeats)(command)


@app.callback(invoke_without_command=True)
def default(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run MOOZY on a patient's whole-slide images. For research use only, not for diagnosis.

    With no command, open the viewer.
    """
    if show_version:
        print(version("napari-moozy"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        view()


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A problem that the user can fix is one message and exit status 2."""
    escape_unprintable_letters()
    try:
        app(arguments, prog_name="napari-moozy")
    except MoozyError as error:
        print(f"Error: {explained(error)}", file=sys.stderr)
        sys.exit(2)
