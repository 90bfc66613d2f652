"""The one record of how a case is analysed, and the one of how a table is read.

The commands' options, the panel's form, a batch's jobs and a result's provenance all hold them.
This module imports nothing heavy, so that ``--help`` can use it.
"""

from dataclasses import dataclass, replace
from typing import Literal

from napari_moozy.errors import MoozyError

Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "fp32", "bf16", "int8", "fast"]
LESS_EXACT = ("int8", "fast")  # the precisions that users choose for speed on a CPU
NAMED_MODELS = ("moozy", "patch-mean", "demo", "demo-care")  # Any other is called after its file.
MAGNIFICATIONS = (5, 10, 20, 40)
DEFAULT_SENSITIVITY = 0.5


@dataclass(frozen=True)
class AnalysisOptions:
    """These are the choices that can change a result. Each is a keyword of ``analyze_case``."""

    model: str = "moozy"  # a name from the registry, or a path
    patch_encoder: str | None = None  # None stands for the model's own.
    magnification: int | None = None  # of the patches; None stands for the model's own.
    tissue_sensitivity: float = DEFAULT_SENSITIVITY  # from 0 to 1; higher keeps paler tissue
    max_patches: int | None = None  # that the slide encoder sees of one slide
    heatmaps: bool = True
    evidence: tuple[str, ...] = ()  # the predictions to explain, each "task=class" or "task"
    device: str = "auto"
    precision: str = "auto"
    upsample: bool = False  # A scan that is up to twice too coarse is enlarged, and not refused.
    budget: int | None = None  # the most patches of one slide that are encoded, as an even sample

    def __post_init__(self) -> None:
        if self.magnification not in (None, *MAGNIFICATIONS):
            raise MoozyError(
                f"Patches are not cut at {self.magnification}x. Use 5, 10, 20 or 40.",
                settings=["magnification"],
            )
        if not 0 <= self.tissue_sensitivity <= 1:
            raise MoozyError(
                f"A tissue sensitivity of {self.tissue_sensitivity:g} is out of range. Give one "
                "from 0 to 1."
            )
        if self.max_patches is not None and self.max_patches < 1:
            raise MoozyError(f"A limit of {self.max_patches} patches leaves none. Give 1 or more.")
        if self.budget is not None and self.budget < 1:
            problem = f"A budget of {self.budget} patches leaves none. Give 1 or more."
            raise MoozyError(problem, settings=["budget"])

    def on_cpu_if_int8(self) -> "AnalysisOptions":
        """Let a choice of int8, which only CPUs run, overrule a preferred device."""
        return replace(self, device="cpu") if self.precision == "int8" else self

    def cuts_like(self, made: "AnalysisOptions") -> bool:
        """Tell whether these ask for no other patches than a result was made with."""
        same_tissue = self.tissue_sensitivity == made.tissue_sensitivity
        return same_tissue and self.magnification in (None, made.magnification)


@dataclass(frozen=True)
class TableOptions:
    """These say how to read a user's table. None stands for the usual encodings or names."""

    encoding: str | None = None
    case_column: str | None = None
    slide_column: str | None = None


USUAL_TABLE = TableOptions()
