"""The words and colours that explain a heatmap, the same in the viewer and in every picture."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap

from napari_moozy.records import EVIDENCE, REGION_WEIGHT, ROI_ATTENTION, ModelIdentity, Prediction

COLORMAP = "RdYlBu_r"  # Blue to red, legible with colour blindness and over pink and purple.
OPACITY = 0.55
SIMILARITY, CLUSTERS, SELECTION, WHAT_IF = "similarity", "clusters", "selection", "what-if"
_TITLES = {
    "case_relevance": "Relevance to the case",
    "relevance": "Relevance to its own slide",
    "attention": "Attention",
    REGION_WEIGHT: "Region weight",
    ROI_ATTENTION: "Attention in the region of interest",
    WHAT_IF: "What if: influence on the case",
}
GROUP_LEVELS = 10  # Group g lies at (g + 0.5) / this on the scale of a map of groups.
OUTLINE_COLOURS = {
    "Tissue": "#00897b",
    "Hotspot": "#d50000",
    "Low": "#2962ff",
    "Marked": "#aa00ff",
    "Artefact": "#757575",
    "Include": "#00a152",
    "Exclude": "#ff6d00",
    "Adaptive region": "#37474f",
    "Region of interest": "#00e5ff",
    "Patch of interest": "#00b8d4",
    "Chosen": "#00c853",
}
NO_MAP = "This model gives no such map: it would show only rounding noise. Choose Attention."


@dataclass(frozen=True)
class Legend:
    title: str
    low: str
    high: str
    meaning: str
    is_signed: bool = False
    is_graded: bool = True
    is_grouped: bool = False  # Its colours only tell groups apart.

    @property
    def overlay_colours(self) -> ListedColormap:
        """A signed map is clear at zero: over eosin, any tint would pass for a weak "for"."""
        levels = np.linspace(0, 1, 129)
        if self.is_grouped:
            groups = np.minimum(levels * GROUP_LEVELS, GROUP_LEVELS - 1).astype(int)
            return ListedColormap(group_colours(GROUP_LEVELS)[groups], "MOOZY groups")
        colours = colormaps[COLORMAP](levels)
        if self.is_signed:
            colours[:, 3] = np.clip(4 * np.abs(2 * levels - 1), 0, 1)
        return ListedColormap(colours, "MOOZY evidence" if self.is_signed else "MOOZY influence")


_LOOKS = "How the patches look to the model, not a diagnosis."
_DERIVED = {
    SIMILARITY: Legend("Similarity to the chosen patch", "least", "most", _LOOKS),
    CLUSTERS: Legend("Clusters", "", "", _LOOKS, is_graded=False, is_grouped=True),
    SELECTION: Legend("Selected patches, in blue", "", "", _LOOKS, is_graded=False),
}


def legend_of(kind: str) -> Legend:
    if kind in _DERIVED:
        return _DERIVED[kind]
    if kind.startswith(EVIDENCE):
        title = f"Evidence for {kind.removeprefix(EVIDENCE).replace('=', ': ', 1)}"
        meaning = "What moves the model's prediction, not a diagnosis."
        return Legend(title, "against", "for", meaning, is_signed=True)
    meaning = "Influence on the embedding, not tumour or diagnosis."
    return Legend(_TITLES[kind], "least", "most", meaning)


def colour_line(legend: Legend) -> str:
    scale = f" Blue is {legend.low}, red is {legend.high}." if legend.is_graded else ""
    return f"{legend.title}.{scale}"


def group_colours(count: int) -> np.ndarray:
    palette = colormaps["tab10" if count <= 10 else "tab20"]
    return palette(np.arange(count) % palette.N)


def shortened(name: str, most: int) -> str:
    """Slide names differ at either end, so the middle goes."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def model_line(model: ModelIdentity) -> str:
    return f"Model: {model.label}. Research use only."


def scale_line(within_slide: bool) -> str:
    return "within each slide" if within_slide else "over the whole case"


def prediction_lines(prediction: Prediction) -> list[tuple[str | None, str]]:
    """(class, value) for each class, likeliest first, or (None, the risk)."""
    if prediction.risk is not None:
        return [(None, f"risk {prediction.risk:.2f}")]
    ranked = sorted(prediction.probabilities.items(), key=lambda item: -item[1])
    return [(name, f"{chance:.0%}") for name, chance in ranked]


def prediction_title(prediction: Prediction) -> str:
    return f"{prediction.task} ({prediction.slide})" if prediction.slide else prediction.task
