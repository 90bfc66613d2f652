"""The words and colours that explain a heatmap, the same in the viewer and in every picture."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap

from napari_moozy.records import EVIDENCE, ModelIdentity, Prediction

COLORMAP = "RdYlBu_r"  # Blue to red, legible with colour blindness and over pink and purple.
OPACITY = 0.55
_TITLES = {
    "case_relevance": "Relevance to the case",
    "relevance": "Relevance to its own slide",
    "attention": "Attention",
}
NO_MAP = "This model gives no such map: it would show only rounding noise. Choose Attention."


@dataclass(frozen=True)
class Legend:
    title: str
    low: str
    high: str
    meaning: str
    is_signed: bool = False

    @property
    def overlay_colours(self) -> ListedColormap:
        """A signed map is clear at zero: over eosin, any tint would pass for a weak "for"."""
        levels = np.linspace(0, 1, 129)
        colours = colormaps[COLORMAP](levels)
        if self.is_signed:
            colours[:, 3] = np.clip(4 * np.abs(2 * levels - 1), 0, 1)
        return ListedColormap(colours, "MOOZY evidence" if self.is_signed else "MOOZY influence")


def legend_of(kind: str) -> Legend:
    if kind.startswith(EVIDENCE):
        title = f"Evidence for {kind.removeprefix(EVIDENCE).replace('=', ': ', 1)}"
        meaning = "What moves the model's prediction, not a diagnosis."
        return Legend(title, "against", "for", meaning, is_signed=True)
    meaning = "Influence on the embedding, not tumour or diagnosis."
    return Legend(_TITLES[kind], "least", "most", meaning)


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


def prediction_subject(prediction: Prediction) -> str:
    return f"{prediction.task} ({prediction.slide})" if prediction.slide else prediction.task
