"""Options that several commands share."""

from enum import StrEnum, auto
from typing import Annotated

import typer

from napari_moozy.errors import MoozyError


class Device(StrEnum):
    AUTO = auto()
    CPU = auto()
    CUDA = auto()
    MPS = auto()


class Precision(StrEnum):
    AUTO = auto()
    FP32 = auto()
    BF16 = auto()


ModelOption = Annotated[
    str,
    typer.Option(
        metavar="moozy|demo|PATH",
        help="The published model (downloaded on first use), the demo, a checkpoint or a run.",
    ),
]
PatchEncoderOption = Annotated[
    str | None,
    typer.Option(metavar="NAME|hf-hub:ID|FOLDER", help="A timm model in place of the model's own."),
]
MppOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="X|SLIDE=X",
        help="Microns per pixel. X fills in unknown sizes; SLIDE=X sets one slide's. Repeats.",
    ),
]
MagnificationOption = Annotated[int, typer.Option(metavar="20|40", help="Of the patches.")]
DeviceOption = Annotated[Device, typer.Option(help="auto is CUDA or MPS if present, else CPU.")]
PrecisionOption = Annotated[Precision, typer.Option(help="auto is bf16 on CUDA, else fp32.")]


def parse_mpp(values: list[str] | None) -> dict[str, float]:
    from napari_moozy.encoding.inputs import ANY_UNKNOWN

    sizes: dict[str, float] = {}
    for value in values or []:
        slide, _, number = value.rpartition("=")
        try:
            mpp = float(number.replace(",", "."))
        except ValueError:
            raise MoozyError(
                f"--mpp {value} is not a pixel size. Write it as --mpp 0.5 or --mpp slide.svs=0.5."
            ) from None
        key = slide or ANY_UNKNOWN
        if key in sizes:
            raise MoozyError(
                f"--mpp is given twice for {slide or 'unknown sizes'}. Give each slide its own, as "
                "in --mpp slide.svs=0.5."
            )
        sizes[key] = mpp
    return sizes
