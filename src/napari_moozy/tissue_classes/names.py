"""Give tissue classes their names and their colours."""

from collections.abc import Iterable, Sequence

from matplotlib.colors import to_hex

from napari_moozy.errors import MoozyError
from napari_moozy.heatmaps.legend import group_colours
from napari_moozy.store.classifier import MOST_CLASSES
from napari_moozy.tables.columns import column_key

UNCLASSIFIED = "Unclassified"
USUAL_CLASSES = ("Tumor", "Stroma", "Necrosis", "Immune cells", "Fat", "Normal")
_LONGEST_NAME = 100
# These count among the colours of groups. Red tumour beside QuPath's green stroma would be lost on
# the colour-blind, so stroma is cyan.
_USUAL_COLOURS = {"tumor": 9, "tumour": 9, "stroma": 4, "necrosis": 5, "fat": 3, "normal": 0}
_OTHER_COLOURS = (7, 1, 0, 4, 3, 8, 6, 2, 5, 9)


def class_name(typed: str, known: Iterable[str] = ()) -> str:
    """Tidy a class's name, and spell it as a known one that differs only in case or spacing."""
    name = " ".join("".join(letter if letter.isprintable() else " " for letter in typed).split())
    if not name or len(name) > _LONGEST_NAME:
        raise MoozyError(f"Give each class a name, of at most {_LONGEST_NAME} letters.")
    if column_key(name) == column_key(UNCLASSIFIED):
        raise MoozyError(f"{UNCLASSIFIED} stands for tissue with no class. Choose another name.")
    return next((other for other in known if column_key(other) == column_key(name)), name)


def require_few_enough(classes: Sequence[str]) -> None:
    """Refuse more classes than colours can tell apart."""
    if len(classes) > MOST_CLASSES:
        raise MoozyError(
            f"That makes {len(classes)} classes, and the limit is {MOST_CLASSES}. Merge some."
        )


def colour_numbers(classes: Sequence[str]) -> dict[str, int]:
    """Give each class one of the colours of groups. The usual classes always have the same."""
    numbers: dict[str, int] = {}
    for name in sorted(classes[:MOST_CLASSES], key=lambda n: column_key(n) not in _USUAL_COLOURS):
        wanted = _USUAL_COLOURS.get(column_key(name), _OTHER_COLOURS[0]), *_OTHER_COLOURS
        numbers[name] = next(number for number in wanted if number not in numbers.values())
    return numbers


def class_colours(classes: Sequence[str]) -> dict[str, str]:
    """Give each class its colour, as in "#d00000"."""
    colours = group_colours(MOST_CLASSES)
    return {name: to_hex(colours[number]) for name, number in colour_numbers(classes).items()}
