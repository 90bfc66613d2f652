"""These words and colours explain a heatmap, the same in the viewer and in every picture."""

from dataclasses import replace

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, to_rgba_array

from napari_moozy.heatmaps.palettes import DEFAULT_PALETTE, Palette
from napari_moozy.heatmaps.scaling import GROUP_LEVELS
from napari_moozy.map_kinds import MapKind, Scale
from napari_moozy.records import ModelIdentity, Prediction

OPACITY = 0.55
OUTLINE_COLOURS = {
    "Tissue": "#00897b",
    "Hotspot": "#d50000",
    "Low": "#2962ff",
    "Marked": "#aa00ff",
    "Artefact": "#757575",
    "Include": "#00a152",
    "Exclude": "#ff6d00",
    "Add": "#26a69a",
    "Erase": "#8d6e63",
    "Adaptive region": "#37474f",
    "Region of interest": "#00e5ff",
    "Patch of interest": "#00b8d4",
    "Chosen": "#ffab00",
}
# Of the boxes over a heatmap: dark around its light end, and light around its dark end.
PLACE_COLOURS = {"Hotspot": "#101010", "Low": "#ffffff", "Marked": "#101010"}
# No pink or purple, which would vanish on H&E. They differ in lightness as well as in hue.
_GROUP_COLOURS = (
    *("#0050d0", "#ff9000", "#00a050", "#f0e000", "#00d8f0"),
    *("#202020", "#803800", "#a0ff90", "#006060", "#d00000"),
)
NO_MAP = "This model gives no such map: it would show only rounding noise. Choose Attention."


def overlay_colours(kind: MapKind, palette: Palette = DEFAULT_PALETTE) -> ListedColormap:
    """Give the colours that a map is drawn in, for levels from 0 to 1."""
    levels = np.linspace(0, 1, 129)
    if kind.scale is Scale.GROUPS:
        groups = np.minimum(levels * GROUP_LEVELS, GROUP_LEVELS - 1).astype(int)
        return ListedColormap(group_colours(GROUP_LEVELS)[groups], "MOOZY groups")
    colours = palette.colours(levels)
    if kind.is_signed:
        # Only the palette's ends, so that a weak value still shows its sign, and clear at zero.
        colours = palette.colours(np.where(levels < 0.5, 0.5 * levels, 0.8 + 0.2 * levels))
        colours[:, 3] = np.clip(4 * np.abs(2 * levels - 1), 0, 1)
    use = "evidence" if kind.is_signed else "influence"
    return ListedColormap(colours, f"MOOZY {use}: {palette.title}")


def colour_line(kind: MapKind, palette: Palette = DEFAULT_PALETTE) -> str:
    """Name a map, and say what its colours stand for."""
    scale = f"{palette.low.capitalize()} is {kind.low}, {palette.high} is {kind.high}."
    return f"{kind.title}. {scale}" if kind.is_graded else f"{kind.title}."


def group_colours(count: int) -> np.ndarray:
    """Give RGBA colours [count, 4] that tell groups apart. They repeat after twenty."""
    if count <= len(_GROUP_COLOURS):
        return to_rgba_array(_GROUP_COLOURS)[:count]
    return colormaps["tab20"](np.arange(count) % 20)


def shortened(name: str, most: int) -> str:
    """Cut a name to ``most`` letters. Slide names differ at either end, so the middle goes."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def model_line(model: ModelIdentity, is_hidden: bool = False) -> str:
    """Name the model and its intended use. If a study hides its name, its caveat still shows."""
    shown = replace(model, name="hidden") if is_hidden else model
    return f"Model: {shown.label}. Research use only."


def scale_line(within_slide: bool) -> str:
    """Say over which patches the colours are ranked."""
    return "within each slide" if within_slide else "over the whole case"


def prediction_lines(prediction: Prediction) -> list[tuple[str | None, str]]:
    """Give (class, chance in words) for each class, likeliest first, or (None, the number)."""
    if prediction.risk is not None:
        return [(None, f"risk {prediction.risk:.2f}")]
    if prediction.value is not None:
        return [(None, f"{prediction.value:.4g}")]
    ranked = sorted(prediction.probabilities.items(), key=lambda item: -item[1])
    return [(name, f"{chance:.0%}") for name, chance in ranked]


def prediction_text(lines: list[tuple[str | None, str]]) -> str:
    """Join some of ``prediction_lines`` into one, such as "present 93%, absent 7%"."""
    return ", ".join(f"{name} {value}" if name else value for name, value in lines)


def prediction_title(prediction: Prediction) -> str:
    """Name a prediction by its task, and by its slide if it is of one."""
    return f"{prediction.task} ({prediction.slide})" if prediction.slide else prediction.task
