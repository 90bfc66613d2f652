"""These are the parts of a command line that the plugin's and the trainer's commands share."""

import io
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from functools import update_wrapper
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand, TyperOption

from napari_moozy.options import TableOptions

Command = Callable[..., None]

MppOption = Annotated[
    list[str] | None,
    Option(
        metavar="X|SLIDE=X|TABLE",
        help="Microns per pixel. X fills in unknown sizes; SLIDE=X sets one slide's; a "
        "wsi,mpp table sets those that it lists. Repeats.",
    ),
]
TABLE_FLAGS = {
    "encoding": Annotated[
        str | None,
        Option(metavar="NAME", help="Of a table that is not UTF-8, UTF-16 or Windows-1252."),
    ],
    "case_column": Annotated[
        str | None, Option(metavar="NAME", help="A table's column of cases or patients.")
    ],
    "slide_column": Annotated[
        str | None, Option(metavar="NAME", help="A table's column of slides.")
    ],
}


def escape_unprintable_letters() -> None:
    """Keep a name from a user's table from ending a command whose output is not Unicode."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def flag_of(name: str) -> str:
    """Spell a parameter's name as the flag that typer makes of it."""
    return "--" + name.replace("_", "-")


def with_table_options(command: Command) -> Command:
    """Give a command the flags that say how to read a table, as its argument ``table_options``."""
    return with_flags(command, "table_options", TABLE_FLAGS, {}, lambda it: TableOptions(**it))


def with_flags(
    command: Command,
    argument: str,
    flags: Mapping[str, object],
    defaults: Mapping[str, object],
    gather: Callable[[dict[str, Any]], object],
) -> Command:
    """Make a command's flags from a table. ``gather`` turns their values into its ``argument``."""

    def run(**given: Any) -> None:
        gathered = gather({name: given.pop(name) for name in flags})
        command(**given, **{argument: gathered})

    parameters = dict(signature(command).parameters)
    del parameters[argument]
    for name, annotation in flags.items():
        parameters[name] = Parameter(
            name, Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=annotation
        )
    vars(run)["__signature__"] = Signature(list(parameters.values()))  # typer reads this.
    return update_wrapper(run, command, assigned=("__name__", "__doc__"), updated=())


class WarnsOfRepeats(TyperCommand):
    """This command says which value it uses when an option that takes one is given twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Warn, and then parse as usual, which keeps the last value without a word."""
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and times > 1:
                warn_of_repeat(max(option.opts, key=len), values[str(option.name)])
        return super().parse_args(ctx, args)


def warn_of_repeat(flag: str, used: str) -> None:
    """Say on standard error which of a flag's several values counts."""
    print(f"Warning: {flag} is given more than once. Only {used} is used.", file=sys.stderr)


def print_section(section: Any) -> None:
    """Print a report's section: its heading, its sentences and its table."""
    print(section.heading, *section.paragraphs, sep="\n")
    widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
    for row in section.table:
        print("  " + "   ".join(map(str.ljust, row, widths)).rstrip())
    print()
