"""The words and colours that explain a heatmap, the same in the viewer and in every picture."""

from napari_moozy.records import MapKind, ModelIdentity

COLORMAP = "RdYlBu_r"  # Blue to red, legible with colour blindness and over pink and purple.
OPACITY = 0.55
MAP_TITLES: dict[MapKind, str] = {
    "case_relevance": "Relevance to the case",
    "relevance": "Relevance to its own slide",
    "attention": "Attention",
}
MEANING = "Influence on the embedding, not tumour or diagnosis."
NO_MAP = "This model gives no such map: it would show only rounding noise. Choose Attention."


def model_line(model: ModelIdentity) -> str:
    return f"Model: {model.label}. Research use only."


def scale_line(within_slide: bool) -> str:
    return "ranked within each slide" if within_slide else "ranked over the whole case"
