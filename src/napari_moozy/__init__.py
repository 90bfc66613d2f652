"""Run MOOZY on a patient's whole-slide images.

The names in ``__all__`` are the public API. Each loads on first use, and none needs Qt.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "MoozyError": "errors",
    "analyze_case": "pipeline.analyze",
    "analyze_cohort": "cohort.api",
    "evaluate": "cohort.api",
    "load_cohort": "cohort.frames",
    "classify_tissue": "tissue_classes.class_map",
    "find_tissue": "slides.tissue.detection",
    "load_case": "store.case",
    "load_model": "pipeline.loading",
    "open_slide": "slides.slide",
}
__all__ = [
    "MoozyError",
    "analyze_case",
    "analyze_cohort",
    "classify_tissue",
    "evaluate",
    "find_tissue",
    "load_case",
    "load_cohort",
    "load_model",
    "open_slide",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
