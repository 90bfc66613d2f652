"""The table of heatmaps: what each is called, how it is scaled, and what it means.

A model's map needs no row here. One with no row is stored, shown and exported all the same, under
its own name and ranked over the case.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

CASE_RELEVANCE = "case_relevance"  # A model that has this map gives each slide's share of the case.
REGION_WEIGHT, ROI_ATTENTION = "region_weight", "roi_attention"  # of any model that makes regions
EVIDENCE = "evidence:"  # Followed by a target, it names a signed map.
WHAT_IF = "what-if:"  # Followed by a map's name, it is that map without some of the patches.
SIMILARITY, CLUSTERS, SELECTION = "viewer:similarity", "viewer:clusters", "viewer:selection"
TISSUE_CLASSES = "viewer:classes"
_LOOKS = "How the patches look to the model, not a diagnosis.", "likeness, not diagnosis"


class Scale(Enum):
    """This says how a map's raw values become colours. ``heatmaps.scaling`` applies it."""

    RANKS = auto()
    SHARES = auto()  # Ranks of values that shrink as a slide grows, corrected for that.
    SIGNED = auto()  # In proportion, with zero in the middle.
    GROUPS = auto()  # Whole numbers, whose colours only tell them apart.
    MASK = auto()  # One colour wherever the value is above zero.


@dataclass(frozen=True)
class MapKind:
    """This holds the words and the scale of one kind of heatmap."""

    title: str
    help: str
    scale: Scale = Scale.RANKS
    meaning: str = "Influence on the embedding, not tumour or diagnosis."  # beside every picture
    gist: str = "influence, not diagnosis"  # the meaning, where there is room for only one line
    low: str = "least"
    high: str = "most"

    @property
    def is_signed(self) -> bool:
        """A signed map is strong at both ends of its scale."""
        return self.scale is Scale.SIGNED

    @property
    def is_graded(self) -> bool:
        """A graded map has a colour bar, and can be smoothed and thresholded."""
        return self.scale not in (Scale.GROUPS, Scale.MASK)


MAP_KINDS = {
    CASE_RELEVANCE: MapKind(
        "Relevance to the case", "How much a patch moves the patient's embedding.", Scale.SHARES
    ),
    "relevance": MapKind(
        "Relevance to its own slide",
        "How much a patch moves its slide's embedding, as in the MOOZY paper.",
        Scale.SHARES,
    ),
    "attention": MapKind(
        "Attention", "How much the slide encoder's last layer looks at a patch.", Scale.SHARES
    ),
    REGION_WEIGHT: MapKind(
        "Region weight", "How much a region counts in its slide. The heaviest is outlined in cyan."
    ),
    ROI_ATTENTION: MapKind(
        "Attention in the region of interest",
        "How much a patch counts in its slide's heaviest region.",
        Scale.SHARES,
    ),
    SIMILARITY: MapKind(
        "Similarity to the chosen patch", "The cosine of their features.", Scale.RANKS, *_LOOKS
    ),
    CLUSTERS: MapKind("Clusters", "Groups of patches that look alike.", Scale.GROUPS, *_LOOKS),
    TISSUE_CLASSES: MapKind(
        "Tissue classes",
        "Learnt from the examples that were marked.",
        Scale.GROUPS,
        "Taught by the user, not a diagnosis. Tissue with no colour is unclassified.",
        "taught by the user, not diagnosis",
    ),
    SELECTION: MapKind("Selected patches, in blue", "Those that you circled.", Scale.MASK, *_LOOKS),
}


def map_kind(name: str) -> MapKind:
    """Describe the map of this name, whether or not the table has it."""
    if name.startswith(EVIDENCE):
        title = "Evidence for " + name.removeprefix(EVIDENCE).replace("=", ": ", 1)
        about = "How much a patch adds to a prediction, or takes from it."
        meaning = "What moves the model's prediction, not a diagnosis."
        gist = "influence on a prediction, not diagnosis"
        return MapKind(title, about, Scale.SIGNED, meaning, gist, low="against", high="for")
    if name.startswith(WHAT_IF):
        original = map_kind(name.removeprefix(WHAT_IF))
        return replace(original, title=f"What if: {original.title}")
    title = name[:1].upper() + name[1:].replace("_", " ")
    meaning = "A value that the model gives each patch, not a diagnosis."
    gist = "the model's value, not diagnosis"
    return MAP_KINDS.get(
        name, MapKind(title, "This map is the model's own.", Scale.RANKS, meaning, gist)
    )


def evidence_target(task: str, class_name: str | None) -> str:
    """Name what an evidence map explains: a class of a task, or a survival task's risk."""
    return task if class_name is None else f"{task}={class_name}"
