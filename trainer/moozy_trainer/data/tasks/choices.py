"""These are the choices that make tasks of a table. This imports nothing, so --help can use it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TaskChoices:
    """Each field is an option of ``tasks`` and of ``fit``. With no column named, all are tried."""

    label: tuple[str, ...] = ()  # of cases: classes, or values if they are many different numbers
    slide_label: tuple[str, ...] = ()
    class_label: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    survival: tuple[str, ...] = ()  # each "TIME,EVENT" or "TIME,EVENT=VALUE"
    by: str | None = None  # Each value of this column gets tasks of its own.
    maf: str | None = None
    gene: tuple[str, ...] = ()
    rules: str | None = None
    min_class_count: int = 10
