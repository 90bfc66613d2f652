"""This is the moozy-train command, with its table of subcommands."""

import sys

import typer

from moozy_trainer.commands import training
from moozy_trainer.commands.fit import fit
from moozy_trainer.commands.options import with_resources, with_task_options
from moozy_trainer.commands.testing import score
from napari_moozy.errors import MoozyError
from napari_moozy.flags import WarnsOfRepeats, escape_unprintable_letters, with_table_options

app = typer.Typer(
    help="Train MOOZY's two stages, or CARE. For research use only.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    with_table_options(with_resources(with_task_options(fit))),
    with_table_options(training.run),
    with_table_options(with_resources(training.submit)),
    training.status,
    training.stop,
    with_table_options(with_task_options(training.tasks)),
    training.recipes,
):
    app.command(cls=WarnsOfRepeats)(command)
app.command("test", cls=WarnsOfRepeats)(score)


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A problem that the user can fix is printed, with exit status 2."""
    escape_unprintable_letters()
    try:
        app(arguments, prog_name="moozy-train")
    except MoozyError as error:
        from moozy_trainer.terminal import explained

        print(f"Error: {explained(error)}", file=sys.stderr)
        sys.exit(2)
