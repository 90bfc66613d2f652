"""Several commands share these options, and the ways to parse them."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from napari_moozy.flags import Command, with_flags
from napari_moozy.options import AnalysisOptions, Device, Precision
from napari_moozy.pipeline.registry import MODELS

WorkersOption = Annotated[
    int | None, Option(metavar="N", help="Processes on this machine, with one GPU each.")
]
WaitOption = Annotated[
    bool,
    Option("--wait-for-umap", help="Save no PCA while UMAP compiles, as in a new container."),
]
MapOption = Annotated[
    str | None, Option("--map", metavar="NAME", help="The heatmap; by default the model's first.")
]
ClassifierOption = Annotated[
    Path | None, Option(metavar="FILE", help="Apply tissue classes that were taught and saved.")
]
SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="A dask cluster that sees the same disks.")
]


# The fields of AnalysisOptions, which also gives their defaults.
_ANALYSIS_OPTIONS = {
    "model": Annotated[
        str,
        Option(
            metavar="|".join([*MODELS, "PATH"]),
            help="The published model (downloaded on first use), the mean of the patches, a "
            "demo, a checkpoint or a run.",
        ),
    ],
    "patch_encoder": Annotated[
        str | None,
        Option(
            metavar="PRESET|hf-hub:ID|FOLDER",
            help="In place of its own; 'models' lists the presets.",
        ),
    ],
    "magnification": Annotated[
        int | None,
        Option(metavar="5|10|20|40", help="Of the patches. By default the model's own, or 20."),
    ],
    "upsample": Annotated[
        bool, Option("--upsample", help="Allow a scan that is up to twice too coarse for that.")
    ],
    "tissue_sensitivity": Annotated[
        float, Option(metavar="0..1", help="Higher keeps paler and smaller tissue.")
    ],
    "max_patches": Annotated[
        int | None, Option(metavar="K", help="Thin each slide evenly to K patches.")
    ],
    "budget": Annotated[
        int | None,
        Option(
            metavar="N", help="Encode only an even sample of N patches a slide. Marked as such."
        ),
    ],
    "no_heatmaps": Annotated[
        bool, Option("--no-heatmaps", help="Embeddings only: no maps, UMAP or pictures.")
    ],
    "evidence": Annotated[
        list[str] | None,
        Option(metavar="TASK[=CLASS]", help="Add a signed map for a prediction. Repeats."),
    ],
    "device": Annotated[Device, Option(help="auto is CUDA or MPS if present, else CPU.")],
    "precision": Annotated[
        Precision,
        Option(
            help="auto is bf16 on CUDA, else fp32. fast encodes patches in the fastest of int8, "
            "bf16 and fp32 that passes a check on this CPU."
        ),
    ],
}
_DEFAULTS = asdict(AnalysisOptions()) | {"no_heatmaps": False, "evidence": None}


def with_analysis_options(command: Command, *names: str) -> Command:
    """Give a command these options, or all of them, as its argument ``options``."""

    def gather(given: dict[str, Any]) -> AnalysisOptions:
        given["heatmaps"] = not given.pop("no_heatmaps", False)
        given["evidence"] = tuple(given.get("evidence") or ())
        return AnalysisOptions(**given)

    flags = {name: _ANALYSIS_OPTIONS[name] for name in names or _ANALYSIS_OPTIONS}
    return with_flags(command, "options", flags, _DEFAULTS, gather)


def parse_slide_files(values: list[str] | None) -> dict[str, list[Path]]:
    """Turn the values of an option such as ``--region`` into files by slide."""
    from napari_moozy.pipeline.annotations import ONLY_SLIDE

    files: dict[str, list[Path]] = {}
    for value in values or []:
        # A name can hold "=" too, so the split is where a file that exists begins.
        splits = [(value[:at], value[at + 1 :]) for at, sign in enumerate(value) if sign == "="]
        choices = [(ONLY_SLIDE, value), *splits]
        existing = ((slide, file) for slide, file in choices if Path(file).is_file())
        slide, file = next(existing, choices[-1])
        files.setdefault(slide, []).append(Path(file))
    return files
