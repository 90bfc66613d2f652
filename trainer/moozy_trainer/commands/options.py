"""Several of the trainer's commands share these options."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from moozy_trainer.data.tasks.choices import TaskChoices
from moozy_trainer.resources import Resources
from napari_moozy.flags import Command, with_flags

RunArgument = Annotated[Path, Argument(metavar="RUN")]
TableArgument = Annotated[
    Path, Argument(metavar="TABLE", help="CSV, TSV or xlsx; a row for each slide or patient.")
]
Output = Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run's folder.")]
Init = Annotated[str | None, Option(metavar="RUN|FILE|moozy", help="Weights to start from.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeats.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
_Texts = list[str] | None

_TASK_FLAGS = {
    "label": Annotated[_Texts, Option(metavar="COLUMN", help="A case's class, or its value.")],
    "slide_label": Annotated[_Texts, Option(metavar="COLUMN", help="A slide's.")],
    "class_label": Annotated[_Texts, Option(metavar="COLUMN", help="Classes, though numbered.")],
    "value": Annotated[_Texts, Option(metavar="COLUMN", help="Values, though few differ.")],
    "survival": Annotated[
        _Texts, Option(metavar="TIME,EVENT[=VALUE]", help="Two columns. VALUE is the event's.")
    ],
    "by": Annotated[
        str | None, Option(metavar="COLUMN", help="Make each task for each cohort in this column.")
    ],
    "maf": Annotated[Path | None, Option(metavar="FILE", help="Mutations, as labels.")],
    "gene": Annotated[_Texts, Option(metavar="SYMBOL", help="Of those; by default 25 drivers.")],
    "rules": Annotated[
        Path | None, Option(metavar="F.toml", help="Merge classes, or derive them from text.")
    ],
    "min_class_count": Annotated[int, Option(min=1, metavar="N", help="Drop rarer classes.")],
}
_RESOURCE_FLAGS = {
    "nodes": Annotated[int, Option(min=1, metavar="N", help="On Slurm.")],
    "gpus_per_node": Annotated[int, Option(min=0, metavar="N", help="On Slurm; 0 is the CPU.")],
    "processes": Annotated[
        int | None, Option(min=1, metavar="N", help="On each node; on Slurm, by default one a GPU.")
    ],
    "cpus_per_task": Annotated[int, Option(min=1, metavar="N", help="On Slurm.")],
    "minutes": Annotated[int, Option(min=5, metavar="N", help="A job requeues at this limit.")],
    "sbatch": Annotated[
        _Texts,
        Option(metavar="KEY=VALUE", help="An sbatch option, such as partition=gpu. Repeats."),
    ],
}


def with_task_options(command: Command) -> Command:
    """Give a command the options that make tasks, as its argument ``choices``."""

    def gather(given: dict[str, Any]) -> TaskChoices:
        for name, value in given.items():
            if getattr(TaskChoices, name) == ():
                given[name] = tuple(value or ())
            elif isinstance(value, Path):
                given[name] = str(value.absolute())
        return TaskChoices(**given)

    defaults = {"min_class_count": TaskChoices.min_class_count}
    return with_flags(command, "choices", _TASK_FLAGS, defaults, gather)


def with_resources(command: Command) -> Command:
    """Give a command the options of a Slurm job, as its argument ``resources``."""

    def gather(given: dict[str, Any]) -> Resources:
        pairs = (option.removeprefix("--").partition("=") for option in given.pop("sbatch") or [])
        return Resources(**given, sbatch={key: it if equals else True for key, equals, it in pairs})

    return with_flags(
        command, "resources", _RESOURCE_FLAGS, vars(Resources()) | {"sbatch": None}, gather
    )
