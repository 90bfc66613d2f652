"""The gravest warnings have a short form too, which banners, figures and saved probes carry."""

from collections.abc import Iterable

from napari_moozy.errors import Remark


class Flagged(Remark):
    """This is a warning with a ``flag``: a few words that name no patient and no file."""

    flag = ""


def flagged(flag: str, text: str, hint: str = "") -> Flagged:
    """Join a warning, its flag and any hint of what to type."""
    warning = Flagged(text)
    warning.flag, warning.hint = flag, hint
    return warning


def flags_of(warnings: Iterable[str]) -> str:
    """Join the flags of some warnings, each once."""
    return " ".join(dict.fromkeys(text.flag for text in warnings if isinstance(text, Flagged)))
