"""Options that several commands share."""

from collections.abc import Sequence
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from napari_moozy.errors import MoozyError

DEFAULT_SENSITIVITY = 0.5  # as in records, whose import would slow --help
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


class Device(StrEnum):
    AUTO = auto()
    CPU = auto()
    CUDA = auto()
    MPS = auto()


class Precision(StrEnum):
    AUTO = auto()
    FP32 = auto()
    BF16 = auto()
    INT8 = auto()


ModelOption = Annotated[
    str,
    typer.Option(
        metavar="moozy|demo|demo-care|PATH",
        help="The published model (downloaded on first use), a demo, a checkpoint or a run.",
    ),
]
PatchEncoderOption = Annotated[
    str | None,
    typer.Option(metavar="NAME|hf-hub:ID|FOLDER", help="A timm model in place of the model's own."),
]
MppOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="X|SLIDE=X|TABLE",
        help="Microns per pixel. X fills in unknown sizes; SLIDE=X sets one slide's; a "
        "wsi,mpp table sets those that it lists. Repeats.",
    ),
]
MagnificationOption = Annotated[int, typer.Option(metavar="20|40", help="Of the patches.")]
SensitivityOption = Annotated[
    float, typer.Option(metavar="0..1", help="Higher keeps paler and smaller tissue.")
]
MaxPatchesOption = Annotated[
    int | None, typer.Option(metavar="K", help="Thin each slide evenly to K patches.")
]
NoHeatmapsOption = Annotated[
    bool, typer.Option("--no-heatmaps", help="Embeddings only: no maps, UMAP or pictures.")
]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", help="Processes on this machine, with one GPU each.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A dask cluster that sees the same disks.")
]
DeviceOption = Annotated[Device, typer.Option(help="auto is CUDA or MPS if present, else CPU.")]
PrecisionOption = Annotated[
    Precision,
    typer.Option(help="auto is bf16 on CUDA, else fp32. int8 encodes patches faster on a CPU."),
]


def parse_mpp(values: list[str] | None, paths: Sequence[Path]) -> dict[str, float]:
    """A size that is typed out overrides a table's."""
    from napari_moozy.tables.mpp import ANY_UNKNOWN, sizes_in_table

    sizes: dict[str, float] = {}
    listed: dict[str, float] = {}
    for value in values or []:
        if value.lower().endswith(_TABLE_SUFFIXES):
            listed |= sizes_in_table(Path(value), paths)
            continue
        slide, _, number = value.rpartition("=")
        try:
            mpp = float(number.replace(",", "."))
        except ValueError:
            raise MoozyError(
                f"--mpp {value} is not a pixel size. Write it as --mpp 0.5, --mpp slide.svs=0.5 "
                "or --mpp sizes.csv."
            ) from None
        key = slide or ANY_UNKNOWN
        if key in sizes:
            raise MoozyError(
                f"--mpp is given twice for {slide or 'unknown sizes'}. Give each slide its own, as "
                "in --mpp slide.svs=0.5."
            )
        sizes[key] = mpp
    return {key: mpp for key, mpp in listed.items() if key not in sizes} | sizes


def parse_regions(values: list[str] | None) -> dict[str, list[Path]]:
    from napari_moozy.pipeline.annotations import ONLY_SLIDE

    files: dict[str, list[Path]] = {}
    for value in values or []:
        # A name can hold "=" too, so the split is where a file that exists begins.
        splits = [(value[:at], value[at + 1 :]) for at, sign in enumerate(value) if sign == "="]
        choices = [(ONLY_SLIDE, value), *splits]
        slide, file = next((it for it in choices if Path(it[1]).is_file()), choices[-1])
        files.setdefault(slide, []).append(Path(file))
    return files
